"""What all the ways of mapping a nest to threads are built from: launches, and the points of a nest."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op
from jitcore.ir.ops import gpu
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64, ArrayType
from jitcore.ir.values import ZERO, Value, Var, as_value, dense, is_multiple, product
from jitcore.passes.analysis.loops import counter, trip_count

BLOCK = 256  # threads, unless one group needs more
MAX_BLOCKS = 2**31 - 1

Point = dict[Var, Value]  # a value for each counter of a nest


def launch(
    b: Builder, blocks: Value, threads: Value | int, body: Callable[[Value, Value], object], layout: str
) -> None:
    """`body` takes the numbers of the block and the thread. `layout` tells the user how the work is spread."""
    most = interval(threads := as_value(threads))[1]
    op = b.create(gpu.LAUNCH, [blocks, *[threads] * bool(threads.variables())], threads=most, layout=layout)
    region = b.add_region(op, [I64, I64])
    block, thread = region.args
    block.declared, thread.declared = (0, max(min(interval(blocks)[1], MAX_BLOCKS) - 1, 0)), (0, most - 1)
    with b.inside(region):
        body(block, thread)
    b.append(op)


def shared(b: Builder, type: ArrayType) -> Value:
    return b.emit(gpu.SHARED, (), [type], stack=True).result


def quotient(b: Builder, x: Value, divisor: Value | int) -> Value:
    divisor = as_value(divisor)
    most = min(max(interval(x)[1], 0), 2**62) // max(interval(divisor)[0], 1)
    return b.pure(gpu.QUOTIENT, x, divisor, declared=(0, most))


def rounded_up(b: Builder, x: Value, divisor: Value | int) -> Value:
    return quotient(b, x + divisor - 1, divisor)


def unravel(b: Builder, position: Value, extents: Sequence[Value]) -> list[Value]:
    """The indices of a position in a box. In the address of a dense array the quotients cancel, and so cost nothing."""
    indices = []
    for extent in extents[:0:-1]:
        outer = quotient(b, position, extent)
        indices.append(position - outer * extent)
        position = outer
    return [position, *indices[::-1]]


def power_of_two_from(n: int) -> int:
    return 1 << max(n - 1, 0).bit_length()


def count_of(loops: Sequence[Op]) -> Value:
    """The points of a rectangular nest, unless it has none."""
    return product(map(trip_count, loops))


class Space:
    """The points of a rectangular nest, numbered with the innermost loop fastest."""

    def __init__(self, rewriter: Rewriter, loops: Sequence[Op]) -> None:
        self.rewriter, self.b, self.counters = rewriter, rewriter.b, [counter(loop) for loop in loops]
        self.starts = rewriter.values(loop.operands[0] for loop in loops)
        self.extents = [self.b.apply("maximum", n, 0) for n in rewriter.values(map(trip_count, loops))]
        self.count = product(self.extents)

    def at(self, offsets: Sequence[Value]) -> Point:
        return {i: start + offset for i, start, offset in zip(self.counters, self.starts, offsets, strict=True)}

    def offsets(self) -> list[Value]:
        """Those of the point at which the rewriter stands."""
        return [self.rewriter.value(i) - start for i, start in zip(self.counters, self.starts, strict=True)]

    def point(self, position: Value) -> Point:
        return self.at(unravel(self.b, position, self.extents))

    def position(self, offsets: Sequence[Value]) -> Value:
        return sum((offset * product(self.extents[axis + 1 :]) for axis, offset in enumerate(offsets)), ZERO)

    def nest(self, body: Callable[..., Sequence[Value] | None], combine: Sequence[str] = ()) -> Sequence[Value]:
        """Build loops over the points. `body` gets the offsets of one, at which the rewriter then stands."""

        def enter(*offsets: Value) -> Sequence[Value] | None:
            self.rewriter.mapping |= self.at(offsets)
            return body(*offsets)

        return self.b.nest(self.extents, enter, combine)

    def tabulate(self, models: Sequence[Value], compute: Callable[[], Sequence[Value]]) -> list[Value]:
        """An array for each model, of its type, which holds what `compute` gives at each point."""
        tables: list[Value] = [self.b.alloc(dense(model.scalar, self.extents)) for model in models]

        def fill(*offsets: Value) -> None:
            for value, table in zip(compute(), tables, strict=True):
                self.b.store(value, table, offsets)

        self.nest(fill)
        return tables

    def pack(self, number: Value, width: int) -> list[Point]:
        """The points from `number * width` on. They share their divisions unless they may straddle two rows."""
        *outer, inner = self.extents
        if not is_multiple(inner, width):
            return [self.point(number * width + k) for k in range(width)]
        *slow, fast = unravel(self.b, number, [*outer, quotient(self.b, inner, width)])
        return [self.at([*slow, fast * width + k]) for k in range(width)]
