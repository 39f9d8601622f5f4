"""The QR factors of a stack of small matrices on a GPU. cuBLAS finds the reflectors, but cannot apply them."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir.values import Value, dense
from jitcore.passes.routines.linalg.problems import Elements, Problem, conjugate


class Reflectors:
    """As in LAPACK, each is `1 - scale * v * v.H`, where `v` is a one and then what lies below the diagonal."""

    def __init__(self, p: Problem, entry: Elements, rows: Value, columns: Value) -> None:
        self.p, self.rows, self.count = p, rows, p.b.apply("minimum", rows, columns)
        self.vectors, self.scales = p.copied(entry, rows, columns), p.b.alloc(p.by_columns(p.element, self.count))
        p.lapack("geqrf_batched", [self.vectors, self.scales], [rows, columns])
        self.triangle = p.triangle(p.of(self.vectors), upper=True)

    def times(self, source: Elements, columns: Value) -> Value:
        """Q times a matrix, with a thread for each column."""
        p, b, low = self.p, self.p.b, self.p.low
        x = b.map(dense(p.element, [*p.stack, self.rows, columns]), lambda *at: source(*at).value)

        def reflect(at: Sequence[Value], j: Value, k: Value) -> None:
            def add(i: Value, total: Value) -> list[Value]:
                return [(conjugate(low.load(self.vectors, *at, i, k)) * low.load(x, *at, i, j) + total).value]

            def subtract(i: Value) -> None:
                low.store(low.load(x, *at, i, j) - low.load(self.vectors, *at, i, k) * share, x, *at, i, j)

            first = low.load(x, *at, k, j)
            share = low.load(self.scales, *at, k) * b.serial(k + 1, self.rows, add, [first.value])[0]
            low.store(first - share, x, *at, k, j)
            b.serial(k + 1, self.rows, subtract)

        def column(*at: Value) -> None:
            b.serial(0, self.count, lambda step: reflect(at[:-1], at[-1], self.count - 1 - step))

        b.nest([*p.stack, columns], column)
        return x
