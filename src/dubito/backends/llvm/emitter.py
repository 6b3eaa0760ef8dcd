"""Loops, vectors and arrays, written out as LLVM's intermediate code."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir

Value: TypeAlias = Any
FLOAT, INT32, INT64, POINTER = ir.FloatType(), ir.IntType(32), ir.IntType(64), ir.PointerType()


@dataclass(frozen=True)
class Buffer:
    """An array that XLA hands over."""

    data: Value
    dimensions: Value


@dataclass(frozen=True, eq=False)
class Index:
    """An integer of 64 bits, known only as the code runs. Its operators write instructions."""

    e: "Emitter"
    value: Value

    def __add__(self, other: "Index | int") -> "Index":
        return Index(self.e, self.e.add(self.value, self.e.index(other)))

    def __sub__(self, other: "Index | int") -> "Index":
        return Index(self.e, self.e.sub(self.value, self.e.index(other)))

    def __mul__(self, other: "Index | int") -> "Index":
        return Index(self.e, self.e.mul(self.value, self.e.index(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __lt__(self, other: "Index | int") -> Value:
        return self.e.icmp_signed("<", self.value, self.e.index(other))

    def __gt__(self, other: "Index | int") -> Value:
        return self.e.icmp_signed(">", self.value, self.e.index(other))

    def equals(self, other: int) -> Value:
        return self.e.icmp_signed("==", self.value, INT64(other))


@dataclass(frozen=True)
class Lines:
    """A matrix of floats, with a line for each unit or feature, and a column for each row."""

    e: "Emitter"
    data: Value
    stride: Index

    def line(self, number: Index | int) -> Value:
        return self.e.address(self.data, self.stride * number)

    def from_line(self, number: Index) -> "Lines":
        return Lines(self.e, self.line(number), self.stride)


class Emitter(ir.IRBuilder):  # type: ignore[misc]
    """A Python number stands for a constant wherever one fits."""

    def __init__(self, block: Any = None, lanes: int = 1) -> None:
        super().__init__(block)
        self.lanes = lanes  # floats in a vector register

    def index(self, value: Value) -> Value:
        return INT64(value) if isinstance(value, int) else getattr(value, "value", value)

    def integer(self, base: Value, offset: Index | int) -> Index:
        """Read one of an array of 32 bits each."""
        return Index(self, self.sext(self.load(self.address(base, offset), typ=INT32), INT64))

    def field(self, base: Value, offset: int, kind: ir.Type = POINTER) -> Value:
        """Read the member of a C struct that lies `offset` bytes in."""
        return self.load(self.address(base, offset, ir.IntType(8)), typ=kind)

    def address(self, base: Value, offset: Value, kind: ir.Type = FLOAT) -> Value:
        return self.gep(base, [self.index(offset)], source_etype=kind)

    def extent(self, buffer: Buffer, axis: int) -> Index:
        return Index(self, self.field(buffer.dimensions, 8 * axis, INT64))

    def read(self, base: Value, offset: Value, lanes: int = 1) -> Value:
        kind = FLOAT if lanes == 1 else ir.VectorType(FLOAT, lanes)
        return self.load(self.address(base, offset), typ=kind, align=4)

    def write(self, value: Value, base: Value, offset: Value) -> None:
        self.store(value, self.address(base, offset), align=4)

    def add_to(self, value: Value, base: Value, offset: Value) -> None:
        old = self.read(base, offset, getattr(value.type, "count", 1))
        self.write(self.fadd(old, value), base, offset)

    def clear(self, base: Value, count: Index) -> None:
        memset = self.module.declare_intrinsic("llvm.memset", [POINTER, INT64])
        self.call(memset, [base, ir.IntType(8)(0), (4 * count).value, ir.IntType(1)(0)])

    def spread(self, scalar: Value, lanes: int) -> Value:
        if isinstance(scalar, int | float):
            return ir.VectorType(FLOAT, lanes)([float(scalar)] * lanes)
        empty = ir.VectorType(scalar.type, lanes)(ir.Undefined)
        first = self.insert_element(empty, scalar, INT32(0))
        return self.shuffle_vector(first, first, ir.VectorType(INT32, lanes)(None))

    def shuffle(self, a: Value, b: Value, lanes: Sequence[int]) -> Value:
        return self.shuffle_vector(a, b, ir.VectorType(INT32, len(lanes))(list(lanes)))

    def choose(self, condition: Value, then: Index | int, otherwise: Index) -> Index:
        return Index(self, self.select(condition, self.index(then), otherwise.value))

    def least(self, a: Index, b: Index) -> Index:
        return self.choose(a < b, a, b)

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
    def each(self, stop: Index) -> Iterator[Index]:
        """Count from 0 to `stop`, which may be 0."""
        with self.if_then(stop > 0), self.loop(stop) as count:
            yield count

    @contextmanager
    def loop(
        self, stop: Index, step: Index | int = 1, carried: list[Value] | None = None
    ) -> Iterator[Index]:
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
        yield Index(self, current[0])
        following = self.add(current[0], self.index(step))
        for phi, start, end in zip(current, first, [following, *carried], strict=True):
            phi.add_incoming(start, before)
            phi.add_incoming(end, self.block)
        after = self.append_basic_block()
        self.cbranch(self.icmp_signed("<", following, stop.value), body, after)
        self.position_at_end(after)
