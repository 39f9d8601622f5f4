"""Executes `for` and `while` statements."""

from __future__ import annotations

import ast

from jitcore.ir.graph import Op
from jitcore.ir.values import FALSE, Value
from jitcore.trace.control import flow, iteration
from jitcore.trace.control.join_types import ArrayJoin, Fixed, JoinType, NumberJoin, UnionJoin, general
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Instance, Slot
from jitcore.trace.core.values import Array, Traced, as_number, is_number, number, options_of, value_of
from jitcore.trace.interpreter import checkpoints, exit_tests, expressions, jumps, statements
from jitcore.trace.interpreter.frames import Frame
from jitcore.trace.interpreter.jumps import BREAK, CONTINUE, ONWARD, RETURN
from jitcore.trace.source.liveness import scope_walk


def _is_numeric(x: Traced) -> bool:
    return all(map(is_number, options_of(x)))


class _Loop:
    """What `for` and `while` share."""

    def __init__(self, frame: Frame, node: ast.For | ast.While, *, is_driven: bool = False) -> None:
        self.frame, self.node = frame, node
        self.is_driven = is_driven  # by a generator, whose own loops cannot tell which of our variables are dead
        self.exits = jumps.leaving(frame, [node.body]) - {CONTINUE}
        self.dead = frame.dead_unless(frame.definition.liveness.at_head[node])
        self.entered = self._entering_types()
        self.carried = flow.Carried(self._likely_types(), self.dead)

    def _entering_types(self) -> dict[str, JoinType]:
        """The live variables that the loop assigns, where they hold numbers or arrays."""
        slots = {name: self.frame.slots.get(name) for name in self.frame.definition.assigned_in(self.node)}
        return {
            name: general(Fixed(slot.value))
            for name, slot in slots.items()
            if slot and not self.dead(slot) and (_is_numeric(slot.value) or isinstance(slot.value, Array))
        }

    def _likely_types(self) -> dict[Slot, JoinType]:
        """Guess the carried types from earlier traces of this loop. Otherwise each level of a nest doubles the time."""
        known, slots = current().loop_types, self.frame.slots
        likely: dict[Slot, JoinType] = {self.frame.jump: NumberJoin(int)} if self.exits else {}
        for name, joined in self.entered.items():
            if not isinstance(joined, ArrayJoin):
                likely[slots[name]] = known.get((self.node, name, joined), joined)
            elif (self.node, name) in known:  # an array that is only updated in place stays what it is
                likely[slots[name]] = joined
        return likely

    def _remember_types(self) -> None:
        for name, joined in self.entered.items():
            reached = self.carried.types.get(self.frame.slots[name])
            if isinstance(joined, ArrayJoin) and reached is not None:
                current().loop_types[self.node, name] = True
            elif isinstance(reached, UnionJoin) and all(isinstance(option, NumberJoin) for option in reached.options):
                current().loop_types[self.node, name, joined] = reached

    def stopped(self) -> Value:
        return jumps.jump_is(self.frame, "greater_equal", BREAK)

    def run_body(self, item: Traced = None) -> None:
        frame, journal = self.frame, current().journal
        journal.set(frame.jump, ONWARD)
        if isinstance(self.node, ast.For):
            expressions.assign(frame, self.node.target, item)
        frame.loops.append(self.node)
        try:
            statements.run_block(frame, self.node.body)
        finally:
            frame.loops.pop()
        self._land(CONTINUE, bool(self.exits))
        if self.is_driven:
            jumps.forget_all_but(frame, frame.definition.liveness.at_head[self.node])

    def _land(self, jump: int, others: bool) -> None:
        """This kind of jump has arrived. `others` says whether a further-reaching one may be under way."""
        remaining = builder().select(
            jumps.jump_is(self.frame, "greater", jump), value_of(as_number(self.frame.jump.value)), ONWARD
        )
        current().journal.set(self.frame.jump, number(remaining, int) if others else ONWARD)

    def finish(self) -> None:
        frame = self.frame
        self._remember_types()

        def completed() -> None:
            current().journal.set(frame.jump, ONWARD)
            statements.run_block(frame, self.node.orelse)

        def left() -> None:
            self._land(BREAK, RETURN in self.exits)

        if self.node.orelse:
            flow.branch(self.stopped(), left, completed, frame.dead_unless(jumps.live_after(frame, self.node)))
        else:
            left()


def run_for(frame: Frame, node: ast.For) -> None:
    items = expressions.value_of_node(frame, node.iter)
    loop = _Loop(frame, node, is_driven=isinstance(items, iteration.Iterator | Instance))
    if loop.is_driven:
        jumps.forget_all_but(frame, frame.definition.liveness.at_head[node])
    nests = any(isinstance(inner, ast.For | ast.While) for inner in scope_walk(node.body))
    short = 1 if nests or loop.exits else iteration.SHORT_LOOP
    if isinstance(items, tuple) and not nests:
        short = iteration.SHORT_COMPREHENSION
    stop = loop.stopped if loop.exits else None
    with checkpoints.iterating(frame, node) as before:
        iteration.for_each(items, loop.run_body, stop=stop, carried=loop.carried, key=node, short=short, before=before)
    loop.finish()


def run_while(frame: Frame, node: ast.While) -> None:
    loop = _Loop(frame, node)

    def run() -> Traced:
        loop.run_body()
        return number(builder().apply("logical_not", loop.stopped()), bool)

    def step(op: Op) -> Value:
        current().journal.set(frame.jump, ONWARD)
        checkpoints.at(frame, node)
        return value_of(as_number(flow.branch(expressions.test(frame, node.test), run, lambda: False, loop.dead)))

    def follow(reason: Unsupported) -> None:
        """A loop over structure, such as one that halves a static length, can still be followed step by step."""
        if not _follow_while(frame, node, loop):
            raise reason

    op = flow.first_that_compiles(lambda: exit_tests.open_loop(frame, node, step, loop.carried), follow)
    if op is not None and exit_tests.waits_for_outside(frame, node, op):
        raise Unsupported("a loop that only another thread or a signal handler can end", "wait for a threading.Event")
    loop.finish()


def _follow_while(frame: Frame, node: ast.While, loop: _Loop) -> bool:
    for _ in range(iteration.RESCUE_UNROLL):
        condition = builder().apply("logical_not", loop.stopped())
        if not condition.variables() and condition != FALSE:
            checkpoints.at(frame, node)
            condition = expressions.test(frame, node.test)
        if condition.variables() or condition == FALSE:
            return condition == FALSE
        loop.run_body()
    return False
