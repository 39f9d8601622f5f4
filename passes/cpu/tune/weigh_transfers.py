"""The cost model for threads: a loop's work must repay its barrier and the cache lines that move between cores."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Access, Aliases, buffer_of
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.ops.memory import address
from jitcore.ir.ops.subroutines import invocations
from jitcore.ir.types import ArrayType
from jitcore.ir.values import ZERO, Var, static
from jitcore.passes.analysis.cost import UNKNOWN_TRIPS, expected_work, guess_trips
from jitcore.passes.analysis.loops import counter, defined_in, is_counted, is_free_of, trip_count
from jitcore.passes.options import Options

# Costs are in thread thresholds, and are those on two threads: the work at which such a team begins to gain.
_LAUNCH, _STEP_LAUNCH = 3, 1.5  # with the barrier at its end. In a time loop the workers are awake, and its code warm.
_FETCH = 1 / 768  # of a cache line that a worker takes from another core
_ROUND_TRIP = 3 * _FETCH  # of one that the calling thread then takes back, while the others wait
_FALSE_SHARING = 2 * _ROUND_TRIP  # of one that two threads write at the same time
_SHARE = 0.75  # the least work for one thread, in an average loop
_SCATTERED = 2  # how much dearer a line is that no prefetcher foresees
_FEW_STEPS = 8  # a shorter loop is part of the step around it
_ROUNDS = 3  # in which loops leave a team, since each that does may make it dearer for its neighbours
_REACH = 8  # statements before and after a loop that count as its neighbours


class _Footprint(NamedTuple):
    lines: float
    writes: bool
    axis: int | None = None  # along which each thread gets one block of the array


class _Statement(NamedTuple):
    """One that is in a subroutine counts once for each `invoke` of that."""

    op: Op
    invoke: Op | None = None
    params: tuple[Var, ...] = ()


class _Overlap(NamedTuple):
    """A loop's lines of one array, and for each neighbour its lines, and whether threads divide them the same way."""

    lines: float
    rivals: list[tuple[_Statement, float, bool]]


_Footprints = dict[Var, _Footprint]


def weigh_transfers(function: Function, options: Options) -> Function:
    """On each threaded loop, set `threads`, the least work worth sharing, and `share`, the work for each thread.

    The loops of one time step, or those outside all time loops, form a team. A team's loops start to use threads at the
    same problem size, and use equally many, so that each thread finds its rows in its own cache. Data that a library
    call or a serial loop touches moves to the calling thread and back. Only the run-time test changes: no result does.

    A time loop's team also gets `linger`, unless a library call in that loop may want the cores for its own threads.
    """
    aliases = Aliases(function)
    _Team(function.body, None, aliases, options).weigh()
    for loop in (op for op in function.body.walk() if _is_time_loop(op) and _has_threads(op)):
        _Team(loop.body, loop, aliases, options).weigh()
    return function


def _is_time_loop(op: Op) -> bool:
    return op.kind.is_sequential and not (is_counted(op) and interval(trip_count(op))[1] < _FEW_STEPS)


def _has_threads(op: Op) -> bool:
    return any("threads" in inner.attrs for inner in op.walk())


def _statements(region: Region, subroutines: dict[Op, Op]) -> Iterator[_Statement]:
    """Library calls, and loops that are threaded or wholly serial. A time loop inside is weighed by itself."""
    for op in region.ops:
        if "threads" in op.attrs or op.kind.calls_library or (op.kind.is_loop and not _has_threads(op)):
            yield _Statement(op)
        elif op in subroutines:
            body = subroutines[op].body
            yield from (_Statement(x.op, op.body.ops[0], tuple(body.args)) for x in _statements(body, {}))
        elif not _is_time_loop(op) and op.kind is not ops.SUBROUTINE:
            for inner in op.regions:
                yield from _statements(inner, subroutines)


