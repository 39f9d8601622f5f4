"""For each pure routine that has them: the op that it becomes, and the shapes of its results.

A rule takes the routine's own arguments. One that lacks a keyword, or raises `Unsupported`, leaves the shapes to be
read at run time. It need not be right for arguments that make the routine raise, unless its op is one that cannot fail.
Operands come in the order that they were written in, so arrays are passed by position.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from jitcore.ir import ops
from jitcore.ir.graph import producer
from jitcore.ir.values import Value, product, static
from jitcore.runtime.pieces import FEWEST_PIECES
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import require
from jitcore.trace.core.registry import run_handler
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Scalar, Traced, class_of, is_integer, is_operand
from jitcore.trace.numpy.core import arrays, options
from jitcore.trace.numpy.core.arrays import Shape


class Pieces(NamedTuple):
    """The routine treats slices along `axis` apart, so threads can share it. These are the arguments of `in_pieces`."""

    axis: int
    multiple: int
    time_each: int


class Signature(NamedTuple):
    """The results are new arrays. `shapes` has one item for each, in order, and any that it lacks are not known."""

    kind: ops.OpKind
    shapes: Sequence[Shape | None] = ()
    attrs: Mapping[str, object] = {}
    pieces: Pieces | None = None
    integers: Mapping[str, Value] = {}  # become operands, and attributes of these names hold their positions


Rule = TypeVar("Rule", bound=Callable[..., Signature])

# Nanoseconds for each element, roughly and at the least:
_ROW_TIME, _SPECIAL_TIME, _ELIMINATION_TIME, _ITERATION_TIME = 5, 20, 15, 50
_THREADED_SIDE = 64  # of a matrix, from which LAPACK may start threads of its own
_MOST_LANES = 16  # rows that NumPy's FFT takes at once
_STRUCTURES: Mapping[object, str] = {
    **dict.fromkeys((None, "gen", "general"), "general"),
    **dict.fromkeys(("sym", "symmetric", "her", "hermitian"), "symmetric"),
    **dict.fromkeys(("pos", "positive definite"), "definite"),
}

_RULES: dict[str, Callable[..., Signature]] = {}


def signature_of(name: str, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Signature | None:
    """`name` is as `tables.qualified_name` gives it."""
    try:
        return run_handler(_RULES[name], args, keywords) if name in _RULES else None
    except Unsupported:
        return None


def names() -> Collection[str]:
    """Of the routines that have a rule."""
    return _RULES.keys()


def of_ufunc(ufunc: np.ufunc, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Signature | None:
    operands = [x for x in args if is_operand(x)]
    if ufunc.signature or keywords or not len(operands) == len(args) == ufunc.nin:
        return None
    is_total = not any(isinstance(x, Scalar) and x.cls is int for x in operands)  # which may not fit the loop's type
    shape = arrays.broadcast_shapes(*map(arrays.extents_of, operands))
    orders = (x.type.order for x in operands if isinstance(x, Array) and x.ndim == len(shape))
    axis = _longest_stride(next(orders, ()), shape)
    pieces = None if axis is None or hasattr(np, ufunc.__name__) else Pieces(axis - len(shape), 1, _SPECIAL_TIME)
    return Signature(ops.TOTAL_ROUTINE if is_total else ops.ROUTINE, [shape] * ufunc.nout, {}, pieces)


def _longest_stride(order: Sequence[int], shape: Shape, used: Sequence[int] = ()) -> int | None:
    """The axis to cut pieces along."""
    return next((k for k in order if k not in used and (static(shape[k]) or FEWEST_PIECES) >= FEWEST_PIECES), None)


def _rows(x: Array, used: Sequence[int], multiple: int = 1) -> Pieces | None:
    axis = _longest_stride(x.type.order, x.extents, used)
    return None if axis is None else Pieces(axis, multiple, _ROW_TIME)


def _rule(names: str, prefix: str = "") -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update({prefix + name: rule for name in names.split()})
        return rule

    return register


def _array(x: Traced, least_rank: int = 1) -> Array:
    if not isinstance(x, Array) or x.ndim < least_rank:
        raise Unsupported("an argument of another kind")
    return x


def _axis(axis: Traced, x: Array) -> int:
    if not -x.ndim <= (known := options.as_int(axis, "axis")) < x.ndim:
        raise Unsupported("an axis that is out of range")
    return known % x.ndim


# Order


def _sorting(op: ops.OpKind, a: Traced, axis: Traced = -1, kind: Traced = None, *, stable: Traced = None) -> Signature:
    x = _array(a)
    if kind is None:
        is_stable = stable is not None and options.as_flag(stable, "stable")
    elif stable is None:
        is_stable = options.as_choice(kind, "kind", ("quicksort", "stable", "mergesort")) != "quicksort"
    else:
        raise Unsupported("both `kind` and `stable`")
    if axis is None and x.ndim > 1:
        return Signature(ops.TOTAL_ROUTINE, [[product(x.extents)]])
    along = 0 if axis is None else _axis(axis, x)
    return Signature(op, [x.extents], {"axis": along, "stable": is_stable})


_rule("sort")(functools.partial(_sorting, ops.SORT))
_rule("argsort ndarray.argsort")(functools.partial(_sorting, ops.ARGSORT))


def _partition(op: ops.OpKind, a: Traced, /, kth: Traced, axis: Traced = -1) -> Signature:
    x = _array(a)
    along = _axis(axis, x)
    if not is_integer(kth) or class_of(kth) in (bool, np.bool_, np.uint64):
        return Signature(ops.ROUTINE, [x.extents])
    return Signature(op, [x.extents], {"axis": along}, _rows(x, [along]), {"kth": arrays.as_index(kth)})


_rule("partition")(functools.partial(_partition, ops.PARTITION))
_rule("argpartition ndarray.argpartition")(functools.partial(_partition, ops.ARGPARTITION))


@_rule("lexsort")
def _lexsort(keys: Traced) -> Signature:
    return Signature(ops.ROUTINE, [_array(keys[0]).extents] if isinstance(keys, tuple | list) and keys else [])


@_rule("isin")
def _isin(element: Traced, /, test_elements: Traced, *, invert: Traced = False) -> Signature:
    _array(test_elements)
    return Signature(ops.ISIN, [_array(element).extents], {"invert": options.as_flag(invert, "invert")})


@_rule("unique")
def _unique(
    ar: Traced, return_index: Traced = False, return_inverse: Traced = False, return_counts: Traced = False
) -> Signature:
    x = _array(ar)
    given = {"index": return_index, "inverse": return_inverse, "counts": return_counts}
    flags = {name: options.as_flag(flag, f"return_{name}") for name, flag in given.items()}
    return Signature(ops.UNIQUE, [None] * (1 + flags["index"]) + [x.extents] * flags["inverse"], flags)


# Fourier transforms


def _transform(name: str, x: Array, lengths: Sequence[Value] | None, axes: Sequence[int], norm: Traced) -> Signature:
    """`name` is that of the transform along one axis."""
    b, shape = builder(), list(x.extents)
    if not axes or len(set(axes)) < len(axes) or len(lengths or axes) != len(axes):
        raise Unsupported("these axes")
    if name == "rfft" and x.dtype.kind == "c":
        raise Unsupported("a complex argument")
    scaling = "backward" if norm is None else options.as_choice(norm, "norm", ("backward", "ortho", "forward"))
    if lengths is None:
        lengths = [2 * shape[k] - 2 if name == "irfft" and k == axes[-1] else shape[k] for k in axes]
    for axis, n in zip(axes, lengths, strict=True):
        require(b.apply("greater", n, 0), ValueError, "Invalid number of FFT data points ({}) specified.", n)
        shape[axis] = b.apply("floor_divide", n, 2) + 1 if name == "rfft" and axis == axes[-1] else n
    attrs: dict[str, object] = {"axes": tuple(axes), "inverse": name.startswith("i"), "norm": scaling}
    if name.endswith("rfft"):
        attrs["real"] = "input" if name == "rfft" else "output"
    if None not in (known := tuple(map(static, lengths))):
        attrs["lengths"] = known
    integers = {"samples": lengths[-1]} if name == "rfft" and None in known else {}
    return Signature(ops.FFT, [shape], attrs, _rows(x, axes, _MOST_LANES), integers)


def _along_one(
    name: str, a: Traced, /, n: Traced = None, axis: Traced = -1, norm: Traced = None, *, out: Traced = None
) -> Signature:
    if out is not None:
        raise Unsupported("an array for the result")
    x = _array(a)
    return _transform(name, x, None if n is None else arrays.as_shape((n,)), [_axis(axis, x)], norm)


def _along_several(name: str, usual: Traced, a: Traced, /, *args: Traced, **keywords: Traced) -> Signature:
    def rule(s: Traced = None, axes: Traced = usual, norm: Traced = None) -> Signature:
        x, facts = _array(a), builder().facts
        if not (s is None or isinstance(s, tuple | list)) or (s is not None and axes is None):
            raise Unsupported("these lengths")
        if not (axes is None or isinstance(axes, tuple | list)):
            raise Unsupported("these axes")
        if s is not None and not all(x is not None and facts.nonnegative(arrays.as_index(x)) for x in s):
            raise Unsupported("a length that may stand for the array's own")
        chosen = range(x.ndim) if axes is None else [_axis(k, x) for k in axes]
        if name == "irfft" and s is None and chosen and not facts.nonnegative(x.extents[chosen[-1]] - 2):
            raise Unsupported("what may be a single term, which NumPy refuses and SciPy does not")
        return _transform(name, x, None if s is None else arrays.as_shape(s), chosen, norm)

    return run_handler(rule, args, keywords)


def check_workers(workers: Traced) -> None:
    """SciPy refuses 0, and a negative number that is beyond the count of cores."""
    if workers is not None and (count := options.as_int(workers, "workers")) < 1 and count != -1:
        raise Unsupported("this number of workers")


def _with_workers(
    rule: Callable[..., Signature], *args: Traced, workers: Traced = None, **keywords: Traced
) -> Signature:
    check_workers(workers)
    signature = run_handler(rule, args, keywords)
    return signature if workers is None else signature._replace(pieces=None)


for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _shapes in {
        "": functools.partial(_along_one, _name),
        "2": functools.partial(_along_several, _name, (-2, -1)),
        "n": functools.partial(_along_several, _name, None),
    }.items():
        _rule(_name + _suffix, "fft.")(_shapes)
        _rule(_name + _suffix, "scipy.fft.")(functools.partial(_with_workers, _shapes))


# Linear algebra


def _of_matrices(a: Traced, shapes: Sequence[Shape], time_each: int, **attrs: object) -> Signature:
    """Threads share a stack of matrices that are too small for LAPACK's own."""
    x = _array(a, 2)
    is_small = all((static(n) or _THREADED_SIDE) < _THREADED_SIDE for n in x.extents[-2:])
    axis = _longest_stride(x.type.order, x.extents, [x.ndim - 2, x.ndim - 1]) if is_small else None
    return Signature(ops.LINALG, shapes, attrs, None if axis is None else Pieces(axis, 1, time_each))


