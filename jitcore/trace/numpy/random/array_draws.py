"""Large draws with numbers as parameters: which of them compile, and by what means.

Where numbers must be made in order, compiled code makes the first ones, and NumPy those that are left. So NumPy also
raises every error: with parameters in doubt, all the numbers are left to it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeGuard

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.ops import stream
from jitcore.ir.terms import Term
from jitcore.ir.types import I64
from jitcore.ir.values import EXTENT, TRUE, ZERO, Value, Var, dense, product
from jitcore.runtime.random.distributions import BY_EXTENTS, by_name
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Opaque, Traced, number
from jitcore.trace.numpy.core import arrays, memory_order
from jitcore.trace.numpy.random import chunked_draws, distributions, fused_draws, generators, libm, twister_draws
from jitcore.trace.numpy.random.arguments import is_count, is_few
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
    "random": (("size", "dtype", "out"), distributions.random),
    "standard_normal": (("size", "dtype", "out"), distributions.standard_normal),
    "standard_exponential": (("size", "dtype", "method", "out"), distributions.standard_exponential),
    "uniform": (("low", "high", "size"), functools.partial(distributions.uniform, is_ordered=True)),
    "integers": (("low", "high", "size", "dtype", "endpoint"), distributions.integers),
}
_OF_RANDOM_STATE: _Methods = {
    **_OF_BOTH,
    **dict.fromkeys(("random", "random_sample"), (("size",), distributions.random)),
    "standard_normal": (("size",), distributions.standard_normal),
    "standard_exponential": (("size",), distributions.standard_exponential),
    "uniform": (("low", "high", "size"), distributions.uniform),
    "randint": (("low", "high", "size", "dtype"), distributions.integers),
}


def array_draw(
    rng: Opaque | None, call: Draw, method: str, args: Sequence[Traced], keywords: Mapping[str, Traced]
) -> Array | None:
    """The result of a method, or None where that is left to NumPy. Without `rng` it is a function of `np.random`."""
    if method in BY_EXTENTS and not keywords:
        method, args = BY_EXTENTS[method], [tuple(args)]
    methods = _OF_RANDOM_STATE if generators.is_legacy(rng) else _OF_GENERATOR
    if method not in methods or (given := by_name(methods[method][0], args, keywords)) is None:
        return None
    size, out = given.pop("size", None), given.pop("out", None)
    if out is not None:
        size = tuple(number(n, int) for n in out.extents) if size is None and _can_fill(out) else None
    if (shape := large_shape(rng, size)) is None:
        return None
    try:
        distribution = methods[method][1](**given)
    except Unsupported:
        return None
    if isinstance(out, Array) and out.type.element is not distribution.result:
        return None
    drawn = _drawn(rng, distribution, shape, lambda count: call(method, **given, size=number(count, int)))
    if drawn is None or not isinstance(out, Array):
        return drawn
    arrays.assign(out, drawn)
    return out


def large_shape(rng: Opaque | None, size: Traced) -> list[Value] | None:
    """That of a draw which may be worth compiling, from a stream that can be computed."""
    if current().differentiating and current().loop_depth:  # a derivative logs the draws of a loop, call by call
        return None
    sizes = size if isinstance(size, tuple | list) else [size]
    if not (sizes and all(map(is_count, sizes))):
        return None
    shape = arrays.as_shape(sizes)
    fewest = twister_draws.FEWEST if generators.is_legacy(rng) else fused_draws.FEWEST
    return None if is_few(product(shape), fewest) or not generators.is_modelled(rng) else shape


def shaped(flat: Array, shape: arrays.Shape) -> Array:
    """A new vector's numbers as a new array of this shape, and not as a view."""
    return Array(reshape.reinterpreted(flat, dense(flat.type.element, shape)).value) if shape[1:] else flat


def _can_fill(out: Traced) -> TypeGuard[Array]:
    """NumPy goes through it in the order of its memory, and refuses one that has gaps."""
    if not isinstance(out, Array) or out.readonly:
        return False
    return builder().decide(memory_order.is_contiguous(out, range(out.ndim))) == TRUE


def _drawn(
    rng: Opaque | None, distribution: Distribution, shape: arrays.Shape, by_numpy: Callable[[Value], Traced]
) -> Array | None:
    if rng is None or generators.is_legacy(rng):
        fill, fewest = functools.partial(twister_draws.fill, rng), twister_draws.FEWEST
    elif fused_draws.can_fuse(distribution):
        return fused_draws.draw(rng, distribution, shape)
    else:
        fill, fewest = functools.partial(chunked_draws.fill, rng), chunked_draws.FEWEST
    fewest *= max(4 // distribution.unit.dtype.itemsize, 1)  # NumPy makes several narrow integers in the time of one
    if is_few(product(shape), fewest):
        return None

    def stored(shape: arrays.Shape) -> Array:
        b, count = builder(), product(shape)
        flat = arrays.allocate(distribution.result.dtype, [count])
        is_ours = b.all([distribution.is_valid, b.apply("greater_equal", count, fewest)])
        (done,) = b.branch(is_ours, lambda: [fill(distribution, flat)], lambda: [ZERO])
        left = b.clamp(count - done, 0, count)
        if distribution.is_exponent:
            _exponentiate(flat, count - left)
        rest = arrays.asarray(by_numpy(left))
        b.forall(0, left, lambda i: b.store(arrays.load(rest, [i]), flat.value, [count - left + i]))
        return shaped(flat, shape)

    return _streamed(distribution, shape, stored, by_numpy) if _may_stream(distribution, shape) else stored(shape)


def _exponentiate(flat: Array, count: Value) -> None:
    b = builder()
    power = libm.exponentials([count], lambda i: Term(b, arrays.load(flat, [i])))
    b.forall(0, count, lambda i: b.store(power(i).value, flat.value, [i]))


def _may_stream(distribution: Distribution, shape: arrays.Shape) -> bool:
    """Neither a derivative nor a handler of errors can reach into the op.

    NumPy drops what a draw of narrow integers leaves of its last 32 bits, so two such draws do not make a longer one.
    """
    trace = current()
    is_plain = not (trace.differentiating or trace.handlers)
    return is_plain and distribution.unit.dtype.itemsize >= 4 and interval(product(shape))[1] > 2 * stream.SLAB


def _streamed(
    distribution: Distribution,
    shape: arrays.Shape,
    draw: Callable[[Sequence[Value]], Array],
    by_numpy: Callable[[Value], Traced],
) -> Array:
    def discard() -> None:
        by_numpy(product(shape))

    b = builder()
    op = b.create(stream.STREAM, distribution.bounds)
    region = b.add_region(op, [I64])
    region.args[0].declared = EXTENT
    b.fill(op, region, lambda rows: [draw([rows, *shape[1:]]).value])
    b.fill(op, b.add_region(op), discard)
    op.results = [Var(dense(distribution.result, shape), op)]
    return Array(b.append(op).result)
