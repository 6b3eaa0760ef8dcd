"""A graph that takes columns of any length, and applies a function to a block of rows at a time."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

from dubito.backends.onnx import functions  # noqa: F401 (it gives traced arrays their functions)
from dubito.backends.onnx.graph import Graph, Port, Traced


class Lookup(NamedTuple):
    """The codes of a column's texts, and of the digests that two seeds of MurmurHash3 give."""

    texts: Mapping[str, int]
    digests: Mapping[int, int]
    seeds: tuple[int, ...]


class Rows:
    """A column of text comes with a lookup. `other`, the lowest code, is that of any other text."""

    def __init__(self, columns: Mapping[str, Lookup | None], other: int) -> None:
        self.graph = graph = Graph()
        self.inputs = [
            Port(name, object if own else float, ("n", 1)) for name, own in columns.items()
        ]
        self.columns: list[tuple[str, Any]] = []
        for name, lookup in columns.items():
            flat = graph.add("Reshape", name, [-1])
            column = (self._codes(flat, lookup, other), np.int64) if lookup else (flat, float)
            self.columns.append(column)

    def _codes(self, texts: str, lookup: Lookup, other: int) -> str:
        add = self.graph.add

        def look_up(keys: str, kind: str, codes: Mapping[Any, int]) -> str:
            table: Any = {f"keys_{kind}": list(codes), "values_int64s": list(codes.values())}
            return add("LabelEncoder", keys, domain="ai.onnx.ml", default_int64=other, **table)

        def hashed(seed: int, positive: bool) -> str:
            bits = add("MurmurHash3", texts, domain="com.microsoft", seed=seed, positive=positive)
            return add("Cast", bits, to=TensorProto.INT64)

        found = look_up(texts, "strings", lookup.texts)
        if not lookup.digests:
            return found
        high, low = hashed(lookup.seeds[0], False), hashed(lookup.seeds[1], True)
        digests = add("Add", add("Mul", high, np.int64(2**32)), low)
        return add("Max", found, look_up(digests, "int64s", lookup.digests))

    def map(self, function: Callable[[list[Traced]], list[Traced]], block: int) -> list[Port]:
        """Each result is (rows, width). The last block is filled up with copies of the last row."""
        graph, widths = self.graph, list[int]()
        shortest = graph.add("Min", *(graph.add("Size", name) for name, _ in self.columns))
        longest = graph.add("Max", *(graph.add("Size", name) for name, _ in self.columns))
        count = Traced(graph, longest, np.int64, ())
        is_uneven = count > Traced(graph, shortest, np.int64, ())
        count = refusing(count, is_uneven, "Columns differ in length")

        def body(turn: Port) -> list[Port]:
            rows = np.minimum(Traced(graph, *turn) * block + np.arange(block), count - 1)
            cells = [
                Traced(graph, graph.add("Gather", own, rows.name), kind, [block])
                for own, kind in self.columns
            ]
            found = function(cells)
            widths.extend(own.shape[1] for own in found)
            return [Port(graph.constant(True), bool, ()), *(own.port for own in found)]

        blocks = graph.loop(np.ceil(count / block).astype(np.int64).name, True, [], body)
        results = []
        for name, width in zip(blocks, widths, strict=True):
            joined = graph.add("Reshape", name, [-1, width])
            trimmed = graph.add("Slice", joined, [0], count[None].name)
            results.append(Port(trimmed, float, ("n", width)))
        return results

    def argmax(self, scores: Port, labels: Any) -> Port:
        """The label of each row's largest score."""
        labels = np.array(labels, object) if isinstance(labels, list) else labels
        best = self.graph.add("ArgMax", scores.name, axis=1, keepdims=0)
        return Port(self.graph.add("Gather", labels, best), labels.dtype, ("n",))

    def model(self, outputs: dict[str, Port], version: str, facts: Mapping[str, Any]) -> Any:
        made = self.graph.model(
            self.inputs, outputs, producer_name="dubito", producer_version=version
        )
        helper.set_model_props(made, {key: json.dumps(own) for key, own in facts.items()})
        return made


def refusing(values: Traced, wrong: Traced, message: str) -> Any:
    """The values. Where any is wrong, the run fails at a step that has the message as its name."""
    index = np.sum(wrong.reshape(-1), 0).astype(np.int64)
    return values[None].step("Gather", index, shape=values.shape, name=message)
