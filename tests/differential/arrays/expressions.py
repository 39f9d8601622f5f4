"""Bit-exact array expressions."""

import contextlib

import numpy as np

from tests.differential.arrays.conversions import cast, real, small_whole, without_negative_zero
from tests.differential.arrays.parameters import DTYPES
from tests.differential.arrays.scalars import COMPARISONS, combine, index, scalar
from tests.differential.arrays.scope import Expr, Scope
from tests.differential.rules import ATTEMPTS, Rejected, Rules, require

SLICES = (":", "1:", ":-1", "1:-1", "::2", "1::3", "::-1", "::-2", "n:", ":n", "k:", ":k", "n:k", "k::-1", "::n + 1")
EQUALLY_LONG_SLICES = (("1:", ":-1"), ("2:", "1:-1", ":-2"), (":", "::-1"), ("n + 1:", ":-n - 1"), (":-1:2", "1::2"))
UNARY = {
    "b": ("(~{})", "np.logical_not({})"),
    "i": ("(-{})", "(~{})", "np.abs({})", "np.sign({})", "({} ** 2)", "({} ** 3)"),
    "f": (
        *("(-{})", "np.abs({})", "np.sqrt(np.abs({}))", "np.sqrt({})", "({} ** 2)", "np.sign({})"),
        *("np.floor({})", "np.ceil({})", "np.rint({})", "np.trunc({})", "np.isnan({})", "np.isfinite({})"),
    ),
    "c": ("(-{})", "np.conj({})", "{}.real", "{}.imag"),
}

ARRAYS = Rules()


def array(scope: Scope, depth: int) -> Expr:
    """An expression of rank one or more."""
    if depth <= 0 or scope.chance(0.15):
        x = scope.variable(lambda v: v.ndim)
        return view(scope, x) if scope.chance(0.15) else scope.expr(x.text)
    x = ARRAYS.apply(scope, depth - 1)
    require(x.ndim)
    return x


def partner(scope: Scope, x: Expr, depth: int, *, same_shape: bool = False) -> Expr:
    """An array or scalar that broadcasts with `x`, without enlarging it if `same_shape`."""
    for _ in range(ATTEMPTS if scope.chance(0.75) else 0):
        with contextlib.suppress(Rejected):
            y = array(scope, depth)
            shapes = x.broadcast_shapes(y)
            if shapes and (shapes == x.shapes or not same_shape):
                return y
    return scalar(scope, 1)


def mask(scope: Scope, x: Expr) -> Expr:
    """A new boolean array with the shape of `x`."""
    y = partner(scope, x, 0, same_shape=True)
    return scope.expr(f"({real(scope, x)} {scope.one_of(*COMPARISONS)} {real(scope, y)})")


def positions(scope: Scope, x: Expr, axis: int, source: Expr) -> Expr:
    """A new array of indices, of either sign and with repeats, into an axis of `x`."""
    whole, extent = cast(scope, source, np.dtype(scope.one_of("int64", "int32"))), f"{x}.shape[{axis}]"
    return scope.expr(scope.one_of(f"({whole} % {extent})", f"({whole} % (2 * {extent}) - {extent})"))


def some_axis(scope: Scope, x: Expr) -> int:
    return scope.rng.randrange(-x.ndim, x.ndim)


def reduction_axes(scope: Scope, x: Expr) -> str:
    """The arguments of a reduction over `x`."""
    axis = some_axis(scope, x)
    if x.ndim > 2 and scope.chance(0.4):
        axis = tuple(scope.rng.sample(range(x.ndim), 2))
    return scope.one_of("", f"axis={axis}", f"axis={axis}", f"axis={axis}, keepdims=True")


def view(scope: Scope, x: Expr) -> Expr:
    """A view of `x` of rank one or more."""
    if x.ndim > 1 and scope.chance(0.25):
        axes = tuple(scope.rng.sample(range(x.ndim), x.ndim))
        return scope.expr(scope.one_of(f"{x}.T", f"{x}.transpose{axes}", f"np.swapaxes({x}, 0, -1)"))
    slices = SLICES + tuple(form.format(i) for i in scope.counters for form in ("{}:", ":{}", "{0}:{0} + 3") * 3)
    items = [scope.rng.choice(slices) if scope.chance(0.7) else ":" for _ in range(x.ndim)]
    if x.ndim > 1 and scope.chance(0.35):
        axis = scope.rng.randrange(x.ndim)
        items[axis] = index(scope, x, axis)
    if scope.chance(0.1):
        items.insert(scope.rng.randint(0, len(items)), "None")
    return scope.expr(f"{x}[{', '.join(items)}]")


