# mypy: disable-error-code="arg-type,assignment,attr-defined,call-overload,index,list-item,misc"
# mypy: disable-error-code="no-any-return,operator,return-value,type-var,union-attr,unused-ignore"
"""Reading and assigning attributes."""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
from typing import Any

import numpy as np

from jitcore.runtime.calling import guards
from jitcore.runtime.calling.guards import Attribute, Known
from jitcore.trace import numbers
from jitcore.trace.boundary import exits
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Bound, Intrinsic, LocalFunction, Method, OuterFunction
from jitcore.trace.core.context import current, evaluate, fail
from jitcore.trace.core.libraries import belongs_to_numpy
from jitcore.trace.core.models import Model, visible_class
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import ARRAY_ATTRIBUTES
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Accessor, DictValue, Entries, Instance, ListValue, Slot, now
from jitcore.trace.core.untyped import Traced
from jitcore.trace.core.values import (
    UNBOUND,
    Array,
    Opaque,
    Symbolic,
    Union,
    class_of,
    is_number,
    is_python_number,
    is_static,
    options_of,
)
from jitcore.trace.interpreter import calls, operators
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.library_calls import library
from jitcore.trace.numpy.shape import reshape
from jitcore.trace.python import containers, strings


@dataclasses.dataclass(eq=False)
class Super(Symbolic):
    """What `super()` gives."""

    after: type
    instance: Traced
    born: int = dataclasses.field(default_factory=now)
    cls = super


@abstract.get_attribute.implementation
def get_attribute(x: Traced, name: str, default: Traced = UNBOUND) -> Traced:
    if isinstance(x, Union) and default is UNBOUND and any(_has_built_in_method(y, name) for y in x.options):

        def call(*args: Traced, **keywords: Traced) -> Traced:
            return flow.split(x, lambda option: calls.call(get_attribute(option, name), args, keywords))

        return Intrinsic(name, call)  # a method may hold values that could not leave the branch that chose it
    with current().operation(name):
        value = flow.split(x, lambda option: _find(option, name))

        def present(option: Traced) -> Traced:
            if option is UNBOUND and default is UNBOUND:
                fail(AttributeError, f"{class_of(x).__name__!r} object has no attribute {name!r}")
            return default if option is UNBOUND else option

        missing = any(option is UNBOUND for option in options_of(value))
        return flow.split(value, present) if missing else value


def _has_built_in_method(x: Traced, name: str) -> bool:
    return isinstance(getattr(class_of(x), name, None), types.MethodDescriptorType) or (
        isinstance(x, Opaque) and callable(getattr(x.cls, name, None))
    )


def _find(x: Traced, name: str) -> Traced:
    """The attribute, or UNBOUND."""
    inputs = current().inputs
    if isinstance(x, types.ModuleType):
        if name in vars(x) and not _is_frozen(x):
            return inputs.slot((id(vars(x)), name), lambda: inputs.entry(vars(x), Known(vars(x)), name)).value
        return inputs.lift(getattr(x, name), Attribute(Known(x), name)) if hasattr(x, name) else UNBOUND
    if name == "__class__":
        return visible_class(class_of(x))
    if isinstance(x, Instance):
        return _instance_attribute(x, name)
    if isinstance(x, Accessor) and name in x.members:
        return x.members[name]
    if isinstance(x, Super):
        if isinstance(x.instance, type):
            raise Unsupported("super() in a class method")
        order = class_of(x.instance).__mro__
        return _class_attribute(order[order.index(x.after) + 1 :], name, x.instance)
    if isinstance(x, tuple) and hasattr(x, "_fields"):
        return _named_tuple_attribute(x, name)
    if isinstance(x, type) and not issubclass(x, enum.Enum) and x.__module__ != "builtins" and not belongs_to_numpy(x):
        return _class_attribute(x.__mro__, name, None, x)
    if isinstance(x, OuterFunction | Opaque):
        return _object_attribute(x, name)
    if isinstance(x, Bound | LocalFunction | Intrinsic | Method):
        raise refuse(f"the attribute {name!r} of", x)
    if not hasattr(class_of(x), name) and not (is_static(x) and hasattr(x, name)):
        return UNBOUND
    if is_python_number(x) and not is_static(x):
        return numbers.attribute(x, name)
    if isinstance(x, Array) or (is_number(x) and not is_python_number(x)):
        return _array_attribute(x, name)
    if isinstance(x, ListValue | DictValue) or (isinstance(x, tuple) and not is_static(x)):
        return containers.method(x, name)
    if isinstance(x, slice | iteration.Range) and name in ("start", "stop", "step"):
        return getattr(x, name)
    if isinstance(x, enum.Enum) and name not in ("name", "value") and not isinstance(getattr(x, name), enum.Enum):
        return _class_attribute(type(x).__mro__, name, x)
    if is_static(x):
        return arrays.adopt(evaluate(getattr, x, name))
    if strings.is_text(x):
        return strings.method(x, name)
    raise refuse(f"the attribute {name!r} of", x)


