"""Forms of sorts, partitions and the operations on sets."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jitcore.ir.types import I64
from jitcore.ir.values import Value, product, static
from jitcore.trace.calls.routine_forms.original import Form, Original, expect, from_source, has_elements, on_gpu
from jitcore.trace.control import iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import require
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Traced, element_type
from jitcore.trace.numpy.core import arrays, options, versions
from jitcore.trace.numpy.library_calls import library, shape_rules
from jitcore.trace.numpy.shape import reshape
from jitcore.trace.python.model_hooks import call_model
from jitcore.trace.python.models import routines

_FEW_KEYS = 8  # a CPU compares longer rows, which their first numbers mostly decide
_FEW_MEMBERS = 16


def _sort(
    function: Any, original: Original, a: Traced, axis: Traced = -1, kind: Traced = None, *, stable: Traced = None
) -> Traced:
    x = arrays.as_ndarray(a)
    if axis is None and x.ndim > 1:
        return abstract.call(function, [reshape.ravel(x), 0, kind], {"stable": stable})
    if on_gpu() and stable is None and static_value(kind, "`kind`") == "heapsort":  # it promises no order of ties
        return abstract.call(function, [x, axis], {})
    expect(on_gpu() and x.dtype.kind == "c" and shape_rules.signature_of("sort", [x, axis, kind], {"stable": stable}))
    model = routines.complex_sort if function is np.sort else routines.complex_argsort
    return call_model(model, x, 0 if axis is None else arrays.as_axis(axis, x.ndim))


def _partition(
    function: Any, original: Original, a: Traced, kth: Traced, axis: Traced = -1, kind: Traced = "introselect"
) -> Traced:
    """A sorted row is partitioned at every rank. A CPU keeps the order that NumPy happens to leave."""
    b, x, ranks = builder(), arrays.as_ndarray(a), arrays.asarray(kth)
    options.as_choice(kind, "kind", ["introselect"])
    expect(x.ndim and ranks.ndim <= 1 and ranks.dtype.kind in "iu" and np.can_cast(ranks.dtype, np.intp))
    n = product(x.extents) if axis is None else x.extents[arrays.as_axis(axis, x.ndim)]

    def is_valid(*at: Value) -> list[Value]:
        rank = b.cast(arrays.load(ranks, at), I64)
        return [b.apply("greater_equal", rank, -n), b.apply("less", rank, n)]

    is_inside = b.all(b.nest(ranks.extents, is_valid, ["logical_and"] * 2))
    is_empty = b.apply("equal", product(x.extents), 0)
    require(b.apply("logical_or", is_inside, is_empty), ValueError, "kth out of bounds ({})", n)
    return abstract.call(function, [x, axis], {})


def _in_place(
    function: Any, before_axis: int, original: Original, a: Traced, /, *args: Traced, **keywords: Traced
) -> None:
    x, axis = arrays.as_ndarray(a), args[before_axis] if len(args) > before_axis else keywords.get("axis", -1)
    expect(axis is not None and not x.readonly)
    expect(on_gpu() or x.ndim > 1 or current().loop_depth)  # one long row would only be copied twice
    arrays.assign(x, abstract.call(function, [x, *args], keywords))


def _lexsort(original: Original, keys: Traced, axis: Traced = -1) -> Traced:
    b = builder()
    if isinstance(keys, Array):
        expect(keys.ndim >= 2)
        fits, rank = b.apply("greater", keys.extents[0], 0), keys.ndim - 1
    else:
        keys = tuple(arrays.as_sequence(keys))
        shapes = [arrays.as_ndarray(key).extents for key in keys]
        expect(len(set(map(len, shapes))) == 1 and (rank := len(shapes[0])))
        fits = b.all(b.apply("equal", n, m) for shape in shapes for n, m in zip(shape, shapes[0], strict=True))
    along = arrays.as_axis(axis, rank)
    return original.unless(fits, lambda: call_model(routines.lexsort, keys, along))


def _unique(
    original: Original,
    ar: Traced,
    return_index: Traced = False,
    return_inverse: Traced = False,
    return_counts: Traced = False,
    axis: Traced = None,
    *,
    equal_nan: Traced = True,
    sorted: Traced = True,
) -> Traced:
    """A GPU sorts even where it need not. A CPU keeps the order that NumPy happens to give."""
    expect(sorted is True or (sorted is False and on_gpu()))
    x, flags = arrays.as_ndarray(ar), [return_index, return_inverse, return_counts]
    along = None if axis is None else arrays.as_axis(axis, x.ndim)
    is_asked = [True, *(options.as_flag(flag, "a result of unique") for flag in flags)]
    joins_nans = options.as_flag(equal_nan, "equal_nan") and (along is None or not versions.UNIQUE_AXIS_KEEPS_NANS)
    parts_nans = not joins_nans and x.dtype.kind in "fc"

    def asked(model: Callable[..., Any], *args: Traced) -> Traced:
        results = tuple(itertools.compress(iteration.unpack(call_model(model, *args)), is_asked))
        return results if len(results) > 1 else results[0]

    if along is not None and x.ndim > 1:
        width = static(product(n for k, n in enumerate(x.extents) if k != along))
        expect(on_gpu() or 0 < (width or 0) <= _FEW_KEYS)
        return original.unless(has_elements(x), lambda: asked(routines.unique_slices, x, along))
    expect(x.ndim)
    if parts_nans or x.dtype.kind == "c":
        expect(on_gpu())
        return asked(routines.unique_numbers, x, not parts_nans)
    return library.call(np.unique, [x, *is_asked[1:]], {})


def _unique_named(original: Original, x: Traced, /) -> Traced:
    cls: type[tuple[Traced, ...]] = type(original.function(np.zeros(1)))
    flags = [hasattr(cls, name) for name in ("indices", "inverse_indices", "counts")]
    results = iteration.unpack(_unique(original, x, flags[0], flags[1], flags[2], equal_nan=False))
    return tuple.__new__(cls, results)


def _isin(
    original: Original,
    element: Traced,
    test_elements: Traced,
    assume_unique: Traced = False,
    invert: Traced = False,
    *,
    kind: Traced = None,
) -> Traced:
    """A few members are compared in turn, which fuses. Like NumPy, it takes their shape for nothing."""
    b, x, members = builder(), arrays.as_ndarray(element), arrays.asarray(reshape.ravel(arrays.asarray(test_elements)))
    options.as_flag(assume_unique, "assume_unique")
    expect(static_value(kind, "`kind`") in (None, "sort"))
    is_inverted, common = options.as_flag(invert, "invert"), np.result_type(x.dtype, members.dtype)
    expect(x.ndim and (common.kind != "f" or "f" in (x.dtype.kind, members.dtype.kind)))
    if not 0 < (count := static(members.extents[0]) or 0) <= _FEW_MEMBERS:
        return library.call(np.isin, [x, members], {"invert": is_inverted})

    def is_member(*at: Value) -> Value:
        own, *others = (
            b.cast(item, element_type(common))
            for item in [arrays.load(x, at), *(arrays.load(members, [k]) for k in range(count))]
        )
        is_missing = b.all(b.apply("not_equal", own, other) for other in others)
        return is_missing if is_inverted else b.apply("logical_not", is_missing)

    return arrays.generate(np.dtype(bool), x.extents, is_member)


def _setdiff1d(original: Original, ar1: Traced, ar2: Traced, assume_unique: Traced = False) -> Traced:
    flag = options.as_flag(assume_unique, "assume_unique")
    return call_model(routines.setdiff1d, arrays.as_ndarray(ar1), arrays.as_ndarray(ar2), flag)


FORMS: Mapping[str, Form] = {
    "sort": functools.partial(_sort, np.sort),
    "partition": functools.partial(_partition, np.sort),
    **dict.fromkeys(("argsort", "ndarray.argsort"), functools.partial(_sort, np.argsort)),
    **dict.fromkeys(("argpartition", "ndarray.argpartition"), functools.partial(_partition, np.argsort)),
    "ndarray.sort": functools.partial(_in_place, np.sort, 0),
    "ndarray.partition": functools.partial(_in_place, np.partition, 1),
    "lexsort": _lexsort,
    "unique": _unique,
    "unique_values": functools.partial(_unique, equal_nan=False),
    **dict.fromkeys(("unique_all", "unique_counts", "unique_inverse"), _unique_named),
    "isin": _isin,
    "setdiff1d": _setdiff1d,
    **dict.fromkeys(("intersect1d", "setxor1d", "union1d", "sort_complex"), from_source),
}
FOR_A_CPU_TOO = {
    *("sort", "argsort", "ndarray.sort", "ndarray.argsort", "lexsort"),
    *("unique", "unique_all", "unique_counts", "unique_inverse"),
    *("isin", "intersect1d", "setdiff1d", "setxor1d", "union1d"),
}
