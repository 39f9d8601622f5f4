"""Gives the library's routines their derivatives, from the rules that are among the models, or from their source."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitcore.autodiff.derivatives import gate
from jitcore.runtime.calling.guards import Known
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import OuterFunction
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import new_list
from jitcore.trace.core.values import Array, Keywords, Traced, element_type
from jitcore.trace.core.wrappers import DECLINED, overrides, wrappers_in
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.library_calls import tables
from jitcore.trace.python.models.derivatives import common
from jitcore.trace.python.models.derivatives.common import EXPANSIONS, PULLBACKS
from jitcore.trace.python.models.derivatives.special import COMPILED_IF_REAL
from jitcore.trace.transforms import custom, regions, trees

_TUNING = ("check_finite", "driver", "lapack_driver", "workers")  # keywords that make no difference to a pullback


@overrides
def _with_derivative(function: Any, args: Sequence[Traced], keywords: Keywords) -> Traced:
    if not regions.order.get() or any(wrappers_in([*args, *keywords.values()])):
        return DECLINED
    if function is np.ndarray.sort and isinstance(args[0], Array):
        arrays.assign(args[0], abstract.call(np.sort, args, keywords))
        return None
    name, keywords = _name_of(function), {key: x for key, x in keywords.items() if not _is_needless(key, x)}
    if (origin := builder().loc[0]) not in (expanded := current().hints.expanded):
        return _with_pullback(function, name, args, keywords) if name in PULLBACKS else DECLINED
    expanded.remove(origin)  # the calls that a model makes have this origin too
    try:
        return flow.first_that_compiles(lambda: _expanded(function, name, args, keywords), lambda _: DECLINED)
    finally:
        expanded.add(origin)


def _name_of(function: Any) -> str:
    """A generator's method has the name of the function of `np.random`."""
    is_draw = getattr(function, "__qualname__", "").startswith(("Generator.", "RandomState."))
    return f"random.{function.__name__}" if is_draw else tables.qualified_name(function) or ""


def _is_needless(keyword: str, value: Traced) -> bool:
    """Leave to overwrite an argument is not used, since the pullback needs that."""
    return keyword.startswith("overwrite_") or (keyword == "out" and value is None)


def bound_to(model: Callable[..., Any], *args: Traced, **keywords: Traced) -> inspect.BoundArguments | None:
    try:
        return inspect.signature(model).bind(*args, **keywords)
    except TypeError:
        return None


def _expanded(function: Any, name: str, args: Sequence[Traced], keywords: Keywords) -> Traced:
    """For a call that an earlier attempt has found between the parameters and the result, with no rule."""
    given = [np.random, *args] if isinstance(getattr(function, "__self__", None), np.random.RandomState) else args
    if name in EXPANSIONS and bound_to(EXPANSIONS[name], *given, **keywords):
        return _in_model(EXPANSIONS[name], given, keywords)
    if not inspect.isfunction(source := inspect.unwrap(function)):
        return DECLINED
    inputs = current().inputs
    was_inside, inputs.in_library = inputs.in_library, True
    try:
        return _in_source(OuterFunction(source, Known(source)), args, keywords)
    finally:
        inputs.in_library = was_inside


def _in_model(model: Callable[..., Any], args: Sequence[Traced], keywords: Keywords) -> Traced:
    return _in_source(current().inputs.lift(model, Known(model)), args, keywords)


def _in_source(function: Traced, args: Sequence[Traced], keywords: Keywords) -> Traced:
    """An override gets real lists, which traced code has no use for."""

    def traced(x: Traced) -> Traced:
        return new_list(map(traced, x)) if isinstance(x, list) else x

    return abstract.call(function, list(map(traced, args)), {key: traced(x) for key, x in keywords.items()})


def _with_pullback(function: Any, name: str, args: Sequence[Traced], keywords: Keywords) -> Traced:
    model, positions = PULLBACKS[name]
    tuning = {key: x for key, x in keywords.items() if key in _TUNING}
    if not (bound := bound_to(model, None, None, *args, **{k: x for k, x in keywords.items() if k not in tuning})):
        return DECLINED
    args = [arrays.asarray(x) if isinstance(x, list) and k in positions else x for k, x in enumerate(bound.args[2:])]
    keywords, inputs = bound.kwargs, tuple(args[k] if k < len(args) else None for k in positions)
    uncovered = tuple(x for k, x in enumerate(args) if k not in positions)
    others = trees.values(trees.inexact(uncovered))
    kinds = {arrays.dtype_of(x).kind for x in trees.operands(inputs)}
    if kinds.isdisjoint("c" if name in COMPILED_IF_REAL else "fc"):
        return DECLINED
    with regions.of_order(0):
        result = abstract.call(function, args, keywords | tuning)

    def pullback(own: Traced, adjoint: Traced) -> Traced:
        gains = _in_model(model, [own, adjoint, *args], keywords)
        return (gains,) if len(positions) == 1 else gains

    def ruled(result: Traced) -> Traced:
        def refused(reason: Unsupported) -> Traced:
            given = tuple(trees.operands(tuple(args)))
            return custom.without_derivative(result, given, what=reason.what, fix=reason.fix)

        return flow.first_that_compiles(lambda: custom.with_pullback(result, inputs, pullback, others, **why), refused)

    why = {"what": f"{function.__name__} by this argument", "fix": "give it a rule with `custom_vjp`"}
    return flow.split(result, ruled)  # that of `eig` may be real or complex


implements(common.constant, raw=True)(custom.stop_gradient)


@implements(common.gated)
def _gated(g: Traced, x: Traced) -> Traced:
    pair = [arrays.operand(g), arrays.operand(x)]
    dtype = arrays.dtype_of(pair[1])
    return arrays.elementwise(functools.partial(gate, builder()), dtype, pair, [element_type(dtype)] * 2)
