"""`reorder`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from jitcore.ir import combiners, ops
from jitcore.ir.graph import Op
from jitcore.ir.ops import Access
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value, Var, static
from jitcore.passes.analysis.dependence import (
    THROUGH_MEMORY,
    conflicts_among,
    crosses_iterations,
    disjoint,
    shared_accesses,
    written_by,
)
from jitcore.passes.analysis.loops import counter, defined_in, is_free_of
from jitcore.passes.schedule.names import name_of
from jitcore.passes.schedule.perfect_nest import PerfectNest
from jitcore.passes.schedule.transform import Edit, Illegal, Scope, Transform, require_same_error

_MAX_DEPTH = 8  # of a nest with a serial loop: the test tries three directions for each loop

Direction = dict[Op, int]  # for each loop, the sign of the distance from one iteration to another


class Reorder(Transform):
    """The loops take each other's places, outermost first. Others that lie between them stay where they are."""

    usage = "reorder LOOP LOOP..."

    def __init__(self, scope: Scope, *loops: Op) -> None:
        nest = max(([*scope.around(loop), loop] for loop in loops), key=len)
        if len(set(loops)) < len(loops) or not set(loops) <= set(nest):
            raise Illegal("the loops must be different, and one inside another")
        nest = nest[min(map(nest.index, loops)) :]
        if any(loop.kind is ops.LOOP for loop in nest):
            raise Illegal("there is a `while` loop between them")
        self.nest, moved = PerfectNest(nest, scope.aliases), iter(loops)
        self.order = [next(moved) if loop in loops else loop for loop in nest]
        for depth, loop in enumerate(self.order):
            self.nest.require_bounds_known(loop, self.order[:depth])
        _require_any_order_of_results(nest[0], scope)
        self.serial = self.carriers(scope) if any(loop.kind is ops.FOR for loop in nest) else set()
        self.hoists_from = name_of(self.order[-1])

    def carriers(self, scope: Scope) -> set[Op]:
        """The loops that must run in order afterwards. Every dependence must still point forwards."""
        scope.require_exact_indices()
        nest, found = self.nest.loops, set()
        if len(nest) > _MAX_DEPTH:
            raise Illegal("the nest is too deep to analyse")
        for direction in _directions(nest, scope):
            before, after = (next((x for x in order if direction[x]), None) for order in (nest, self.order))
            if before and after and before.kind is ops.FOR:  # a `forall` is known to carry nothing
                if direction[before] != direction[after]:
                    raise Illegal(f"an iteration of {name_of(before)} would overtake one whose elements it may touch")
                found.add(after)
        return found

    def rewrite(self) -> dict[Op, Edit]:
        return {self.nest.loops[0]: lambda r: self.build(r, self.order)}

    def build(self, r: Rewriter, loops: Sequence[Op]) -> Sequence[Value]:
        if not loops:
            return self.nest.body(r)
        b, loop = r.b, loops[0]

        def body(i: Value) -> Sequence[Value]:
            r.mapping[counter(loop)] = i
            return self.build(r, loops[1:])

        start, stop = self.nest.bounds(r, loop)
        if loop in self.serial:
            results = b.serial(start, stop, body)
            b.region.ops[-1].attrs["serial"] = THROUGH_MEMORY
        else:
            results = b.forall(start, stop, body, loop.attrs.get("combine", ()))
        b.region.ops[-1].attrs["loop"] = name_of(loop)
        b.region.ops[-1].loc = loop.loc
        return results


def _require_any_order_of_results(nest: Op, scope: Scope) -> None:
    require_same_error(nest)
    inner = list(nest.walk())
    if ops.needs_calling_thread(nest):
        raise Illegal("it calls a library")
    if any(op.kind is ops.CHECK for op in inner) and any(map(scope.aliases.is_visible, written_by([nest]))):
        raise Illegal("it may raise, and the caller would see which writes came before")
    if any(isinstance(x, combiners.Position) for x, _ in combiners.groups(nest.attrs.get("combine", ()))):
        raise Illegal("of equal elements, the first must be the one that is found")


def _directions(nest: Sequence[Op], scope: Scope) -> Iterator[Direction]:
    """The ways in which two iterations that touch one element, with a write among them, may lie to each other."""
    varying = defined_in(nest[0])
    private = defined_in(nest[-1])
    accesses = shared_accesses(nest[:1], private)
    pairs = conflicts_among(accesses, scope.aliases)
    kinds = {tuple(_signs(a, b, counter(x), varying) for x in nest) for a, b in pairs if not disjoint(a, b, varying)}
    for signs in kinds:
        for direction in itertools.product(*signs):
            yield dict(zip(nest, direction, strict=True))


def _signs(a: Access, b: Access, loop_counter: Var, varying: set[Var]) -> tuple[int, ...]:
    """The signs that the counter at `b`, less the counter at `a`, may have when the two meet."""
    if not crosses_iterations(a, b, loop_counter, varying):
        return (0,)
    if a.array is b.array and a.array not in varying:
        for i, j in zip(a.at or (), b.at or (), strict=False):
            parts, gap = i.split(loop_counter), static(i - j)
            if parts and gap and (slope := static(parts[0])) and is_free_of(parts[1], varying):
                return (1 if gap * slope > 0 else -1,)
    return (-1, 0, 1)
