"""Large draws with arrays as parameters. NumPy makes them of plainer draws, and so can we."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from jitcore.ir.types import F64
from jitcore.ir.values import Value
from jitcore.runtime.random.distributions import by_name
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, require
from jitcore.trace.core.values import Array, Opaque, Traced, is_operand, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.random import chunked_draws, fused_uniform, scalar_draws
from jitcore.trace.numpy.random.scalar_draws import Draw
from jitcore.trace.numpy.reductions import scans


def composite_draw(
    rng: Opaque, draw: Draw, by_numpy: Draw, method: str, args: Sequence[Traced], keywords: Mapping[str, Traced]
) -> Traced:
    """The result of a Generator's method, or None. `draw` compiles another of its methods as well as it can."""
    if method == "normal" and (given := by_name(("loc", "scale", "size"), args, keywords)):
        return _normal(rng, draw, given.get("loc", 0.0), given.get("scale", 1.0), given.get("size"))
    choice = by_name(("a", "size", "replace", "p"), args, keywords) if method == "choice" else None
    if choice and choice.get("replace", True) is True:
        return _choice(rng, draw, lambda a: by_numpy(method, **choice | {"a": a}), *map(choice.get, ("a", "size", "p")))
    return None


def _normal(rng: Opaque, draw: Draw, loc: Traced, scale: Traced, size: Traced) -> Array | None:
    if not (is_operand(loc) and is_operand(scale)) or not any(isinstance(x, Array) and x.ndim for x in (loc, scale)):
        return None
    if "c" in (arrays.dtype_of(loc).kind, arrays.dtype_of(scale).kind):
        return None
    own = arrays.broadcast_shapes(arrays.extents_of(loc), arrays.extents_of(scale))
    sizes = tuple(number(n, int) for n in own) if size is None else size
    if (shape := fused_uniform.large_shape(rng, sizes, chunked_draws.FEWEST)) is None or len(shape) < len(own):
        return None
    b, widths = builder(), arrays.asarray(scale, F64.dtype)

    def is_valid(*at: Value) -> list[Value]:
        x = arrays.load(widths, at)
        return [b.apply("logical_or", b.apply("isnan", x), b.apply("logical_not", b.apply("signbit", x)))]

    require(b.nest(widths.extents, is_valid, ["logical_and"])[0], ValueError, "scale < 0")
    arrays.require_broadcast(own, shape)
    center, width = arrays.reader(loc, shape, F64), arrays.reader(widths, shape)
    z = arrays.asarray(draw("standard_normal", sizes))
    return arrays.generate(
        F64.dtype, shape, lambda *at: b.apply("add", center(*at), b.apply("multiply", width(*at), arrays.load(z, at)))
    )


def _choice(rng: Opaque, draw: Draw, by_numpy: Callable[[Array], Traced], a: Traced, size: Traced, p: Traced) -> Traced:
    """By searching the running sums of the weights. NumPy does it if there may be anything wrong with them."""
    if not (isinstance(p, Array) and p.ndim == 1 and p.dtype == np.float64):
        return None
    if not (fused_uniform.is_count(a) or (isinstance(a, Array) and a.ndim == 1)):
        return None
    if fused_uniform.large_shape(rng, size, chunked_draws.FEWEST) is None:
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
