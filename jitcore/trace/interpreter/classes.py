# mypy: disable-error-code="arg-type,assignment,attr-defined,call-overload,index,list-item,misc"
# mypy: disable-error-code="no-any-return,operator,return-value,type-var,union-attr,unused-ignore"
"""Making instances of the user's classes."""

from __future__ import annotations

import dataclasses
import inspect
import types
from collections.abc import Sequence
from typing import Any

from jitcore.runtime.calling.guards import Attribute, Known
from jitcore.trace.boundary import python_calls
from jitcore.trace.control import flow
from jitcore.trace.core.context import current, evaluate, fail
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Entries, Instance
from jitcore.trace.core.untyped import Traced
from jitcore.trace.core.values import NUMBER_TYPES, Union
from jitcore.trace.interpreter import attributes, calls


def construct(cls: Any, args: Sequence[Traced], keywords: calls.Keywords) -> Traced:
    if issubclass(cls, BaseException) and not keywords:
        return python_calls.deferred(cls, cls, *args)
    if issubclass(cls, tuple) and "_fields" in next(vars(base) for base in cls.__mro__ if "__new__" in vars(base)):
        made = evaluate(cls, *args, **keywords)
        if not all(type(default) in (*NUMBER_TYPES, str, types.NoneType) for default in cls._field_defaults.values()):
            raise Unsupported(f"a {cls.__name__}, which has a default that is not a number or a string")
        return made
    if cls is types.SimpleNamespace and not args:
        return Instance(cls, Entries(dict(keywords.items())))
    if cls.__new__ is not object.__new__ or type(cls).__call__ is not type.__call__ or hasattr(cls, "__del__"):
        raise Unsupported(f"making a {cls.__name__}")
    instance = Instance(cls, Entries({}))
    if inspect.isabstract(cls):
        fail(TypeError, f"Can't instantiate abstract class {cls.__name__}")
    if dataclasses.is_dataclass(cls) and cls.__init__.__code__.co_filename == "<string>":  # type: ignore[misc]
        _initialize_dataclass(instance, args, keywords)
    elif cls.__init__ is not object.__init__:
        calls.call(attributes.get_attribute(instance, "__init__"), args, keywords)
    elif args or keywords:
        fail(TypeError, f"{cls.__name__}() takes no arguments")
    return instance


def _initialize_dataclass(instance: Instance, args: Sequence[Traced], keywords: calls.Keywords) -> None:
    """What the generated `__init__` does, which has no source to trace."""
    cls, inputs = instance.cls, current().inputs
    fields = dataclasses.fields(cls)
    given = dict(zip([f.name for f in fields if f.init and not f.kw_only], args, strict=False)) | dict(keywords)
    if len(fields) != len(vars(cls).get("__dataclass_fields__", fields)) or len(given) != len(args) + len(keywords):
        raise Unsupported(f"this way of making a {cls.__name__}")
    for field in fields:
        if field.init and field.name in given:
            value = given.pop(field.name)
        elif field.default is not dataclasses.MISSING:
            value = inputs.lift(field.default, Attribute(Known(field), "default"))
        elif field.default_factory is not dataclasses.MISSING:
            value = calls.call(inputs.lift(field.default_factory, Attribute(Known(field), "default_factory")), [], {})
        elif field.init:
            fail(TypeError, f"{cls.__name__}() missing a required argument: {field.name!r}")
        else:
            continue
        attributes.store_attribute(instance, field.name, value)
    if given:
        fail(TypeError, f"{cls.__name__}() got an unexpected keyword argument {next(iter(given))!r}")
    if hasattr(cls, "__post_init__"):
        calls.call(attributes.get_attribute(instance, "__post_init__"), [], {})


@implements(dataclasses.replace, raw=True)
def _replace(instance: Traced, /, **changes: Traced) -> Traced:
    if isinstance(instance, Union):
        return flow.split(instance, lambda option: _replace(option, **changes))
    if not isinstance(instance, Instance) or not dataclasses.is_dataclass(instance.cls):
        raise refuse("dataclasses.replace on", instance)
    kept = [field.name for field in dataclasses.fields(instance.cls) if field.init and field.name not in changes]
    return construct(instance.cls, [], {name: attributes.get_attribute(instance, name) for name in kept} | changes)
