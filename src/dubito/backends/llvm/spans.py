"""`Scaling.values`, and its gradient. A vector may reach past the end of a run, and is masked."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from llvmlite import ir

from dubito.backends.llvm.elementary import Elementary
from dubito.backends.llvm.emitter import INT32, Emitter, Index, Value
from dubito.backends.llvm.orders import Header, Span

_LANES = 8


class Vectors(NamedTuple):
    """Each is as long as a position."""

    position: Value
    factor: Value
    shape: Value
    values: Value
    gradient: Value


def scales(e: Emitter, header: Header, v: Vectors) -> None:
    with _vectors(e, header.first_scale, header.scales) as (at, _, inside):
        u, median, sd = (e.read(own, at, _LANES) for own in v[:3])
        _put(e, inside, e.fmul(median, Elementary(e, _LANES).exp(e.fmul(sd, u))), v.values, at)


def unscale(e: Emitter, header: Header, v: Vectors) -> None:
    """From the gradient in the scales' logarithms to that in their coordinates."""
    with _vectors(e, header.first_scale, header.scales) as (at, _, inside):
        sd, slope = (e.read(own, at, _LANES) for own in (v.shape, v.gradient))
        _put(e, inside, e.fmul(sd, slope), v.gradient, at)


def forward(e: Emitter, span: Span, v: Vectors) -> None:
    shared = _shared(e, span, v)
    with _vectors(e, span.start, span.length) as (at, along, inside):
        z, bend, scale = _terms(e, span, v, shared, at, along)
        _put(e, inside, e.fmul(scale, e.multiply_add(z, bend, z)), v.values, at)


def backward(e: Emitter, span: Span, v: Vectors) -> None:
    shared, zero = _shared(e, span, v), e.spread(0, _LANES)
    sums = [zero]
    with _vectors(e, span.start, span.length, sums) as (at, along, inside):
        _, bend, scale = _terms(e, span, v, shared, at, along)
        slope = e.read(v.gradient, at, _LANES)
        in_log = e.select(inside, e.fmul(slope, e.read(v.values, at, _LANES)), zero)
        stretch = e.multiply_add(e.spread(5, _LANES), bend, e.spread(1, _LANES))
        _put(e, inside, e.fmul(slope, e.fmul(scale, stretch)), v.gradient, at)
        with e.if_then(span.each > -1):
            e.add_to(in_log, v.gradient, span.each + along)
        sums[0] = e.fadd(sums[0], in_log)
    e.add_to(e.total(sums[0]), v.gradient, span.shared)


def _shared(e: Emitter, span: Span, v: Vectors) -> Value:
    return e.spread(e.read(v.values, span.shared), _LANES)


def _terms(
    e: Emitter, span: Span, v: Vectors, shared: Value, at: Index, along: Index
) -> tuple[Value, Value, Value]:
    """z, tail · z⁴, and the product of the factor and the scales."""
    z, factor, tail = (e.read(own, at, _LANES) for own in v[:3])
    own = e.read(v.values, e.choose(span.each < 0, 0, span.each) + along, _LANES)
    own, square = e.select(span.each < 0, e.spread(1, _LANES), own), e.fmul(z, z)
    return z, e.fmul(e.fmul(tail, square), square), e.fmul(e.fmul(factor, shared), own)


@contextmanager
def _vectors(
    e: Emitter, start: Index, length: Index, carried: list[Value] | None = None
) -> Iterator[tuple[Index, Index, Value]]:
    """Each vector's position, its distance from the start, and which of its lanes are inside."""
    with e.loop(length, _LANES, carried) as along:
        left = e.spread(e.trunc((length - along).value, INT32), _LANES)
        lanes = ir.VectorType(INT32, _LANES)(list(range(_LANES)))
        yield start + along, along, e.icmp_signed("<", lanes, left)


def _put(e: Emitter, inside: Value, value: Value, base: Value, at: Index) -> None:
    e.write(e.select(inside, value, e.read(base, at, _LANES)), base, at)