def shifted_views(scope: Scope, arrays: list[Expr]) -> list[Expr]:
    """Views of equally shaped arrays that are offset from each other, as in a stencil."""
    families = [scope.rng.choice(EQUALLY_LONG_SLICES) for _ in range(scope.rng.randint(1, arrays[0].ndim))]
    prefix = scope.one_of("", "..., ")
    return [scope.expr(f"{x}[{prefix}{', '.join(map(scope.rng.choice, families))}]") for x in arrays]


def shaped_like(scope: Scope, x: Expr) -> Expr:
    return scope.variable(lambda v: v.shapes == x.shapes)


@ARRAYS.add(3)
def reduction(scope: Scope, depth: int) -> Expr:
    """The one rule whose result may be a scalar."""
    x = real(scope, array(scope, depth))
    return _reduce(scope, x, reduction_axes(scope, x))


def _reduce(scope: Scope, x: Expr, axes: str) -> Expr:
    name = scope.one_of("sum", "sum", "sum", "max", "min", "argmax", "argmin", "any", "all", "prod")
    if x.kind == "f" and name in ("sum", "prod"):
        name, x = "sum", small_whole(scope, x)
    result = scope.expr(scope.one_of(f"{x}.{name}({axes})", f"np.{name}({x}, {axes})"))
    return without_negative_zero(scope, result) if name in ("max", "min") else result


@ARRAYS.add(1)
def _order_statistic(scope: Scope, depth: int) -> Expr:
    x = real(scope, array(scope, depth))
    require(x.ndim <= 2 and (x.kind in "iu" or x.dtype == "float64"))  # or the length of the kept axis is not known
    along = f"axis={some_axis(scope, x)}, keepdims=True"
    result = scope.one_of(f"np.median({x}, {along})", f"np.percentile({x}, {scope.rng.randint(0, 100)}, {along})")
    return without_negative_zero(scope, scope.expr(result))


@ARRAYS.add(3)
def _reduction_broadcast_back(scope: Scope, depth: int) -> Expr:
    x = real(scope, array(scope, depth))
    return combine(scope, x, _reduce(scope, x, f"axis={some_axis(scope, x)}, keepdims=True"))


@ARRAYS.add(16)
def _binary(scope: Scope, depth: int) -> Expr:
    x = array(scope, depth)
    y = partner(scope, x, depth)
    return combine(scope, x, y) if scope.chance(0.7) else combine(scope, y, x)


@ARRAYS.add(4)
def _unary(scope: Scope, depth: int) -> Expr:
    x = array(scope, depth)
    return scope.expr(scope.rng.choice(UNARY[x.kind.replace("u", "i")]).format(x))


@ARRAYS.add(2)
def _extremum(scope: Scope, depth: int) -> Expr:
    x = real(scope, array(scope, depth))
    y = real(scope, partner(scope, x, depth))
    name = scope.one_of("maximum", "minimum", "fmax", "fmin")
    return without_negative_zero(scope, scope.expr(scope.one_of(f"np.{name}({x}, {y})", f"np.clip({x}, 1, n + 2)")))


@ARRAYS.add(1)
def _comparison(scope: Scope, depth: int) -> Expr:
    return mask(scope, array(scope, depth))


@ARRAYS.add(3)
def _where(scope: Scope, depth: int) -> Expr:
    x = array(scope, depth)
    y = partner(scope, x, depth, same_shape=True)
    if y.type is int:
        y = scope.expr(f"({y} % 101)")  # whether `where` wraps an int that does not fit depends on NumPy's version
    return scope.expr(f"np.where({mask(scope, x)}, {x}, {y})")


@ARRAYS.add(2)
def _cast(scope: Scope, depth: int) -> Expr:
    return cast(scope, array(scope, depth), np.dtype(scope.rng.choice(DTYPES)))


@ARRAYS.add(3)
def _view(scope: Scope, depth: int) -> Expr:
    return view(scope, array(scope, depth))


@ARRAYS.add(3)
def _stencil(scope: Scope, depth: int) -> Expr:
    x = scope.variable(lambda v: v.ndim)
    first, second, third = shifted_views(scope, [x, x, shaped_like(scope, x)])
    return combine(scope, combine(scope, first, second), third)


