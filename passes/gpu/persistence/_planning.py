"""Finds out whether the device can run a loop of the host's, and what it must leave to the host."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import sources
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.ops import gpu
from jitcore.ir.ops.elementwise import Libm, Pure
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import OBJECT, ArrayType
from jitcore.ir.values import FALSE, ZERO, Value, Var, byte_size, const, static
from jitcore.passes.analysis.dependence import extremes
from jitcore.passes.analysis.loops import defined_in, is_free_of, static_trips
from jitcore.passes.gpu.placement._slices import Slicer

ROUND = 2048  # launches that one persistent launch stands for. The host then looks for Ctrl-C.
_THREADS = 512  # in a block: fewer blocks meet sooner at a barrier, and each thread still has 128 registers
_SHARED_BYTES = 47 << 10
_MAX_EXITS = 4  # after which the host finishes the iteration, each with a copy of the rest of it
_MAX_CAPTURED = 200  # values, so that the kernel's parameters fit in 4 KB
_MAX_EXTENT = 1 << 20  # of an array whose size changes, where only a constant is known to bound it


class Unfit(Exception):
    """Says, for the user, why the host must launch each kernel of a loop."""


class Exit(NamedTuple):
    """Where the device stops, for the host to run `cold`. Unless that leaves the function, `path` leads on from it."""

    cold: Region
    path: Sequence[tuple[Region, Op]]  # each `if` around it and the region which that is in, innermost first

    def host_code(self) -> Iterator[Region]:
        """Each region takes what the one before it yields."""
        yield self.cold if self.path else Region(ops=self.cold.ops)
        for region, op in self.path:
            yield Region(op.results, region.ops[region.ops.index(op) + 1 :], region.yields)


@dataclass
class _Found:
    """What the device would run of some ops."""

    launches: dict[Op, int] = field(default_factory=dict)  # with how often each runs in an iteration
    exits: dict[Op, Exit] = field(default_factory=dict)  # by the `if` or the `check`
    taken: dict[Op, Region] = field(default_factory=dict)  # for some `if`s, the only region that it runs
    capacities: dict[Var, list[list[Value]]] = field(default_factory=dict)
    others: list[Op] = field(default_factory=list)

    def add(self, other: _Found, times: int = 1) -> None:
        self.launches |= {launch: count * times for launch, count in other.launches.items()}
        self.exits |= other.exits
        self.taken |= other.taken
        self.capacities |= other.capacities
        self.others += other.others


def launches_in(region: Region) -> list[Op]:
    return [op for op in region.walk() if op.kind is gpu.LAUNCH]


class Plan:
    """Raises `Unfit`, unless the device can run all of a usual iteration."""

    def __init__(self, loop: Op) -> None:
        self.loop, self.inside = loop, defined_in(loop)
        self.carried = loop.kind.carried(loop)
        self._deciders = _deciders(loop)
        found = self._scan(loop.body, [])
        self.launches, self.exits, self.taken = found.launches, found.exits, found.taken
        self.steps = sum(self.launches.values())
        self.publishes = [op for op in found.others if op.kind is ops.PUBLISH]
        self.polls = any(op.kind is ops.COARSE_CLOCK for op in found.others)
        self.forecasts = [op.result for op in found.others if isinstance(op.kind, Libm)]
        self.capacities = found.capacities
        self.unbounded = [
            (array, axis)
            for array, capacity in self.capacities.items()
            for axis, bounds in enumerate(capacity)
            if not is_free_of(bounds[0], self.inside)
        ]
        self.recurrences = self._recurrences()
        self.threads = self._block_size()
        self._check_limits(found.others)
        for op in (loop, *found.others):
            if op.kind.alias is ops.Alias.FLOW:
                self._check_passed(op)

    # What the device runs

    def _scan(self, region: Region, path: Sequence[tuple[Region, Op]]) -> _Found:
        found = _Found()
        for op in region.ops:
            if op.kind is gpu.LAUNCH:
                found.launches[op] = 1
                continue
            inner_path = [(region, op), *path]
            if op.kind is ops.CHECK:
                found.exits[op] = Exit(Region(ops=[op]), ())
            elif op.kind is ops.ALLOC:
                found.capacities[op.result] = self._capacity(op)
            elif op.kind is ops.IF:
                found.add(self._branch(op, inner_path))
            elif op.kind is ops.FOR and (trips := static_trips(op) or 0) > 0 and launches_in(op.body):
                found.add(self._scan(op.body, inner_path), trips)
            elif "device" in op.attrs or (op.kind is ops.FORALL and ops.effects_of(op) == ops.Effects.READS):
                found.add(self._scan(op.body, inner_path))
            elif not _is_scalar_code(op):
                raise Unfit(f"line {op.loc[0].line} {_needs(op)}")
            found.others.append(op)
        return found

    def _branch(self, op: Op, path: Sequence[tuple[Region, Op]]) -> _Found:
        # The host looks at other threads' changes between rounds. Of several versions, the general one is enough.
        if "version" in op.attrs or _is_from_clock(op.operands[0]):
            region = op.regions["version" in op.attrs]
            found = self._scan(region, path)
            found.taken[op] = region
            return found
        found = _Found()
        for arm, other in (op.regions, op.regions[::-1]):
            try:
                found.add(self._scan(arm, path))
            except Unfit:
                is_last = any(
                    x.kind is ops.RETURN or (x.kind is ops.CHECK and FALSE in x.operands[:1]) for x in arm.ops
                )
                if op in found.exits or not (is_last or self._is_seldom(op, arm, other, path)):
                    raise
                found.exits[op], found.taken[op] = Exit(arm, () if is_last else path), other
        return found

    def _is_seldom(self, branch: Op, arm: Region, other: Region, path: Sequence[tuple[Region, Op]]) -> bool:
        """Whether it looks like output or a rare case, after which the host can finish the iteration."""
        is_step = any(op.kind.has_device_library for op in arm.walk())
        is_step |= 2 * len(launches_in(arm)) > len(launches_in(self.loop.body))
        return not is_step and other is not self._last_region(branch) and all(op.kind is ops.IF for _, op in path)

    def _last_region(self, branch: Op) -> Region | None:
        """The region of an `if` that ends the loop."""
        positions = [k for k, result in enumerate(branch.results) if result in self._deciders]
        return next((arm for arm in branch.regions if any(arm.yields[k] == FALSE for k in positions)), None)

    def regions(self, op: Op) -> list[Region]:
        return [self.taken[op]] if op in self.taken else op.regions

    # Scalars that need the C library

    def onward(self, variable: Var) -> Value | None:
        """For a result of an `if` that may end the loop, its value if the loop goes on."""
        if (branch := producer(variable, ops.IF)) is None:
            return None
        arms = [arm for arm in self.regions(branch) if arm is not self._last_region(branch)]
        return arms[0].yields[branch.results.index(variable)] if len(arms) == 1 else None

    def _recurrences(self) -> list[Var]:
        """The carried values that the forecasts depend on. The host must be able to compute all of these ahead."""
        needed = list[Var]()

        def leaf(slicer: Slicer, variable: Var) -> Value | None:
            if variable in self.loop.body.args:
                needed.extend([variable] * (variable in self.carried))
                return variable
            return None if (value := self.onward(variable)) is None else slicer.value(value)

        slicer, checked = Slicer(Rewriter(), self.inside, leaf), 0
        for forecast in self.forecasts:
            is_known = slicer.value(forecast) is not None
            while is_known and checked < len(needed):
                is_known = slicer.value(self.following(needed[checked])) is not None
                checked += 1
            if not is_known:
                assert forecast.owner is not None
                raise Unfit(f"line {forecast.owner.loc[0].line} needs the C library, for a number from the device")
        return needed

    def following(self, carried: Var) -> Value:
        return self.loop.body.yields[self.carried.index(carried)]

    # Arrays

    def _capacity(self, alloc: Op) -> list[list[Value]]:
        """For each axis, numbers of which the largest is the extent of the buffers.

        Where no bound is known, that is twice the extent at the start of a round, which ends if it is outgrown.
        """

        def most(extent: Value) -> list[Value]:
            if bounds := extremes(extent, self.inside, upper=True):
                return bounds
            if interval(extent)[1] <= _MAX_EXTENT:
                return [const(interval(extent)[1])]
            if self.from_start(Rewriter()).value(extent) is None:
                raise Unfit(f"line {alloc.loc[0].line} makes an array whose size depends on data")
            return [extent * 2]

        return [most(extent) for extent in alloc.result.array.shape]

    def from_start(self, r: Rewriter) -> Slicer:
        """Computes what is known at the start of an iteration, where `r` stands."""
        return Slicer(r, self.inside, lambda _, x: r.value(x) if x in self.loop.body.args else None)

    def extents(self, slicer: Slicer, array: Var) -> list[Value]:
        """Those of the buffers for an allocation."""
        larger = functools.partial(slicer.parent.b.apply, "maximum")
        return [functools.reduce(larger, slicer.values(bounds) or (), ZERO) for bounds in self.capacities[array]]

    def base(self, array: Value) -> Var:
        """Looks through the views that are made inside the loop."""
        assert isinstance(array, Var)
        op = array.owner
        return self.base(op.operands[0]) if array in self.inside and op and op.kind.alias is ops.Alias.VIEW else array

    def origins(self, array: Value) -> list[Var]:
        """Which an array may be: those from outside, those that a launch starts with, and the loop's allocations."""
        found, seen, pending = [], set(), [array]
        while pending:
            if (x := self.base(pending.pop())) in seen:
                continue
            seen.add(x)
            if x in self.carried:
                found.append(x)
                pending.append(self.following(x))
            elif x not in self.inside or x in self.capacities:
                found.append(x)
            elif branch := producer(x, ops.IF):
                pending += [arm.yields[branch.results.index(x)] for arm in self.regions(branch)]
            else:
                pending += sources(x)
        return found

    def _check_passed(self, op: Op) -> None:
        """The device passes an array on as the number of its buffer, which leaves no room for an offset."""
        for value in (*op.operands, *(value for region in self.regions(op) for value in region.yields)):
            if value.type is OBJECT:
                raise Unfit(f"line {op.loc[0].line} passes a Python object on")
            while isinstance(value.type, ArrayType) and value is not self.base(value):
                assert isinstance(value, Var) and value.owner is not None
                if value.owner.kind is ops.VIEW and ops.VIEW.offset(value.owner) != ZERO:
                    raise Unfit(f"line {value.owner.loc[0].line} passes a part of an array on")
                value = value.owner.operands[0]

    def needs(self, code: Iterable[Region]) -> tuple[list[Var], list[Op]]:
        """What the host must be told of an iteration to run some of its code, and the views that it then makes."""
        whole = Op(ops.KERNEL, [], {}, ())
        whole.regions = list(code)
        told: dict[Var, None] = {}
        views: dict[Op, None] = {}

        def need(variable: Var) -> None:
            if variable not in self.inside:
                return
            if isinstance(variable.type, ArrayType) and variable.owner and variable is not self.base(variable):
                for x in variable.owner.free_variables():
                    need(x)
                views[variable.owner] = None
            else:
                told.update(dict.fromkeys(x for x in (*variable.type.variables, variable) if x in self.inside))

        for variable in whole.free_variables():
            need(variable)
        return list(told), list(views)

    # Limits

    def blocks(self) -> int:
        """The most that could have work. A barrier takes no longer for many than for two."""
        if all(gpu.fits_one_block(self.threads, op) for op in self.launches):
            return 1
        return min(max(interval(op.operands[0])[1] for op in self.launches), 2**31)

    def _block_size(self) -> int:
        """A thread that fails a check is missed by all barriers but that of a whole block."""
        most = max((op.attrs["threads"] for op in self.launches), default=0)
        whole = {op.attrs["threads"] for op in self.launches if gpu.can_fail(op) and gpu.has_block_barrier(op)}
        if whole - {most}:
            raise Unfit("a kernel that checks indices needs smaller blocks than another")
        return most if whole else max(most, _THREADS)

    def _check_limits(self, others: Sequence[Op]) -> None:
        shared = sum(
            gpu.blocks_within(self.threads, launch) * (static(byte_size(type)) or 0)
            for launch in self.launches
            for type in (op.result.array for op in launch.walk() if op.kind is gpu.SHARED)
        )
        values = sum(len(op.results) + len(op.operands) * (op.kind is ops.PUBLISH) for op in others)
        captured = len(self.loop.free_variables()) + len(self.loop.results) + 2 * len(self.capacities)
        if not self.launches or sum(bool(exit.path) for exit in self.exits.values()) > _MAX_EXITS:
            raise Unfit("much of an iteration needs the host")
        if self.steps > ROUND or shared > _SHARED_BYTES or values > gpu.SLOT_ITEMS // 2 or captured > _MAX_CAPTURED:
            raise Unfit("an iteration is too long for one kernel")
        if self.publishes and any(map(gpu.can_fail, self.launches)):
            raise Unfit("it sets attributes, and has a kernel that checks indices")


def _deciders(loop: Op) -> set[Value]:
    """The values that become a `loop`'s decision to run again."""
    found, pending = set(), loop.body.yields[-1:] if loop.kind is ops.LOOP else []
    while pending:
        found.add(value := pending.pop())
        if isinstance(value, Var) and producer(value, ops.IF):
            pending += set(sources(value)) - found
    return found


def _is_from_clock(value: Value) -> bool:
    pending, seen = list(value.variables()), set[Op]()
    while pending:
        if (op := pending.pop().owner) is not None and op not in seen:
            seen.add(op)
            pending += op.uses() if isinstance(op.kind, Pure) else []
    return any(op.kind is ops.COARSE_CLOCK for op in seen)


def _is_scalar_code(op: Op) -> bool:
    if isinstance(op.kind, Pure) or op.kind in (ops.PUBLISH, ops.COARSE_CLOCK):
        return True
    return op.kind.runs_on_device and not op.kind.effects & ops.Effects.OUTSIDE


def _needs(op: Op) -> str:
    if op.kind.is_loop and launches_in(op.body):
        return "has a loop of unknown length"
    return "calls a library" if op.kind.calls_library else "runs on the host"
