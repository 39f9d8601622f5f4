# mypy: disable-error-code="no-any-return"
"""Questions about the process: its modules and its context variables. Guards ask each one again on every call."""

from __future__ import annotations

import contextvars
import importlib
import importlib.util
import operator
import sys
import types

from jitcore.runtime.calling.guards import Absent, Converted, Is, Item, Known
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import current, evaluate, fail, static_value
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import UNBOUND, Marker, Opaque, Traced

_HARMLESS = ("numpy", "math", "cmath", "itertools")  # importing these early does nothing that a program could see
_MISSING = Marker("missing")


@implements(importlib.import_module, raw=True)
def import_module(name: Traced, package: Traced = None) -> types.ModuleType:
    relative, anchor = static_value(name, "a module's name"), static_value(package, "a package's name")
    if not isinstance(relative, str) or not relative or (relative.startswith(".") and not anchor):
        raise Unsupported("an import without a proper name")
    absolute = evaluate(importlib.util.resolve_name, relative, anchor)
    if (module := _find(absolute)) is None:
        fail(ModuleNotFoundError, f"No module named {absolute!r}")
    return module


def import_from(source: types.ModuleType, name: str) -> Traced:
    def submodule() -> Traced:
        if (module := _find(f"{source.__name__}.{name}")) is None:
            fail(ImportError, f"cannot import name {name!r} from {source.__name__!r}")
        return module

    return flow.split(abstract.get_attribute(source, name, _MISSING), lambda x: submodule() if x is _MISSING else x)


def _find(name: str) -> types.ModuleType | None:
    """The module if it has been imported, or None if it cannot be. Importing it now would run its code."""
    inputs, modules, parent = current().inputs, Known(sys.modules), name.rpartition(".")[0]
    if name not in sys.modules:
        package = _find(parent) if parent else None
        if parent and not hasattr(package, "__path__"):
            inputs.guard(Absent(modules, name))
            return None
        if importlib.util.find_spec(name) is None:
            inputs.guard(Absent(modules, name))
            inputs.guard(Is(Converted(Known(sys.intern(name)), importlib.util.find_spec), None))
            return None
        if name.partition(".")[0] not in _HARMLESS:
            inputs.guard(Absent(modules, name))
            raise Unsupported(f"the first import of {name}", "import it at the top of the file")
        importlib.import_module(name)
    module = inputs.lift(sys.modules[name], Item(modules, name))
    if module is not None and not isinstance(module, types.ModuleType):
        raise refuse("importing a", module)
    return module


@implements(contextvars.ContextVar.get, raw=True)
def _get_variable(variable: Traced, default: Traced = UNBOUND, /) -> Traced:
    inputs = current().inputs
    if not isinstance(variable, Opaque) or (path := inputs.path_of(variable)) is None:
        raise refuse("reading", variable)
    path = Converted(path, _value_or_default if default is UNBOUND else _value)
    found = inputs.lift(path.convert(variable.example), path)
    if found is not _Unset:
        return found
    if default is UNBOUND:
        fail(LookupError, "the context variable has no value")
    return default


class _Unset:
    """In place of the value of a context variable that has none."""


_value = operator.methodcaller("get", _Unset)


def _value_or_default(variable: contextvars.ContextVar[object]) -> object:
    try:
        return variable.get()
    except LookupError:
        return _Unset
