"""Implementations of NumPy's and SciPy's functions for traced arrays.

Few of them are ONNX operations that runtimes offer in float64. The rest are written in terms of
those few.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dubito.common import array_api, special
from dubito.common.special import LOG_ROOT_TWO_PI
from dubito.persistence.onnx.graph import FUNCTIONS, Port, Traced, Unsupported, blank

_MOST_CELLS = 4096  # of the grid from which a search starts, unless the knots are more
_OF_FLOATS = {"divide": "Div", "rint": "Round", "isnan": "IsNaN", "isinf": "IsInf"}
_OF_FLOATS |= {
    name: name.title() for name in ("sqrt", "exp", "log", "tanh", "sin", "floor", "ceil", "sign")
}
_OF_NUMBERS = {"add": "Add", "subtract": "Sub", "negative": "Neg"}
_OF_NUMBERS |= {"absolute": "Abs", "minimum": "Min"}
_COMPARISONS = {"equal": "Equal", "less": "Less", "less_equal": "LessOrEqual", "greater": "Greater"}
_COMPARISONS |= {"greater_equal": "GreaterOrEqual"}
_OF_BOOLEANS = {"bitwise_and": "And", "bitwise_or": "Or", "invert": "Not"}


def _promoted(values: Any, dtype: Any = None) -> list[Traced]:
    """Return the values as traced arrays of one type, by default the widest among them."""
    kinds = {
        value.dtype.kind if isinstance(value, Traced) else np.asarray(value).dtype.kind
        for value in values
    }
    dtype = dtype or (float if "f" in kinds else np.int64 if "i" in kinds else bool)
    if dtype is float and any(isinstance(k, Traced) and k.dtype == np.float32 for k in values):
        dtype = np.float32
    first = next(value for value in values if isinstance(value, Traced))
    return [first.like(value, dtype) for value in values]


def _elementwise(operation: str, dtype: Any, *given: Any) -> Traced:
    first, *others = _promoted(given, dtype)
    result = first.step(operation, *others, shape=np.broadcast_shapes(*map(np.shape, given)))
    is_boolean = operation in (*_COMPARISONS.values(), "IsNaN", "IsInf")
    return Traced(result.graph, result.name, bool, result.shape) if is_boolean else result


def _multiply(a: Any, b: Any) -> Traced:
    product = _elementwise("Mul", None, a, b)
    if isinstance(a, float) and 0 <= a <= 1 and b.dtype == np.float32:
        product.multiple = b.name, a
    return product


def _maximum(a: Any, b: Any) -> Traced:
    """Return the maximum. That of a value and a fraction of it becomes one LeakyRelu."""
    if isinstance(a, Traced) and isinstance(b, Traced) and b.multiple and b.multiple[0] == a.name:
        return a.step("LeakyRelu", alpha=b.multiple[1])
    return _elementwise("Max", None, a, b)


def _where(mask: Any, yes: Any, no: Any) -> Traced:
    traced = next(k for k in (mask, yes, no) if isinstance(k, Traced))
    _, yes, no = _promoted([traced.like(False, bool), yes, no])
    if yes.dtype == bool:
        return (mask & yes) | (~yes.like(mask, bool) & no)
    shape = np.broadcast_shapes(np.shape(mask), yes.shape, no.shape)
    name = yes.graph.add("Where", yes.like(mask, bool).name, yes.name, no.name)
    return Traced(yes.graph, name, yes.dtype, shape)


def _reduce(operation: str, x: Traced, axis: int, keepdims: bool = False) -> Traced:
    """Apply a reduction along one axis, and return the result in float64."""
    axis, (x,) = axis % x.ndim, _promoted([x], float)
    shape = *x.shape[:axis], *[1] * keepdims, *x.shape[axis + 1 :]
    return x.step(operation, np.array([axis]), shape=shape, keepdims=int(keepdims)).astype(float)


def _concatenate(parts: Any, axis: int = 0) -> Traced:
    parts = _promoted(parts)
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    first, *others = [part for part in parts if part.size] or parts
    return first.step("Concat", *others, shape=shape, axis=axis) if others else first


def _split(x: Traced, cuts: Any, axis: int = 0) -> list[Traced]:
    before = [slice(None)] * (axis % x.ndim)
    return [x[*before, positions] for positions in np.split(np.arange(x.shape[axis]), cuts)]


def _moveaxis(x: Traced, source: int, destination: int) -> Traced:
    return x.transpose(np.moveaxis(np.empty(range(x.ndim)), source, destination).shape)


def _matmul(*given: Any) -> Traced:
    a, b = _promoted(given, float)
    if a.dtype == float:
        a, b = (Traced(k.graph, k.graph.unfused(k.name), float, k.shape) for k in (a, b))
    lead = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return a.step("MatMul", b, shape=(*lead, *a.shape[-2:-1], *b.shape[-1:] * (b.ndim > 1)))


def _take_along_axis(table: Any, index: Traced, axis: int) -> Traced:
    """Gather along an axis. An index that several tables share takes whole rows at a time."""
    shape, dtype = list(np.shape(table)), np.float32 if index.graph.narrow else float
    shape[axis] = index.shape[axis]
    if isinstance(table, np.ndarray) and axis == -1 and index.size == shape[-1]:
        rows = np.ascontiguousarray(table.reshape(-1, table.shape[-1]).T, dtype)
        name = index.graph.add("Gather", rows, index.reshape(-1).name)
        return Traced(index.graph, name, dtype, (index.size, rows.shape[1])).T.reshape(shape)
    table = index.like(table, dtype)
    return table.step("GatherElements", index.expanded(shape), shape=shape, axis=axis)


def _searchsorted(knots: Any, x: Traced) -> Traced:
    """Count the knots below each value: from its cell of an even grid, and then by bisection."""
    knots, x = np.asarray(knots, float), x.astype(float)
    if not len(knots):
        return x.like(np.zeros(x.shape, int), np.int64)
    low, high, cells = knots[0], knots[-1], max(len(knots), min(16 * len(knots), _MOST_CELLS))
    scale = cells / (high - low or 1)
    counts = np.bincount(((knots - low) * scale).astype(int))
    starts = np.cumsum(counts) - counts
    inside: Any = np.where(x > low, np.minimum(x, high), low)  # a NaN goes to the first cell
    cell = ((inside - low) * scale).astype(np.int64)
    count = _look_up(cell, starts.astype(np.int16 if len(knots) < 2**15 else np.int32))
    steps = int(counts.max()).bit_length()
    padded = np.append(knots, np.full(2**steps, np.inf))
    for step in 2 ** np.arange(steps)[::-1]:
        if step == 1:
            return count + (x > _look_up(count, padded))
        count = count + step * (x > _look_up(count + (step - 1), padded))
    return count


@array_api.look_up.register(Traced)
def _look_up(index: Traced, table: Any) -> Traced:
    """Look up a flat table. Small integers stay small in the file."""
    name = index.graph.add("GatherElements", table, index.reshape(-1).name)
    entries = Traced(index.graph, name, table.dtype, [index.size]).reshape(index.shape)
    return entries.astype(float if table.dtype.kind == "f" else np.int64)


def _interp(x: Traced, knots: Any, values: Any) -> Traced:
    if np.any(np.diff(knots) <= 0):
        raise Unsupported("'interp' on knots that do not rise")
    index = _searchsorted(knots[1:-1], flat := x.reshape(-1))
    left, low, slope = (
        _look_up(index, table) for table in (knots, values, np.diff(values) / np.diff(knots))
    )
    return (low + slope * (np.clip(flat, knots[0], knots[-1]) - left)).reshape(x.shape)


def _round(x: Traced, decimals: int = 0) -> Any:
    return np.rint(x * 10.0**decimals) / 10.0**decimals if decimals else np.rint(x)


def _clip(x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _power(x: Any, power: Any) -> Traced:
    if np.ndim(power) == 0 and not isinstance(power, Traced) and power in (0.5, 2):
        return x * x if power == 2 else np.sqrt(x)
    return _elementwise("Pow", float, x, power)


def _inverse(matrix: Traced) -> Any:
    """Invert a positive definite matrix by Gauss-Jordan elimination."""
    eye = np.eye(size := matrix.shape[-1])
    both = np.concatenate([matrix, np.broadcast_to(eye, matrix.shape)], axis=-1)
    for k in range(size):
        row = both[..., k, None, :] / both[..., k, None, k, None]
        both = both - (both[..., k, None] - eye[:, k, None]) * row
    return both[..., size:]


def _cholesky(matrix: Traced) -> Any:
    columns, size = [], matrix.shape[-1]
    for k in range(size):
        column = matrix[..., k] * (np.arange(size) >= k) / np.sqrt(matrix[..., k, k, None])
        matrix = matrix - column[..., None] * column[..., None, :]
        columns.append(column)
    return np.stack(columns, axis=-1)


def _log_ndtr(z: Traced) -> Any:
    tail = special.tail_by_series(abs(z), 16)
    return np.where(z > 0, special.log_complement(tail), tail)


def _ndtr(z: Traced) -> Any:
    if z.dtype == np.float32:
        return 0.5 + 0.5 * (z * 0.5**0.5).step("Erf")
    tail = np.exp(special.tail_by_series(abs(z), 12))
    return np.where(z > 0, 1 - tail, tail)


def _ndtri(probability: Traced) -> Traced:
    """Return the normal quantile, by Newton's method on the logarithm of the smaller tail.

    The starting values are formulas 26.2.22 and 26.2.23 of Abramowitz and Stegun.
    """
    log = np.log(np.minimum(probability, 1 - probability))
    t = np.sqrt(-2 * log)
    if probability.graph.tolerant and probability.graph.solving:  # from 26.2.23, one step is enough
        above = 2.515517 + t * (0.802853 + 0.010328 * t)
        z = t - above / (1 + t * (1.432788 + t * (0.189269 + 0.001308 * t)))
        tail = _ndtr(-z.astype(np.float32)).astype(float)
        change = (tail - np.exp(log)) * np.exp(z * z / 2 + LOG_ROOT_TWO_PI)
        z = z + np.clip(change, -5e-4, 5e-4)
        return np.where(probability > 0.5, z, -z)
    z = t - (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t))
    for _ in range(2):
        tail = special.tail_by_series(z, 12)
        z = z + (tail - log) * np.exp(tail + z * z / 2 + LOG_ROOT_TWO_PI)
    return np.where(probability > 0.5, z, -z)


def _gammainc(shape: Any, x: Any) -> Traced:
    return np.exp(
        special.gamma_tails(special.log_of_positive(x / shape), shape).within(x <= 0).lower
    )


def _betainc(a: Any, b: Any, x: Any) -> Traced:
    logit = special.log_of_positive(x) - special.log_of_positive(1 - x)
    return np.exp(special.beta_tails(logit, a, b).within(x <= 0, x >= 1).lower)


def _stdtr(df: Any, t: Any) -> Traced:
    tail = np.exp(special.beta_tails(np.log(df / (t**2 + 1e-20)), df / 2, 0.5).lower) / 2
    return np.where(t > 0, 1 - tail, tail)


for names, dtype in ((_OF_FLOATS, float), (_OF_NUMBERS | _COMPARISONS, None), (_OF_BOOLEANS, bool)):
    FUNCTIONS |= {
        name: partial(_elementwise, operation, dtype) for name, operation in names.items()
    }
FUNCTIONS |= {name: partial(_reduce, f"Reduce{name.title()}") for name in ("sum", "mean", "max")}
FUNCTIONS |= {
    function.__name__[1:]: function
    for function in (
        *(_where, _concatenate, _split, _moveaxis, _matmul, _take_along_axis, _clip),
        *(_searchsorted, _interp, _power, _cholesky, _log_ndtr, _ndtr, _ndtri, _gammainc, _betainc),
        *(_stdtr, _round, _multiply, _maximum),
    )
}
FUNCTIONS |= {
    "shape": lambda x: x.shape,
    "ndim": lambda x: x.ndim,
    "reshape": Traced.reshape,
    "broadcast_to": Traced.expanded,
    "inv": _inverse,
    "stack": lambda parts, axis=0: np.concatenate([np.expand_dims(k, axis) for k in parts], axis),
    "expand_dims": lambda x, axis: x.reshape(np.expand_dims(blank(x.shape), axis).shape),
    "vstack": lambda parts: np.concatenate([k[None] if k.ndim < 2 else k for k in parts]),
    "hstack": lambda parts: np.concatenate(parts, int(parts[0].ndim > 1)),
    "column_stack": lambda parts: np.hstack([k[:, None] if k.ndim < 2 else k for k in parts]),
    "broadcast_arrays": lambda *parts: [
        np.broadcast_to(part, np.broadcast_shapes(*map(np.shape, parts))) for part in parts
    ],
    "var": lambda x, axis: np.mean((x - np.mean(x, axis, keepdims=True)) ** 2, axis),
    "not_equal": lambda a, b: ~np.equal(a, b),
    "remainder": lambda x, period: x - period * np.floor(x / period),
    "floor_divide": lambda x, divisor: np.floor(x / divisor).astype(np.int64),
    "square": lambda x: x * x,
    "cos": lambda x: np.sin(x + np.pi / 2),
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "log1p": lambda x: np.where(abs(x) < 1e-5, x - x * x / 2, np.log(1 + x)),
    "expm1": lambda x: np.where(abs(x) < 1e-5, x + x * x / 2, np.exp(x) - 1),
    "logaddexp": lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))),
    "arcsinh": lambda x: np.sign(x) * np.log(abs(x) + np.sqrt(x * x + 1)),
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "norm": lambda x, axis: np.sqrt(np.sum(x * x, axis)),
    "entr": lambda x: -x * special.log_of_positive(x),
    "gammaln": lambda x: (
        special.stirling_by_steps(x, 5) + (x - 0.5) * np.log(x) - x + LOG_ROOT_TWO_PI
    ),
    "pdtr": lambda count, mean: 1 - _gammainc(count + 1, mean),
}
array_api.rough.register(
    Traced, lambda x: x.astype(np.float32) if x.graph.tolerant and x.graph.solving else x
)
array_api.anywhere.register(Traced, lambda _: True)
array_api.alike.register(
    Traced, lambda mask: [(np.arange(len(mask)), mask[:, :, None] * np.eye(mask.shape[1]))]
)


@array_api.repeat.register(Traced)
def _repeat(settled: Traced, step: Callable[..., Any], state: Any, most: int) -> Any:
    """Trace an iterative solver as an ONNX loop that runs until every entry has settled."""

    def going(done: Traced) -> Any:
        return np.sum(~done.reshape(-1), 0) > 0

    def body(*ports: Port) -> list[Port]:
        kinds = [ports[0], *parts]
        iteration, *given = (
            Traced(settled.graph, port.name, port.dtype, kind.shape)
            for port, kind in zip(ports, kinds, strict=True)
        )
        settled.graph.solving = True
        after = step(iteration, slice(None), *given)
        settled.graph.solving = False
        return [part.port for part in (going(after[0]), *after)]

    wide = (np.broadcast_to(settled.like(part, float), settled.shape) for part in state)
    parts: list[Any] = [settled, *wide]
    names = settled.graph.loop(most, going(settled).name, [part.port for part in parts], body)
    return tuple(Traced(settled.graph, name, float, settled.shape) for name in names[1:])
