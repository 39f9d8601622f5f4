"""Derivatives that are given and not derived: `custom_vjp`, `stop_gradient`, and the same for the routines' models."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from jitcore.autodiff import buffers, statements
from jitcore.autodiff.custom import CUSTOM
from jitcore.ir.graph import Op, Region
from jitcore.ir.values import Value, Var
from jitcore.trace.calls import dispatch
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Bound, LocalFunction, OuterFunction
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import fail
from jitcore.trace.core.signals import Unreachable
from jitcore.trace.core.values import Traced
from jitcore.trace.interpreter import unwinding
from jitcore.trace.source.definitions import definition_of
from jitcore.trace.transforms import callbacks, regions, trees
from jitcore.trace.transforms.regions import order


def _inexact(tree: Traced) -> list[Value]:
    return trees.values(trees.inexact(tree))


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
    result = trees.settled(result)
    op = builder().create(CUSTOM, _inexact((result, others)), **why)
    op.results = _new_variables(_inexact(result), op)
    return trees.with_inexact(result, builder().append(op).results)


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
    b, result = builder(), trees.settled(result)
    values, sources = _inexact(result), _inexact(inputs)
    op = b.create(CUSTOM, [*values, *sources, *others], **why)
    op.regions = [Region(_new_variables(values * 2, op))]
    try:
        # It runs after the function has left any `try` or `with`.
        with flow.statements_in(op.body), _one_order_down(), unwinding.inside(None):
            own, adjoint = (trees.with_inexact(result, op.body.args[k:][: len(values)]) for k in (0, len(values)))
            given = trees.map_leaves(trees.promoted, pullback(own, adjoint))
            gains = trees.conforming(inputs, given, "the result of `backward`", none_is_zero=True)
            pairs = zip(trees.operands(inputs), gains, strict=True)
            op.body.yields = [
                g or statements.zeros_like(b, trees.values(x)[0]) for x, g in pairs if trees.is_inexact(x)
            ]
    except Unreachable:  # it raises if it is ever run
        with b.inside(op.body):
            op.body.yields = [statements.zeros_like(b, x) for x in sources]
    op.results = _new_variables(values, op)
    return trees.with_inexact(result, b.append(op).results)


def _call(function: Traced, args: Sequence[Traced], keywords: dict[str, Traced]) -> Traced:
    return flow.first_that_compiles(
        lambda: abstract.call(function, args, keywords), lambda _: callbacks.call(Bound(function, (), keywords), args)
    )


def _by_position(function: Traced, args: tuple[Traced, ...], keywords: dict[str, Traced]) -> tuple[Traced, ...]:
    """As in JAX, the rules get an argument for each of the function's parameters, with its default if need be."""
    if isinstance(function, OuterFunction | LocalFunction):
        definition = function.definition if isinstance(function, LocalFunction) else definition_of(function.function)
        if definition and not ((spec := definition.node.args).vararg or spec.kwonlyargs or spec.kwarg):
            bound = dispatch.bind(definition, function, args, keywords)
            return tuple(bound[parameter.arg] for parameter in spec.posonlyargs + spec.args)
    if keywords:
        fail(TypeError, f"pass {next(iter(keywords))!r} to this `custom_vjp` function by position")
    return args


def call_with_rules(function: Traced, rules: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    """A call to what `custom_vjp` made. `rules` holds `forward` and `backward`."""
    if not order.get():
        return _call(function, args, keywords) if current().differentiating else abstract.call(function, args, keywords)
    if not (given := iteration.unpack(rules)):
        fail(TypeError, "a `custom_vjp` function cannot be differentiated before `defvjp` has been called on it")
    args = _by_position(function, args, keywords)
    (forward, backward), b = given, builder()
    built, start = b.region.ops, len(b.region.ops)
    inputs = trees.map_leaves(trees.promoted, args)
    # `forward` usually calls the function itself, whose rule is needed only to differentiate the residuals.
    with _one_order_down():
        pair = _call(forward, args, {})
    if not (isinstance(pair, tuple) and len(pair) == 2):
        fail(TypeError, f"`forward` must give a pair (value, residuals), not {trees.describe(pair)}")
    used = buffers.free_in(Region([], built[start:], trees.values(pair[0])))
    passed = {buffers.base(x) for x in _inexact(inputs) if isinstance(x, Var)}
    others = [x for x in used if buffers.base(x) not in passed]

    def pullback(_: Traced, adjoint: Traced) -> Traced:
        mark, given = current().journal.mark(), [pair[1], adjoint]
        try:
            return flow.first_that_compiles(
                lambda: abstract.call(backward, given, {}), lambda _: callbacks.call_backward(backward, given, inputs)
            )
        finally:
            regions.require_no_changes(mark, "a `backward` rule", b.region)

    what = "a `custom_vjp` function by a value that is not among its arguments"
    return with_pullback(pair[0], inputs, pullback, others, what=what, fix="pass the value as an argument")
