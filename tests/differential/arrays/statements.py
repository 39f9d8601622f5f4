"""Simple statements: new variables, rebinding, and writes to arrays."""

import numpy as np

from tests.differential.arrays.conversions import cast, same_type, small_whole, storable
from tests.differential.arrays.expressions import (
    array,
    mask,
    partner,
    positions,
    reduction,
    shaped_like,
    shifted_views,
    view,
)
from tests.differential.arrays.parameters import ARRAY_NAMES
from tests.differential.arrays.scalars import combine, element, operator_for, scalar
from tests.differential.arrays.scope import Expr, Scope
from tests.differential.program import Statement
from tests.differential.rules import Rules, require

UFUNCS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "&": "bitwise_and", "^": "bitwise_xor"}

SIMPLE = Rules()  # any statement without a block
ELEMENTWISE = Rules()  # those that belong in the body of a scalar loop


def define(scope: Scope, value: Expr | str) -> Statement:
    name = scope.fresh("v")
    scope.execute(f"{name} = {value}")
    scope.names.append(name)
    return Statement(f"{name} = {value}", defines=(name,))


def run(scope: Scope, text: str) -> list[Statement]:
    scope.execute(text)
    return [Statement(text)]


def writeable(scope: Scope) -> Expr:
    return scope.variable(lambda v: v.is_writeable and v.ndim)


def assign(scope: Scope, target: Expr, value: Expr) -> list[Statement]:
    """A plain or augmented assignment to `target`, which is a subscript."""
    if scope.chance(0.45):
        return run(scope, f"{target} {_in_place_operation(scope, target, value)}")
    value = storable(scope, value, target.dtype)
    if _may_outrun(target, value):
        value = scope.expr(f"{value}.copy()")
    return run(scope, f"{target} = {value}")


def consume(scope: Scope, x: Expr) -> list[Statement]:
    """Write something that depends on `x` to an argument, where the caller sees it."""
    target = scope.variable(lambda v: v.is_writeable and v.text in ARRAY_NAMES)
    if x.ndim and target.broadcast_shapes(x) == target.shapes:
        return assign(scope, scope.expr(f"{target}[...]"), x)
    return assign(scope, element(scope, target), scope.expr(f"{small_whole(scope, x)}.sum()") if x.ndim else x)


def _may_outrun(target: Expr, value: Expr) -> bool:
    """Whether NumPy could overwrite elements before reading them: in one dimension it assumes equal steps."""
    if target.ndim != 1 or value.ndim == 0:
        return False
    return any(
        (source.base is not None or value.text.isidentifier()) and source.strides[-1] != destination.strides[-1]
        for destination, source in zip(target.values, value.values, strict=True)
    )


def _in_place_operation(scope: Scope, target: Expr, value: Expr) -> str:
    if target.ndim == 0 or not np.can_cast(value.dtype, target.dtype, "same_kind"):
        value = cast(scope, value, target.dtype)
    operator = operator_for(scope, target, value)
    require(operator != "/" or target.kind == "f")
    return f"{operator}= {value}"


def _is_assignable(scope: Scope, x: Expr) -> bool:
    return x.text not in ("n", "k", *scope.counters)


@SIMPLE.add(14)
def _new_array(scope: Scope) -> list[Statement]:
    return [define(scope, array(scope, scope.rng.randint(1, 3)))]


@SIMPLE.add(2)
def _new_view(scope: Scope) -> list[Statement]:
    return [define(scope, view(scope, scope.variable(lambda v: v.ndim)))]


@SIMPLE.add(3)
@ELEMENTWISE.add(1)
def _new_reduction(scope: Scope) -> list[Statement]:
    return [define(scope, reduction(scope, 0 if scope.counters else 2))]


@SIMPLE.add(2)
@ELEMENTWISE.add(4)
def _new_scalar(scope: Scope) -> list[Statement]:
    return [define(scope, scalar(scope, 2))]


