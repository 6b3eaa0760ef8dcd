"""A graph that takes columns of any length, and applies a function to a block of rows at a time."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

from dubito.persistence.onnx import functions  # noqa: F401 (it gives traced arrays their functions)
from dubito.persistence.onnx.graph import Graph, Port, Traced

# The computation of one block. Its argument takes the block's rows from an array, along an axis.
Function = Callable[[Callable[[Traced, int], Traced]], list[Traced]]


class Lookup(NamedTuple):
    """The codes of a column's texts, and of the digests that two seeds of MurmurHash3 give."""

    texts: Mapping[str, int]
    digests: Mapping[int, int]
    seeds: tuple[int, ...]


class Numbers(NamedTuple):
    """An input of so many numbers for each row. With no width, it is a plain column."""

    dtype: Any
    width: int | None = None


class Rows:
    """The graph's input columns. Labels are looked up, and unknown text gets the code `other`.

    `other` must be the lowest code.
    """

    def __init__(self, columns: Mapping[str, Lookup | Numbers], other: int, prime: int) -> None:
        self.graph = graph = Graph(prime)
        self.inputs: list[Port] = []
        self.columns: list[Traced] = []
        for name, kind in columns.items():
            if isinstance(kind, Lookup):
                self.inputs.append(Port(name, object, ("n", 1)))
                codes = self._codes(graph.add("Reshape", name, [-1]), kind, other)
                self.columns.append(Traced(graph, codes, np.int64, [prime]))
            else:
                self.inputs.append(Port(name, kind.dtype, ("n", kind.width or 1)))
                cells = Traced(graph, name, kind.dtype, (prime, kind.width or 1)).astype(float)
                self.columns.append(cells if kind.width else cells.reshape(-1))
        counts = [graph.add("Shape", name, end=1) for name in columns]
        least, most = (Traced(graph, graph.add(k, *counts), np.int64, [1]) for k in ("Min", "Max"))
        graph.rows = refusing(most, most > least, "Columns differ in length").name
        # Every column waits for that check.
        self.columns = [
            k.step("Reshape", graph.lengths(k.shape), allowzero=1) for k in self.columns
        ]

    def _codes(self, texts: str, lookup: Lookup, other: int) -> str:
        add = self.graph.add

        def look_up(keys: str, kind: str, codes: Mapping[Any, int]) -> str:
            table: Any = {f"keys_{kind}": list(codes), "values_int64s": list(codes.values())}
            return add("LabelEncoder", keys, domain="ai.onnx.ml", default_int64=other, **table)

        def hashed(seed: int, positive: bool) -> str:
            bits = add("MurmurHash3", texts, domain="com.microsoft", seed=seed, positive=positive)
            return add("Cast", bits, to=TensorProto.INT64)

        by_text = look_up(texts, "strings", lookup.texts)
        if not lookup.digests:
            return by_text
        high, low = hashed(lookup.seeds[0], False), hashed(lookup.seeds[1], True)
        digests = add("Add", add("Mul", high, np.int64(2**32)), low)
        return add("Max", by_text, look_up(digests, "int64s", lookup.digests))

    def map(self, kinds: list[tuple[Traced, Function, int]]) -> list[Traced]:
        """Return results of shape (rows, width), from a function for each kind of row.

        A kind has a mask, its function and the most rows in a block. The masks share out the rows.
        """
        add, positions, results = self.graph.add, [], []
        for mask, function, block in kinds:
            positions.append(add("Reshape", add("NonZero", mask.name), [-1]))
            results.append(self._in_blocks(positions[-1], function, block))
        order, count = add("Concat", *positions, axis=0), add("Squeeze", self.graph.rows)
        places = add("ScatterElements", order, order, add("Range", 0, count, 1))
        return [
            first.step("Concat", *others, axis=0).step("Gather", places)
            for first, *others in zip(*results, strict=True)
        ]

    def _in_blocks(self, positions: str, function: Function, most: int) -> list[Traced]:
        """Apply the function in blocks of one size. The last is padded with the last row."""
        graph, whole, widths = self.graph, self.graph.rows, list[int]()
        count = Traced(graph, graph.add("Size", positions), np.int64, ())
        block_count = (count + (most - 1)).step("Div", most)
        size = (count + block_count - 1).step("Div", np.maximum(block_count, 1))
        offsets = Traced(graph, graph.add("Range", 0, size.name, 1), np.int64, [graph.prime])

        def body(iteration: Port) -> list[Port]:
            at = np.minimum(Traced(graph, *iteration) * size + offsets, count - 1)
            rows = graph.add("GatherElements", positions, at.name)
            graph.rows = graph.add("Shape", rows)
            results = function(lambda values, axis: values.step("Gather", rows, axis=axis))
            widths.extend(result.shape[1] for result in results)
            return [Port(graph.constant(True), bool, ()), *(result.port for result in results)]

        blocks, graph.rows = graph.loop(block_count.name, True, [], body), whole
        return [
            Traced(graph, name, float, (graph.prime, width))
            .step("Reshape", [-1, width])
            .step("Slice", [0], count[None])
            for name, width in zip(blocks, widths, strict=True)
        ]

    def argmax(self, scores: Traced, labels: Any) -> Port:
        """Return the label of each row's largest score."""
        labels = np.array(labels, object) if isinstance(labels, list) else labels
        best = self.graph.add("ArgMax", scores.name, axis=1, keepdims=0)
        return Port(self.graph.add("Gather", labels, best), labels.dtype, ("n",))

    def model(self, outputs: dict[str, Port], version: str, facts: Mapping[str, Any]) -> Any:
        made = self.graph.model(
            self.inputs, outputs, producer_name="dubito", producer_version=version
        )
        helper.set_model_props(made, {key: json.dumps(value) for key, value in facts.items()})
        return made


def refusing(values: Traced, wrong: Traced, message: str) -> Any:
    """Return the values, behind a step named `message` that fails if any of them is wrong."""
    index = wrong.astype(np.int64).step("ReduceSum", shape=(), keepdims=0)
    return values[None].step("Gather", index, shape=values.shape, name=message)
