"""The fused kernels: the gradient, the outputs of many draws, and the metric's rotation."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from llvmlite import binding, ir

from dubito.kernels.llvm import emitter, steps
from dubito.kernels.llvm.emitter import FLOAT, INT64, POINTER, Buffer, Emitter, Index, Lines, Value
from dubito.kernels.llvm.instructions import SLACK, TILE, Header, Pair, Span, Step

_LANES = 8
SIGNATURE = FLOAT, [POINTER] * 7 + [INT64] * 3  # This is the signature of a likelihood's kernel.
ADDRESSES = (ctypes.c_void_p * 2**14)()  # It is indexed by the kernel's number.


class Vectors(NamedTuple):
    """`Scaling.values` and its gradient use these arrays, each as long as a position.

    A vector of lanes may reach past the end of a run, and is masked.
    """

    position: Value
    factor: Value
    shape: Value
    values: Value
    gradient: Value


def scales(e: Emitter, header: Header, v: Vectors) -> None:
    """Compute each log-normal scale, median · exp(sd · u), from its coordinate u."""
    with _vectors(e, header.first_scale, header.scales) as (at, _, inside):
        u, median, sd = (e.read(array, at, _LANES) for array in v[:3])
        _put(
            e,
            inside,
            e.fmul(median, emitter.Elementary(e, _LANES).exp(e.fmul(sd, u))),
            v.values,
            at,
        )


def unscale(e: Emitter, header: Header, v: Vectors) -> None:
    """Convert the gradient in the scales' logarithms to the gradient in their coordinates."""
    with _vectors(e, header.first_scale, header.scales) as (at, _, inside):
        sd, slope = (e.read(array, at, _LANES) for array in (v.shape, v.gradient))
        _put(e, inside, e.fmul(sd, slope), v.gradient, at)


def scale_forward(e: Emitter, span: Span, v: Vectors) -> None:
    """Compute a run's values, scale · z · (1 + tail · z⁴), from its coordinates z."""
    shared = _shared(e, span, v)
    with _vectors(e, span.start, span.length) as (at, along, inside):
        z, tail_term, scale = _terms(e, span, v, shared, at, along)
        _put(e, inside, e.fmul(scale, e.multiply_add(z, tail_term, z)), v.values, at)


def scale_backward(e: Emitter, span: Span, v: Vectors) -> None:
    """Propagate the gradient in a run's values to its coordinates and its log scales."""
    shared, zero = _shared(e, span, v), e.spread(0, _LANES)
    sums = [zero]
    with _vectors(e, span.start, span.length, sums) as (at, along, inside):
        _, tail_term, scale = _terms(e, span, v, shared, at, along)
        slope = e.read(v.gradient, at, _LANES)
        in_log = e.select(inside, e.fmul(slope, e.read(v.values, at, _LANES)), zero)
        stretch = e.multiply_add(e.spread(5, _LANES), tail_term, e.spread(1, _LANES))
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
    """Return z, tail · z⁴, and the product of the factor and the scales."""
    z, factor, tail = (e.read(array, at, _LANES) for array in v[:3])
    local_scale = e.read(v.values, e.choose(span.each < 0, 0, span.each) + along, _LANES)
    local_scale, square = e.select(span.each < 0, e.spread(1, _LANES), local_scale), e.fmul(z, z)
    return z, e.fmul(e.fmul(tail, square), square), e.fmul(e.fmul(factor, shared), local_scale)


@contextmanager
def _vectors(
    e: Emitter, start: Index, length: Index, carried: list[Value] | None = None
) -> Iterator[tuple[Index, Index, Value]]:
    """Yield each vector's offset, its distance from the start, and a mask of its lanes in use."""
    with e.loop(length, _LANES, carried) as along:
        left = e.spread(e.trunc((length - along).value, emitter.INT32), _LANES)
        lanes = ir.VectorType(emitter.INT32, _LANES)(list(range(_LANES)))
        yield start + along, along, e.icmp_signed("<", lanes, left)


def _put(e: Emitter, inside: Value, value: Value, base: Value, at: Index) -> None:
    e.write(e.select(inside, value, e.read(base, at, _LANES)), base, at)


