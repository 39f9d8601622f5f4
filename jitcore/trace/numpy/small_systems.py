"""`solve`, `inv` and `det` of small real matrices in a loop or a stack, as Gaussian elimination without branches.

A matrix that is nearly singular, or that holds extreme numbers, is done again by NumPy. So every error, and every
result that rounding would decide, is NumPy's own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitcore.ir.types import BOOL, F32, F64
from jitcore.ir.values import Value, const, product, static
from jitcore.trace import flow, operators
from jitcore.trace.context import builder, current
from jitcore.trace.numpy import arrays, library, reductions
from jitcore.trace.registry import implements
from jitcore.trace.signals import Unsupported
from jitcore.trace.values import Array, Traced, value_of

_MAX_WORK = 256  # rows times rows times columns: 6 rows with one right side, or 5 for an inverse
_FEWEST = 16  # matrices in a stack, outside a loop
_REGULAR = 1e-5  # the least determinant, once each row is scaled to a largest magnitude of 1
_EXTREME = 1e30  # no product of six numbers between this and its reciprocal overflows

Rows = list[list[Value]]


class _Elimination(NamedTuple):
    solution: Rows
    determinant: Value
    is_regular: Value


def _eliminate(matrix: Rows, right: Rows) -> _Elimination:
    """With partial pivoting, as in LAPACK."""
    b, n = builder(), len(matrix)
    rows, scales = [[*left, *rest] for left, rest in zip(matrix, right, strict=True)], list(map(_largest, matrix))
    determinant: Value = const(1, F64)
    for k in range(n):
        for i in range(k + 1, n):
            swaps = b.apply("greater", b.apply("absolute", rows[i][k]), b.apply("absolute", rows[k][k]))
            pairs = list(zip(rows[k][k:], rows[i][k:], strict=True))
            rows[k][k:], rows[i][k:] = [b.select(swaps, y, x) for x, y in pairs], [b.select(swaps, *xy) for xy in pairs]
            determinant = b.select(swaps, b.apply("negative", determinant), determinant)
        determinant = b.apply("multiply", determinant, rows[k][k])
        for i in range(k + 1, n):
            factor = b.apply("divide", rows[i][k], rows[k][k])
            rows[i][k + 1 :] = _less_multiple(rows[i][k + 1 :], factor, rows[k][k + 1 :])
    for k in reversed(range(n)):
        rows[k][n:] = [b.apply("divide", x, rows[k][k]) for x in rows[k][n:]]
        for i in range(k):
            rows[i][n:] = _less_multiple(rows[i][n:], rows[i][k], rows[k][n:])
    solution = [row[n:] for row in rows]
    least = b.apply("multiply", functools.reduce(functools.partial(b.apply, "multiply"), scales), _REGULAR)
    conditions = [b.apply("greater", b.apply("absolute", determinant), least)]
    conditions += [b.all([b.apply("greater", x, 1 / _EXTREME), b.apply("less", x, _EXTREME)]) for x in scales]
    conditions += [b.apply("isfinite", x) for x in solution[0]]  # any NaN or infinity has reached the first row
    return _Elimination(solution, determinant, b.all(conditions))


def _largest(row: Sequence[Value]) -> Value:
    b = builder()
    return functools.reduce(functools.partial(b.apply, "maximum"), (b.apply("absolute", x) for x in row))


def _less_multiple(row: Sequence[Value], factor: Value, other: Sequence[Value]) -> list[Value]:
    b = builder()
    return [b.apply("subtract", x, b.apply("multiply", factor, y)) for x, y in zip(row, other, strict=True)]


class _Systems:
    """The matrices of `a`, each with `columns` right sides."""

    def __init__(self, a: Traced, columns: int, *others: Array) -> None:
        self.a = arrays.asarray(a)
        self.operands = [self.a, *others]
        self.stack, self.n = list(self.a.extents[:-2]), _side(self.a)
        count = static(product(self.stack))
        is_repeated = current().region_depth > 0 or count is None or count >= _FEWEST
        is_small = self.n**2 * (self.n + columns) <= _MAX_WORK
        is_real = all(x.dtype.kind in "iuf" and x.dtype != np.float16 for x in self.operands)
        is_ordered = len(self.stack) < 2 or all(list(x.type.order) == sorted(x.type.order) for x in self.operands)
        if not (is_repeated and is_small and is_real and is_ordered):
            raise Unsupported("linear algebra on these matrices")
        self.type = F32 if all(x.dtype == np.float32 for x in self.operands) else F64

    def run(
        self,
        function: Callable[..., Any],
        shape: Sequence[int],
        right: Callable[[Sequence[Value], int], list[Value]],
        pick: Callable[..., Value],
    ) -> Traced:
        """`right` gives a row of the right sides at an index in the stack. `pick` gives an element of one result."""
        b, n = builder(), self.n
        result = arrays.allocate(self.type.dtype, [*self.stack, *map(const, shape)])
        is_doubtful = arrays.allocate(BOOL.dtype, self.stack)

        def one(*at: Value) -> None:
            matrix = [[b.cast(arrays.load(self.a, [*at, i, j]), F64) for j in range(n)] for i in range(n)]
            done = _eliminate(matrix, [right(at, i) for i in range(n)])
            for index in np.ndindex(*shape):
                b.store(b.cast(pick(done, *index), self.type), result.value, [*at, *index])
            b.store(b.apply("logical_not", done.is_regular), is_doubtful.value, at)

        def redo() -> None:
            if not self.stack:
                arrays.assign(result, library.call(function, self.operands, {}))
                return
            chosen = [operators.get_item(x, is_doubtful) if x.ndim > 1 else x for x in self.operands]
            operators.set_item(result, is_doubtful, library.call(function, chosen, {}))

        b.serial_nest(self.stack, one)
        flow.branch(value_of(reductions.reduce_ufunc(np.logical_or, is_doubtful, None)), redo, lambda: None)
        return result if result.ndim else arrays.only_element(result)


def _side(a: Array) -> int:
    sides = {static(n) for n in a.extents[-2:]}
    if a.ndim < 2 or len(sides) > 1 or not (n := sides.pop()):
        raise Unsupported("linear algebra on anything but square matrices of a known size")
    return n


@implements(np.linalg.det)
def _det(a: Traced) -> Traced:
    return _Systems(a, 0).run(np.linalg.det, (), lambda at, i: [], lambda done: done.determinant)


@implements(np.linalg.inv)
def _inv(a: Traced) -> Traced:
    n = _side(a := arrays.asarray(a))

    def identity(at: Sequence[Value], i: int) -> list[Value]:
        return [const(i == j, F64) for j in range(n)]

    return _Systems(a, n).run(np.linalg.inv, (n, n), identity, lambda done, i, j: done.solution[i][j])


@implements(np.linalg.solve)
def _solve(a: Traced, b: Traced) -> Traced:
    matrices, sides = arrays.asarray(a), arrays.asarray(b)
    n, is_vector = _side(matrices), sides.ndim == 1
    given, wanted = (sides.extents, [const(n)]) if is_vector else (sides.extents[:-1], matrices.extents[:-1])
    if list(given) != list(wanted):
        raise Unsupported("right sides that broadcast")
    columns = 1 if is_vector else static(sides.extents[-1]) or _MAX_WORK

    def right(at: Sequence[Value], i: int) -> list[Value]:
        indices = [[const(i)]] if is_vector else [[*at, const(i), const(j)] for j in range(columns)]
        return [builder().cast(arrays.load(sides, index), F64) for index in indices]

    systems, shape = _Systems(matrices, columns, sides), (n,) if is_vector else (n, columns)
    return systems.run(np.linalg.solve, shape, right, lambda done, i, j=0: done.solution[i][j])