def _is_frozen(module: types.ModuleType) -> bool:
    return module.__name__ in ("math", "cmath", "numpy", "sys")


def _array_attribute(x: Traced, name: str) -> Traced:
    if name in ARRAY_ATTRIBUTES:
        return ARRAY_ATTRIBUTES[name](x)
    if callable(getattr(class_of(x), name)):
        return Intrinsic(name, functools.partial(calls.call_array_method, name, x), plain=True)
    raise Unsupported(f"the array attribute {name!r}")


def _object_attribute(x: OuterFunction | Opaque, name: str) -> Traced:
    if isinstance(x, OuterFunction) and hasattr(x.function, name):
        return current().inputs.lift(getattr(x.function, name), Attribute(x.path, name))
    if isinstance(x, Opaque) and (method := library.object_method(x, name)) is not None:
        return method
    raise refuse(f"the attribute {name!r} of", x)


def _named_tuple_attribute(x: Any, name: str) -> Traced:
    if name in x._fields:
        return x[x._fields.index(name)]
    if name == "_fields":
        return x._fields
    if name == "_replace":
        return Intrinsic(name, functools.partial(evaluate, x._replace))
    if name == "_asdict":
        return Intrinsic(name, lambda: DictValue(Entries(x._asdict())))
    return _class_attribute(type(x).__mro__, name, x)


def _class_attribute(order: tuple[type, ...], name: str, instance: Traced, cls: type | None = None) -> Traced:
    """Look through the classes in order, and bind what is found as its descriptor would."""
    inputs = current().inputs
    owner = next((base for base in order if name in vars(base)), None)
    if owner is None:
        if cls and hasattr(cls, name) and name not in ("__name__", "__qualname__"):
            raise Unsupported(f"the attribute {name!r} of a class")
        return getattr(cls, name, UNBOUND) if cls else UNBOUND
    if owner is object and name == "__init__":
        return Intrinsic(name, lambda: None)
    raw = vars(owner)[name]
    # Through the first class that inherits it, so that a later override is seen.
    path = Attribute(Known(next(base for base in order if _descriptor(base, name) is raw)), name)
    if isinstance(raw, functools.cached_property) and isinstance(instance, Instance):
        value = calls.call(inputs.lift(raw.func, Attribute(path, "func")), [instance], {})
        store_attribute(instance, name, value)
        return value
    if isinstance(raw, property) and instance is not None:
        return calls.call(inputs.lift(raw.fget, Attribute(path, "fget")), [instance], {})
    if isinstance(raw, staticmethod):
        return inputs.lift(raw.__func__, path)
    if isinstance(raw, classmethod):
        return Bound(inputs.lift(raw.__func__, Attribute(path, "__func__")), (cls or class_of(instance),))
    if isinstance(raw, types.FunctionType) or hasattr(type(raw), "_jitcore_wraps"):
        function = inputs.lift(raw, path)
        return function if instance is None else Bound(function, (instance,))
    if hasattr(type(raw), "__get__"):
        raise Unsupported(f"the attribute {name!r}, which is a {type(raw).__name__}")
    return inputs.lift(raw, path)


