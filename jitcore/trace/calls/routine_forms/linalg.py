"""Forms of linear algebra: stacks that broadcast, and what follows from singular values."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jitcore.ir.values import product
from jitcore.trace.calls.routine_forms.original import Form, Original, expect, from_source, has_elements, is_finite
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Traced
from jitcore.trace.numpy.core import arrays, options
from jitcore.trace.numpy.random.arguments import is_real
from jitcore.trace.numpy.reductions import reductions
from jitcore.trace.numpy.shape import reshape, shapes
from jitcore.trace.python.model_hooks import call_model
from jitcore.trace.python.models import routines

_SPECTRAL_NORMS: Mapping[object, Any] = {2: np.max, -2: np.min, "nuc": np.sum}

# Systems


def _broadcasts(matrices: Array, sides: Array) -> bool:
    return min(matrices.ndim, sides.ndim) >= 2 and matrices.extents[:-2] != sides.extents[:-2]


def _stacked_alike(
    original: Original, solve: Callable[[Array, Array], Traced], matrices: Array, sides: Array
) -> Traced:
    """`solve` is given one matrix for all the right sides, so that it is factored once, or else one for each."""

    def restated() -> Traced:
        if matrices.ndim > 2:
            stack = arrays.broadcast_shapes(matrices.extents[:-2], sides.extents[:-2])
            extents = [(x, [*stack, *x.extents[-2:]]) for x in (matrices, sides)]
            return solve(*(arrays.generate(x.dtype, shape, arrays.reader(x, shape)) for x, shape in extents))
        columns = shapes.moveaxis(sides, -2, 0)
        joined = reshape.for_reading(columns, [columns.extents[0], product(columns.extents[1:])])
        return shapes.moveaxis(reshape.for_reading(arrays.as_ndarray(solve(matrices, joined)), columns.extents), 0, -2)

    has_work = builder().all(map(has_elements, (matrices, sides)))
    return original.unless(has_work, lambda: original.laid_out(restated()))


def _solve(original: Original, a: Traced, b: Traced, **keywords: Traced) -> Traced:
    matrices, sides = arrays.as_ndarray(a), arrays.as_ndarray(b)
    expect(_broadcasts(matrices, sides))
    return _stacked_alike(original, lambda *xs: original.with_arguments(*xs, **keywords), matrices, sides)


def _cholesky_solve(original: Original, c_and_lower: Traced, b: Traced, **keywords: Traced) -> Traced:
    """For a stack, `cho_factor` gives a stack of flags, of which SciPy reads the first."""
    expect(isinstance(c_and_lower, tuple | list))
    pair, sides = arrays.as_sequence(c_and_lower), arrays.as_ndarray(b)
    expect(len(pair) == 2)
    factors, lower = arrays.as_ndarray(pair[0]), pair[1]

    def solve(c: Array, right: Array, flag: Traced = lower) -> Traced:
        return original.with_arguments((c, flag), right, **keywords)

    def by_first(flags: Array) -> Traced:
        is_lower = abstract.truth(arrays.only_element(flags))
        return flow.branch(is_lower, lambda: solve(factors, sides, True), lambda: solve(factors, sides, False))

    if isinstance(lower, Array) and lower.ndim:
        expect(lower.dtype.kind == "b")
        return original.unless(has_elements(lower), lambda: by_first(lower))
    if isinstance(c_and_lower, list):
        return solve(factors, sides)
    expect(_broadcasts(factors, sides))
    return _stacked_alike(original, solve, factors, sides)


# Singular values


def _svd(original: Original, a: Traced, hermitian: Traced = False, **keywords: Traced) -> Traced:
    b, x = builder(), arrays.as_ndarray(a)
    expect(options.as_flag(hermitian, "hermitian") and x.ndim >= 2)

    def restated() -> Traced:
        return original.laid_out(original.with_arguments(call_model(routines.hermitian, x), **keywords))

    return original.unless(b.all([has_elements(x), b.apply("equal", *x.extents[-2:]), is_finite(x)]), restated)


def _pinv(
    original: Original, a: Traced, rcond: Traced = None, hermitian: Traced = False, *, rtol: Any = options.NO_VALUE
) -> Traced:
    x, is_hermitian = arrays.as_ndarray(a), options.as_flag(hermitian, "hermitian")
    expect(x.ndim >= 2 and (rcond is None or rtol is options.NO_VALUE))
    share = rcond if rcond is not None else 1e-15 if rtol is options.NO_VALUE else rtol
    expect(is_real(share) or (share is None and x.dtype.kind in "fc"))
    return original.unless(has_elements(x), lambda: call_model(routines.pinv, x, share, is_hermitian))


def _norm(original: Original, x: Traced, ord: Traced = None, axis: Traced = None, keepdims: Traced = False) -> Traced:
    values, reduction = arrays.as_ndarray(x), _SPECTRAL_NORMS.get(static_value(ord, "`ord`"))
    axes = arrays.as_axis_tuple(axis, values.ndim)
    expect(len(axes) == 2 and reduction)

    def of_singular_values() -> Traced:
        singular = abstract.call(np.linalg.svdvals, [shapes.moveaxis(values, axes, (-2, -1))], {})
        norms = arrays.operand(abstract.call(reduction, [singular, -1], {}))
        return original.laid_out(reductions.keep_axes(norms, values, axes, keepdims))

    return original.unless(has_elements(values), of_singular_values)


def _matrix_norm(original: Original, x: Traced, /, **keywords: Traced) -> Traced:
    return abstract.call(np.linalg.norm, [x], {**keywords, "axis": (-2, -1)})


def _condition_number(original: Original, x: Traced, p: Traced = None) -> Traced:
    b, matrices, order = builder(), arrays.as_ndarray(x), static_value(p, "`p`")
    expect(matrices.ndim >= 2 and matrices.dtype != np.float16)
    is_ordinary = b.all([has_elements(matrices), is_finite(matrices)])

    def by_inverse() -> Traced:
        """NumPy's answer for a singular matrix is infinity, where `inv` would raise."""
        is_regular = abstract.truth(call_model(routines.are_regular, matrices))
        return original.unless(is_regular, lambda: by(routines.condition_by_inverse))

    def by(model: Callable[..., Any]) -> Traced:
        return original.laid_out(call_model(model, matrices, order))

    if order in (None, 2, -2):
        return original.unless(is_ordinary, lambda: by(routines.condition_by_singular_values))
    return original.unless(b.all([is_ordinary, b.apply("equal", *matrices.extents[-2:])]), by_inverse)


