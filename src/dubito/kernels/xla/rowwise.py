"""Compile the sum of a function over rows, with its gradient, into one loop (a kernel).

XLA cuts a likelihood and its gradient into dozens of passes over the rows, and vectorises few. Here
JAX differentiates the function for one row. Its graph is then written out for a vector of rows at a
time, with all that is the same for every row computed before the loop.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any

import jax
import numpy as np
from jax import Array

from dubito.common.arrays import Ints
from dubito.kernels.llvm import library
from dubito.kernels.llvm.emitter import Elementary, Emitter, Index, Lines, Value
from dubito.kernels.llvm.instructions import LANES
from dubito.kernels.llvm.passes import ADDRESSES, SIGNATURE

# A node is an operation with its arguments: earlier nodes, a constant or an input.
Node = tuple[Any, ...]
_MOST_NODES = 20_000
_SAME = {"copy", "copy_p", "stop_gradient"}
_REDUCTIONS = {"reduce_sum": "add", "reduce_max": "max"}
# These number the function's first arguments. It is differentiated in the first two.
_OUTPUTS, _NOISE, _GIVEN = range(3)
_BY_KEY: dict[Hashable, int | None] = {}
_BY_GRAPH: dict[str, int] = {}
_LOCK = threading.Lock()


class Unsupported(Exception):
    """The function is too large, or uses an operation that has no fused form."""


class Graph:
    """A traced JAX function on small arrays is unrolled into this graph of scalar operations.

    An array becomes an array of node numbers. An operation that only rearranges values is then done
    by NumPy, and leaves nothing in the graph.
    """

    def __init__(self, operations: Sequence[str]) -> None:
        self.nodes: list[Node] = []
        self._numbers: dict[Node, int] = {}
        self._operations = operations

    def add(self, *node: Any) -> int:
        """Return the node's number, adding the node unless it is already there."""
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
        """Add a jaxpr's operations to the graph, and return the node numbers of its results."""
        constants, jaxpr = getattr(jaxpr, "consts", ()), getattr(jaxpr, "jaxpr", jaxpr)
        given = [*map(self.constants, constants), *arguments]
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(variable: Any) -> Ints:
            return self.constants(variable.val) if hasattr(variable, "val") else known[variable]

        for equation in (each for each in jaxpr.eqns if each.outvars):
            results = self._apply(equation, list(map(read, equation.invars)))
            results = results if isinstance(results, list) else [np.asarray(results)]
            known |= zip(equation.outvars, results, strict=True)
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: Any, arrays: list[Ints]) -> Any:
        name, params, result = equation.primitive.name, equation.params, equation.outvars[0].aval
        name = "add" if name == "add_any" else name
        if name in ("jit", "pjit", "custom_jvp_call"):
            return self.run(params.get("jaxpr") or params["call_jaxpr"], arrays)
        if name in _SAME:
            return arrays[0]
        if name in _MOVES:
            return _MOVES[name](result.shape, params, *arrays)
        if name == "iota":
            return self.constants(np.indices(result.shape)[params["dimension"]])
        if name in _REDUCTIONS:
            axes = list(params["axes"])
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
            one, times = self.constants(np.ones(result.shape)), [arrays[0]] * abs(params["y"])
            power = reduce(lambda a, b: self._elementwise("mul", a, b), times or [one])
            return self._elementwise("div", one, power) if params["y"] < 0 else power
        return self._elementwise(name, *arrays)

    def _elementwise(self, name: str, *arrays: Ints) -> Ints:
        if name not in self._operations:
            raise Unsupported(name)
        return _each(lambda *numbers: self.add(name, *map(int, numbers)), *arrays)


def _each(function: Callable[..., int], *arrays: Any) -> Ints:
    together = np.broadcast(*arrays)
    return np.array([function(*items) for items in together], int).reshape(together.shape)


def _broadcast(shape: tuple[int, ...], params: Any, array: Ints) -> Ints:
    added = [axis for axis in range(len(shape)) if axis not in params["broadcast_dimensions"]]
    return np.broadcast_to(np.expand_dims(array, added), shape)


def _slice(shape: tuple[int, ...], params: Any, array: Ints) -> Ints:
    steps = params["strides"] or [1] * array.ndim
    return array[tuple(map(slice, params["start_indices"], params["limit_indices"], steps))]


