"""The interface of an observation's distribution.

Sampling calls `log_density` and `tails` on JAX arrays, so they are written with `xp`, which works
for either library. Prediction calls every method on NumPy arrays with a leading axis of draws.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import reduce
from itertools import count
from operator import or_
from typing import Any, NamedTuple, Self

import numpy as np

from dubito.common.arrays import Cells, Floats, Ints, Mask, PerRow
from dubito.common.special import Tails


class Support(NamedTuple):
    """The values that a distribution can take, and which of them have a point mass."""

    low: float = -np.inf
    high: float = np.inf
    whole: bool = False  # whether only whole numbers occur, so that densities are masses
    atoms: tuple[float, ...] = ()  # any other points that have a mass

    @property
    def has_masses(self) -> bool:
        return self.whole or bool(self.atoms)

    def is_atom(self, y: PerRow) -> Mask:
        return reduce(or_, (y == atom for atom in self.atoms), np.array(self.whole))


@dataclass(frozen=True)
class Distribution(ABC):
    """The distribution of each target and row. Its arrays are (*draws, targets, rows)."""

    @abstractmethod
    def log_density(self, y: PerRow) -> Cells:
        """Return the log density at y, or the log probability where y has a point mass."""

    @abstractmethod
    def mean(self) -> Cells:
        """Return the mean of each outcome, which is a target or the indicator of a class."""

    @abstractmethod
    def variance(self) -> Cells:
        """Return the variance of each outcome."""

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Cells:
        """Draw one observation for each posterior draw and row."""

    @abstractmethod
    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        """Return P(Y < y) and P(Y ≤ y). Their target axis is empty if y is unordered."""

    def of_draws(self, draws: Ints) -> Self:
        return _mapped(self, lambda part: part[draws] if part.ndim == 3 else part)

    def of_rows(self, rows: Mask | Ints) -> Self:
        return _mapped(self, lambda part: part[..., rows] if part.shape[-1] > 1 else part)


@dataclass(frozen=True)
class Numeric(Distribution):
    """The distribution of a numeric target."""

    @property
    def support(self) -> Support:
        return Support()

    @abstractmethod
    def cdf(self, y: PerRow) -> Cells:
        """Return P(Y ≤ y)."""

    @abstractmethod
    def tails(self, y: PerRow) -> Tails:
        """Return log P(Y ≤ y) and log P(Y > y). Sampling uses them for censored rows."""

    @abstractmethod
    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        """Return the lower partial moments E (y - Y)⁺ and E ((y - Y)⁺)², which clipping needs."""

    def density(self, y: PerRow) -> Cells:
        return np.exp(self.log_density(y))

    def near(self, y: PerRow) -> tuple[Cells, ...]:
        """Return the CDF and the density at y, and the density's slope if that is cheap."""
        return self.cdf(y), self.density(y)

    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        cdf = self.cdf(y)
        if not self.support.has_masses:
            return cdf, cdf
        return np.maximum(cdf - np.where(self.support.is_atom(y), self.density(y), 0), 0), cdf

    def masses(self, first: PerRow) -> Iterator[Cells]:
        """Yield the probability of each whole number from `first` upwards."""
        return (self.density(first + step) for step in count())

    def by_target(self) -> list[tuple["Numeric", slice]]:
        """Return its parts of one family each, with the slice of targets that each covers."""
        return [(self, slice(None))]


@dataclass(frozen=True)
class Positive(Numeric):
    """A distribution without negative values."""

    support = Support(0.0)

    @abstractmethod
    def moment_fraction(self, y: PerRow | float, power: int) -> Cells:
        """Return E[Y^power; Y ≤ y] / E[Y^power], for y ≥ 0 and a power of 0, 1 or 2."""

    def cdf(self, y: PerRow) -> Cells:
        return np.where(y >= 0, self.moment_fraction(np.abs(y), 0), 0)

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        mean, y = self.mean(), np.maximum(y, 0)
        cdf, first, second = (self.moment_fraction(y, power) for power in range(3))
        first, second = mean * first, (self.variance() + mean**2) * second
        return y * cdf - first, y**2 * cdf - 2 * y * first + second


def _mapped(value: Any, function: Callable[[Floats], Floats]) -> Any:
    """Apply the function to every array inside a distribution."""
    if isinstance(value, Distribution):
        return type(value)(*(_mapped(getattr(value, f.name), function) for f in fields(value)))
    if type(value) is tuple:
        return tuple(_mapped(part, function) for part in value)
    return function(value) if getattr(value, "ndim", 0) else value
