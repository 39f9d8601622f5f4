"""Large draws with arrays as parameters. NumPy makes them of plainer draws, and so can we."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import F64
from jitcore.ir.values import Value
from jitcore.runtime.random.distributions import by_name
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, require
from jitcore.trace.core.values import Array, Opaque, Operand, Traced, is_operand, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.random import array_draws, fused_uniform, scalar_draws
from jitcore.trace.numpy.random.scalar_draws import Draw
from jitcore.trace.numpy.reductions import scans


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


_SCALED = {
    "normal": _Scaled({"loc": 0.0, "scale": 1.0}, "standard_normal", lambda z, loc, scale: loc + scale * z),
    "lognormal": _Scaled(
        {"mean": 0.0, "sigma": 1.0}, "standard_normal", lambda z, mean, sigma: (mean + sigma * z).lanewise_exp()
    ),
    "exponential": _Scaled({"scale": 1.0}, "standard_exponential", lambda x, scale: scale * x),
    "uniform": _Scaled({"low": 0.0, "high": 1.0}, "random", lambda u, low, high: low + (high - low) * u),
}


def composite_draw(
    rng: Opaque | None, draw: Draw, by_numpy: Draw, method: str, args: Sequence[Traced], keywords: Mapping[str, Traced]
) -> Traced:
    """The result of a method, or None. `draw` compiles another of the generator's methods as well as it can."""
    if method in _SCALED and (given := by_name([*_SCALED[method].defaults, "size"], args, keywords)):
        return _scaled(rng, draw, _SCALED[method], given)
    choice = by_name(("a", "size", "replace", "p"), args, keywords) if method == "choice" else None
    if not choice or choice.get("replace", True) is not True:
        return None
    a, size, p = map(choice.get, ("a", "size", "p"))
    if p is None:
        return None if array_draws.is_legacy(rng) else _rows(rng, draw, a, size)
    return _choice(rng, draw, lambda a: by_numpy(method, **choice | {"a": a}), a, size, p)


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
        _require_range(*parameters, is_legacy=array_draws.is_legacy(rng))
    else:
        _require_not_negative(parameters[-1], [*scaled.defaults][-1])
    arrays.require_broadcast(own, shape)
    readers = [arrays.reader(x, shape, F64) for x in (arrays.asarray(draw(scaled.standard, sizes)), *parameters)]
    return arrays.generate(
        F64.dtype, shape, lambda *at: scaled.formula(*(Term(builder(), read(*at)) for read in readers)).value
    )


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


def _choice(
    rng: Opaque | None, draw: Draw, by_numpy: Callable[[Array], Traced], a: Traced, size: Traced, p: Traced
) -> Traced:
    """By searching the running sums of the weights. NumPy does it if there may be anything wrong with them."""
    if not (isinstance(p, Array) and p.ndim == 1 and p.dtype == np.float64):
        return None
    if not (fused_uniform.is_count(a) or (isinstance(a, Array) and a.ndim == 1)):
        return None
    if array_draws.large_shape(rng, size) is None:
        return None
    count = a.extents[0] if isinstance(a, Array) else arrays.as_index(a)
    items = a if isinstance(a, Array) else scalar_draws.positions(count, p)

    def by_search() -> Traced:
        running = arrays.asarray(scans.cumulate(np.add, p))
        bounds = running / number(arrays.load(running, [p.extents[0] - 1]))
        found = arrays.asarray(abstract.call(np.searchsorted, [bounds, draw("random", size), "right"], {}))
        last = items.extents[0] - 1  # which no position exceeds, unless another thread changes the weights
        return arrays.generate(
            items.dtype,
            found.extents,
            lambda *at: arrays.load(items, [builder().apply("minimum", arrays.load(found, at), last)]),
        )

    return flow.branch(scalar_draws.are_probabilities(p, count), by_search, lambda: by_numpy(items))
