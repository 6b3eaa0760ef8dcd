"""Kernels that sum over the components of a normal mixture, and over the posterior draws.

Operands and sums are float64, so a target far from 0 and a probability near 1 keep their precision.
The smaller tail and the density of the standardised value, which are most of the work, are float32.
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
# Not far beyond this many standard deviations, float32 becomes subnormal and slow.
_FARTHEST = 12.0


class _Component(NamedTuple):
    share: Value
    location: Value
    inverse_sd: Value
    y: Value


def _standard(e: Emitter, component: _Component) -> tuple[Value, Value, Value]:
    """Return the standardised value z, and the standard normal's CDF and density at z."""
    vector, z = (
        Elementary(e, LANES),
        e.fmul(e.fsub(component.y, component.location), component.inverse_sd),
    )
    number, size = vector.number, e.unary("fabs", e.fptrunc(z, vector.floats))
    is_far = e.fcmp_ordered(">", size, number(_FARTHEST))
    size = e.select(is_far, number(_FARTHEST), size)
    gaussian = e.select(is_far, number(0), vector.exp(e.fmul(e.fmul(size, size), number(-0.5))))
    t = e.fdiv(number(MILLS_SCALE), e.fadd(size, number(MILLS_SCALE)))
    u, (first, *others) = e.multiply_add(t, number(2), number(-1)), mills_series()
    series = number(first)
    for coefficient in others:
        series = e.multiply_add(series, u, number(coefficient))
    tail = e.fpext(e.fmul(e.fmul(t, series), gaussian), _DOUBLES)
    density = e.fpext(e.fmul(gaussian, number(math.exp(-LOG_ROOT_TWO_PI))), _DOUBLES)
    return z, e.where(z, ">", _ZERO, e.fsub(_ONE, tail), tail), density


def _cdf(e: Emitter, component: _Component) -> list[Value]:
    return [e.fmul(component.share, _standard(e, component)[1])]


def _near(e: Emitter, component: _Component) -> list[Value]:
    """Return the CDF, the density and the density's derivative."""
    z, cdf, pdf = _standard(e, component)
    density = e.fmul(pdf, e.fmul(component.share, component.inverse_sd))
    return [
        e.fmul(component.share, cdf),
        density,
        e.fmul(density, e.fneg(e.fmul(z, component.inverse_sd))),
    ]


def _shortfall(e: Emitter, component: _Component) -> list[Value]:
    """Return the expectations of (y - Y)⁺ and of its square."""
    (z, cdf, pdf), sd = _standard(e, component), e.fdiv(_ONE, component.inverse_sd)
    first, scaled = e.fadd(e.fmul(z, cdf), pdf), e.fmul(component.share, sd)
    return [e.fmul(scaled, first), e.fmul(e.fmul(scaled, sd), e.fadd(e.fmul(z, first), cdf))]


def _variance(e: Emitter, component: _Component) -> list[Value]:
    return [e.fdiv(component.share, e.fmul(component.inverse_sd, component.inverse_sd))]


TERMS: dict[str, Callable[[Emitter, _Component], list[Value]]] = {
    "cdf": _cdf,
    "near": _near,
    "shortfall": _shortfall,
    "variance": _variance,
}


def add_up(name: str, e: Emitter, sizes: Value, *arrays: Value) -> None:
    """Add one component's terms to the last array, one draw after another.

    `sizes` has the numbers of draws, targets and rows, then each array's strides over those three,
    and then the last array's stride over the terms.
    """
    draws, targets, rows = (e.integer(sizes, k) for k in range(3))
    strides = [[e.integer(sizes, 3 * (k + 1) + j) for j in range(3)] for k in range(len(arrays))]
    of_term, double = e.integer(sizes, 3 * (len(arrays) + 1)), _DOUBLES.element
    with e.loop(draws) as draw, e.loop(targets) as target:
        starts = [
            e.address(array, draw * of_draw + target * of_target, double)
            for array, (of_draw, of_target, _) in zip(arrays, strides, strict=True)
        ]
        with e.loop(rows, LANES) as row:
            *operands, sums = (
                e.address(start, row * stride[2], double)
                for start, stride in zip(starts, strides, strict=True)
            )
            component = _Component(*(e.load(at, typ=_DOUBLES, align=8) for at in operands))
            for k, term in enumerate(TERMS[name](e, component)):
                at = e.address(sums, of_term * k, double)
                e.store(e.fadd(e.load(at, typ=_DOUBLES, align=8), term), at, align=8)