class _Team:
    def __init__(self, step: Region, loop: Op | None, aliases: Aliases, options: Options) -> None:
        statements, self.threshold = list(_statements(step, dict(invocations(step)))), options.thread_threshold
        self.work = {x: expected_work(x.op) / self.threshold for x in statements if "threads" in x.op.attrs}
        self.line, self.cached = options.machine.line_bytes, options.machine.l2_bytes / options.machine.line_bytes
        self.repeats, self.successors = loop is not None, _successors(loop) if loop else {}
        self.lingers = self.repeats and not any(op.kind.calls_library for op in step.walk())
        self.merged = {op for kernel in step.walk() if "flat" in kernel.attrs for op in kernel.walk()}
        self.members = set(self.work)
        touched_by = functools.cache(self.touched_by)
        footprints = functools.cache(lambda x: self.passed(touched_by(x.op), x))
        self.lines = {op: sum(x.lines for x in footprints(op).values()) for op in self.work}
        launch = _STEP_LAUNCH if loop else _LAUNCH
        self.launches = {x: launch + _falsely_shared(x.op, footprints(x)) * _FALSE_SHARING for x in self.work}
        self.overlaps: dict[_Statement, list[_Overlap]] = {}
        for k, nest in enumerate(statements):
            if nest in self.work:
                near = dict.fromkeys(statements[(k + gap) % len(statements)] for gap in range(-_REACH, _REACH + 1))
                self.overlaps[nest] = list(_overlaps(footprints(nest), {op: footprints(op) for op in near}, aliases))

    def weigh(self) -> None:
        for _ in range(_ROUNDS):
            self.members -= {op for op in self.members if self.gain(op, self.members) + self.loss_without(op) < 0}
        # The last word on a loop that is invoked several times is its team's.
        for team in (*([x] for x in self.work if x not in self.members), [x for x in self.work if x in self.members]):
            if team:
                self.settle(team)

    def gain(self, nest: _Statement, team: Collection[_Statement]) -> float:
        return self.work[nest] - self.transfers(nest, team) - self.launches[nest]

    def loss_without(self, nest: _Statement) -> float:
        """What the other members would have to move if this one stayed on the calling thread."""
        return self.contended(nest, lambda op, _: op in self.members and op != nest) * _ROUND_TRIP

    def moved(self, nest: _Statement, team: Collection[_Statement]) -> tuple[float, float]:
        """The lines that workers fetch, and how many of those the calling thread takes back.

        Outside a time loop all data starts with the caller. In one, what the team divides in one way stays in place.
        """
        fetched = self.lines[nest]
        if self.repeats:
            fetched = self.contended(nest, lambda op, is_aligned: op in team and not is_aligned)
        returned = self.contended(nest, lambda op, _: op not in team)
        return max(fetched, returned), returned

    def transfers(self, nest: _Statement, team: Collection[_Statement]) -> float:
        fetched, returned = self.moved(nest, team)
        return (fetched - returned) * _FETCH + returned * _ROUND_TRIP

    def settle(self, team: Collection[_Statement]) -> None:
        """Set the team's thresholds, from the factor by which its work and data must both grow for threads to pay."""
        work, launches = math.fsum(self.work[op] for op in team), math.fsum(self.launches[op] for op in team)
        net = work - math.fsum(self.transfers(op, team) for op in team)
        # Data that outgrows a core's L2 cache misses on every core alike, so threads add no transfers.
        uncached = max(self.cached / max(1, *(self.moved(op, team)[0] for op in team)), launches / work)
        growth = min(launches / net, uncached) if net > 0 else uncached
        for x in team:
            x.op.attrs["threads"] = round(max(self.work[x] * growth, 1) * self.threshold)
            x.op.attrs["share"] = math.ceil(self.work[x] / work * len(team) * _SHARE * self.threshold)
            if self.lingers:
                x.op.attrs["linger"] = True

    def contended(self, nest: _Statement, counts: Callable[[_Statement, bool], bool]) -> float:
        """The lines that a loop has in common with the neighbours that count, given whether they divide them alike."""
        return sum(
            min(lines, sum(n for op, n, is_aligned in rivals if counts(op, is_aligned)))
            for lines, rivals in self.overlaps[nest]
        )

    def passed(self, footprints: _Footprints, statement: _Statement) -> _Footprints:
        """By the arrays of the invocation, in place of the subroutine's parameters."""
        if statement.invoke is None:
            return footprints
        arrays = dict(zip(statement.params, map(buffer_of, statement.invoke.operands), strict=True))
        return {self.successors.get(x := arrays.get(array, array), x): lines for array, lines in footprints.items()}

    def touched_by(self, statement: Op) -> _Footprints:
        private, (spread, scattered) = defined_in(statement), _derived(statement)
        parts: dict[Var, dict[object, _Footprint]] = defaultdict(dict)  # such as two columns, by their fixed indices
        trips, seen = functools.cache(guess_trips), set[object]()
        for access, around in _accesses(statement, []):
            if (array := buffer_of(access.array)) in private:
                continue
            # Accesses that only a constant sets apart, as in an unrolled loop or a stencil, have one footprint.
            if (pattern := (access.array, access.writes, *around[-1:], *_varying_parts(access, private))) in seen:
                continue
            seen.add(pattern)
            count, gap = _elements(access, around, private, self.line, trips)
            lines = min(count * gap, _all_bytes(access.array.array, math.inf if around else UNKNOWN_TRIPS)) / self.line
            if gap == self.line and "threads" not in statement.attrs:
                lines *= _SCATTERED
            axis = _block_axis(access, spread, scattered, is_merged=statement in self.merged)
            found = parts[self.successors.get(array, array)]
            key = tuple(i if is_free_of(i, private) else None for i in access.at or ())
            before = found.get(key, _Footprint(0, False))
            found[key] = _Footprint(max(lines, before.lines), access.writes or before.writes, axis)
        return {array: self.union(array, list(found.values())) for array, found in parts.items()}

    def union(self, array: Var, parts: Sequence[_Footprint]) -> _Footprint:
        largest = max(parts, key=lambda x: x.lines)
        lines = min(sum(x.lines for x in parts), max(_all_bytes(array.array, math.inf) / self.line, largest.lines))
        return _Footprint(lines, any(x.writes for x in parts), largest.axis)


