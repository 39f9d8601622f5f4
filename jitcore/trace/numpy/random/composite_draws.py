"""Large draws with arrays as parameters, and of booleans. NumPy makes them of plainer draws, and so can we."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import BOOL, F64
from jitcore.ir.values import Value, const, product
from jitcore.runtime.random.distributions import by_name
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import require
from jitcore.trace.core.values import Array, Opaque, Operand, Traced, is_operand, is_static, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.random import array_draws, generators, libm, scalar_draws
from jitcore.trace.numpy.random.arguments import is_count, is_few, is_vector
from jitcore.trace.numpy.random.distributions import placed
from jitcore.trace.numpy.random.scalar_draws import Draw

_FEWEST_BITS = 16_384  # NumPy unpacks fewer in less time than its call for their words takes


def _require_not_negative(x: Operand, name: str) -> None:
    b, values = builder(), arrays.asarray(x, F64.dtype)

    def is_valid(*at: Value) -> list[Value]:
        item = Term(b, arrays.load(values, at))
        return [(item.isnan() | ~item.signbit()).value]

    require(b.nest(values.extents, is_valid, ["logical_and"])[0], ValueError, f"{name} < 0")


class _Scaled(NamedTuple):
    """A distribution whose numbers are those of the `standard` method, moved and stretched."""

    defaults: Mapping[str, float]  # of the parameters. The last may not be negative, unless it is the top of a range.
    standard: str
    formula: Callable[..., Term]  # of the standard number and the parameters
    is_exponent: bool = False  # whether the result is rather the exponential of that


_SCALED = {
    "normal": _Scaled({"loc": 0.0, "scale": 1.0}, "standard_normal", placed),
    "lognormal": _Scaled({"mean": 0.0, "sigma": 1.0}, "standard_normal", placed, is_exponent=True),
    "exponential": _Scaled({"scale": 1.0}, "standard_exponential", lambda x, scale: scale * x),
    "uniform": _Scaled({"low": 0.0, "high": 1.0}, "random", lambda u, low, high: placed(u, low, high - low)),
}


def composite_draw(
    rng: Opaque | None, draw: Draw, by_numpy: Draw, method: str, args: Sequence[Traced], keywords: Mapping[str, Traced]
) -> Traced:
    """The result of a method, or None. `draw` compiles another of the generator's methods as well as it can."""
    if method in _SCALED and (given := by_name([*_SCALED[method].defaults, "size"], args, keywords)):
        return _scaled(rng, draw, _SCALED[method], given)
    if method == ("randint" if generators.is_legacy(rng) else "integers"):
        return _bits(rng, draw, method, by_name(("low", "high", "size", "dtype"), args, keywords) or {})
    choice = by_name(("a", "size", "replace", "p"), args, keywords) if method == "choice" else None
    if not choice or choice.get("replace", True) is not True:
        return None
    a, size, p = map(choice.get, ("a", "size", "p"))
    if p is None:
        return None if generators.is_legacy(rng) else _rows(rng, draw, a, size)
    return _choice(rng, draw, by_numpy, a, size, p)


def _scaled(rng: Opaque | None, draw: Draw, scaled: _Scaled, given: Mapping[str, Traced]) -> Array | None:
    values = (given.get(name, default) for name, default in scaled.defaults.items())
    parameters = [x for x in values if is_operand(x) and arrays.dtype_of(x).kind != "c"]
    if len(parameters) < len(scaled.defaults) or not any(isinstance(x, Array) and x.ndim for x in parameters):
        return None
    own = arrays.broadcast_shapes(*map(arrays.extents_of, parameters))
    sizes = tuple(number(n, int) for n in own) if given.get("size") is None else given["size"]
    if (shape := array_draws.large_shape(rng, sizes)) is None or len(shape) < len(own):
        return None
    if scaled.standard == "random":
        _require_range(*parameters, is_legacy=generators.is_legacy(rng))
    else:
        _require_not_negative(parameters[-1], [*scaled.defaults][-1])
    arrays.require_broadcast(own, shape)
    readers = [arrays.reader(x, shape, F64) for x in (arrays.asarray(draw(scaled.standard, sizes)), *parameters)]

    def moved(*at: Value) -> Term:
        return scaled.formula(*(Term(builder(), read(*at)) for read in readers))

    element = libm.exponentials(shape, moved) if scaled.is_exponent else moved
    return arrays.generate(F64.dtype, shape, lambda *at: element(*at).value)