def _lstsq(original: Original, a: Traced, b: Traced, rcond: Traced = None) -> Traced:
    ir, matrix, sides = builder(), arrays.as_ndarray(a), arrays.as_ndarray(b)
    expect(matrix.ndim == 2 and sides.ndim in (1, 2) and (rcond is None or is_real(rcond)))
    dtypes = [x.dtype if x.dtype.kind in "fc" else np.dtype(np.float64) for x in (matrix, sides)]
    expect(np.float16 not in dtypes)
    conditions = [ir.apply("equal", matrix.extents[0], sides.extents[0])]
    conditions += [test(x) for x in (matrix, sides) for test in (has_elements, is_finite)]
    dtype = np.result_type(*dtypes)
    return original.unless(ir.all(conditions), lambda: call_model(routines.lstsq, matrix, sides, rcond, dtype))


FORMS: Mapping[str, Form] = {
    **dict.fromkeys(("linalg.solve", "scipy.linalg.solve", "scipy.linalg.solve_triangular"), _solve),
    "scipy.linalg.cho_solve": _cholesky_solve,
    "linalg.svd": _svd,
    "linalg.pinv": _pinv,
    "linalg.norm": _norm,
    "linalg.matrix_norm": _matrix_norm,
    "linalg.cond": _condition_number,
    "linalg.lstsq": _lstsq,
    **{f"linalg.{name}": from_source for name in ("matrix_rank", "svdvals", "multi_dot", "tensorinv", "tensorsolve")},
}
