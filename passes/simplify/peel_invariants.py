"""Loop peeling, for the routines that a loop calls again and again on the same operands."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import Effects
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value, Var
from jitcore.passes.analysis.dependence import any_alias, read_by, written_by
from jitcore.passes.analysis.loops import static_trips
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

_MAX_OPS = 1500  # in a loop that is copied


def peel_invariants(function: Function, options: Options) -> Function:
    """The first iteration of such a loop runs before it, and `cse` then reuses its results in all the others.

    Unlike code motion, that keeps a routine in its place among errors and writes, and never runs one in vain.
    """
    if not any(isinstance(op.kind, ops.Routine) for op in function.body.walk()):
        return function
    aliases, usage = Aliases(function), Usage(function)
    loops = [op for op in function.body.walk() if op.kind is ops.FOR and _repeats_a_routine(op, aliases, usage)]
    innermost = [op for op in loops if not any(inner in loops for inner in op.body.walk())]
    return _Peeler(dict.fromkeys(innermost)).run(function)


def _repeats_a_routine(loop: Op, aliases: Aliases, usage: Usage) -> bool:
    if static_trips(loop) in (0, 1) or sum(1 for _ in loop.walk()) > _MAX_OPS:
        return False
    written, varying = written_by([loop]), set[Var](loop.body.args)
    for op in loop.body.ops:
        is_invariant = (
            not ops.effects_of(op) & (Effects.WRITES | Effects.OUTSIDE)
            and varying.difference(op.results).isdisjoint(op.free_variables())
            and not any_alias(read_by([op]), written, aliases)
            and (op.kind.alias is not ops.Alias.FRESH or all(map(usage.is_immutable_temporary, op.results)))
        )
        if not is_invariant:
            varying.update(op.results)
        elif isinstance(op.kind, ops.Routine):
            return True
    return False


class _Peeler(Replacer[None]):
    def replace(self, op: Op, plan: None) -> Sequence[Value]:
        b, (start, stop, *initial) = self.b, self.values(op.operands)

        def peeled() -> Sequence[Value]:
            return self.copy(op, [start + 1, stop, *self.inline(op.body, [start, *initial])])

        branch = b.create(ops.IF, [b.apply("less", start, stop)])
        for arm in (peeled, lambda: initial):
            b.fill(branch, b.add_region(branch), arm)
        branch.results = self.define(op.results, branch)
        return b.append(branch).results
