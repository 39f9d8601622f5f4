"""Producer fusion: computes an array's elements where they are read, so that the array is never stored."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.graph import Function, Op, Region, producer
from jitcore.ir.ops import Effects
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import ONE, Value, Var, static
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

_FREE = 2  # an element this cheap is recomputed any number of times: it costs no more than loading it
_SPARE = 12  # the cost that recomputing an element at several places may add
_SERIAL = 10  # a dearer element is not moved into a serial loop, where it would lose its vectors
_CONTIGUOUS = 100  # a dearer filter is not computed at a chosen position, where its loads would become gathers
_UNKNOWN_TRIPS = 1000
_NESTS = (ops.MAP, ops.ASSIGN, ops.FORALL)
_MAX_DEPTH = 48  # of producers inside each other, which bounds the size of a kernel


class Site(NamedTuple):
    """A place where an element would be computed, once the consumers are themselves fused."""

    path: tuple[Op, ...]  # the ops around it, outermost first, and last the load
    at: tuple[Value, ...]
    repeats: bool  # one element is read many times, as across a broadcast
    depth: int


def fuse_producers(function: Function, options: Options) -> Function:
    """Inline each `map` into its readers where that is legal and does not repeat expensive work."""
    return _Inliner(_Planner(function).fused).run(function)


class _Planner:
    def __init__(self, function: Function) -> None:
        self.aliases, self.usage = Aliases(function), Usage(function)
        self.paths: dict[Op, tuple[Op, ...]] = {}
        self.places: dict[Op, tuple[Region, int]] = {}
        self.writes: dict[Region, list[tuple[int, set[Var]]]] = defaultdict(list)  # by position
        self.survey(function.body, ())
        self.costs: dict[Op, int] = {}
        for op in self.paths:
            if op.kind is ops.MAP and self.is_candidate(op):
                self.costs[op] = self.cost(op.body)
        self.sites: dict[Op, list[Site]] = {}
        for op in reversed(self.costs):  # consumers first, so that a producer knows where it would end up
            sites = self.distinct_sites(op)
            if self.pays(op, sites) and all(self.is_legal(op, site) for site in sites):
                self.sites[op] = sites
        self.fused = set(self.sites)

    def survey(self, region: Region, outer: tuple[Op, ...]) -> None:
        for position, op in enumerate(region.ops):
            self.paths[op], self.places[op] = (*outer, op), (region, position)
            if ops.effects_of(op) & Effects.WRITES:
                self.writes[region].append((position, written_by([op])))
            for inner in op.regions:
                self.survey(inner, self.paths[op])

    def is_candidate(self, op: Op) -> bool:
        """A map with a check in it must run in full, and in its place."""
        only_loaded = self.usage.only_elements(op.result) and op.result not in self.usage.written
        return only_loaded and ops.effects_of(op) <= Effects.READS

    def cost(self, region: Region) -> int:
        """Of one element, with the producers that would come along with it."""
        total = 0
        for op in region.ops:
            source = producer(op.operands[0], ops.MAP) if op.kind is ops.LOAD else None
            if source in self.costs and self.comes_along(source, op):
                total += self.costs[source]
                continue
            trips = 1
            for _, count in op.kind.trip_counts(op):
                trips *= static(count) or _UNKNOWN_TRIPS
            total += op.kind.cost + trips * sum(map(self.cost, op.regions))
        return total

    def comes_along(self, source: Op, load: Op) -> bool:
        cost, path = self.costs[source], self.paths[load][len(self.paths[source]) - 1 :]
        few = len(self.usage.users[source.result]) == 1 or cost <= _SPARE
        return cost <= _FREE or (few and not _repeats(load.operands[1:], path))

    def distinct_sites(self, op: Op) -> list[Site]:
        """Loads of one element within one statement share its computation."""
        level, found = len(self.paths[op]) - 1, dict[object, Site]()
        for site in (site for load in self.usage.users[op.result] for site in self.sites_of(load, op)):
            if site.repeats or (site.path[level], site.at) not in found:
                found[site.path[level], site.at] = site
        return list(found.values())

    def sites_of(self, load: Op, source: Op) -> list[Site]:
        path, index, level = self.paths[load], tuple(load.operands[1:]), len(self.paths[source]) - 1
        consumer = next((op for op in path[level:] if op in self.sites), None)
        repeats = _repeats(index, path[level:])
        if consumer is None:
            return [Site(path, index, repeats, 1)]
        inner = path[path.index(consumer) + 1 :]
        return [
            Site(
                site.path + inner,
                tuple(i.substitute(dict(zip(consumer.body.args, site.at, strict=True))) for i in index),
                repeats or site.repeats,
                site.depth + 1,
            )
            for site in self.sites[consumer]
        ]

    def pays(self, op: Op, sites: Sequence[Site]) -> bool:
        cost = self.costs[op]
        if any(site.depth > _MAX_DEPTH for site in sites):
            return False
        if cost <= _FREE and len(sites) * cost <= 4 * _SPARE:
            return True
        needs_contiguity = cost > _CONTIGUOUS and _loads_in_a_loop(op)
        for site in sites:
            loops = [outer for outer in site.path[len(self.paths[op]) - 1 :] if outer.kind.is_loop]
            if site.repeats or (cost > _SERIAL and loops and loops[-1].kind.is_sequential):
                return False
            if needs_contiguity and any(self.is_chosen(x) for i in site.at for x in i.variables()):
                return False
            if self.overlaps_under_a_mask(op, site):
                return False
        return cost * (len(sites) - 1) <= _SPARE

    def is_chosen(self, index: Var) -> bool:
        """Whether a mask picks it, or a test in each step of a loop nest, as near the ends of a padded axis."""
        if (op := index.owner) is None:
            return False
        is_in_nest = any(outer.kind in _NESTS for outer in self.paths[op][-2:-1])
        return is_in_nest and (_is_masked(index) or op.kind in (ops.IF, ops.SELECT))

    def overlaps_under_a_mask(self, op: Op, site: Site) -> bool:
        """Whether it is the stencil in `u[red] = stencil(u)[red]`. Fused, that would need gathers and a buffer."""
        reader = site.path[len(self.paths[op]) - 1]
        if reader.kind is not ops.ASSIGN or not any(_is_masked(x) for i in site.at for x in i.variables()):
            return False
        pending, seen = [op], {op}
        for source in pending:
            for load in (inner for inner in source.body.walk() if inner.kind is ops.LOAD):
                array, *index = load.operands
                if index != source.body.args and self.aliases.may_alias(array, reader.operands[0]):
                    return True
                if (earlier := producer(array, ops.MAP)) and earlier in self.costs and earlier not in seen:
                    seen.add(earlier)
                    pending.append(earlier)
        return False

    def is_legal(self, op: Op, site: Site) -> bool:
        """Nothing that the element is computed from may be written before the reader has finished."""
        region, start = self.places[op]
        reader = site.path[len(self.paths[op]) - 1]
        # An `assign` itself reads everything before it writes.
        end = self.places[reader][1] + (reader.kind is not ops.ASSIGN)
        writes = self.writes[region]
        first, last = (bisect.bisect_left(writes, position, key=lambda write: write[0]) for position in (start, end))
        written = set[Var]().union(*(arrays for _, arrays in writes[first:last]))
        return not written or not self.aliases.may_any_alias(read_by([op]), written)


def _is_masked(index: Var) -> bool:
    load = producer(index, ops.LOAD)
    return load is not None and producer(load.operands[0], ops.NONZERO) is not None


def _loads_in_a_loop(source: Op) -> bool:
    """Whether each element of the map comes from a serial loop over its own neighbours, as in a filter."""
    loads = (op for loop in source.walk() if loop.kind is ops.FOR for op in loop.walk() if op.kind is ops.LOAD)
    return any(x in source.body.args for load in loads for i in load.operands[1:] for x in i.variables())


def _repeats(index: Sequence[Value], path: Sequence[Op]) -> bool:
    """Whether the loops on the path may come back to one element."""
    if any(op.kind is ops.LOOP for op in path):
        return True
    counters = {counter for op in path for counter, count in op.kind.trip_counts(op) if count != ONE}
    for i in index:
        if sum(i.static_slope(counter) in (1, -1) for counter in counters) > 1:
            return True  # a sliding window
    reached: set[Var] = set()
    pending = [variable for i in index for variable in i.variables()]
    oldest = min((counter.id for counter in counters), default=None)
    while pending and oldest is not None:
        variable = pending.pop()
        op = variable.owner
        if variable in reached or variable.id < oldest or op is None:
            continue
        reached.add(variable)
        if variable in op.results:
            if op.kind is ops.LOAD and not producer(op.operands[0], ops.NONZERO):
                return True  # a gather
            pending += op.free_variables()
    return not counters <= reached


class _Inliner(Rewriter):
    def __init__(self, fused: set[Op]) -> None:
        super().__init__()
        self.fused = fused

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.fused:
            return op.results
        source = producer(op.operands[0], ops.MAP) if op.kind is ops.LOAD else None
        if source is None or source not in self.fused:
            return self.copy(op)
        index = self.values(op.operands[1:])
        return [self.b.remember((source, *index), lambda: self.inline(source.body, index)[0])]
