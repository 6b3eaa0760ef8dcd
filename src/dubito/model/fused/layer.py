"""One dense layer's forward and backward pass, with its bias and activation fused in.

Activations are (units, rows) arrays whose rows may be longer than the count in use. Sizes are read
at run time, so one piece of code serves every network, and units past the count in use cost
nothing. A group of units that would run past the end repeats the last one instead.
"""

from collections.abc import Callable
from typing import NamedTuple

from dubito.model.fused.emitter import INT32, INT64, Buffer, Emitter, Value

TILE = 32  # the rows in use are a multiple of this
IDENTITY, LEAKY_RELU, TANH = range(3)

# tanh x = x P(x²) / Q(x²) on [-8.5, 8.5], from a minimax fit; it is as exact as float32 allows.
_TANH_REACH = 8.5
_TANH_ABOVE = (1.0, 0.134125007, 0.00353314492, 2.1236803e-05, 1.42500356e-08)
_TANH_BELOW = (1.0, 0.467458245, 0.0260193825, 0.000334743365, 8.13715454e-07)


class Sizes(NamedTuple):
    rows: Value
    inputs: Value
    outputs: Value
    activation: Value  # forward, of the outputs; backward, of the inputs

    @classmethod
    def read(cls, e: Emitter, buffer: Buffer) -> "Sizes":
        return cls(*(e.sext(e.field(buffer.data, 4 * k, INT32), INT64) for k in range(4)))


def forward(e: Emitter, lanes: int, arguments: list[Buffer], results: list[Buffer]) -> None:
    """after = activation(matrix @ before + bias)."""
    (matrix, bias, before, counts, slopes), (after,) = arguments, results
    sizes, slope = Sizes.read(e, counts), e.spread(e.read(slopes.data, 0), TILE)
    zero = e.spread(0, TILE)
    activations = {
        IDENTITY: lambda z: z,
        LEAKY_RELU: lambda z: e.where(z, ">", zero, z, e.fmul(slope, z)),
        TANH: lambda z: _tanh(e, z),
    }
    for code, activate in activations.items():
        with e.if_then(e.icmp_signed("==", sizes.activation, INT64(code))):
            _product(
                e,
                lanes,
                sizes,
                (matrix.data, e.extent(matrix, 1), INT64(1)),
                (before, after),
                lambda unit: e.spread(e.read(bias.data, unit), TILE),
                lambda z, unit, row, activate=activate: activate(z),  # type: ignore[misc]
            )


def backward(e: Emitter, lanes: int, arguments: list[Buffer], results: list[Buffer]) -> None:
    """From the gradient at the layer's sums, those of its matrix, its bias and the sums before.

    The last is left out for the first layer, whose inputs have the identity as their activation.
    """
    (matrix, before, delta, counts, slopes), (of_matrix, of_bias, earlier) = arguments, results
    sizes, slope = Sizes.read(e, counts), e.spread(e.read(slopes.data, 0), TILE)
    units, columns = e.extent(matrix, 0), e.extent(matrix, 1)
    for buffer, count in ((of_matrix, e.mul(units, columns)), (of_bias, units)):
        e.clear(buffer.data, count)
    _row_sums(e, sizes, delta, of_bias)
    with e.if_else(e.icmp_signed(">", sizes.outputs, INT64(2))) as branches:
        for branch, shape in zip(branches, ((4, 3), (2, 4)), strict=True):
            with branch:
                _outer_products(e, lanes, sizes, shape, (delta, before, of_matrix))

    zero, one, stride = e.spread(0, TILE), e.spread(1, TILE), e.extent(before, 1)
    derivatives = {  # in terms of the activation's value
        LEAKY_RELU: lambda h: e.where(h, ">", zero, one, slope),
        TANH: lambda h: e.multiply_add(e.fneg(h), h, one),
    }
    for code, derivative in derivatives.items():

        def chain(z: Value, unit: Value, row: Value, derivative: Value = derivative) -> Value:
            return e.fmul(z, derivative(e.read(e.row(before.data, unit, stride), row, TILE)))

        with e.if_then(e.icmp_signed("==", sizes.activation, INT64(code))):
            turned = sizes._replace(inputs=sizes.outputs, outputs=sizes.inputs)
            transposed = (matrix.data, INT64(1), columns)
            _product(e, lanes, turned, transposed, (delta, earlier), lambda _: zero, chain)


