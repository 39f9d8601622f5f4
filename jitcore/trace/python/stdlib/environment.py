"""Questions about the process: its modules and its context variables. Guards ask each one again on every call."""

from __future__ import annotations

import contextvars
import functools
import importlib
import importlib.machinery
import importlib.util
import operator
import sys

import numpy as np

from jitcore.runtime.calling.guards import Absent, Converted, Is, Item, Known
from jitcore.trace.control import flow
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import evaluate, fail
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Accessor, new_dict
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import UNBOUND, Marker, Opaque, Traced
from jitcore.trace.numpy.core import arrays

_HARMLESS = ("numpy", "math", "cmath", "itertools")  # importing these early does nothing that a program could see
_MISSING = Marker("missing")


@implements(importlib.import_module, raw=True)
def import_module(name: Traced, package: Traced = None) -> Traced:
    relative, anchor = static_value(name, "a module's name"), static_value(package, "a package's name")
    if not isinstance(relative, str) or not relative or (relative.startswith(".") and not anchor):
        raise Unsupported("an import without a proper name")
    absolute = evaluate(importlib.util.resolve_name, relative, anchor)
    if (module := _find(absolute)) is None:
        fail(ModuleNotFoundError, f"No module named {absolute!r}")
    return module


def import_from(source: Traced, name: str) -> Traced:
    package = static_value(abstract.get_attribute(source, "__name__"), "a module's name")

    def submodule() -> Traced:
        if (module := _find(f"{package!s}.{name}")) is None:
            fail(ImportError, f"cannot import name {name!r} from {package!r}")
        return module

    return flow.or_else(abstract.get_attribute(source, name, _MISSING), submodule, _MISSING)


def _find(name: str) -> Traced:
    """The module if it has been imported, or None if it cannot be. Importing it now would run its code."""
    inputs, modules, parent = current().inputs, Known(sys.modules), name.rpartition(".")[0]
    if name not in sys.modules:
        if parent and (_find(parent) is None or not hasattr(sys.modules[parent], "__path__")):
            inputs.guard(Absent(modules, name))
            return None
        if not _can_be_found(name):
            inputs.guard(Absent(modules, name))
            inputs.guard(Is(Converted(Known(sys.intern(name)), _can_be_found), False))
            return None
        if name.partition(".")[0] not in _HARMLESS:
            inputs.guard(Absent(modules, name))
            raise Unsupported(f"the first import of {name}", "import it at the top of the file")
        importlib.import_module(name)
    return inputs.lift(sys.modules[name], Item(modules, name))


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
    """The marker for a context variable that has no value."""


_value = operator.methodcaller("get", _Unset)


def _value_or_default(variable: contextvars.ContextVar[object]) -> object:
    try:
        return variable.get()
    except LookupError:
        return _Unset


@implements(importlib.util.find_spec, raw=True)
def _find_spec(name: Traced) -> Traced:
    """None, or a spec that can only be tested for being there."""
    known = static_value(name, "a module's name")
    if not isinstance(known, str) or not known.isidentifier():
        raise Unsupported("importlib.util.find_spec on anything but a top-level name")
    path = Converted(Known(sys.intern(known)), _can_be_found)
    found = current().inputs.lift(evaluate(_can_be_found, known), path)
    return Accessor(importlib.machinery.ModuleSpec, {}) if found else None


def _can_be_found(name: str) -> bool:
    return importlib.util.find_spec(name) is not None


@implements(method="__array_namespace__")
def _array_namespace(x: Traced, /, *, api_version: Traced = None) -> Traced:
    return lookup.fold(np.empty(0).__array_namespace__, api_version=static_value(api_version, "`api_version`"))


def namespace_info(cls: type) -> Accessor:
    """`xp.__array_namespace_info__()`. The array API standard has its methods describe the library, and do no more."""
    info = cls()

    def ask(name: str, /, **keywords: Traced) -> Traced:
        answer = evaluate(getattr(info, name), **{key: static_value(x, f"`{key}`") for key, x in keywords.items()})
        return new_dict(answer) if isinstance(answer, dict) else arrays.adopt(answer)

    names = ("capabilities", "default_device", "default_dtypes", "devices", "dtypes")
    return Accessor(cls, {name: Intrinsic(name, functools.partial(ask, name)) for name in names})
