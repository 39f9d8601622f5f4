"""Transposes a read at a linear index: a broadcast into a sum, and a slice into a shifted slice."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from jitcore.autodiff import statements
from jitcore.autodiff.reverse.adjoints import Adjoint
from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.values import ONE, TRUE, ZERO, Value, Var, const

_MARGIN = 8  # with half of a longer axis, how much of one a read may skip and still count as covering it


@dataclass
class Read:
    """An array of this shape is read at `index`, for each point of a box. Other variables in `index` are fixed."""

    b: Builder
    shape: Sequence[Value]
    index: Sequence[Value]
    box: dict[Var, Value]  # each counter's extent, outermost first
    conditional: bool = False  # at some points nothing is read, and the index may be out of range

    def __post_init__(self) -> None:
        self.fixed: dict[Var, Value] = {counter: ZERO for counter, extent in self.box.items() if extent == ONE}
        self.index = [i.substitute(self.fixed) for i in self.index]
        self.moving = [[counter for counter in self.box if counter in i.variables()] for i in self.index]
        self.pivots = self._pivots()

    def is_transposable(self) -> bool:
        return self.pivots is not None or (not self.conditional and self._is_injective())

    def _slope(self, axis: int, counter: Var) -> Value | None:
        parts = self.index[axis].split(counter)
        return parts[0] if parts and self.box.keys().isdisjoint(parts[0].variables()) else None

    def _pivots(self) -> dict[int, Var] | None:
        """For a read of most of the array: for each axis, a counter that can be solved for."""
        pivots = {}
        for axis, n in enumerate(self.shape):
            if n == ONE and self.index[axis] == ZERO:
                continue
            candidates = (
                counter
                for counter in self.moving[axis]
                if self._slope(axis, counter) in (ONE, -ONE)
                and sum(counter in others for others in self.moving) == 1
                and self.b.facts.at_most(n, self.box[counter] * 2 + _MARGIN)
            )
            if (pivot := next(candidates, None)) is None:
                return None
            pivots[axis] = pivot
        return pivots

    def _is_injective(self) -> bool:
        """Whether the counters that move the index never lead to one element twice."""
        for axis, counters in enumerate(self.moving):
            slope = self._slope(axis, counters[0]) if len(counters) == 1 else None
            if counters and not (slope and (self.b.facts.at_most(ONE, slope) or self.b.facts.at_most(slope, -ONE))):
                return False
        return True

    def transpose(self, adjoint: Adjoint, element: statements.Element) -> None:
        """Add `element(*point)` to the adjoint of whatever is read at each point."""
        if self.pivots is None:
            self._update_part(adjoint, element)
        else:
            adjoint.terms.append(self._gather(self.pivots, adjoint, element))

    def _gather(self, pivots: dict[int, Var], adjoint: Adjoint, element: statements.Element) -> Value:
        """Each element of the adjoint sums over the points that read it."""
        b, type = self.b, adjoint.type.element
        summed = [counter for counter in self.box if counter not in pivots.values() and counter not in self.fixed]

        def term(at: Sequence[Value], others: Sequence[Value]) -> Value:
            point, conditions = self.fixed | dict(zip(summed, others, strict=True)), []
            for axis, pivot in pivots.items():
                rest = self.index[axis].substitute(point | {pivot: ZERO})
                point[pivot] = (at[axis] - rest) * (self._slope(axis, pivot) or ONE)
                conditions.append(b.pure(ops.WITHIN, point[pivot], self.box[pivot]))
            return provided([c for c in conditions if c != TRUE], [point[counter] for counter in self.box])

        def provided(conditions: Sequence[Value], point: Sequence[Value]) -> Value:
            if not conditions:
                return element(*point)
            likely = b.pure(ops.LIKELY, conditions[0])
            return b.branch(likely, lambda: [provided(conditions[1:], point)], lambda: [const(0, type)])[0]

        extents = [self.box[counter] for counter in summed]
        return b.map(adjoint.type, lambda *at: statements.sum_over(b, type, extents, lambda *others: term(at, others)))

    def _update_part(self, adjoint: Adjoint, element: statements.Element) -> None:
        """A row or a strided slice is updated in place, at a cost that does not depend on the rest of the array."""
        b, memory = self.b, adjoint.in_memory()
        kept = [counter for counter in self.box if any(counter in counters for counters in self.moving)]
        summed = [counter for counter in self.box if counter not in kept and counter not in self.fixed]

        def item(*outer: Value) -> list[Value]:
            known = self.fixed | dict(zip(kept, outer, strict=True))

            def term(*inner: Value) -> Value:
                point = known | dict(zip(summed, inner, strict=True))
                return element(*(point[counter] for counter in self.box))

            gain = statements.sum_over(b, adjoint.type.element, [self.box[counter] for counter in summed], term)
            at = [i.substitute(known) for i in self.index]
            return [b.apply("add", b.load(memory, at), gain), *at]

        statements.scatter(b, memory, [self.box[counter] for counter in kept], item)

    def scatter_add(self, adjoint: Adjoint, element: statements.Element) -> None:
        """As `transpose`, one point after another, which is right for any index."""

        def update(*point: Value) -> None:
            known = dict(zip(self.box, point, strict=True))
            adjoint.add_at([i.substitute(known) for i in self.index], element(*point))

        adjoint.in_memory()
        self.b.serial_nest(list(self.box.values()), update)