def _require_range(*bounds: Operand, is_legacy: bool) -> None:
    b = builder()
    widths = arrays.asarray(arrays.elementwise(lambda x, y: b.apply("subtract", y, x), F64.dtype, bounds, [F64, F64]))
    (are_finite,) = b.nest(widths.extents, lambda *at: [b.apply("isfinite", arrays.load(widths, at))], ["logical_and"])
    require(are_finite, OverflowError, "Range exceeds valid bounds")
    if not is_legacy:
        _require_not_negative(widths, "high - low")


def _rows(rng: Opaque | None, draw: Draw, a: Traced, size: Traced) -> Array | None:
    if not (isinstance(a, Array) and a.ndim > 1 and (shape := array_draws.large_shape(rng, size))):
        return None
    chosen, rank = arrays.asarray(draw("choice", number(a.extents[0], int), size)), len(shape)
    return arrays.generate(
        a.dtype, [*shape, *a.extents[1:]], lambda *at: arrays.load(a, [arrays.load(chosen, at[:rank]), *at[rank:]])
    )


def _choice(rng: Opaque | None, draw: Draw, by_numpy: Draw, a: Traced, size: Traced, p: Traced) -> Array | None:
    """By searching the running sums of the weights. If anything may be wrong with them, NumPy first draws none."""
    if not (is_vector(p) and (is_count(a) or is_vector(a)) and array_draws.large_shape(rng, size)):
        return None
    b, given = builder(), arrays.asarray(p)
    if given.dtype.kind != "f":
        return None
    weights = arrays.asarray(given, F64.dtype)
    count = arrays.as_index(a) if is_count(a) else arrays.asarray(a).extents[0]
    positions = scalar_draws.positions(count, weights)

    def check() -> None:
        by_numpy("choice", positions, 0, p=p)

    flow.branch(scalar_draws.are_probabilities(weights, count), lambda: None, check)
    bounds = scalar_draws.cumulative(weights)
    found = arrays.asarray(abstract.call(np.searchsorted, [bounds, draw("random", size), "right"], {}))
    items = positions if is_count(a) else arrays.asarray(a)

    def item(*at: Value) -> Value:
        """No position exceeds the last, unless another thread changes the weights."""
        return arrays.load(items, [b.apply("minimum", arrays.load(found, at), count - 1)])

    return arrays.generate(items.dtype, found.extents, item)


def _bits(rng: Opaque | None, draw: Draw, method: str, given: Mapping[str, Traced]) -> Array | None:
    """Booleans are the bits of 32-bit integers, from the lowest up."""
    low, high, dtype = map(given.get, ("low", "high", "dtype"))
    bounds = (0, low) if high is None else (low, high)
    if not (is_static((dtype, bounds)) and dtype in (bool, np.bool_, "bool") and bounds == (0, 2)):
        return None
    if (shape := array_draws.large_shape(rng, given.get("size"))) is None or is_few(product(shape), _FEWEST_BITS):
        return None
    b, count = builder(), product(shape)
    words = arrays.asarray(draw(method, 0, 2**32, number(b.ceil_divide(count, 32), int), np.uint32))
    flat, whole = arrays.allocate(BOOL.dtype, [count]), b.apply("floor_divide", count, 32)

    def unpack(i: Value, k: Value) -> None:
        word = Term(b, arrays.load(words, [i]))
        b.store((word.right_shift(b.cast(k, word.type)) & 1).not_equal(0).value, flat.value, [i * 32 + k])

    b.nest([whole, const(32)], unpack)
    b.forall(0, b.apply("remainder", count, 32), lambda k: unpack(whole, k))
    return array_draws.shaped(flat, shape)
