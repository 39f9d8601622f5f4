"""Stores at indices that come from data, and which of them only combine an element with a value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import buffer_of
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op, producer
from jitcore.ir.ops import gpu
from jitcore.ir.values import Value, Var, product
from jitcore.passes.analysis.dependence import written_by
from jitcore.passes.analysis.loops import counter, defined_in, is_counted, is_free_of, regions_of

SMALL_TABLE = 1 << 16  # elements, which stay in a core's cache


@dataclass(frozen=True)
class Write:
    """A store of `value`, or of the old element combined with `value`."""

    value: Value
    combine: str | None = None
    negated: bool = False
    load: Op | None = None

    @property
    def rounds(self) -> bool:
        """Whether the result depends on the order of the writes, although they all count."""
        return self.combine == "add" and self.value.scalar.kind == "f"


def stores_indirectly(loop: Op) -> bool:
    computed = defined_in(loop) - {counter(op) for op in loop.walk() if is_counted(op)}
    return any(not is_free_of(i, computed) for op in loop.walk() if op.kind is ops.STORE for i in op.operands[2:])


def scatters_widely(loop: Op) -> bool:
    """Whether it stores indirectly, and may write to an array that is too large for each thread to have a copy."""
    sizes = (product(op.operands[1].array.shape) for op in loop.walk() if op.kind is ops.STORE)
    return stores_indirectly(loop) and any(interval(size)[1] > SMALL_TABLE for size in sizes)


def writes_to(loop: Op, targets: set[Value]) -> dict[Op, Write]:
    """What each of the loop's stores to these arrays does."""
    uses = Counter(variable for op in loop.walk() for variable in op.uses())
    return {
        op: _as_write(op, region.ops[:position], uses)
        for region in regions_of(loop.body)
        for position, op in enumerate(region.ops)
        if op.kind is ops.STORE and op.operands[1] in targets
    }


def _as_write(store: Op, before: Sequence[Op], uses: Counter[Var]) -> Write:
    value, *place = store.operands
    update, type = value.owner if isinstance(value, Var) else None, value.scalar
    if update is None or not isinstance(update.kind, ops.Ufunc) or uses[update.result] != 1:
        return Write(value)
    negated = update.kind.name == "subtract"
    combine = "add" if negated else update.kind.name
    if combine in gpu.ATOMIC_COMBINERS and (type.kind in "iu" or type.name in ("f32", "f64")):
        current = list(takewhile(lambda op: buffer_of(place[0]) not in written_by([op]), reversed(before)))
        for old, item in (update.operands, update.operands[::-1])[: 2 - negated]:
            load = producer(old, ops.LOAD)
            if load and load in current and load.operands == place and uses[load.result] == 1:
                return Write(item, combine, negated, load)
    return Write(value)
