"""Threads must earn the cost of their barriers, and of moving data between the caches of their cores."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Access, Aliases, buffer_of
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.ops.memory import address
from jitcore.ir.types import ArrayType
from jitcore.ir.values import ZERO, Var, static
from jitcore.passes.analysis.cost import UNKNOWN_TRIPS, expected_work, likely_most
from jitcore.passes.analysis.loops import counter, defined_in, is_counted, is_free_of
from jitcore.passes.options import Options

# Costs are in thread thresholds, and are those on two threads: the work at which such a team begins to gain.
_LAUNCH, _STEP_LAUNCH = 3, 1.5  # with the barrier at its end. In a time loop the workers are awake, and its code warm.
_FETCH = 1 / 768  # of a cache line that a worker takes from another core
_ROUND_TRIP = 3 * _FETCH  # of one that the calling thread then takes back, while the others wait
_SHARE = 0.75  # the least work for one thread, in an average loop
_REACH = 8  # statements before and after a loop that count as its neighbours


class _Footprint(NamedTuple):
    lines: float
    writes: bool
    axis: int | None = None  # along which each thread gets one block of the array


_Footprints = dict[Var, _Footprint]


def weigh_transfers(function: Function, options: Options) -> Function:
    """Sets `threads`, the least work worth sharing, and `share`, the work that is worth one more thread.

    The loops of one time step, or those outside all time loops, form a team. They go to threads at the same size of
    problem, and get as many, so that each thread finds its rows where it left them. What a library call or a serial
    loop touches moves to the calling thread and back. Only the run-time test changes, and so no result does.

    The team of a time loop gets `linger`, unless a library there may want the cores for threads of its own.
    """
    aliases = Aliases(function)
    _Team(function.body, None, aliases, options).weigh()
    for loop in (op for op in function.body.walk() if op.kind.is_sequential and _has_threads(op)):
        _Team(loop.body, loop, aliases, options).weigh()
    return function


def _has_threads(op: Op) -> bool:
    return any("threads" in inner.attrs for inner in op.walk())


def _statements(region: Region) -> Iterator[Op]:
    """Library calls, and loops that are threaded or wholly serial. A time loop inside is weighed by itself."""
    for op in region.ops:
        if "threads" in op.attrs or op.kind in (ops.MATMUL, ops.CALL) or (op.kind.is_loop and not _has_threads(op)):
            yield op
        elif not op.kind.is_sequential:
            for inner in op.regions:
                yield from _statements(inner)


class _Team:
    def __init__(self, step: Region, loop: Op | None, aliases: Aliases, options: Options) -> None:
        statements, self.threshold = list(_statements(step)), options.thread_threshold
        self.work = {op: expected_work(op) / self.threshold for op in statements if "threads" in op.attrs}
        self.line, self.cached = options.machine.line_bytes, options.machine.l2_bytes / options.machine.line_bytes
        self.aliases, self.repeats, self.successors = aliases, loop is not None, _successors(loop) if loop else {}
        self.launch = _STEP_LAUNCH if loop else _LAUNCH
        self.lingers = self.repeats and not any(op.kind in (ops.MATMUL, ops.CALL, ops.LAPACK) for op in step.walk())
        self.neighbours: dict[Op, list[Op]] = {}
        for k, nest in enumerate(statements):
            if nest in self.work:
                near = (statements[(k + gap) % len(statements)] for gap in range(-_REACH, _REACH + 1))
                self.neighbours[nest] = [op for op in dict.fromkeys(near) if op is not nest]
        needed = {op for nest, others in self.neighbours.items() for op in (nest, *others)}
        self.footprints = {op: self.touched_by(op) for op in needed}
        self.members = list(self.work)

    def weigh(self) -> None:
        while drags := [op for op in self.members if self.gain(op, self.members) + self.loss_without(op) < 0]:
            self.members.remove(min(drags, key=self.work.__getitem__))
        for team in (self.members, *([op] for op in self.work if op not in self.members)):
            if team:
                self.settle(team)

    def gain(self, nest: Op, team: Sequence[Op]) -> float:
        return self.work[nest] - self.transfers(nest, team) - self.launch

    def loss_without(self, nest: Op) -> float:
        """What the other members would have to move if this one stayed on the calling thread."""
        return self.contended(nest, [op for op in self.neighbours[nest] if op in self.members]) * _ROUND_TRIP

    def transfers(self, nest: Op, team: Sequence[Op]) -> float:
        """Outside a time loop all data starts with the caller. In one, only that moves which is cut up in two ways."""
        ours, near = self.footprints[nest], self.neighbours[nest]
        if self.repeats:
            fetched = self.contended(nest, [nest, *(op for op in near if op in team)], unless_aligned=True)
        else:
            fetched = sum(footprint.lines for footprint in ours.values())
        returned = self.contended(nest, [op for op in near if op not in team])
        return max(fetched - returned, 0) * _FETCH + returned * _ROUND_TRIP

    def settle(self, team: Sequence[Op]) -> None:
        """Work and data are taken to grow together. This finds by how much they must, for threads to pay."""
        work, launches = sum(self.work[op] for op in team), self.launch * len(team)
        net = work - sum(self.transfers(op, team) for op in team)
        # What outgrows a core's own cache comes from afar, whichever core asks.
        arrays = {x: footprint.lines for op in team for x, footprint in self.footprints[op].items()}
        uncached = max(self.cached / max(sum(arrays.values()), 1), launches / work)
        growth = min(launches / net, uncached) if net > 0 else uncached
        for op in team:
            op.attrs["threads"] = round(max(self.work[op] * growth, 1) * self.threshold)
            op.attrs["share"] = math.ceil(self.work[op] / work * len(team) * _SHARE * self.threshold)
            op.attrs |= {"linger": True} if self.lingers else {}

    def contended(self, nest: Op, others: Sequence[Op], *, unless_aligned: bool = False) -> float:
        """The cache lines that a loop has in common with others. Those that none writes can be in every cache."""
        total = 0.0
        for array, own in self.footprints[nest].items():
            theirs = (
                x for op in others for name, x in self.footprints[op].items() if self.aliases.may_alias(name, array)
            )
            rivals = [x for x in theirs if own.writes or x.writes]
            moving = [x.lines for x in rivals if not (unless_aligned and own.axis is not None and own.axis == x.axis)]
            total += min(own.lines, sum(moving))
        return total

    def touched_by(self, statement: Op) -> _Footprints:
        found: _Footprints = {}
        private = defined_in(statement)
        spread, scattered = _derived(statement)

        def note(access: Access, lines: float) -> None:
            if (array := buffer_of(access.array)) not in private:
                array, axis = self.successors.get(array, array), _block_axis(access, spread, scattered)
                before = found.get(array, _Footprint(0, False, axis))
                axis = axis if lines > before.lines else before.axis
                found[array] = _Footprint(max(before.lines, lines), before.writes or access.writes, axis)

        def visit(op: Op, around: Sequence[Op]) -> None:
            for access in op.kind.accesses(op) if op.kind.moves_element else ():
                note(access, _bytes(access, around, private, self.line) / self.line)
            for region in op.regions:
                for inner in region.ops:
                    visit(inner, [*around, op] if is_counted(op) else around)

        if statement.regions:
            visit(statement, [])
        else:
            results = [Access(x, None, writes=True) for x in statement.results if isinstance(x.type, ArrayType)]
            for access in (*statement.kind.accesses(statement), *results):
                note(access, _all_bytes(access.array.array, UNKNOWN_TRIPS) / self.line)
        return found


def _successors(loop: Op) -> dict[Var, Var]:
    """For each array that a step is given, the new one that it makes for the next step. They count as one."""
    carried = loop.kind.carried(loop)
    pairs = zip(carried, loop.body.yields, strict=False)
    return {old: buffer_of(new) for old, new in pairs if isinstance(old.type, ArrayType) and new not in carried}


def _derived(statement: Op) -> tuple[set[Var], set[Var]]:
    """The variables that follow from the counter of a threaded loop, and those that follow from data."""
    spread, scattered = {counter(statement)} if "threads" in statement.attrs else set[Var](), set[Var]()
    for op in statement.walk() if spread else ():
        for found in (spread, scattered):
            if isinstance(op.kind, Pure) or is_counted(op):
                found.update(op.definitions() if not all(is_free_of(x, found) for x in op.operands) else ())
        scattered.update(op.results if op.kind.moves_element else ())
    return spread, scattered


def _block_axis(access: Access, spread: set[Var], scattered: set[Var]) -> int | None:
    """The slowest axis that the threads divide, unless the data chooses the index on that."""
    index, order = access.at or (), access.array.array.order
    axis = next((k for k in order if index and not is_free_of(index[k], spread | scattered)), None)
    if axis is None or not is_free_of(index[axis], scattered):
        return None
    return order[0] if all(index[k] == ZERO for k in order[: order.index(axis)]) else axis  # as in merged loops


def _bytes(access: Access, around: Sequence[Op], computed: set[Var], line: int) -> float:
    """About how much the access brings into the cache, over all iterations of the loops around it."""
    type, offset = access.array.array, address(access.array, access.at or ())
    for loop in reversed(around):  # a chunk's counter shows only in where the loop inside it starts
        offset = offset.substitute({counter(loop): counter(loop) + loop.operands[0]})
    itemsize = type.element.dtype.itemsize
    is_affine = computed.intersection(offset.variables()) <= set(map(counter, around))
    moving = [loop for loop in around if not is_affine or counter(loop) in offset.variables()]
    strides = [static(parts[0]) for loop in moving if (parts := offset.split(counter(loop)))]
    fastest = (access.at or ())[type.order[-1]] if type.order else ZERO  # a stride that is not known is mostly 1 there
    strides += [
        1 for loop in moving if counter(loop) in fastest.variables() and static(type.strides[type.order[-1]]) is None
    ]
    gap = min([line, *(abs(stride) * itemsize for stride in strides if stride)])
    return min(math.prod(map(likely_most, moving)) * gap, _all_bytes(type, math.inf))


def _all_bytes(type: ArrayType, unknown: float) -> float:
    return math.prod(static(n) or unknown for n in type.shape) * type.element.dtype.itemsize
