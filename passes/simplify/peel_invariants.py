"""Loop peeling, for the routines that a loop calls again and again on the same operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.graph import Function, Op, Region, producer
from jitcore.ir.ops import Effects
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import FALSE, Const, Value, Var
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import static_trips
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

_MAX_OPS = 1500  # in a loop that is copied


def peel_invariants(function: Function, options: Options) -> Function:
    """Peel the first iteration off each such loop, so that a later `cse` reuses the routine's results in the rest.

    Hoisting the routine instead would move it across errors and writes, and would run it for a loop of no iterations.
    """
    if not any(isinstance(op.kind, ops.Routine) for op in function.body.walk()):
        return function
    aliases, usage = Aliases(function), Usage(function)
    loops = [op for op in function.body.walk() if op.kind.is_sequential and _repeats_a_routine(op, aliases, usage)]
    innermost = [op for op in loops if not any(inner in loops for inner in op.body.walk())]
    return _Peeler(dict.fromkeys(innermost)).run(function)


def _test_of(loop: Op) -> Op | None:
    """The branch of a `while` loop that holds its body: the loop ends whenever that is not taken."""
    test = producer(loop.body.yields[-1], ops.IF) if loop.kind is ops.LOOP else None
    if test is None or test not in loop.body.ops:
        return None
    otherwise = loop.body.yields[-1].substitute(dict(zip(test.results, test.regions[1].yields, strict=True)))
    return test if otherwise == FALSE else None


def _repeats_a_routine(loop: Op, aliases: Aliases, usage: Usage) -> bool:
    if (loop.kind is ops.FOR and static_trips(loop) in (0, 1)) or sum(1 for _ in loop.walk()) > _MAX_OPS:
        return False
    written, varying = written_by([loop]), set[Var](loop.body.args)
    test = _test_of(loop)
    for op in loop.body.ops if test is None else [*loop.body.ops[: loop.body.ops.index(test)], *test.body.ops]:
        is_invariant = (
            not ops.effects_of(op) & (Effects.WRITES | Effects.OUTSIDE)
            and varying.difference(op.results).isdisjoint(op.free_variables())
            and not aliases.may_any_alias(read_by([op]), written)
            and (op.kind.alias is not ops.Alias.FRESH or all(map(usage.is_immutable_temporary, op.results)))
        )
        if not is_invariant:
            varying.update(op.results)
        elif isinstance(op.kind, ops.Routine):
            return True
    return False


class _Peeler(Replacer[None]):
    def replace(self, op: Op, plan: None) -> Sequence[Value]:
        if op.kind is ops.LOOP:
            return self._peel_open_loop(op)
        start, stop, *initial = self.values(op.operands)

        def peeled() -> Sequence[Value]:
            return self.copy(op, [start + 1, stop, *self.inline(op.body, [start, *initial])])

        return self._either(op, self.b.apply("less", start, stop), peeled, lambda: initial)

    def _peel_open_loop(self, op: Op) -> Sequence[Value]:
        """The other iterations go inside the first one's test, since only there can they see what its body made."""
        test, body = _test_of(op), op.body.ops
        position = body.index(test) if test else len(body)
        self.bind(op.body.args, self.values(op.operands))
        self.rewrite(body[:position])
        before = dict(self.mapping)  # saved, since copying the loop in one arm rebinds its variables

        def go_on() -> Sequence[Value]:
            *carried, again = self.values(op.body.yields)
            return self._either(op, again, lambda: self.copy(op, carried), lambda: carried)

        def arm(region: Region) -> Sequence[Value]:
            assert test is not None
            self.mapping |= before
            self.bind(test.results, self.inline(region))
            self.rewrite(body[position + 1 :])
            return go_on()

        if test is None:
            return go_on()
        return self._either(op, self.value(test.operands[0]), lambda: arm(test.body), lambda: arm(test.regions[1]))

    def _either(self, loop: Op, condition: Value, *arms: Callable[[], Sequence[Value]]) -> Sequence[Value]:
        """A branch with the results of the loop."""
        if isinstance(condition, Const):
            return arms[not condition.value]()
        return self.if_else(condition, arms, loop.results)
