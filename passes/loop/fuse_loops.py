"""Loop fusion: nests that share a parallel axis become stages of one loop over it, level by level.

A softmax becomes one loop over rows, with a maximum, a sum and a division inside. `contract_arrays` then shrinks
the arrays between the stages to one iteration's worth.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.location import fuse
from jitcore.ir.ops import Access, Effects
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value, Var
from jitcore.passes.analysis.column_reductions import FEW_ROWS, column_reductions
from jitcore.passes.analysis.dependence import Footprint, conflicts, crosses_iterations, renamed, shared_accesses
from jitcore.passes.analysis.loops import chain, collapses, counter, defined_in, has_loops, regions_of, static_trips
from jitcore.passes.options import Options

_REACH = 6  # how many earlier nests are tried as partners
_WINDOW = 200  # how many earlier ops are looked past
_MAX_OPS = 600  # in a fused loop
_MAX_STREAMS = 8  # arrays in a loop whose stages have none in common: more would outnumber the prefetchers
_MIN_TRIPS = 8  # of an axis that is moved outwards, so that there is something for the threads to share
_SHORT_RUN = 128  # elements: with fewer in a row, many streams of them defeat the prefetchers


@dataclass
class Stage:
    """A nest, and the loop of it that is shared."""

    loops: list[Op]
    shared: Op
    accesses: list[Access]
    varying: set[Var]


@dataclass
class Node:
    """One op, or nests that will be fused."""

    op: Op
    footprint: Footprint
    size: int = 0  # in ops, of what may be fused
    stages: list[Stage] = field(default_factory=list)


def fuse_loops(function: Function, options: Options) -> Function:
    """A nest that stays apart from one that it depends on gets the attribute `apart`, with the reason."""
    return _fuse(function, _SHORT_RUN)


def fuse_loops_for_gpu(function: Function, options: Options) -> Function:
    """The same, for a target that has no prefetchers to lose."""
    return _fuse(function, 0)


def _fuse(function: Function, short_run: int) -> Function:
    aliases, changed = Aliases(function), False
    for region in regions_of(function.body):
        if sum(op.kind is ops.FORALL for op in region.ops) > 1:
            nodes = _Scheduler(region, aliases, short_run).nodes
            changed |= len(nodes) < len(region.ops)
            region.ops = [_merge(node.stages) if len(node.stages) > 1 else node.op for node in nodes]
    return Rewriter().run(function) if changed else function  # the copy puts the variables' ages back in order


def _stages(op: Op, short_run: int) -> list[Stage]:
    """The ways in which a nest could be shared. Its contiguous axis stays inside, and a reduction keeps its order."""
    loops, varying = chain(op), defined_in(op)
    accesses = shared_accesses([op], varying)
    inner = [] if op.results else loops[1:] if has_loops(loops[-1].body) else loops[1:-1]
    axes = [op, *(loop for loop in inner if (static_trips(loop) or _MIN_TRIPS) >= _MIN_TRIPS)]
    return [Stage(loops, axis, accesses, varying) for axis in axes if not _cuts_planes(loops, axis, short_run)]


def _cuts_planes(loops: Sequence[Op], axis: Op, short_run: int) -> bool:
    """Whether an iteration of the axis would touch a short piece of each of many planes, as of an image's channels."""
    if len(loops) < 3 or axis is not loops[-2] or has_loops(loops[-1].body):
        return False
    planes, run = static_trips(loops[-3]) or 0, static_trips(loops[-1]) or short_run
    return planes > FEW_ROWS and run < short_run and collapses(axis)


