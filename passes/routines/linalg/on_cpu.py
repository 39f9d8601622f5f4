"""A real matrix or a few, on a CPU, go to the inner loop of NumPy's own gufunc, so even the signs are NumPy's."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.types import F64, ArrayType
from jitcore.ir.values import Value, dense, product, static
from jitcore.passes.routines.linalg.problems import Problem, has_known_shapes
from jitcore.passes.routines.linalg.triangular import is_substituted, substitute
from jitcore.passes.routines.lowering import Lowering

_FEW = 4096  # elements of a stack
_SMALL = 64  # rows. SciPy factors more in less time than NumPy does, since it copies less.


def needs_no_python(op: Op) -> bool:
    """Whether a routine, unless it fails, runs on a CPU without its library call."""
    return op.kind is ops.LINALG and (is_substituted(op) or _has_loop(op))


def _has_loop(op: Op) -> bool:
    """A large stack is left to the library call, which is long enough to pay for itself and which threads can share."""
    arrays = [x.array for x in ops.Routine.arrays(op)]
    is_few = op.attrs["name"] not in ("solve", "qr") and 0 < (static(product(arrays[0].shape)) or 0) <= _FEW
    is_plain = all(x.rank <= (3 if is_few else 2) and x.element.kind != "c" for x in arrays)
    is_numpys = "finite" not in op.attrs or (op.attrs["name"] in ("cholesky", "cho_factor") and arrays[0].rank == 2)
    return is_plain and is_numpys and has_known_shapes(op)


def lower_on_cpu(low: Lowering) -> Sequence[Value]:
    if not needs_no_python(low.op):
        return low.library()
    p = Problem(low)
    if is_substituted(low.op):
        return substitute(p, is_upper=p.is_upper)
    if p.name == "solve" and p.right.array.rank == 1 and (is_upper := p.triangle_of_factor()) is not None:
        return substitute(p, is_upper=is_upper)  # NumPy has no way to know that the matrix is triangular
    if "finite" in p.attrs:
        is_small = p.b.apply("less_equal", p.rows, _SMALL)
        return low.either(p.b.all([p.is_well_formed(), is_small]), lambda: _scipy_cholesky(p))
    return low.either(p.is_well_formed(), lambda: _qr(p) if p.name == "qr" else _in_one_loop(p))


def _widened(p: Problem, array: Value) -> Value:
    if array.array.element is F64:
        return array
    return p.b.map(dense(F64, array.array.shape), lambda *index: p.low.load(array, *index).cast(F64).value)


def _room(p: Problem, result: int) -> Value:
    type = p.types[result]
    return p.b.alloc(dense(F64, type.shape, type.order) if isinstance(type, ArrayType) else dense(F64, ()))


def _succeeded(p: Problem, output: Value) -> Value:
    """A loop that fails fills its outputs with NaN."""
    corner = [0] * (output.array.rank - len(p.stack))
    return p.everywhere(p.stack, lambda *at: ~p.low.load(output, *at, *corner).isnan())


def _in_one_loop(p: Problem) -> Sequence[Value]:
    inputs, name, sizes = [p.matrix], p.name, [p.rows]
    if name == "solve":
        inputs.append(p.right)
        name, sizes = ("solve1", sizes) if p.right.array.rank == 1 else (name, [p.rows, p.sides])
    elif name == "svd":
        sizes = [p.rows, p.columns, p.rank]
        name += "" if len(p.types) == 1 else "_f" if p.attrs.get("complete") else "_s"
    elif name in ("cholesky", "eigh", "eigvalsh"):
        name += "_up" if p.is_upper else "_lo"
    outputs = [_room(p, k) for k in range(len(p.types))]
    p.lapack(name, [*(_widened(p, x) for x in inputs), *outputs], sizes, reads=len(inputs))
    return p.low.either(_succeeded(p, outputs[0]), lambda: p.results(*outputs))


def _scipy_cholesky(p: Problem) -> Sequence[Value]:
    factor = _room(p, 0)
    p.lapack("cholesky_up" if p.is_upper else "cholesky_lo", [_widened(p, p.matrix), factor], [p.rows], reads=1)
    is_finite = p.everywhere([p.rows] * 2, lambda i, j: p.entry(i, j).isfinite() & p.low.load(factor, i, j).isfinite())
    return p.low.either(is_finite, lambda: p.results(*p.cholesky_results(p.of(factor))))


def _qr(p: Problem) -> Sequence[Value]:
    reflectors, scales = p.copied(p.entry, p.rows, p.columns), p.low.alloc(F64, p.rank)
    p.lapack("qr_r_raw", [reflectors, scales], [p.rows, p.columns, p.rank])
    q = [_room(p, 0)] if len(p.types) == 2 else []

    def expand(name: str, *sizes: Value) -> None:
        p.lapack(name, [reflectors, scales, *q], [p.rows, p.columns, *sizes], reads=2)

    if q:
        is_tall = p.b.apply("greater", q[0].array.shape[1], p.columns)
        p.b.branch(is_tall, lambda: expand("qr_complete"), lambda: expand("qr_reduced", p.rank))
    r = p.triangle(p.of(reflectors), upper=True)
    return p.low.either(p.b.all(_succeeded(p, x) for x in (scales, *q)), lambda: p.results(*q, r))
