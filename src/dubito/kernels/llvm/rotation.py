"""Rotate blocks of a vector from both sides, as a Kronecker-factored metric needs at each step."""

from dubito.kernels.llvm import steps
from dubito.kernels.llvm.emitter import Buffer, Emitter, Lines
from dubito.kernels.llvm.instructions import TILE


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
