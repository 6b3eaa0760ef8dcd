"""Lemma A.4: squares, products and polynomials, with an error that falls fourfold a layer."""

from collections.abc import Mapping, Sequence

from dubito.research.theory.construction.circuit import Signal, identity, relu, total


def square(x: Signal, stages: int) -> Signal:
    """Above x² on [-1, 1] by at most 4^-stages, in `stages` layers of up to 6 units.

    With t = (x + 1) / 2 and the tent map g, x² = 1 - 4 Σ g^s(t) / 4^s.
    """
    tooth, result = 0.5 * x + 0.5, 0 * x + 1
    for stage in range(stages):
        tooth = 2 * identity(tooth) - 4 * relu(tooth - 0.5)
        result = result - 4.0**-stage * tooth
    return result


def multiply(x: Signal, y: Signal, stages: int) -> Signal:
    """Part a: within 4^-stages of xy, and within [-1, 1], for x and y in [-1, 1]."""
    return square(0.5 * (x + y), stages) - square(0.5 * (x - y), stages)


def product(factors: Sequence[Signal], stages: int) -> Signal:
    """Part b: k factors, in pairs. That takes ⌈log₂ k⌉ rounds, and errs by (k - 1) 4^-stages."""
    while len(factors) > 1:
        pairs = [factors[first : first + 2] for first in range(0, len(factors), 2)]
        factors = [multiply(p[0], p[1], stages) if len(p) == 2 else p[0] for p in pairs]
    return factors[0]


def polynomial(
    x: Sequence[Signal], terms: Mapping[tuple[int, ...], tuple[float, Signal]], stages: int
) -> Signal:
    """Part c: the sum of u · y · x^α, where `terms` maps each α to its number u and signal y."""
    return total(
        size * product([*(x[axis] for axis, n in enumerate(powers) for _ in range(n)), y], stages)
        for powers, (size, y) in terms.items()
    )
