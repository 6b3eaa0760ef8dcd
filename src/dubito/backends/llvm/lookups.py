"""The stage's tables: building a pair from its values, looking rows up in it, and the way back.

A curve is a binary tree of intervals, in which node n has the children 2n and 2n + 1. Its leaves
are the table. So many curves together have their roots from that node on. A category has leaves
alone.
"""

from llvmlite import ir

from dubito.backends.llvm.emitter import INT32, INT64, Emitter, Index, Lines, Value
from dubito.backends.llvm.orders import NODE, Pair

_ROWS = 8
# Two rounds of these transpose the 4 x 4 matrix in each half of four vectors.
_INTERLEAVE = [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]
_JOIN = [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]


def build(e: Emitter, pair: Pair, values: Value, tables: Value) -> None:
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
    """From the gradient in the leaves to that in the values."""
    table, half = e.address(tables, pair.table), e.spread(0.5, 2)

    def give(index: Index | int, both: Value) -> None:
        for lane in (1, 0):  # the first comes last, since it may be its own partner
            e.write(e.extract_element(both, INT32(lane)), gradient, pair[5 + 2 * lane] + index)

    with e.if_else(pair.is_curve > 0) as (curve, category):
        with curve:
            with e.loop(pair.size - pair.roots) as count:
                node = pair.size - 1 - count
                (a_left, a_rise), (b_left, b_rise) = (_node(e, table, 2 * node + k) for k in (0, 1))
                first = e.fsub(e.fadd(a_rise, b_left), b_rise)
                give(node, first)
                own = e.fadd(a_left, b_left), e.multiply_add(first, half, b_rise)
                e.write(e.shuffle(*own, range(NODE)), table, NODE * node)
            with e.loop(pair.roots) as root:
                left, rise = _node(e, table, pair.roots + root)
                give(root, e.fsub(e.fadd(rise, rise), left))
        with category, e.loop(pair.size) as level:
            give(level, _node(e, table, level)[0])


def gather(e: Emitter, pair: Pair, tables: Value, x: Lines, lines: Lines, rows: Index) -> None:
    leaves, places = _leaves(e, pair, tables), x.line(pair.place)
    targets = list(map(lines.line, pair[6::2]))
    with e.loop(rows, _ROWS) as row:
        offsets, along = _places(e, places, row)
        nodes = [e.read(leaves, offset, NODE) for offset in offsets]
        joined = [e.shuffle(a, b, range(_ROWS)) for a, b in zip(nodes, nodes[4:], strict=False)]
        parts = _transposed(e, joined)
        for target, left, rise in zip(targets, parts, parts[2:], strict=False):
            e.add_to(e.multiply_add(along, rise, left), target, row)


def scatter(e: Emitter, pair: Pair, tables: Value, x: Lines, deltas: Lines, rows: Index) -> None:
    leaves, places = _leaves(e, pair, tables), x.line(pair.place)
    targets = list(map(deltas.line, pair[6::2]))
    with e.loop(rows, _ROWS) as row:
        offsets, along = _places(e, places, row)
        lefts = [e.read(target, row, _ROWS) for target in targets]
        joined = _transposed(e, [*lefts, *(e.fmul(along, own) for own in lefts)])
        for k, offset in enumerate(offsets):
            half = range(k // 4 * NODE, (k // 4 + 1) * NODE)
            e.add_to(e.shuffle(joined[k % 4], joined[k % 4], half), leaves, offset)


def _node(e: Emitter, table: Value, node: Index | int) -> tuple[Value, Value]:
    return e.read(table, NODE * node, 2), e.read(table, NODE * node + 2, 2)


def _leaves(e: Emitter, pair: Pair, tables: Value) -> Value:
    return e.address(tables, pair.table + NODE * pair.size * pair.is_curve)


def _places(e: Emitter, places: Value, row: Index) -> tuple[list[Index], Value]:
    """Each row's leaf, and how far along it the rows lie."""
    found = e.read(places, row, _ROWS)
    whole = e.sitofp(e.fptosi(found, ir.VectorType(INT32, _ROWS)), found.type)
    leaves = (Index(e, e.fptosi(e.read(places, row + k), INT64)) for k in range(_ROWS))
    return [NODE * leaf for leaf in leaves], e.fsub(found, whole)


def _transposed(e: Emitter, vectors: list[Value]) -> list[Value]:
    first, second = (
        [e.shuffle(vectors[k], vectors[k + 1], m) for m in _INTERLEAVE] for k in (0, 2)
    )
    return [e.shuffle(a, b, mask) for a, b in zip(first, second, strict=True) for mask in _JOIN]
