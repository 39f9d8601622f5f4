"""Executes `with` statements, and models the context managers that are not plain Python objects."""

from __future__ import annotations

import ast
import contextlib
import types
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitcore.ir.graph import Op
from jitcore.runtime.calling import error_helpers, float_errors, guards, sites
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import current, evaluate, fail, static_value
from jitcore.trace.core.models import UnknownError
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Accessor, Instance, Slot, new_dict
from jitcore.trace.core.values import Opaque, Traced, class_of, is_number, is_static
from jitcore.trace.interpreter import calls, early_exits, exceptions, expressions, jumps, statements, unwinding
from jitcore.trace.interpreter.early_exits import Label
from jitcore.trace.interpreter.frames import Frame
from jitcore.trace.numpy.elementwise import error_modes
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
    entered = calls.call(enter, [], {})

    def run(label: Label) -> None:
        def cleanup(error: Traced) -> None:
            if error is None:
                calls.call(leave, [None, None, None], {})
                return
            cls = Accessor(type, {}) if class_of(error) is UnknownError else class_of(error)
            with exceptions.handling(error):
                swallows = abstract.truth(calls.call(leave, [cls, error, Accessor(types.TracebackType, {})], {}))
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
    made = calls.call(function, iteration.unpack(args), {str(k): v for k, v in dicts.entries(keywords).items()})
    if not isinstance(made, iteration.Iterator) or not isinstance(made.source, calls.Generator):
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


# np.errstate


@implements(np.errstate, raw=True)
def errstate(**keywords: Traced) -> Manager:
    modes = {name: static_value(mode, "an error mode") for name, mode in keywords.items()}
    evaluate(np.errstate, **modes)
    if "call" in modes or any(mode not in ("ignore", "warn", None) for mode in modes.values()):
        raise Unsupported("an np.errstate that raises or calls", "test the results with np.isfinite instead")

    def under_modes(body: Callable[[], Traced]) -> Traced:
        with unwinding.inside(_ErrorModes(tuple(modes.items()))):
            return body()

    def decorate(function: Traced) -> Traced:
        return Intrinsic("errstate", lambda *args, **named: under_modes(lambda: calls.call(function, args, named)))

    def run(statement: Statement) -> None:
        under_modes(lambda: statement.body(None))

    return Manager(np.errstate, run, __call__=Intrinsic("errstate", decorate))


class _ErrorModes(unwinding.Scope):
    """An open `np.errstate`. Only calls to NumPy notice floating-point errors, so each sets the modes itself."""

    def __init__(self, modes: tuple[tuple[str, Traced], ...]) -> None:
        super().__init__(None)
        self.modes = modes

    def allows_yield(self) -> bool:
        return True

    def wrap(self, call: Op, template: sites.Template) -> sites.Template:
        if call.attrs.get("outside") and call.attrs["name"] != error_modes.REPETITION:
            return template
        return unwinding.around(float_errors.under_modes, call, template, self.modes)


class _SavedMode(Opaque):
    """What `np.seterr` has given back. Guards have shown that it only ignores or warns."""


@implements(np.geterr, raw=True)
def _get_modes() -> Traced:
    return _set_modes()


@implements(np.seterr, raw=True)
def _set_modes(*args: Traced, **keywords: Traced) -> Traced:
    """The call is really made, since the modes stay set if the function does not restore them."""
    given = (*args, *keywords.values())
    is_harmless = all(isinstance(x, _SavedMode) or (is_static(x) and x in ("ignore", "warn", None)) for x in given)
    if not is_harmless or error_modes.are_trapped() or any(isinstance(x, _ErrorModes) for x in unwinding.scopes()):
        raise Unsupported("an np.seterr that raises, calls, or is inside np.errstate", "use np.errstate alone")
    boxer, result = boxing.Boxer(), python_calls.Result()
    saved = {name: result.object(guards.Item(python_calls.RESULT, name), str) for name in np.geterr()}
    result.emit(boxer, boxer.apply(np.seterr, *args, keywords=keywords), "seterr", outside=bool(given))
    return new_dict({name: _SavedMode(mode.value, str) for name, mode in saved.items()})


# warnings.catch_warnings


class _Filters(unwinding.Scope):
    """An open `warnings.catch_warnings`. Only calls to Python can warn, so each installs the filters itself."""

    def __init__(self) -> None:
        super().__init__(None)
        self.added: list[tuple[Any, ...]] = []

    def wrap(self, call: Op, template: sites.Template) -> sites.Template:
        if not self.added or (call.attrs.get("outside") and call.attrs["name"] != "warn"):
            return template
        return unwinding.around(error_helpers.under_filters, call, template, tuple(self.added))


@implements(warnings.catch_warnings, raw=True)
def _catch_warnings(*, record: Traced = False, action: Traced = None, **filtering: Traced) -> Manager:
    if record is not False:
        raise Unsupported("recording warnings")

    def run(statement: Statement) -> None:
        with unwinding.inside(_Filters()):
            if action is not None:
                _simple_filter(action, **filtering)
            statement.body(None)

    return Manager(warnings.catch_warnings, run)


@implements(warnings.simplefilter, raw=True)
def _simple_filter(action: Traced, category: Traced = Warning, lineno: Traced = 0, append: Traced = False) -> None:
    _filter(action, "", category, "", lineno, append)


@implements(warnings.filterwarnings, raw=True)
def _filter(
    action: Traced,
    message: Traced = "",
    category: Traced = Warning,
    module: Traced = "",
    lineno: Traced = 0,
    append: Traced = False,
) -> None:
    arguments = static_value((action, message, category, module, lineno, append), "a warnings filter")
    scope = next((scope for scope in unwinding.scopes() if isinstance(scope, _Filters)), None)
    if scope is None or scope.depth != current().region_depth:
        raise Unsupported("a warnings filter that is not set at the start of `with warnings.catch_warnings()`")
    if arguments[0] not in ("ignore", "always") or arguments[3] or arguments[4]:
        raise Unsupported("a warnings filter that does more than ignore or show a kind of warning")
    with warnings.catch_warnings():
        evaluate(warnings.filterwarnings, *arguments)
    scope.added.append(arguments)