class _Reader:
    """This reads the instructions, and lays out the scratch space that they describe."""

    def __init__(self, e: Emitter, instructions: Value, scratch: Value, slope: Value) -> None:
        self.e, self.instructions, self.slope = e, instructions, e.read(slope, 0)
        self.header = h = self._record(Header, 0)
        self.counts = {Step: h.steps, Pair: h.pairs, Span: h.runs}
        self.lines = Lines(e, scratch, h.chunk + SLACK)
        self.deltas = self.lines.from_line(h.lines)
        self.tables = self.deltas.line(h.lines)
        self.table_deltas = e.address(self.tables, h.tables)

    def _record(self, kind: Any, at: Index | int) -> Any:
        return kind(*(self.e.integer(self.instructions, at + k) for k in range(len(kind._fields))))

    @contextmanager
    def each(self, kind: Any, backwards: bool = False) -> Iterator[Any]:
        start: Any = len(Header._fields)
        for earlier in list(self.counts)[: list(self.counts).index(kind)]:
            start += self.counts[earlier] * len(earlier._fields)  # type: ignore[attr-defined]
        with self.e.each(self.counts[kind]) as k:
            number = self.counts[kind] - 1 - k if backwards else k
            yield self._record(kind, start + number * len(kind._fields))

    def _source(self, step: Step, x: Lines) -> Lines:
        e, is_given = self.e, step.source < 0
        data = e.select(is_given, x.line(step.source * -1 - 1), self.lines.line(step.source))
        return Lines(e, data, e.choose(is_given, x.stride, self.lines.stride))

    def build(self, values: Value) -> None:
        with self.each(Pair) as pair:
            steps.build(self.e, pair, values, self.tables)

    def forward(self, values: Value, x: Lines, rows: Index) -> Lines:
        e, h, lines = self.e, self.header, self.lines
        _copy(e, x, lines, h.bent, rows)
        e.clear(lines.line(h.bent), h.blank * lines.stride)
        _copy(e, x.from_line(h.bent), lines.from_line(h.bent + h.blank), h.copied, rows)
        e.clear(lines.line(h.last), (h.outputs + 1) * lines.stride)
        with self.each(Pair) as pair:
            steps.gather(e, pair, self.tables, x, lines, rows)
        with self.each(Step) as step:
            ends = self._source(step, x), lines.from_line(step.target)
            steps.forward(e, step, values, self.slope, *ends, rows)
        return lines.from_line(h.last)

    def backward(self, values: Value, gradient: Value, x: Lines, rows: Index) -> None:
        with self.each(Step, backwards=True) as step:
            later, earlier = map(self.deltas.from_line, (step.target, step.source))
            lines = self._source(step, x), later, earlier
            steps.backward(self.e, step, (values, gradient), self.slope, lines, rows)
        with self.each(Pair) as pair:
            steps.scatter(self.e, pair, self.table_deltas, x, self.deltas, rows)


def _copy(e: Emitter, source: Lines, target: Lines, count: Index, rows: Index) -> None:
    with e.each(count) as line, e.loop(rows, TILE) as row:
        e.write(e.read(source.line(line), row, TILE), target.line(line), row)


def gradient(e: Emitter, arguments: list[emitter.Buffer], results: list[emitter.Buffer]) -> None:
    """Compute a likelihood's sum over rows, its gradient, and the position's parameter values.

    `fixed` holds the leaky ReLU's slope, and then the constants of the likelihood's kernel.
    `scalars` holds an argument for that kernel, and then the one block of rows to use, or -1 for
    all.
    """
    instructions, constants, x, rest, fixed, scalars, position = (b.data for b in arguments)
    total, slopes, values, scratch = (b.data for b in results)
    size, reader = e.extent(arguments[-1], 0), _Reader(e, instructions, scratch, fixed)
    h, running = reader.header, e.alloca(double := ir.DoubleType())
    vectors = Vectors(position, constants, e.address(constants, size), values, slopes)
    e.store(double(0), running)
    for start, count in ((slopes, size), (values, size), (reader.table_deltas, h.tables)):
        e.clear(start, count)
    e.clear(reader.deltas.line(h.lines - 1), reader.deltas.stride)
    scales(e, h, vectors)
    with reader.each(Span) as span:
        scale_forward(e, span, vectors)

    with e.if_then(h.blocks > 0):
        reader.build(values)
        batch = Index(e, e.fptosi(e.read(scalars, 1), INT64))
        first, count = e.choose(batch < 0, 0, batch), e.choose(batch > -1, 1, h.blocks)
        with e.loop(count) as later, e.loop(h.block_rows, h.chunk) as start:
            rows, stride = e.least(h.chunk, h.block_rows - start), h.block_rows
            block = first + later
            features = Lines(e, e.address(x, block * h.x_lines * stride + start), stride)
            outputs = reader.forward(values, features, rows)
            given = e.address(rest, block * h.rest_lines * stride + start)
            noise, of_noise = e.address(values, h.noise), e.address(slopes, h.noise)
            leaves = outputs.data, noise, given, e.address(fixed, 1), scalars
            sizes = outputs.stride, stride, rows
            chunk_total = _call(e, h.kernel, *leaves, reader.deltas.line(h.last), of_noise, *sizes)
            e.store(e.fadd(e.load(running), e.fpext(chunk_total, double)), running)
            reader.backward(values, slopes, features, rows)
        with reader.each(Pair) as pair:
            steps.unbuild(e, pair, slopes, reader.table_deltas)
        with reader.each(Span) as span:
            scale_backward(e, span, vectors)
        unscale(e, h, vectors)
    e.write(e.fptrunc(e.load(running), FLOAT), total, 0)


