"""The steps of the fused passes: dense layers and lookup tables, forward and backward.

A layer has its bias and activation fused in. Units that are not in use cost nothing. A group of
units that would run past the end repeats the last one instead.

A piecewise linear curve is a binary tree of intervals, in which node n has the children 2n and 2n +
1. The leaves are its lookup table. When a table holds r curves, their roots are the nodes from r
on. The embedding of a category has only leaves.
"""

from collections.abc import Callable

from llvmlite import ir

from dubito.kernels.llvm.emitter import INT32, INT64, Emitter, Index, Lines, Value
from dubito.kernels.llvm.instructions import IDENTITY, LEAKY_RELU, NODE, TANH, TILE, Pair, Step

# tanh x = x P(x²) / Q(x²) on [-8.5, 8.5], from a minimax fit; it is as exact as float32 allows.
_TANH_REACH = 8.5
_TANH_NUMERATOR = (1.0, 0.134125007, 0.00353314492, 2.1236803e-05, 1.42500356e-08)
_TANH_DENOMINATOR = (1.0, 0.467458245, 0.0260193825, 0.000334743365, 8.13715454e-07)
_LOOKUP_ROWS = 8
# Two rounds of these transpose the 4 x 4 matrix in each half of four vectors.
_INTERLEAVE = [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]
_JOIN = [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]


def forward(
    e: Emitter, step: Step, values: Value, slope: Value, before: Lines, after: Lines, rows: Index
) -> None:
    """Set after = activation(matrix @ before + bias), or add to it if there is no activation."""
    zero, slope = e.spread(0, TILE), e.spread(slope, TILE)
    activations = {
        IDENTITY: lambda z, unit, row: e.fadd(z, e.read(after.line(unit), row, TILE)),
        LEAKY_RELU: lambda z, *_: e.where(z, ">", zero, z, e.fmul(slope, z)),
        TANH: lambda z, *_: _tanh(e, z),
    }

    def bias(unit: Index) -> Value:
        value = e.read(values, e.choose(step.bias < 0, 0, step.bias) + unit)
        return e.spread(e.select(step.bias < 0, value.type(0), value), TILE)

    matrix = e.address(values, step.matrix), step.columns, 1
    for code, finish in activations.items():
        with e.if_then(step.activation.equals(code)):
            product(e, (rows, step.inputs, step.outputs), matrix, before, after, bias, finish)


def backward(
    e: Emitter,
    step: Step,
    parameters: tuple[Value, Value],  # These are their values and their gradient.
    slope: Value,
    # These are the inputs, and the gradients in this layer and the one before.
    lines: tuple[Lines, Lines, Lines],
    rows: Index,
) -> None:
    """Add to the gradient of the matrix and the bias, and propagate it to the layer before."""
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
    derivatives = {  # Each is written in terms of the activation's value.
        IDENTITY: lambda h: one,
        LEAKY_RELU: lambda h: e.where(h, ">", zero, one, slope),
        TANH: lambda h: e.multiply_add(e.fneg(h), h, one),
    }
    transposed, sizes = (e.address(values, step.matrix), 1, step.columns), (rows, step.outputs)
    for code, derivative in derivatives.items():

        def chain(z: Value, unit: Index, row: Index, derivative: Value = derivative) -> Value:
            return e.fmul(z, derivative(e.read(before.line(unit), row, TILE)))

        with e.if_then(e.and_(step.traced > 0, step.source_activation.equals(code))):
            product(e, (*sizes, step.traced), transposed, delta, earlier, lambda _: zero, chain)


def _group(e: Emitter, first: Index, size: int, count: Index) -> list[Index]:
    return [e.least(first + k, count - 1) for k in range(size)]


