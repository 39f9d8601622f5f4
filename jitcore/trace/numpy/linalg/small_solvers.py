"""`solve`, `inv`, `det`, `slogdet` and `cholesky` of small real matrices in a loop or a stack, without branches.

A matrix that is nearly singular, or that holds extreme or very unlike numbers, is done again by NumPy. So every error,
and every result that rounding would decide, is NumPy's own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jitcore.ir.types import BOOL, F32, F64
from jitcore.ir.values import Value, const, product, static
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Operand, Traced
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.library_calls import library
from jitcore.trace.numpy.reductions import reductions

_MAX_WORK = 256  # rows times rows times columns: 6 rows with one right side, or 5 for an inverse
_FEWEST = 16  # matrices in a stack, outside a loop
_REGULAR = 1e-5  # the least determinant, once each row is scaled to a largest magnitude of 1
_UNEVEN = 1e5  # between the magnitudes of rows: pivots are chosen without regard to those
_POSITIVE = 1e-3  # the least part of a diagonal element that is left when its root is taken
_EXTREME = 1e30  # no product of six numbers between this and its reciprocal overflows

_SlogdetResult = type(np.linalg.slogdet(np.ones((0, 0))))
Rows = list[list[Value]]


class Outcome(NamedTuple):
    elements: Sequence[Value]  # of the result, in C order
    is_regular: Value


class _Elimination(NamedTuple):
    solution: Outcome
    determinant: Outcome


def _eliminate(matrix: Rows, right: Rows) -> _Elimination:
    """With partial pivoting, as in LAPACK."""
    b, n = builder(), len(matrix)
    rows, scales = [[*left, *rest] for left, rest in zip(matrix, right, strict=True)], list(map(largest, matrix))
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
    floor = b.apply("divide", largest(scales), _UNEVEN)
    conditions += [b.all([is_moderate(x), b.apply("greater", x, floor)]) for x in scales]
    conditions += [b.apply("isfinite", x) for x in solution[0]]  # any NaN or infinity has reached the first row
    is_regular = b.all(conditions)
    return _Elimination(Outcome([x for row in solution for x in row], is_regular), Outcome([determinant], is_regular))


def _factorize(matrix: Rows) -> Outcome:
    """Cholesky's lower factor. Only the lower triangle is read."""
    b, n = builder(), len(matrix)
    rows, conditions = [row[: i + 1] for i, row in enumerate(matrix)], []
    for k in range(n):
        is_positive = b.apply("greater", rows[k][k], b.apply("multiply", matrix[k][k], _POSITIVE))
        conditions += [is_positive, is_moderate(matrix[k][k])]
        rows[k][k] = b.apply("sqrt", rows[k][k])
        for i in range(k + 1, n):
            rows[i][k] = b.apply("divide", rows[i][k], rows[k][k])
            rows[i][k + 1 :] = _less_multiple(rows[i][k + 1 :], rows[i][k], [row[k] for row in rows[k + 1 : i + 1]])
    return Outcome([row[j] if j < len(row) else const(0, F64) for row in rows for j in range(n)], b.all(conditions))


def is_moderate(x: Value) -> Value:
    b = builder()
    return b.all([b.apply("greater", x, 1 / _EXTREME), b.apply("less", x, _EXTREME)])


def largest(row: Sequence[Value]) -> Value:
    b = builder()
    return functools.reduce(functools.partial(b.apply, "maximum"), (b.apply("absolute", x) for x in row))


def _less_multiple(row: Sequence[Value], factor: Value, other: Sequence[Value]) -> list[Value]:
    b = builder()
    return [b.apply("subtract", x, b.apply("multiply", factor, y)) for x, y in zip(row, other, strict=True)]


