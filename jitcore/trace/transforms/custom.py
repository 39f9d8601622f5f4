"""Derivatives that are given and not derived: `custom_vjp`, `stop_gradient`, and the same for the routines' models."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from jitcore.autodiff import buffers
from jitcore.autodiff.custom import CUSTOM
from jitcore.ir.graph import Op, Region
from jitcore.ir.values import Value, Var
from jitcore.trace.control import flow, iteration
from jitcore.trace.core.context import builder, current, fail
from jitcore.trace.core.signals import Unreachable
from jitcore.trace.core.values import Traced
from jitcore.trace.interpreter import calls
from jitcore.trace.transforms import regions, trees
from jitcore.trace.transforms.regions import order


def _inexact(tree: Traced) -> list[Value]:
    return trees.values(tuple(filter(trees.is_inexact, trees.operands(tree))))


def _with_inexact(tree: Traced, new: Sequence[Value]) -> Traced:
    remaining = iter(new)
    return trees.map_leaves(lambda x: trees.refilled(x, [next(remaining)]) if trees.is_inexact(x) else x, tree)


def _new_variables(values: Sequence[Value], owner: Op) -> list[Var]:
    return [Var(buffers.packed(x.array) if buffers.is_array(x) else x.type, owner) for x in values]


@contextmanager
def _one_order_down() -> Iterator[None]:
    """Around a rule. It may come to itself again, which is no recursion, since the order ends that."""
    trace = current()
    outer, trace.calls = trace.calls, []
    try:
        with regions.of_order(order.get() - 1):
            yield
    finally:
        trace.calls = outer


def stop_gradient(x: Traced) -> Traced:
    return without_derivative(x, ()) if order.get() else x


def without_derivative(result: Traced, others: Traced, **why: Any) -> Traced:
    """The result, as a constant. A derivative by anything in `others` is refused, for the reason given."""
    result = regions.settled(result)
    op = builder().create(CUSTOM, _inexact((result, others)), **why)
    op.results = _new_variables(_inexact(result), op)
    return _with_inexact(result, builder().append(op).results)


def with_pullback(
    result: Traced,
    inputs: Traced,
    pullback: Callable[[Traced, Traced], Traced],
    others: Sequence[Value] = (),
    **why: Any,
) -> Traced:
    """The result, whose derivative is now that of `pullback(result, adjoint)`, a tree like `inputs`.

    In that, None stands for zero. `others` are values that the result depends on, but must not be differentiated by.
    """
    b, result = builder(), regions.settled(result)
    values, sources = _inexact(result), _inexact(inputs)
    op = b.create(CUSTOM, [*values, *sources, *others], **why)
    op.regions = [Region(_new_variables(values * 2, op))]
    try:
        with flow.statements_in(op.body), _one_order_down():
            own, adjoint = (_with_inexact(result, op.body.args[k:][: len(values)]) for k in (0, len(values)))
            given = trees.map_leaves(regions.promoted, pullback(own, adjoint))
            gains = trees.conforming(inputs, given, "the result of `backward`", none_is_zero=True)
            pairs = zip(trees.operands(inputs), gains, strict=True)
            op.body.yields = [g or buffers.zeros_like(b, trees.values(x)[0]) for x, g in pairs if trees.is_inexact(x)]
    except Unreachable:  # it raises if it is ever run
        with b.inside(op.body):
            op.body.yields = [buffers.zeros_like(b, x) for x in sources]
    op.results = _new_variables(values, op)
    return _with_inexact(result, b.append(op).results)


def call_with_rules(function: Traced, rules: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    """A call to what `custom_vjp` made. `rules` holds `forward` and `backward`."""
    if not order.get():
        return calls.call(function, args, keywords)
    if not (given := iteration.unpack(rules)):
        fail(TypeError, "a `custom_vjp` function cannot be differentiated before `defvjp` has been called on it")
    if keywords:
        fail(TypeError, f"pass {next(iter(keywords))!r} to a `custom_vjp` function by position")
    (forward, backward), b = given, builder()
    built, start = b.region.ops, len(b.region.ops)
    inputs = trees.map_leaves(regions.promoted, args)
    # `forward` usually calls the function itself, whose rule is needed only to differentiate the residuals.
    with _one_order_down():
        pair = calls.call(forward, args, {})
    if not (isinstance(pair, tuple) and len(pair) == 2):
        fail(TypeError, f"`forward` must give a pair (value, residuals), not {trees.describe(pair)}")
    used = buffers.free_in(Region([], built[start:], trees.values(pair[0])))
    passed = {buffers.base(x) for x in _inexact(inputs) if isinstance(x, Var)}
    others = [x for x in used if buffers.base(x) not in passed]

    def pullback(_: Traced, adjoint: Traced) -> Traced:
        mark = current().journal.mark()
        try:
            return calls.call(backward, [pair[1], adjoint], {})
        finally:
            regions.require_no_changes(mark, "a `backward` rule")

    what = "a `custom_vjp` function by a value that is not among its arguments"
    return with_pullback(pair[0], inputs, pullback, others, what=what, fix="pass the value as an argument")
