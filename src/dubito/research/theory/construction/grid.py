"""The two nested partitions of Appendix A.4: M^d coarse cubes, each of M^d fine ones."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from dubito.common.arrays import Floats


@dataclass(frozen=True)
class Grid:
    origin: tuple[float, ...]
    resolution: int  # M
    smoothness: float  # β
    half_width: float  # a; the grid is 4a long

    @classmethod
    def shifted(cls, dim: int, resolution: int, smoothness: float, a: float) -> list["Grid"]:
        """Theorem 1's 2^d grids, half a fine cube apart, whose weights sum to 1."""
        origins = product((-2 * a, -2 * a + 2 * a / resolution**2), repeat=dim)
        return [cls(origin, resolution, smoothness, a) for origin in origins]

    @property
    def coarse(self) -> float:
        return 4 * self.half_width / self.resolution

    @property
    def fine(self) -> float:
        return self.coarse / self.resolution

    @property
    def sharpness(self) -> float:
        """R = M^(2β + 2) / a. With the printed R = M, the strips would be wider than the cubes."""
        return float(self.resolution ** (2 * self.smoothness + 2) / self.half_width)

    @property
    def coarse_corners(self) -> Floats:
        return np.array(self.origin) + self.coarse * self._steps

    @property
    def fine_offsets(self) -> Floats:
        """The corners of a coarse cube's fine ones, from its own."""
        return self.fine * self._steps

    @property
    def _steps(self) -> Floats:
        return np.array(list(product(range(self.resolution), repeat=len(self.origin))), float)
