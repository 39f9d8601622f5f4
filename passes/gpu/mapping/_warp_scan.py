"""A running total by a warp, whose threads take neighbouring elements."""

from __future__ import annotations

from jitcore.ir.combiners import COMBINERS
from jitcore.ir.graph import Op
from jitcore.ir.ops import gpu
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import ONE, Value, Var
from jitcore.passes.analysis.loops import backward_slice, counter
from jitcore.passes.gpu.mapping._launches import rounded_up


def increment(loop: Op) -> tuple[str, Value] | None:
    """The combiner and the item, where each iteration combines the one carried value with something of its own."""
    total, following = loop.body.args[1], loop.body.yields[0]
    if total.type is I64 and (parts := following.split(total)) and parts[0] == ONE:
        name, item = "add", parts[1]
    elif isinstance(following, Var) and (step := following.owner) and step.kind.name in COMBINERS:
        name, item = step.kind.name, step.operands[step.operands[0] is total]
        if total not in step.operands or total.scalar.name == "f16":
            return None
    else:
        return None
    used = [x for op in backward_slice(loop.body, item.variables()) for x in op.uses()]
    return None if total in (*item.variables(), *used) else (name, item)


def is_scan(op: Op) -> bool:
    """The attribute says that the iterations of a `for` depend on each other through their `increment` alone."""
    return "scan" in op.attrs and len(op.results) == 1 and increment(op) is not None


def item_at(rewriter: Rewriter, loop: Op, item: Value, position: Value) -> Value:
    rewriter.mapping[counter(loop)] = position
    rewriter.rewrite(backward_slice(loop.body, item.variables()))
    return rewriter.value(item)


def scan_by_warp(parent: Rewriter, loop: Op, lane: Value) -> Value:
    b, copier, found = parent.b, parent.fork(), increment(loop)
    assert found is not None
    (name, item), (start, stop, initial) = found, parent.values(loop.operands)
    (identity,) = COMBINERS[name].identity(initial.scalar)

    def one_round(k: Value, carried: Value) -> list[Value]:
        def run() -> None:
            copier.inline(loop.body, [position, b.apply(name, carried, before)])

        position = start + k * gpu.WARP + lane
        is_inside, before = b.apply("less", position, stop), identity
        (total,) = b.branch(is_inside, lambda: [item_at(copier, loop, item, position)], lambda: [identity])
        # After each step, `total` is that of an aligned group of twice the distance, and `before` its part below us.
        for distance in (1 << bit for bit in range(gpu.WARP.bit_length() - 1)):
            other = b.emit(gpu.SHUFFLE, [total], [total.type], distance=distance, width=gpu.WARP).result
            is_upper = b.apply("not_equal", b.apply("bitwise_and", lane, distance), 0)
            before, total = b.select(is_upper, b.apply(name, other, before), before), b.apply(name, total, other)
        b.branch(is_inside, run)
        return [b.apply(name, carried, total)]

    return b.serial(0, rounded_up(b, b.apply("maximum", stop - start, 0), gpu.WARP), one_round, [initial])[0]
