"""Arrays whose rows can be made only in order, as those of a random draw are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jitcore.ir.analysis.aliasing import Alias
from jitcore.ir.graph import Op
from jitcore.ir.ops.base import Effects, OpKind
from jitcore.ir.types import I64

if TYPE_CHECKING:
    from jitcore.ir.interpreter import Machine

SLAB = 1 << 20  # elements: 16 threads are much slower with fewer, and more would leave the caches
GPU_SLAB = 1 << 27  # there the host waits for each slab, and NumPy draws its last few numbers


class Stream(OpKind):
    """A new array. Its first region takes a number of rows, and yields a new array of that many: the next ones.

    So it may run once for all the rows, or once for each slab of them. If no row will be read, the second region may
    run instead, which has the same effects in little code. With operands `low, high`, every element is an integer in
    `range(low, high)`.
    """

    effects = Effects.NONE
    alias = Alias.FRESH

    def verify(self, op: Op) -> str | None:
        if len(op.regions) != 2 or op.regions[1].args or op.regions[1].yields:
            return "needs a second region, which takes and yields nothing"
        (rows,), (slab,), whole = op.body.args, op.body.yields, op.result.array
        fits = rows.type is I64 and slab.array.element is whole.element and slab.array.rank == whole.rank
        return None if fits else "must yield rows of its result"

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return machine.run(op.body, [machine.get(op.result.array.shape[0])])


STREAM = Stream("stream")
