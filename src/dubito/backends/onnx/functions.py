"""NumPy's and SciPy's functions, for traced arrays.

Few are ONNX's own operations. Runtimes lack the others in float64, so they are formulas in those.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dubito.backends import arrays, special
from dubito.backends.onnx.graph import FUNCTIONS, Port, Traced, Unsupported
from dubito.backends.special import LOG_ROOT_TWO_PI

_OF_FLOATS = {"divide": "Div", "rint": "Round", "isnan": "IsNaN"}
_OF_FLOATS |= {
    name: name.title() for name in ("sqrt", "exp", "log", "tanh", "sin", "floor", "ceil", "sign")
}
_OF_NUMBERS = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "negative": "Neg"}
_OF_NUMBERS |= {"absolute": "Abs", "maximum": "Max", "minimum": "Min"}
_COMPARISONS = {"equal": "Equal", "less": "Less", "less_equal": "LessOrEqual", "greater": "Greater"}
_COMPARISONS |= {"greater_equal": "GreaterOrEqual"}
_OF_TRUTHS = {"bitwise_and": "And", "bitwise_or": "Or", "invert": "Not"}


def _alike(values: Any, dtype: Any = None) -> list[Traced]:
    """All traced, and of one type: by default the widest among them."""
    kinds = {
        own.dtype.kind if isinstance(own, Traced) else np.asarray(own).dtype.kind for own in values
    }
    dtype = dtype or (float if "f" in kinds else np.int64 if "i" in kinds else bool)
    first = next(own for own in values if isinstance(own, Traced))
    return [first.like(own, dtype) for own in values]


def _elementwise(operation: str, dtype: Any, *given: Any) -> Traced:
    first, *others = _alike(given, dtype)
    found = first.step(operation, *others, shape=np.broadcast_shapes(*map(np.shape, given)))
    is_truth = operation in (*_COMPARISONS.values(), "IsNaN")
    return Traced(found.graph, found.name, bool, found.shape) if is_truth else found


def _where(mask: Any, yes: Any, no: Any) -> Traced:
    traced = next(k for k in (mask, yes, no) if isinstance(k, Traced))
    _, yes, no = _alike([traced.like(False, bool), yes, no])
    if yes.dtype == bool:
        return (mask & yes) | (~yes.like(mask, bool) & no)
    shape = np.broadcast_shapes(np.shape(mask), yes.shape, no.shape)
    name = yes.graph.add("Where", yes.like(mask, bool).name, yes.name, no.name)
    return Traced(yes.graph, name, yes.dtype, shape)


def _reduce(operation: str, x: Traced, axis: int, keepdims: bool = False) -> Traced:
    shape = np.empty(x.shape, bool).any(axis, keepdims=keepdims).shape
    return x.astype(float).step(operation, np.array([axis]), shape=shape, keepdims=int(keepdims))


def _concatenate(parts: Any, axis: int = 0) -> Traced:
    parts = _alike(parts)
    shape = np.concatenate([np.empty(own.shape, bool) for own in parts], axis).shape
    first, *others = [own for own in parts if own.size] or parts
    return first.step("Concat", *others, shape=shape, axis=axis) if others else first


def _broadcast_to(x: Traced, shape: tuple[int, ...]) -> Traced:
    return x if x.shape == tuple(shape) else x.step("Expand", np.array(shape), shape=shape)


def _split(x: Traced, cuts: Any, axis: int = 0) -> list[Traced]:
    before = [slice(None)] * (axis % x.ndim)
    return [x[*before, own] for own in np.split(np.arange(x.shape[axis]), cuts)]


def _moveaxis(x: Traced, source: int, destination: int) -> Traced:
    return x.transpose(np.moveaxis(np.empty(range(x.ndim)), source, destination).shape)


def _matmul(*given: Any) -> Traced:
    a, b = _alike(given, float)
    lead = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return a.step("MatMul", b, shape=(*lead, *a.shape[-2:-1], *b.shape[-1:] * (b.ndim > 1)))


def _take_along_axis(table: Any, index: Traced, axis: int) -> Traced:
    table, shape = index.like(table, float), list(np.shape(table))
    shape[axis] = index.shape[axis]
    return table.step("GatherElements", _broadcast_to(index, tuple(shape)), shape=shape, axis=axis)


def _searchsorted(knots: Any, x: Traced) -> Traced:
    """Count the knots below each value, by bisection."""
    steps = len(knots).bit_length()
    padded = np.append(1.0 * knots, np.full(2**steps - len(knots), np.inf))
    count = x.like(np.zeros(x.shape[:0], int), np.int64)
    for step in 2 ** np.arange(steps)[::-1]:
        count = count + step * (x > _look_up(count + (step - 1), padded))
    return _broadcast_to(count, x.shape)


@arrays.look_up.register(Traced)
def _look_up(index: Traced, table: Any) -> Traced:
    """Look up a flat table. Small integers stay small in the file."""
    name = index.graph.add("Gather", table, index.name)
    entries = Traced(index.graph, name, table.dtype, index.shape)
    return entries.astype(float if table.dtype.kind == "f" else np.int64)


def _interp(x: Traced, knots: Any, values: Any) -> Traced:
    if np.any(np.diff(knots) <= 0):
        raise Unsupported("'interp' on knots that do not rise")
    index = _searchsorted(knots[1:-1], flat := x.reshape(-1))
    left, low, slope = (
        _take_along_axis(own, index, 0) for own in (knots, values, np.diff(values) / np.diff(knots))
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
    """By Gauss and Jordan, for a positive definite one."""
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
    tail = np.exp(special.tail_by_series(abs(z), 12))
    return np.where(z > 0, 1 - tail, tail)


def _ndtri(chance: Traced) -> Traced:
    """Newton's steps on the smaller tail's logarithm, from 26.2.22 of Abramowitz and Stegun."""
    log = np.log(np.minimum(chance, 1 - chance))
    t = np.sqrt(-2 * log)
    z = t - (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t))
    for _ in range(2):
        tail = special.tail_by_series(z, 12)
        z = z + (tail - log) * np.exp(tail + z * z / 2 + LOG_ROOT_TWO_PI)
    return np.where(chance > 0.5, z, -z)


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


for names, dtype in ((_OF_FLOATS, float), (_OF_NUMBERS | _COMPARISONS, None), (_OF_TRUTHS, bool)):
    FUNCTIONS |= {name: partial(_elementwise, own, dtype) for name, own in names.items()}
FUNCTIONS |= {name: partial(_reduce, f"Reduce{name.title()}") for name in ("sum", "mean", "max")}
FUNCTIONS |= {
    own.__name__[1:]: own
    for own in (
        *(_where, _concatenate, _broadcast_to, _split, _moveaxis, _matmul, _take_along_axis, _clip),
        *(_searchsorted, _interp, _power, _cholesky, _log_ndtr, _ndtr, _ndtri, _gammainc, _betainc),
        *(_stdtr, _round),
    )
}
FUNCTIONS |= {
    "shape": lambda x: x.shape,
    "ndim": lambda x: x.ndim,
    "reshape": Traced.reshape,
    "inv": _inverse,
    "stack": lambda parts, axis=0: np.concatenate([np.expand_dims(k, axis) for k in parts], axis),
    "expand_dims": lambda x, axis: x.reshape(np.expand_dims(np.empty(x.shape, bool), axis).shape),
    "vstack": lambda parts: np.concatenate([k[None] if k.ndim < 2 else k for k in parts]),
    "hstack": lambda parts: np.concatenate(parts, int(parts[0].ndim > 1)),
    "column_stack": lambda parts: np.hstack([k[:, None] if k.ndim < 2 else k for k in parts]),
    "broadcast_arrays": lambda *parts: [
        np.broadcast_to(own, np.broadcast_shapes(*map(np.shape, parts))) for own in parts
    ],
    "var": lambda x, axis: np.mean((x - np.mean(x, axis, keepdims=True)) ** 2, axis),
    "not_equal": lambda a, b: ~np.equal(a, b),
    "isinf": lambda x: abs(x) == np.inf,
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
    "entr": lambda x: -x * special.log_of_positive(x),
    "gammaln": lambda x: (
        special.stirling_by_steps(x, 5) + (x - 0.5) * np.log(x) - x + LOG_ROOT_TWO_PI
    ),
    "pdtr": lambda count, mean: 1 - _gammainc(count + 1, mean),
}
arrays.anywhere.register(Traced, lambda _: True)
arrays.alike.register(
    Traced, lambda mask: [(np.arange(len(mask)), mask[:, :, None] * np.eye(mask.shape[1]))]
)


@arrays.repeat.register(Traced)
def _repeat(settled: Traced, step: Callable[..., Any], state: Any, most: int) -> Any:
    def going(done: Traced) -> Any:
        return np.sum(~done.reshape(-1), 0) > 0

    def body(*ports: Port) -> list[Port]:
        turn, *given = (Traced(settled.graph, *own) for own in ports)
        after = step(turn, slice(None), *given)
        return [own.port for own in (going(after[0]), *after)]

    wide = (np.broadcast_to(settled.like(own, float), settled.shape) for own in state)
    parts: list[Any] = [settled, *wide]
    names = settled.graph.loop(most, going(settled).name, [own.port for own in parts], body)
    return tuple(Traced(settled.graph, name, float, settled.shape) for name in names[1:])
