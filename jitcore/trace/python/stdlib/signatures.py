"""`inspect.signature`, with which decorators name the arguments that they validate."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from jitcore.trace.control import iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Bound, Intrinsic, OuterFunction
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.libraries import belongs_to_numpy
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.slots import Accessor, DictValue, new_dict
from jitcore.trace.core.values import Traced, is_static
from jitcore.trace.python import dicts

_KINDS = {name: kind for name, kind in vars(inspect.Parameter).items() if name.isupper()}
_BINDERS = ("bind", "bind_partial")


@implements(inspect.signature, raw=True)
def _signature(function: Traced, /) -> Accessor:
    if type(function) is Bound and len(function.args) == 1 and function not in current().inputs.wrappers:
        signature = _signature_of(function.function)
        parameters = list(signature.parameters.values())
        if not parameters or parameters[0].kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
            raise refuse("the signature of", function)
        return _accessor(signature.replace(parameters=parameters[1:]))
    return _accessor(_signature_of(function))


def _signature_of(function: Traced) -> inspect.Signature:
    if is_static(function) and belongs_to_numpy(function):
        signature: inspect.Signature = evaluate(inspect.signature, function)
        return signature
    if not isinstance(function, OuterFunction) or abstract.get_attribute(function, "__signature__", None) is not None:
        raise refuse("the signature of", function)
    if (wrapped := abstract.get_attribute(function, "__wrapped__", None)) is not None:
        return _signature_of(wrapped)
    return _with_traced_defaults(function)


def _accessor(signature: inspect.Signature) -> Accessor:
    parameters = {
        name: Accessor(
            inspect.Parameter, {"name": name, "kind": x.kind, "default": x.default, "empty": x.empty, **_KINDS}
        )
        for name, x in signature.parameters.items()
    }
    view = new_dict(dict(parameters.items()))
    current().freeze(view)
    methods = {name: Intrinsic(name, functools.partial(_bind, getattr(signature, name))) for name in _BINDERS}
    return Accessor(inspect.Signature, {"parameters": view, **methods})


def _with_traced_defaults(function: OuterFunction) -> inspect.Signature:
    """The function's code is guarded, which leaves its defaults."""
    signature = inspect.signature(function.function)
    positional = [x.name for x in signature.parameters.values() if x.kind < x.VAR_POSITIONAL]
    given, named = (abstract.get_attribute(function, name) for name in ("__defaults__", "__kwdefaults__"))
    defaults: dict[Any, Traced] = dict(zip(positional[::-1], iteration.unpack(given or ())[::-1], strict=False))
    defaults |= {} if named is None else dicts.entries(named)
    parameters = [x.replace(default=defaults.get(name, x.empty)) for name, x in signature.parameters.items()]
    return signature.replace(parameters=parameters)


def _bind(bind: Callable[..., inspect.BoundArguments], /, *args: Traced, **keywords: Traced) -> Accessor:
    bound: inspect.BoundArguments = evaluate(bind, *args, **keywords)

    def traced() -> DictValue:
        return new_dict({name: new_dict(x) if isinstance(x, dict) else x for name, x in bound.arguments.items()})

    def apply_defaults() -> None:
        given = dicts.entries(arguments)
        bound.apply_defaults()
        complete = dicts.entries(traced()) | given
        for name in map(str, given):
            abstract.call(abstract.get_attribute(arguments, "pop"), [name], {})
        abstract.call(abstract.get_attribute(arguments, "update"), [new_dict(complete)], {})

    arguments = traced()
    return Accessor(
        inspect.BoundArguments, {"arguments": arguments, "apply_defaults": Intrinsic("apply_defaults", apply_defaults)}
    )
