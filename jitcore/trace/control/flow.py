"""Control flow on run-time values: traces each path into a region, and joins what the paths assigned."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from jitcore.ir import ops
from jitcore.ir.graph import Op, Region
from jitcore.ir.types import I64, Type
from jitcore.ir.values import FALSE, Const, Value
from jitcore.trace.control.join_types import Fixed, JoinType, join, join_type_of, maker, widened
from jitcore.trace.core.context import Built, current
from jitcore.trace.core.signals import Unreachable, Unsupported
from jitcore.trace.core.slots import Slot, now
from jitcore.trace.core.values import DEAD, UNBOUND, Traced, Union, may_be

MAX_ATTEMPTS = 16  # at finding the types of a loop's variables
MAX_DEPTH = 60  # of loops and branches inside each other

IsDead = Callable[[Slot], bool]


def _none_dead(slot: Slot) -> bool:
    return False


@contextmanager
def statements_in(region: Region) -> Iterator[None]:
    trace = current()
    if trace.region_depth >= MAX_DEPTH:
        raise Unsupported(f"loops and branches nested more than {MAX_DEPTH} deep")
    if trace.budget:
        trace.budget.require(0)
    outer, trace.statements = trace.statements, region
    trace.region_depth += 1
    try:
        with trace.b.inside(region):
            yield
    finally:
        trace.statements = outer
        trace.region_depth -= 1


@contextmanager
def repeating() -> Iterator[None]:
    """Mark the code that is traced inside as a loop body or a recursive function, which may run many times."""
    trace = current()
    trace.loop_depth += 1
    outer, trace.journal.loop_start = trace.journal.loop_start, now()
    try:
        yield
    finally:
        trace.loop_depth -= 1
        trace.journal.loop_start = outer


@dataclass
class _Arm:
    region: Region
    result: Traced
    assigned: dict[Slot, Traced]


def branch(condition: Value, yes: Callable[[], Traced], no: Callable[[], Traced], dead: IsDead = _none_dead) -> Traced:
    """`yes() if condition else no()`. `dead` names the slots that nothing reads afterwards."""
    trace = current()
    b, journal = trace.b, trace.journal
    condition = b.decide(condition)
    if isinstance(condition, Const):
        return yes() if condition.value else no()
    op, mark = b.create(ops.IF, [condition]), journal.mark()

    def follow(body: Callable[[], Traced], truth: bool) -> _Arm | None:
        region = b.add_region(op)
        try:
            with statements_in(region):
                b.assume(condition, truth)
                result = body()
        except Unreachable:
            return None
        finally:
            assigned = journal.rollback(mark)
        return _Arm(region, result, assigned)

    # After a path that raises or returns, the other one is simply what comes next.
    first = follow(yes, True)
    if first is None:
        b.add_region(op)
        b.append(op)
        b.assume(condition, False)
        return no()
    second = follow(no, False)
    if second is None:
        op.regions[0] = Region()
        b.region.ops += [op, *first.region.ops]
        b.assume(condition, True)
        for slot, value in first.assigned.items():
            journal.set(slot, value)
        return first.result
    return _join_arms(op, [first, second], mark.time, dead)


def _join_arms(op: Op, arms: list[_Arm], time: int, dead: IsDead) -> Traced:
    trace = current()
    slots = list(arms[0].assigned | arms[1].assigned)
    rows = [[arm.result] + [DEAD if dead(s) else arm.assigned.get(s, s.value) for s in slots] for arm in arms]
    types = list(map(join, *(_join_types(row, time) for row in rows)))
    for arm, row in zip(arms, rows, strict=True):
        with trace.b.inside(arm.region):
            arm.region.yields = flatten(types, row)
    make = maker(op, op.results)
    result, *values = [joined.rebuild(make) for joined in types]
    trace.b.append(op)
    for slot, value in zip(slots, values, strict=True):
        trace.journal.set(slot, value)
    return result


def _join_types(values: Iterable[Traced], time: int) -> list[JoinType]:
    met: set[int] = set()
    return [join_type_of(value, time, met) for value in values]


def flatten(types: Iterable[JoinType], values: Iterable[Traced]) -> list[Value]:
    return [leaf for joined, value in zip(types, values, strict=True) for leaf in joined.flatten(value)]


def first_that_compiles(preferred: Callable[[], Built], otherwise: Callable[[Unsupported], Built]) -> Built:
    """Try `preferred`. If that is refused, undo all that it built and assigned, and call `otherwise`."""
    trace = current()
    b, outer, mark, attempt = trace.b, trace.statements, trace.journal.mark(), Region()
    try:
        with b.inside(attempt):
            trace.statements = attempt
            return preferred()
    except Unsupported as error:
        reason = error
        attempt.ops.clear()
        trace.journal.rollback(mark)
    finally:
        trace.statements = outer
        b.region.ops += attempt.ops
    return otherwise(reason)


def split(value: Traced, action: Callable[[Traced], Traced]) -> Traced:
    """Apply `action` to the value, or to whichever option a union holds."""
    if not isinstance(value, Union):
        return action(value)

    def options_from(k: int) -> Traced:
        if k == len(value.options) - 1:
            return action(value.options[k])
        chosen = current().b.apply("equal", value.tag, k)
        return branch(chosen, lambda: action(value.options[k]), lambda: options_from(k + 1))

    with current().repeating(len(value.options)):
        return options_from(0)


def or_else(value: Traced, otherwise: Callable[[], Traced], marker: Traced = UNBOUND) -> Traced:
    """The value, or `otherwise()` on the paths where it is the marker."""
    return split(value, lambda x: otherwise() if x is marker else x) if may_be(value, marker) else value


def switch(index: Value, count: int, case: Callable[[int], Traced]) -> Traced:
    """`case(index)` for an index in `range(count)`, as a balanced tree of branches."""

    def among(low: int, high: int) -> Traced:
        if high - low == 1:
            return case(low)
        middle = (low + high) // 2
        is_below = current().b.apply("less", index, middle)
        return branch(is_below, lambda: among(low, middle), lambda: among(middle, high))

    return among(0, count)


def split_all(values: Sequence[Traced], action: Callable[..., Traced]) -> Traced:
    """`action(*values)`, with every union among the values, or inside tuples and slices among them, split."""
    union = _first_union(values)
    if union is None:
        return action(*values)
    return split(union, lambda option: split_all([_replace(x, union, option) for x in values], action))


def _first_union(values: Iterable[Traced]) -> Union | None:
    for value in values:
        if isinstance(value, Union):
            return value
        inner = (value.start, value.stop, value.step) if isinstance(value, slice) else value
        if isinstance(inner, tuple | list) and (found := _first_union(inner)):
            return found
    return None


def _replace(value: Traced, union: Union, option: Traced) -> Traced:
    if isinstance(value, slice):
        return slice(*(_replace(bound, union, option) for bound in (value.start, value.stop, value.step)))
    if isinstance(value, tuple | list):
        items = [_replace(item, union, option) for item in value]
        return items if isinstance(value, list) else tuple.__new__(type(value), items)
    return option if value is union else value


@dataclass
class Carried:
    """What is known about a loop's variables. A good guess at `types` saves tracing its body again."""

    types: dict[Slot, JoinType] = field(default_factory=dict)  # afterwards, what the loop really carries
    dead: IsDead = _none_dead


