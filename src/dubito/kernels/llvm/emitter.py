"""Write loops, vectors, arrays and elementary functions in LLVM's intermediate code."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir

Value: TypeAlias = Any
FLOAT, INT32, INT64, POINTER = ir.FloatType(), ir.IntType(32), ir.IntType(64), ir.PointerType()
# log 2 is split in two. The first part has few bits, so n times it is exact.
_LOG_TWO = 0.693359375, math.log(2) - 0.693359375
_LEAST_EXPONENT, _MOST_EXPONENT = -87.0, 88.0
_LEAST_NORMAL = 2.0**-126
_ROOT_HALF_BITS = 0x3F3504F3
_MANTISSA, _BIAS = 23, 127
_RELATIONS = {"eq": "==", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


@dataclass(frozen=True)
class Buffer:
    """A buffer is an array that XLA passes to a kernel."""

    data: Value
    dimensions: Value


@dataclass(frozen=True, eq=False)
class Index:
    """An index is a 64-bit integer known only at run time. Its operators emit instructions."""

    e: "Emitter"
    value: Value

    def __add__(self, other: "Index | int") -> "Index":
        return Index(self.e, self.e.add(self.value, self.e.index(other)))

    def __sub__(self, other: "Index | int") -> "Index":
        return Index(self.e, self.e.sub(self.value, self.e.index(other)))

    def __mul__(self, other: "Index | int") -> "Index":
        return Index(self.e, self.e.mul(self.value, self.e.index(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __lt__(self, other: "Index | int") -> Value:
        return self.e.icmp_signed("<", self.value, self.e.index(other))

    def __gt__(self, other: "Index | int") -> Value:
        return self.e.icmp_signed(">", self.value, self.e.index(other))

    def equals(self, other: int) -> Value:
        return self.e.icmp_signed("==", self.value, INT64(other))


@dataclass(frozen=True)
class Lines:
    """This is a matrix of floats: a line per unit or feature, and a column per data row."""

    e: "Emitter"
    data: Value
    stride: Index

    def line(self, number: Index | int) -> Value:
        return self.e.address(self.data, self.stride * number)

    def from_line(self, number: Index) -> "Lines":
        return Lines(self.e, self.line(number), self.stride)


class Emitter(ir.IRBuilder):  # type: ignore[misc]
    """This extends LLVM's builder with loops and vectors. Python numbers become constants."""

    def __init__(self, block: Any = None, lanes: int = 1) -> None:
        super().__init__(block)
        self.lanes = lanes  # A vector register holds this many floats.

    def index(self, value: Value) -> Value:
        return INT64(value) if isinstance(value, int) else getattr(value, "value", value)

    def integer(self, base: Value, offset: Index | int) -> Index:
        """Read one element of an array of 32-bit integers."""
        return Index(self, self.sext(self.load(self.address(base, offset), typ=INT32), INT64))

    def field(self, base: Value, offset: int, kind: ir.Type = POINTER) -> Value:
        """Read the member of a C struct that lies `offset` bytes in."""
        return self.load(self.address(base, offset, ir.IntType(8)), typ=kind)

    def address(self, base: Value, offset: Value, kind: ir.Type = FLOAT) -> Value:
        return self.gep(base, [self.index(offset)], source_etype=kind)

    def extent(self, buffer: Buffer, axis: int) -> Index:
        return Index(self, self.field(buffer.dimensions, 8 * axis, INT64))

    def read(self, base: Value, offset: Value, lanes: int = 1) -> Value:
        kind = FLOAT if lanes == 1 else ir.VectorType(FLOAT, lanes)
        return self.load(self.address(base, offset), typ=kind, align=4)

    def write(self, value: Value, base: Value, offset: Value) -> None:
        self.store(value, self.address(base, offset), align=4)

    def add_to(self, value: Value, base: Value, offset: Value) -> None:
        old = self.read(base, offset, getattr(value.type, "count", 1))
        self.write(self.fadd(old, value), base, offset)

    def clear(self, base: Value, count: Index) -> None:
        memset = self.module.declare_intrinsic("llvm.memset", [POINTER, INT64])
        self.call(memset, [base, ir.IntType(8)(0), (4 * count).value, ir.IntType(1)(0)])

    def spread(self, scalar: Value, lanes: int) -> Value:
        """Return a vector with the scalar in every lane."""
        if isinstance(scalar, int | float):
            return ir.VectorType(FLOAT, lanes)([float(scalar)] * lanes)
        empty = ir.VectorType(scalar.type, lanes)(ir.Undefined)
        first = self.insert_element(empty, scalar, INT32(0))
        return self.shuffle_vector(first, first, ir.VectorType(INT32, lanes)(None))

    def shuffle(self, a: Value, b: Value, lanes: Sequence[int]) -> Value:
        return self.shuffle_vector(a, b, ir.VectorType(INT32, len(lanes))(list(lanes)))

    def choose(self, condition: Value, then: Index | int, otherwise: Index) -> Index:
        return Index(self, self.select(condition, self.index(then), otherwise.value))

    def least(self, a: Index, b: Index) -> Index:
        return self.choose(a < b, a, b)

    def where(self, a: Value, relation: str, b: Value, then: Value, otherwise: Value) -> Value:
        return self.select(self.fcmp_ordered(relation, a, b), then, otherwise)

    def multiply_add(self, a: Value, b: Value, c: Value) -> Value:
        return self._intrinsic("fmuladd", a.type, [a, b, c])

    def unary(self, name: str, vector: Value) -> Value:
        return self._intrinsic(name, vector.type, [vector])

    def total(self, vector: Value) -> Value:
        """Return the sum of a vector's lanes."""
        return self._intrinsic("vector.reduce.fadd", FLOAT, [FLOAT(-0.0), vector], ("reassoc",))

    def _intrinsic(self, name: str, kind: ir.Type, values: list[Value], flags: Any = ()) -> Value:
        name = f"llvm.{name}.v{values[-1].type.count}f32"
        signature = ir.FunctionType(kind, [value.type for value in values])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.call(function, values, fastmath=flags)

    @contextmanager
    def each(self, stop: Index) -> Iterator[Index]:
        """Count from 0 to `stop`, which may be 0."""
        with self.if_then(stop > 0), self.loop(stop) as count:
            yield count

    @contextmanager
    def loop(
        self, stop: Index, step: Index | int = 1, carried: list[Value] | None = None
    ) -> Iterator[Index]:
        """Count from 0 to `stop`, which must be positive.

        The body reads and replaces the items of `carried`, which keep their last values after it.
        """
        carried = [] if carried is None else carried
        before, body = self.block, self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        first = [INT64(0), *carried]
        current = [self.phi(value.type) for value in first]
        carried[:] = current[1:]
        yield Index(self, current[0])
        following = self.add(current[0], self.index(step))
        for phi, start, end in zip(current, first, [following, *carried], strict=True):
            phi.add_incoming(start, before)
            phi.add_incoming(end, self.block)
        after = self.append_basic_block()
        self.cbranch(self.icmp_signed("<", following, stop.value), body, after)
        self.position_at_end(after)


