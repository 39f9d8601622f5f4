"""The filters of `scipy.ndimage` that the others, such as Gauss's, Sobel's and a binary opening, are written with.

The linear ones add in SciPy's order, in float64, so that a flat patch has a derivative of exactly zero.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import BOOL, F64, ScalarType
from jitcore.ir.values import FALSE, TRUE, ZERO, Value, const
from jitcore.trace.control import flow
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import require
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value, try_to_fix
from jitcore.trace.core.values import Array, Scalar, Traced, element_type, is_integer, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.index_helpers import either, inserted, replaced, within
from jitcore.trace.numpy.core.options import as_choice, as_flag, as_int
from jitcore.trace.numpy.library_calls import library
from jitcore.trace.numpy.shape import pad, shapes
from jitcore.utils.sorting_networks import comparisons

Margins = dict[int, tuple[Value, Value]]  # by axis

_PAD_MODES = {"constant": "constant", "mirror": "reflect", "nearest": "edge", "reflect": "symmetric", "wrap": "wrap"}
_BOUNDARIES = {"fill": "constant", "symm": "reflect", "wrap": "wrap"}
_LARGEST_MEDIAN, _LONGEST_SIDE = 27, 32  # elements of a box, each of which takes code of its own
_NEGLIGIBLE = sys.float_info.epsilon  # SciPy ignores a weight, or a difference between two, up to this size


def _real(a: Traced) -> Array:
    x = arrays.asarray(a)
    if x.dtype.kind == "c" or x.dtype == np.float16 or x.ndim == 0:
        raise Unsupported(f"a filter on {x.ndim} axes of {x.dtype}")
    return x


def _destination(x: Array, output: Traced) -> Array:
    """Integers are left to SciPy: truncation would show the last bit of a computed weight."""
    target = output if isinstance(output, Array) else arrays.allocate(arrays.as_dtype(output, x.dtype), x.extents)
    if target.dtype not in (np.float32, np.float64) or target.readonly or target.ndim != x.ndim:
        raise Unsupported("a filter with this output")
    for n, m in zip(target.extents, x.extents, strict=True):
        require(builder().apply("equal", n, m), RuntimeError, "output shape not correct")
    return target


def _margins(size: Value, origin: Value) -> tuple[Value, Value]:
    """How far a window reaches before its element, and after it."""
    before = builder().apply("floor_divide", size, 2) + origin
    require(within(before, size), ValueError, "invalid origin")
    return before, size - 1 - before


def _extended(x: Array, margins: Margins, mode: Traced, cval: Traced, type: ScalarType = F64) -> Array:
    """A copy of this type, in which each element's window starts at its own index."""
    b, mode = builder(), _PAD_MODES[as_choice(mode, "mode", _PAD_MODES)]
    widths = [
        [b.select(b.apply("greater", n, 0), width, 0) for width in margins.get(axis, (ZERO, ZERO))]
        for axis, n in enumerate(x.extents)
    ]
    constant = {"constant_values": number(arrays.convert(arrays.scalar(cval), type))} if mode == "constant" else {}
    pairs = [[number(width, int) for width in pair] for pair in widths]
    return pad.pad(arrays.copy(x, type.dtype, range(x.ndim)), pairs, mode, **constant)


def _along(axis: Traced, rank: int, run: Callable[[int], None]) -> None:
    """SciPy's filters loop over a list of the axes that need any work, which a run-time `sigma` makes unknown."""
    if isinstance(axis, Scalar):
        try_to_fix(axis.value)
    if not isinstance(axis, Scalar) or axis.cls is not int:
        run(arrays.as_axis(axis, rank))
        return
    b = builder()
    require(within(axis.value + rank, const(2 * rank)), np.exceptions.AxisError, "axis {} is out of bounds", axis.value)
    for k in range(rank):
        b.branch(b.apply("equal", b.apply("remainder", axis.value, rank), k), functools.partial(run, k))


def _require_weights(size: Value) -> None:
    require(builder().apply("greater", size, 0), RuntimeError, "no filter weights given")


def _is_significant(weight: Value) -> Value:
    return builder().apply("greater", builder().apply("absolute", weight), _NEGLIGIBLE)


