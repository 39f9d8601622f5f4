"""Asking what sort of thing a value is: `type`, `callable`, `isinstance` and `issubclass`."""

from __future__ import annotations

import abc
import functools
import types
import typing
import weakref
from collections.abc import Callable

import numpy as np

from jitcore.runtime.calling import guards
from jitcore.runtime.calling.guards import Attribute, Converted, Known
from jitcore.trace.control import flow
from jitcore.trace.control.iteration import Iterator
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Bound, OuterFunction
from jitcore.trace.core.context import InModel, current
from jitcore.trace.core.errors import evaluate, fail
from jitcore.trace.core.models import visible_class
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Instance
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Traced, class_of, number

_ProtocolMeta = type(typing.SupportsIndex)
_DTypeMeta = type(np.dtype)  # which has its own tests from NumPy 2.6 on


def type_of(x: Traced) -> type:
    if isinstance(x, type | types.ModuleType):
        lookup.special(x, "__class__")
    if isinstance(x, OuterFunction | Bound) and (wrapper := current().inputs.wrappers.get(x)):
        return type(wrapper[0])
    if current().inputs.sizes.only_program and isinstance(x, Instance | tuple):
        # A saved program takes any class with the same attributes, unless it finds this guard.
        current().inputs.guard(guards.Equals(Attribute(Known(class_of(x)), "__name__"), class_of(x).__name__))
    if isinstance(x, Iterator) and x.cls is object:
        raise Unsupported("the class of an iterator")
    return visible_class(class_of(x))


implements(type, raw=True)(lambda x, /: flow.split(x, type_of))
implements(callable, raw=True)(lambda x, /: flow.split(x, lambda y: bool(lookup.member(type_of(y), "__call__"))))


def reported_class(x: Traced) -> type:
    """`x.__class__`, which a proxy answers with the class of what it stands for."""
    cls = type_of(x)
    hooks = [lookup.member(cls, name) for name in ("__class__", "__getattribute__")]
    if cls in weakref.ProxyTypes or any(hook.is_users for hook in hooks):
        raise refuse("the `__class__` of", x)
    return cls


def _any_class(classes: Traced, test: Callable[[type], Traced]) -> Traced:
    """Whether the test holds for a class among nested tuples and unions, which are tried in order."""
    if isinstance(classes, type):
        return test(classes)
    parts = typing.get_args(classes) if isinstance(classes, types.UnionType) else classes
    if not isinstance(parts, tuple):
        static_value(classes, "a class")
        fail(TypeError, "the second argument must be a type, a tuple of types, or a union")
    if not parts:
        return False
    first = abstract.truth(_any_class(parts[0], test))
    return flow.branch(first, lambda: True, lambda: _any_class(parts[1:], test))


@implements(isinstance, raw=True)
def _isinstance(x: Traced, classes: Traced, /) -> Traced:
    return flow.split_all([classes], lambda c: flow.split(x, lambda y: _any_class(c, functools.partial(_is_a, y))))


def _is_a(x: Traced, cls: type) -> Traced:
    actual = type_of(x)
    if actual is cls:
        return True
    check = lookup.special(cls, "__instancecheck__")
    if check.owner is type:
        return _type_instancecheck(cls, x)
    if check.owner in (abc.ABCMeta, _DTypeMeta) or (check.owner is _ProtocolMeta and not _is_protocol(cls)):
        return _is_subclass(reported_class(x), cls)
    if check.owner is _ProtocolMeta:
        return _follows_protocol(x, cls)
    return _ask_metaclass(cls, "__instancecheck__", x)


@implements(vars(type)["__instancecheck__"], raw=True)
def _type_instancecheck(cls: Traced, x: Traced, /) -> Traced:
    return cls in lookup.mro(type_of(x)) or cls is reported_class(x)


def _ask_metaclass(cls: type, name: str, subject: Traced) -> Traced:
    if (method := abstract.special_method(cls, name)) is None:
        raise Unsupported(f"a test against the class {cls.__name__}")
    return number(abstract.truth(abstract.call(method, [subject], {})), bool)


@implements(issubclass, raw=True)
def _issubclass(derived: Traced, classes: Traced, /) -> Traced:
    def test(cls: Traced, bases: Traced) -> Traced:
        if not isinstance(cls, type):
            raise refuse("issubclass() of", cls)
        return _any_class(bases, functools.partial(_is_subclass, cls))

    return flow.split_all([derived, classes], test)


def _is_subclass(derived: type, cls: type) -> Traced:
    check = lookup.special(cls, "__subclasscheck__")
    if check.owner is type:
        return cls in lookup.mro(derived)
    if check.owner is _DTypeMeta:
        return bool(evaluate(issubclass, derived, cls))
    if check.owner not in (abc.ABCMeta, _ProtocolMeta):
        return _ask_metaclass(cls, "__subclasscheck__", derived)
    # An abstract class remembers its answers, and forgets only a "no", when another class is registered somewhere.
    answer = bool(evaluate(issubclass, derived, cls))
    if not answer and not isinstance(current().position, InModel):
        test = types.MethodType(vars(abc)["_abc_subclasscheck"], cls)  # which costs a guard no Python frame
        current().inputs.guard(guards.Is(Converted(Known(derived), test), False))
    return answer


def _is_protocol(cls: type) -> bool:
    return bool(vars(cls).get("_is_protocol"))


def _follows_protocol(x: Traced, protocol: type) -> Traced:
    """Versions of Python differ in whether they run hooks and properties here, so those are refused."""
    actual = reported_class(x)
    names = vars(protocol).get("__protocol_attrs__") or vars(typing)["_get_protocol_attrs"](protocol)
    is_checkable = getattr(protocol, "_is_runtime_protocol", False)
    if not is_checkable or not all(callable(getattr(protocol, name, None)) for name in names):
        raise Unsupported(f"a test against {protocol.__name__}, which is not a run-time protocol of methods only")
    if _is_subclass(actual, protocol):
        return True
    members = [lookup.member(actual, name) for name in sorted(names)]
    if lookup.is_built_in(actual) and not actual.__dictoffset__:
        return False
    if not lookup.has_python_class(x) or isinstance(x, type) or lookup.member(actual, "__getattr__"):
        raise refuse(f"a test against the protocol {protocol.__name__} of", x)
    if any(found.is_users and type(found.raw) is not types.FunctionType for found in members):
        raise refuse(f"a test against the protocol {protocol.__name__} of", x)
    values = [abstract.get_attribute(x, found.name, None) for found in members]
    return flow.split_all(values, lambda *options: all(option is not None for option in options))