@abstract.special_method.implementation
def special_method(x: Traced, name: str) -> Traced:
    """A method such as `__add__`, where the user's class defines one."""
    if isinstance(x, Accessor):
        return x.members.get(name)
    if isinstance(x, Instance | tuple):
        method = _descriptor(class_of(x), name)
        if method is not None and getattr(method, "__objclass__", None) not in (object, tuple):
            return _class_attribute(class_of(x).__mro__, name, x)
    return None


def _descriptor(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)


def _instance_attribute(x: Instance, name: str) -> Traced:
    raw = _descriptor(x.cls, name)
    if not isinstance(raw, property):
        value = x.slot.value.values.get(name, UNBOUND) if x.path is None else _outer_slot(x, name).value
        if isinstance(raw, types.MemberDescriptorType):
            return value
        if any(option is UNBOUND for option in options_of(value)):
            return flow.split(value, lambda option: _inherited(x, name) if option is UNBOUND else option)
        return value
    return _inherited(x, name)


def _inherited(x: Instance, name: str) -> Traced:
    value = _class_attribute(x.cls.__mro__, name, x)
    if value is UNBOUND and issubclass(x.cls, Model) and hasattr(x.cls.stands_for, name):
        raise Unsupported(f"the method {x.cls.stands_for.__name__}.{name}")
    if value is UNBOUND and (fallback := special_method(x, "__getattr__")) is not None:
        return calls.call(fallback, [name], {})
    return value


def _outer_slot(x: Instance, name: str) -> Slot:
    inputs, path = current().inputs, x.path
    assert path is not None

    def first() -> Traced:
        original = inputs.original(x)
        if not isinstance(_descriptor(x.cls, name), types.MemberDescriptorType) and hasattr(original, "__dict__"):
            return inputs.entry(vars(original), Attribute(path, "__dict__"), name)
        if isinstance(_descriptor(x.cls, name), types.MemberDescriptorType):
            if not hasattr(original, name):
                raise Unsupported(f"the slot {name!r}, which has no value yet", "set it in __init__")
            return inputs.lift(getattr(original, name), Attribute(path, name))
        inputs.guard(guards.TypeIs(path, x.cls))
        return UNBOUND

    return inputs.slot((x, name), first)


@abstract.set_attribute.implementation
def set_attribute(x: Traced, name: str, value: Traced) -> None:
    with current().operation("setattr"):
        if isinstance(x, Union):
            flow.split(x, lambda option: set_attribute(option, name, value))
        elif isinstance(x, Array) and name in ("real", "imag"):
            operators.set_item(get_attribute(x, name), ..., value)
        elif isinstance(x, Array) and name == "shape":
            reshape.set_shape(x, calls.plain(value))
        elif not isinstance(x, Instance):
            raise refuse(f"assigning to the attribute {name!r} of", x)
        elif isinstance(raw := _descriptor(x.cls, name), property) and raw.fset is not None:
            path = Attribute(Attribute(Known(x.cls), name), "fset")
            calls.call(current().inputs.lift(raw.fset, path), [x, value], {})
        elif isinstance(_descriptor(x.cls, "__setattr__"), types.FunctionType) or (
            hasattr(type(raw), "__set__") and not isinstance(raw, types.MemberDescriptorType)
        ):
            raise Unsupported(f"assigning to {name!r}, which the class {x.cls.__name__} intercepts")
        else:
            store_attribute(x, name, value)


@abstract.store_attribute.implementation
def store_attribute(x: Instance, name: str, value: Traced) -> None:
    trace = current()
    if x.path is None:
        trace.journal.set(x.slot, Entries(x.slot.value.values | {name: value}))
        exits.note_change(x)
        return
    slot = _outer_slot(x, name)
    if slot.write_back is None:
        exits.write_back_on_exit(slot, setattr, x, name)
        trace.inputs.changed[x] = None
    trace.journal.assign(slot, value)


def is_numpy_scalar_type(cls: Traced) -> bool:
    return isinstance(cls, type) and issubclass(cls, np.number | np.bool_)
