"""Traces a function into a region of its own, for a transformation to build something else from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

import numpy as np

from jitcore.autodiff import buffers, statements
from jitcore.autodiff.custom import WithoutRules
from jitcore.autodiff.derivatives import nan_check
from jitcore.autodiff.ownership import copy_if_written
from jitcore.autodiff.refusal import NoRule, NotDifferentiable
from jitcore.ir import ops
from jitcore.ir.graph import Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value, Var
from jitcore.runtime.calling.guards import Converted, Is, Known
from jitcore.runtime.calling.sites import Apply, Constant
from jitcore.trace.control import flow
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.signals import NoDerivative, Retrace, Unreachable, Unsupported
from jitcore.trace.core.slots import Mark, now
from jitcore.trace.core.values import (
    Array,
    Scalar,
    Traced,
    class_of,
)
from jitcore.trace.numpy.elementwise import error_modes
from jitcore.trace.transforms import trees

T = TypeVar("T")

# How many times what is being traced may be reversed, and so how deep pullbacks that use pullbacks are needed.
# Forward mode counts twice, since it reverses the pullback.
REVERSE, FORWARD = 1, 2
order: ContextVar[int] = ContextVar("order", default=0)
_passed: ContextVar[tuple[tuple[Var, Value], ...]] = ContextVar("passed", default=())  # parameters, innermost first

_WITHOUT_PYTHON = "move it out of the function, or into one that has a `custom_vjp`, where Python can run it"


@contextmanager
def _setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def of_order(new: int) -> AbstractContextManager[None]:
    return _setting(order, new)


@contextmanager
def _without_budget() -> Iterator[None]:
    """Python cannot take over a transformation, or a part of one."""
    trace = current()
    budget, trace.budget = trace.budget, None
    try:
        with budget.paused() if budget else nullcontext():
            yield
    finally:
        trace.budget = budget


@contextmanager
def tracing_into(region: Region, what: str, run: Callable[[], object]) -> Iterator[None]:
    """`run` builds the region as it is, should it turn out always to raise."""
    trace = current()
    mark, outer, trace.differentiating = trace.journal.mark(), trace.differentiating, True
    try:
        with _without_budget(), flow.statements_in(region):
            yield
    except Unreachable:
        run()
        raise
    except Unsupported as reason:
        reason.last_resort = reason.last_resort or _WITHOUT_PYTHON
        raise
    finally:
        trace.differentiating = outer
    require_no_changes(mark, f"{what} of a function", region)


def require_no_changes(mark: Mark, what: str, region: Region) -> None:
    if current().journal.rollback(mark):
        problem = f"{what} that changes a variable, attribute or container outside itself"
        error = NoDerivative(problem, "return the new value, and make the change outside the function")
        error.origin = next((op.loc[0] for op in region.walk() if op.kind is ops.PUBLISH and op.loc), None)
        raise error


def inline(region: Region, args: Sequence[Value] = ()) -> list[Value]:
    """Pullbacks are kept only for a derivative that is still to be taken."""
    return (Rewriter(builder()) if order.get() else WithoutRules(builder(), region)).inline(region, args)


def build(what: str, transform: Callable[[], Sequence[Value]]) -> list[Value]:
    """Run something of `autodiff`'s. `what` is its name in a refusal."""
    b, built = builder(), Region()
    check = _require_slope if _finds_nans() else None
    is_final = current().inputs.sizes.on_device and not order.get()
    try:
        with _without_budget(), _setting(nan_check, check), _setting(statements.is_final_on_device, is_final):
            with b.inside(built):
                built.yields = list(transform())
            return inline(built)
    except NotDifferentiable as refusal:
        if isinstance(refusal, NoRule) and refusal.origin not in (expanded := current().hints.expanded):
            expanded.add(refusal.origin)
            raise Retrace from None
        error = NoDerivative(f"{what} of {refusal.what}", refusal.fix)
        error.origin = refusal.origin
        raise error from None


def _raises_for_invalid(geterr: Callable[[], dict[str, str]]) -> bool:
    return geterr()["invalid"] == "raise"


def _finds_nans() -> bool:
    if not error_modes.are_trapped():
        return False
    current().inputs.guard(
        Is(Converted(Known(np.geterr), _raises_for_invalid), raises := np.geterr()["invalid"] == "raise")
    )
    return raises


def _require_slope(is_valid: Value) -> None:
    trace = current()
    message = Constant(f"invalid value encountered in the derivative of {trace.b.loc[0].op}")
    trace.b.check(is_valid, site=trace.add_site((), Apply(FloatingPointError, [message])), error="FloatingPointError")


class Subject(NamedTuple):
    """A traced function. The region takes the inexact parameters, and yields the `values` of the result."""

    region: Region
    parameters: Traced
    args: list[Value]
    result: Traced


def trace_subject(
    call: Callable[[Traced], Traced], parameters: Traced, cost: int, what: str, others: Sequence[Traced] = ()
) -> Subject:
    """`call` gets a copy of the parameters. Where it writes to those, or to arrays among `others`, it is to copies."""
    region, start = Region(), now()

    def new_input(leaf: Traced) -> Traced:
        """A variable of its own, so that the same array reached in another way stays a constant."""
        if not trees.is_inexact(leaf):
            return leaf
        region.args.append(Var(trees.values(leaf)[0].type))
        if isinstance(leaf, Array):
            return Array(region.args[-1], whole=leaf.whole, readonly=leaf.readonly)
        return Scalar(region.args[-1], class_of(leaf))

    parameters = trees.copied(parameters)  # as they are now
    inputs, args = trees.map_leaves(new_input, parameters), trees.values(trees.inexact(parameters))
    passing = _setting(_passed, (*zip(region.args, args, strict=True), *_passed.get()))
    with passing, tracing_into(region, what, lambda: inline(region, args)), of_order(order.get() + cost):
        result = trees.settled(
            call(trees.copied(inputs)), start
        )  # containers made here are the function's own to change
    region.yields = trees.values(result)
    passed = (buffers.base(x.value) for x in trees.arrays_in(others) if x.value not in args)
    return Subject(copy_if_written(region, passed, builder().loc), parameters, args, result)


def as_passed(value: Value) -> Value:
    """For a parameter of the functions that are being traced, the value that it stands for outside them."""
    for parameter, given in _passed.get():
        value = given if value is parameter else value
    return value
