"""Calls through the standard decorators whose own code cannot be traced: caches, dispatch tables and error modes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import accesses_in
from jitcore.ir.graph import Region
from jitcore.ir.types import ArrayType
from jitcore.runtime.calling.guards import Attribute, Converted, Is, Known
from jitcore.trace.boundary import python_calls
from jitcore.trace.calls import modes
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Intrinsic, LocalFunction, OuterFunction
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unreachable, Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.value_tree import same
from jitcore.trace.core.values import DEAD, Keywords, Opaque, Traced, class_of, is_number, is_static
from jitcore.trace.interpreter import frames, unwinding

CachedFunction: type = type(functools.cache(len))


Handler = Callable[[OuterFunction, Sequence[Traced], Keywords], Traced]
BY_NAME: dict[tuple[str, str], Handler] = {}  # for the functions of a library that may not be imported yet


def handler_of(function: OuterFunction) -> Handler | None:
    """What stands for a function that a decorator made. All that one decorator makes share their code."""
    code = function.function.__code__
    return _BY_CODE.get(code) or BY_NAME.get((function.function.__module__, code.co_qualname))


def _dispatch(dispatch: OuterFunction, args: Sequence[Traced], keywords: Keywords) -> Traced:
    """The look-up of `functools.singledispatch`. A guard repeats it, so that later registrations are seen."""
    cls: object = static_value(args[0] if args else keywords.get("cls"), "a class")
    path = Converted(dispatch.path, operator.methodcaller("__call__", cls))
    trace = current()
    return trace.at_entry((dispatch.path, cls), lambda: trace.inputs.lift(evaluate(dispatch.function, cls), path))


def _under_errstate(wrapper: OuterFunction, args: Sequence[Traced], keywords: Keywords) -> Traced:
    state, inputs = frames.cell_slot(wrapper, "self").value, current().inputs
    if not isinstance(state, Opaque) or not isinstance(state.example, np.errstate):
        raise refuse("error modes from", state)
    inputs.guard(Is(inputs.path_of(state) or Known(None), state.example))
    outcomes: list[Mapping[str, Any]] = [
        np.errstate(all=outer)(state.example(np.geterr))() for outer in ("ignore", "raise")
    ]
    fixed = {name: mode for name, mode in outcomes[0].items() if mode == outcomes[1][name]}
    decorate = modes.errstate(**fixed).members["__call__"]
    return abstract.call(abstract.call(decorate, [frames.cell_slot(wrapper, "func").value], {}), args, keywords)


_BY_CODE = {
    functools.singledispatch(len).dispatch.__code__: _dispatch,
    np.errstate()(lambda: None).__code__: _under_errstate,
}


@implements(functools.wraps, raw=True)
def _wraps(wrapped: Traced) -> Traced:
    """A no-op: `wraps` only copies attributes, and those of a function defined in traced code are never read."""

    def update(wrapper: Traced) -> Traced:
        if not isinstance(wrapper, LocalFunction):
            raise refuse("functools.wraps on", wrapper)
        return wrapper

    return Intrinsic("wraps", update)


# functools.lru_cache


def call_cached(cached: Opaque, args: Sequence[Traced], keywords: Keywords) -> Traced:
    """The cache is always asked, since it may hold an old value or an object that has been changed since.

    With constant arguments a guard asks it, and the result is an input like any other.
    """
    trace, real = current(), cached.example
    if (path := trace.inputs.path_of(cached)) is None or not callable(real):
        raise refuse("a call to", cached)
    trace.inputs.guard(Is(path, real))
    function = trace.inputs.lift(vars(real)["__wrapped__"], Attribute(Known(real), "__wrapped__"))
    given = (*args, *keywords.values())
    if not keywords and not is_static(given) and all(is_number(x) or is_static(x) for x in given):
        with suppress(Unsupported):
            if is_number(result := _dry_run(function, args, keywords)):
                return python_calls.call_number(class_of(result), operator.call, cached, *args)
    known = [static_value(x, "an argument of a cached function") for x in given]
    positional, named = known[: len(args)], dict(zip(keywords, known[len(args) :], strict=True))
    key: tuple[object, ...] = id(real), *keywords, *known, *map(type, known)
    evaluate(hash, key)

    def ask() -> Traced:
        result = _dry_run(function, positional, named)
        try:
            with np.errstate(all="ignore"):
                value = real(*positional, **named)
        except Exception:  # nothing is cached then
            return DEAD
        # The guard runs before any of this call's assignments, which the function might read.
        if any(slot.write_back for slot in trace.journal.history) and not same(result, value):
            raise Unsupported("a cached function that is called after outside state has been assigned")
        return trace.inputs.lift(value, Converted(Known(real), operator.methodcaller("__call__", *positional, **named)))

    value = trace.at_entry(key, ask)
    return abstract.call(function, args, keywords) if value is DEAD else value


def _dry_run(function: Traced, args: Sequence[Traced], keywords: Keywords) -> Traced:
    """What a call would give, or DEAD if it raises. It is refused unless nobody could tell how often it runs."""
    journal, region = current().journal, Region()
    result: Traced = DEAD
    mark = journal.mark()
    try:
        with suppress(Unreachable), flow.statements_in(region), unwinding.inside(None):
            result = abstract.call(function, args, keywords)
    finally:
        changed = journal.rollback(mark)
    used = [x for op in region.walk() for x in op.operands if isinstance(x.type, ArrayType)]
    may_write = any(access.writes for access in accesses_in(region.ops))
    if (
        changed
        or any(op.kind is ops.PUBLISH or op.attrs.get("outside") for op in region.walk())
        or (may_write and any(variable.id < mark.time for x in used for variable in x.variables()))
    ):
        raise Unsupported("a cached function that has side effects")
    return result