@_rule("inv", "linalg.")
def _inverse(a: Traced) -> Signature:
    return _of_matrices(a, [_array(a, 2).extents], _ELIMINATION_TIME)


@_rule("cholesky", "linalg.")
def _cholesky(a: Traced, /, *, upper: Traced = False) -> Signature:
    return Signature(ops.LINALG, [_array(a, 2).extents], {"upper": options.as_flag(upper, "upper")})


@_rule("det slogdet", "linalg.")
def _determinant(a: Traced) -> Signature:
    return _of_matrices(a, [_array(a, 2).extents[:-2]] * 2, _ROW_TIME)


@_rule("eigh eigvalsh", "linalg.")
def _symmetric_eigenvalues(a: Traced, UPLO: Traced = "L") -> Signature:
    shape, is_upper = _array(a, 2).extents, options.as_choice(UPLO, "UPLO", ("L", "U", "l", "u")) in "Uu"
    return _of_matrices(a, [shape[:-1], shape], _ITERATION_TIME, upper=is_upper)


@_rule("solve", "linalg.")
def _solve(a: Traced, /, b: Traced) -> Signature:
    matrices, sides = _array(a, 2), _array(b)
    if sides.ndim == 1:
        return Signature(ops.LINALG, [matrices.extents[:-1]])
    fits = matrices.ndim == 2 or matrices.extents[:-2] == sides.extents[:-2]
    return Signature(ops.LINALG, [sides.extents] if fits else [])


