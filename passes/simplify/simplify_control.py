"""Simplifies branches and loops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import sources
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.control import Flow
from jitcore.ir.ops.elementwise import BitwiseOr, Pure, RightShift
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64, ScalarType
from jitcore.ir.values import FALSE, Const, Value, Var
from jitcore.passes.analysis.loops import contains, defined_in, is_free_of
from jitcore.passes.options import Options

_SPECULATION = 8  # the cost of the ops that may run in vain, where that saves a branch
_STEP = 16  # a counter that moves by at most this would need years to get from 2**60 to 2**62


def simplify_control(function: Function, options: Options) -> Function:
    """Turn small branches into selects, stop carrying invariant values, and infer the ranges of carried integers."""
    if not contains(function, ops.IF, ops.FOR, ops.LOOP):
        return function
    for op in function.body.walk():
        if isinstance(op.kind, Flow) and op.kind is not ops.FORALL:
            for variable in op.kind.carried(op) + op.results:
                if variable.type is I64 and variable.declared is None:
                    variable.declared = _register_range(variable) or _counter_range(variable)
    return _Control().run(function)


def _is_joined(value: Value) -> bool:
    op = value.owner if isinstance(value, Var) else None
    if op is None or not isinstance(op.kind, Flow) or op.kind is ops.FORALL:
        return False
    return value in op.results or value in op.kind.carried(op)


def _counter_range(variable: Var) -> tuple[int, int] | None:
    """The range of a variable that starts small and only ever moves by small constants, such as `count += 1`."""
    pending, seen, starts, steps = [variable], {variable}, list[int](), [0]
    while pending and len(seen) < 64:
        for source in sources(pending.pop()):
            previous = source.variables()[0] if len(source.variables()) == 1 else None
            step = source - previous if previous is not None and _is_joined(previous) else None
            if previous is not None and isinstance(step, Const) and abs(step.value) <= _STEP:
                steps.append(step.value)
                pending += [previous] * (previous not in seen)
                seen.add(previous)
            else:
                starts += interval(source)
    if pending or not starts or max(map(abs, starts)) > 2**60:
        return None
    return -(2**62) if min(steps) < 0 else min(starts), 2**62 if max(steps) > 0 else max(starts)


def _register_range(variable: Var) -> tuple[int, int] | None:
    """The range of a variable that changes only by `|`, `^` and `>>` of non-negative values, as a checksum does."""
    pending, seen, highest, mixes = list[Value]([variable]), set[Value](), 0, False
    while pending and len(seen) < 64:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        op = value.owner if isinstance(value, Var) else None
        if isinstance(value, Var) and _is_joined(value):
            pending += sources(value)
        elif op is not None and isinstance(op.kind, BitwiseOr | RightShift):
            pending += op.operands if isinstance(op.kind, BitwiseOr) else op.operands[:1]
            mixes = True
        elif interval(value)[0] < 0 or (highest := max(highest, interval(value)[1])) >= 2**62:
            return None
    return (0, (1 << highest.bit_length()) - 1) if mixes and not pending else None


def _sole_source(variable: Var) -> Value | None:
    """The one value that flows into a joined variable by every route, if there is only one."""
    pending, seen, found = [variable], {variable}, set[Value]()
    while pending and len(found) < 2:
        for source in sources(pending.pop()):
            inside = isinstance(source, Var) and _is_joined(source) and source.id >= _first_id(variable)
            if not inside:
                found.add(source)
            elif isinstance(source, Var) and source not in seen:
                seen.add(source)
                pending.append(source)
    return found.pop() if len(found) == 1 else None


def _first_id(variable: Var) -> int:
    """Everything that is defined inside a loop is at least this young."""
    op = variable.owner
    return op.body.args[0].id if op is not None and op.body.args else variable.id


def _is_cheap(region: Region) -> bool:
    pure = all(isinstance(op.kind, Pure) for op in region.ops)
    return pure and sum(op.kind.cost for op in region.ops) <= _SPECULATION


class _Control(Rewriter):
    proves_again = True  # with the ranges of counters

    def __init__(self) -> None:
        super().__init__()
        self.constant: dict[Var, Value] = {}  # carried arguments that never change

    def bind(self, variables: Iterable[Var], values: Iterable[Value]) -> None:
        for variable, value in zip(variables, values, strict=True):
            self.mapping[variable] = self.constant.get(variable, value)

    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.IF:
            return self.branch(op)
        if op.kind.is_sequential:
            return self.loop(op)
        return self.copy(op)

    def branch(self, op: Op) -> Sequence[Value]:
        b, results = self.b, self.copy(op)
        new = b.region.ops[-1] if b.region.ops else None
        if new is None or new.kind is not ops.IF or new.operands != self.values(op.operands) or new.results != results:
            return results
        (condition,), (yes, no) = new.operands, new.regions
        for failing, other, passes in ((yes, no, False), (no, yes, True)):
            last = failing.ops[-1] if failing.ops else None
            fails = last is not None and last.kind is ops.CHECK and last.operands[0] == FALSE
            if last and fails and not other.ops and not results and _is_cheap(Region(ops=failing.ops[:-1])):
                b.region.ops[-1:] = failing.ops[:-1]
                b.loc = last.loc
                b.check(condition if passes else b.apply("logical_not", condition), *last.operands[1:], **last.attrs)
                return []
        if not all(map(_is_cheap, new.regions)) or not all(isinstance(x.type, ScalarType) for x in results):
            return [x if x == y else result for result, x, y in zip(results, yes.yields, no.yields, strict=True)]
        b.region.ops.pop()
        arms = [Rewriter(b).inline(region) for region in new.regions]
        return [
            b.pure(ops.SELECT, condition, x, y, declared=r.declared) for r, x, y in zip(new.results, *arms, strict=True)
        ]

    def loop(self, op: Op) -> Sequence[Value]:
        assert isinstance(op.kind, Flow)
        b, carried, inside = self.b, op.kind.carried(op), defined_in(op)
        known: dict[int, Value] = {}
        for position, arg in enumerate(carried):
            initial, following = op.kind.sources(op, position)
            if _sole_source(arg) == initial:
                known[position] = self.constant[arg] = self.value(initial)
            elif op.kind is ops.FOR and isinstance(arg.type, ScalarType) and is_free_of(following, inside):
                runs = b.apply("less", *self.values(op.operands[:2]))
                known[position] = b.select(runs, self.value(following), self.value(initial))
        results = [known.get(position, result) for position, result in enumerate(self.copy(op))]
        for arg in carried:
            self.constant.pop(arg, None)
        return results
