"""`np.errstate`, `np.seterr` and `warnings.catch_warnings`: settings that only calls to Python notice."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from jitcore.ir.graph import Op
from jitcore.runtime.calling import error_helpers, float_errors, guards, sites
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import new_dict
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Opaque, Traced, is_static
from jitcore.trace.interpreter import unwinding
from jitcore.trace.interpreter.context_managers import Manager, Statement
from jitcore.trace.numpy.elementwise import error_modes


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
        return Intrinsic("errstate", lambda *args, **named: under_modes(lambda: abstract.call(function, args, named)))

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