def _sides(a: Traced) -> tuple[Shape, Value, Value, Value]:
    """The stack, the rows, the columns, and the fewer of those two."""
    *stack, rows, columns = _array(a, 2).extents
    return stack, rows, columns, builder().apply("minimum", rows, columns)


@_rule("svd", "linalg.")
def _svd(a: Traced, full_matrices: Traced = True, compute_uv: Traced = True, hermitian: Traced = False) -> Signature:
    if options.as_flag(hermitian, "hermitian"):
        raise Unsupported("singular values by way of eigenvalues")
    stack, rows, columns, rank = _sides(a)
    if not options.as_flag(compute_uv, "compute_uv"):
        return _of_matrices(a, [[*stack, rank]], _ITERATION_TIME)
    is_complete = options.as_flag(full_matrices, "full_matrices")
    left, right = (rows, columns) if is_complete else (rank, rank)
    shapes = [[*stack, rows, left], [*stack, rank], [*stack, right, columns]]
    return _of_matrices(a, shapes, _ITERATION_TIME, complete=is_complete)


@_rule("qr", "linalg.")
def _qr(a: Traced, mode: Traced = "reduced") -> Signature:
    stack, rows, columns, rank = _sides(a)
    chosen = options.as_choice(mode, "mode", ("reduced", "complete", "r"))
    inner = rows if chosen == "complete" else rank
    shapes = [[*stack, rows, inner], [*stack, inner, columns]][chosen == "r" :]
    return _of_matrices(a, shapes, _ITERATION_TIME, complete=chosen == "complete")


