"""Large draws whose numbers must be made in order. Compiled code makes the first ones, and NumPy those that are left.

So NumPy also raises every error: with parameters in doubt, all the numbers are left to it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.ops.stream import SLAB, STREAM
from jitcore.ir.types import I64
from jitcore.ir.values import EXTENT, ZERO, Value, Var, dense, product
from jitcore.runtime.random.distributions import by_name
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Opaque, Traced, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.random import chunked_draws, distributions, fused_uniform, twister_draws
from jitcore.trace.numpy.random.distributions import Distribution
from jitcore.trace.numpy.random.scalar_draws import Draw
from jitcore.trace.numpy.shape import reshape

_Methods = Mapping[str, tuple[tuple[str, ...], Callable[..., Distribution]]]

_OF_BOTH: _Methods = {
    "normal": (("loc", "scale", "size"), distributions.normal),
    "lognormal": (("mean", "sigma", "size"), distributions.lognormal),
    "exponential": (("scale", "size"), distributions.exponential),
    "choice": (("a", "size", "replace"), distributions.choice),
}
_OF_GENERATOR: _Methods = {
    **_OF_BOTH,
    "standard_normal": (("size", "dtype"), distributions.standard_normal),
    "standard_exponential": (("size", "dtype"), distributions.standard_exponential),
    "random": (("size", "dtype"), distributions.random),
    "integers": (("low", "high", "size", "dtype", "endpoint"), distributions.integers),
}
_OF_RANDOM_STATE: _Methods = {
    **_OF_BOTH,
    **dict.fromkeys(("random", "random_sample"), (("size",), distributions.random_sample)),
    "standard_normal": (("size",), distributions.standard_normal),
    "standard_exponential": (("size",), distributions.standard_exponential),
    "uniform": (("low", "high", "size"), distributions.uniform),
    "randint": (("low", "high", "size", "dtype"), distributions.integers),
}
_BY_EXTENTS = {"rand": "random_sample", "randn": "standard_normal"}


def array_draw(
    rng: Opaque | None, call: Draw, method: str, args: Sequence[Traced], keywords: Mapping[str, Traced]
) -> Array | None:
    """The result of a method, or None where that is left to NumPy. Without `rng` it is a function of `np.random`."""
    if method in _BY_EXTENTS and not keywords:
        method, args = _BY_EXTENTS[method], [tuple(args)]
    names, describe = (_OF_RANDOM_STATE if is_legacy(rng) else _OF_GENERATOR).get(method, ((), distributions.normal))
    if not names or (given := by_name(names, args, keywords)) is None:
        return None
    if (shape := large_shape(rng, given.pop("size", None))) is None:
        return None
    if rng is None or is_legacy(rng):
        fill, fewest = functools.partial(twister_draws.fill, rng), twister_draws.FEWEST
    else:
        fill, fewest = functools.partial(chunked_draws.fill, rng), chunked_draws.FEWEST
    try:
        distribution = describe(**given)
    except Unsupported:
        return None

    def draw(shape: arrays.Shape) -> Array:
        b, count = builder(), product(shape)
        flat = arrays.allocate(distribution.result.dtype, [count])
        is_ours = b.all([distribution.is_valid, b.apply("greater_equal", count, fewest)])
        (done,) = b.branch(is_ours, lambda: [fill(distribution, flat)], lambda: [ZERO])
        left = b.clamp(count - done, 0, count)
        rest = arrays.asarray(call(method, **given, size=number(left, int)))
        b.forall(0, left, lambda i: b.store(arrays.load(rest, [i]), flat.value, [count - left + i]))
        return Array(reshape.reinterpreted(flat, dense(distribution.result, shape)).value) if shape[1:] else flat

    return _streamed(distribution, shape, draw) if _may_stream(shape) else draw(shape)


def is_legacy(rng: Opaque | None) -> bool:
    return rng is None or rng.cls is np.random.RandomState


def large_shape(rng: Opaque | None, size: Traced) -> list[Value] | None:
    """That of a draw which is worth compiling, from a stream that can be computed."""
    if rng is None or is_legacy(rng):
        return fused_uniform.shape_to_compile(size, twister_draws.FEWEST) if twister_draws.is_usable() else None
    shape = fused_uniform.large_shape(rng, size, chunked_draws.FEWEST)
    return shape if shape is not None and chunked_draws.numpy_agrees() else None


def _may_stream(shape: arrays.Shape) -> bool:
    """Neither a derivative nor a handler of errors can reach into the op."""
    trace = current()
    is_plain = not (trace.differentiating or trace.handlers or trace.inputs.sizes.on_device)
    return is_plain and interval(product(shape))[1] > 2 * SLAB


def _streamed(distribution: Distribution, shape: arrays.Shape, draw: Callable[[Sequence[Value]], Array]) -> Array:
    b = builder()
    op = b.create(STREAM)
    region = b.add_region(op, [I64])
    region.args[0].declared = EXTENT
    b.fill(op, region, lambda rows: [draw([rows, *shape[1:]]).value])
    op.results = [Var(dense(distribution.result, shape), op)]
    return Array(b.append(op).result)
