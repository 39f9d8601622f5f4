"""Gives the library's routines their derivatives, from the pullbacks and densities that are among the models."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jitcore.autodiff.derivatives import gate
from jitcore.runtime.calling.guards import Is
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import OuterFunction
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Instance
from jitcore.trace.core.values import Array, Traced, element_type
from jitcore.trace.core.wrappers import DECLINED, overrides, wrappers_in
from jitcore.trace.interpreter import calls
from jitcore.trace.interpreter.callees import decorators
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.library_calls import tables
from jitcore.trace.python.model_hooks import call_model
from jitcore.trace.python.models import distributions
from jitcore.trace.python.models.pullbacks import COMPILED_IF_REAL, PULLBACKS, gated
from jitcore.trace.transforms import custom, regions, trees


@overrides
def _with_derivative(function: Any, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Traced:
    if not regions.order.get() or any(wrappers_in([*args, *keywords.values()])):
        return DECLINED
    if function is np.ndarray.sort and isinstance(args[0], Array):
        arrays.assign(args[0], abstract.call(np.sort, args, keywords))
        return None
    if (name := tables.qualified_name(function)) not in PULLBACKS:
        return DECLINED
    model, positions = PULLBACKS[name]
    try:
        bound = inspect.signature(model).bind(None, None, *args, **keywords)
    except TypeError:
        return DECLINED
    args = [arrays.asarray(x) if isinstance(x, list) and k in positions else x for k, x in enumerate(bound.args[2:])]
    keywords, inputs = bound.kwargs, tuple(args[k] for k in positions)
    others = trees.values(tuple(filter(trees.is_inexact, (x for k, x in enumerate(args) if k not in positions))))
    if {arrays.dtype_of(x).kind for x in trees.operands(inputs)}.isdisjoint("c" if name in COMPILED_IF_REAL else "fc"):
        return DECLINED
    with regions.of_order(0):
        result = abstract.call(function, args, keywords)

    def pullback(own: Traced, adjoint: Traced) -> Traced:
        gains = call_model(model, own, adjoint, *args, **keywords)
        return (gains,) if len(positions) == 1 else gains

    def refused(reason: Unsupported) -> Traced:
        return custom.without_derivative(result, tuple(trees.operands(tuple(args))), what=reason.what, fix=reason.fix)

    why = {"what": f"{function.__name__} by this argument", "fix": "give it a rule with `custom_vjp`"}
    return flow.first_that_compiles(lambda: custom.with_pullback(result, inputs, pullback, others, **why), refused)


@implements(gated)
def _gated(g: Traced, x: Traced) -> Traced:
    pair = [arrays.operand(g), arrays.operand(x)]
    dtype = arrays.dtype_of(pair[1])
    return arrays.elementwise(functools.partial(gate, builder()), dtype, pair, [element_type(dtype)] * 2)


def _log_density(method: OuterFunction, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Traced:
    """SciPy's own code picks out the valid elements by masks of the broadcast arguments, which has no derivative."""
    trace, owner = current(), args[0] if args else None
    if trace.differentiating and isinstance(owner, Instance) and owner.path is not None:
        name, original = owner.cls.__name__.removesuffix("_gen"), trace.inputs.original(owner)
        if getattr(sys.modules["scipy.stats"], name, None) is original and hasattr(distributions, name):
            trace.inputs.guard(Is(owner.path, original))
            given = [arrays.asarray(x) if isinstance(x := abstract.plain(arg), list) else x for arg in args[1:]]
            return call_model(getattr(distributions, name), *given, **keywords)
    return calls.inline(method, args, keywords)


for _module, _method in [
    ("_distn_infrastructure", "rv_continuous.logpdf"),
    ("_distn_infrastructure", "rv_discrete.logpmf"),
    ("_multivariate", "multivariate_normal_gen.logpdf"),
]:
    decorators.BY_NAME[f"scipy.stats.{_module}", _method] = _log_density
