"""A traced JAX function on small arrays, unrolled into a graph of operations on single numbers.

An array becomes an array of node numbers, so an operation that only moves values about is NumPy's
own, and leaves nothing in the graph.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from dubito.common.arrays import Ints

Node = tuple[Any, ...]  # an operation and its arguments: earlier nodes, or a constant or an input
_MOST_NODES = 20_000
_SAME = {"copy", "copy_p", "stop_gradient"}
_OTHER_NAMES = {"add_any": "add"}
_REDUCTIONS = {"reduce_sum": "add", "reduce_max": "max"}


class Unsupported(Exception):
    """The function is too large, or uses an operation that has no fused form."""


class Graph:
    def __init__(self, operations: Sequence[str]) -> None:
        self.nodes: list[Node] = []
        self._numbers: dict[Node, int] = {}
        self._operations = operations

    def add(self, *node: Any) -> int:
        """The node's number. One that is there already is not added again."""
        if node not in self._numbers:
            if len(self.nodes) > _MOST_NODES:
                raise Unsupported("too many operations")
            self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
        return self._numbers[node]

    def inputs(self, leaf: int, shape: tuple[int, ...]) -> Ints:
        places = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        return _each(lambda place: self.add("input", leaf, int(place)), places)

    def constants(self, values: Any) -> Ints:
        kind = "truth" if np.asarray(values).dtype == bool else "number"
        return _each(lambda value: self.add(kind, float(value)), np.asarray(values))

    def run(self, jaxpr: Any, arguments: Sequence[Ints]) -> list[Ints]:
        constants, jaxpr = getattr(jaxpr, "consts", ()), getattr(jaxpr, "jaxpr", jaxpr)
        given = [*map(self.constants, constants), *arguments]
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(variable: Any) -> Ints:
            return self.constants(variable.val) if hasattr(variable, "val") else known[variable]

        for equation in (own for own in jaxpr.eqns if own.outvars):
            results = self._apply(equation, list(map(read, equation.invars)))
            results = results if isinstance(results, list) else [np.asarray(results)]
            known |= zip(equation.outvars, results, strict=True)
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: Any, arrays: list[Ints]) -> Any:
        name, given, result = equation.primitive.name, equation.params, equation.outvars[0].aval
        name = _OTHER_NAMES.get(name, name)
        if name in ("jit", "pjit", "custom_jvp_call"):
            return self.run(given.get("jaxpr") or given["call_jaxpr"], arrays)
        if name in _SAME:
            return arrays[0]
        if name in _MOVES:
            return _MOVES[name](result.shape, given, *arrays)
        if name == "iota":
            return self.constants(np.indices(result.shape)[given["dimension"]])
        if name in _REDUCTIONS:
            axes = list(given["axes"])
            rows = np.moveaxis(arrays[0], axes, range(len(axes))).reshape(-1, *result.shape)
            return reduce(lambda a, b: self._elementwise(_REDUCTIONS[name], a, b), rows)
        if name == "convert_element_type":
            is_truth = [aval.dtype == bool for aval in (equation.invars[0].aval, result)]
            if is_truth[0] == is_truth[1]:
                return arrays[0]
            if is_truth[0]:
                return self._elementwise("select_n", arrays[0], *map(self.constants, (0, 1)))
            return self._elementwise("ne", arrays[0], self.constants(0))
        if name == "integer_pow":
            one, times = self.constants(np.ones(result.shape)), [arrays[0]] * abs(given["y"])
            power = reduce(lambda a, b: self._elementwise("mul", a, b), times or [one])
            return self._elementwise("div", one, power) if given["y"] < 0 else power
        return self._elementwise(name, *arrays)

    def _elementwise(self, name: str, *arrays: Ints) -> Ints:
        if name not in self._operations:
            raise Unsupported(name)
        return _each(lambda *numbers: self.add(name, *map(int, numbers)), *arrays)


def _each(function: Callable[..., int], *arrays: Any) -> Ints:
    together = np.broadcast(*arrays)
    return np.array([function(*items) for items in together], int).reshape(together.shape)


def _broadcast(shape: tuple[int, ...], given: Any, array: Ints) -> Ints:
    added = [axis for axis in range(len(shape)) if axis not in given["broadcast_dimensions"]]
    return np.broadcast_to(np.expand_dims(array, added), shape)


def _slice(shape: tuple[int, ...], given: Any, array: Ints) -> Ints:
    steps = given["strides"] or [1] * array.ndim
    return array[tuple(map(slice, given["start_indices"], given["limit_indices"], steps))]


def _pad(shape: tuple[int, ...], given: Any, array: Ints, filling: Ints) -> Ints:
    padded, settings = np.full(shape, filling), zip(given["padding_config"], shape, strict=True)
    padded[tuple(slice(low, n - high, gap + 1) for (low, high, gap), n in settings)] = array
    return padded


_MOVES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "pad": _pad,
    "reshape": lambda shape, _, array: array.reshape(shape),
    "squeeze": lambda shape, _, array: array.reshape(shape),
    "transpose": lambda _, given, array: array.transpose(given["permutation"]),
    "concatenate": lambda _, given, *arrays: np.concatenate(arrays, given["dimension"]),
    "stack": lambda _, given, *arrays: np.stack(arrays, given["axis"]),
    "unstack": lambda _, given, array: list(np.moveaxis(array, given["axis"], 0)),
    "split": lambda _, given, array: np.split(array, np.cumsum(given["sizes"])[:-1], given["axis"]),
}