class Elementary:
    """This emits vectorised elementary functions, under JAX's names for them.

    LLVM would call the C library for these, one number at a time. Each is a series after the usual
    range reduction, and is exact to a few units in the last place.
    """

    def __init__(self, e: Emitter, lanes: int) -> None:
        self.e, self.lanes = e, lanes
        self.floats, self.integers = (ir.VectorType(kind, lanes) for kind in (FLOAT, INT32))

    def number(self, value: float) -> Value:
        fits = abs(value) < 3e38 or math.isnan(value)
        return self.e.spread(value if fits else value * math.inf, self.lanes)

    def truth(self, value: float) -> Value:
        return ir.VectorType(ir.IntType(1), self.lanes)([int(value)] * self.lanes)

    def operations(self) -> dict[str, Callable[..., Value]]:
        e, one = self.e, self.number(1)
        compare: dict[str, Any] = {
            name: lambda a, b, sign=sign: e.fcmp_ordered(sign, a, b)
            for name, sign in _RELATIONS.items()
        }
        return compare | {
            "ne": lambda a, b: e.fcmp_unordered("!=", a, b),
            **{"add": e.fadd, "sub": e.fsub, "mul": e.fmul, "div": e.fdiv, "neg": e.fneg},
            **{"and": e.and_, "or": e.or_, "not": e.not_},
            **{"exp": self.exp, "expm1": self.expm1, "log": self.log, "log1p": self.log1p},
            "select_n": lambda which, otherwise, then: e.select(which, then, otherwise),
            "max": lambda a, b: e.where(b, ">", a, b, a),
            "min": lambda a, b: e.where(b, "<", a, b, a),
            "abs": lambda x: e.unary("fabs", x),
            "floor": lambda x: e.unary("floor", x),
            "sqrt": lambda x: e.unary("sqrt", x),
            "rsqrt": lambda x: e.fdiv(one, e.unary("sqrt", x)),
            "square": lambda x: e.fmul(x, x),
            "pow": lambda x, power: self.exp(e.fmul(power, self.log(x))),
            "one_minus_square": lambda x: e.fmul(e.fsub(one, x), e.fadd(one, x)),
            "sign": lambda x: self._where(x, ">", 0, 1, self._where(x, "<", 0, -1, x)),
            "logistic": lambda x: e.fdiv(one, e.fadd(one, self.exp(e.fneg(x)))),
            "tanh": self.tanh,
            "is_finite": lambda x: e.fcmp_ordered("<", e.unary("fabs", x), self.number(math.inf)),
        }

    def _where(self, x: Value, relation: str, limit: float, then: float, otherwise: Value) -> Value:
        return self.e.where(x, relation, self.number(limit), self.number(then), otherwise)

    def _polynomial(self, x: Value, coefficients: Sequence[float]) -> Value:
        value = self.number(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            value = self.e.multiply_add(value, x, self.number(coefficient))
        return value

    def _integer(self, value: int) -> Value:
        return self.integers([value] * self.lanes)

    def _reduced(self, x: Value) -> tuple[Value, Value]:
        """Return 2^n and expm1(r), where x = n log 2 + r."""
        e = self.e
        x = self._where(x, "<", _LEAST_EXPONENT, _LEAST_EXPONENT, x)
        x = self._where(x, ">", _MOST_EXPONENT, _MOST_EXPONENT, x)
        # Adding 1.5 · 2^23 rounds to a whole number, and leaves it in the low bits.
        shift = self.number(1.5 * 2**_MANTISSA + _BIAS)
        shifted = e.multiply_add(x, self.number(1 / math.log(2)), shift)
        for part in _LOG_TWO:
            x = e.multiply_add(e.fsub(shifted, shift), self.number(-part), x)
        power = e.shl(e.bitcast(shifted, self.integers), self._integer(_MANTISSA))
        series = self._polynomial(x, [1 / math.factorial(k) for k in range(1, 8)])
        return e.bitcast(power, self.floats), e.fmul(x, series)

    def exp(self, x: Value) -> Value:
        power, rest = self._reduced(x)
        value = self._where(x, "<", _LEAST_EXPONENT, 0, self.e.multiply_add(power, rest, power))
        return self._where(x, ">", _MOST_EXPONENT, math.inf, value)

    def expm1(self, x: Value) -> Value:
        power, rest = self._reduced(x)
        value = self.e.multiply_add(power, rest, self.e.fsub(power, self.number(1)))
        return self._where(x, ">", _MOST_EXPONENT, math.inf, value)

    def tanh(self, x: Value) -> Value:
        grown = self.expm1(self._where(x, ">", 20, 40, self.e.fadd(x, x)))
        return self.e.fdiv(grown, self.e.fadd(grown, self.number(2)))

    def log(self, x: Value) -> Value:
        """Return n log 2 + 2 artanh((m - 1) / (m + 1)), where x = 2^n m and √½ ≤ m < √2."""
        e, one, bits = self.e, self.number(1), self.e.bitcast(x, self.integers)
        n = e.ashr(e.sub(bits, self._integer(_ROOT_HALF_BITS)), self._integer(_MANTISSA))
        m = e.bitcast(e.sub(bits, e.shl(n, self._integer(_MANTISSA))), self.floats)
        s = e.fdiv(e.fsub(m, one), e.fadd(m, one))
        value = e.fmul(s, self._polynomial(e.fmul(s, s), [2 / k for k in range(1, 11, 2)]))
        value = e.multiply_add(e.sitofp(n, self.floats), self.number(math.log(2)), value)
        value = e.where(x, "<", self.number(math.inf), value, x)
        value = self._where(x, "<", _LEAST_NORMAL, -math.inf, value)
        return self._where(x, "<", 0, math.nan, value)

    def log1p(self, x: Value) -> Value:
        """Return the logarithm of the rounded sum 1 + x, corrected for the rounding error."""
        e, one = self.e, self.number(1)
        total = e.fadd(one, x)
        lost = e.fdiv(e.fsub(x, e.fsub(total, one)), total)
        return e.fadd(self.log(total), e.where(lost, "==", lost, lost, self.number(0)))
