"""Hoists checks out of scalar loops, by versioning: one test picks a loop without them, or the loop as it was."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import Facts, fits_int64, interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.ops.scalar import margins_of
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import FALSE, TRUE, Value, Var
from jitcore.passes.analysis.dependence import extremes
from jitcore.passes.analysis.loops import defined_in, is_counted, outermost
from jitcore.passes.options import Options

_MAX_SIZE = 600  # ops in a loop that is worth having twice
_NARROW = 2**31  # integers up to this can be multiplied in the test itself


def hoist_checks(function: Function, options: Options) -> Function:
    """Bounds, negative indices and overflow are tested once, at the extremes of the counters."""
    loops = outermost(function.body, lambda op: op.kind is ops.FOR)
    return _Versioner().run(function) if any(map(_has_tests, loops)) else function


def _has_tests(loop: Op) -> bool:
    return any(op.kind in (ops.CHECK, ops.LIKELY) or "deopt" in op.attrs for op in loop.walk())


def _is_scalar_nest(loop: Op) -> bool:
    exits = {inner for op in loop.walk() if "deopt" in op.attrs for inner in op.walk()}
    inner = [op for op in loop.walk() if op not in exits]
    return len(inner) <= _MAX_SIZE and all(op.gives_scalars and _is_plain(op.kind) for op in inner)


def _is_plain(kind: ops.OpKind) -> bool:
    return isinstance(kind, Pure) or kind.moves_element or kind.is_sequential or kind in (ops.IF, ops.CHECK, ops.RETURN)


def _conditions(region: Region, certain: bool) -> Iterator[tuple[Value, bool]]:
    """The conditions that are expected to hold, and whether each is a check's.

    Under an `if`, an index may well be out of range for the iterations that skip it. Only overflow is safe to rule
    out for all of them.
    """
    for op in region.ops:
        is_check = op.kind is ops.CHECK or "deopt" in op.attrs
        if is_check or op.kind is ops.LIKELY:
            condition = op.operands[0]
            if certain or (isinstance(condition, Var) and condition.owner and condition.owner.kind is ops.EXACT):
                yield condition, is_check
        for inner in () if is_check else op.regions:
            yield from _conditions(inner, certain and is_counted(op))


class _Versioner(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.proved: set[Value] = set()
        self.in_slow_path = False

    def visit(self, op: Op) -> Sequence[Value]:
        if op.results and op.results[0] in self.proved:
            return [TRUE]
        if op.kind is not ops.FOR or self.in_slow_path or not _is_scalar_nest(op):
            return self.copy(op)
        inside, tests = defined_in(op), {}
        for condition, is_check in _conditions(op.body, True):
            if condition not in tests and condition not in self.proved:
                tests[condition] = self.test_for(condition, is_check, inside)
        hoisted = {condition: test for condition, test in tests.items() if test is not None and test != FALSE}
        passes = self.b.decide(self.b.all(hoisted.values()))
        if not hoisted or passes == FALSE:
            return self.copy(op)
        return self.b.branch(passes, lambda: self.fast(op, set(hoisted) & inside), lambda: self.slow(op))

    def fast(self, op: Op, proved: set[Value]) -> Sequence[Value]:
        outer, self.proved = self.proved, self.proved | proved
        results = self.copy(op)
        self.proved = outer
        return results

    def slow(self, op: Op) -> Sequence[Value]:
        """The attribute `checked` keeps these loops small and serial: they seldom run but on the way to an error."""
        self.in_slow_path = True
        results = self.copy(op)
        self.in_slow_path = False
        for built in self.b.region.walk():
            if built.kind is ops.FOR:
                built.attrs["checked"] = True
        return results

    def test_for(self, condition: Value, is_check: bool, inside: set[Var]) -> Value | None:
        """A test, made before the loop, that implies the condition in every iteration."""
        if condition not in inside:
            return self.value(condition) if is_check else None
        test = condition.owner if isinstance(condition, Var) else None
        if test is not None and test.kind is ops.EXACT:
            outcome = ops.EXACT.outcome(test.operands, test.attrs)
            bounds = [extremes(outcome, inside, upper=upper) for upper in (False, True)]
            return None if None in bounds else self.all_computable([x for side in bounds for x in side or ()], False)
        if not (margins := margins_of(condition)):
            return None
        lows = [extremes(margin, inside, upper=False) for margin in margins]
        if None in lows or any(Facts().nonnegative(-1 - low) for side in lows for low in side or ()):
            return None  # the second: it is meant to fail at first, as `a[i - 1]` wraps round for i = 0
        return self.all_computable([low for side in lows for low in side or ()], True)

    def all_computable(self, bounds: Sequence[Value], nonnegative: bool) -> Value | None:
        """Whether the bounds can be evaluated without overflow, and are not negative if that is asked for."""
        b, tests = self.b, []
        for bound in self.values(bounds):
            if not fits_int64(bound):
                wide = [v for v in bound.variables() if max(map(abs, interval(v))) > _NARROW]
                narrowed = {v: b.clamp(v, -_NARROW, _NARROW) for v in wide}
                tests += [b.apply("equal", v, narrow) for v, narrow in narrowed.items()]
                bound = bound.substitute(narrowed)
            if not fits_int64(bound):
                return None
            tests += [b.apply("greater_equal", bound, 0)] if nonnegative else []
        return b.all(tests)
