"""Executes statements.

`break`, `continue` and an inlined `return` set the frame's jump. While that is a run-time value, the statements
that follow run under a test of it. The outermost function's `return` leaves the program directly.
"""

from __future__ import annotations

import ast
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitcore.ir.graph import Op
from jitcore.ir.values import FALSE, Value
from jitcore.trace import attributes, boxing, calls, expressions, flow, iteration, operators
from jitcore.trace.context import builder, current, static_value
from jitcore.trace.forms import ArrayForm, Fixed, Form, NumberForm, UnionForm, general
from jitcore.trace.frames import Frame
from jitcore.trace.liveness import NONE, Names, scope_walk
from jitcore.trace.operator_names import OPERATORS
from jitcore.trace.python import containers, dicts
from jitcore.trace.signals import Unsupported
from jitcore.trace.state import DictValue, Instance, Slot
from jitcore.trace.values import DEAD, UNBOUND, Array, Traced, class_of, is_number, number, options_of, value_of

ONWARD, CONTINUE, BREAK, RETURN = range(4)
MAX_STATEMENTS = 50_000

_EXECUTORS: dict[type, Callable[[Frame, Any], object]] = {}
_NAMES = {
    ast.Try: "a try statement",
    ast.Match: "a match statement on anything but plain values",
    ast.ClassDef: "a class definition",
}


def _executes(*kinds: type) -> Callable[[Callable[[Frame, Any], object]], None]:
    return lambda executor: _EXECUTORS.update(dict.fromkeys(kinds, executor))


def run_function(frame: Frame) -> Traced:
    run_block(frame, frame.definition.body)
    # After a loop that may return, the jump is a run-time value, which does not show that every path has returned.
    if not isinstance(frame.definition.body[-1], ast.Return | ast.Raise):
        _unless_jumping(frame, lambda: _return(frame, None), NONE)
    return frame.result.value


def run_block(frame: Frame, body: Sequence[ast.stmt]) -> None:
    trace = current()
    for k, node in enumerate(body):
        frame.position.node = node
        trace.b.loc = (frame.position.origin(type(node).__name__.lower()),)
        trace.executed += 1
        if trace.executed > MAX_STATEMENTS:
            raise Unsupported(
                f"more than {MAX_STATEMENTS:,} statements, with its helpers inlined", "split the function"
            )
        if type(node) not in _EXECUTORS:
            raise Unsupported(_NAMES.get(type(node), f"a statement of the kind {type(node).__name__}"))
        if isinstance(node, ast.If) and (_ends_in_jump(frame, node.body) or _ends_in_jump(frame, node.orelse)):
            condition = expressions.test(frame, node.test)
            if condition.variables():
                # What follows runs only after the other arm, so it can go there, with no test of the jump.
                arms = [
                    arm if _ends_in_jump(frame, arm) else [*arm, *body[k + 1 :]] for arm in (node.body, node.orelse)
                ]
                _branch(frame, condition, arms, body[-1])
                return
            _branch(frame, condition, [node.body, node.orelse], node)
        else:
            _EXECUTORS[type(node)](frame, node)
        if frame.jump.value is not ONWARD:
            if rest := body[k + 1 :]:
                _unless_jumping(frame, lambda: run_block(frame, rest), _live_after(frame, body[-1]))
            return


def _ends_in_jump(frame: Frame, body: Sequence[ast.stmt]) -> bool:
    jumps = (ast.Break, ast.Continue) if frame.is_outermost else (ast.Break, ast.Continue, ast.Return)
    return bool(body) and isinstance(body[-1], jumps)


def _live_at(frame: Frame, jump: int) -> Names:
    liveness = frame.definition.liveness
    if jump == RETURN or not frame.loops:
        return NONE
    return (liveness.after if jump == BREAK else liveness.at_head)[frame.loops[-1]]


def _live_after(frame: Frame, node: ast.stmt) -> Names:
    """What may be read after the statement, or where a jump out of it leads."""
    return frame.definition.liveness.after[node] | _live_at(frame, CONTINUE)


def _forget_all_but(frame: Frame, live: Names) -> None:
    dead = frame.dead_unless(live)
    for slot in frame.slots.values():
        if dead(slot) and slot.value is not DEAD:
            current().journal.set(slot, DEAD)


