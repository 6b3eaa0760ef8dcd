"""Write a network as arithmetic on signals. Lemma A.2 gives the two operations that add a layer.

A signal is an affine function of one layer's units. Signals of different layers can be added: the
earlier one is carried forward by the identity. Units that compute the same thing are shared.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from dubito.research.theory.construction.explicit import ExplicitNetwork

_Form: TypeAlias = tuple[tuple[tuple[int, float], ...], float]  # its terms, and its constant


@dataclass(frozen=True, eq=False)
class Signal:
    circuit: "Circuit"
    layer: int  # 0 for the inputs
    terms: dict[int, float]  # from a unit of that layer to its coefficient
    constant: float = 0.0

    __array_ufunc__ = None  # so that a NumPy number on the left defers to the methods below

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
    def __init__(self, inputs: int, negative_slope: float) -> None:
        self.slope = negative_slope
        self.inputs = [Signal(self, 0, {index: 1.0}) for index in range(inputs)]
        self._layers: list[dict[_Form, int]] = []

    def unit(self, signal: Signal) -> Signal:
        """The activation ρ_ν of a signal."""
        if signal.layer == len(self._layers):
            self._layers.append({})
        units = self._layers[signal.layer]
        index = units.setdefault(_form(signal), len(units))
        return Signal(self, signal.layer + 1, {index: 1.0})

    def network(self, output: Signal) -> ExplicitNetwork:
        """With sparse matrices, and only the units that the output depends on."""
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
    """Lemma A.2 a: x = (ρ_ν(x) - ρ_ν(-x)) / (1 + ν), one layer on."""
    circuit = x.circuit
    if not x.terms:
        return Signal(circuit, x.layer + 1, {}, x.constant)
    return (circuit.unit(x) - circuit.unit(-x)) * (1 / (1 + circuit.slope))


def relu(x: Signal) -> Signal:
    """Lemma A.2 b: max(x, 0) = (ρ_ν(x) + ν ρ_ν(-x)) / (1 - ν²), one layer on."""
    circuit, slope = x.circuit, x.circuit.slope
    return (circuit.unit(x) + slope * circuit.unit(-x)) * (1 / (1 - slope**2))


def carried(x: Signal, layer: int) -> Signal:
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
