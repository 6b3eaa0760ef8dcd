"""A prior given as data: standard normal coordinates, times the learned scales of their groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints, Tensor
from dubito.model.priors.scales import LogNormal
from dubito.model.special import namespace

NONE = -1  # in place of a scale's number


class Run(NamedTuple):
    """Neighbouring coordinates z, whose values are factor · z (1 + tail · z⁴) · their scales."""

    factors: Floats
    first: int = NONE  # two scales that they share
    second: int = NONE
    each: int = NONE  # from this scale on, they have one each
    tail: float = 0.0


@dataclass
class Scaling:
    """The coordinates are those of the runs, and then one for each scale."""

    runs: list[Run] = field(default_factory=list)
    scales: list[LogNormal] = field(default_factory=list)

    def add(self, scale: LogNormal, count: int = 1) -> Ints:
        """New scales, by their numbers."""
        self.scales += [scale] * count
        return np.arange(len(self.scales) - count, len(self.scales))

    @classmethod
    def plain(cls, size: int) -> "Scaling":
        return cls([Run(np.ones(size))] * (size > 0))

    @classmethod
    def joined(cls, parts: Sequence["Scaling"]) -> "Scaling":
        whole = cls()
        for part in parts:
            for run in part.runs:
                moved = (own if own == NONE else own + len(whole.scales) for own in run[1:4])
                whole.runs.append(Run(run.factors, *moved, run.tail))  # type: ignore[call-arg]
            whole.scales += part.scales
        return whole

    @property
    def lengths(self) -> Ints:
        return np.array([len(run.factors) for run in self.runs], int)

    @property
    def size(self) -> int:
        return int(self.lengths.sum()) + len(self.scales)

    def constants(self) -> Floats:
        """(2, size): a coordinate's factor and tail, or a scale's median and sd."""
        runs = [[run.factors, np.full(len(run.factors), run.tail)] for run in self.runs]
        scales = np.reshape([(own.median, own.sd) for own in self.scales], (-1, 2)).T
        return np.hstack([*runs, scales])

    def coordinates(self, values: Floats) -> Floats:
        """The inverse of `values`."""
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
        return at_one[..., :count] / (1 + self.constants()[1, :count])

    def values(self, coordinates: Tensor) -> Tensor:
        """Of the runs, and then of the scales."""
        if not self.runs:
            return coordinates
        xp, lengths, (factor, shape) = namespace(coordinates), self.lengths, self.constants()
        count = lengths.sum()
        z, u = coordinates[..., :count], coordinates[..., count:]
        scales = factor[count:] * xp.exp(shape[count:] * u)
        first, second, each = np.repeat([run[1:4] for run in self.runs], lengths, axis=0).T
        along = np.concatenate([np.arange(length) for length in lengths])
        values = factor[:count] * z * (1 + shape[:count] * z**4)
        with_one = xp.concatenate([scales, xp.ones_like(z[..., :1])], axis=-1)
        for numbers in (first, second, np.where(each == NONE, NONE, each + along)):
            if np.any(numbers != NONE):
                values = values * with_one[..., numbers]
        return xp.concatenate([values, scales], axis=-1)