def _correlate1d(
    input: Traced,
    weights: Traced,
    axis: Traced = -1,
    output: Traced = None,
    mode: Traced = "reflect",
    cval: Traced = 0.0,
    origin: Traced = 0,
) -> Array:
    b, x, taps = builder(), _real(input), arrays.asarray(_real(weights), F64.dtype)
    if taps.ndim != 1:
        raise Unsupported("weights that are not a vector")
    target, (size,) = _destination(x, output), taps.extents
    _require_weights(size)
    margins = _margins(size, arrays.as_index(origin))
    half, is_odd = b.apply("floor_divide", size, 2), b.apply("equal", b.apply("remainder", size, 2), 1)
    outer, inner, common = _paired(taps, half, is_odd)

    def element(padded: Array, along: int, *at: Value) -> Value:
        def read(j: Value) -> Value:
            return arrays.load(padded, replaced(at, along, at[along] + j))

        def add_pair(j: Value, total: Value) -> list[Value]:
            first = b.apply("multiply", read(j), arrays.load(outer, [j]))
            pair = b.apply("add", first, b.apply("multiply", read(size - 1 - j), arrays.load(inner, [j])))
            return [b.apply("add", total, b.apply("multiply", pair, arrays.load(common, [j])))]

        middle = b.select(is_odd, b.apply("multiply", read(half), arrays.load(taps, [half])), 0.0)
        return b.cast(b.serial(0, half, add_pair, [middle])[0], target.type.element)

    def run(along: int) -> None:
        arrays.fill(target, functools.partial(element, _extended(x, {along: margins}, mode, cval), along))

    _along(axis, x.ndim, run)
    return target


def _paired(taps: Array, half: Value, is_odd: Value) -> list[Array]:
    """For the elements at one distance from the middle: the factor of the first, of the second, and of their sum.

    Where the weights are symmetric or antisymmetric, SciPy adds or subtracts the two before it multiplies.
    """
    b = builder()

    def pair(j: Value) -> list[Value]:
        return [arrays.load(taps, [j]), arrays.load(taps, [taps.extents[0] - 1 - j])]

    def matches(j: Value, *so_far: Value) -> list[Value]:
        differs = [_is_significant(b.apply(name, *pair(j))) for name in ("subtract", "add")]
        return [b.all([held, b.apply("logical_not", bad)]) for held, bad in zip(so_far, differs, strict=True)]

    symmetric, antisymmetric = b.serial(0, half, matches, [is_odd, is_odd])
    is_paired, one = b.apply("logical_or", symmetric, antisymmetric), const(1.0, F64)
    factors: list[Callable[[Value], Value]] = [
        lambda j: b.select(is_paired, one, pair(j)[0]),
        lambda j: b.select(is_paired, b.select(symmetric, one, -1.0), pair(j)[1]),
        lambda j: b.select(is_paired, pair(j)[0], one),
    ]
    return [arrays.generate(F64.dtype, [half], factor) for factor in factors]


def _window(x: Array, taps: Array, origin: Traced, axes: Traced, is_reversed: bool) -> tuple[Array, Margins]:
    """The taps in the order in which they meet the elements."""
    given = [origin] * x.ndim if is_integer(origin) else arrays.as_sequence(origin)
    if arrays.as_axes(axes, x.ndim) != tuple(range(x.ndim)) or not taps.ndim == x.ndim == len(given):
        raise Unsupported("a filter along some of the axes")
    origins = [arrays.as_index(shift) for shift in given]
    _require_weights(arrays.size_of(taps))
    if is_reversed:
        taps = arrays.asarray(shapes.flip(taps))
        origins = [builder().apply("remainder", n, 2) - 1 - k for n, k in zip(taps.extents, origins, strict=True)]
    return taps, dict(enumerate(map(_margins, taps.extents, origins)))


def _correlate(
    is_convolution: bool,
    input: Traced,
    weights: Traced,
    output: Traced = None,
    mode: Traced = "reflect",
    cval: Traced = 0.0,
    origin: Traced = 0,
    *,
    axes: Traced = None,
) -> Array:
    b, x, taps = builder(), _real(input), arrays.asarray(_real(weights), F64.dtype)
    target, (taps, margins) = _destination(x, output), _window(x, taps, origin, axes, is_convolution)
    padded = _extended(x, margins, mode, cval)

    def element(*at: Value) -> Value:
        def add(*state: Value) -> Sequence[Value]:
            *offset, total = state
            weight, index = arrays.load(taps, offset), [i + j for i, j in zip(at, offset, strict=True)]

            def with_term() -> list[Value]:
                return [b.apply("add", total, b.apply("multiply", arrays.load(padded, index), weight))]

            return b.branch(_is_significant(weight), with_term, lambda: [total])

        return b.cast(b.serial_nest(taps.extents, add, [const(0.0, F64)])[0], target.type.element)

    arrays.fill(target, element)
    return target


