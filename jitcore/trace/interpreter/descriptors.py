"""The descriptor protocol: what a member of a class gives when it is read, and does when it is assigned."""

from __future__ import annotations

import collections
import enum
import functools
import types

from jitcore.runtime.calling.guards import Attribute, Known
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Bound, Intrinsic, OuterFunction
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate, fail, require
from jitcore.trace.core.lookup import Member
from jitcore.trace.core.models import Model
from jitcore.trace.core.registry import FUNCTIONS
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Accessor, Instance, ListValue
from jitcore.trace.core.values import UNBOUND, Array, Opaque, Traced, class_of, is_number, is_static, number
from jitcore.trace.core.wrappers import Wrapper
from jitcore.trace.interpreter import classes, instances
from jitcore.trace.numpy.core import arrays
from jitcore.trace.python import containers, type_checks
from jitcore.trace.python.stdlib import constant_sets

_TUPLE_FIELD = type(vars(collections.namedtuple("Pair", "first"))["first"])
_LIKE_FUNCTIONS = (types.FunctionType, types.MethodDescriptorType, type(functools.cache(len)))


def is_data_descriptor(found: Member) -> bool:
    """Whether the member takes precedence over the instance's own attributes."""
    return bool(found and _method(found, "__get__") and (_method(found, "__set__") or _method(found, "__delete__")))


def _method(found: Member, name: str) -> Member:
    return lookup.member(type(found.raw), name)


def _unknown(found: Member) -> Unsupported:
    return Unsupported(f"the attribute {found.name!r}, which is a {type(found.raw).__name__}")


def bind(found: Member, instance: Traced, cls: type) -> Traced:
    """`found.__get__(instance, cls)`, or UNBOUND where there is no value. The instance is None for the class itself."""
    if not found:
        return UNBOUND
    getter = _method(found, "__get__")
    if not getter:
        return found.lift()
    if getter.owner is _TUPLE_FIELD and isinstance(instance, tuple):
        found.pin()
        field: Traced = evaluate(found.raw.__get__, instance)
        return field
    if found.is_built_in:
        return _bind_built_in(found, instance, cls)
    if getter.owner in _LIKE_FUNCTIONS or hasattr(type(found.raw), "_jitcore_wraps"):
        function = classes.generated_method(found) or found.lift()
        return function if instance is None else Bound(function, (instance,))
    if getter.owner is staticmethod:
        return found.lift("__func__")
    if getter.owner is classmethod and isinstance(function := found.lift("__func__"), OuterFunction):
        return Bound(function, (cls,))
    if getter.owner is property and instance is not None:
        return UNBOUND if (read := found.lift("fget")) is None else abstract.call(read, [instance], {})
    if getter.owner is functools.cached_property and isinstance(instance, Instance):
        return _cached(found, instance)
    if getter.owner is types.MemberDescriptorType and isinstance(instance, Instance):
        return instances.read(instance, _slot_name(found, instance))
    if type(getter.raw) is types.FunctionType:
        return abstract.call(getter.lift(), [found.lift(), instance, cls], {})
    raise _unknown(found)


def _cached(found: Member, instance: Instance) -> Traced:
    found.pin()
    if found.raw.attrname != found.name or not instances.has_dict(instance.cls):
        raise _unknown(found)

    def compute() -> Traced:
        value = abstract.call(found.lift("func"), [instance], {})
        instances.store(instance, found.name, value)
        return value

    return flow.or_else(instances.read(instance, found.name), compute)


def _slot_name(found: Member, instance: Instance) -> str:
    """Slots are kept by name, so the name must lead to this slot and no other."""
    name: str = found.raw.__name__
    owner = found.raw.__objclass__
    if "__slots__" not in vars(owner) or owner not in instance.cls.__mro__:
        raise _unknown(found)
    if lookup.member(instance.cls, name).raw is not found.raw:
        raise _unknown(found)
    return name


def _bind_built_in(found: Member, instance: Traced, cls: type) -> Traced:
    name = found.name
    if id(found.raw) in FUNCTIONS:
        return found.raw if instance is None else Bound(found.raw, (instance,))
    if instance is not None and found.owner is object and name == "__class__":
        return type_checks.type_of(instance)
    if issubclass(cls, tuple) and (method := classes.named_tuple_method(instance, cls, name)):
        return method
    if isinstance(instance, tuple) and found.owner is tuple:
        return containers.method(instance, name)
    if isinstance(instance, enum.Enum) and name == "value":
        return instances.enum_value(instance)
    if isinstance(instance, type) and hasattr(type(found.raw), "__set__") and found.owner is type:
        return current().inputs.lift(evaluate(found.raw.__get__, instance), Attribute(Known(instance), name))
    if is_static(instance) and name != "__dict__":
        return arrays.adopt(evaluate(found.raw.__get__, instance, cls))
    raise _unknown(found)


def assign(found: Member, instance: Instance, value: Traced) -> bool:
    """`found.__set__(instance, value)`. False where the member leaves the assignment to the instance."""
    if not found or not (_method(found, "__set__") or _method(found, "__delete__")):
        return False
    setter = _method(found, "__set__")
    if setter.owner is property:
        if (write := found.lift("fset")) is None:
            fail(AttributeError, f"property {found.name!r} of {instance.cls.__name__!r} object has no setter")
        abstract.call(write, [instance, value], {})
    elif setter.owner is types.MemberDescriptorType:
        instances.store(instance, _slot_name(found, instance), value)
    elif type(setter.raw) is types.FunctionType:
        abstract.call(setter.lift(), [found.lift(), instance, value], {})
    else:
        raise _unknown(found)
    return True


# Special methods


@abstract.special_method.implementation
def special_method(x: Traced, name: str) -> Traced:
    """A method such as `__add__`, where the user's class defines one."""
    if isinstance(x, Accessor):
        return x.members.get(name)
    if isinstance(x, Wrapper):
        operation = x.special_method(name)
        return operation and Intrinsic(name, operation, plain=True)
    if isinstance(x, Opaque) and x.cls is set:
        return constant_sets.reader(x, name)
    if not lookup.has_python_class(x):
        return None
    found, cls = lookup.special(x, name), class_of(x)
    if not found.is_users:
        if issubclass(cls, Model) and lookup.member(cls.stands_for, name).owner not in (None, object):
            raise Unsupported(f"the method {cls.stands_for.__name__}.{name}")
        return None
    method = bind(found, x, cls)
    if method is None:
        return Intrinsic(name, lambda *args: fail(TypeError, f"{cls.__name__}.{name} is None"))
    if name in _RESULT_CHECKS and not issubclass(cls, Model):
        return Intrinsic(name, lambda: flow.split(abstract.call(method, [], {}), _RESULT_CHECKS[name]))
    return method


def _truth_value(result: Traced) -> Traced:
    if class_of(result) is not bool:
        fail(TypeError, f"__bool__ should return bool, returned {class_of(result).__name__}")
    return result


def _length(result: Traced) -> Traced:
    count = arrays.as_index(result)
    require(builder().apply("greater_equal", count, 0), ValueError, "__len__() should return >= 0")
    return number(count, int)


def _iterator(result: Traced) -> Traced:
    if result is None or is_number(result) or isinstance(result, ListValue | Array | range | iteration.Range | tuple):
        fail(TypeError, f"iter() returned non-iterator of type {class_of(result).__name__!r}")
    if not isinstance(result, iteration.Iterator):
        raise Unsupported(f"an iterator of class {class_of(result).__name__}", "write `__iter__` as a generator")
    return result


_RESULT_CHECKS = {"__bool__": _truth_value, "__len__": _length, "__iter__": _iterator}
