"""Reading and assigning attributes, in the order of Python's own look-up. Whatever is not listed here is refused."""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
from collections.abc import Callable

import numpy as np

from jitcore.runtime.calling import guards
from jitcore.runtime.calling.guards import Attribute, Known
from jitcore.trace import numbers
from jitcore.trace.boundary.inputs import CONSTANT_MODULES
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Bound, Intrinsic, OuterFunction
from jitcore.trace.core.context import InModel, current
from jitcore.trace.core.errors import evaluate, fail
from jitcore.trace.core.models import Model, visible_class
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import ARRAY_ATTRIBUTES, FUNCTIONS, implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Accessor, DictValue, Instance, ListValue, now
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import (
    UNBOUND,
    Array,
    Opaque,
    Scalar,
    Symbolic,
    Traced,
    Union,
    class_of,
    is_number,
    is_python_number,
    is_static,
)
from jitcore.trace.core.wrappers import Wrapper
from jitcore.trace.interpreter import descriptors, exceptions, instances
from jitcore.trace.interpreter.descriptors import special_method
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.library_calls import library
from jitcore.trace.numpy.shape import reshape
from jitcore.trace.python import containers, exception_objects, strings, type_checks

_LAZY_LIBRARIES = ("numpy", "scipy", "jitcore")  # their modules' `__getattr__` imports a submodule, or words an error


@dataclasses.dataclass(eq=False)
class Super(Symbolic):
    """What `super()` gives. `start` is the class whose MRO is searched, and `instance` is None in a class method."""

    after: type
    start: type
    instance: Traced
    born: int = dataclasses.field(default_factory=now)
    cls = super


@implements(super, raw=True)
def _super(after: Traced, obj: Traced, /) -> Traced:
    if isinstance(after, type) and isinstance(obj, type) and after in lookup.mro(obj):
        return Super(after, obj, None)
    if isinstance(after, type) and lookup.has_python_class(obj) and after in lookup.mro(class_of(obj)):
        return Super(after, class_of(obj), obj)
    raise refuse("super() of", obj)


# Reading


@abstract.get_attribute.implementation
def get_attribute(x: Traced, name: str, default: Traced = UNBOUND) -> Traced:
    if isinstance(x, Union) and default is UNBOUND and any(_has_built_in_method(y, name) for y in x.options):

        def call(*args: Traced, **keywords: Traced) -> Traced:
            return flow.split(x, lambda option: abstract.call(get_attribute(option, name), args, keywords))

        return Intrinsic(name, call)  # a method may hold values that could not leave the branch that chose it
    if isinstance(x, Union) and name in ("flags", "flat") and all(isinstance(y, Array) for y in x.options):
        return Union(x.tag, tuple(get_attribute(y, name) for y in x.options))  # these need no branch: they read nothing

    def of(y: Traced) -> Traced:
        if default is UNBOUND:
            return flow.or_else(_find(y, name), lambda: _no_attribute(y, name))
        return flow.or_else(_unless_missing(lambda: _find(y, name)), lambda: default)

    with current().operation(name):
        return flow.split(x, of)


def _no_attribute(x: Traced, name: str) -> Traced:
    fail(AttributeError, f"{visible_class(class_of(x)).__name__!r} object has no attribute {name!r}")


def _unless_missing(find: Callable[[], Traced]) -> Traced:
    """A property or a hook says that there is no attribute by raising."""
    return exceptions.catching(AttributeError, find, lambda: UNBOUND)


def _has_built_in_method(x: Traced, name: str) -> bool:
    method = guards.member_of(class_of(x), name)
    return type(method) is types.MethodDescriptorType or (isinstance(x, Opaque | Wrapper) and callable(method))


def _find(x: Traced, name: str) -> Traced:
    """The attribute, or UNBOUND."""
    if isinstance(x, Super):
        return _super_attribute(x, name)
    if isinstance(x, types.ModuleType) and x.__name__ in CONSTANT_MODULES and name in vars(x):
        return current().inputs.lift(vars(x)[name], Attribute(Known(x), name))
    if exception_objects.owns_attribute(x, name):
        return exception_objects.attribute(x, name)
    if isinstance(x, type) and lookup.is_built_in(x):
        return _constant_attribute(x, name)
    if isinstance(x, Instance) and issubclass(x.cls, Model) and not isinstance(current().position, InModel):
        return _model_attribute(x, x.cls, name)
    if isinstance(x, type | types.ModuleType) or lookup.has_python_class(x):
        return _with_hooks(x, name)
    if name == "__class__":
        return type_checks.reported_class(x)
    if isinstance(x, Wrapper):
        return x.attribute(name)
    if isinstance(x, Accessor) and name in x.members:
        return x.members[name]
    if isinstance(x, OuterFunction):
        return _function_attribute(x, name)
    if type(x) is Bound and isinstance(x.function, OuterFunction) and x not in current().inputs.wrappers:
        return _method_attribute(x, name)
    if isinstance(x, Opaque) and (method := library.object_method(x, name)) is not None:
        return method
    if isinstance(x, Opaque) and lookup.is_immutable(x.cls) and id(own := guards.member_of(x.cls, name)) in FUNCTIONS:
        assert callable(own)
        return Bound(own, (x,))
    return _built_in_attribute(x, name)


