"""Making instances of the user's classes, and the methods that `dataclasses` and `namedtuple` write for them."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import types
from collections.abc import Mapping, Sequence
from typing import Any

from jitcore.runtime.calling.guards import Attribute, Known
from jitcore.trace.boundary.classes import is_plain_named_tuple
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Intrinsic, OuterFunction
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import evaluate, fail
from jitcore.trace.core.lookup import Member
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Entries, Instance, new_dict
from jitcore.trace.core.values import UNBOUND, Traced, Union, class_of
from jitcore.trace.interpreter import frames
from jitcore.trace.python import exception_objects

_DATACLASS_INIT = "__create_fn__.<locals>.__init__"  # the name of the code that `dataclasses` generates


def construct(cls: type, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Traced:
    if isinstance(cls, enum.EnumMeta):
        return _enum_member(cls, args, keywords)
    return _instantiate(cls, *args, **keywords)


def _enum_member(cls: enum.EnumMeta, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Traced:
    """`cls(value)`, folded. It is refused if no member has the value and the user has defined `_missing_`."""
    given = (*args, *keywords.values())
    if len(given) != 1 or not lookup.can_fold(given):
        raise Unsupported(f"making a {cls.__name__} from a value that is computed at run time")
    members: Any = cls
    if lookup.member(cls, "_missing_").is_users and all(x.value != given[0] for x in members):
        raise Unsupported(f"the method {cls.__name__}._missing_")
    found: Traced = evaluate(cls, *args, **keywords)
    return found


@implements(type.__call__, raw=True)
def _instantiate(cls: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    if not isinstance(cls, type):
        raise refuse("making an instance of", cls)
    if issubclass(cls, BaseException):
        return exception_objects.construct(cls, args, keywords)
    if cls is types.SimpleNamespace and not args:
        return Instance(cls, Entries(dict(keywords.items())))
    instance = _allocate(cls, args, keywords)
    if lookup.member(cls, "__init__").is_users:
        flow.split(abstract.call(abstract.special_method(instance, "__init__"), args, keywords), _require_none)
    elif isinstance(instance, Instance) and (args or keywords):
        fail(TypeError, f"{cls.__name__}() takes no arguments")
    return instance


def _allocate(cls: type, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Traced:
    new = lookup.member(cls, "__new__")
    if not lookup.member(cls, "__del__"):
        if _is_named_tuple_new(new) and is_plain_named_tuple(cls):
            new.pin()
            _, *fields = _arguments(new, ["__func__"], [cls, *args], keywords).values()
            return tuple.__new__(cls, fields)
        if new.raw is vars(object)["__new__"] and (cls is object or not lookup.is_built_in(cls)):
            if type(cls) is not type and (abstract_methods := lookup.member(cls, "__abstractmethods__")):
                abstract_methods.pin()
            if inspect.isabstract(cls):
                fail(TypeError, f"Can't instantiate abstract class {cls.__name__}")
            return Instance(cls, Entries({}))
    raise Unsupported(f"making an instance of {cls.__name__!r}")


def _require_none(result: Traced) -> None:
    if result is not None:
        fail(TypeError, f"__init__() should return None, not {class_of(result).__name__!r}")


implements(object.__init__, raw=True)(lambda instance, /: None)


def _arguments(
    found: Member, steps: Sequence[str], args: Sequence[Traced], keywords: Mapping[str, Traced]
) -> dict[str, Traced]:
    """For each parameter of a generated function its value, in order. `steps` lead from the member to the function."""
    signature = inspect.signature(functools.reduce(getattr, steps, found.raw))
    given = evaluate(signature.bind_partial, *args, **keywords).arguments
    positional = [name for name, x in signature.parameters.items() if x.kind is not x.KEYWORD_ONLY]

    def default(name: str) -> Traced:
        function = found.lift(*steps)
        assert isinstance(function, OuterFunction)
        from_end = len(positional) - positional.index(name) if name in positional else None
        if (value := frames.default_of(function, name, from_end)) is UNBOUND:
            fail(TypeError, f"{found.cls.__name__}() missing a required argument: {name!r}")
        return value

    return {name: given[name] if name in given else default(name) for name in signature.parameters}


# Named tuples


def _is_named_tuple_new(new: Member) -> bool:
    """Whether it is `namedtuple`'s `__new__`. Libraries imitate those classes, but only the real one is a lambda."""
    function = getattr(new.raw, "__func__", None)
    if type(function) is not types.FunctionType or function.__code__.co_name != "<lambda>":
        return False
    return str(function.__globals__.get("__name__")).startswith("namedtuple_")