def _overlaps(ours: _Footprints, theirs: dict[_Statement, _Footprints], aliases: Aliases) -> Iterator[_Overlap]:
    """Lines that neither writes can be in every cache at once."""
    for array, own in ours.items():
        rivals = [
            (op, x.lines, own.axis is not None and own.axis == x.axis)
            for op, footprints in theirs.items()
            for name, x in footprints.items()
            if (own.writes or x.writes) and aliases.may_alias(name, array)
        ]
        if rivals:
            yield _Overlap(own.lines, rivals)


def _falsely_shared(nest: Op, footprints: _Footprints) -> float:
    """The lines that two threads write, where the last tile is shifted back to fit and so overlaps the one before."""
    if not (clamps := [op for op in nest.body.ops if op.kind.name == "minimum"]):
        return 0
    spread, inside = _derived(nest)[0], defined_in(nest)
    starts = {op.result for op in clamps if op.result in spread and any(is_free_of(x, inside) for x in op.operands)}
    stores = (x for x, _ in _accesses(nest, []) if x.writes and not all(is_free_of(i, starts) for i in x.at or ()))
    arrays = {buffer_of(store.array) for store in stores} - inside
    return max((x.lines for x in footprints.values() if x.writes), default=0) * len(arrays) / guess_trips(nest)


def _accesses(op: Op, around: Sequence[Op]) -> Iterator[tuple[Access, Sequence[Op]]]:
    """The op's accesses, each with the counted loops around it. A library call also writes its results."""
    if op.kind.moves_element or not (around or op.regions):
        results = (Access(x, None, writes=True) for x in op.results if isinstance(x.type, ArrayType))
        yield from ((access, around) for access in (*op.kind.accesses(op), *results))
    around = [*around, op] if is_counted(op) else around
    for region in op.regions:
        for inner in region.ops:
            if not isinstance(inner.kind, Pure):
                yield from _accesses(inner, around)


def _varying_parts(access: Access, computed: set[Var]) -> Iterator[object]:
    """Each index, without its constant term unless it is fixed."""
    for i in access.at or ():
        yield i if is_free_of(i, computed) else tuple(term for term in i.terms().items() if term[0])


def _successors(loop: Op) -> dict[Var, Var]:
    """For each array that a step is given, the new one that it makes for the next step. They count as one."""
    carried = loop.kind.carried(loop)
    pairs = zip(carried, loop.body.yields, strict=False)
    return {old: buffer_of(new) for old, new in pairs if isinstance(old.type, ArrayType) and new not in carried}


def _derived(statement: Op) -> tuple[set[Var], set[Var]]:
    """The variables that follow from the counter of a threaded loop, and those that follow from data."""
    spread, scattered = {counter(statement)} if "threads" in statement.attrs else set[Var](), set[Var]()
    for op in statement.walk() if spread else ():
        if op.kind.moves_element:
            scattered.update(op.results)
        elif isinstance(op.kind, Pure) or is_counted(op):
            used = [variable for x in op.operands for variable in x.variables()]
            for found in (spread, scattered):
                found.update(() if found.isdisjoint(used) else op.definitions())
    return spread, scattered


def _block_axis(access: Access, spread: set[Var], scattered: set[Var], *, is_merged: bool) -> int | None:
    """The slowest axis that the threads divide, unless the data chooses the index on that."""
    index, order = access.at or (), access.array.array.order
    axis = next((k for k in order if index and not is_free_of(index[k], spread | scattered)), None)
    if axis is None or not is_free_of(index[axis], scattered):
        return None
    return order[0] if is_merged and all(index[k] == ZERO for k in order[: order.index(axis)]) else axis


def _elements(
    access: Access, around: Sequence[Op], computed: set[Var], line: int, trips: Callable[[Op], int]
) -> tuple[float, int]:
    """About how many elements the access touches in all iterations, and how many bytes each brings into the cache."""
    type = access.array.array
    if access.at is None:
        return math.inf, type.element.dtype.itemsize
    offset = address(access.array, access.at)
    for loop in reversed(around):  # a chunk's counter shows only in where the loop inside it starts
        if loop.operands[0] != ZERO:
            offset = offset.substitute({counter(loop): counter(loop) + loop.operands[0]})
    is_affine = computed.intersection(offset.variables()) <= set(map(counter, around))
    moving = [loop for loop in around if not is_affine or counter(loop) in offset.variables()]
    strides = [offset.static_slope(counter(loop)) for loop in moving]
    for axis in type.order[-1:]:  # a stride that is not known is mostly 1 on the fastest axis
        strides += [1] * (static(type.strides[axis]) is None and not is_free_of(access.at[axis], computed))
    gap = min([line, *(abs(stride) * type.element.dtype.itemsize for stride in strides if stride)])
    return math.prod(map(trips, moving)), gap


def _all_bytes(type: ArrayType, unknown: float) -> float:
    return math.prod(static(n) or unknown for n in type.shape) * type.element.dtype.itemsize