def _with_hooks(x: Traced, name: str) -> Traced:
    if isinstance(x, enum.EnumMeta) and type(x) is enum.EnumMeta and name in x.__members__:
        return x[name]  # members cannot be rebound
    if lookup.special(x, "__getattribute__").is_users:
        raise Unsupported(f"an object of class {class_of(x).__name__}, which defines `__getattribute__`")
    if (hook := special_method(x, "__getattr__")) is None:
        return _ordinary_attribute(x, name)
    return flow.or_else(_unless_missing(lambda: _ordinary_attribute(x, name)), lambda: abstract.call(hook, [name], {}))


def _ordinary_attribute(x: Traced, name: str) -> Traced:
    """A data descriptor of the class comes first, then what the object has itself, then the rest of the class."""
    cls = class_of(x)
    found = lookup.member(cls, name)
    if descriptors.is_data_descriptor(found):
        return descriptors.bind(found, x, cls)
    value = flow.or_else(_own_attribute(x, name), lambda: descriptors.bind(found, x, cls))
    return flow.or_else(value, lambda: _module_hook(x, name)) if isinstance(x, types.ModuleType) else value


def _own_attribute(x: Traced, name: str) -> Traced:
    inputs = current().inputs
    if isinstance(x, Instance):
        return instances.read(x, name)
    if isinstance(x, enum.EnumMeta) and name in x.__members__:
        return x.__members__[name]
    if isinstance(x, type):
        return descriptors.bind(lookup.member(x, name), None, x)
    if isinstance(x, types.ModuleType):
        return inputs.entry_slot(vars(x), Known(vars(x)), name).value
    return UNBOUND if isinstance(x, tuple) else instances.read_dict(x, Known(x), name)  # a tuple with any is opaque


def _module_hook(x: types.ModuleType, name: str) -> Traced:
    if x.__name__.partition(".")[0] in _LAZY_LIBRARIES:
        found = getattr(x, name, UNBOUND)
        return found if found is UNBOUND else current().inputs.lift(found, Attribute(Known(x), name))
    hook = _own_attribute(x, "__getattr__")
    return hook if hook is UNBOUND else abstract.call(hook, [name], {})


def _super_attribute(x: Super, name: str) -> Traced:
    found = lookup.member_after(x.start, x.after, name)
    if name == "__class__" or (not found and hasattr(super, name)):
        raise refuse(f"the attribute {name!r} of", x)
    return descriptors.bind(found, x.instance, x.start)


def _model_attribute(x: Instance, model: type[Model], name: str) -> Traced:
    """The user's code sees only the names that the real class has."""
    if not lookup.member(model.stands_for, name):
        return UNBOUND

    def unmodelled() -> Traced:
        raise Unsupported(f"the method {model.stands_for.__name__}.{name}")

    is_borrowed = name.startswith("__") and name != "__class__" and not callable(getattr(model, name, None))
    return unmodelled() if is_borrowed else flow.or_else(_ordinary_attribute(x, name), unmodelled)


def _function_attribute(x: OuterFunction, name: str) -> Traced:
    inputs = current().inputs
    function, path = inputs.wrappers.get(x, (x.function, x.path))
    if function is not x.function and name not in getattr(function, "__dict__", ()):
        raise Unsupported(f"the attribute {name!r} of a compiled function")
    found = lookup.member(type(function), name)
    if descriptors.is_data_descriptor(found):
        return inputs.lift(getattr(function, name), Attribute(path, name))
    value = instances.read_dict(function, path, name)
    return descriptors.bind(found, x, types.FunctionType) if value is UNBOUND else value


def _method_attribute(x: Bound, name: str) -> Traced:
    """What the class of methods lacks is read from the function."""
    if name in ("__func__", "__self__"):
        return x.function if name == "__func__" else x.args[0]
    if hasattr(types.MethodType, name) and name not in ("__name__", "__qualname__", "__doc__", "__module__"):
        raise refuse(f"the attribute {name!r} of", x)
    return _find(x.function, name)


