"""Keeps in a register the element that one iteration stores and the next one loads."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value
from jitcore.passes.analysis.dependence import conflicts, disjoint, distinct_accesses, provably_in_range
from jitcore.passes.analysis.loops import counter, defined_in, has_loops, is_free_of
from jitcore.passes.options import Options


def carry_stores(function: Function, options: Options) -> Function:
    """`y[i] += ...` in an inner loop, and recurrences such as `d[j] = f(d[j - 1])`, then do not wait for memory.

    The store stays where it is, so an error in the loop finds the array as NumPy would have left it.
    """
    aliases = Aliases(function)
    loops = (op for op in function.body.walk() if op.kind is ops.FOR and not op.attrs.get("checked"))
    chosen = {loop: pairs for loop in loops if not has_loops(loop.body) and (pairs := _pairs(loop, aliases))}
    return _Forwarder(chosen).run(function)


def _pairs(loop: Op, aliases: Aliases) -> dict[Op, Value]:
    """Loads, and the ops that join loaded pieces, each with the value that the iteration before stored there."""
    if not loop.gives_scalars:
        return {}
    i, others = counter(loop), defined_in(loop) - {counter(loop)}
    stores, pairs, guarded = [op for op in loop.body.ops if op.kind is ops.STORE], dict[Op, Value](), False
    for position, load in enumerate(loop.body.ops):
        guarded |= ops.may_raise(load)
        if load.kind is not ops.LOAD or not all(is_free_of(x, others) for x in load.operands):
            continue
        (read,), following = load.kind.accesses(load), [x.substitute({i: i + 1}) for x in load.operands]
        store = next((op for op in reversed(stores) if op.operands[1:] == following), None)
        if store is not None and loop.body.ops.index(store) > position and (not guarded or provably_in_range(read)):
            between = loop.body.ops[loop.body.ops.index(store) + 1 :] + loop.body.ops[:position]
            if all(disjoint(*pair, others | {i}) for pair in conflicts([read], distinct_accesses(between), aliases)):
                pairs[load] = store.operands[0]
    stored: dict[Value, Value] = {load.result: value for load, value in pairs.items()}
    for join in (op for op in loop.body.ops if op.kind is ops.BITCAST and all(x in stored for x in op.operands)):
        whole = ops.BITCAST.joined([stored[x] for x in join.operands])
        if whole is not None and whole.type is join.result.type:
            pairs[join] = whole
    return pairs


class _Forwarder(Replacer[dict[Op, Value]]):
    def __init__(self, chosen: dict[Op, dict[Op, Value]]) -> None:
        super().__init__(chosen)
        self.held: dict[Op, Value] = {}

    def visit(self, op: Op) -> Sequence[Value]:
        return [self.held[op]] if op in self.held else super().visit(op)

    def replace(self, op: Op, pairs: dict[Op, Value]) -> Sequence[Value]:
        b, (start, stop, *initial) = self.b, self.values(op.operands)

        def body(i: Value, *carried: Value) -> list[Value]:
            self.held = dict(zip(pairs, carried[len(initial) :], strict=True))
            yields = self.inline(op.body, [i, *carried[: len(initial)]])
            return yields + self.values(pairs.values())

        def run() -> Sequence[Value]:
            self.mapping[counter(op)] = start
            self.held = {}
            self.rewrite(pairs)
            results = b.serial(start, stop, body, [*initial, *self.values(first.result for first in pairs)])
            b.region.ops[-1].attrs |= op.attrs
            return results[: len(initial)]

        return b.branch(b.apply("less", start, stop), run, lambda: initial)
