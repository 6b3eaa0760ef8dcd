"""Networks given by their weights, and written as arithmetic on signals: Lemmas A.1 to A.4.

A signal is an affine function of one layer's units. Signals of different layers can be added: the
earlier one is carried forward by the identity. Units that compute the same thing are shared.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from dubito.common.arrays import Floats

_BLOCK_CELLS = 4_000_000
_Form: TypeAlias = tuple[tuple[tuple[int, float], ...], float]  # It holds terms and a constant.


@dataclass(frozen=True, repr=False, eq=False)
class ExplicitNetwork:
    """A leaky-ReLU network with fixed weights, as `theory.approximate` returns it.

    Parameters
    ----------
    weights, biases : list of arrays
        Each layer's (out, in) matrix and its biases, in float64.
    negative_slope : float
        The slope below zero of the activation, which follows every layer but the last.
    """

    weights: list[Any]
    biases: list[Floats]
    negative_slope: float

    @property
    def depth(self) -> int:
        """The number of hidden layers."""
        return len(self.weights) - 1

    @property
    def width(self) -> int:
        """The number of units in the widest hidden layer."""
        return max(map(len, self.biases[:-1]), default=0)

    @property
    def largest_parameter(self) -> float:
        """The largest absolute weight or bias."""
        return max(map(_largest, self.weights + self.biases))

    def __call__(self, x: ArrayLike) -> Floats:
        """Evaluate the network.

        Parameters
        ----------
        x : array-like of shape (n, dim)
            The points.

        Returns
        -------
        ndarray of shape (n,)
            The network's value at each point.
        """
        points, dim = np.asarray(x, float), self.weights[0].shape[1]
        if points.ndim != 2 or points.shape[1] != dim or not np.isfinite(points).all():
            raise ValueError(
                f"x must hold finite numbers, in the shape (n, {dim}); its shape is {points.shape}."
            )
        result, step = np.empty(len(points)), max(1, _BLOCK_CELLS // max(1, self.width))
        for first in range(0, len(points), step):
            h = points[first : first + step].T
            for matrix, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
                h = matrix @ h + bias[:, None]
                h = np.maximum(h, self.negative_slope * h)
            result[first : first + step] = (self.weights[-1] @ h)[0] + self.biases[-1][0]
        return result

    def __repr__(self) -> str:
        return (
            f"<leaky-ReLU network: {self.depth} hidden layers of up to {self.width:,} units, "
            f"largest parameter {self.largest_parameter:.3g}>"
        )


def rescaled(network: ExplicitNetwork) -> ExplicitNetwork:
    """Return the same function, with each layer's largest weight made equal (Lemma A.1).

    Layer l's weights are multiplied by ζ_l and its bias by ζ_1 ⋯ ζ_l. The activation commutes with
    a positive factor, so nothing changes as long as all the ζ multiply to 1. The largest weights
    thus end at their geometric mean.
    """
    logs = log_gains(network)
    log_factors = logs.mean() - logs
    weights = zip(network.weights, np.exp(log_factors), strict=True)
    biases = zip(network.biases, np.exp(np.cumsum(log_factors)), strict=True)
    return replace(
        network,
        weights=[factor * matrix for matrix, factor in weights],
        biases=[factor * bias for bias, factor in biases],
    )


def log_gains(network: ExplicitNetwork) -> Floats:
    """Return the logarithm of each layer's largest absolute weight."""
    return np.log([_largest(matrix) or 1.0 for matrix in network.weights])


def _largest(values: Any) -> float:
    return float(max(values.max(), -values.min())) if values.size else 0.0


@dataclass(frozen=True, eq=False)
class Signal:
    """An affine function of one layer's units, where layer 0 holds the inputs."""

    circuit: "Circuit"
    layer: int
    terms: dict[int, float]  # It maps a unit of that layer to its coefficient.
    constant: float = 0.0

    __array_ufunc__ = None  # A NumPy number on the left then defers to the methods below.

    def __add__(self, other: "Signal | float") -> "Signal":
        if isinstance(other, Signal):
            return total([self, other])
        return Signal(self.circuit, self.layer, self.terms, self.constant + other)

    def __mul__(self, factor: float) -> "Signal":
        terms = {unit: factor * value for unit, value in self.terms.items()} if factor else {}
        return Signal(self.circuit, self.layer, terms, factor * self.constant)

    def __neg__(self) -> "Signal":
        return self * -1.0

    def __sub__(self, other: "Signal | float") -> "Signal":
        return self + -other

    def __rsub__(self, other: float) -> "Signal":
        return -self + other

    __radd__, __rmul__ = __add__, __mul__


