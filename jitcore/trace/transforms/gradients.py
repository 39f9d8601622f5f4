"""Traces a function into a region of its own, and hands that to reverse-mode differentiation."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import TypeGuard

from jitcore.autodiff.gradient import value_and_gradients
from jitcore.autodiff.refusal import NotDifferentiable
from jitcore.ir.graph import Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value, Var
from jitcore.trace.control import flow, iteration
from jitcore.trace.core.context import current, fail, static_value
from jitcore.trace.core.signals import NoDerivative, Unreachable
from jitcore.trace.core.slots import DictValue, ListValue, new_dict, new_list
from jitcore.trace.core.values import (
    Array,
    Number,
    Operand,
    Scalar,
    Traced,
    Union,
    as_number,
    class_of,
    element_type,
    is_operand,
    number,
    value_of,
)
from jitcore.trace.interpreter import calls
from jitcore.trace.numpy.core import arrays
from jitcore.trace.python import dicts


def differentiate(
    function: Traced, argnums: Traced, with_value: bool, args: Sequence[Traced], keywords: Mapping[str, Traced]
) -> Traced:
    """The gradient of `function(*args, **keywords)` by the positional arguments that `argnums` names."""
    chosen = static_value(argnums, "`argnums`")
    positions = [_position(k, len(args)) for k in (chosen if isinstance(chosen, tuple) else [chosen])]
    if len(set(positions)) < len(positions):
        fail(ValueError, f"argnums={chosen!r} names an argument twice")

    def run(*parameters: Traced) -> Traced:
        def call(given: Sequence[Traced]) -> Traced:
            replaced = dict(zip(positions, given, strict=True))
            return calls.call(function, [replaced.get(k, x) for k, x in enumerate(args)], keywords)

        value, gradients = _value_and_gradients(call, parameters)
        gradient = gradients if isinstance(chosen, tuple) else gradients[0]
        return (value, gradient) if with_value else gradient

    return flow.split_all([args[k] for k in positions], run)


def _position(k: Traced, count: int) -> int:
    if type(k) is not int:
        fail(TypeError, f"argnums must be an int or a tuple of ints, not {type(k).__name__!r}")
    if not -count <= k < count:
        fail(TypeError, f"argnums names argument {k}, but the call has {count} positional arguments")
    return k % count


def _value_and_gradients(
    call: Callable[[Sequence[Traced]], Traced], parameters: Sequence[Traced]
) -> tuple[Number, tuple[Traced, ...]]:
    trace, region, inputs = current(), Region(), list[Value]()

    def new_input(leaf: Operand) -> Traced:
        """A variable of its own, so that the same array reached in another way stays a constant."""
        inputs.append(leaf.value if isinstance(leaf, Array) else value_of(leaf))
        region.args.append(Var(inputs[-1].type))
        if isinstance(leaf, Array):
            return Array(region.args[-1], whole=leaf.whole, readonly=leaf.readonly)
        return Scalar(region.args[-1], class_of(leaf))

    models = [_map_leaves(new_input, parameter) for parameter in parameters]
    mark, outer = trace.journal.mark(), (trace.differentiating, trace.budget)
    trace.differentiating, trace.budget = True, None  # Python cannot take over a gradient, or a part of one
    try:
        with flow.statements_in(region), outer[1].paused() if outer[1] else nullcontext():
            # In containers of its own, which it may change.
            result = _real_number(call([_map_leaves(lambda leaf: leaf, model) for model in models]))
    except Unreachable:
        Rewriter(trace.b).inline(region, inputs)  # it always raises
        raise
    finally:
        trace.differentiating, trace.budget = outer
    if trace.journal.rollback(mark):
        what = "the gradient of a function that changes a variable, attribute or container outside itself"
        raise NoDerivative(what, "return or change it outside the differentiated function")
    region.yields = [value_of(result)]
    try:
        value, gradients = value_and_gradients(trace.b, region, inputs)
    except NotDifferentiable as refusal:
        error = NoDerivative(f"the gradient of {refusal.what}", refusal.fix)
        error.origin = refusal.origin
        raise error from None
    found = iter(gradients)

    def gradient(leaf: Operand) -> Traced:
        return Array(next(found)) if isinstance(leaf, Array) else number(next(found), class_of(leaf))

    return number(value, class_of(result)), tuple(_map_leaves(gradient, model) for model in models)


def _map_leaves(action: Callable[[Operand], Traced], tree: Traced) -> Traced:
    """New tuples, lists and dicts, with `action` applied to each floating-point number or array in them."""
    if tree is None:
        return None
    if isinstance(tree, tuple):
        return tuple.__new__(type(tree), [_map_leaves(action, item) for item in tree])
    if isinstance(tree, ListValue):
        return new_list([_map_leaves(action, item) for item in iteration.unpack(tree)])
    if isinstance(tree, DictValue):
        return new_dict({key: _map_leaves(action, item) for key, item in dicts.entries(tree).items()})
    if isinstance(tree, Union):
        raise NoDerivative("a parameter whose type depends on the path taken", "give it one type on every path")
    if not _is_real(tree, "f"):
        fail(TypeError, f"a gradient is taken by floating-point numbers and arrays, not by {_describe(tree)}")
    return action(tree)


def _real_number(result: Traced) -> Number:
    """The function's result as one floating-point scalar. A sum that starts from the int 0 may also be that."""
    options = result.options if isinstance(result, Union) else (result,)
    for option in options:
        if not _is_real(option, "biuf") or arrays.extents_of(option) or not any(_is_real(x, "f") for x in options):
            fail(TypeError, f"a gradient needs a function that gives one real number, not {_describe(option)}")
    if not isinstance(result, Union):
        return arrays.scalar(result)
    type = element_type(arrays.result_type(*map(arrays.operand, options)))
    cls = float if all(class_of(option) in (bool, int, float) for option in options) else type.dtype.type
    return as_number(flow.split(result, lambda option: number(arrays.convert(arrays.scalar(option), type), cls)))


def _is_real(x: Traced, kinds: str) -> TypeGuard[Operand]:
    return is_operand(x) and arrays.dtype_of(x).kind in kinds


def _describe(x: Traced) -> str:
    return f"a {x.ndim}-dimensional array of {x.dtype}" if isinstance(x, Array) else repr(class_of(x).__name__)
