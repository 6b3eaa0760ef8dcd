"""An ONNX graph under construction, and the symbolic arrays that record NumPy's calls in it.

Each step is hoisted out of every loop that it does not depend on. The number of rows is traced as a
large prime, so a length that is a multiple of that prime follows the row count at run time.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partialmethod
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

_OPSETS, _IR_VERSION = {"": 18, "ai.onnx.ml": 2, "com.microsoft": 1}, 8
_REMOVABLE = "Cast", "Expand", "Slice"
Scope = tuple[str, ...]  # the loops that a value lies in, from the outermost
# The traced functions, by their names in NumPy and SciPy. `functions.py` fills this in.
FUNCTIONS: dict[str, Callable[..., Any]] = {}


class Port(NamedTuple):
    """An input or output of a graph, or of a loop's body."""

    name: str
    dtype: Any
    shape: Sequence[int | str | None]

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
    """A graph whose values are known by name. A step that is there already is not added again."""

    def __init__(self, prime: int) -> None:
        self.prime = prime
        self.rows = ""  # the value that holds the row count for which `prime` stands at present
        self.tolerant = False  # whether a solver may evaluate its function in float32
        self.solving = False
        self.narrow = False  # whether tables are looked up in float32
        self._steps: list[_Step] = []
        self._known: dict[Any, str] = {}
        self._scopes: dict[str, Scope] = {}
        self._operations: dict[str, str] = {}
        self._numbers = count()

    def _name(self, scope: Scope) -> str:
        self._scopes[name := f"dubito:{next(self._numbers)}"] = scope
        return name

    def varies(self, length: int) -> bool:
        """Return whether an axis of that length grows with the rows."""
        return length > 0 and length % self.prime == 0

    def lengths(self, shape: Sequence[int]) -> str:
        """Return the value that holds a shape at run time."""
        if not any(map(self.varies, shape)):
            return self.constant(np.array(shape, np.int64))
        parts = [
            self.add("Mul", self.rows, [k // self.prime]) if self.varies(k) else [k] for k in shape
        ]
        return self.add("Concat", *parts, axis=0)

    def add(self, operation: str, *inputs: Any, within: Scope = (), **attributes: Any) -> str:
        """Add an operation and return its result's name. An input is a name, or else a constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        if (key := (operation, *names, within, repr(attributes))) not in self._known:
            scope = max([within, *(self._scopes.get(name, ()) for name in names)], key=len)
            names = [self._passed_into(scope, name) for name in names]
            self._known[key] = name = self._name(scope)
            self._operations[name] = operation
            node = helper.make_node(operation, names, [name], **attributes)
            self._steps.append(_Step(node, scope))
        return self._known[key]

    def _passed_into(self, scope: Scope, name: str) -> str:
        """Return the value for use in that scope, shielded if ONNX Runtime would warn of it.

        It warns if a loop takes both the input and the output of a removable operation.
        """
        if self._operations.get(name) not in _REMOVABLE or self._scopes[name] == scope:
            return name
        return self._shielded(name)

    def _shielded(self, name: str) -> str:
        """Return the same value, behind a step that an optimiser does not look through."""
        return self.add("Reshape", name, self.add("Shape", name), allowzero=1)

    def unfused(self, name: str) -> str:
        """Shield a transpose, which ONNX Runtime 1.20 would fuse into a product without float64."""
        return self._shielded(name) if self._operations.get(name) == "Transpose" else name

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
        self, iterations: Any, going: Any, state: list[Port], body: Callable[..., list[Port]]
    ) -> list[str]:
        """Add a loop, and return the names of its last state and of what it gathered.

        `body` takes the iteration and the state. It returns whether to go on, the next state, and
        anything to gather over the iterations.
        """
        given = [
            value if isinstance(value, str) else self.constant(value)
            for value in (iterations, going)
        ]
        given += [port.name for port in state]
        outer = max((self._scopes.get(name, ()) for name in given), key=len)
        scope = (*outer, self._name(()))
        ports = [Port("", np.int64, ()), Port("", bool, ()), *state]
        inputs = [port._replace(name=self._name(scope)) for port in ports]
        outputs = [
            port._replace(
                name=self.add("Identity", port.name, within=scope, name=self._name(scope))
            )
            for port in body(inputs[0], *inputs[2:])
        ]
        results = [self._name(outer) for _ in outputs[1:]]
        node = helper.make_node("Loop", given, results)
        self._steps.append(_Step(node, outer, (scope, inputs, outputs)))
        return results

    def model(self, inputs: list[Port], outputs: dict[str, Port], **facts: Any) -> Any:
        """Return the ONNX model, without the steps that no output needs."""
        needed, kept = {port.name for port in outputs.values()}, list[_Step]()
        for step in reversed(self._steps):
            if needed.intersection(step.node.output):
                inner = [port.name for port in step.body[2]] if step.body else []
                needed.update(step.node.input, inner)
                kept.append(step)

        def graph(scope: Scope, inputs: list[Port], outputs: list[Port], *last: Any) -> Any:
            steps = [step for step in reversed(kept) if step.scope == scope]
            for node, _, body in (step for step in steps if step.body):
                node.attribute.append(helper.make_attribute("body", graph(*body)))  # type: ignore[misc]
            given, made = ([port.proto() for port in side] for side in (inputs, outputs))
            return helper.make_graph([*(step.node for step in steps), *last], "dubito", given, made)

        named = [
            helper.make_node("Identity", [port.name], [name]) for name, port in outputs.items()
        ]
        nodes = [*(step.node for step in kept), *named]
        for node in nodes:  # ONNX Runtime 1.20 and 1.21 give unnamed ones names that clash
            node.name = node.name or node.output[0]
        results = [port._replace(name=name) for name, port in outputs.items()]
        whole = graph((), inputs, results, *named)
        domains = sorted({node.domain for node in nodes})
        opsets = [helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains]
        return helper.make_model(whole, opset_imports=opsets, ir_version=_IR_VERSION, **facts)


class Unsupported(TypeError):
    """A formula needs what a graph cannot do."""

    def __str__(self) -> str:
        return f"it needs {self.args[0]}"


class Clash(Unsupported):
    """One of the model's dimensions may be a multiple of the prime that stands for the rows."""


def blank(shape: Sequence[int]) -> Any:
    """Return an array of that shape that takes no memory."""
    return np.broadcast_to(False, tuple(shape))


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """An array with a shape and no values, which records in a graph what NumPy does with it.

    Its entries are floats, int64 or booleans. Any float that meets a float32 becomes one.
    """

    def __init__(self, graph: Graph, name: str, dtype: Any, shape: Any) -> None:
        self.graph, self.name, self.dtype, self.shape = graph, name, np.dtype(dtype), tuple(shape)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        # The name of a value and a constant factor, if this array is their product.
        self.multiple: tuple[str, float] | None = None

    @property
    def port(self) -> Port:
        shape = [None if self.graph.varies(length) else length for length in self.shape]
        return Port(self.name, self.dtype, shape)

    def step(self, operation: str, *more: Any, shape: Any = None, **attributes: Any) -> "Traced":
        """Apply an operation whose result has the same type, and by default the same shape."""
        names = (value.name if isinstance(value, Traced) else value for value in more)
        name = self.graph.add(operation, self.name, *names, **attributes)
        return Traced(self.graph, name, self.dtype, self.shape if shape is None else shape)

    def like(self, value: Any, dtype: Any) -> "Traced":
        """Return any value as a traced array of this graph."""
        if isinstance(value, Traced):
            return value.astype(dtype)
        array = least = np.asarray(value)
        for axis in np.flatnonzero([self.graph.varies(length) for length in array.shape]):
            if not (least == (least := least.take([0], axis))).all():
                raise Clash("a constant for each row")
        name = self.graph.constant(np.asarray(least, dtype))
        return Traced(self.graph, name, dtype, least.shape).expanded(array.shape)

    def expanded(self, shape: Sequence[int]) -> "Traced":
        if self.shape == tuple(shape):
            return self
        return self.step("Expand", self.graph.lengths(shape), shape=shape)

    def astype(self, dtype: Any) -> "Traced":
        if dtype == self.dtype:
            return self
        name = self.graph.add("Cast", self.name, to=element_type(dtype))
        return Traced(self.graph, name, dtype, self.shape)

    def __array_ufunc__(self, ufunc: Any, method: str, *given: Any, out: Any = None) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self.__array_function__(function, (), given, {})

    def __array_function__(self, function: Any, types: Any, given: Any, named: Any) -> Any:
        if function.__name__ not in FUNCTIONS:
            raise Unsupported(f"the function {function.__name__!r}")
        return FUNCTIONS[function.__name__](*given, **named)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise Unsupported("the values themselves, for a branch or a function of another library")

    __bool__ = __float__ = __int__ = __index__ = __array__

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["Traced"]:
        return (self[k] for k in range(len(self)))

    def reshape(self, *shape: Any) -> "Traced":
        new = blank(self.shape).reshape(*shape).shape
        if new == self.shape:
            return self
        lengths = [-1 if self.graph.varies(length) else length for length in new]
        if lengths.count(-1) == 1 and self.size:
            return self.step("Reshape", np.array(lengths), shape=new)
        return self.step("Reshape", self.graph.lengths(new), shape=new, allowzero=1)

    def transpose(self, order: Any) -> "Traced":
        return self.step("Transpose", shape=[self.shape[k] for k in order], perm=list(order))

    def swapaxes(self, first: int, second: int) -> "Traced":
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    @property
    def T(self) -> "Traced":
        return self.transpose(range(self.ndim)[::-1])

    def copy(self) -> "Traced":
        return Traced(self.graph, self.name, self.dtype, self.shape)

    def _by_axis(self, index: Any) -> list[Any]:
        """Return an index with at most one array. A column of all row numbers becomes a slice."""
        items = list(index) if isinstance(index, tuple) else [index]
        every = np.arange(self.graph.prime)[:, None]
        items = [slice(None) if np.shape(k) == every.shape else k for k in items]
        if sum(isinstance(item, np.ndarray | list) for item in items) > 1:
            raise Unsupported("an index of several arrays")
        items = [item for item in items if item is not None]
        for k in [k for k, item in enumerate(items) if item is ...]:
            items[k : k + 1] = [slice(None)] * (self.ndim + 1 - len(items))
        return items

    def __getitem__(self, index: Any) -> "Traced":
        part = self
        for axis, item in enumerate(self._by_axis(index)):
            kept = np.ravel((every := np.arange(self.shape[axis]))[item])
            shape = *part.shape[:axis], len(kept), *part.shape[axis + 1 :]
            if np.array_equal(kept, every):
                continue
            if self.graph.varies(len(every)):
                raise Clash("some of the rows")
            if len(kept) and (np.diff(kept) == 1).all():
                part = part.step("Slice", kept[:1], kept[-1:] + 1, [axis], shape=shape)
            else:
                part = part.step("Gather", kept, shape=shape, axis=axis)
        return part.reshape(blank(self.shape)[index].shape)

    def __setitem__(self, index: Any, values: "Traced") -> None:
        *others, last = items = self._by_axis(index)
        if len(items) < self.ndim or not all(type(k) is slice and k == slice(None) for k in others):
            raise Unsupported("an assignment along another axis than the last")
        sources = np.arange(self.shape[-1])
        sources[last] = len(sources) + np.arange(values.shape[-1])
        both: Any = np.concatenate([self, values], -1)
        self.name = both[..., sources].name

    def _by_name(self, name: str, *given: Any, **named: Any) -> Any:
        return FUNCTIONS[name](self, *given, **named)

    sum, mean = partialmethod(_by_name, "sum"), partialmethod(_by_name, "mean")
    max, var = partialmethod(_by_name, "max"), partialmethod(_by_name, "var")