class Circuit:
    """A network under construction, which records each distinct unit once."""

    def __init__(self, inputs: int, negative_slope: float) -> None:
        self.slope = negative_slope
        self.inputs = [Signal(self, 0, {index: 1.0}) for index in range(inputs)]
        self._layers: list[dict[_Form, int]] = []

    def unit(self, signal: Signal) -> Signal:
        """Return the activation ρ_ν of a signal."""
        if signal.layer == len(self._layers):
            self._layers.append({})
        units = self._layers[signal.layer]
        index = units.setdefault(_form(signal), len(units))
        return Signal(self, signal.layer + 1, {index: 1.0})

    def network(self, output: Signal) -> ExplicitNetwork:
        """Return the network of the units that the output depends on, with sparse matrices."""
        forms, weights, biases = [_form(output)], [], []
        for layer in range(output.layer, -1, -1):
            cells = [(row, *term) for row, (terms, _) in enumerate(forms) for term in terms]
            rows, units, values = np.array(cells).reshape(-1, 3).T
            used = np.unique(units) if layer else np.arange(len(self.inputs))
            at = rows.astype(int), np.searchsorted(used, units)
            weights.append(sparse.csr_array((values, at), (len(forms), len(used))))
            biases.append(np.array([constant for _, constant in forms], float))
            known = list(self._layers[layer - 1]) if layer else []
            forms = [known[int(unit)] for unit in used] if layer else []
        return ExplicitNetwork(weights[::-1], biases[::-1], self.slope)


def identity(x: Signal) -> Signal:
    """Return x = (ρ_ν(x) - ρ_ν(-x)) / (1 + ν) in the next layer (Lemma A.2 a)."""
    circuit = x.circuit
    if not x.terms:
        return Signal(circuit, x.layer + 1, {}, x.constant)
    return (circuit.unit(x) - circuit.unit(-x)) * (1 / (1 + circuit.slope))


def relu(x: Signal) -> Signal:
    """Return max(x, 0) = (ρ_ν(x) + ν ρ_ν(-x)) / (1 - ν²) in the next layer (Lemma A.2 b)."""
    circuit, slope = x.circuit, x.circuit.slope
    return (circuit.unit(x) + slope * circuit.unit(-x)) * (1 / (1 - slope**2))


def carried(x: Signal, layer: int) -> Signal:
    """Carry a signal forward to a later layer by the identity."""
    while x.layer < layer:
        x = identity(x)
    return x


def total(signals: Iterable[Signal]) -> Signal:
    parts = list(signals)
    layer = max(part.layer for part in parts)
    parts = [carried(part, layer) for part in parts]
    terms: dict[int, float] = {}
    for part in parts:
        for unit, value in part.terms.items():
            terms[unit] = terms.get(unit, 0.0) + value
    return Signal(parts[0].circuit, layer, terms, sum(part.constant for part in parts))


def _form(signal: Signal) -> _Form:
    return tuple(sorted(term for term in signal.terms.items() if term[1])), signal.constant


def indicator(x: Sequence[Signal], low: Sequence[float], side: float, steepness: float) -> Signal:
    """Return 1 on the cube with lowest corner `low`, and 0 off it, in two layers (Lemma A.3).

    `steepness` is R. This and `gate` are exact except within 1/R of the faces, on the inside.
    """
    return relu(1 - steepness * _shortfall(x, low, side, steepness))


def gate(
    x: Sequence[Signal],
    low: Sequence[float],
    side: float,
    steepness: float,
    value: Signal,
    bound: float,
) -> Signal:
    """Return Lemma A.3's test network: `value` on the cube and 0 off it, if |value| ≤ `bound`.

    The gain is bound · R. The paper's R² would amplify rounding errors.
    """
    barrier = bound * steepness * _shortfall(x, low, side, steepness)
    return relu(value - barrier) - relu(-value - barrier)


def clip(x: Signal, low: float, high: float) -> Signal:
    return low + relu(x - low) - relu(x - high)


def _shortfall(x: Sequence[Signal], low: Sequence[float], side: float, steepness: float) -> Signal:
    """Return a signal that is 0 well inside the cube, and at least 1/R outside it."""
    margin = 1 / steepness
    return total(
        relu(start + margin - each) + relu(each - (start + side - margin))
        for each, start in zip(x, low, strict=True)
    )


def square(x: Signal, stages: int) -> Signal:
    """Approximate x² on [-1, 1] from above, within 4^-stages (Lemma A.4).

    With t = (x + 1) / 2 and the tent map g, x² = 1 - 4 Σ g^s(t) / 4^s. This takes `stages` layers
    of up to 6 units.
    """
    tooth, result = 0.5 * x + 0.5, 0 * x + 1
    for stage in range(stages):
        tooth = 2 * identity(tooth) - 4 * relu(tooth - 0.5)
        result = result - 4.0**-stage * tooth
    return result


def multiply(x: Signal, y: Signal, stages: int) -> Signal:
    """Approximate xy within 4^-stages and [-1, 1], for x and y in [-1, 1] (Lemma A.4 a)."""
    return square(0.5 * (x + y), stages) - square(0.5 * (x - y), stages)


def product(factors: Sequence[Signal], stages: int) -> Signal:
    """Multiply k factors in ⌈log₂ k⌉ rounds of pairs, within (k - 1) 4^-stages (Lemma A.4 b)."""
    while len(factors) > 1:
        pairs = [factors[first : first + 2] for first in range(0, len(factors), 2)]
        factors = [multiply(p[0], p[1], stages) if len(p) == 2 else p[0] for p in pairs]
    return factors[0]


def polynomial(
    x: Sequence[Signal], terms: Mapping[tuple[int, ...], tuple[float, Signal]], stages: int
) -> Signal:
    """Approximate Σ u · y · x^α, where `terms` maps α to a number u and signal y (Lemma A.4 c)."""
    return total(
        size * product([*(x[axis] for axis, n in enumerate(powers) for _ in range(n)), y], stages)
        for powers, (size, y) in terms.items()
    )
