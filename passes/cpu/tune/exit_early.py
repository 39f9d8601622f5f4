"""`any`, `all`, `argmax` and `argmin` of booleans stop soon after the element that decides them, as NumPy's do."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import Effects
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import BOOL
from jitcore.ir.values import FALSE, ZERO, Value, dense, dot, product
from jitcore.passes.analysis.loops import chain, counter, trip_count
from jitcore.passes.options import Options

_TESTS = {"logical_or": "logical_or", "argmax": "logical_or", "logical_and": "logical_and", "argmin": "logical_and"}
_WORK_PER_ELEMENT = 100  # the first block has the thread threshold over this many elements, 4000


def exit_early(function: Function, options: Options) -> Function:
    """Blocks that double in length are tested in turn, so the long ones still get threads.

    For a position, the search starts again inside a long block that has it, and only a short one tracks indices.
    """
    block = 1 + options.thread_threshold // _WORK_PER_ELEMENT
    nests = (op for kernel in function.body.walk() if kernel.kind is ops.KERNEL for op in kernel.body.ops)
    return _Searcher({op: block for op in nests if _is_long_search(op, block)}).run(function)


def _is_long_search(op: Op, block: int) -> bool:
    names = op.attrs.get("combine", ())
    if len(names) != 1 or names[0] not in _TESTS or op.results[0].type is not BOOL:
        return False
    loops = chain(op)
    extents = [trip_count(loop) for loop in loops]
    if ops.effects_of(op) > Effects.READS or any(loop.operands[0] != ZERO for loop in loops):
        return False
    # The first block with a hit has the first position only if the loops go through the positions in order.
    in_order = dot([counter(loop) for loop in loops], dense(BOOL, extents).strides)
    return interval(product(extents))[1] > 4 * block and loops[-1].body.yields[1:] in ([], [in_order])


class _Searcher(Replacer[int]):
    def replace(self, op: Op, block: int) -> Sequence[Value]:
        b, loops, test = self.b, chain(op), _TESTS[op.attrs["combine"][0]]
        count, *row = self.values(map(trip_count, loops))
        shortest = b.ceil_divide(ZERO + block, b.apply("maximum", product(row), 1))
        wants_position = len(op.results) > 1

        def rows(first: Value, length: Value) -> Value:
            return b.clamp(count - first, 0, length)

        def step(first: Value, length: Value, _: Value) -> list[Value]:
            def element(i: Value, *rest: Value) -> list[Value]:
                self.bind(map(counter, loops[:-1]), [first + i, *rest][:-1])
                return self.inline(loops[-1].body, [first + i, *rest][-1:])[:1]

            (answer,) = b.nest([rows(first, length), *row], element, [test])
            hit = answer if test == "logical_or" else b.apply("logical_not", answer)
            narrows = b.apply("greater", length, shortest) if wants_position else FALSE
            again = b.select(hit, narrows, b.apply("less", first + length, count))
            return [b.select(hit, first, first + length), b.select(hit, shortest, 2 * length), answer, again]

        first, length, answer = b.loop([ZERO, shortest, FALSE], step)
        return self.copy(op, [first, first + rows(first, length)]) if wants_position else [answer]
