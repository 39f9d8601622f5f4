"""Keeps threads from reading far past the element that decides `any`, `all`, or `argmax` or `argmin` of booleans."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import ZERO, Value, const, product
from jitcore.passes.analysis.loops import chain, counter, trip_count
from jitcore.passes.analysis.searches import decisive_item
from jitcore.passes.options import Options

_WORK_PER_ELEMENT = 100  # divides the thread threshold to give the length of the first block


def exit_early(function: Function, options: Options) -> Function:
    """Turn each long search into a serial loop over blocks that double in length, which stops after a block with a hit.

    Only the long blocks get threads. Within a block, or a thread's part of one, the backend stops at the first hit.
    """
    block = 1 + options.thread_threshold // _WORK_PER_ELEMENT
    nests = (op for kernel in function.body.walk() if kernel.kind is ops.KERNEL for op in kernel.body.ops)
    return _Searcher({op: block for op in nests if _is_long_search(op, block)}).run(function)


def _is_long_search(op: Op, block: int) -> bool:
    if decisive_item(op) is None or any(loop.operands[0] != ZERO for loop in chain(op)):
        return False
    return interval(product(map(trip_count, chain(op))))[1] > 4 * block


class _Searcher(Replacer[int]):
    def replace(self, op: Op, block: int) -> Sequence[Value]:
        b, loops, decisive = self.b, chain(op), decisive_item(op)
        count, *row = self.values(map(trip_count, loops))

        def step(first: Value, length: Value, *_: Value) -> list[Value]:
            def element(i: Value, *rest: Value) -> list[Value]:
                self.bind(map(counter, loops[:-1]), [first + i, *rest][:-1])
                return self.inline(loops[-1].body, [first + i, *rest][-1:])

            found = b.nest([b.clamp(count - first, 0, length), *row], element, op.attrs["combine"])
            missed = b.apply("logical_not", found[0]) if decisive else found[0]
            return [first + length, 2 * length, *found, b.all([missed, b.apply("less", first + length, count)])]

        shortest = b.ceil_divide(const(block), b.apply("maximum", product(row), 1))
        return b.loop([ZERO, shortest, *ops.FORALL.identities(op)], step)[2:]
