"""JAX's elementwise operations on a vector of float32, with the elementary functions written out.

LLVM would call the C library for those, one number at a time. Each is a series after the usual
reduction of its range, and is exact to a few units in the last place.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from dubito.backends.llvm.emitter import FLOAT, INT32, Emitter, Value

_LOG_TWO = 0.693359375, math.log(2) - 0.693359375  # the first has few bits, so n times it is exact
_LEAST_EXPONENT, _MOST_EXPONENT = -87.0, 88.0
_LEAST_NORMAL = 2.0**-126
_ROOT_HALF_BITS = 0x3F3504F3
_MANTISSA, _BIAS = 23, 127
_RELATIONS = {"eq": "==", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


class Elementary:
    """A method for each operation, by JAX's name for it."""

    def __init__(self, e: Emitter, lanes: int) -> None:
        self.e, self.lanes = e, lanes
        self.floats, self.integers = (ir.VectorType(kind, lanes) for kind in (FLOAT, INT32))

    def number(self, value: float) -> Value:
        return self.e.spread(
            value if abs(value) < 3e38 or math.isnan(value) else value * math.inf, self.lanes
        )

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
        """2^n and expm1(r), for x = n log 2 + r."""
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
        """n log 2 + 2 artanh((m - 1) / (m + 1)), for x = 2^n m with m between √½ and √2."""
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
        """The logarithm of the rounded sum, corrected for what the rounding lost."""
        e, one = self.e, self.number(1)
        total = e.fadd(one, x)
        lost = e.fdiv(e.fsub(x, e.fsub(total, one)), total)
        return e.fadd(self.log(total), e.where(lost, "==", lost, lost, self.number(0)))
