"""`eigvalsh` of small real matrices in a loop or a stack, by Jacobi's rotations.

`eigh` stays with LAPACK, since no other method picks the same signs for its vectors.
"""

from __future__ import annotations

import functools
import itertools

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.values import ZERO, Value
from jitcore.trace.core.context import builder
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Operand, Traced
from jitcore.trace.numpy.core.options import as_choice
from jitcore.trace.numpy.linalg.small_solvers import Outcome, Rows, Systems, in_library, is_moderate, largest
from jitcore.utils.sorting_networks import comparisons

_MOST_ROWS = 4
_MOST_SWEEPS = 12  # convergence is quadratic, and seldom takes five
_NEGLIGIBLE = 2.0**-56  # beside the largest element

Triangle = dict[tuple[int, int], Term]  # on and below the diagonal


@implements(np.linalg.eigvalsh)
def _eigvalsh(a: Traced, UPLO: Traced = "L") -> Operand:
    systems, triangle = Systems(a, 0), as_choice(UPLO, "UPLO", ("L", "U"))
    if systems.n > _MOST_ROWS:
        raise Unsupported("the eigenvalues of so large a matrix")

    def compute(matrix: Rows, *at: Value) -> Outcome:
        return _diagonalize(matrix if triangle == "L" else [*map(list, zip(*matrix, strict=True))])

    return systems.run(in_library(np.linalg.eigvalsh, UPLO=triangle), (systems.n,), compute)


def _diagonalize(matrix: Rows) -> Outcome:
    b, n = builder(), len(matrix)
    places = [(i, j) for i in range(n) for j in range(i + 1)]
    size = largest([matrix[i][j] for i, j in places])

    def sweep(count: Value, *elements: Value) -> list[Value]:
        a = {place: Term(b, x) for place, x in zip(places, elements, strict=True)}
        for p, q in itertools.combinations(range(n), 2):
            _rotate(a, n, p, q)
        rest = [x.absolute() > Term(b, size) * _NEGLIGIBLE for (i, j), x in a.items() if i != j]
        again = functools.reduce(Term.__or__, rest, Term(b, count) < 0) & (Term(b, count) < _MOST_SWEEPS)
        return [count + 1, *(x.value for x in a.values()), again.value]

    sweeps, *elements = b.loop([ZERO, *(matrix[i][j] for i, j in places)], sweep)
    values = [Term(b, x) for (i, j), x in zip(places, elements, strict=True) if i == j]
    for i, j in comparisons(n):
        values[i], values[j] = values[i].minimum(values[j]), values[i].maximum(values[j])
    return Outcome([x.value for x in values], b.all([is_moderate(size), b.apply("less_equal", sweeps, _MOST_SWEEPS)]))


def _rotate(a: Triangle, n: int, p: int, q: int) -> None:
    """By the smaller of the angles that make the element at (q, p) zero."""
    off, half_gap = a[q, p], (a[q, q] - a[p, p]) * 0.5
    divisor = half_gap + (half_gap * half_gap + off * off).sqrt().copysign(half_gap)
    tangent = divisor.equal(0).select(0, off / divisor)
    cosine = (tangent * tangent + 1).sqrt().reciprocal()
    sine = tangent * cosine
    a[p, p], a[q, q], a[q, p] = a[p, p] - tangent * off, a[q, q] + tangent * off, off.like(0)
    for k in set(range(n)) - {p, q}:
        first, second = (max(k, p), min(k, p)), (max(k, q), min(k, q))
        a[first], a[second] = cosine * a[first] - sine * a[second], sine * a[first] + cosine * a[second]
