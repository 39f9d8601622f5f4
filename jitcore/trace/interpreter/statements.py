"""Executes statements. The outermost function's `return` leaves the program directly, and any other is a jump."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from jitcore.ir.values import FALSE, Value
from jitcore.trace.boundary import exits
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import current
from jitcore.trace.core.operator_names import OPERATORS
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import DictValue
from jitcore.trace.core.values import UNBOUND, Array, Traced
from jitcore.trace.interpreter import (
    attributes,
    checkpoints,
    context_managers,
    exceptions,
    expressions,
    frames,
    jumps,
    loops,
    operators,
    unwinding,
)
from jitcore.trace.interpreter.frames import Frame
from jitcore.trace.interpreter.jumps import BREAK, CONTINUE, ONWARD, RETURN
from jitcore.trace.python import containers, dicts
from jitcore.trace.python.stdlib import environment
from jitcore.trace.source.liveness import NONE

MAX_STATEMENTS = 50_000

_EXECUTORS: dict[type, Callable[[Frame, Any], object]] = {}
_NAMES = {
    ast.TryStar: "an `except*` clause",
    ast.Match: "a match statement on anything but plain values",
    ast.ClassDef: "a class definition",
    ast.AsyncFunctionDef: "an `async def`",
}


def executes(*kinds: type) -> Callable[[Callable[[Frame, Any], object]], None]:
    return lambda executor: _EXECUTORS.update(dict.fromkeys(kinds, executor))


def run_function(frame: Frame) -> Traced:
    run_block(frame, frame.definition.body)
    # After a loop that may return, the jump is a run-time value, which does not show that every path has returned.
    if not isinstance(frame.definition.body[-1], ast.Return | ast.Raise):
        jumps.unless_jumping(frame, lambda: _return(frame, None), NONE)
    return frame.result.value


def run_block(frame: Frame, body: Sequence[ast.stmt]) -> None:
    trace = current()
    for k, node in enumerate(body):
        frame.position.node = node
        trace.b.loc = (frame.position.origin(type(node).__name__.lower()),)
        trace.executed += 1
        unwinding.prepare()
        checkpoints.at(frame, node)
        if trace.budget:
            trace.budget.count_statement(node, frame.position.file, trace.b.loc[0])
        if trace.executed > MAX_STATEMENTS:
            raise Unsupported(f"more than {MAX_STATEMENTS:,} statements, with its helpers inlined")
        if type(node) not in _EXECUTORS:
            raise Unsupported(_NAMES.get(type(node), "a statement that is new in this version of Python"))
        if isinstance(node, ast.If) and (
            jumps.ends_in_jump(frame, node.body) or jumps.ends_in_jump(frame, node.orelse)
        ):
            condition = expressions.test(frame, node.test)
            if condition.variables():
                # What follows runs only after the other arm, so it can go there, with no test of the jump.
                arms = [
                    arm if jumps.ends_in_jump(frame, arm) else [*arm, *body[k + 1 :]]
                    for arm in (node.body, node.orelse)
                ]
                _branch(frame, condition, arms, body[-1])
                return
            _branch(frame, condition, [node.body, node.orelse], node)
        else:
            _EXECUTORS[type(node)](frame, node)
        checkpoints.at(frame, None)
        unwinding.prepare()
        if frame.jump.value is not ONWARD:
            if rest := body[k + 1 :]:
                jumps.unless_jumping(frame, lambda: run_block(frame, rest), jumps.live_after(frame, body[-1]), [node])
            return


def _return(frame: Frame, value: Traced) -> None:
    if frame.is_outermost:
        exits.leave(value)
    current().journal.set(frame.result, value)
    jumps.start(frame, RETURN)


executes(ast.Pass, ast.Global, ast.Nonlocal)(lambda frame, node: None)
executes(ast.For)(lambda frame, node: loops.run_for(frame, node))
executes(ast.While)(lambda frame, node: loops.run_while(frame, node))
executes(ast.Try)(lambda frame, node: exceptions.run_try(frame, node))
executes(ast.Raise)(lambda frame, node: exceptions.run_raise(frame, node))
executes(ast.With)(lambda frame, node: context_managers.run_with(frame, node))
executes(ast.Break)(lambda frame, node: jumps.start(frame, BREAK))
executes(ast.Continue)(lambda frame, node: jumps.start(frame, CONTINUE))
executes(ast.Return)(lambda frame, node: _return(frame, node.value and expressions.value_of_node(frame, node.value)))


@executes(ast.Expr)
def _expression(frame: Frame, node: ast.Expr) -> None:
    if not isinstance(node.value, ast.Yield | ast.YieldFrom):
        expressions.value_of_node(frame, node.value)
        return
    assert frame.on_yield is not None
    value = expressions.value_of_node(frame, node.value.value) if node.value.value else None
    if isinstance(node.value, ast.Yield):
        frame.on_yield(value)
    else:
        iteration.for_each(value, frame.on_yield, stop=frame.abandoned)
    if frame.abandoned:
        flow.branch(frame.abandoned(), lambda: _return(frame, None), lambda: None)


@executes(ast.Assign, ast.AnnAssign)
def _assign(frame: Frame, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is not None:
        value = expressions.value_of_node(frame, node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            expressions.assign(frame, target, value)


@executes(ast.AugAssign)
def _augmented(frame: Frame, node: ast.AugAssign) -> None:
    def updated(old: Traced) -> Traced:
        checkpoints.loaded(frame, node.target, old)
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


def _delete(frame: Frame, targets: Sequence[ast.expr]) -> None:
    for target in targets:
        if isinstance(target, ast.Tuple | ast.List):
            _delete(frame, target.elts)
        elif isinstance(target, ast.Name) and target.id in frame.slots:
            frame.read(target.id)
            frame.write(target.id, UNBOUND)
        elif isinstance(target, ast.Subscript):
            containers.delete_item(*(expressions.value_of_node(frame, part) for part in (target.value, target.slice)))
        else:
            raise Unsupported("deleting an attribute or a global")


executes(ast.Delete)(lambda frame, node: _delete(frame, node.targets))


@executes(ast.FunctionDef)
def _define(frame: Frame, node: ast.FunctionDef) -> None:
    decorators = [expressions.value_of_node(frame, decorator) for decorator in node.decorator_list]
    function: Traced = expressions.make_function(frame, node)
    for decorator in reversed(decorators):
        function = abstract.call(decorator, [function], {})
    frame.write(node.name, function)


@executes(ast.Import)
def _import(frame: Frame, node: ast.Import) -> None:
    for alias in node.names:
        imported, top = environment.import_module(alias.name), alias.name.partition(".")[0]
        frame.write(alias.asname or top, imported if alias.asname else environment.import_module(top))


@executes(ast.ImportFrom)
def _import_from(frame: Frame, node: ast.ImportFrom) -> None:
    package = frames.read_global(frame.outer, "__package__") if node.level else None
    source = environment.import_module("." * node.level + (node.module or ""), package)
    for alias in node.names:
        frame.write(alias.asname or alias.name, environment.import_from(source, alias.name))


@executes(ast.Assert)
def _assert(frame: Frame, node: ast.Assert) -> None:
    def failed() -> None:
        message = [expressions.value_of_node(frame, node.msg)] if node.msg else []
        unwinding.throw(abstract.call(AssertionError, message, {}))

    if __debug__:
        flow.branch(expressions.test(frame, node.test), lambda: None, failed)


@executes(ast.If)
def _if(frame: Frame, node: ast.If) -> None:
    _branch(frame, expressions.test(frame, node.test), [node.body, node.orelse], node)


def _branch(frame: Frame, condition: Value, arms: Sequence[Sequence[ast.stmt]], last: ast.stmt) -> None:
    dead = jumps.dead_after(frame, last, arms)
    flow.branch(condition, lambda: run_block(frame, arms[0]), lambda: run_block(frame, arms[1]), dead)