def _uniform_filter1d(
    input: Traced,
    size: Traced,
    axis: Traced = -1,
    output: Traced = None,
    mode: Traced = "reflect",
    cval: Traced = 0.0,
    origin: Traced = 0,
) -> Array:
    """A running sum, so that a NaN spoils the rest of its line, as it does in SciPy."""
    b, x, width = builder(), _real(input), arrays.as_index(size)
    require(b.apply("greater", width, 0), RuntimeError, "incorrect filter size")
    target, margins = _destination(x, output), _margins(width, arrays.as_index(origin))

    def line(padded: Array, along: int, *others: Value) -> None:
        def read(i: Value) -> Value:
            return arrays.load(padded, inserted(others, along, i))

        def write(i: Value, total: Value) -> list[Value]:
            mean = b.apply("divide", total, b.cast(width, F64))
            b.store(b.cast(mean, target.type.element), target.value, inserted(others, along, i))
            return [total]

        def slide(i: Value, total: Value) -> list[Value]:
            return write(i, b.apply("add", total, b.apply("subtract", read(i + width - 1), read(i - 1))))

        first = b.serial(0, width, lambda j, total: [b.apply("add", total, read(j))], [const(0.0, F64)])
        b.serial(1, x.extents[along], slide, write(ZERO, *first))

    def run(along: int) -> None:
        each = functools.partial(line, _extended(x, {along: margins}, mode, cval), along)
        b.branch(b.apply("greater", x.extents[along], 0), lambda: b.nest(replaced(x.extents, along), each))

    _along(axis, x.ndim, run)
    return target


def _by_order(name: str, input: Traced, size: Traced = None, *, mode: Traced = "reflect", cval: Traced = 0.0) -> Traced:
    """The minimum, maximum or median of a box. Where there is a NaN, SciPy's result depends on its method."""
    b, x, is_median = builder(), _real(input), name == "median_filter"
    sides = [as_int(n, "size") for n in (size if isinstance(size, tuple | list) else [size] * x.ndim)]
    is_small = math.prod(sides) <= _LARGEST_MEDIAN if is_median else max(sides, default=0) <= _LONGEST_SIDE
    # SciPy holds every element, and `cval`, in a float64.
    is_exact = x.dtype.kind == "f" or (
        x.dtype.kind in "iu" and x.dtype.itemsize < 8 and static_value(cval, "`cval`") == 0
    )
    if not (len(sides) == x.ndim and min(sides) > 0 and is_small and is_exact):
        raise Unsupported("this filter")

    def over(source: Array, box: Sequence[int]) -> Array:
        margins = {axis: _margins(const(n), ZERO) for axis, n in enumerate(box)}
        padded = _extended(source, margins, mode, cval, x.type.element)

        def element(*at: Value) -> Value:
            window = ([i + j for i, j in zip(at, offset, strict=True)] for offset in np.ndindex(*box))
            return _PICKS[name]([Term(b, arrays.load(padded, index)) for index in window]).value

        return arrays.generate(x.dtype, x.extents, element)

    def own() -> Array:
        lines = ([n if k == axis else 1 for k in range(x.ndim)] for axis, n in enumerate(sides))
        return functools.reduce(over, [sides] if is_median else lines, x)

    def by_scipy() -> Traced:
        function = getattr(sys.modules["scipy.ndimage"], name)
        return library.call(function, [x, tuple(sides)], {"mode": mode, "cval": cval})

    (has_nan,) = b.nest(x.extents, lambda *at: [b.apply("isnan", arrays.load(x, at))], ["logical_or"])
    has_nan = either(has_nan, b.apply("isnan", arrays.convert(arrays.scalar(cval), F64)))
    fits = [b.apply("greater_equal", n, side) for n, side in zip(x.extents, sides, strict=True)]
    return flow.branch(b.all([*fits, b.apply("logical_not", has_nan)]), own, by_scipy)


def _smaller(x: Term, y: Term) -> Term:
    return (y < x).select(y, x)


def _larger(x: Term, y: Term) -> Term:
    return (x > y).select(x, y)