def _group(e: Emitter, first: Value, size: int, count: Value) -> list[Value]:
    last = e.sub(count, INT64(1))
    return [e.least(e.add(first, INT64(k)), last) for k in range(size)]


def _product(
    e: Emitter,
    lanes: int,
    sizes: Sizes,
    matrix: tuple[Value, Value, Value],  # its data, and its strides over outputs and inputs
    buffers: tuple[Buffer, Buffer],
    start: Callable[[Value], Value],
    finish: Callable[[Value, Value, Value], Value],
) -> None:
    """A tile of rows for a few units at a time: eight vectors of sums, held in registers."""
    (weights, output_stride, input_stride), (source, target) = matrix, buffers
    source_stride, target_stride = e.extent(source, 1), e.extent(target, 1)
    size = max(2, 8 * lanes // TILE)
    with e.loop(sizes.rows, TILE) as row, e.loop(sizes.outputs, size) as first:
        units = _group(e, first, size, sizes.outputs)
        starts = [e.row(weights, unit, output_stride) for unit in units]
        sums, tile = [start(unit) for unit in units], e.address(source.data, row)
        with e.loop(sizes.inputs, carried=sums) as k:
            values = e.read(tile, e.mul(k, source_stride), TILE)
            for index, own in enumerate(starts):
                weight = e.spread(e.read(own, e.mul(k, input_stride)), TILE)
                sums[index] = e.multiply_add(weight, values, sums[index])
        for unit, value in zip(units, sums, strict=True):
            e.write(finish(value, unit, row), e.row(target.data, unit, target_stride), row)


def _outer_products(
    e: Emitter, lanes: int, sizes: Sizes, shape: tuple[int, int], buffers: tuple[Buffer, ...]
) -> None:
    delta, before, result = buffers
    with e.loop(sizes.outputs, shape[0]) as j, e.loop(sizes.inputs, shape[1]) as k:
        groups = _group(e, j, shape[0], sizes.outputs), _group(e, k, shape[1], sizes.inputs)
        left, right = (
            [e.row(buffer.data, unit, e.extent(buffer, 1)) for unit in group]
            for buffer, group in zip((delta, before), groups, strict=True)
        )
        sums = [e.spread(0, lanes)] * (shape[0] * shape[1])
        with e.loop(sizes.rows, lanes, sums) as row:
            values = [e.read(start, row, lanes) for start in right]
            for a, start in enumerate(left):
                factor = e.read(start, row, lanes)
                for b, value in enumerate(values, a * shape[1]):
                    sums[b] = e.multiply_add(factor, value, sums[b])
        for a, unit in enumerate(groups[0]):
            target = e.row(result.data, unit, e.extent(result, 1))
            for b, source in enumerate(groups[1], a * shape[1]):
                e.write(e.total(sums[b]), target, source)


def _row_sums(e: Emitter, sizes: Sizes, delta: Buffer, result: Buffer) -> None:
    with e.loop(sizes.outputs) as unit:
        start, sums = e.row(delta.data, unit, e.extent(delta, 1)), [e.spread(0, TILE)]
        with e.loop(sizes.rows, TILE, sums) as row:
            sums[0] = e.fadd(sums[0], e.read(start, row, TILE))
        e.write(e.total(sums[0]), result.data, unit)


def _tanh(e: Emitter, x: Value) -> Value:
    high, low = e.spread(_TANH_REACH, TILE), e.spread(-_TANH_REACH, TILE)
    x = e.where(x, ">", high, high, x)  # written so that NaN stays NaN
    x = e.where(x, "<", low, low, x)
    square = e.fmul(x, x)

    def polynomial(coefficients: tuple[float, ...]) -> Value:
        value = e.spread(coefficients[-1], TILE)
        for coefficient in coefficients[-2::-1]:
            value = e.multiply_add(value, square, e.spread(coefficient, TILE))
        return value

    return e.fdiv(e.fmul(x, polynomial(_TANH_ABOVE)), polynomial(_TANH_BELOW))
