"""One dense layer's forward and backward pass, with its bias and activation fused in.

Units past the count in use cost nothing. A group of units that would run past the end repeats the
last one instead.
"""

from collections.abc import Callable

from dubito.backends.llvm.emitter import Emitter, Index, Lines, Value
from dubito.backends.llvm.orders import IDENTITY, LEAKY_RELU, TANH, TILE, Step

# tanh x = x P(x²) / Q(x²) on [-8.5, 8.5], from a minimax fit; it is as exact as float32 allows.
_TANH_REACH = 8.5
_TANH_ABOVE = (1.0, 0.134125007, 0.00353314492, 2.1236803e-05, 1.42500356e-08)
_TANH_BELOW = (1.0, 0.467458245, 0.0260193825, 0.000334743365, 8.13715454e-07)


def forward(
    e: Emitter, step: Step, values: Value, slope: Value, before: Lines, after: Lines, rows: Index
) -> None:
    """after = activation(matrix @ before + bias). With no activation, it is added to `after`."""
    zero, slope = e.spread(0, TILE), e.spread(slope, TILE)
    activations = {
        IDENTITY: lambda z, unit, row: e.fadd(z, e.read(after.line(unit), row, TILE)),
        LEAKY_RELU: lambda z, *_: e.where(z, ">", zero, z, e.fmul(slope, z)),
        TANH: lambda z, *_: _tanh(e, z),
    }

    def bias(unit: Index) -> Value:
        found = e.read(values, e.choose(step.bias < 0, 0, step.bias) + unit)
        return e.spread(e.select(step.bias < 0, found.type(0), found), TILE)

    matrix = e.address(values, step.matrix), step.columns, 1
    for code, finish in activations.items():
        with e.if_then(step.activation.equals(code)):
            _product(e, (rows, step.inputs, step.outputs), matrix, before, after, bias, finish)


def backward(
    e: Emitter,
    step: Step,
    parameters: tuple[Value, Value],  # their values, and their gradient
    slope: Value,
    lines: tuple[Lines, Lines, Lines],  # the inputs, and the gradients in the sums and the inputs
    rows: Index,
) -> None:
    """Add to the gradient of the matrix and the bias, and give that of the sums before."""
    (values, gradient), (before, delta, earlier) = parameters, lines
    with e.if_then(step.bias > -1), e.loop(step.outputs) as unit:
        start, sums = delta.line(unit), [e.spread(0, TILE)]
        with e.loop(rows, TILE, sums) as row:
            sums[0] = e.fadd(sums[0], e.read(start, row, TILE))
        e.add_to(e.total(sums[0]), gradient, step.bias + unit)
    of_matrix = Lines(e, e.address(gradient, step.matrix), step.columns)
    with e.if_else(step.outputs > 2) as branches:
        for branch, shape in zip(branches, ((4, 3), (2, 4)), strict=True):
            with branch:
                _outer_products(e, step, rows, shape, (delta, before, of_matrix))

    zero, one, slope = e.spread(0, TILE), e.spread(1, TILE), e.spread(slope, TILE)
    derivatives = {  # in terms of the activation's value
        IDENTITY: lambda h: one,
        LEAKY_RELU: lambda h: e.where(h, ">", zero, one, slope),
        TANH: lambda h: e.multiply_add(e.fneg(h), h, one),
    }
    transposed, sizes = (e.address(values, step.matrix), 1, step.columns), (rows, step.outputs)
    for code, derivative in derivatives.items():

        def chain(z: Value, unit: Index, row: Index, derivative: Value = derivative) -> Value:
            return e.fmul(z, derivative(e.read(before.line(unit), row, TILE)))

        with e.if_then(e.and_(step.traced > 0, step.source_activation.equals(code))):
            _product(e, (*sizes, step.traced), transposed, delta, earlier, lambda _: zero, chain)


def _group(e: Emitter, first: Index, size: int, count: Index) -> list[Index]:
    return [e.least(first + k, count - 1) for k in range(size)]


def _product(
    e: Emitter,
    sizes: tuple[Index, Index, Index],  # the rows, the inputs and the outputs
    matrix: tuple[Value, Index | int, Index | int],  # and its strides over outputs and inputs
    source: Lines,
    target: Lines,
    start: Callable[[Index], Value],
    finish: Callable[..., Value],
) -> None:
    """A tile of rows for a few units at a time: eight vectors of sums, held in registers."""
    (rows, inputs, outputs), (weights, output_stride, input_stride) = sizes, matrix
    size = max(2, 8 * e.lanes // TILE)
    with e.loop(rows, TILE) as row, e.loop(outputs, size) as first:
        units = _group(e, first, size, outputs)
        starts = [e.address(weights, unit * output_stride) for unit in units]
        sums, tile = [start(unit) for unit in units], e.address(source.data, row)
        with e.loop(inputs, carried=sums) as k:
            values = e.read(tile, k * source.stride, TILE)
            for index, own in enumerate(starts):
                weight = e.spread(e.read(own, k * input_stride), TILE)
                sums[index] = e.multiply_add(weight, values, sums[index])
        finished = [finish(value, unit, row) for unit, value in zip(units, sums, strict=True)]
        for unit, value in zip(units, finished, strict=True):
            e.write(value, target.line(unit), row)


def _outer_products(
    e: Emitter, step: Step, rows: Index, shape: tuple[int, int], lines: tuple[Lines, ...]
) -> None:
    delta, before, result = lines
    with e.loop(step.outputs, shape[0]) as j, e.loop(step.inputs, shape[1]) as k:
        units, sources = _group(e, j, shape[0], step.outputs), _group(e, k, shape[1], step.inputs)
        left, right = list(map(delta.line, units)), list(map(before.line, sources))
        sums = [e.spread(0, e.lanes)] * (shape[0] * shape[1])
        with e.loop(rows, e.lanes, sums) as row:
            values = [e.read(start, row, e.lanes) for start in right]
            for a, start in enumerate(left):
                factor = e.read(start, row, e.lanes)
                for b, value in enumerate(values, a * shape[1]):
                    sums[b] = e.multiply_add(factor, value, sums[b])
        # All are read before any is written, so a repeated unit is added once.
        places = [(result.line(unit), source) for unit in units for source in sources]
        totals = [e.fadd(e.total(own), e.read(*at)) for own, at in zip(sums, places, strict=True)]
        for total, at in zip(totals, places, strict=True):
            e.write(total, *at)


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