def _middle(items: list[Term]) -> Term:
    for i, j in comparisons(len(items)):
        items[i], items[j] = _smaller(items[i], items[j]), _larger(items[i], items[j])
    return items[len(items) // 2]


_PICKS: dict[str, Callable[[list[Term]], Term]] = {
    "minimum_filter": functools.partial(functools.reduce, _smaller),
    "maximum_filter": functools.partial(functools.reduce, _larger),
    "median_filter": _middle,
}


def _morphology(
    is_dilation: bool,
    input: Traced,
    structure: Traced = None,
    iterations: Traced = 1,
    mask: Traced = None,
    output: Traced = None,
    border_value: Traced = 0,
    origin: Traced = 0,
    brute_force: Traced = False,
    *,
    axes: Traced = None,
) -> Array:
    """An erosion asks whether all the neighbours are set, and a dilation whether any is."""
    b, x = builder(), _real(input)
    if as_int(iterations, "iterations") != 1 or mask is not None or output is not None or as_int(origin, "origin"):
        raise Unsupported("an erosion or a dilation with these options")
    neighbours = _cross(x.ndim) if structure is None else arrays.asarray(_real(structure), BOOL.dtype)
    neighbours, margins = _window(x, neighbours, 0, axes, is_dilation)
    padded, wanted = (
        _extended(x, margins, "constant", as_flag(border_value, "border_value"), BOOL),
        const(is_dilation, BOOL),
    )

    def element(*at: Value) -> Value:
        def look(*state: Value) -> list[Value]:
            *offset, found = state
            is_set = arrays.load(padded, [i + j for i, j in zip(at, offset, strict=True)])
            return [either(found, b.all([arrays.load(neighbours, offset), b.apply("equal", is_set, wanted)]))]

        return b.apply("equal", b.serial_nest(neighbours.extents, look, [FALSE])[0], wanted)

    return arrays.generate(BOOL.dtype, x.extents, element)


def _cross(rank: int) -> Array:
    """An element and its nearest neighbours along each axis."""
    b = builder()

    def element(*at: Value) -> Value:
        return b.apply("less_equal", sum((b.apply("absolute", i - 1) for i in at), ZERO), 1)

    return arrays.generate(BOOL.dtype, [const(3)] * rank, element)


def _correlate2d(
    is_convolution: bool,
    in1: Traced,
    in2: Traced,
    mode: Traced = "full",
    boundary: Traced = "fill",
    fillvalue: Traced = 0,
) -> Array:
    """Of `scipy.signal`."""
    b, x, taps = builder(), _real(in1), _real(in2)
    mode, type = as_choice(mode, "mode", ("full", "same", "valid")), element_type(arrays.result_type(x, taps))
    sizes = list(zip(x.extents, taps.extents, strict=False))
    fits = b.all(b.all([b.apply("greater", m, 0), b.apply("less_equal", m, n)]) for n, m in sizes)
    if not x.ndim == taps.ndim == 2 or type.kind != "f" or fits != TRUE:
        raise Unsupported("these arrays, unless the second is known to be the smaller")
    margins = {}
    for axis, m in enumerate(taps.extents):
        centred = b.apply("floor_divide", m if is_convolution else m - 1, 2)
        margins[axis] = {"full": (m - 1, m - 1), "same": (centred, m - 1 - centred), "valid": (ZERO, ZERO)}[mode]
    padded = _extended(x, margins, _BOUNDARIES[as_choice(boundary, "boundary", _BOUNDARIES)], fillvalue, type)

    def element(*at: Value) -> Value:
        def add(row: Value, column: Value, total: Value) -> list[Value]:
            offset = [m - 1 - j if is_convolution else j for m, j in zip(taps.extents, (row, column), strict=True)]
            item = arrays.load(padded, [i + j for i, j in zip(at, offset, strict=True)])
            return [b.apply("add", total, b.apply("multiply", item, b.cast(arrays.load(taps, [row, column]), type)))]

        return b.serial_nest(taps.extents, add, [const(0, type)])[0]

    return arrays.generate(type.dtype, [n - m + 1 for n, m in zip(padded.extents, taps.extents, strict=True)], element)


OF_SIGNAL: dict[str, Callable[..., Traced]] = {
    "convolve2d": functools.partial(_correlate2d, True),
    "correlate2d": functools.partial(_correlate2d, False),
}
OF_NDIMAGE: dict[str, Callable[..., Traced]] = {
    "binary_dilation": functools.partial(_morphology, True),
    "binary_erosion": functools.partial(_morphology, False),
    "convolve": functools.partial(_correlate, True),
    "correlate": functools.partial(_correlate, False),
    **{name: functools.partial(_by_order, name) for name in _PICKS},
    "correlate1d": _correlate1d,
    "uniform_filter1d": _uniform_filter1d,
}
