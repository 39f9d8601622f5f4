"""What every lowering of a routine works with."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from jitcore.ir import ops
from jitcore.ir.builder import Body, Builder
from jitcore.ir.graph import Op
from jitcore.ir.ops.routines import CALL_ATTRIBUTES
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.terms import Term
from jitcore.ir.types import I64, ArrayType, ScalarType, scalar_type
from jitcore.ir.values import Const, Value, Var, as_value, dense
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

U64, I32 = scalar_type("uint64"), scalar_type("int32")
BLOCK_THREADS = 256

Results = Callable[[], Sequence[Value]]
# Builds an array of constants once for each key, outside all loops.
Tables = Callable[[Hashable, Callable[[Builder], Value]], Value]


class Lowering:
    """`op` is of the old function, and `arrays` are its operands in the new one. One in a loop `is_repeated`."""

    def __init__(
        self, rewriter: Rewriter, op: Op, usage: Usage, options: Options, on_gpu: bool, table: Tables, is_repeated: bool
    ) -> None:
        self.rewriter, self.b, self.op = rewriter, rewriter.b, op
        self.usage, self.options, self.on_gpu = usage, options, on_gpu
        self.table, self.is_repeated = table, is_repeated
        self.arrays = rewriter.values(ops.Routine.arrays(op))

    def result_type(self) -> ArrayType:
        return self.op.result.array.map(self.rewriter.value)

    def library(self) -> Sequence[Value]:
        """The call itself."""
        attrs = {key: self.op.attrs[key] for key in CALL_ATTRIBUTES if key in self.op.attrs}
        call = self.b.create(ops.CALL, self.rewriter.values(self.op.operands), **attrs)
        call.results = self.rewriter.define(self.op.results, call)
        return self.b.append(call).results

    def either(self, condition: Value, own: Results, other: Results | None = None) -> Sequence[Value]:
        """The results of `own` where the condition holds, and otherwise those of `other`, or the library's."""
        other = other or self.library
        if isinstance(condition := self.b.decide(condition), Const):
            return own() if condition.value else other()
        return self.rewriter.if_else(condition, (own, other), self.op.results)

    # Short words for the builder

    def term(self, value: Value | int) -> Term:
        return Term(self.b, as_value(value))

    def load(self, array: Value, *index: Term | Value | int) -> Term:
        return Term(self.b, self.b.load(array, map(_plain, index)))

    def store(self, x: Term | Value, array: Value, *index: Term | Value | int) -> None:
        self.b.store(_plain(x), array, map(_plain, index))

    def alloc(self, element: ScalarType, *shape: Term | Value | int) -> Var:
        return self.b.alloc(dense(element, [*map(_plain, shape)]))

    def power_of_two(self, exponent: Term) -> Value:
        """Its range is declared, so that it can be an extent."""
        return self.b.pure(ops.UFUNCS["left_shift"], as_value(1), exponent.value, declared=(1, 2**48))

    def bits_for(self, count: Term | Value) -> Term:
        """The least exponent for which a power of two is not below the count."""
        return (self.term(_plain(count)) - 1).maximum(0).cast(U64).bit_length().cast(I64)

    def seldom(self, extents: Sequence[Value], body: Body, initial: Sequence[Value] = ()) -> Sequence[Value]:
        """A nest that is not worth the time to schedule."""
        results = self.b.serial_nest(extents, body, initial)
        for op in self.b.region.ops[-1].walk():
            if op.kind is ops.FOR:
                op.attrs["checked"] = True
        return results

    def stages(self, start: int, stop: Value, body: Body, initial: Sequence[Value] = ()) -> None:
        """A loop over passes through the data. On a GPU each is a launch."""
        self.b.serial(start, stop, body, initial)
        if self.on_gpu:
            self.b.region.ops[-1].attrs["stages"] = True

    def in_threads(self, count: Value, width: Value, body: Callable[[Term, Value], None]) -> None:
        """A nest of two loops as one, so that a GPU has a thread for each point, whichever of the two is short."""

        def point(i: Value) -> None:
            body(self.term(i).floor_divide(width), self.term(i).remainder(width).value)

        self.b.forall(0, count * width, point)

    def in_blocks(self, count: Value, body: Body) -> None:
        """On a GPU, a block for each iteration. Its threads share the loops inside, and the scratch."""
        self.b.forall(0, count, body)
        self.b.region.ops[-1].attrs["wants"] = BLOCK_THREADS

    def unravel(self, position: Value, extents: Sequence[Value]) -> list[Value]:
        """The indices of a position in a box."""
        index = list[Value]()
        for extent in extents[:0:-1]:
            index.insert(0, self.b.apply("remainder", position, extent))
            position = self.b.apply("floor_divide", position, extent)
        return [position, *index][: len(extents)]

    def across(self, count: Value, element: ScalarType, body: Body) -> None:
        """A loop whose body needs all the vector registers, so it is to run one register's worth at a time."""
        self.b.forall(0, count, body)
        lanes = self.options.machine.vector_bits // (8 * element.dtype.itemsize)
        self.b.region.ops[-1].attrs["wants"] = min(lanes, 16)


def _plain(x: Term | Value | int) -> Value:
    return x.value if isinstance(x, Term) else as_value(x)


def key_type(element: ScalarType) -> ScalarType:
    return I64 if element.dtype.itemsize == 8 else I32


def ordered_key(x: Term) -> Term:
    """A signed integer of 32 or 64 bits that sorts as the number does in NumPy: zeros alike, and every NaN last."""
    signed = key_type(x.type)
    bits = 8 * signed.dtype.itemsize
    if x.type.kind != "f":
        flips = x.type.kind == "u" and x.type.dtype.itemsize * 8 == bits
        return x.cast(signed).bitwise_xor(-(2 ** (bits - 1))) if flips else x.cast(signed)
    size = x.cast(scalar_type(f"f{bits // 8}")).absolute().bitcast(signed)
    return x.isnan().select(2 ** (bits - 1) - 1, (x < 0).select(-size, size))
