"""Calls to functions that are constants. Each resolver knows one kind, and the first to give a handler is followed."""

from __future__ import annotations

import functools
import re
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jitcore.runtime.calling import library_helpers
from jitcore.runtime.calling.guards import Known
from jitcore.trace.boundary import python_calls
from jitcore.trace.calls import library_source
from jitcore.trace.calls.routine_forms import choice
from jitcore.trace.control import flow
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import OuterFunction
from jitcore.trace.core.errors import evaluate, fail
from jitcore.trace.core.libraries import belongs_to_numpy, is_scipy_function
from jitcore.trace.core.registry import ARRAY_METHODS, FUNCTIONS, UFUNC_METHODS, run_handler
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import new_dict
from jitcore.trace.core.values import Keywords, Traced, is_among
from jitcore.trace.core.wrappers import overridden, wrappers_in
from jitcore.trace.interpreter import attributes, classes
from jitcore.trace.numpy.core import arrays, options
from jitcore.trace.numpy.elementwise import error_modes, scipy_special, ufuncs
from jitcore.trace.numpy.library_calls import library, tables
from jitcore.trace.numpy.linalg import scipy_routines
from jitcore.trace.python import containers, dicts, numba, strings
from jitcore.trace.python.stdlib import environment

Handler = Callable[[Sequence[Traced], Keywords], Traced]
Resolver = Callable[[Any, tuple[Traced, ...]], Handler | None]  # takes the function and all its arguments

_RESOLVERS: list[Resolver] = []

_PURE_MODULES = ("math", "cmath", "_operator")
_TO_TEXT = (bin, hex, oct)
_PURE_FUNCTIONS = (*_TO_TEXT, bytes, np.dtype, np.finfo, np.iinfo)
_IMMUTABLE = (str, bytes, int, float, complex, tuple, range, slice, frozenset, np.dtype, re.Pattern, re.Match)


def call(function: object, args: Sequence[Traced], keywords: Keywords) -> Traced:
    function, given = numba.plain_equivalent(function), (*args, *keywords.values())
    for resolver in _RESOLVERS:
        if (handler := resolver(function, given)) is not None:
            return handler(args, keywords)
    if not callable(function):
        fail(TypeError, f"{type(function).__name__!r} object is not callable")
    raise Unsupported(f"a call to {getattr(function, '__qualname__', type(function).__name__)}")


def with_plain(handler: Handler, args: Sequence[Traced], keywords: Keywords) -> Traced:
    """The handler gets real lists for lists, and never a union."""
    values = [abstract.plain(x) for x in (*args, *keywords.values())]
    return flow.split_all(
        values, lambda *xs: handler(xs[: len(args)], dict(zip(keywords, xs[len(args) :], strict=True)))
    )


def _compile_or_call(
    function: Callable[..., object], own: Callable[..., Traced] | None, leave: Handler, overridable: object = None
) -> Handler:
    """Try the tracer's own version of a NumPy function. One that gives up has not written anything."""

    def attempt(args: Sequence[Traced], keywords: Keywords) -> Traced:
        try:
            if (result := overridden(overridable or function, args, keywords)) is not NotImplemented:
                return result
            if own is not None and not any(wrappers_in([*args, *keywords.values()])):
                return error_modes.checked(lambda: run_handler(own, args, keywords), function, args, keywords)
        except Unsupported as reason:
            try:
                return leave(args, keywords)
            except Unsupported:
                raise reason from None
        return leave(args, keywords)

    return functools.partial(with_plain, attempt)


