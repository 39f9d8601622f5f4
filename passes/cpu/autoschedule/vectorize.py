"""Chooses, in each nest, the loop to run in SIMD lanes, and how many lanes."""

from __future__ import annotations

import math
from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.memory import address
from jitcore.ir.types import ScalarType
from jitcore.ir.values import ONE, Const, Value, Var
from jitcore.passes.analysis.cost import expected_trips
from jitcore.passes.analysis.lanes import (
    NEAR_ROW,
    PIECE,
    adjacent_loads,
    diverges,
    interleaved_stores,
    is_along_rows,
    is_far_load,
    stride_of,
    varying_in,
)
from jitcore.passes.analysis.loops import counter, has_loops, is_free_of, static_trips, trip_count
from jitcore.passes.cpu.verbs.vectorize import MAX_LANES, Vectorize, busiest_ops, element_bits, obstacle
from jitcore.passes.options import Options
from jitcore.passes.schedule.apply import decide, step
from jitcore.passes.schedule.steps import Step
from jitcore.passes.schedule.transform import Scope

_LATENCY = 8  # of an iteration that waits for a floating-point result of the one before
_HORIZONTAL = 14  # combining the lanes of a reduction
_MISPREDICTION = 6
_STREAMS = 8  # rows that are written side by side. More compete for the ways of the nearest cache.
_FAR = 64  # elements
_PER_LANE = ("floor_divide", "remainder", "fmod", "gcd", "lcm")  # there are no vector instructions to divide integers

Plan = tuple[float, dict[Op, int]]  # a cost, and for some loops their lanes


def vectorize(function: Function, options: Options) -> Function:
    """Any `forall` may be chosen, also one with loops inside. One that stays scalar gets `scalar`, with the reason."""
    return decide(function, options, _choose, Vectorize)


def _choose(scope: Scope) -> Iterator[Step]:
    chosen = _Planner(scope.options, scope.aliases).region(scope.kernel.body)[1]
    outer = [loop for loop in chosen if has_loops(loop.body) and "rare" not in scope.kernel.attrs]
    for loop in outer:  # steps that reshape loops come first
        varying = varying_in(loop)
        yield from (step("unroll", op, PIECE) for op in loop.body.walk() if _row_loads(op, counter(loop), varying))
    for loop, lanes in chosen.items():
        yield step("vectorize", loop, lanes)


def _row_loads(op: Op, lane: Var, varying: set[Var]) -> list[Op]:
    """If the op is a reduction in which each lane walks along a row, those loads. Unrolled, they are adjacent."""
    is_reduction = op.kind is ops.FORALL and op.results and ops.effects_of(op) <= ops.Effects.READS
    if not is_reduction or any(x.regions for x in op.body.ops) or expected_trips(op) < 2 * PIECE:
        return []
    loads = (x for x in op.body.ops if is_far_load(x, lane, varying))
    return [x for x in loads if address(x.operands[0], x.operands[1:]).slope(counter(op)) == ONE]


