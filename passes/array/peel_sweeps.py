"""Loop peeling, for a sweep along rows that treats its first or its last column apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import accesses_in
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.array import Nest
from jitcore.ir.ops.scalar import margins_of
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import I64
from jitcore.ir.values import ONE, TRUE, ZERO, Const, Value, Var
from jitcore.passes.analysis.lanes import is_along_rows
from jitcore.passes.analysis.loops import counter, outermost
from jitcore.passes.options import Options
from jitcore.passes.simplify.dce import dce
from jitcore.passes.simplify.simplify_control import simplify_control

_MAX_OPS = 300  # in a loop that is copied
_EQUALITIES = (ops.UFUNCS["equal"], ops.UFUNCS["not_equal"])


class _Ends(NamedTuple):
    first: bool
    last: bool


def peel_sweeps(function: Function, options: Options) -> Function:
    """Take the steps that `if t == 0` or `if t < n - 1` singles out from a loop over `y[:, t]`.

    A state that starts as `0.0` or as a view singles out the first too, by a tag or a stride that then stays constant.
    The other steps are alike, so their statements fuse, and `interchange_sweeps` can finish each row in turn.
    """
    loops = outermost(function.body, lambda op: op.kind is ops.FOR and any(_ends(op)))
    if not (chosen := {loop: _ends(loop) for loop in loops}):
        return function
    return dce(simplify_control(_Peeler(chosen).run(function), options), options)


def _ends(loop: Op) -> _Ends:
    t, (start, stop) = counter(loop), loop.operands[:2]
    tests = [op.operands[0] for op in _branches(loop.body.ops)]
    first, last = (any(_singles_out(x, t, *end) for x in tests) for end in ((start, 1), (stop - 1, -1)))
    pairs = zip(loop.operands[2:], loop.body.yields, strict=True)
    first |= any(new.type is I64 and isinstance(new, Const) and new != old for old, new in pairs)
    return _Ends(first, last) if (first or last) and _sweeps_along_rows(loop) else _Ends(first=False, last=False)


def _branches(sequence: Sequence[Op]) -> list[Op]:
    """The `if`s that no loop among these ops encloses."""
    outer = [op for op in sequence if op.kind is ops.IF]
    return outer + [x for op in outer for arm in op.regions for x in _branches(arm.ops)]


def _sweeps_along_rows(loop: Op) -> bool:
    inner = list(loop.body.walk())
    if len(inner) > _MAX_OPS or any(op.kind.is_sequential for op in inner):
        return False
    statements = [op for op in inner if isinstance(op.kind, Nest)]
    return any(x.at and len(x.at) > 1 and is_along_rows(x, counter(loop)) for x in accesses_in(statements))


def _singles_out(condition: Value, t: Var, end: Value, inwards: int) -> bool:
    """Whether the condition is one thing at this end of the counter's range, and the other in every step from there."""
    test = condition.owner if isinstance(condition, Var) else None
    if test is not None and test.kind in _EQUALITIES and test.operands[0].type is I64:
        gap = test.operands[0] - test.operands[1]
        return gap.static_slope(t) in (1, -1) and gap.substitute({t: end}) == ZERO
    return any(
        (margin.static_slope(t), margin.substitute({t: end})) in ((inwards, -ONE), (-inwards, ZERO))
        for margin in margins_of(condition)
    )


class _Peeler(Replacer[_Ends]):
    proves_again = True

    def replace(self, loop: Op, ends: _Ends) -> Sequence[Value]:
        start, stop, *initial = self.values(loop.operands)

        def if_any(first: Value, carried: Sequence[Value], steps: Callable[[], Sequence[Value]]) -> Sequence[Value]:
            has_steps = self.b.decide(self.b.apply("less", first, stop))
            return steps() if has_steps == TRUE else self.if_else(has_steps, (steps, lambda: carried), loop.results)

        def rest(first: Value, carried: Sequence[Value]) -> Sequence[Value]:
            def with_last() -> Sequence[Value]:
                return self.inline(loop.body, [stop - 1, *self.copy(loop, [first, stop - 1, *carried])])

            return if_any(first, carried, with_last) if ends.last else self.copy(loop, [first, stop, *carried])

        if not ends.first:
            return rest(start, initial)
        return if_any(start, initial, lambda: rest(start + 1, self.inline(loop.body, [start, *initial])))
