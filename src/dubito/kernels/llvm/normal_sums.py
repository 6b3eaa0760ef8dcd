"""Sums over the parts of a normal mixture, and over the draws, as machine code.

Operands and sums are float64, so a target far from 0 and a chance near 1 lose nothing. The smaller
tail and the density of the standardised value, which are most of the work, are float32.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from llvmlite import ir

from dubito.common.special import LOG_ROOT_TWO_PI, MILLS_SCALE, mills_series
from dubito.kernels.llvm.emitter import Elementary, Emitter, Value
from dubito.kernels.llvm.instructions import LANES

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_ZERO, _ONE = _DOUBLES([0.0] * LANES), _DOUBLES([1.0] * LANES)
_FARTHEST = 12.0  # standard deviations. Not far beyond, float32 turns subnormal, and slow


class _Part(NamedTuple):
    share: Value
    location: Value
    inverse_sd: Value
    y: Value


def _standard(e: Emitter, part: _Part) -> tuple[Value, Value, Value]:
    """z, and the standard normal's CDF and density there."""
    vector, z = Elementary(e, LANES), e.fmul(e.fsub(part.y, part.location), part.inverse_sd)
    number, size = vector.number, e.unary("fabs", e.fptrunc(z, vector.floats))
    is_far = e.fcmp_ordered(">", size, number(_FARTHEST))
    size = e.select(is_far, number(_FARTHEST), size)
    bell = e.select(is_far, number(0), vector.exp(e.fmul(e.fmul(size, size), number(-0.5))))
    t = e.fdiv(number(MILLS_SCALE), e.fadd(size, number(MILLS_SCALE)))
    u, (first, *others) = e.multiply_add(t, number(2), number(-1)), mills_series()
    series = number(first)
    for coefficient in others:
        series = e.multiply_add(series, u, number(coefficient))
    tail = e.fpext(e.fmul(e.fmul(t, series), bell), _DOUBLES)
    density = e.fpext(e.fmul(bell, number(math.exp(-LOG_ROOT_TWO_PI))), _DOUBLES)
    return z, e.where(z, ">", _ZERO, e.fsub(_ONE, tail), tail), density


def _cdf(e: Emitter, part: _Part) -> list[Value]:
    return [e.fmul(part.share, _standard(e, part)[1])]


def _near(e: Emitter, part: _Part) -> list[Value]:
    """The CDF, the density, and the density's slope."""
    z, chance, height = _standard(e, part)
    density = e.fmul(height, e.fmul(part.share, part.inverse_sd))
    return [
        e.fmul(part.share, chance),
        density,
        e.fmul(density, e.fneg(e.fmul(z, part.inverse_sd))),
    ]


def _shortfall(e: Emitter, part: _Part) -> list[Value]:
    """The means of (y - Y)⁺ and of its square."""
    (z, chance, height), sd = _standard(e, part), e.fdiv(_ONE, part.inverse_sd)
    first, scaled = e.fadd(e.fmul(z, chance), height), e.fmul(part.share, sd)
    return [e.fmul(scaled, first), e.fmul(e.fmul(scaled, sd), e.fadd(e.fmul(z, first), chance))]


def _variance(e: Emitter, part: _Part) -> list[Value]:
    return [e.fdiv(part.share, e.fmul(part.inverse_sd, part.inverse_sd))]


TERMS: dict[str, Callable[[Emitter, _Part], list[Value]]] = {
    "cdf": _cdf,
    "near": _near,
    "shortfall": _shortfall,
    "variance": _variance,
}


def add_up(name: str, e: Emitter, sizes: Value, *arrays: Value) -> None:
    """Add one part's terms to the last array, one draw after another.

    `sizes` has the draws, the targets and the rows; each array's strides over those three; and the
    last array's stride over the terms.
    """
    draws, targets, rows = (e.integer(sizes, k) for k in range(3))
    strides = [[e.integer(sizes, 3 * (k + 1) + j) for j in range(3)] for k in range(len(arrays))]
    of_term, double = e.integer(sizes, 3 * (len(arrays) + 1)), _DOUBLES.element
    with e.loop(draws) as draw, e.loop(targets) as target:
        starts = [
            e.address(own, draw * of_draw + target * of_target, double)
            for own, (of_draw, of_target, _) in zip(arrays, strides, strict=True)
        ]
        with e.loop(rows, LANES) as row:
            *operands, sums = (
                e.address(start, row * own[2], double)
                for start, own in zip(starts, strides, strict=True)
            )
            part = _Part(*(e.load(at, typ=_DOUBLES, align=8) for at in operands))
            for k, term in enumerate(TERMS[name](e, part)):
                at = e.address(sums, of_term * k, double)
                e.store(e.fadd(e.load(at, typ=_DOUBLES, align=8), term), at, align=8)
