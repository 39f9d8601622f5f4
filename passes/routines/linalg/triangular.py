"""Triangular systems on a CPU, by substitution: SciPy's, and NumPy's `solve` with a Cholesky factor."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.types import F32, F64
from jitcore.ir.values import ZERO, Value
from jitcore.passes.routines.linalg.problems import Problem, has_known_shapes

_MOST_WORK = 1 << 14  # multiplications, for several right sides. Beyond it, the library's blocking pays for its call.


def is_substituted(op: Op) -> bool:
    """Whether the op is one of SciPy's solves that `substitute` takes."""
    arrays = [x.array for x in ops.Routine.arrays(op) if x.array.rank]
    is_one_real_system = all(x.element in (F32, F64) and x.rank <= 2 for x in arrays)
    return op.attrs["name"] in ("solve_triangular", "cho_solve") and is_one_real_system and has_known_shapes(op)


def substitute(p: Problem, *, is_upper: bool) -> Sequence[Value]:
    b, low, n = p.b, p.low, p.rows
    sweeps = [is_upper, not is_upper] if p.name == "cho_solve" else [bool(p.attrs.get("transposed"))]

    def own() -> Sequence[Value]:
        x = p.copied(p.right_entry, n, p.sides)
        for is_transposed in sweeps:
            step = functools.partial(_eliminate, p, x, is_upper != is_transposed, is_transposed)
            b.serial_nest([p.sides, n], step)
        # LAPACK spreads a NaN in its own way. A zero on the diagonal shows here too.
        conditions = [p.everywhere(x.array.shape, lambda *index: low.load(x, *index).isfinite())]
        if p.attrs.get("finite"):
            shape = p.matrix.array.shape
            by_rows = p.matrix.array.order[-1] == 1
            conditions.append(p.everywhere(shape, lambda i, j: p.entry(*((i, j) if by_rows else (j, i))).isfinite()))
        return low.either(b.all(conditions), lambda: p.results(p.solution(x)))

    is_small = b.apply("logical_or", b.apply("equal", p.sides, 1), b.apply("less", n * n * p.sides, _MOST_WORK))
    return low.either(b.all([p.is_well_formed(), is_small]), own)


def _eliminate(p: Problem, x: Value, is_upper: bool, is_transposed: bool, side: Value, k: Value) -> None:
    """Finds one unknown. It walks the matrix in the order of memory: along row i, or down column i."""
    b, low, n = p.b, p.low, p.rows
    i = n - 1 - k if is_upper else k
    before, after = (ZERO, i), (i + 1, n)
    known, unknown = (after, before) if is_upper else (before, after)
    entry = (lambda row, column: p.entry(column, row)) if is_transposed else p.entry
    pivot = p.number(1) if p.attrs.get("unit") else entry(i, i)
    if (p.matrix.array.order[-1] == 1) != is_transposed:
        (total,) = b.forall(*known, lambda j: [(entry(i, j) * low.load(x, j, side)).value], ["add"])
        low.store((low.load(x, i, side) - total) / pivot, x, i, side)
    else:
        low.store(found := low.load(x, i, side) / pivot, x, i, side)
        b.forall(*unknown, lambda j: low.store(low.load(x, j, side) - entry(j, i) * found, x, j, side))
