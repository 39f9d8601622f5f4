"""Executes `with` statements, and models the context managers that are not plain Python objects."""

from __future__ import annotations

import ast
import contextlib
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import fail
from jitcore.trace.core.models import UnknownError
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Accessor, Instance, Slot
from jitcore.trace.core.values import Traced, class_of, is_number
from jitcore.trace.interpreter import activations, early_exits, exceptions, expressions, jumps, statements, unwinding
from jitcore.trace.interpreter.early_exits import Label
from jitcore.trace.interpreter.frames import Frame
from jitcore.trace.python import dicts


@dataclass
class Statement:
    """A `with` statement from one of its items on. `body` takes what the manager gives to `as`."""

    frame: Frame
    node: ast.With
    body: Callable[[Traced], None]

    def may_swallow(self, run: Callable[[Label], None]) -> None:
        """`run` gets the label to jump to with an error that the manager ends."""
        frame, live = self.frame, self.frame.definition.liveness.on_error.get(self.node)
        if live is None:
            raise Unsupported("a context manager that is named like np.errstate")
        dead = jumps.dead_after(frame, self.node, [[self.node]])
        with frame.pinning(live):
            early_exits.block(run, dead)


class Manager(Accessor):
    """A context manager that the tracer models. `run` traces a statement that uses it."""

    def __init__(self, cls: type, run: Callable[[Statement], None], **members: Traced) -> None:
        super().__init__(cls, members)
        self.run = run


def run_with(frame: Frame, node: ast.With) -> None:
    def from_item(items: Sequence[ast.withitem]) -> None:
        if not items:
            return statements.run_block(frame, node.body)

        def body(entered: Traced) -> None:
            if target := items[0].optional_vars:
                expressions.assign(frame, target, entered)
            from_item(items[1:])

        def run(manager: Traced) -> None:
            statement = Statement(frame, node, body)
            manager.run(statement) if isinstance(manager, Manager) else _run_object(manager, statement)

        flow.split(expressions.value_of_node(frame, items[0].context_expr), run)

    from_item(node.items)


def _run_object(manager: Traced, statement: Statement) -> None:
    enter, leave = (abstract.special_method(manager, name) for name in ("__enter__", "__exit__"))
    if enter is None or leave is None:
        if isinstance(manager, Instance) or manager is None or is_number(manager):
            fail(TypeError, f"{class_of(manager).__name__!r} object does not support the context manager protocol")
        raise refuse("a with statement on", manager)
    entered = abstract.call(enter, [], {})

    def run(label: Label) -> None:
        def cleanup(error: Traced) -> None:
            if error is None:
                abstract.call(leave, [None, None, None], {})
                return
            cls = Accessor(type, {}) if class_of(error) is UnknownError else class_of(error)
            with exceptions.handling(error):
                swallows = abstract.truth(abstract.call(leave, [cls, error, Accessor(types.TracebackType, {})], {}))
            flow.branch(swallows, label.jump, lambda: None)

        unwinding.clean_up_after(statement.frame, lambda: statement.body(entered), frozenset(), cleanup)

    with exceptions.returning_later(statement.frame, statement.node):
        statement.may_swallow(run)


@implements(contextlib.suppress, raw=True)
def _suppress(*given: Traced) -> Manager:
    classes = exceptions.error_classes(given)

    def run(statement: Statement, label: Label) -> None:
        scope = unwinding.Catching(statement.frame, [unwinding.Clause(classes, lambda error: label.jump())])
        unwinding.protect(scope, lambda: statement.body(None))

    return Manager(contextlib.suppress, lambda statement: statement.may_swallow(lambda label: run(statement, label)))


# contextlib.contextmanager

_GeneratorManager: type = type(contextlib.contextmanager(lambda: iter(()))())


@implements(_GeneratorManager, raw=True)
def _generator_manager(function: Traced, args: Traced, keywords: Traced) -> Manager:
    """The statement's body takes the place of the `yield`, so that its errors meet the generator's own handlers."""
    made = abstract.call(function, iteration.unpack(args), {str(k): v for k, v in dicts.entries(keywords).items()})
    if not isinstance(made, iteration.Iterator) or not isinstance(made.source, activations.Generator):
        raise Unsupported("contextlib.contextmanager on what is not a generator function")
    generator = made.source

    def require(yields: Slot, count: int) -> None:
        if yields.value is not count:
            raise Unsupported("a context manager that may not yield exactly once")

    def drive(statement: Statement) -> None:
        yields = flow.local_slot(0)

        def body(entered: Traced) -> None:
            require(yields, 0)
            current().journal.set(yields, 1)
            statement.body(entered)

        made.take()
        with unwinding.inside(unwinding.Scope(statement.frame)):
            generator.run(body, None, throws=True)
        require(yields, 1)

    def run(statement: Statement) -> None:
        with exceptions.returning_later(statement.frame, statement.node):
            statement.may_swallow(lambda label: drive(statement))

    return Manager(_GeneratorManager, run)