@abstract.call_array_method.implementation
def call_array_method(name: str, x: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    own = ARRAY_METHODS[name].handler if name in ARRAY_METHODS else None
    method, leave = functools.partial(library_helpers.call_method, name), functools.partial(library.call_method, name)
    leave = functools.partial(choice.call, f"ndarray.{name}", method, leave)
    return _compile_or_call(method, own, leave, getattr(np.ndarray, name, None))([x, *args], keywords)


@_RESOLVERS.append
def _raw(function: object, given: tuple[Traced, ...]) -> Handler | None:
    known = FUNCTIONS.get(id(function))
    return functools.partial(run_handler, known.handler) if known and known.raw else None


@_RESOLVERS.append
def _pure(function: Any, given: tuple[Traced, ...]) -> Handler | None:
    def fold(args: Sequence[Traced], keywords: Keywords) -> Traced:
        result = evaluate(function, *args, **keywords)
        if isinstance(result, Iterator):
            raise Unsupported(f"an iterator from {function.__name__}")
        return new_dict(result) if isinstance(result, dict) else arrays.adopt(result)

    is_pure = (
        getattr(function, "__module__", None) in _PURE_MODULES
        or isinstance(getattr(function, "__self__", None), _IMMUTABLE)
        or is_among(function, _PURE_FUNCTIONS)
        or attributes.is_numpy_scalar_type(function)
    )
    return fold if is_pure and lookup.can_fold(given) else None


@_RESOLVERS.append
def _namespace_info(function: Any, given: tuple[Traced, ...]) -> Handler | None:
    is_info = isinstance(function, type) and function.__name__ == "__array_namespace_info__"
    if not is_info or given or not belongs_to_numpy(function):
        return None
    return lambda args, keywords: environment.namespace_info(function)


@_RESOLVERS.append
def _library_source(function: Any, given: tuple[Traced, ...]) -> Handler | None:
    if (source := library_source.source_of(function, given)) is None:
        return None
    if tables.qualified_name(function) is None:  # it cannot be a library call
        return functools.partial(abstract.call, OuterFunction(source, Known(source)))
    leave = _compile_or_call(function, None, functools.partial(library.call, function))
    return lambda args, keywords: library_source.call(source, args, keywords, lambda: leave(args, keywords))


@_RESOLVERS.append
def _library(function: Any, given: tuple[Traced, ...]) -> Handler | None:
    owner, known = getattr(function, "__self__", None), FUNCTIONS.get(id(function))
    own = known.handler if known else scipy_routines.handler_of(function)
    if isinstance(function, np.ufunc):
        own = own or scipy_special.handler_of(function) or types.MethodType(ufuncs.call_ufunc, function)
    elif isinstance(owner, np.ufunc):
        method = UFUNC_METHODS.get(function.__name__)
        own = types.MethodType(method, owner) if method else own
    elif not (belongs_to_numpy(function) or is_scipy_function(function)) or _is_error_class(function):
        return None
    leave = functools.partial(
        choice.call, tables.qualified_name(function), function, functools.partial(library.call, function)
    )
    handler = _compile_or_call(function, own, leave)
    return lambda args, keywords: handler(args, options.without_defaults(function, keywords))


def _is_error_class(x: object) -> bool:
    return isinstance(x, type) and issubclass(x, BaseException)


@_RESOLVERS.append
def _registered(function: object, given: tuple[Traced, ...]) -> Handler | None:
    def attempt(args: Sequence[Traced], keywords: Keywords) -> Traced:
        result = overridden(function, args, keywords)
        return run_handler(FUNCTIONS[id(function)].handler, args, keywords) if result is NotImplemented else result

    return functools.partial(with_plain, attempt) if id(function) in FUNCTIONS else None


@_RESOLVERS.append
def _class(function: Any, given: tuple[Traced, ...]) -> Handler | None:
    def construct(args: Sequence[Traced], keywords: Keywords) -> Traced:
        result = overridden(function, args, keywords)
        return classes.construct(function, args, keywords) if result is NotImplemented else result

    return construct if isinstance(function, type) else None


@_RESOLVERS.append
def _method_of_constant(function: Any, given: tuple[Traced, ...]) -> Handler | None:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(owner, str | bytes):
        by_method = functools.partial(abstract.call, strings.method(owner, name))
        if name != "format":
            return by_method
        return lambda args, keywords: by_method(args, keywords) if keywords else strings.to_text(function, *args)
    if isinstance(owner, tuple):
        return functools.partial(abstract.call, containers.method(owner, name))
    if isinstance(owner, type) and type(function) is types.BuiltinMethodType:
        if owner is dict and name == "fromkeys":
            return functools.partial(run_handler, dicts.from_keys)
        unbound = FUNCTIONS.get(id(vars(owner).get(name)))
        return unbound and (lambda args, keywords: run_handler(unbound.handler, [owner, *args], keywords))
    return None


@_RESOLVERS.append
def _digits(function: Any, given: tuple[Traced, ...]) -> Handler | None:
    is_converter = is_among(function, _TO_TEXT)
    return (lambda args, keywords: python_calls.deferred(str, function, *args)) if is_converter else None
