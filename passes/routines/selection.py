"""A few ranks of one long array, after Floyd and Rivest: a sample brackets each, and only those parts are sorted."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.terms import Term
from jitcore.ir.types import I64, scalar_type
from jitcore.ir.values import ZERO, Value, const
from jitcore.passes.routines.lowering import Lowering, ordered_key
from jitcore.passes.routines.numpy_sorts import in_order, sort_by_numpy

SHORTEST = 1 << 12

_CHUNK = 1 << 13
_DEVIATIONS = 4  # of a rank in the sample. A bracket misses about once in 15,000 times, and NumPy then sorts all.

Bracket = tuple[Term, Term]  # the least and the greatest key


def select(low: Lowering, n: int, spans: Sequence[tuple[int, int]]) -> Sequence[Value]:
    """The result holds only the ranks in the spans."""
    (x,) = low.arrays
    (rises,) = low.b.forall(1, const(n), lambda i: [(low.load(x, i - 1) <= low.load(x, i)).value], ["logical_and"])
    return low.either(
        rises, lambda: _placed(low, x, spans, [low.term(0)] * len(spans)), lambda: _by_sample(low, n, spans)
    )


def _placed(low: Lowering, ordered: Value, spans: Sequence[tuple[int, int]], skipped: Sequence[Term]) -> list[Value]:
    """Before each span, so many elements are missing from the ordered ones."""
    result = low.b.alloc(low.result_type())
    for (start, stop), offset in zip(spans, skipped, strict=True):
        low.b.forall(start, const(stop), lambda k, by=offset: low.store(low.load(ordered, low.term(k) - by), result, k))
    return [result]


def _by_sample(low: Lowering, n: int, spans: Sequence[tuple[int, int]]) -> Sequence[Value]:
    b, (x,) = low.b, low.arrays
    size = round(n ** (2 / 3))
    gap = n // size

    def sampled(k: Value) -> Value:
        """One from each stretch, at a place that no period in the data follows."""
        return b.load(x, [k * gap + ((low.term(k) * 40503 & 65535) * gap).right_shift(16).value])

    sample = in_order(low, const(size), sampled)

    def pivot(rank: int, side: int) -> Term:
        share = rank / n
        at = round(share * size + side * (_DEVIATIONS * math.sqrt(size * share * (1 - share)) + _DEVIATIONS**2))
        key = ordered_key(low.load(sample, min(max(at, 0), size - 1)))
        limit = 2 ** (8 * key.type.dtype.itemsize - 1)
        return key if 0 <= at < size else key.like(limit - 1 if side > 0 else -limit)

    brackets = [(pivot(start, -1), pivot(stop, 1)) for start, stop in spans]
    (inside,) = b.forall(0, const(size), lambda k: [_is_inside(low.load(sample, k), brackets).cast(I64).value], ["add"])
    is_narrow = b.apply("less", inside, size * 3 // 4)
    return low.either(is_narrow, lambda: _from_brackets(low, n, spans, brackets), lambda: sort_by_numpy(low))


def _is_inside(x: Term, brackets: Sequence[Bracket]) -> Term:
    key = ordered_key(x)
    return functools.reduce(Term.__or__, ((key >= least) & (key <= most) for least, most in brackets))


def _from_brackets(
    low: Lowering, n: int, spans: Sequence[tuple[int, int]], brackets: Sequence[Bracket]
) -> Sequence[Value]:
    b, (x,) = low.b, low.arrays
    kept = _between(low, n, brackets)
    b.emit(ops.SORT_IN_PLACE, [kept], stable=False)
    # An element's rank is its place among those kept, plus the number of smaller ones that were not.
    skipped = [total - among for total, among in zip(*(_below(low, y, brackets) for y in (x, kept)), strict=True)]

    def is_found(rank: int, offset: Term, bracket: Bracket) -> Value:
        def holds() -> list[Value]:
            return [_is_inside(low.load(kept, rank - offset), [bracket]).value]

        inside = b.pure(ops.WITHIN, (rank - offset).value, kept.array.shape[0])
        return b.branch(inside, holds, lambda: [inside])[0]

    ends = [(k, by, bracket) for (i, j), by, bracket in zip(spans, skipped, brackets, strict=True) for k in {i, j - 1}]
    are_found = b.all([is_found(*end) for end in ends])
    return low.either(are_found, lambda: _placed(low, kept, spans, skipped), lambda: sort_by_numpy(low))


def _below(low: Lowering, x: Value, brackets: Sequence[Bracket]) -> list[Term]:
    def smaller(i: Value) -> list[Value]:
        key = ordered_key(low.load(x, i))
        return [(key < least).cast(I64).value for least, _ in brackets]

    return [*map(low.term, low.b.forall(0, x.array.shape[0], smaller, ["add"] * len(brackets)))]


def _between(low: Lowering, n: int, brackets: Sequence[Bracket]) -> Value:
    """The elements within any bracket."""
    b, (x,), chunks = low.b, low.arrays, const(-(-n // _CHUNK))
    found, counts, starts = low.alloc(x.array.element, chunks, _CHUNK), low.alloc(I64, chunks), low.alloc(I64, chunks)

    def sift(chunk: Value) -> None:
        first, is_wanted = chunk * _CHUNK, low.alloc(scalar_type("uint8"), _CHUNK)
        length = b.apply("minimum", n - first, _CHUNK)

        def test(i: Value) -> None:
            inside = _is_inside(low.load(x, first + i), brackets)
            low.store(inside.cast(is_wanted.array.element), is_wanted, i)

        def keep(i: Value, count: Value) -> list[Value]:
            """Each is stored, and kept only if it is wanted: there is no branch to mispredict."""
            low.store(low.load(x, first + i), found, chunk, count)
            return [(low.load(is_wanted, i).cast(I64) + count).value]

        b.forall(0, length, test)
        low.store(b.serial(0, length, keep, [ZERO])[0], counts, chunk)

    def place(chunk: Value, total: Value) -> list[Value]:
        low.store(total, starts, chunk)
        return [(low.load(counts, chunk) + total).value]

    def gather(chunk: Value) -> None:
        start = b.load(starts, [chunk])
        b.forall(0, b.load(counts, [chunk]), lambda i: low.store(low.load(found, chunk, i), kept, start + i))

    b.forall(0, chunks, sift)
    total = b.clamp(b.serial(0, chunks, place, [ZERO])[0], 0, n)
    kept = low.alloc(x.array.element, total)
    b.forall(0, chunks, gather)
    return kept
