"""Blocks that a path at any depth may leave for their end, as it does once an exception has been handled.

The IR has no such jump. While the block is traced, an exit is a check that always fails and holds the path's state.
Afterwards the block is copied, with what follows each exit nested under the test that the exit was not taken.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, NoReturn

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op, Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import BOOL, I64, ArrayType, ScalarType
from jitcore.ir.values import FALSE, TRUE, Value, Var, const
from jitcore.trace.control import flow
from jitcore.trace.control.join_types import Fixed, JoinType, join, join_type_of, maker
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.signals import Unreachable, Unsupported
from jitcore.trace.core.slots import Slot, now
from jitcore.trace.core.values import DEAD, Traced

MAX_EXITS = 48  # of one block, since each nests the rest of it one level deeper

State = dict[Slot, JoinType]


class _Arrived(BaseException):
    """The only path through a block has left it, so there is nothing to join."""

    def __init__(self, label: Label) -> None:
        self.label = label


class Label:
    """The end of a block. `dead` names the slots that nothing reads there."""

    def __init__(self, dead: flow.IsDead) -> None:
        trace = current()
        self.dead, self.depth = dead, trace.region_depth
        self.result = flow.local_slot(None)
        self.mark, self.since = trace.journal.mark(), len(trace.journal.history)
        self.exits: dict[int, State] = {}  # by the attribute `exit` of their checks

    def jump(self, result: Traced = None) -> NoReturn:
        trace = current()
        trace.journal.set(self.result, result)
        if trace.region_depth == self.depth:
            raise _Arrived(self)
        met: set[int] = set()
        changed = dict.fromkeys(slot for slot in trace.journal.history[self.since :] if slot.born < self.mark.time)
        values = {slot: DEAD if self.dead(slot) else slot.value for slot in changed}
        state = {slot: join_type_of(value, self.mark.time, met) for slot, value in values.items()}
        leaves = [leaf for slot, type in state.items() for leaf in type.flatten(values[slot])]
        if not self.exits:
            trace.region_depth += 1  # the rest of the block runs only if this exit is not taken
        self.exits[number := now()] = state
        trace.b.emit(ops.CHECK, [FALSE, *leaves], exit=number)
        raise Unreachable


def block(body: Callable[[Label], Traced], dead: flow.IsDead = lambda slot: False) -> Traced:
    """What `body` returns, or passes to its label's `jump`."""
    trace, region, label = current(), Region(), Label(dead)
    outer, trace.statements = trace.statements, region
    joins = False
    try:
        with trace.b.inside(region):
            label.jump(body(label))
    except _Arrived as arrived:
        if arrived.label is not label:
            raise
    except Unreachable:
        if not (joins := any(op.attrs.get("exit") in label.exits for op in region.walk())):
            raise
    finally:
        trace.statements = outer
        trace.region_depth -= bool(label.exits)
        trace.b.region.ops += [] if joins else region.ops
    if joins:
        trace.journal.rollback(label.mark)
        _Lowering(label, region).run_block(region)
    return label.result.value


class _Shape(NamedTuple):
    """What a region gives: values like these variables, then whether it took an exit, then that exit's state."""

    models: Sequence[Var]
    yields: Sequence[Value]


