"""A graph that takes columns of any length, and applies a function to a block of rows at a time."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from onnx import helper

from dubito.backends.onnx import functions  # noqa: F401 (it gives traced arrays their functions)
from dubito.backends.onnx.graph import Graph, Port
from dubito.backends.onnx.traced import Traced


class Rows:
    """A column of text comes with the code of each text, and `other` is that of any other."""

    def __init__(self, columns: Mapping[str, Mapping[str, int] | None], other: int) -> None:
        self.graph = graph = Graph()
        self.inputs = [
            Port(name, object if own else float, ("n", 1)) for name, own in columns.items()
        ]
        self.columns: list[tuple[str, Any]] = []
        for name, codes in columns.items():
            flat = graph.add("Reshape", name, [-1])
            if codes:
                table: Any = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
                flat = graph.add(
                    "LabelEncoder", flat, domain="ai.onnx.ml", default_int64=other, **table
                )
            self.columns.append((flat, np.int64 if codes else float))

    def map(self, function: Callable[[list[Traced]], list[Traced]], block: int) -> list[Port]:
        """Each result is (rows, width). The last block is filled up with copies of the last row."""
        graph, widths = self.graph, list[int]()
        shortest = graph.add("Min", *(graph.add("Size", name) for name, _ in self.columns))
        longest = graph.add("Max", *(graph.add("Size", name) for name, _ in self.columns))
        count = Traced(graph, longest, np.int64, ())
        count = refusing(
            count, count > Traced(graph, shortest, np.int64, ()), "Columns differ in length"
        )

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
            results.append(
                Port(graph.add("Slice", joined, [0], count[None].name), float, ("n", width))
            )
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
