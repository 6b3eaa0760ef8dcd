"""The sum of a function over rows, with its gradient, as one loop of machine code: a kernel.

XLA cuts a likelihood and its gradient into dozens of passes over the rows, and vectorises few. Here
JAX differentiates the function for one row. Its graph is then written out for a vector of rows at a
time, with all that is the same for every row computed before the loop.
"""

import threading
from collections.abc import Callable, Hashable, Sequence

import jax
import numpy as np
from jax import Array

from dubito.backends.llvm import library
from dubito.backends.llvm.elementary import Elementary
from dubito.backends.llvm.emitter import Emitter, Index, Lines, Value
from dubito.backends.llvm.passes import ADDRESSES, SIGNATURE
from dubito.backends.xla.graph import Graph, Unsupported

_LANES = 16
# The function's arguments. It has a gradient in the first two.
_OUTPUTS, _NOISE, _GIVEN, _FIXED, _KNOB = range(5)
_BY_KEY: dict[Hashable, int | None] = {}
_BY_GRAPH: dict[str, int] = {}
_LOCK = threading.Lock()


def kernel(
    function: Callable[..., Array], key: Hashable, shapes: Sequence[tuple[int, ...]]
) -> int | None:
    """Its number, if it can be written out. `key` tells the function from any other."""
    with _LOCK:
        if key not in _BY_KEY:
            _BY_KEY[key] = _build(function, shapes)
        return _BY_KEY[key]


def _build(function: Callable[..., Array], shapes: Sequence[tuple[int, ...]]) -> int | None:
    both = jax.value_and_grad(function, (_OUTPUTS, _NOISE))
    with jax.enable_x64(False):
        traced = jax.make_jaxpr(both)(*(jax.ShapeDtypeStruct(own, np.float32) for own in shapes))
    graph = Graph(list(Elementary(Emitter(), _LANES).operations()))
    try:
        inputs = [graph.inputs(leaf, shape) for leaf, shape in enumerate(shapes)]
        results = [own.ravel().tolist() for own in graph.run(traced, inputs)]
    except Unsupported:
        return None
    text = repr((graph.nodes, results))
    if text not in _BY_GRAPH and len(_BY_GRAPH) < len(ADDRESSES):
        ADDRESSES[len(_BY_GRAPH)] = library.compiled(_Loop(graph, results).emit, *SIGNATURE)
        _BY_GRAPH[text] = len(_BY_GRAPH)
    return _BY_GRAPH.get(text)


class _Loop:
    def __init__(self, graph: Graph, results: list[list[int]]) -> None:
        self.nodes, self.results = graph.nodes, results
        self.needed = {number for own in results for number in own}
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
        pitch, stride, rows = (Index(e, own) for own in arguments[-3:])
        vector, strides = Elementary(e, _LANES), {_OUTPUTS: pitch, _GIVEN: stride}
        operations, (total, by_row, by_parameter) = vector.operations(), self.results
        values: dict[int, Value] = {}

        def evaluate(numbers: set[int], row: Index | int = 0) -> None:
            for number in sorted(numbers):
                name, *given = self.nodes[number]
                if name == "input" and given[0] in strides:
                    at = strides[given[0]] * given[1] + row
                    values[number] = e.read(leaves[given[0]], at, _LANES)
                elif name == "input":
                    values[number] = e.spread(e.read(leaves[given[0]], given[1]), _LANES)
                elif name in ("number", "truth"):
                    values[number] = getattr(vector, name)(*given)
                else:
                    values[number] = operations[name](*(values[source] for source in given))

        summed = [*total, *by_parameter]
        sums = [vector.number(0)] * len(summed)
        evaluate(self.needed - self.varying)
        with e.loop(rows, _LANES, sums) as row:
            evaluate(self.needed & self.varying, row)
            for line, number in enumerate(by_row):
                e.write(values[number], Lines(e, deltas, pitch).line(line), row)
            sums[:] = [e.fadd(own, values[k]) for own, k in zip(sums, summed, strict=True)]
        for index, own in enumerate(sums[1:]):
            e.add_to(e.total(own), of_noise, index)
        return e.total(sums[0])