def named_tuple_method(instance: Traced, cls: type, name: str) -> Intrinsic | None:
    fields: Any = getattr(cls, "_fields", None)
    if name == "_make" and is_plain_named_tuple(cls):

        def make(iterable: Traced) -> Traced:
            if len(items := iteration.unpack(iterable)) != len(fields):
                fail(TypeError, f"Expected {len(fields)} arguments, got {len(items)}")
            return tuple.__new__(cls, items)

        return Intrinsic(name, make)
    if name == "_asdict" and isinstance(instance, tuple):
        return Intrinsic(name, lambda: new_dict(dict(zip(fields, instance, strict=True))))
    if name == "_replace" and isinstance(instance, tuple):
        if lookup.member(cls, "_make").is_users:
            raise Unsupported(f"{cls.__name__}._replace, which calls a `_make` of its own")
        return Intrinsic(name, functools.partial(evaluate, lookup.member(cls, name).raw, instance))
    return None


# Dataclasses


def generated_method(found: Member) -> Intrinsic | None:
    """What stands for a dataclass's `__init__`, which has no source to trace."""
    is_generated = type(found.raw) is types.FunctionType and found.raw.__code__.co_qualname == _DATACLASS_INIT
    if not is_generated or "__dataclass_fields__" not in vars(found.owner):
        return None
    found.pin()
    return Intrinsic("__init__", functools.partial(_initialize, found))


def _initialize(init: Member, instance: Traced, /, *args: Traced, **keywords: Traced) -> None:
    owner: Any = init.owner
    code, inputs = init.raw.__code__, current().inputs
    _, *parameters = (values := _arguments(init, [], [instance, *args], keywords))
    assign = object.__setattr__ if owner.__dataclass_params__.frozen else setattr
    for field in dataclasses.fields(owner):
        value = values.pop(field.name) if field.init else UNBOUND
        if field.default_factory is not dataclasses.MISSING and (value is UNBOUND or _asks_for_factory(value)):
            factory = inputs.lift(field.default_factory, Attribute(Known(field), "default_factory"))
            value = abstract.call(factory, [], {})
        elif not field.init and field.name in (*code.co_names, *code.co_consts):  # only where it has a slot
            value = inputs.lift(field.default, Attribute(Known(field), "default"))
        if value is not UNBOUND:
            abstract.call(assign, [instance, field.name, value], {})
    if "__post_init__" in code.co_names:
        init_only = [values[name] for name in owner.__dataclass_fields__ if name in parameters and name in values]
        abstract.call(abstract.get_attribute(instance, "__post_init__"), init_only, {})


def _asks_for_factory(value: Traced) -> bool:
    """Whether the value is the marker that `dataclasses` uses as the default of a field with a factory."""
    return class_of(value).__module__ == "dataclasses" and class_of(value).__name__ == "_HAS_DEFAULT_FACTORY_CLASS"


@implements(dataclasses.replace, raw=True)
def _replace(instance: Traced, /, **changes: Traced) -> Traced:
    if isinstance(instance, Union):
        return flow.split(instance, lambda option: _replace(option, **changes))
    if not isinstance(instance, Instance) or not (declared := lookup.member(instance.cls, "__dataclass_fields__")):
        raise refuse("dataclasses.replace on", instance)
    declared.pin()
    fields = dataclasses.fields(instance.cls)
    init_only = {name for name, field in declared.raw.items() if field._field_type.name == "_FIELD_INITVAR"}
    if init_only - changes.keys() or any(not field.init and field.name in changes for field in fields):
        raise Unsupported("dataclasses.replace with these fields")
    kept = [field.name for field in fields if field.init and field.name not in changes]
    return abstract.call(instance.cls, [], changes | {name: abstract.get_attribute(instance, name) for name in kept})
