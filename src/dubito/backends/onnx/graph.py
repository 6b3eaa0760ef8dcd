"""A graph of ONNX's operations, in which each step lies outside every loop that it can."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

_OPSETS, _IR_VERSION = {"": 18, "ai.onnx.ml": 2, "com.microsoft": 1}, 8
Scope = tuple[str, ...]  # the loops that a value lies in, from the outermost


class Port(NamedTuple):
    """An input or output of a graph, or of a loop's body."""

    name: str
    dtype: Any
    shape: Sequence[int | str]

    def proto(self) -> Any:
        return helper.make_tensor_value_info(self.name, element_type(self.dtype), self.shape)


class _Step(NamedTuple):
    node: Any
    scope: Scope
    body: tuple[Scope, list[Port], list[Port]] | None = None


def element_type(dtype: Any) -> int:
    kind = np.dtype(dtype)
    return TensorProto.STRING if kind.kind in "OU" else helper.np_dtype_to_tensor_dtype(kind)


class Graph:
    """Values are known by their names. A step that is there already is not added again."""

    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._known: dict[Any, str] = {}
        self._scopes: dict[str, Scope] = {}
        self._numbers = count()

    def _name(self, scope: Scope) -> str:
        self._scopes[name := f"dubito:{next(self._numbers)}"] = scope
        return name

    def add(self, operation: str, *inputs: Any, within: Scope = (), **attributes: Any) -> str:
        """An input is a name, or else a constant."""
        names = [own if isinstance(own, str) else self.constant(own) for own in inputs]
        if (key := (operation, *names, within, repr(attributes))) not in self._known:
            scope = max([within, *(self._scopes.get(own, ()) for own in names)], key=len)
            self._known[key] = name = self._name(scope)
            self._steps.append(
                _Step(helper.make_node(operation, names, [name], **attributes), scope)
            )
        return self._known[key]

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        with np.errstate(over="ignore"):  # draws take half the room as they were sampled
            if array.dtype == float and array.size > 1 and (array == np.float32(array)).all():
                return self.add("Cast", np.float32(array), to=TensorProto.DOUBLE)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._known:
            self._known[key] = name = self._name(())
            node = helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array))
            self._steps.append(_Step(node, ()))
        return self._known[key]

    def loop(
        self, turns: Any, going: Any, state: list[Port], body: Callable[..., list[Port]]
    ) -> list[str]:
        """`body` takes the turn and the state. It gives whether to go on, the next state, and
        anything to gather over the turns. The results are the last state, and what was gathered.
        """
        given = [own if isinstance(own, str) else self.constant(own) for own in (turns, going)]
        given += [own.name for own in state]
        outer = max((self._scopes.get(own, ()) for own in given), key=len)
        scope = (*outer, self._name(()))
        ports = [Port("", np.int64, ()), Port("", bool, ()), *state]
        inputs = [own._replace(name=self._name(scope)) for own in ports]
        outputs = [
            own._replace(name=self.add("Identity", own.name, within=scope, name=self._name(scope)))
            for own in body(inputs[0], *inputs[2:])
        ]
        results = [self._name(outer) for _ in outputs[1:]]
        node = helper.make_node("Loop", given, results)
        self._steps.append(_Step(node, outer, (scope, inputs, outputs)))
        return results

    def model(self, inputs: list[Port], outputs: dict[str, Port], **facts: Any) -> Any:
        """Without the steps that no output needs."""
        needed, kept = {own.name for own in outputs.values()}, list[_Step]()
        for step in reversed(self._steps):
            if needed.intersection(step.node.output):
                needed.update(
                    step.node.input, [own.name for own in step.body[2]] if step.body else []
                )
                kept.append(step)

        def graph(scope: Scope, inputs: list[Port], outputs: list[Port], *last: Any) -> Any:
            steps = [step for step in reversed(kept) if step.scope == scope]
            for node, _, body in (step for step in steps if step.body):
                node.attribute.append(helper.make_attribute("body", graph(*body)))  # type: ignore[misc]
            given, made = ([own.proto() for own in side] for side in (inputs, outputs))
            return helper.make_graph([*(step.node for step in steps), *last], "dubito", given, made)

        named = [helper.make_node("Identity", [own.name], [name]) for name, own in outputs.items()]
        nodes = [*(step.node for step in kept), *named]
        for node in nodes:  # ONNX Runtime 1.20 and 1.21 give unnamed ones names that clash
            node.name = node.name or node.output[0]
        whole = graph(
            (), inputs, [own._replace(name=name) for name, own in outputs.items()], *named
        )
        opsets = [
            helper.make_opsetid(own, _OPSETS[own]) for own in sorted({n.domain for n in nodes})
        ]
        return helper.make_model(whole, opset_imports=opsets, ir_version=_IR_VERSION, **facts)
