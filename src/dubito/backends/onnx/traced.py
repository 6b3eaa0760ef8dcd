"""An array of a known shape and no values, which adds to a graph whatever NumPy is asked to do.

Its numbers are float64, int64 or truth values.
"""

import math
from collections.abc import Callable, Iterator
from functools import partialmethod
from typing import Any

import numpy as np

from dubito.backends.onnx.graph import Graph, Port, element_type

# By NumPy's and SciPy's names. `functions.py` fills it.
FUNCTIONS: dict[str, Callable[..., Any]] = {}


class Unsupported(TypeError):
    """A formula needs what a graph cannot do."""

    def __str__(self) -> str:
        return f"it needs {self.args[0]}"


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, graph: Graph, name: str, dtype: Any, shape: Any) -> None:
        self.graph, self.name, self.dtype, self.shape = graph, name, np.dtype(dtype), tuple(shape)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    @property
    def port(self) -> Port:
        return Port(self.name, self.dtype, self.shape)

    def step(self, operation: str, *more: Any, shape: Any = None, **attributes: Any) -> "Traced":
        """Of the same type, and by default of the same shape."""
        names = (own.name if isinstance(own, Traced) else own for own in more)
        name = self.graph.add(operation, self.name, *names, **attributes)
        return Traced(self.graph, name, self.dtype, self.shape if shape is None else shape)

    def like(self, value: Any, dtype: Any) -> "Traced":
        """Any value, as an array of this graph."""
        if not isinstance(value, Traced):
            return Traced(
                self.graph, self.graph.constant(np.asarray(value, dtype)), dtype, np.shape(value)
            )
        return value.astype(dtype)

    def astype(self, dtype: Any) -> "Traced":
        if dtype == self.dtype:
            return self
        name = self.graph.add("Cast", self.name, to=element_type(dtype))
        return Traced(self.graph, name, dtype, self.shape)

    def __array_ufunc__(self, ufunc: Any, method: str, *given: Any, out: Any = None) -> Any:
        return self.__array_function__(
            ufunc if method == "__call__" else getattr(ufunc, method), (), given, {}
        )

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
        new = np.empty(self.shape, bool).reshape(*shape).shape
        if new == self.shape:
            return self
        return self.step("Reshape", np.array(new, np.int64), shape=new, allowzero=1)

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
        return Traced(self.graph, *self.port)

    def _places(self, index: Any) -> Any:
        return np.arange(self.size).reshape(self.shape)[index]

    def __getitem__(self, index: Any) -> "Traced":
        """An axis at a time; only several arrays together take a list of every cell's place."""
        items = list(index) if isinstance(index, tuple) else [index]
        if sum(isinstance(own, np.ndarray | list) for own in items) > 1:
            places = self._places(index)
            return self.reshape(-1).step("Gather", places, shape=places.shape)
        items, found = [own for own in items if own is not None], self
        for k in [k for k, own in enumerate(items) if own is ...]:
            items[k : k + 1] = [slice(None)] * (self.ndim + 1 - len(items))
        for axis, own in enumerate(items):
            kept = np.ravel(np.arange(self.shape[axis])[own])
            shape = *found.shape[:axis], len(kept), *found.shape[axis + 1 :]
            if not np.array_equal(kept, range(self.shape[axis])):
                found = found.step("Gather", kept, shape=shape, axis=axis)
        return found.reshape(np.empty(self.shape, bool)[index].shape)

    def __setitem__(self, index: Any, values: "Traced") -> None:
        flat = self.reshape(-1).step(
            "ScatterElements", self._places(index).ravel(), values.reshape(-1)
        )
        self.name = flat.reshape(self.shape).name

    def _by_name(self, name: str, *given: Any, **named: Any) -> Any:
        return FUNCTIONS[name](self, *given, **named)

    sum, mean = partialmethod(_by_name, "sum"), partialmethod(_by_name, "mean")
    max, var = partialmethod(_by_name, "max"), partialmethod(_by_name, "var")