class _Lowering(Rewriter):
    def __init__(self, label: Label, region: Region) -> None:
        super().__init__(builder())
        self.states = {op: label.exits[op.attrs["exit"]] for op in region.walk() if op.attrs.get("exit") in label.exits}
        if len(self.states) > MAX_EXITS:
            raise Unsupported(f"a handler for more than {MAX_EXITS} operations that may fail", "shorten the `try`")
        self.types: State = {}
        for slot in dict.fromkeys(slot for state in self.states.values() for slot in state):
            for state in self.states.values():
                own = state.get(slot) or Fixed(DEAD if label.dead(slot) else slot.value)
                self.types[slot] = join(self.types.get(slot, own), own)
        self.before = {slot: DEAD if label.dead(slot) else slot.value for slot in self.types}
        self.exit_models = [Var(BOOL)]
        for type in self.types.values():
            type.rebuild(maker(self.b.create(ops.IF), self.exit_models))

    def run_block(self, region: Region) -> None:
        _, *leaves = self._sequence(region.ops, _Shape((), ()))
        for slot, value in _rebuilt(self.types, leaves).items():
            current().journal.set(slot, value)

    def _sequence(self, sequence: Sequence[Op], shape: _Shape) -> list[Value]:
        for k, op in enumerate(sequence):
            if op in self.states:
                values = self.before | _rebuilt(self.states[op], self.values(op.operands[1:]))
                leaves = [leaf for slot, type in self.types.items() for leaf in type.flatten(values[slot])]
                return [*self._placeholders(shape.models), TRUE, *leaves]
            if any(inner in self.states for inner in op.walk()):
                return self._around(op, sequence[k + 1 :], shape)
            self.rewrite([op])
        return [*self.values(shape.yields), *self._placeholders(self.exit_models)]

    def _around(self, op: Op, rest: Sequence[Op], shape: _Shape) -> list[Value]:
        """An op that holds an exit, and all that follows it."""
        self.b.loc = op.loc
        op = self._as_open_loop(op) if op.kind is ops.FOR else op
        if op.kind is ops.IF and not op.results and any(arm.ops and arm.ops[-1] in self.states for arm in op.regions):
            arms = [partial(self._sequence, [*arm.ops, *rest], shape) for arm in op.regions]
            return self._branch(self.value(op.operands[0]), arms, shape.models)
        if op.kind is ops.IF:
            arms = [partial(self._sequence, arm.ops, _Shape(op.results, arm.yields)) for arm in op.regions]
            results = self._branch(self.value(op.operands[0]), arms, op.results)
        else:
            results = self._loop(op)
        state = results[len(op.results) :]
        ways = lambda: [*self._placeholders(shape.models), *state], lambda: self._sequence(rest, shape)
        return self._branch(state[0], ways, shape.models)

    def _branch(
        self, condition: Value, arms: Sequence[Callable[[], list[Value]]], models: Sequence[Var]
    ) -> list[Value]:
        op = self.b.create(ops.IF, [condition])
        for arm in arms:
            self.b.fill(op, self.b.add_region(op), arm)
        op.results = self.define([*models, *self.exit_models], op)
        return list(self.b.append(op).results)

    def _loop(self, old: Op) -> list[Value]:
        op = self.b.create(ops.LOOP, [*self.values(old.operands), *self._placeholders(self.exit_models)])
        op.regions = [Region(self.define([*old.body.args, *self.exit_models], op))]

        def body(*carried: Value) -> list[Value]:
            yields = self._sequence(old.body.ops, _Shape([*old.results, Var(BOOL)], old.body.yields))
            again = yields.pop(len(old.results))  # its placeholder is false, so an exit ends the loop
            return [*yields, again]

        self.b.fill(op, op.body, body)
        op.results = self.define([*old.results, *self.exit_models], op)
        return list(self.b.append(op).results)

    def _as_open_loop(self, counted: Op) -> Op:
        """Rewrite a `for` as a `loop`, which can stop early. A `loop` runs at least once, so it goes in an `if`."""
        b, body, (start, stop, *initial) = self.b, counted.body, counted.operands
        counter, loop, test = body.args[0], b.create(ops.LOOP, [start, *initial]), Region()
        counter.declared = interval(counter)[0], interval(stop)[1]
        for variable in body.args:
            variable.owner = loop
        with b.inside(body):
            body.yields = [counter + 1, *body.yields, b.apply("less", counter + 1, stop)]
        loop.regions, loop.results = [body], [Var(I64, loop), *Rewriter().define(counted.results, loop)]
        guarded = b.create(ops.IF)
        with b.inside(test):
            guarded.operands = [b.apply("less", start, stop)]
        self.rewrite(test.ops)
        guarded.regions = [Region((), [loop], loop.results[1:]), Region((), (), initial)]
        guarded.results = counted.results
        return guarded

    def _placeholders(self, models: Sequence[Var]) -> list[Value]:
        zeros = {model: const(0, model.type) for model in models if isinstance(model.type, ScalarType)}

        def undefined(model: Var) -> Value:
            type = model.type
            type = type.map(lambda x: self.value(x.substitute(zeros))) if isinstance(type, ArrayType) else type
            return self.b.emit(ops.UNDEFINED, (), [type]).result

        return [zeros[model] if model in zeros else undefined(model) for model in models]


def _rebuilt(state: State, leaves: Sequence[Value]) -> dict[Slot, Traced]:
    remaining = iter(leaves)
    return {slot: type.rebuild(lambda *_: next(remaining)) for slot, type in state.items()}