def counted_loop(start: Value, stop: Value, body: Callable[[Value], None], carried: Carried, key: Hashable) -> None:
    """`for i in range(start, stop): body(i)`. `key` names the loop in the hints, should it need unrolling."""
    trace = current()

    def run(op: Op) -> list[Value]:
        trace.b.facts.assume_nonnegative(stop - start - 1)
        trace.loops[op] = key, stop - start
        try:
            body(op.body.args[0])
        finally:
            del trace.loops[op]
        return []

    _loop(ops.FOR, [start, stop], [I64], run, carried)


def open_loop(body: Callable[[Op], Value], carried: Carried) -> Op:
    """Run `body` until it returns false."""
    return _loop(ops.LOOP, [], [], lambda op: [body(op)], carried)


def _loop(
    kind: ops.OpKind, bounds: list[Value], counters: list[Type], run: Callable[[Op], list[Value]], carried: Carried
) -> Op:
    """Trace the body on ever more general types of the variables, until it gives back the types that it took."""
    trace = current()
    b, journal, loc = trace.b, trace.journal, trace.b.loc
    types = {slot: join(joined, Fixed(slot.value)) for slot, joined in carried.types.items()}
    for _ in range(MAX_ATTEMPTS):
        b.loc = loc  # an earlier attempt has left it at the last statement of the body
        # The initial values come first, so that whatever converts them is older than the loop.
        before = Region()
        with b.inside(before):
            initial = flatten(types.values(), [slot.value for slot in types])
        op, mark = b.create(kind, bounds + initial), journal.mark()
        region = b.add_region(op, counters)
        with statements_in(region):
            make = maker(op, region.args)
            entered = {slot: joined.rebuild(make) for slot, joined in types.items()}
            for slot, value in entered.items():
                journal.set(slot, value)
            try:
                with repeating():
                    extra = run(op)
                finishes = True
            except Unreachable:
                extra, finishes = [FALSE] * (kind is ops.LOOP), False
            finally:
                assigned = journal.rollback(mark)
            dead = [slot for slot in assigned if carried.dead(slot)]
            slots = [slot for slot in dict.fromkeys([*types, *assigned]) if slot in types or slot not in dead]
            reached = [assigned.get(slot, slot.value) if finishes else DEAD for slot in slots]
            wider = {
                slot: widened(join(types.get(slot) or Fixed(slot.value), joined))
                for slot, joined in zip(slots, _join_types(reached, mark.time), strict=True)
            }
            if all(joined == types.get(slot, Fixed(slot.value)) for slot, joined in wider.items()):
                region.yields = flatten(wider.values(), reached) + extra
                break
        types = wider
    else:
        raise Unsupported("a variable whose type keeps changing in a loop", "give it one type before the loop")
    b.region.ops += [*before.ops, op]
    make = maker(op, op.results)
    for slot in dead:
        journal.set(slot, DEAD)
    for slot, joined in wider.items():
        journal.set(slot, joined.rebuild(make))
    carried.types = types
    return op


def local_slot(value: Traced) -> Slot:
    """A variable of the tracer's own, such as the running total of `sum`."""
    return Slot(value, now())