def _built_in_attribute(x: Traced, name: str) -> Traced:
    cls = class_of(x)
    if is_static(x) and not is_number(x) and cls is not tuple:
        return _constant_attribute(x, name)
    if not (is_number(x) or strings.is_text(x) or cls in (np.ndarray, list, dict, tuple, slice, range)):
        raise refuse(f"the attribute {name!r} of", x)
    if guards.member_of(cls, name) is guards.MISSING:
        return UNBOUND
    if is_python_number(x):
        return numbers.attribute(x, name) if isinstance(x, Scalar) else _constant_attribute(x, name)
    if isinstance(x, Array) or is_number(x):
        return _array_attribute(x, name)
    if isinstance(x, tuple) and lookup.can_fold(x):
        return _constant_attribute(x, name)
    if isinstance(x, ListValue | DictValue | tuple):
        return containers.method(x, name)
    if isinstance(x, slice | iteration.Range) and name in ("start", "stop", "step"):
        bound: Traced = getattr(x, name)
        return bound
    if strings.is_text(x):
        return strings.method(x, name)
    raise refuse(f"the attribute {name!r} of", x)


def _constant_attribute(x: Traced, name: str) -> Traced:
    if name == "__class__" and isinstance(x, type):
        return type(x)
    return arrays.adopt(evaluate(getattr, x, name, UNBOUND))


def _array_attribute(x: Traced, name: str) -> Traced:
    if name in ARRAY_ATTRIBUTES:
        return ARRAY_ATTRIBUTES[name](x)
    if callable(getattr(class_of(x), name)):
        return Intrinsic(name, functools.partial(abstract.call_array_method, name, x), plain=True)
    raise Unsupported(f"the array attribute {name!r}")


@implements(object.__getattribute__, raw=True)
def _object_getattribute(x: Traced, name: Traced, /) -> Traced:
    if not isinstance(x, Instance):
        raise refuse("object.__getattribute__ on", x)
    known = attribute_name(name)
    return flow.or_else(_ordinary_attribute(x, known), lambda: _no_attribute(x, known))


def attribute_name(name: Traced) -> str:
    if not isinstance(known := static_value(name, "a name"), str):
        fail(TypeError, f"attribute name must be string, not {type(known).__name__!r}")
    return str.__str__(known)


@implements(getattr, raw=True)
def _getattr(x: Traced, name: Traced, default: Traced = UNBOUND, /) -> Traced:
    return flow.split(name, lambda known: get_attribute(x, attribute_name(known), default))


@implements(hasattr, raw=True)
def _hasattr(x: Traced, name: Traced, /) -> Traced:
    def has(y: Traced, known: str) -> Traced:
        if not isinstance(y, Opaque) and (is_number(y) or class_of(y) in (np.ndarray, list, dict, tuple)):
            return guards.member_of(class_of(y), known) is not guards.MISSING
        return flow.split(_unless_missing(lambda: _find(y, known)), lambda found: found is not UNBOUND)

    return flow.split(x, lambda y: flow.split(name, lambda known: has(y, attribute_name(known))))


# Assigning


@abstract.set_attribute.implementation
def set_attribute(x: Traced, name: str, value: Traced) -> None:
    with current().operation("setattr"):
        if isinstance(x, Union):
            flow.split(x, lambda option: set_attribute(option, name, value))
        elif isinstance(x, Wrapper):
            flow.split(abstract.plain(value), lambda option: x.set_attribute(name, option))
        elif isinstance(x, Array) and name in ("real", "imag"):
            abstract.set_item(get_attribute(x, name), ..., value)
        elif isinstance(x, Array) and name == "shape":
            reshape.set_shape(x, abstract.plain(value))
        elif isinstance(x, Instance) and lookup.member(x.cls, "__setattr__").is_users:
            abstract.call(special_method(x, "__setattr__"), [name, value], {})
        else:
            _object_setattr(x, name, value)


@implements(object.__setattr__, raw=True)
def _object_setattr(x: Traced, name: Traced, value: Traced, /) -> None:
    known = attribute_name(name)
    is_closed = isinstance(x, Array | ListValue | DictValue) or is_number(x) or x is None or type(x) in (tuple, str)
    if is_closed and guards.member_of(class_of(x), known) is guards.MISSING:
        _no_attribute(x, known)
    if not isinstance(x, Instance) or not _may_assign(x.cls, known):
        raise refuse(f"assigning to the attribute {known!r} of", x)
    if not descriptors.assign(lookup.member(x.cls, known), x, value):
        if not instances.has_dict(x.cls):
            _no_attribute(x, known)
        instances.store(x, known, value)


def _may_assign(cls: type, name: str) -> bool:
    if not issubclass(cls, Model) or isinstance(current().position, InModel):
        return True
    return type(lookup.member(cls.stands_for, name).raw) is types.MemberDescriptorType


@implements(setattr, raw=True)
def _setattr(x: Traced, name: Traced, value: Traced, /) -> None:
    flow.split(name, lambda known: set_attribute(x, attribute_name(known), value))


def is_numpy_scalar_type(cls: Traced) -> bool:
    return isinstance(cls, type) and cls is not np.timedelta64 and issubclass(cls, np.number | np.bool_)