def _pad(shape: tuple[int, ...], params: Any, array: Ints, filling: Ints) -> Ints:
    padded, settings = np.full(shape, filling), zip(params["padding_config"], shape, strict=True)
    padded[tuple(slice(low, n - high, interior + 1) for (low, high, interior), n in settings)] = (
        array
    )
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


def kernel(
    function: Callable[..., Array], key: Hashable, shapes: Sequence[tuple[int, ...]]
) -> int | None:
    """Return the number of the function's kernel, or None if it cannot be compiled.

    `key` must distinguish the function from every other.
    """
    with _LOCK:
        if key not in _BY_KEY:
            _BY_KEY[key] = _build(function, shapes)
        return _BY_KEY[key]


def _build(function: Callable[..., Array], shapes: Sequence[tuple[int, ...]]) -> int | None:
    both = jax.value_and_grad(function, (_OUTPUTS, _NOISE))
    with jax.enable_x64(False):
        traced = jax.make_jaxpr(both)(*(jax.ShapeDtypeStruct(dims, np.float32) for dims in shapes))
    graph = Graph(list(Elementary(Emitter(), LANES).operations()))
    try:
        inputs = [graph.inputs(leaf, shape) for leaf, shape in enumerate(shapes)]
        results = [result.ravel().tolist() for result in graph.run(traced, inputs)]
    except Unsupported:
        return None
    text = repr((graph.nodes, results))
    if text not in _BY_GRAPH and len(_BY_GRAPH) < len(ADDRESSES):
        ADDRESSES[len(_BY_GRAPH)] = library.compiled(_Loop(graph, results).emit, *SIGNATURE)
        _BY_GRAPH[text] = len(_BY_GRAPH)
    return _BY_GRAPH.get(text)


class _Loop:
    """This emits a graph as a loop over rows, with the nodes that do not vary hoisted out."""

    def __init__(self, graph: Graph, results: list[list[int]]) -> None:
        self.nodes, self.results = graph.nodes, results
        self.needed = {number for result in results for number in result}
        for number in reversed(range(len(self.nodes))):
            if number in self.needed:
                self.needed.update(self._sources(number))
        self.varying: set[int] = set()
        for number, (name, *arguments) in enumerate(self.nodes):
            is_read_by_row = name == "input" and arguments[0] in (_OUTPUTS, _GIVEN)
            if is_read_by_row or self.varying.intersection(self._sources(number)):
                self.varying.add(number)

    def _sources(self, number: int) -> list[int]:
        name, *arguments = self.nodes[number]
        return [] if name in ("input", "number", "truth") else arguments

    def emit(self, e: Emitter, *arguments: Value) -> Value:
        *leaves, deltas, of_noise = arguments[:-3]
        pitch, stride, rows = (Index(e, size) for size in arguments[-3:])
        vector, strides = Elementary(e, LANES), {_OUTPUTS: pitch, _GIVEN: stride}
        operations, (total, by_row, by_parameter) = vector.operations(), self.results
        values: dict[int, Value] = {}

        def evaluate(numbers: set[int], row: Index | int = 0) -> None:
            for number in sorted(numbers):
                name, *given = self.nodes[number]
                if name == "input" and given[0] in strides:
                    at = strides[given[0]] * given[1] + row
                    values[number] = e.read(leaves[given[0]], at, LANES)
                elif name == "input":
                    values[number] = e.spread(e.read(leaves[given[0]], given[1]), LANES)
                elif name in ("number", "truth"):
                    values[number] = getattr(vector, name)(*given)
                else:
                    values[number] = operations[name](*(values[source] for source in given))

        summed = [*total, *by_parameter]
        sums = [vector.number(0)] * len(summed)
        evaluate(self.needed - self.varying)
        with e.loop(rows, LANES, sums) as row:
            evaluate(self.needed & self.varying, row)
            for line, number in enumerate(by_row):
                e.write(values[number], Lines(e, deltas, pitch).line(line), row)
            sums[:] = [e.fadd(running, values[k]) for running, k in zip(sums, summed, strict=True)]
        for index, running in enumerate(sums[1:]):
            e.add_to(e.total(running), of_noise, index)
        return e.total(sums[0])