@SIMPLE.add(1)
@ELEMENTWISE.add(5)
def _rebind_scalar(scope: Scope) -> list[Statement]:
    x = scope.variable(lambda v: v.type is not np.ndarray and _is_assignable(scope, v))
    return run(scope, f"{x} = {same_type(scope, combine(scope, x, scalar(scope, 1)), x)}")


@SIMPLE.add(2)
def _rebind_array(scope: Scope) -> list[Statement]:
    x = scope.variable(lambda v: v.ndim)
    if scope.chance(0.25):
        value = combine(scope, *shifted_views(scope, [x, x]))
    else:
        value = combine(scope, x, partner(scope, x, 1, same_shape=True))
    return run(scope, f"{x} = {cast(scope, value, x.dtype)}")


@SIMPLE.add(1)
def _swap(scope: Scope) -> list[Statement]:
    x = writeable(scope)
    y = scope.variable(lambda v: v.text != x.text and v.is_writeable and (v.dtype, v.shapes) == (x.dtype, x.shapes))
    return run(scope, f"{x}, {y} = {y}, {x}")


@SIMPLE.add(1)
@ELEMENTWISE.add(12)
def _store(scope: Scope) -> list[Statement]:
    return assign(scope, element(scope, scope.variable(lambda v: v.is_writeable)), scalar(scope, 2))


@SIMPLE.add(3)
def _update_whole(scope: Scope) -> list[Statement]:
    x = scope.variable(lambda v: v.is_writeable)
    return run(scope, f"{x} {_in_place_operation(scope, x, partner(scope, x, 2, same_shape=True))}")


@SIMPLE.add(4)
@ELEMENTWISE.add(2)
def _write_view(scope: Scope) -> list[Statement]:
    target = view(scope, writeable(scope))
    if not target.text.endswith("]"):
        target = scope.expr(f"{target}[...]")
    value = partner(scope, target, 1, same_shape=True)
    return assign(scope, target, combine(scope, target, value) if scope.chance(0.3) else value)


@SIMPLE.add(4)
def _write_shifted(scope: Scope) -> list[Statement]:
    x = writeable(scope)
    target, own, other = shifted_views(scope, [x, x, shaped_like(scope, x)])
    return assign(scope, target, combine(scope, own, other) if scope.chance(0.6) else scope.one_of(own, other))


@SIMPLE.add(3)
def _write_masked(scope: Scope) -> list[Statement]:
    x = writeable(scope)
    other = shaped_like(scope, x)
    naming = define(scope, mask(scope, x))
    (chosen,) = naming.defines
    value = scalar(scope, 1)
    if scope.chance(0.5):
        value = combine(scope, scope.expr(f"{other}[{chosen}]"), value)
    return [naming, *assign(scope, scope.expr(f"{x}[{chosen}]"), value)]


@SIMPLE.add(3)
def _scatter(scope: Scope) -> list[Statement]:
    x = writeable(scope)
    at = positions(scope, x, 0, scope.variable(lambda v: v.ndim == 1))
    target = scope.expr(f"{x}[{at}]")
    value = partner(scope, target, 1, same_shape=True)
    if scope.chance(0.5):
        return assign(scope, target, value)
    name = "add" if x.kind in "fc" else scope.one_of("add", "maximum", "bitwise_xor")
    return run(scope, f"np.{name}.at({x}, {at}, {cast(scope, value, x.dtype)})")


@SIMPLE.add(2)
def _ufunc_with_out(scope: Scope) -> list[Statement]:
    out = writeable(scope)
    x, y = shaped_like(scope, out), partner(scope, out, 1, same_shape=True)
    operator = operator_for(scope, x, y)
    require(operator in UFUNCS)
    where = f", where={mask(scope, out)}" if scope.chance(0.3) else ""
    return run(scope, f"np.{UFUNCS[operator]}({x}, {y}, out={out}{where})")