def product(
    e: Emitter,
    sizes: tuple[Index, Index, Index],  # These count the rows, the inputs and the outputs.
    # The matrix comes with its strides over outputs and inputs.
    matrix: tuple[Value, Index | int, Index | int],
    source: Lines,
    target: Lines,
    start: Callable[[Index], Value],
    finish: Callable[..., Value],
) -> None:
    """Multiply a matrix by `source`, in tiles whose eight vectors of sums stay in registers."""
    (rows, inputs, outputs), (weights, output_stride, input_stride) = sizes, matrix
    size = max(2, 8 * e.lanes // TILE)
    with e.loop(rows, TILE) as row, e.loop(outputs, size) as first:
        units = _group(e, first, size, outputs)
        starts = [e.address(weights, unit * output_stride) for unit in units]
        sums, tile = [start(unit) for unit in units], e.address(source.data, row)
        with e.loop(inputs, carried=sums) as k:
            values = e.read(tile, k * source.stride, TILE)
            for index, unit_weights in enumerate(starts):
                weight = e.spread(e.read(unit_weights, k * input_stride), TILE)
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
        totals = [
            e.fadd(e.total(vector), e.read(*at)) for vector, at in zip(sums, places, strict=True)
        ]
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

    return e.fdiv(e.fmul(x, polynomial(_TANH_NUMERATOR)), polynomial(_TANH_DENOMINATOR))


def build(e: Emitter, pair: Pair, values: Value, tables: Value) -> None:
    """Fill a pair's lookup tables from their parameters."""
    table, half = e.address(tables, pair.table), e.spread(0.5, 2)

    def both(index: Index | int) -> Value:
        first, second = (e.read(values, at + index) for at in pair[5::2])
        return e.insert_element(e.spread(first, 2), second, INT32(1))

    def put(node: Index | int, left: Value, rise: Value) -> None:
        e.write(e.shuffle(left, rise, range(NODE)), table, NODE * node)

    with e.if_else(pair.is_curve > 0) as (curve, category):
        with curve:
            with e.loop(pair.roots) as root:
                tilt = both(root)
                put(pair.roots + root, e.fneg(tilt), e.fadd(tilt, tilt))
            with e.loop(pair.size - pair.roots) as count:
                left, rise = _node(e, table, node := count + pair.roots)
                first = e.multiply_add(rise, half, both(node))
                put(2 * node, left, first)
                put(2 * node + 1, e.fadd(left, first), e.fsub(rise, first))
        with category, e.loop(pair.size) as level:
            put(level, both(level), e.spread(0, 2))


def unbuild(e: Emitter, pair: Pair, gradient: Value, tables: Value) -> None:
    """Propagate the gradient in the tables' leaves to their parameters."""
    table, half = e.address(tables, pair.table), e.spread(0.5, 2)

    def give(index: Index | int, both: Value) -> None:
        for lane in (1, 0):  # The first is written last, since it may be its own partner.
            e.write(e.extract_element(both, INT32(lane)), gradient, pair[5 + 2 * lane] + index)

    with e.if_else(pair.is_curve > 0) as (curve, category):
        with curve:
            with e.loop(pair.size - pair.roots) as count:
                node = pair.size - 1 - count
                (a_left, a_rise), (b_left, b_rise) = (_node(e, table, 2 * node + k) for k in (0, 1))
                first = e.fsub(e.fadd(a_rise, b_left), b_rise)
                give(node, first)
                parent = e.fadd(a_left, b_left), e.multiply_add(first, half, b_rise)
                e.write(e.shuffle(*parent, range(NODE)), table, NODE * node)
            with e.loop(pair.roots) as root:
                left, rise = _node(e, table, pair.roots + root)
                give(root, e.fsub(e.fadd(rise, rise), left))
        with category, e.loop(pair.size) as level:
            give(level, _node(e, table, level)[0])


def gather(e: Emitter, pair: Pair, tables: Value, x: Lines, lines: Lines, rows: Index) -> None:
    """Add each row's interpolated table values to the target lines."""
    leaves, places = _leaves(e, pair, tables), x.line(pair.place)
    targets = list(map(lines.line, pair[6::2]))
    with e.loop(rows, _LOOKUP_ROWS) as row:
        offsets, along = _places(e, places, row)
        nodes = [e.read(leaves, offset, NODE) for offset in offsets]
        joined = [
            e.shuffle(a, b, range(_LOOKUP_ROWS)) for a, b in zip(nodes, nodes[4:], strict=False)
        ]
        parts = _transposed(e, joined)
        for target, left, rise in zip(targets, parts, parts[2:], strict=False):
            e.add_to(e.multiply_add(along, rise, left), target, row)


def scatter(e: Emitter, pair: Pair, tables: Value, x: Lines, deltas: Lines, rows: Index) -> None:
    """Add each row's gradient to the leaf that it looked up."""
    leaves, places = _leaves(e, pair, tables), x.line(pair.place)
    targets = list(map(deltas.line, pair[6::2]))
    with e.loop(rows, _LOOKUP_ROWS) as row:
        offsets, along = _places(e, places, row)
        lefts = [e.read(target, row, _LOOKUP_ROWS) for target in targets]
        joined = _transposed(e, [*lefts, *(e.fmul(along, left) for left in lefts)])
        for k, offset in enumerate(offsets):
            half = range(k // 4 * NODE, (k // 4 + 1) * NODE)
            e.add_to(e.shuffle(joined[k % 4], joined[k % 4], half), leaves, offset)


def _node(e: Emitter, table: Value, node: Index | int) -> tuple[Value, Value]:
    return e.read(table, NODE * node, 2), e.read(table, NODE * node + 2, 2)


def _leaves(e: Emitter, pair: Pair, tables: Value) -> Value:
    return e.address(tables, pair.table + NODE * pair.size * pair.is_curve)


def _places(e: Emitter, places: Value, row: Index) -> tuple[list[Index], Value]:
    """Return each row's leaf, and the fraction of the way along that leaf at which it lies."""
    indices = e.read(places, row, _LOOKUP_ROWS)
    whole = e.sitofp(e.fptosi(indices, ir.VectorType(INT32, _LOOKUP_ROWS)), indices.type)
    leaves = (Index(e, e.fptosi(e.read(places, row + k), INT64)) for k in range(_LOOKUP_ROWS))
    return [NODE * leaf for leaf in leaves], e.fsub(indices, whole)


def _transposed(e: Emitter, vectors: list[Value]) -> list[Value]:
    first, second = (
        [e.shuffle(vectors[k], vectors[k + 1], m) for m in _INTERLEAVE] for k in (0, 2)
    )
    return [e.shuffle(a, b, mask) for a, b in zip(first, second, strict=True) for mask in _JOIN]