class _Scheduler:
    def __init__(self, region: Region, aliases: Aliases, short_run: int) -> None:
        self.aliases, self.stages_of = aliases, functools.cache(functools.partial(_stages, short_run=short_run))
        self.nodes: list[Node] = []
        for op in region.ops:
            node = Node(op, Footprint.of(op, aliases))
            if op.kind is ops.FORALL and not column_reductions(op):  # those are better off walked row by row
                node.size = sum(1 for _ in op.walk())
            if not node.size or not self.place(node):
                last = next((other for other in reversed(self.nodes) if other.op.kind is ops.FORALL), None)
                if op.kind is ops.FORALL and last and not (node.size and last.size):
                    op.attrs.setdefault("apart", "one reduces down columns, which is quicker in a pass over the rows")
                self.nodes.append(node)

    def place(self, node: Node) -> bool:
        """Fuse the nest into an earlier one, nearest first, if there is one that it can join."""
        recent = range(max(len(self.nodes) - _WINDOW, 0), len(self.nodes))
        partners = [k for k in reversed(recent) if self.nodes[k].size][:_REACH]
        options = self.stages_of(node.op) if partners else []
        for k in partners:
            group = self.nodes[k]
            reason = self.join(group, node, options, k)
            if reason is None:
                return True
            if node.footprint.must_follow(group.footprint, self.aliases):
                node.op.attrs.setdefault("apart", reason)
        return False

    def join(self, group: Node, node: Node, options: Sequence[Stage], position: int) -> str | None:
        first, second = group.footprint, node.footprint
        arrays = (first.reads | first.writes, second.reads | second.writes)
        related = not arrays[0].isdisjoint(arrays[1])
        if not second.uses.isdisjoint(first.results):
            return "it needs the finished result of a reduction"
        if any(
            a.effects & Effects.RAISES and (b.is_visible or b.errors - a.errors)
            for a, b in ((first, second), (second, first))
        ):
            return "one may raise, and the order of errors and writes must be kept"
        if first.errors and any(op.kind is ops.LOOP for op in node.op.walk()):
            return "it need not end, and must not keep an earlier loop from raising"
        if group.size + node.size > _MAX_OPS or (not related and len(arrays[0] | arrays[1]) > _MAX_STREAMS):
            return "together they would be too large"
        choices = [group.stages] if group.stages else [[stage] for stage in self.stages_of(group.op)]
        if not related:
            choices, options = choices[:1], options[:1]
        pairs = [
            (stages, stage)
            for stages in choices
            for stage in options
            if stages[0].shared.operands == stage.shared.operands
        ]
        if not pairs:
            return "they have no outer axis in common"
        chosen = next((pair for pair in pairs if all(self.is_aligned(earlier, pair[1]) for earlier in pair[0])), None)
        if chosen is None:
            return "it needs elements from other iterations"
        before, after, held = [], [], first
        for between in self.nodes[position + 1 :]:
            if between.footprint.must_follow(held, self.aliases):
                if second.must_follow(between.footprint, self.aliases):
                    return "something that depends on the one must run before the other"
                held |= between.footprint
                after.append(between)
            else:
                before.append(between)
        self.nodes[position:] = [
            *before,
            Node(group.op, first | second, group.size + node.size, [*chosen[0], chosen[1]]),
            *after,
        ]
        return None

    def is_aligned(self, earlier: Stage, later: Stage) -> bool:
        """Whether the stages meet only within one iteration of the shared axis."""
        shared, varying = counter(earlier.shared), earlier.varying | later.varying
        return not any(
            crosses_iterations(a, renamed(b, counter(later.shared), shared), shared, varying)
            for a, b in conflicts(earlier.accesses, later.accesses, self.aliases)
        )


def _merge(stages: Sequence[Stage]) -> Op:
    """One loop over the shared axis. It takes over the stages' results, so their users need no change."""
    holder = Region()
    b = Builder(holder, fuse(stage.loops[0].loc for stage in stages))

    def run(stage: Stage, loops: Sequence[Op], copier: Rewriter) -> Sequence[Value]:
        if not loops:
            copier.rewrite(stage.loops[-1].body.ops)
            return copier.values(stage.loops[-1].body.yields)

        def body(i: Value) -> Sequence[Value]:
            copier.mapping[counter(loops[0])] = i
            return run(stage, loops[1:], copier)

        b.loc = loops[0].loc
        return b.forall(loops[0].operands[0], loops[0].operands[1], body, loops[0].attrs.get("combine", ()))

    def all_stages(i: Value) -> list[Value]:
        outer, yields = b.loc, list[Value]()
        for stage in stages:
            copier = Rewriter(b)
            copier.mapping[counter(stage.shared)] = i
            yields += run(stage, [loop for loop in stage.loops if loop is not stage.shared], copier)
        b.loc = outer
        return yields

    start, stop = stages[0].shared.operands
    b.forall(start, stop, all_stages, [name for stage in stages for name in stage.shared.attrs.get("combine", ())])
    (merged,) = holder.ops
    merged.results = [result for stage in stages for result in stage.loops[0].results]
    for result in merged.results:
        result.owner = merged
    if "apart" in stages[0].loops[0].attrs:
        merged.attrs["apart"] = stages[0].loops[0].attrs["apart"]
    if wishes := [stage.shared.attrs["wants"] for stage in stages if "wants" in stage.shared.attrs]:
        merged.attrs["wants"] = wishes[0]
    return merged