@_rule("pinv", "linalg.")
def _pseudo_inverse(a: Traced, rcond: Traced = None) -> Signature:
    stack, rows, columns, _ = _sides(a)
    return Signature(ops.ROUTINE, [[*stack, columns, rows]] if not isinstance(rcond, Array | list | tuple) else [])


# SciPy's take further arguments by position, with which a result is written over an argument.


def _of_triangle(plain: Signature, lower: Traced, check_finite: Traced, **flags: Traced) -> Signature:
    """With an option that is known only at run time, the call stays `plain`."""
    try:
        attrs = {key: options.as_flag(x, key) for key, x in {"finite": check_finite, **flags}.items()}
        return Signature(ops.LINALG, plain.shapes, attrs | {"upper": not options.as_flag(lower, "lower")})
    except Unsupported:
        return plain


@_rule("cholesky cho_factor", "scipy.linalg.")
def _scipy_cholesky(a: Traced, lower: Traced = False, *, check_finite: Traced = True) -> Signature:
    shape = _array(a, 2).extents
    return _of_triangle(Signature(ops.ROUTINE, [shape, shape[:-2]]), lower, check_finite)


def _as_in_numpy(signature: Signature, check_finite: Traced, *operands: Traced) -> Signature:
    """SciPy has rules of its own for other dtypes."""
    if any(_array(x).dtype.char not in "fdFD" for x in operands):
        return Signature(ops.ROUTINE, signature.shapes)
    return Signature(
        ops.LINALG, signature.shapes, {**signature.attrs, "finite": options.as_flag(check_finite, "finite")}
    )


@_rule("inv", "scipy.linalg.")
def _scipy_inverse(a: Traced, *, check_finite: Traced = True) -> Signature:
    return _as_in_numpy(_inverse(a), check_finite, a)


@_rule("det", "scipy.linalg.")
def _scipy_determinant(a: Traced, *, check_finite: Traced = True) -> Signature:
    if _array(a, 2).dtype.char not in "dD":
        raise Unsupported("a determinant that SciPy may let overflow")
    return _as_in_numpy(_determinant(a), check_finite, a)