class Systems:
    """The matrices of `a`, each with `columns` right sides."""

    def __init__(self, a: Traced, columns: int, *others: Array) -> None:
        self.a = arrays.asarray(a)
        self.operands = [self.a, *others]
        self.stack, self.n = list(self.a.extents[:-2]), _side(self.a)
        count = static(product(self.stack))
        is_repeated = current().loop_depth > 0 or count is None or count >= _FEWEST
        is_small = self.n**2 * (self.n + columns) <= _MAX_WORK
        is_real = all(x.dtype.kind in "iuf" and x.dtype != np.float16 for x in self.operands)
        is_ordered = len(self.stack) < 2 or all(list(x.type.order) == sorted(x.type.order) for x in self.operands)
        if not (is_repeated and is_small and is_real and is_ordered):
            raise Unsupported("linear algebra on these matrices")
        self.type = F32 if all(x.dtype == np.float32 for x in self.operands) else F64

    def run(self, by_numpy: Callable[..., Traced], shape: Sequence[int], compute: Callable[..., Outcome]) -> Operand:
        """`compute` takes one matrix and its index in the stack, and gives a result of this shape."""
        b, n = builder(), self.n
        result = arrays.allocate(self.type.dtype, [*self.stack, *map(const, shape)])
        is_doubtful = arrays.allocate(BOOL.dtype, self.stack)

        def one(*at: Value) -> None:
            matrix = [[b.cast(arrays.load(self.a, [*at, i, j]), F64) for j in range(n)] for i in range(n)]
            done = compute(matrix, *at)
            for index, element in zip(np.ndindex(*shape), done.elements, strict=True):
                b.store(b.cast(element, self.type), result.value, [*at, *index])
            b.store(b.apply("logical_not", done.is_regular), is_doubtful.value, at)

        def redo() -> None:
            if not self.stack:
                arrays.assign(result, by_numpy(*self.operands))
                return
            chosen = [abstract.get_item(x, is_doubtful) if x.ndim > 1 else x for x in self.operands]
            abstract.set_item(result, is_doubtful, by_numpy(*chosen))

        b.serial_nest(self.stack, one)
        flow.branch(abstract.truth(reductions.reduce_ufunc(np.logical_or, is_doubtful, None)), redo, lambda: None)
        return result if result.ndim else arrays.only_element(result)


def in_library(function: Callable[..., object], **keywords: Traced) -> Callable[..., Traced]:
    return lambda *args: library.call(function, args, keywords)


def _side(a: Array) -> int:
    sides = {static(n) for n in a.extents[-2:]}
    if a.ndim < 2 or len(sides) > 1 or not (n := sides.pop()):
        raise Unsupported("linear algebra on anything but square matrices of a known size")
    return n


@implements(np.linalg.det)
def _det(a: Traced) -> Operand:
    return Systems(a, 0).run(
        in_library(np.linalg.det), (), lambda matrix, *at: _eliminate(matrix, [[]] * len(matrix)).determinant
    )


@implements(np.linalg.slogdet)
def _slogdet(a: Traced) -> Traced:
    def logarithm(matrix: Rows, *at: Value) -> Outcome:
        (x,), is_regular = _eliminate(matrix, [[]] * len(matrix)).determinant
        return Outcome([builder().apply("sign", x), builder().apply("log", builder().apply("absolute", x))], is_regular)

    def by_numpy(x: Traced) -> Traced:
        return abstract.call(np.stack, [list(iteration.unpack(library.call(np.linalg.slogdet, [x], {}))), -1], {})

    systems = Systems(a, 0)
    both = arrays.asarray(systems.run(by_numpy, (2,), logarithm))
    parts = (arrays.result(both.dtype, systems.stack, lambda *at, k=k: arrays.load(both, [*at, k])) for k in range(2))
    return tuple.__new__(_SlogdetResult, parts)


@implements(np.linalg.cholesky)
def _cholesky(a: Traced, /) -> Operand:
    systems = Systems(a, 0)
    return systems.run(in_library(np.linalg.cholesky), (systems.n, systems.n), lambda matrix, *at: _factorize(matrix))


@implements(np.linalg.inv)
def _inv(a: Traced) -> Operand:
    n = _side(a := arrays.asarray(a))
    identity: Rows = [[const(i == j, F64) for j in range(n)] for i in range(n)]
    return Systems(a, n).run(
        in_library(np.linalg.inv), (n, n), lambda matrix, *at: _eliminate(matrix, identity).solution
    )


@implements(np.linalg.solve)
def _solve(a: Traced, b: Traced) -> Operand:
    matrices, sides = arrays.asarray(a), arrays.asarray(b)
    n, is_vector = _side(matrices), sides.ndim == 1
    given, wanted = (sides.extents, [const(n)]) if is_vector else (sides.extents[:-1], matrices.extents[:-1])
    if list(given) != list(wanted):
        raise Unsupported("right sides that broadcast")
    columns = 1 if is_vector else static(sides.extents[-1]) or _MAX_WORK

    def solution(matrix: Rows, *at: Value) -> Outcome:
        def load(i: int, j: int) -> Value:
            return builder().cast(arrays.load(sides, [i] if is_vector else [*at, i, j]), F64)

        return _eliminate(matrix, [[load(i, j) for j in range(columns)] for i in range(n)]).solution

    return Systems(matrices, columns, sides).run(
        in_library(np.linalg.solve), (n,) if is_vector else (n, columns), solution
    )
