"""Gives the library's routines their derivatives, from the rules that are among the models, or from their source."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jitcore.autodiff.derivatives import gate
from jitcore.runtime.calling.guards import Is, Known
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import OuterFunction
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Instance, new_list
from jitcore.trace.core.values import Array, Traced, element_type
from jitcore.trace.core.wrappers import DECLINED, overrides, wrappers_in
from jitcore.trace.interpreter import calls
from jitcore.trace.interpreter.callees import decorators
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.library_calls import tables
from jitcore.trace.python.model_hooks import call_model
from jitcore.trace.python.models.derivatives import common, distributions
from jitcore.trace.python.models.derivatives.common import EXPANSIONS, PULLBACKS
from jitcore.trace.python.models.derivatives.special import COMPILED_IF_REAL
from jitcore.trace.transforms import custom, regions, trees

Keywords = Mapping[str, Traced]


@overrides
def _with_derivative(function: Any, args: Sequence[Traced], keywords: Keywords) -> Traced:
    if not regions.order.get() or any(wrappers_in([*args, *keywords.values()])):
        return DECLINED
    if function is np.ndarray.sort and isinstance(args[0], Array):
        arrays.assign(args[0], abstract.call(np.sort, args, keywords))
        return None
    name = tables.qualified_name(function) or ""
    if (origin := builder().loc[0]) not in (expanded := current().hints.expanded):
        return _with_pullback(function, name, args, keywords) if name in PULLBACKS else DECLINED
    expanded.remove(origin)  # the calls that a model makes have this origin too
    try:
        return flow.first_that_compiles(lambda: _expanded(function, name, args, keywords), lambda _: DECLINED)
    finally:
        expanded.add(origin)


def _bound(model: Callable[..., Any], *args: Traced, **keywords: Traced) -> inspect.BoundArguments | None:
    try:
        return inspect.signature(model).bind(*args, **keywords)
    except TypeError:
        return None


def _expanded(function: Any, name: str, args: Sequence[Traced], keywords: Keywords) -> Traced:
    """For a call that an earlier attempt has found between the parameters and the result, with no rule."""
    if name in EXPANSIONS and _bound(EXPANSIONS[name], *args, **keywords):
        return _in_model(EXPANSIONS[name], args, keywords)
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
    keywords = {key: x for key, x in keywords.items() if key != "out" or x is not None}
    if not (bound := _bound(model, None, None, *args, **keywords)) or len(bound.args) <= 2 + max(positions):
        return DECLINED
    args = [arrays.asarray(x) if isinstance(x, list) and k in positions else x for k, x in enumerate(bound.args[2:])]
    keywords, inputs = bound.kwargs, tuple(args[k] for k in positions)
    uncovered = tuple(x for k, x in enumerate(args) if k not in positions)
    others = trees.values(tuple(filter(trees.is_inexact, trees.operands(uncovered))))
    kinds = {arrays.dtype_of(x).kind for x in trees.operands(inputs)}
    if kinds.isdisjoint("c" if name in COMPILED_IF_REAL else "fc"):
        return DECLINED
    with regions.of_order(0):
        result = abstract.call(function, args, keywords)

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


# scipy.stats


def _formula_of(owner: Traced) -> Callable[..., Any] | None:
    """For one of SciPy's own distributions, or the copy of it that a frozen one has."""
    trace = current()
    if not (trace.differentiating and isinstance(owner, Instance) and owner.path is not None):
        return None
    name, original = owner.cls.__name__.removesuffix("_gen"), trace.inputs.original(owner)
    standard = getattr(sys.modules["scipy.stats"], name, None)
    if type(standard) is not owner.cls or any(vars(standard).get(end) != vars(original).get(end) for end in "ab"):
        return None
    trace.inputs.guard(Is(owner.path, original))
    return getattr(distributions, name, None)


def _density(is_logarithm: bool, method: OuterFunction, args: Sequence[Traced], keywords: Keywords) -> Traced:
    """SciPy's own code gathers the valid elements of the broadcast arguments, which is many times slower."""
    if not (args and (formula := _formula_of(args[0])) and _bound(formula, *args[1:], **keywords)):
        return calls.inline(method, args, keywords)
    given = [arrays.asarray(x) if isinstance(x := abstract.plain(arg), list) else x for arg in args[1:]]
    logarithm = call_model(formula, *given, **keywords)
    return logarithm if is_logarithm else abstract.call(np.exp, [logarithm], {})


def _freeze(method: OuterFunction, args: Sequence[Traced], keywords: Keywords) -> Traced:
    if current().differentiating:
        return call_model(distributions.Frozen, *args, **keywords)
    return calls.inline(method, args, keywords)


def _handle(module: str, handler: decorators.Handler, *methods: str) -> None:
    decorators.BY_NAME.update({(f"scipy.stats.{module}", method): handler for method in methods})


_handle("_distn_infrastructure", functools.partial(_density, True), "rv_continuous.logpdf", "rv_discrete.logpmf")
_handle("_distn_infrastructure", functools.partial(_density, False), "rv_continuous.pdf", "rv_discrete.pmf")
_handle("_distn_infrastructure", _freeze, "rv_generic.freeze")
_handle("_multivariate", functools.partial(_density, True), "multivariate_normal_gen.logpdf")
_handle("_multivariate", functools.partial(_density, False), "multivariate_normal_gen.pdf")
_handle("_multivariate", _freeze, "multivariate_normal_gen.__call__")
