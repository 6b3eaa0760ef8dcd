"""Lemma A.3: whether a point lies in a box, in two layers.

Both networks are exact except within 1/R of the box's faces, on the inside.
"""

from collections.abc import Sequence

from dubito.research.theory.construction.circuit import Signal, relu, total


def indicator(x: Sequence[Signal], low: Sequence[float], side: float, sharpness: float) -> Signal:
    """1 on the cube of that side above the corner `low`, and 0 off it. `sharpness` is R."""
    return relu(1 - sharpness * _shortfall(x, low, side, sharpness))


def gate(
    x: Sequence[Signal],
    low: Sequence[float],
    side: float,
    sharpness: float,
    value: Signal,
    bound: float,
) -> Signal:
    """The lemma's test network: `value` on the cube, and 0 off it, given |value| ≤ `bound`.

    The gain is bound · R. The paper's R² would amplify rounding errors.
    """
    barrier = bound * sharpness * _shortfall(x, low, side, sharpness)
    return relu(value - barrier) - relu(-value - barrier)


def clip(x: Signal, low: float, high: float) -> Signal:
    return low + relu(x - low) - relu(x - high)


def _shortfall(x: Sequence[Signal], low: Sequence[float], side: float, sharpness: float) -> Signal:
    """0 well inside the cube, and at least 1/R outside it."""
    margin = 1 / sharpness
    return total(
        relu(start + margin - each) + relu(each - (start + side - margin))
        for each, start in zip(x, low, strict=True)
    )