def _jump_is(frame: Frame, comparison: str, jump: int) -> Value:
    return builder().apply(comparison, value_of(frame.jump.value), jump)


def _unless_jumping(frame: Frame, action: Callable[[], object], live: Names) -> None:
    def onward() -> None:
        current().journal.set(frame.jump, ONWARD)
        action()

    def jumping() -> None:
        _forget_all_but(frame, _live_at(frame, CONTINUE))

    flow.branch(_jump_is(frame, "equal", ONWARD), onward, jumping, frame.dead_unless(live))


def _jump(frame: Frame, jump: int) -> None:
    _forget_all_but(frame, _live_at(frame, jump))
    current().journal.set(frame.jump, jump)


def _return(frame: Frame, value: Traced) -> None:
    if frame.is_outermost:
        boxing.leave(value)
    current().journal.set(frame.result, value)
    _jump(frame, RETURN)


_executes(ast.Pass, ast.Global, ast.Nonlocal)(lambda frame, node: None)
_executes(ast.Break)(lambda frame, node: _jump(frame, BREAK))
_executes(ast.Continue)(lambda frame, node: _jump(frame, CONTINUE))
_executes(ast.Return)(lambda frame, node: _return(frame, node.value and expressions.value_of_node(frame, node.value)))


@_executes(ast.Expr)
def _expression(frame: Frame, node: ast.Expr) -> None:
    if not isinstance(node.value, ast.Yield | ast.YieldFrom):
        expressions.value_of_node(frame, node.value)
        return
    assert frame.on_yield is not None
    value = node.value.value and expressions.value_of_node(frame, node.value.value)
    if isinstance(node.value, ast.Yield):
        frame.on_yield(value)
    else:
        iteration.for_each(value, frame.on_yield, stop=frame.abandoned)
    if frame.abandoned:
        flow.branch(frame.abandoned(), lambda: _return(frame, None), lambda: None)


