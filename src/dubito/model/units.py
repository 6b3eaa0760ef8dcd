"""The standardisation that relates the network's outputs to the targets."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dubito.common.arrays import Floats, PerRow, PerTarget

# A grid this coarse, in standard deviations of the target, marks ratings and rounded values.
_COARSE_GRID = 0.1


class Units(NamedTuple):
    """The standardisation of each target.

    An output o stands for center + scale · o, which is the target on the link scale. `spread` is
    the standard deviation on that scale, and `rounding` that of the rounding error, both in
    standardised units. The noise is measured relative to `spread`, so recalibration can widen any
    prediction by raising it. For counts and classes it starts at 1.

    Sampling shifts and scales the targets to suit float32. A value v in the user's units then
    becomes zero + unit · v, and `marks` maps those values that targets must match exactly, such as
    bounds and point masses.
    """

    center: PerTarget
    scale: PerTarget
    spread: PerTarget
    rounding: PerTarget
    span: PerTarget = np.inf  # the training values' range, in standard deviations
    sd: PerTarget = 1.0  # the `spread` before any recalibration
    zero: PerTarget = 0.0
    unit: PerTarget = 1.0
    marks: Mapping[float, PerTarget] = {}
    # For `AutoFamily`: the target's mean and sd, and the output above which a log link is linear.
    middle: PerTarget = 0.0
    width: PerTarget = 1.0
    ceiling: PerTarget = np.inf
    tilt: PerTarget = 0.0  # (classes, 1): added to log probabilities in prediction, not in sampling

    def at(self, value: float) -> PerTarget:
        """Return one of a likelihood's `marks` in these units."""
        return self.marks.get(value, value)

    def of_target(self, index: int) -> "Units":
        return _mapped(lambda part: part[index, None] if np.ndim(part) else part, self)

    @classmethod
    def joined(cls, parts: Sequence["Units"]) -> "Units":
        """Stack the units of several targets."""
        marks = {value for part in parts for value in part.marks}
        alike = (part._replace(marks={value: part.at(value) for value in marks}) for part in parts)
        return _mapped(lambda *each: np.vstack(each), *alike)

    @classmethod
    def identity(cls, targets: int) -> "Units":
        zero, one = np.zeros((targets, 1)), np.ones((targets, 1))
        return cls(zero, one, one, zero)

    @classmethod
    def of(cls, y: PerRow, weight: PerRow, standardize: bool) -> "Units":
        """Estimate the units from weighted targets. Values of zero weight are ignored."""
        columns = [
            _summarise(values[weights > 0], weights[weights > 0], standardize)
            for values, weights in zip(y, weight, strict=True)
        ]
        return cls(*np.transpose(columns)[..., None])


def _mapped(function: Callable[..., PerTarget], *parts: Units) -> Units:
    """Apply the function to each field of one or more `Units`."""

    def of_field(*each: Any) -> Any:
        if isinstance(each[0], Mapping):
            return {key: function(*(marks[key] for marks in each)) for key in each[0]}
        return function(*each)

    return Units(*map(of_field, *parts))


def _summarise(y: Floats, weight: Floats, standardize: bool) -> tuple[float, ...]:
    """Return one target's center, scale, spread, rounding, span and sd."""
    mean = float(np.average(y, weights=weight))
    sd = float(np.sqrt(np.average((y - mean) ** 2, weights=weight)))
    rounding = _rounding_error(y, sd)
    if np.ptp(y) == 0:
        sd = 1e-3 * abs(mean) or 1e-3
    center, scale = (mean, sd) if standardize else (0.0, 1.0)
    return center, scale, sd / scale, rounding / scale, float(np.ptp(y)) / sd, sd / scale


def grid_step(y: Floats) -> float:
    """Return the spacing of the values if they repeat, as on a grid, and otherwise 0."""
    levels = np.unique(y)
    return float(np.quantile(np.diff(levels), 0.25)) if 2 <= len(levels) <= len(y) / 2 else 0.0


def _rounding_error(y: Floats, sd: float) -> float:
    """Return the sd of the rounding error, h/√12, on a coarse grid of step h.

    A fine grid gets 0, since it may be the design of a noise-free experiment.
    """
    step = grid_step(y)
    return min(step / 12**0.5, sd / 2) if step > _COARSE_GRID * sd else 0.0
