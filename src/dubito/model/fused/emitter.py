"""Loops, vectors and arrays, written out as LLVM's intermediate code."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir

Value: TypeAlias = Any
FLOAT, INT32, INT64, POINTER = ir.FloatType(), ir.IntType(32), ir.IntType(64), ir.PointerType()


@dataclass(frozen=True)
class Buffer:
    """A row-major float32 array, or a vector, as the compiled code sees it."""

    data: Value
    dimensions: Value


class Emitter(ir.IRBuilder):  # type: ignore[misc]
    """Integers are 64 bits wide. A Python number stands for a constant wherever one fits."""

    def index(self, value: Value) -> Value:
        return INT64(value) if isinstance(value, int) else value

    def field(self, base: Value, offset: int, kind: ir.Type = POINTER) -> Value:
        """Read the member of a C struct that lies `offset` bytes in."""
        return self.load(self.address(base, offset, ir.IntType(8)), typ=kind)

    def address(self, base: Value, offset: Value, kind: ir.Type = FLOAT) -> Value:
        return self.gep(base, [self.index(offset)], source_etype=kind)

    def extent(self, buffer: Buffer, axis: int) -> Value:
        return self.field(buffer.dimensions, 8 * axis, INT64)

    def row(self, base: Value, number: Value, stride: Value) -> Value:
        return self.address(base, self.mul(self.index(number), self.index(stride)))

    def read(self, base: Value, offset: Value, lanes: int = 1) -> Value:
        kind = FLOAT if lanes == 1 else ir.VectorType(FLOAT, lanes)
        return self.load(self.address(base, offset), typ=kind, align=4)

    def write(self, value: Value, base: Value, offset: Value) -> None:
        self.store(value, self.address(base, offset), align=4)

    def clear(self, base: Value, count: Value) -> None:
        memset = self.module.declare_intrinsic("llvm.memset", [POINTER, INT64])
        self.call(memset, [base, ir.IntType(8)(0), self.mul(count, INT64(4)), ir.IntType(1)(0)])

    def spread(self, scalar: Value, lanes: int) -> Value:
        kind = ir.VectorType(FLOAT, lanes)
        if isinstance(scalar, int | float):
            return kind([float(scalar)] * lanes)
        first = self.insert_element(kind(ir.Undefined), scalar, INT32(0))
        return self.shuffle_vector(first, first, ir.VectorType(INT32, lanes)(None))

    def least(self, a: Value, b: Value) -> Value:
        return self.select(self.icmp_signed("<", a, b), a, b)

    def where(self, a: Value, relation: str, b: Value, then: Value, otherwise: Value) -> Value:
        return self.select(self.fcmp_ordered(relation, a, b), then, otherwise)

    def multiply_add(self, a: Value, b: Value, c: Value) -> Value:
        return self._intrinsic("fmuladd", a.type, [a, b, c])

    def unary(self, name: str, vector: Value) -> Value:
        return self._intrinsic(name, vector.type, [vector])

    def total(self, vector: Value) -> Value:
        return self._intrinsic("vector.reduce.fadd", FLOAT, [FLOAT(-0.0), vector], ("reassoc",))

    def _intrinsic(self, name: str, kind: ir.Type, values: list[Value], flags: Any = ()) -> Value:
        name = f"llvm.{name}.v{values[-1].type.count}f32"
        signature = ir.FunctionType(kind, [value.type for value in values])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.call(function, values, fastmath=flags)

    @contextmanager
    def loop(
        self, stop: Value, step: int = 1, carried: list[Value] | None = None
    ) -> Iterator[Value]:
        """Count from 0 to `stop`, which must be positive.

        The body reads and replaces the items of `carried`, which keep their last values after it.
        """
        carried = [] if carried is None else carried
        before, body = self.block, self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        first = [INT64(0), *carried]
        current = [self.phi(value.type) for value in first]
        carried[:] = current[1:]
        yield current[0]
        following = self.add(current[0], INT64(step))
        for phi, start, end in zip(current, first, [following, *carried], strict=True):
            phi.add_incoming(start, before)
            phi.add_incoming(end, self.block)
        after = self.append_basic_block()
        self.cbranch(self.icmp_signed("<", following, stop), body, after)
        self.position_at_end(after)
