"""The sum of a function over rows, with its gradient, as one loop of machine code.

XLA cuts a likelihood and its gradient into dozens of passes over the rows, and vectorises few. Here
JAX differentiates the function for one row. Its graph is then written out for a vector of rows at a
time, with all that is the same for every row computed before the loop.
"""

import hashlib
import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.model.fused import library
from dubito.model.fused.elementary import Elementary
from dubito.model.fused.emitter import Buffer, Emitter, Value
from dubito.model.fused.graph import Graph, Unsupported

_LANES = 16
_LOCK = threading.Lock()


class Operands(NamedTuple):
    """Trees of arrays. Those by row are (count, rows). The sum has a gradient in the learned."""

    learned_by_row: Any
    learned: Any
    by_row: Any
    fixed: Any


class _Kernel(NamedTuple):
    name: str
    used: list[int]  # the operands' leaves that it reads


_KERNELS: dict[Hashable, _Kernel | None] = {}
_CODE: dict[str, Any] = {}  # XLA may call it for as long as the process lives


def summed(function: Callable[[Operands], Array], key: Hashable, operands: Operands) -> Array:
    """`function(operands)`, which must be a sum over rows. `key` tells it from any other."""
    leaves, tree = jax.tree.flatten(operands)
    parts = [part for part, own in enumerate(operands) for _ in jax.tree.leaves(own)]
    shapes = tuple(
        (len(a), 1) if k % 2 == 0 else np.shape(a) for a, k in zip(leaves, parts, strict=True)
    )
    with _LOCK:
        if (key, tree, shapes) not in _KERNELS:
            _KERNELS[key, tree, shapes] = _build(function, tree, shapes, parts)
    kernel, learned = _KERNELS[key, tree, shapes], sum(part < 2 for part in parts)
    if kernel is None or leaves[0].shape[-1] % _LANES:
        return function(operands)

    def forward(*leaves: Array) -> tuple[Array, list[Array]]:
        shapes = [(), *(leaf.shape for leaf in leaves[:learned])]
        results = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
        call = jax.ffi.ffi_call(kernel.name, results, vmap_method="sequential")
        value, *gradients = call(*(jnp.float32(leaves[index]) for index in kernel.used))
        return value, gradients

    def backward(gradients: list[Array], cotangent: Array) -> tuple[Array | None, ...]:
        return *(cotangent * own for own in gradients), *[None] * (len(leaves) - learned)

    total = jax.custom_vjp(lambda *leaves: forward(*leaves)[0])
    total.defvjp(forward, backward)
    return total(*leaves)


def _build(
    function: Callable[[Operands], Array], tree: Any, shapes: tuple[Any, ...], parts: list[int]
) -> _Kernel | None:
    learned = tuple(index for index, part in enumerate(parts) if part < 2)
    both = jax.value_and_grad(lambda *leaves: function(tree.unflatten(leaves)), learned)
    traced = jax.make_jaxpr(both)(*(jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes))
    graph = Graph(list(Elementary(Emitter(), _LANES).operations()))
    try:
        inputs = [graph.inputs(leaf, shape) for leaf, shape in enumerate(shapes)]
        outputs = [own.ravel().tolist() for own in graph.run(traced, inputs)]
    except Unsupported:
        return None
    loop = _Loop(graph, outputs, [part % 2 == 0 for part in parts])
    text = repr((graph.nodes, outputs, parts))
    name = f"dubito_rows_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    if name not in _CODE:
        _CODE[name] = library.install({name: (loop.emit, len(loop.used), len(outputs))})
    return _Kernel(name, loop.used)


class _Loop:
    def __init__(self, graph: Graph, outputs: list[list[int]], by_row: list[bool]) -> None:
        self.nodes, self.outputs, self.by_row = graph.nodes, outputs, by_row
        self.needed = {number for own in outputs for number in own}
        for number in reversed(range(len(self.nodes))):
            if number in self.needed:
                self.needed.update(self._sources(number))
        self.varying: set[int] = set()
        for number, (name, *arguments) in enumerate(self.nodes):
            is_read_by_row = name == "input" and by_row[arguments[0]]
            if is_read_by_row or self.varying.intersection(self._sources(number)):
                self.varying.add(number)
        read = (self.nodes[number][1] for number in self.needed if self.nodes[number][0] == "input")
        self.used = sorted({0, *read})  # the first gives the number of rows

    def _sources(self, number: int) -> list[int]:
        name, *arguments = self.nodes[number]
        return [] if name in ("input", "number", "truth") else arguments

    def emit(self, e: Emitter, _: int, arguments: list[Buffer], results: list[Buffer]) -> None:
        vector, buffers = Elementary(e, _LANES), dict(zip(self.used, arguments, strict=True))
        operations, rows = vector.operations(), e.extent(arguments[0], 1)
        values: dict[int, Value] = {}

        def evaluate(numbers: set[int], row: Value = None) -> None:
            for number in sorted(numbers):
                name, *given = self.nodes[number]
                if name == "input" and self.by_row[given[0]]:
                    values[number] = e.read(
                        e.row(buffers[given[0]].data, given[1], rows), row, _LANES
                    )
                elif name == "input":
                    values[number] = e.spread(e.read(buffers[given[0]].data, given[1]), _LANES)
                elif name in ("number", "truth"):
                    values[number] = getattr(vector, name)(*given)
                else:
                    values[number] = operations[name](*(values[source] for source in given))

        # The value, and the gradient in what all rows share, are summed. The rest goes by row.
        places = [
            (number, result, k, index > 0 and self.by_row[index - 1])
            for index, (own, result) in enumerate(zip(self.outputs, results, strict=True))
            for k, number in enumerate(own)
        ]
        totals = [place for place in places if not place[-1]]
        sums = [vector.number(0)] * len(totals)
        evaluate(self.needed - self.varying)
        with e.loop(rows, _LANES, sums) as row:
            evaluate(self.needed & self.varying, row)
            for number, result, k, _by_row in (place for place in places if place[-1]):
                e.write(values[number], e.row(result.data, k, rows), row)
            sums[:] = [
                e.fadd(own, values[place[0]]) for own, place in zip(sums, totals, strict=True)
            ]
        for own, (_, result, k, _by_row) in zip(sums, totals, strict=True):
            e.write(e.total(own), result.data, k)
