"""Checkpointing: a long loop is cut into stretches, so that its tape grows as the square root of its length.

The loop over the stretches records the whole state at the start of each. On the way back each stretch is replayed in
turn, and only then records its own iterations. So it costs one more run of the loop.
"""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.autodiff import buffers
from jitcore.autodiff.activity import Activity
from jitcore.ir import ops
from jitcore.ir.graph import Op, Region
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import F64, I64
from jitcore.ir.values import ZERO, Value, Var, const, product

# A loop is left whole if it is known to record no more elements than these: in one iteration, or in all.
SMALL_RECORD, SMALL_TAPE = 2**12, 2**22


def _overwritten(region: Region, buffer: Var) -> Value:
    """How many elements of the buffer one run of the region writes, at most."""
    total = ZERO
    for op in region.ops:
        if buffer in buffers.written(op):
            each = sum((_overwritten(inner, buffer) for inner in op.regions), ZERO)
            if op.kind not in (ops.FOR, ops.IF):
                each = const(1) if op.kind in (ops.STORE, ops.ASSIGN) else product(buffer.array.shape)
            total += each * product(count for _, count in op.kind.trip_counts(op))
    return total


def with_checkpoints(region: Region) -> Region:
    """Cuts the outermost loops of a normalized region."""
    loops = [op for op in region.ops if op.kind is ops.FOR]
    active = filter(Activity(region).affects, loops) if loops else ()
    return buffers.rewritten(region, _Cutter(dict.fromkeys(active)))


class _Cutter(Replacer[None]):
    def replace(self, op: Op, plan: None) -> Sequence[Value]:
        b, local = self.b, buffers.local_to(op)
        carried = [x for x in ops.FOR.carried(op) if buffers.is_array(x)]
        # An array whose shape changes, such as a growing list, is taken to be as long as the loop.
        count = op.operands[1] - op.operands[0]
        sizes = (product(x.array.shape) if local.isdisjoint(x.type.variables) else count for x in carried)
        state = record = sum(sizes, ZERO)
        for buffer in buffers.written(op):
            size, part = product(buffer.array.shape), _overwritten(op.body, buffer)
            state, record = state + size, record + (part if local.isdisjoint(part.variables()) else size)
        trips, state, record = self.values([count, state, record])
        if b.facts.at_most(record, const(SMALL_RECORD)) or b.facts.at_most(record * trips, const(SMALL_TAPE)):
            return self.copy(op)
        # The two tapes hold `state * trips / length` and `record * length` elements, whose sum is least here.
        n, whole, each = (b.cast(b.apply("maximum", x, 1), F64) for x in (trips, state, record))
        length = b.cast(b.apply("sqrt", b.apply("multiply", n, b.apply("divide", whole, each))), I64)
        return self._in_stretches(op, b.clamp(length, 1, 2**40))

    def _in_stretches(self, op: Op, length: Value) -> Sequence[Value]:
        b, (start, stop, *initial) = self.b, self.values(op.operands)
        outer = b.create(ops.FOR, [ZERO, b.ceil_divide(b.apply("maximum", stop - start, 0), length), *initial])
        b.add_region(outer, [I64]).args += self.define(ops.FOR.carried(op), outer)

        def stretch(k: Value, *state: Value) -> Sequence[Value]:
            first = start + k * length
            return self.copy(op, [first, b.apply("minimum", first + length, stop), *state])

        b.fill(outer, outer.body, stretch)
        outer.results = self.define(op.results, outer)
        return b.append(outer).results