class _Planner:
    def __init__(self, options: Options, aliases: Aliases) -> None:
        self.options, self.aliases = options, aliases

    def region(self, region: Region) -> Plan:
        total, chosen = 0.0, {}
        for op in region.ops:
            cost, loops = self.op(op) if op.regions else (op.kind.cost, {})
            total += cost
            chosen.update(loops)
        return total, chosen

    def op(self, op: Op) -> Plan:
        plans = [self.region(region) for region in op.regions]
        cost, chosen = sum(plan[0] for plan in plans), {k: v for plan in plans for k, v in plan[1].items()}
        if op.kind is ops.IF:
            return cost / 2 + _MISPREDICTION, chosen
        if not op.kind.is_loop:
            return cost, chosen
        cost = expected_trips(op) * _iteration(op, cost)
        if op.kind is not ops.FORALL or (chosen and _least_cost(op.body) >= cost):
            return cost, chosen  # such as a few tiles, whose lanes could not make up for those of the loops inside
        varying = varying_in(op)
        if reason := obstacle(op, varying, self.aliases):
            op.attrs |= {} if chosen else {"scalar": reason}
            return cost, chosen
        lanes, width = self.lanes(op, varying)
        widened = (
            math.ceil(expected_trips(op) / lanes) * (lanes / width) * (_Widened(op, varying, width).cost(op.body) + 1)
        )
        widened += _HORIZONTAL * len(op.results)
        if widened < 0.9 * cost or (self.options.force_vectors and not chosen):
            return widened, {op: lanes}
        op.attrs |= {} if chosen else {"scalar": "its elements are too few or too scattered"}
        return cost, chosen

    def lanes(self, loop: Op, varying: set[Var]) -> tuple[int, int]:
        """How many lanes to have, and how many of them are in one register."""
        inner, bits, nested = busiest_ops(loop), element_bits(loop, varying), has_loops(loop.body)
        width = self.options.machine.vector_bits // max(bits)
        if "wants" in loop.attrs:
            return loop.attrs["wants"], loop.attrs["wants"]
        # Several registers at once hide the latency of accumulators, searches and long polynomials.
        arithmetic = sum(op.kind.cost for op in inner)
        registers = 4 if (loop.results or nested) and arithmetic < 24 else 2 if arithmetic < 400 else 1
        registers = min(max(registers, max(bits) // min(bits) // 2), 4 if len(loop.results) < 2 else 2)
        if nested and any(_writes_own_line(op, loop, varying) for op in inner):
            registers = min(registers, _STREAMS // width)
        registers, trips = max(1, min(registers, MAX_LANES // width)), static_trips(loop)
        # Idle lanes cost little in a loop that would otherwise wait for its accumulator.
        while trips is not None and registers > 1 and -trips % (registers * width) > trips // (4 if nested else 8):
            registers //= 2
        return registers * width, width


def _writes_own_line(op: Op, loop: Op, varying: set[Var]) -> bool:
    """Whether it is a store whose lanes lie in different rows, as those of a recurrence along rows do."""
    if op.kind is not ops.STORE or op.operands[1] in varying:
        return False
    (access,) = op.kind.accesses(op)
    if (stride := stride_of(access, counter(loop), varying)) is None or interval(stride)[1] < _FAR:
        return False
    return interval(stride)[0] > 1 or not is_along_rows(access, counter(loop))


def _least_cost(region: Region) -> float:
    """Of a register's worth of iterations, however their ops are widened."""
    total = 0.0
    for op in region.ops:
        if op.regions:
            total += sum(map(_least_cost, op.regions)) * (expected_trips(op) if op.kind.is_loop else 0.5)
        elif op.kind.cost:
            total += 1
    return total


def _iteration(loop: Op, cost: float) -> float:
    waits = any(isinstance(result.type, ScalarType) and result.type.kind in "fc" for result in loop.results)
    return max(cost + 1, _LATENCY * waits)


class _Widened:
    """The cost of one register's worth of iterations."""

    def __init__(self, loop: Op, varying: set[Var], width: int) -> None:
        self.counter, self.varying, self.width = counter(loop), varying, width
        self.interleaved = interleaved_stores(loop, varying)
        self.pieces: set[Op] = set()  # the loads that share a whole piece: a mere pair saves too little to count

    def cost(self, region: Region) -> float:
        total = 0.0
        groups = adjacent_loads(region, self.counter, self.varying)
        self.pieces.update(op for op, group in groups.items() if len(group) == PIECE)
        for op in region.ops:
            if op.kind.is_loop:
                if (loads := _row_loads(op, self.counter, self.varying)) and interval(trip_count(op))[1] <= NEAR_ROW:
                    self.pieces.update(loads)
                total += expected_trips(op) * (self.cost(op.body) + 1) * (1.5 if diverges(op, self.varying) else 1)
            elif op.regions:
                total += 3 + sum(map(self.cost, op.regions)) / (1 if diverges(op, self.varying) else 2)
            elif op in self.interleaved:
                total += len(self.interleaved[op])
            elif op in self.pieces:
                total += self.access(op.kind.accesses(op)[0]) / PIECE + math.log2(PIECE)
            elif op.kind.moves_element:
                total += self.access(op.kind.accesses(op)[0])
            elif op.kind.name in _PER_LANE and op.result in self.varying and op.result.scalar.kind != "f":
                by_constant = isinstance(op.operands[1], Const)
                total += self.width * (4 if by_constant else op.kind.cost + 2)
            else:
                total += op.kind.cost
        return total

    def access(self, access: ops.Access) -> float:
        scattered = self.width * (2.0 if access.writes else 1.5)
        if access.array in self.varying:
            return 1 if all(is_free_of(i, self.varying) for i in access.at or ()) else scattered
        stride: Value | None = stride_of(access, self.counter, self.varying)
        if stride is None:
            return scattered + self.width
        if isinstance(stride, Const):
            shuffled = stride.value == -1 or (1 < stride.value <= 4 and not access.writes)
            return 1 if stride.value in (0, 1) else abs(stride.value) + 1 if shuffled else scattered
        # The stride of an array's fastest axis, or a test for broadcasting, is usually 1.
        return 2 if is_along_rows(access, self.counter) and interval(stride)[0] <= 1 else scattered