@_executes(ast.Assign, ast.AnnAssign)
def _assign(frame: Frame, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is not None:
        value = expressions.value_of_node(frame, node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            expressions.assign(frame, target, value)


@_executes(ast.AugAssign)
def _augmented(frame: Frame, node: ast.AugAssign) -> None:
    def updated(old: Traced) -> Traced:
        operand = expressions.value_of_node(frame, node.value)
        return operators.in_place(OPERATORS[type(node.op)], old, operand)

    target = node.target
    if isinstance(target, ast.Name):
        frame.write(target.id, updated(frame.read(target.id)))
        return
    owner = expressions.value_of_node(frame, target.value)
    if isinstance(target, ast.Attribute):
        name = frame.definition.mangle(target.attr)
        attributes.set_attribute(owner, name, updated(attributes.get_attribute(owner, name)))
        return
    key = expressions.value_of_node(frame, target.slice)
    old = operators.get_item(owner, key)
    if isinstance(owner, Array) and isinstance(old, Array) and old.whole == FALSE:
        updated(old)  # a view, so there is nothing to store back
    elif isinstance(owner, DictValue):
        dicts.replace_entry(owner, key, updated(old))
    else:
        operators.set_item(owner, key, updated(old))


@_executes(ast.Delete)
def _delete(frame: Frame, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Name) and target.id in frame.slots:
            frame.read(target.id)
            frame.write(target.id, UNBOUND)
        elif isinstance(target, ast.Subscript):
            containers.delete_item(*(expressions.value_of_node(frame, part) for part in (target.value, target.slice)))
        else:
            raise Unsupported("deleting an attribute or a global")


@_executes(ast.FunctionDef)
def _define(frame: Frame, node: ast.FunctionDef) -> None:
    decorators = [expressions.value_of_node(frame, decorator) for decorator in node.decorator_list]
    function: Traced = expressions.make_function(frame, node)
    for decorator in reversed(decorators):
        function = calls.call(decorator, [function], {})
    frame.write(node.name, function)


@_executes(ast.Import, ast.ImportFrom)
def _import(frame: Frame, node: ast.Import | ast.ImportFrom) -> None:
    def module(name: str) -> Traced:
        if name not in sys.modules and name.partition(".")[0] not in ("numpy", "math", "cmath", "itertools"):
            raise Unsupported(f"the first import of {name}", "import it at the top of the file")
        return importlib.import_module(name)

    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            source = module("." * node.level + (node.module or ""))
            frame.write(alias.asname or alias.name, attributes.get_attribute(source, alias.name))
        else:
            imported, top = module(alias.name), alias.name.partition(".")[0]
            frame.write(alias.asname or top, imported if alias.asname else module(top))


@_executes(ast.Raise)
def _raise(frame: Frame, node: ast.Raise) -> None:
    from_nothing = node.cause is None or (isinstance(node.cause, ast.Constant) and node.cause.value is None)
    if node.exc is None or not from_nothing:
        raise Unsupported("a bare `raise`, or `raise ... from`")
    error = expressions.value_of_node(frame, node.exc)
    flow.split(error, lambda x: boxing.throw(calls.call(x, [], {}) if class_of(x) is type else x))


@_executes(ast.Assert)
def _assert(frame: Frame, node: ast.Assert) -> None:
    def failed() -> None:
        message = [expressions.value_of_node(frame, node.msg)] if node.msg else []
        boxing.throw(calls.call(AssertionError, message, {}))

    if __debug__:
        flow.branch(expressions.test(frame, node.test), lambda: None, failed)


@_executes(ast.With)
def _with(frame: Frame, node: ast.With) -> None:
    for item in node.items:
        call = item.context_expr
        if not isinstance(call, ast.Call) or expressions.value_of_node(frame, call.func) is not np.errstate:
            raise Unsupported("a with statement")
        modes = [static_value(expressions.value_of_node(frame, k.value), "an error mode") for k in call.keywords]
        if item.optional_vars or any(mode not in ("ignore", "warn", None) for mode in modes):
            raise Unsupported("an np.errstate that raises or calls", "test the results with np.isfinite instead")
    run_block(frame, node.body)


@_executes(ast.If)
def _if(frame: Frame, node: ast.If) -> None:
    _branch(frame, expressions.test(frame, node.test), [node.body, node.orelse], node)


def _branch(frame: Frame, condition: Value, arms: Sequence[Sequence[ast.stmt]], last: ast.stmt) -> None:
    dead = frame.dead_unless(
        _live_after(frame, last) if _jumps_in(frame, arms) else frame.definition.liveness.after[last]
    )
    flow.branch(condition, lambda: run_block(frame, arms[0]), lambda: run_block(frame, arms[1]), dead)


def _jumps_in(frame: Frame, blocks: Sequence[Sequence[ast.stmt]]) -> set[int]:
    """The jumps that can leave these statements."""
    found: set[int] = set()
    for node in (node for block in blocks for node in block):
        if isinstance(node, ast.For | ast.While):
            found |= (_jumps_in(frame, [node.body]) & {RETURN}) | _jumps_in(frame, [node.orelse])
        elif isinstance(node, ast.If | ast.With):
            found |= _jumps_in(frame, [node.body, getattr(node, "orelse", [])])
        elif isinstance(node, ast.Break | ast.Continue):
            found.add(BREAK if isinstance(node, ast.Break) else CONTINUE)
        elif (isinstance(node, ast.Return) and not frame.is_outermost) or (
            isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield | ast.YieldFrom) and frame.abandoned
        ):
            found.add(RETURN)
    return found


def _is_numeric(x: Traced) -> bool:
    return all(map(is_number, options_of(x)))


class _Loop:
    """What `for` and `while` share."""

    def __init__(self, frame: Frame, node: ast.For | ast.While, *, is_driven: bool = False) -> None:
        self.frame, self.node = frame, node
        self.is_driven = is_driven  # by a generator, whose own loops cannot tell which of our variables are dead
        self.exits = _jumps_in(frame, [node.body]) - {CONTINUE}
        self.dead = frame.dead_unless(frame.definition.liveness.at_head[node])
        self.entered = self._entering_forms()
        self.carried = flow.Carried(self._likely_forms(), self.dead)

    def _entering_forms(self) -> dict[str, Form]:
        """The live variables that the loop assigns, where they hold numbers or arrays."""
        slots = {name: self.frame.slots.get(name) for name in self.frame.definition.assigned_in(self.node)}
        return {
            name: general(Fixed(slot.value))
            for name, slot in slots.items()
            if slot and not self.dead(slot) and (_is_numeric(slot.value) or isinstance(slot.value, Array))
        }

    def _likely_forms(self) -> dict[Slot, Form]:
        """Without the memory of earlier passes over this loop, each level of a nest would double the time."""
        known, slots = current().loop_forms, self.frame.slots
        likely: dict[Slot, Form] = {self.frame.jump: NumberForm(int)} if self.exits else {}
        for name, form in self.entered.items():
            if not isinstance(form, ArrayForm):
                likely[slots[name]] = known.get((self.node, name, form), form)
            elif (self.node, name) in known:  # an array that is only updated in place stays what it is
                likely[slots[name]] = form
        return likely

    def _remember_forms(self) -> None:
        for name, form in self.entered.items():
            reached = self.carried.forms.get(self.frame.slots[name])
            if isinstance(form, ArrayForm) and reached is not None:
                current().loop_forms[self.node, name] = True
            elif isinstance(reached, UnionForm) and all(isinstance(option, NumberForm) for option in reached.options):
                current().loop_forms[self.node, name, form] = reached

    def stopped(self) -> Value:
        return _jump_is(self.frame, "greater_equal", BREAK)

    def run_body(self, item: Traced = None) -> None:
        frame, journal = self.frame, current().journal
        journal.set(frame.jump, ONWARD)
        if isinstance(self.node, ast.For):
            expressions.assign(frame, self.node.target, item)
        frame.loops.append(self.node)
        try:
            run_block(frame, self.node.body)
        finally:
            frame.loops.pop()
        self._land(CONTINUE, bool(self.exits))
        if self.is_driven:
            _forget_all_but(frame, frame.definition.liveness.at_head[self.node])

    def _land(self, jump: int, others: bool) -> None:
        """This kind of jump has arrived. `others` says whether a further-reaching one may be under way."""
        remaining = builder().select(_jump_is(self.frame, "greater", jump), value_of(self.frame.jump.value), ONWARD)
        current().journal.set(self.frame.jump, number(remaining, int) if others else ONWARD)

    def finish(self) -> None:
        frame = self.frame
        self._remember_forms()

        def completed() -> None:
            current().journal.set(frame.jump, ONWARD)
            run_block(frame, self.node.orelse)

        def left() -> None:
            self._land(BREAK, RETURN in self.exits)

        if self.node.orelse:
            flow.branch(self.stopped(), left, completed, frame.dead_unless(_live_after(frame, self.node)))
        else:
            left()


@_executes(ast.For)
def _for(frame: Frame, node: ast.For) -> None:
    items = expressions.value_of_node(frame, node.iter)
    loop = _Loop(frame, node, is_driven=isinstance(items, iteration.Iterator | Instance))
    if loop.is_driven:
        _forget_all_but(frame, frame.definition.liveness.at_head[node])
    nests = any(isinstance(inner, ast.For | ast.While) for inner in scope_walk(node.body))
    short = 1 if nests or loop.exits else iteration.SHORT_LOOP
    if isinstance(items, tuple) and not nests:
        short = iteration.SHORT_COMPREHENSION
    stop = loop.stopped if loop.exits else None
    iteration.for_each(items, loop.run_body, stop=stop, carried=loop.carried, key=node, short=short)
    loop.finish()


@_executes(ast.While)
def _while(frame: Frame, node: ast.While) -> None:
    loop = _Loop(frame, node)

    def run() -> Traced:
        loop.run_body()
        return number(builder().apply("logical_not", loop.stopped()), bool)

    def step(op: Op) -> Value:
        current().journal.set(frame.jump, ONWARD)
        return value_of(flow.branch(expressions.test(frame, node.test), run, lambda: False, loop.dead))

    def follow(reason: Unsupported) -> None:
        """A loop over structure, such as one that halves a static length, can still be followed step by step."""
        if not _follow_while(frame, node, loop):
            raise reason

    flow.first_that_compiles(lambda: flow.open_loop(step, loop.carried), follow)
    loop.finish()


def _follow_while(frame: Frame, node: ast.While, loop: _Loop) -> bool:
    for _ in range(iteration.RESCUE_UNROLL):
        condition = builder().apply("logical_not", loop.stopped())
        if not condition.variables() and condition != FALSE:
            condition = expressions.test(frame, node.test)
        if condition.variables() or condition == FALSE:
            return condition == FALSE
        loop.run_body()
    return False
