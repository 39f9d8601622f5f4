"""Restates routines in terms of plainer ones that have lowerings: all that a GPU lacks, and those that a CPU gains on.

A form takes that call, for the arguments that it leaves alone, and then the routine's own arguments.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jitcore.ir.types import I64
from jitcore.ir.values import Value, product, static
from jitcore.trace.calls import library_source
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current, require, static_value
from jitcore.trace.core.registry import run_handler
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Keywords, Traced, element_type
from jitcore.trace.core.wrappers import wrappers_in
from jitcore.trace.numpy.core import arrays, options, versions
from jitcore.trace.numpy.elementwise import error_modes
from jitcore.trace.numpy.library_calls import library, shape_rules, tables
from jitcore.trace.numpy.random.fused_uniform import is_few, is_real
from jitcore.trace.numpy.reductions import reductions
from jitcore.trace.numpy.shape import reshape
from jitcore.trace.python.model_hooks import call_model
from jitcore.trace.python.models import routines

Leave = Callable[[], Traced]

_FEWEST = 4096  # elements
_FEW_KEYS = 8  # a CPU compares longer rows, which their first numbers mostly decide
_FEW_MEMBERS = 16
_SPECTRAL_NORMS: Mapping[object, Any] = {2: np.max, -2: np.min, "nuc": np.sum}


def call(
    name: str | None, leave: Callable[[Sequence[Traced], Keywords], Traced], args: Sequence[Traced], keywords: Keywords
) -> Traced:
    """`name` is as in `library_calls.tables`, and `leave` makes the library call."""
    form = _FORMS.get(name) if _on_gpu() or (name in _FOR_A_CPU_TOO and _is_much_work(args)) else None
    if form is None or any(wrappers_in([*args, *keywords.values()])) or error_modes.are_trapped():
        return leave(args, keywords)
    plain = functools.partial(leave, args, keywords)
    return flow.first_that_compiles(lambda: run_handler(form, [plain, *args], keywords), lambda reason: plain())


def _on_gpu() -> bool:
    return current().inputs.sizes.on_device


def _is_much_work(args: Sequence[Traced]) -> bool:
    """Enough to pay for compiling a form."""
    return current().loop_depth > 0 or any(
        isinstance(x, Array) and not is_few(product(x.extents), _FEWEST) for x in args
    )


def _require(condition: object) -> None:
    if not condition:
        raise Unsupported("this form of a routine")


# Order


def _sort(
    function: Any, leave: Leave, a: Traced, axis: Traced = -1, kind: Traced = None, *, stable: Traced = None
) -> Traced:
    x = arrays.as_ndarray(a)
    if axis is None and x.ndim > 1:
        return abstract.call(function, [reshape.ravel(x), 0, kind], {"stable": stable})
    _require(
        _on_gpu() and x.dtype.kind == "c" and shape_rules.signature_of("sort", [x, axis, kind], {"stable": stable})
    )
    model = routines.complex_sort if function is np.sort else routines.complex_argsort
    return call_model(model, x, 0 if axis is None else arrays.as_axis(axis, x.ndim))


def _partition(
    function: Any, leave: Leave, a: Traced, kth: Traced, axis: Traced = -1, kind: Traced = "introselect"
) -> Traced:
    """A sorted row is partitioned at every rank. A CPU keeps the order that NumPy happens to leave."""
    b, x, ranks = builder(), arrays.as_ndarray(a), arrays.asarray(kth)
    options.as_choice(kind, "kind", ["introselect"])
    _require(x.ndim and ranks.ndim <= 1 and ranks.dtype.kind == "i")
    n = product(x.extents) if axis is None else x.extents[arrays.as_axis(axis, x.ndim)]

    def is_valid(*at: Value) -> list[Value]:
        rank = b.cast(arrays.load(ranks, at), I64)
        return [b.apply("greater_equal", rank, -n), b.apply("less", rank, n)]

    is_inside = b.all(b.nest(ranks.extents, is_valid, ["logical_and"] * 2))
    is_empty = b.apply("equal", product(x.extents), 0)
    require(b.apply("logical_or", is_inside, is_empty), ValueError, "kth out of bounds ({})", n)
    return abstract.call(function, [x, axis], {})


def _in_place(function: Any, before_axis: int, leave: Leave, a: Traced, /, *args: Traced, **keywords: Traced) -> None:
    x, axis = arrays.as_ndarray(a), args[before_axis] if len(args) > before_axis else keywords.get("axis", -1)
    _require(axis is not None and not x.readonly)
    _require(_on_gpu() or x.ndim > 1 or current().loop_depth)  # one long row would only be copied twice
    arrays.assign(x, abstract.call(function, [x, *args], keywords))


def _lexsort(leave: Leave, keys: Traced, axis: Traced = -1) -> Traced:
    b = builder()
    if isinstance(keys, Array):
        _require(keys.ndim >= 2)
        fits, rank = b.apply("greater", keys.extents[0], 0), keys.ndim - 1
    else:
        keys = tuple(arrays.as_sequence(keys))
        shapes = [arrays.as_ndarray(key).extents for key in keys]
        _require(len(set(map(len, shapes))) == 1 and (rank := len(shapes[0])))
        fits = b.all(b.apply("equal", n, m) for shape in shapes for n, m in zip(shape, shapes[0], strict=True))
    along = arrays.as_axis(axis, rank)
    return flow.branch(fits, lambda: call_model(routines.lexsort, keys, along), leave)


def _unique(
    leave: Leave,
    ar: Traced,
    return_index: Traced = False,
    return_inverse: Traced = False,
    return_counts: Traced = False,
    axis: Traced = None,
    *,
    equal_nan: Traced = True,
) -> Traced:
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
        _require(_on_gpu() or 0 < (width or 0) <= _FEW_KEYS)
        has_numbers = builder().apply("greater", product(x.extents), 0)
        return flow.branch(has_numbers, lambda: asked(routines.unique_slices, x, along), leave)
    _require(x.ndim)
    if parts_nans or x.dtype.kind == "c":
        _require(_on_gpu())
        return asked(routines.unique_numbers, x, not parts_nans)
    return library.call(np.unique, [x, *is_asked[1:]], {})


def _unique_named(function: Any, leave: Leave, x: Traced, /) -> Traced:
    cls: type[tuple[Traced, ...]] = type(function(np.zeros(1)))
    flags = [hasattr(cls, name) for name in ("indices", "inverse_indices", "counts")]
    results = iteration.unpack(_unique(leave, x, flags[0], flags[1], flags[2], equal_nan=False))
    return tuple.__new__(cls, results)


def _isin(
    leave: Leave, element: Traced, test_elements: Traced, assume_unique: Traced = False, invert: Traced = False
) -> Traced:
    """A few members are compared in turn, which fuses. Like NumPy, it takes their shape for nothing."""
    b, x, members = builder(), arrays.as_ndarray(element), arrays.asarray(reshape.ravel(arrays.asarray(test_elements)))
    options.as_flag(assume_unique, "assume_unique")
    is_inverted, common = options.as_flag(invert, "invert"), np.result_type(x.dtype, members.dtype)
    _require(x.ndim and (common.kind != "f" or "f" in (x.dtype.kind, members.dtype.kind)))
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


def _setdiff1d(leave: Leave, ar1: Traced, ar2: Traced, assume_unique: Traced = False) -> Traced:
    flag = options.as_flag(assume_unique, "assume_unique")
    return call_model(routines.setdiff1d, arrays.as_ndarray(ar1), arrays.as_ndarray(ar2), flag)


# Linear algebra


def _solve(leave: Leave, a: Traced, b: Traced) -> Traced:
    matrices, sides = arrays.as_ndarray(a), arrays.as_ndarray(b)
    _require(min(matrices.ndim, sides.ndim) >= 2 and matrices.extents[:-2] != sides.extents[:-2])
    if matrices.ndim == 2:
        return call_model(routines.solve_with_one_matrix, matrices, sides)
    stack = arrays.broadcast_shapes(matrices.extents[:-2], sides.extents[:-2])
    shapes = [(x, [*stack, *x.extents[-2:]]) for x in (matrices, sides)]
    spread = [arrays.generate(x.dtype, shape, arrays.reader(x, shape)) for x, shape in shapes]
    return abstract.call(np.linalg.solve, spread, {})


def _pinv(leave: Leave, a: Traced, rcond: Traced = None, *, rtol: Any = options.NO_VALUE) -> Traced:
    x, given = arrays.as_ndarray(a), [share for share in (rcond, rtol) if is_real(share)]
    _require(x.ndim >= 2 and len(given) == (rcond is not None) + (rtol is not options.NO_VALUE) <= 1)
    has_numbers = builder().apply("greater", product(x.extents), 0)
    return flow.branch(has_numbers, lambda: call_model(routines.pinv, x, *given), leave)


def _norm(leave: Leave, x: Traced, ord: Traced = None) -> Traced:
    matrix, reduction = arrays.as_ndarray(x), _SPECTRAL_NORMS.get(static_value(ord, "`ord`"))
    _require(matrix.ndim == 2 and reduction)

    def of_singular_values() -> Traced:
        return abstract.call(reduction, [abstract.call(np.linalg.svdvals, [matrix], {})], {})

    return flow.branch(builder().apply("greater", product(matrix.extents), 0), of_singular_values, leave)


def _lstsq(leave: Leave, a: Traced, b: Traced, rcond: Traced = None) -> Traced:
    ir, matrix, sides = builder(), arrays.as_ndarray(a), arrays.as_ndarray(b)
    _require(matrix.ndim == 2 and sides.ndim in (1, 2) and (rcond is None or is_real(rcond)))
    dtypes = [x.dtype if x.dtype.kind in "fc" else np.dtype(np.float64) for x in (matrix, sides)]
    _require(np.float16 not in dtypes)
    conditions = [ir.apply("equal", matrix.extents[0], sides.extents[0])]
    for x in (matrix, sides):
        is_finite = reductions.reduce_ufunc(np.logical_and, abstract.call(np.isfinite, [x], {}), None)
        conditions += [ir.apply("greater", product(x.extents), 0), abstract.truth(is_finite)]
    dtype = np.result_type(*dtypes)
    return flow.branch(ir.all(conditions), lambda: call_model(routines.lstsq, matrix, sides, rcond, dtype), leave)


def _without_overwriting(name: str, leave: Leave, /, *args: Traced, **keywords: Traced) -> Traced:
    """SciPy may destroy such an argument, and need not."""
    permissions = {key for key in keywords if key.startswith("overwrite_")}
    _require(permissions)
    module, _, own = name.rpartition(".")
    function = getattr(sys.modules[module], own)
    _require(permissions <= inspect.signature(function).parameters.keys())
    return library.call(function, args, {key: x for key, x in keywords.items() if key not in permissions})


def _from_source(function: Any, leave: Leave, /, *args: Traced, **keywords: Traced) -> Traced:
    return library_source.call(inspect.unwrap(function), args, keywords, leave, at_any_cost=True)


# NumPy itself writes these in terms of sorts, transforms and factorisations.
_COMPOSITES = (
    *(np.intersect1d, np.setxor1d, np.union1d, np.sort_complex),
    *(np.linalg.cond, np.linalg.matrix_rank, np.linalg.svdvals, np.fft.hfft, np.fft.ihfft),
    *(np.linalg.multi_dot, np.linalg.tensorinv, np.linalg.tensorsolve),
)
_FORMS: Mapping[str | None, Callable[..., Traced]] = {
    **{
        name: functools.partial(_without_overwriting, name) for name in shape_rules.names() if name.startswith("scipy.")
    },
    "sort": functools.partial(_sort, np.sort),
    "partition": functools.partial(_partition, np.sort),
    **dict.fromkeys(("argsort", "ndarray.argsort"), functools.partial(_sort, np.argsort)),
    **dict.fromkeys(("argpartition", "ndarray.argpartition"), functools.partial(_partition, np.argsort)),
    "ndarray.sort": functools.partial(_in_place, np.sort, 0),
    "ndarray.partition": functools.partial(_in_place, np.partition, 1),
    "lexsort": _lexsort,
    "unique": _unique,
    **{f.__name__: functools.partial(_unique_named, f) for f in (np.unique_all, np.unique_counts, np.unique_inverse)},
    "isin": _isin,
    "setdiff1d": _setdiff1d,
    "linalg.solve": _solve,
    "linalg.norm": _norm,
    "linalg.pinv": _pinv,
    "linalg.lstsq": _lstsq,
    **{tables.qualified_name(function): functools.partial(_from_source, function) for function in _COMPOSITES},
}
_FOR_A_CPU_TOO = {
    *("sort", "argsort", "ndarray.sort", "ndarray.argsort", "lexsort"),
    *("unique", "unique_all", "unique_counts", "unique_inverse"),
    *("isin", "intersect1d", "setdiff1d", "setxor1d", "union1d"),
}