@ARRAYS.add(1)
def _outer(scope: Scope, depth: int) -> Expr:
    column, row = scope.expr(f"{array(scope, depth)}[..., None]"), scope.variable(lambda v: v.ndim == 1)
    require(column.broadcast_shapes(row))
    return combine(scope, column, row)


@ARRAYS.add(2)
def _reshape(scope: Scope, depth: int) -> Expr:
    x = array(scope, depth)
    flat = scope.one_of(f"{x}.ravel()", f"{x}.reshape(-1)", f"{x}.reshape(-1, {x}.shape[-1])", f"{x}.flatten()")
    # Whether these alias `x` depends on its memory order, which is open where orders conflict.
    return scope.expr(flat if scope.order else f"{flat}.copy()")


@ARRAYS.add(2)
def _scan(scope: Scope, depth: int) -> Expr:
    x = real(scope, array(scope, depth))
    axis = some_axis(scope, x)
    if scope.chance(0.25):
        return without_negative_zero(scope, scope.expr(f"np.maximum.accumulate({x}, axis={axis})"))
    name = "cumsum" if x.kind == "f" else scope.one_of("cumsum", "cumprod")
    return scope.expr(scope.one_of(f"np.{name}({x}, axis={axis})", f"{x}.{name}()"))


@ARRAYS.add(2)
def _compress(scope: Scope, depth: int) -> Expr:
    x = array(scope, depth)
    chosen = mask(scope, x)
    return scope.expr(scope.one_of(f"{x}[{chosen}]", f"{x}[{chosen}]", f"np.nonzero({chosen})[0]"))


@ARRAYS.add(3)
def _gather(scope: Scope, depth: int) -> Expr:
    x, source = array(scope, depth), array(scope, 0)
    require(x.ndim == 1 or source.ndim == 1)
    axis = scope.rng.randrange(x.ndim)
    at = positions(scope, x, axis, source)
    if x.ndim > 1 and scope.chance(0.3):
        return scope.expr(f"{x}[{positions(scope, x, 0, source)}, {positions(scope, x, 1, source)}]")
    return scope.expr(scope.one_of(f"{x}[{':, ' * axis}{at}]", f"np.take({x}, {at}, axis={axis})"))


@ARRAYS.add(3)
def _join(scope: Scope, depth: int) -> Expr:
    x = array(scope, depth)
    y = combine(scope, x, partner(scope, x, 0, same_shape=True)) if scope.chance(0.5) else array(scope, depth)
    name = scope.one_of("concatenate", "concatenate", "stack")
    return scope.expr(f"np.{name}([{x}, {y}], axis={some_axis(scope, x)})")


@ARRAYS.add(3)
def _rearrange(scope: Scope, depth: int) -> Expr:
    x = array(scope, depth)
    axis = some_axis(scope, x)
    rolls = (f"np.roll({x}, {shift}, axis={axis})" for shift in ("1", "-2", "k"))
    others = (f"np.flip({x}, {axis})", f"np.diff({x}, axis={axis})", f"np.repeat({x}, 2, axis={axis})")
    return scope.expr(scope.one_of(*rolls, *others, f"np.pad({x}, 1)", f"np.tile({x}, 2)", f"{x}.copy()"))


@ARRAYS.add(2)
def _creation(scope: Scope, depth: int) -> Expr:
    x, dtype = scope.variable(lambda v: v.ndim), scope.rng.choice(DTYPES)
    options = (f"np.zeros_like({x})", f"np.ones({x}.shape, np.{dtype})", f"np.full({x}.shape, s)")
    return scope.expr(scope.one_of(*options, f"np.arange({x}.shape[-1])", f"np.arange(k, k + len({x}))"))


@ARRAYS.add(1)
def _search(scope: Scope, depth: int) -> Expr:
    boundaries = without_negative_zero(scope, real(scope, scope.variable(lambda v: v.ndim == 1)))
    keys, side = real(scope, array(scope, depth)), scope.one_of("left", "right")
    return scope.expr(f"np.searchsorted(np.sort({boundaries}), {keys}, side={side!r})")


@ARRAYS.add(4)
def _product(scope: Scope, depth: int) -> Expr:
    x, y = array(scope, depth), array(scope, 0)
    if y.ndim == 2 and scope.chance(0.5):
        y = scope.expr(f"{y}.T")
    if not np.issubdtype(np.result_type(x.dtype, y.dtype), np.integer):
        x, y = small_whole(scope, x), small_whole(scope, y)
    return without_negative_zero(scope, scope.expr(f"({x} @ {y})"))
