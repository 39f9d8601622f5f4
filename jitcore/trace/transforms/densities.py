"""Sends the densities of `scipy.stats` to formulas among the models, where a transformation is being traced."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitcore.runtime.calling.guards import Is
from jitcore.trace.calls import decorators, dispatch
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import OuterFunction
from jitcore.trace.core.context import current
from jitcore.trace.core.slots import Instance
from jitcore.trace.core.values import Keywords, Traced
from jitcore.trace.numpy.core import arrays
from jitcore.trace.python.model_hooks import call_model
from jitcore.trace.python.models.derivatives import distributions
from jitcore.trace.transforms.routines import bound_to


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
    if not (args and (formula := _formula_of(args[0])) and bound_to(formula, *args[1:], **keywords)):
        return dispatch.inline(method, args, keywords)
    given = [arrays.asarray(x) if isinstance(x := abstract.plain(arg), list) else x for arg in args[1:]]
    logarithm = call_model(formula, *given, **keywords)
    return logarithm if is_logarithm else abstract.call(np.exp, [logarithm], {})


def _freeze(method: OuterFunction, args: Sequence[Traced], keywords: Keywords) -> Traced:
    if current().differentiating:
        return call_model(distributions.Frozen, *args, **keywords)
    return dispatch.inline(method, args, keywords)


def _handle(module: str, handler: decorators.Handler, *methods: str) -> None:
    decorators.BY_NAME.update({(f"scipy.stats.{module}", method): handler for method in methods})


_handle("_distn_infrastructure", functools.partial(_density, True), "rv_continuous.logpdf", "rv_discrete.logpmf")
_handle("_distn_infrastructure", functools.partial(_density, False), "rv_continuous.pdf", "rv_discrete.pmf")
_handle("_distn_infrastructure", _freeze, "rv_generic.freeze")
for _name, _method in (("multivariate_normal", "pdf"), ("multivariate_t", "pdf"), ("multinomial", "pmf")):
    _handle("_multivariate", functools.partial(_density, True), f"{_name}_gen.log{_method}")
    _handle("_multivariate", functools.partial(_density, False), f"{_name}_gen.{_method}")
    _handle("_multivariate", _freeze, f"{_name}_gen.__call__")