@_rule("eigh eigvalsh", "scipy.linalg.")
def _scipy_eigenvalues(
    a: Traced, *, lower: Traced = True, eigvals_only: Traced = False, check_finite: Traced = True
) -> Signature:
    options.as_flag(eigvals_only, "eigvals_only")
    triangle = "L" if options.as_flag(lower, "lower") else "U"
    return _as_in_numpy(_symmetric_eigenvalues(a, triangle), check_finite, a)


@_rule("svd", "scipy.linalg.")
def _scipy_svd(
    a: Traced, full_matrices: Traced = True, compute_uv: Traced = True, *, check_finite: Traced = True
) -> Signature:
    return _as_in_numpy(_svd(a, full_matrices, compute_uv), check_finite, a)


@_rule("svdvals", "scipy.linalg.")
def _scipy_singular_values(a: Traced, *, check_finite: Traced = True) -> Signature:
    return _scipy_svd(a, compute_uv=False, check_finite=check_finite)


@_rule("qr", "scipy.linalg.")
def _scipy_qr(a: Traced, *, mode: Traced = "full", check_finite: Traced = True) -> Signature:
    is_full = options.as_choice(mode, "mode", ("full", "economic")) == "full"
    return _as_in_numpy(_qr(a, "complete" if is_full else "reduced"), check_finite, a)


@_rule("solve", "scipy.linalg.")
def _scipy_solve(
    a: Traced, /, b: Traced, lower: Traced = False, *, check_finite: Traced = True, assume_a: Traced = None
) -> Signature:
    plain = _systems(a, b)
    # With a matrix of one element, `solve` takes a vector for many right sides, and an empty side may lose an axis.
    if not all(builder().facts.nonnegative(n - 2) for n in (*_array(a).extents[-2:], *_array(b).extents[-2:])):
        return Signature(ops.ROUTINE)
    structure = _STRUCTURES.get(static_value(assume_a, "`assume_a`"))
    if structure is None or (structure == "symmetric" and _array(a).dtype.kind == "c"):
        return plain
    attrs = {"structure": structure, "upper": not options.as_flag(lower, "lower")}
    return _as_in_numpy(plain._replace(attrs=attrs), check_finite, a, b)


def _systems(a: Traced, b: Traced) -> Signature:
    matrices, sides = _array(a, 2), _array(b)
    if sides.ndim > 1 and matrices.extents[:-2] != sides.extents[:-2]:
        raise Unsupported("stacks that broadcast")
    return Signature(ops.ROUTINE, [[*matrices.extents[:-2], *sides.extents[-2:]]])


@_rule("solve_triangular", "scipy.linalg.")
def _triangular_solve(
    a: Traced,
    /,
    b: Traced,
    trans: Traced = 0,
    lower: Traced = False,
    unit_diagonal: Traced = False,
    *,
    check_finite: Traced = True,
) -> Signature:
    plain = _systems(a, b)
    if not isinstance(trans, int | str) or trans not in (0, 1, 2, "N", "T", "C"):
        return plain
    flips = {"transposed": trans not in (0, "N"), "conjugated": trans in (2, "C")}
    return _of_triangle(plain, lower, check_finite, unit=unit_diagonal, **flips)


@_rule("cho_solve", "scipy.linalg.")
def _cholesky_solve(c_and_lower: Traced, /, b: Traced, *, check_finite: Traced = True) -> Signature:
    if not (isinstance(c_and_lower, tuple) and len(c_and_lower) == 2):
        raise Unsupported("these arguments")
    factor, lower = c_and_lower
    is_one_flag = isinstance(lower, Scalar) or (isinstance(lower, Array) and not lower.ndim)
    maker = producer(lower.value, ops.LINALG) if isinstance(lower, Scalar | Array) and is_one_flag else None
    if maker and maker.attrs["name"] == "cho_factor":  # it gives back its flag: from SciPy 1.18 on, in an array
        lower = not maker.attrs["upper"]
    return _of_triangle(_systems(factor, b), lower, check_finite)
