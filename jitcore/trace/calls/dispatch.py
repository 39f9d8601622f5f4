"""Calls: inlines Python functions, and sends every other callable to the module here that knows it."""

from __future__ import annotations

import ast
import functools
import os
import types
from collections.abc import Sequence

from jitcore.trace.calls import decorators, recursive, resolvers, sourceless
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Bound, Intrinsic, LocalFunction, Method, OuterFunction
from jitcore.trace.core.context import InModel, Position, current
from jitcore.trace.core.errors import fail
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import run_handler
from jitcore.trace.core.slots import Items, ListValue, new_dict
from jitcore.trace.core.values import UNBOUND, Keywords, Opaque, Traced, Union, class_of, is_static
from jitcore.trace.interpreter import frames
from jitcore.trace.interpreter.activations import Generator, run_frame
from jitcore.trace.python import allocation_sites, models, sequences
from jitcore.trace.python.models.deques import Deque
from jitcore.trace.python.models.tuples import Tuple
from jitcore.trace.source.definitions import Definition, definition_of


@abstract.call.implementation
def call(function: Traced, args: Sequence[Traced], keywords: Keywords) -> Traced:
    match function:
        case Union():
            return flow.split(function, lambda option: call(option, args, keywords))
        case Bound():
            return call(function.function, [*function.args, *args], {**function.keywords, **keywords})
        case Method():
            return call(abstract.get_attribute(function.owner, function.name), args, keywords)
        case OuterFunction() if decorated := decorators.handler_of(function):
            return decorated(function, args, keywords)
        case Opaque() if function.cls is decorators.CachedFunction:
            return decorators.call_cached(function, args, keywords)
        case OuterFunction() | LocalFunction():
            return inline(function, args, keywords)
        case Intrinsic():
            with current().operation(function.name):
                action = functools.partial(run_handler, function.implementation)
                return resolvers.with_plain(action, args, keywords) if function.plain else action(args, keywords)
        case _ if (method := abstract.special_method(function, "__call__")) is not None:
            return call(method, args, keywords)
    with current().operation(getattr(function, "__name__", "call")):
        if isinstance(function, type):  # `map` calls a class too, where no expression does
            return allocation_sites.made_here(id(function), lambda: resolvers.call(function, args, keywords))
        if is_static(function):
            return resolvers.call(function, args, keywords)
        raise refuse("a call to", function)


@abstract.plain.implementation
def plain(x: Traced) -> Traced:
    if class_of(x) in (Deque, Tuple):
        x = sequences.to_list(x)
    if isinstance(x, ListValue):
        contents = current().inputs.contents(x)
        return [plain(item) for item in contents.values] if isinstance(contents, Items) else x
    return tuple(map(plain, x)) if type(x) is tuple else x


# Python functions


def inline(
    function: OuterFunction | LocalFunction, args: Sequence[Traced], keywords: Keywords, *, outermost: bool = False
) -> Traced:
    trace = current()
    if isinstance(function, LocalFunction):
        definition, outer, parent = function.definition, function.parent.outer, function.parent
    elif found := definition_of(function.function):
        definition, outer, parent = found, function, None
    else:
        return sourceless.run_without_source(function, args, keywords)
    definition = trace.hints.rewrite(definition) if trace.hints.rewrite else definition
    arguments = bind(definition, function, args, keywords)

    def enter() -> frames.Frame:
        """A generator is entered from the code that takes its items."""
        caller = None if outermost or not trace.position.line else trace.position.origin(definition.name)
        kind = InModel if definition.file.startswith(models.__path__[0] + os.sep) else Position
        position = kind(definition.file, definition.name, definition.node.lineno, caller)
        position.may_overflow = kind is not InModel or "NEVER_OVERFLOWS" not in outer.function.__globals__
        return frames.Frame(definition, outer, parent, position)

    frame = enter()
    if definition.is_generator:
        recursive.require_inlinable(frame)
        return iteration.Iterator(types.GeneratorType, Generator(enter, arguments))
    frame.is_outermost = outermost
    return recursive.call(frame, arguments, run_frame)


def bind(
    definition: Definition, function: OuterFunction | LocalFunction, args: Sequence[Traced], keywords: Keywords
) -> dict[str, Traced]:
    spec: ast.arguments = definition.node.args
    positional = [arg.arg for arg in spec.posonlyargs + spec.args]
    named = [arg.arg for arg in spec.args + spec.kwonlyargs]
    bound = dict(zip(positional, args, strict=False))
    extra = {name: value for name, value in keywords.items() if name not in named}
    if spec.vararg:
        bound[spec.vararg.arg] = tuple(args[len(positional) :])
    elif len(args) > len(positional):
        fail(TypeError, f"{definition.name}() takes {len(positional)} positional arguments but {len(args)} were given")
    if spec.kwarg:
        bound[spec.kwarg.arg] = allocation_sites.made_here(spec.kwarg, lambda: new_dict(dict(extra.items())))
    elif extra:
        fail(TypeError, f"{definition.name}() got an unexpected keyword argument {next(iter(extra))!r}")
    for name in named:
        if name in keywords:
            if name in bound:
                fail(TypeError, f"{definition.name}() got multiple values for argument {name!r}")
            bound[name] = keywords[name]
    for name in dict.fromkeys(positional + named):
        if name not in bound:
            from_end = len(positional) - positional.index(name) if name in positional else None
            if isinstance(function, LocalFunction):
                bound[name] = function.defaults.get(name, UNBOUND)
            else:
                bound[name] = frames.default_of(function, name, from_end)
            if bound[name] is UNBOUND:
                fail(TypeError, f"{definition.name}() missing a required argument: {name!r}")
    return bound