def outputs(e: Emitter, *pointers: Value) -> None:
    """Compute each draw's outputs, as (draws, outputs, rows). The header's blocks count draws.

    `sizes` holds the size of a draw, and then the version of the features that each draw uses.
    """
    instructions, sizes, draws, x, slope, result, scratch = pointers
    reader = _Reader(e, instructions, scratch, slope)
    h, stride = reader.header, reader.header.block_rows
    with e.loop(h.blocks) as draw:
        values = e.address(draws, draw * e.integer(sizes, 0))
        features = e.address(x, e.integer(sizes, draw + 1) * h.x_lines * stride)
        reader.build(values)
        with e.loop(stride, h.chunk) as start:
            rows = e.least(h.chunk, stride - start)
            last_layer = reader.forward(values, Lines(e, e.address(features, start), stride), rows)
            target = Lines(e, e.address(result, draw * h.outputs * stride + start), stride)
            _copy(e, last_layer, target, h.outputs, rows)


def _call(e: Emitter, number: Index, *arguments: Value) -> Value:
    """Call a likelihood's kernel, which adds to the gradient of the likelihood's parameters.

    It takes pointers to its arguments and its two gradients, then the strides of the outputs and of
    the row data, and then the number of rows.
    """
    # The table is linked by name, since cached code outlives the process and its addresses.
    binding.add_symbol("dubito_kernels", ctypes.addressof(ADDRESSES))
    table = ir.GlobalVariable(e.module, INT64, "dubito_kernels")
    address = e.load(e.address(table, number, INT64), typ=INT64)
    function = e.inttoptr(address, ir.FunctionType(*SIGNATURE).as_pointer())
    return e.call(function, list(map(e.index, arguments)))


def rotate(e: Emitter, arguments: list[Buffer], results: list[Buffer]) -> None:
    """Replace each block M of the vector by Aᵀ M B, in place.

    The arguments are the blocks' shapes and places, the matrices A and B, and the vector, as in
    `dubito.inference.metric`. The second result is scratch space for two blocks.
    """
    shapes, places, left, right, _ = (buffer.data for buffer in arguments)
    vector, scratch = (buffer.data for buffer in results)
    count, most_lines, most_units = (e.extent(arguments[1], axis) for axis in range(3))
    block = Lines(e, scratch, most_units)
    half = block.from_line(most_lines)
    fresh = (lambda _: e.spread(0, TILE)), (lambda total, *_: total)
    with e.loop(count) as k:
        lines, units = e.integer(shapes, 2 * k), e.integer(shapes, 2 * k + 1)
        block_places = e.address(places, k * most_lines * most_units)
        with e.if_then(lines > 0):
            with e.loop(lines) as line, e.loop(units) as unit:
                at = line * most_units + unit
                e.write(e.read(vector, e.integer(block_places, at)), scratch, at)
            second = Lines(e, e.address(right, k * most_units * most_units), most_units)
            steps.product(e, (units, units, lines), (scratch, most_units, 1), second, half, *fresh)
            first = e.address(left, k * most_lines * most_lines), 1, most_lines
            steps.product(e, (units, lines, lines), first, half, block, *fresh)
            with e.loop(lines) as line, e.loop(units) as unit:
                at = line * most_units + unit
                e.write(e.read(scratch, at), vector, e.integer(block_places, at))
