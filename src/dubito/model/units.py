"""How the network's outputs relate to the targets."""

from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats
from dubito.model.shapes import PerRow, PerTarget

# A grid this coarse, in standard deviations of the target, marks ratings and rounded values.
_COARSE_GRID = 0.1


class Units(NamedTuple):
    """An output o stands for center + scale · o: the target, or under a log link its logarithm.

    `spread` is the standard deviation of that, and `rounding` that of its rounding error, both in
    the network's units. Sampling shifts and scales the targets to suit float32; a value v in the
    user's units is then zero + unit · v.
    """

    center: PerTarget
    scale: PerTarget
    spread: PerTarget
    rounding: PerTarget
    zero: PerTarget = 0.0
    unit: PerTarget = 1.0

    @classmethod
    def identity(cls, targets: int) -> "Units":
        zero, one = np.zeros((targets, 1)), np.ones((targets, 1))
        return cls(zero, one, one, zero)

    @classmethod
    def of(cls, y: PerRow, weight: PerRow, standardize: bool) -> "Units":
        """Cells of zero weight do not count."""
        columns = [
            _summarise(values[kept > 0], kept[kept > 0], standardize)
            for values, kept in zip(y, weight, strict=True)
        ]
        return cls(*np.transpose(columns)[..., None])


def _summarise(y: Floats, weight: Floats, standardize: bool) -> tuple[float, float, float, float]:
    mean = float(np.average(y, weights=weight))
    sd = float(np.sqrt(np.average((y - mean) ** 2, weights=weight)))
    rounding = _rounding_error(y, sd)
    if np.ptp(y) == 0:
        sd = 1e-3 * abs(mean) or 1e-3
    center, scale = (mean, sd) if standardize else (0.0, 1.0)
    return center, scale, sd / scale, rounding / scale


def _rounding_error(y: Floats, sd: float) -> float:
    """h/√12 if the values repeat and lie a coarse step h or more apart, and otherwise 0.

    A fine grid is passed over: it is as likely to be the design of an exact experiment.
    """
    levels = np.unique(y)
    if len(levels) < 2 or len(levels) > len(y) / 2:
        return 0.0
    step = float(np.quantile(np.diff(levels), 0.25))
    return min(step / 12**0.5, sd / 2) if step > _COARSE_GRID * sd else 0.0
