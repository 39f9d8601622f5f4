"""Executes `try` and `raise` statements."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import numpy as np

from jitcore.ir.graph import Region
from jitcore.runtime.calling.error_helpers import ErrorClasses
from jitcore.trace.boundary import exits
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import fail
from jitcore.trace.core.signals import Unreachable, Unsupported
from jitcore.trace.core.values import DEAD, UNBOUND, Traced, class_of
from jitcore.trace.interpreter import early_exits, expressions, jumps, statements, unwinding
from jitcore.trace.interpreter.early_exits import Label
from jitcore.trace.interpreter.frames import Frame
from jitcore.trace.interpreter.jumps import ONWARD, RETURN
from jitcore.trace.interpreter.unwinding import Catching, Clause, Handling
from jitcore.trace.python import exception_objects
from jitcore.trace.source.liveness import assigned_names, scope_walk

# Compiled code gives no such warnings, and cannot go on once it is out of memory.
_UNSEEN = (Warning, RuntimeWarning, np.exceptions.ComplexWarning, MemoryError)


def catching(classes: type[BaseException], body: Callable[[], Traced], handler: Callable[[], Traced]) -> Traced:
    """`body()`, or `handler()` if that raises: for the places where CPython itself catches an error."""

    def run(label: Label) -> Traced:
        return unwinding.protect(Catching(None, [Clause((classes,), lambda error: label.jump(handler()))]), body)

    return early_exits.block(run)


def run_try(frame: Frame, node: ast.Try) -> None:
    def protected() -> None:
        _try_except(frame, node) if node.handlers else statements.run_block(frame, node.body)

    if not node.finalbody:
        return protected()
    reads = {name.id for part in node.finalbody for name in ast.walk(part) if isinstance(name, ast.Name)}

    def run(label: Label) -> None:
        def cleanup(error: Traced) -> None:
            journal, pending = current().journal, frame.jump.value
            journal.set(frame.jump, ONWARD)
            with handling(error):
                statements.run_block(frame, node.finalbody)
            # A jump out of the block takes the place of the jump or the error that was under way.
            overrides = (lambda: None) if error is None else label.jump
            flow.branch(jumps.jump_is(frame, "equal", ONWARD), lambda: journal.set(frame.jump, pending), overrides)

        def body() -> None:
            with frame.pinning(frame.definition.liveness.on_error[node] if not node.handlers else reads | jumping):
                protected()

        unwinding.clean_up_after(frame, body, reads, cleanup)

    jumping = frame.definition.liveness.on_error[node] if jumps.leaving(frame, [node.finalbody]) else frozenset()
    with returning_later(frame, node):
        early_exits.block(run, jumps.dead_after(frame, node, [[node]]))


def _try_except(frame: Frame, node: ast.Try) -> None:
    def clause(handler: ast.ExceptHandler, label: Label) -> Clause:
        def run(error: Traced) -> NoReturn:
            current().journal.set(frame.jump, ONWARD)
            with handling(error) as caught:
                if handler.name:
                    frame.write(handler.name, caught)
                statements.run_block(frame, handler.body)
            if handler.name:
                frame.write(handler.name, UNBOUND)
            label.jump()

        return Clause(_classes_of(frame, node, handler), run)

    def run(label: Label) -> None:
        scope = Catching(frame, [clause(handler, label) for handler in node.handlers])
        with frame.pinning(frame.definition.liveness.on_error[node]):
            unwinding.protect(scope, lambda: statements.run_block(frame, node.body))
        if node.orelse:
            live = jumps.live_after(frame, node)
            jumps.unless_jumping(frame, lambda: statements.run_block(frame, node.orelse), live, node.body)

    early_exits.block(run, jumps.dead_after(frame, node, [[node]]))


def _classes_of(frame: Frame, node: ast.Try, handler: ast.ExceptHandler) -> ErrorClasses:
    """Python evaluates the clause only when there is an error. Doing so now is right if that does nothing at all."""
    if handler.type is None:
        return (BaseException,)
    names = {name.id for name in ast.walk(handler.type) if isinstance(name, ast.Name)}
    region = Region()
    try:
        with flow.statements_in(region), unwinding.inside(None):
            classes = expressions.value_of_node(frame, handler.type)
    except Unreachable:
        classes = None
    frame.position.node = node
    if region.ops or names & assigned_names(node.body):
        raise Unsupported("an `except` clause whose classes are not known before its `try`")
    return error_classes(classes)


def error_classes(given: Traced) -> ErrorClasses:
    classes: Sequence[Traced] = given if isinstance(given, tuple) else (given,)
    found = tuple(cls for cls in classes if isinstance(cls, type) and issubclass(cls, BaseException))
    if len(found) < len(classes) or any(type(cls) is not type for cls in found):
        raise Unsupported("catching what is not a plain exception class")
    if unseen := [cls for cls in found if cls in _UNSEEN]:
        raise Unsupported(f"catching a {unseen[0].__name__}")
    return found


@contextmanager
def handling(error: Traced) -> Iterator[Traced]:
    caught = None if error is None else exception_objects.caught(error)
    with unwinding.inside(unwinding.innermost() if error is None else Handling(caught)):
        yield caught


@contextmanager
def returning_later(frame: Frame, node: ast.stmt) -> Iterator[None]:
    """Turn the outermost function's `return` inside the statement into a jump, so that a cleanup runs first."""
    if not frame.is_outermost or not any(isinstance(inner, ast.Return) for inner in scope_walk([node])):
        yield
        return
    with frame.nested(frame.nesting()._replace(is_outermost=False)):
        yield
    journal, result = current().journal, frame.result.value
    if result is not DEAD:
        flow.branch(jumps.jump_is(frame, "equal", RETURN), lambda: exits.leave(result), lambda: None)
        journal.set(frame.result, DEAD)
    if not jumps.leaving(frame, [[node]]):
        journal.set(frame.jump, ONWARD)


def run_raise(frame: Frame, node: ast.Raise) -> None:
    if node.exc is None:
        active = next((scope for scope in unwinding.scopes() if isinstance(scope, Handling)), None)
        if active is None:
            raise Unsupported("a bare `raise` outside a handler")
        builder().loc = active.location
        unwinding.throw(exception_objects.uncaught(active.error))
    parts = [expressions.value_of_node(frame, part) for part in (node.exc, node.cause) if part]
    flow.split_all(parts, _raise)


def _raise(error: Traced, *cause: Traced) -> NoReturn:
    error = _exception(error)
    if cause:
        error = exception_objects.linked(error, "__cause__", None if cause[0] is None else _exception(cause[0]))
    unwinding.throw(error)


def _exception(x: Traced) -> Traced:
    made = abstract.call(x, [], {}) if isinstance(x, type) and issubclass(x, BaseException) else x
    if not issubclass(class_of(made), BaseException):
        if class_of(made) is object:
            raise Unsupported("raising an object whose class is known only at run time")
        fail(TypeError, "exceptions must derive from BaseException")
    return made
