"""Gives the library's routines their derivatives, from the pullbacks that are among the models."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Traced
from jitcore.trace.core.wrappers import DECLINED, overrides, wrappers_in
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.library_calls import tables
from jitcore.trace.python.model_hooks import call_model
from jitcore.trace.python.models.pullbacks import PULLBACKS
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
    model, count = PULLBACKS[name]
    try:
        bound = inspect.signature(model).bind(None, None, *args, **keywords)
    except TypeError:
        return DECLINED
    inputs = tuple(arrays.asarray(x) if isinstance(x, list) else x for x in bound.args[2:][:count])
    args, keywords = [*inputs, *bound.args[2 + count :]], bound.kwargs
    if not any(map(trees.is_inexact, trees.operands(inputs))):
        return DECLINED
    with regions.of_order(0):
        result = abstract.call(function, args, keywords)

    def pullback(own: Traced, adjoint: Traced) -> Traced:
        gains = call_model(model, own, adjoint, *args, **keywords)
        return (gains,) if count == 1 else gains

    def refused(reason: Unsupported) -> Traced:
        return custom.without_derivative(result, inputs, what=reason.what, fix=reason.fix)

    return flow.first_that_compiles(lambda: custom.with_pullback(result, inputs, pullback), refused)
