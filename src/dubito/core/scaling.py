"""A prior with learned scales: standard normal coordinates, times the scales of their groups."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dubito.backends.arrays import xp
from dubito.common.arrays import Floats, Ints, Tensor
from dubito.core.priors.scales import ScalePrior

NONE = -1  # in place of a scale's number


class Run(NamedTuple):
    """Neighbouring coordinates z, whose values are factor · z (1 + tail · z⁴) · their scales."""

    factors: Floats
    shared: int = NONE  # a scale that they share
    each: int = NONE  # from this scale on, they have one each
    tail: float = 0.0


@dataclass
class Scaling:
    """The coordinates are those of the runs, and then one for each scale."""

    runs: list[Run] = field(default_factory=list)
    scales: list[ScalePrior] = field(default_factory=list)

    def add(self, scale: ScalePrior, count: int = 1) -> Ints:
        """New scales, by their numbers."""
        self.scales += [scale] * count
        return np.arange(len(self.scales) - count, len(self.scales))

    def add_matrix(
        self, shape: tuple[int, int], factor: float, shared: Any = NONE, each: Any = ()
    ) -> None:
        """A run for each row. One scale is `shared` along it, and columns have one `each`."""
        rows = np.broadcast_to(shared, shape[:1]).tolist()
        first = int(each[0]) if len(each) else NONE
        self.runs += [Run(np.full(shape[1], factor), own, first) for own in rows]

    @classmethod
    def plain(cls, size: int) -> "Scaling":
        return cls([Run(np.ones(size))] * (size > 0))

    @classmethod
    def joined(cls, parts: Sequence["Scaling"]) -> "Scaling":
        whole = cls()
        for part in parts:
            for run in part.runs:
                shared, each = (k if k == NONE else k + len(whole.scales) for k in run[1:3])
                whole.runs.append(run._replace(shared=shared, each=each))
            whole.scales += part.scales
        return whole

    @property
    def lengths(self) -> Ints:
        return np.array([len(run.factors) for run in self.runs], int)

    @property
    def size(self) -> int:
        return int(self.lengths.sum()) + len(self.scales)

    def constants(self) -> Floats:
        """(2, size): a coordinate's factor and tail, or a log-normal scale's median and sd."""
        scales = np.reshape([astuple(own) for own in self.scales], (-1, 2)).T
        return np.hstack([self._factors(), scales])

    def _factors(self) -> Floats:
        runs = ([run.factors, np.full(len(run.factors), run.tail)] for run in self.runs)
        return np.hstack([np.zeros((2, 0)), *runs])

    def coordinates(self, values: Floats) -> Floats:
        """The inverse of `values`, under log-normal scales."""
        count, (factor, shape) = self.lengths.sum(), self.constants()
        u = np.log(values[..., count:] / factor[count:]) / shape[count:]
        unit, tail = self.steps(u), shape[:count]
        aim = values[..., :count] / np.where(unit > 0, unit, np.inf)
        z = np.sign(aim) * np.minimum(np.abs(aim), (np.abs(aim) / np.maximum(tail, 1e-30)) ** 0.2)
        for _ in range(8):  # Newton's steps, which from there only approach
            z -= (z * (1 + tail * z**4) - aim) / (1 + 5 * tail * z**4)
        return np.concatenate([z, u], axis=-1)

    def steps(self, u: Floats) -> Floats:
        """What a small coordinate is multiplied by, given the scales' coordinates."""
        count = self.lengths.sum()
        at_one = self.values(np.concatenate([np.ones((*u.shape[:-1], count)), u], axis=-1))
        return at_one[..., :count] / (1 + self._factors()[1])

    def values(self, coordinates: Tensor) -> Tensor:
        """Of the runs, and then of the scales."""
        if not self.runs:
            return coordinates
        lengths, (factor, tail) = self.lengths, self._factors()
        z, u = coordinates[..., : len(factor)], coordinates[..., len(factor) :]
        kinds = self._kinds().items()
        scales = xp.concatenate([u[..., :0], *(own.value(u[..., at]) for own, at in kinds)], -1)
        scales = scales[..., np.argsort([k for _, at in kinds for k in at]).astype(int)]
        shared, each = np.repeat([run[1:3] for run in self.runs], lengths, axis=0).T
        along = np.concatenate([np.arange(length) for length in lengths])
        values = factor * z * (1 + tail * z**4 if tail.any() else 1)
        with_one = xp.concatenate([scales, xp.ones_like(z[..., :1])], axis=-1)
        for numbers in (shared, np.where(each == NONE, NONE, each + along)):
            if np.any(numbers != NONE):
                values = values * with_one[..., numbers]
        return xp.concatenate([values, scales], axis=-1)

    def log_prob(self, coordinates: Tensor) -> Tensor:
        z, u = xp.split(coordinates, [self.lengths.sum()])
        of_scales = sum(xp.sum(own.log_prob(u[at])) for own, at in self._kinds().items())
        return of_scales - xp.sum(z**2) / 2

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """So many sets of coordinates."""
        drawn = rng.normal(size=(size, self.size))
        for own, at in self._kinds().items():
            drawn[:, self.lengths.sum() + at] = own.draw(rng, (size, len(at)))
        return drawn

    def _kinds(self) -> dict[ScalePrior, Ints]:
        return {
            kind: np.flatnonzero([own == kind for own in self.scales])
            for kind in dict.fromkeys(self.scales)
        }
