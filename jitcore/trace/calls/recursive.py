"""Decides whether a function that calls itself is inlined again, or compiled once for all its calls.

It is inlined while every decision on the way is static, as in a walk over a nested tuple, and the code stays short.
Otherwise the hints name its first call, and tracing starts again.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

from jitcore.ir.values import ZERO, Value
from jitcore.runtime.calling.guards import Converted, Known
from jitcore.trace.control import recursion
from jitcore.trace.core.budget import OverBudget
from jitcore.trace.core.context import InModel, builder, current
from jitcore.trace.core.errors import require
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import Container
from jitcore.trace.core.static_values import try_to_fix
from jitcore.trace.core.values import Array, Scalar, Traced, as_number, value_of
from jitcore.trace.interpreter import checkpoints, unwinding
from jitcore.trace.interpreter.frames import Frame

MAX_INLINING = 50  # calls inside each other
_MAX_STATEMENTS = 100  # of a function and all its inlined calls to itself
_STATEMENTS_PER_LEAF = 20  # more for each array that a walk over nested weights reaches: those need code of their own
_LIMIT = Converted(Known(sys.getrecursionlimit), operator.call)

Arguments = Mapping[str, Traced]


class Compiled(NamedTuple):
    """What the frame of a function has, if its trace serves all its calls."""

    recursion: recursion.Recursion
    depth: Value  # of the call, in Python's frames
    handlers: unwinding.Scope | None


def call(frame: Frame, arguments: Arguments, run: Callable[[Frame, Arguments], Traced]) -> Traced:
    """`run(frame, arguments)` inlines the function."""
    trace = current()
    earlier = [caller for caller in trace.calls if caller.runs_same_function(frame)]
    if target := next((caller for caller in earlier if caller.compiled), None):
        return _call_again(target, frame, arguments)
    if earlier:
        earlier[0].leaves += any(isinstance(arguments[name], Array) for name in earlier[0].containers)
    else:
        frame.containers = {name for name, value in arguments.items() if isinstance(value, Container | tuple)}
    if earlier and trace.differentiating and earlier[0].region_depth < trace.region_depth:
        _fix_depth(arguments)
    require_inlinable(frame)
    if earlier:
        try:
            return run(frame, arguments)
        except OverBudget:
            _try_to_compile(earlier[0])
            raise
    if trace.hints.recursions.get(_site(frame), False) is not None:
        return run(frame, arguments)

    def body(attempt: recursion.Recursion, values: list[Traced]) -> Traced:
        own = Frame(frame.definition, frame.outer, frame.parent, frame.position)
        own.compiled = Compiled(attempt, value_of(as_number(values[0])), unwinding.innermost())
        return run(own, dict(zip(arguments, values[1:], strict=True)))

    checkpoints.enter(frame)
    try:
        return recursion.call([Scalar(_next_depth(), int), *arguments.values()], body)
    except OverBudget:
        raise
    except Unsupported as reason:
        reason.origin = reason.origin or frame.position.origin("")
        trace.hints.recursions[_site(frame)] = reason  # inlining may yet succeed, if it is only long
        raise Retrace from None


def _fix_depth(arguments: Arguments) -> None:
    """A derivative needs every call inlined. An int that counts the levels allows that, once it is a constant."""
    for x in arguments.values():
        if isinstance(x, Scalar) and x.value.scalar.kind in "iu":
            try_to_fix(x.value)


def require_inlinable(frame: Frame) -> None:
    trace = current()
    is_deep = len(trace.calls) >= MAX_INLINING
    if first := next((caller for caller in trace.calls if caller.runs_same_function(frame)), None):
        is_dynamic = first.region_depth < trace.region_depth
        is_long = trace.executed - first.executed > _MAX_STATEMENTS + _STATEMENTS_PER_LEAF * first.leaves
        if is_dynamic or is_deep or is_long:
            _try_to_compile(first)
        if (reason := trace.hints.recursions.get(_site(first))) and (is_dynamic or is_deep):
            raise reason
        if is_dynamic:
            where = "a generator" if frame.definition.is_generator else "a gradient"
            raise Unsupported(f"recursion on run-time values in {where}", "write it as a loop")
    if is_deep:
        raise Unsupported(f"calls or recursion more than {MAX_INLINING} deep", "write it as a loop")


def _try_to_compile(first: Frame) -> None:
    trace = current()
    if not (first.definition.is_generator or trace.differentiating or _site(first) in trace.hints.recursions):
        trace.hints.recursions[_site(first)] = None
        raise Retrace


def _site(frame: Frame) -> Hashable:
    return frame.definition.node, frame.position.caller


def _call_again(target: Frame, frame: Frame, arguments: Arguments) -> Traced:
    inputs, compiled, depth = current().inputs, target.compiled, _next_depth()
    assert compiled is not None
    if unwinding.innermost() is not compiled.handlers:
        raise Unsupported("a recursive call inside `try` or `with`", "move the statement around the first call")
    if frame.outer.path != target.outer.path:
        inputs.same_object(True, frame.outer.path, target.outer.path)
    limit = value_of(as_number(inputs.lift(sys.getrecursionlimit(), _LIMIT)))
    describe = functools.partial(checkpoints.describe_callers, target, frame)
    with current().operation("call"):
        require(builder().apply("less_equal", depth, limit), RecursionError, "maximum recursion depth exceeded")
        return compiled.recursion.call([Scalar(depth, int), *arguments.values()], describe)


def _next_depth() -> Value:
    """How many of Python's frames there would be in a call from here, counting from the jitted function's."""
    depth: Value = ZERO
    for frame in current().calls:
        depth = frame.compiled.depth if frame.compiled else depth + (not isinstance(frame.position, InModel))
    return depth + 1
