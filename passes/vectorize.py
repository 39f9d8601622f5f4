"""Chooses, in each nest, the loop to run in SIMD lanes, and how many lanes."""

from __future__ import annotations

import math

from jitcore.ir import ops
from jitcore.ir.aliasing import Aliases
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.control import Flow
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.ranges import interval
from jitcore.ir.types import BOOL, I64, ScalarType
from jitcore.ir.values import Const, Value, Var, product, static
from jitcore.passes.analysis.cost import expected_trips
from jitcore.passes.analysis.dependence import any_alias, read_by, written_by
from jitcore.passes.analysis.lanes import diverges, mask_reductions, stride_of, varying_in
from jitcore.passes.analysis.loops import (
    counter,
    defined_in,
    has_loops,
    is_counted,
    is_free_of,
    static_trips,
    trip_count,
)
from jitcore.passes.options import Options

_MAX_LANE_SCRATCH = 64  # elements of an array that each lane gets a copy of
_MAX_LANES = 64  # so that a mask fits an integer register
_LATENCY = 8  # of an iteration that waits for a floating-point result of the one before
_HORIZONTAL = 14  # combining the lanes of a reduction
_MISPREDICTION = 6
_PER_LANE = ("floor_divide", "remainder", "fmod", "gcd", "lcm")  # there are no vector instructions to divide integers

Plan = tuple[float, dict[Op, tuple[int, int]]]  # a cost, and for some loops their lanes and those of one register


def vectorize(function: Function, options: Options) -> Function:
    """Sets `lanes`, and `width`: the lanes in one register. The code generator widens the loop's body to match.

    Any `forall` may be chosen, also one with loops inside. Those then run in step, for all lanes at once.
    """
    aliases = Aliases(function)
    for loop, (lanes, width) in _Planner(options, aliases).region(function.body)[1].items():
        loop.attrs |= {"lanes": lanes, "width": width}
        if _raises_after_waiting(loop):
            loop.attrs["retry"] = True  # if some lanes take very long, those before them run again alone
        elif interval(trip_count(loop))[0] >= lanes and _can_run_twice(loop, aliases):
            loop.attrs["overlap"] = True  # the last vector may step back to fit
    return function


def _can_run_twice(loop: Op, aliases: Aliases) -> bool:
    return not any_alias(read_by([loop]), written_by([loop]) - defined_in(loop), aliases)


def _raises_after_waiting(loop: Op) -> bool:
    """Whether a lane may reach a check only once the others have left an open loop, which they might never do."""
    inner = list(loop.body.walk())
    for position, waited in enumerate(inner):
        if waited.kind is ops.LOOP:
            around = [op for op in inner[:position] if op.kind.is_loop and waited in op.walk()]
            later = {*inner[position:], *(op for outer in around for op in outer.walk())} - set(waited.walk())
            if any(op.kind is ops.CHECK for op in later):
                return True
    return False


def _obstacle(loop: Op, varying: set[Var], aliases: Aliases) -> str | None:
    inner = list(loop.body.walk())
    if len({op.attrs.get("error") for op in inner if op.kind is ops.CHECK}) > 1:
        return "it may raise errors of several kinds"
    if _raises_after_waiting(loop) and not _can_run_twice(loop, aliases):
        return "it updates an array, and may raise after a loop that need not end"
    for op in inner:
        if op.kind is ops.ALLOC:
            size = static(product(op.result.array.shape))
            if size is None or size > _MAX_LANE_SCRATCH:
                return "it needs a large scratch array"
        elif not isinstance(op.kind, Pure | Flow) and op.kind not in (ops.LOAD, ops.STORE, ops.CHECK):
            return f"it contains a {op.kind.name}"
        elif is_counted(op) and diverges(op, varying):
            return "the length of a loop inside differs between iterations"
    return None


def _bits(type: ScalarType) -> int:
    return max(32 * (type.kind == "f"), type.dtype.itemsize * (4 if type.kind == "c" else 8))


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
        if op.kind is not ops.FORALL:
            return cost, chosen
        varying = varying_in(op)
        if reason := _obstacle(op, varying, self.aliases):
            op.attrs |= {} if chosen else {"scalar": reason}
            return cost, chosen
        lanes, width = self.lanes(op, varying)
        widened = (
            math.ceil(expected_trips(op) / lanes) * (lanes / width) * (_Widened(op, varying, width).cost(op.body) + 1)
        )
        widened += _HORIZONTAL * len(op.results)
        if widened < 0.9 * cost or (self.options.force_vectors and not chosen):
            return widened, {op: (lanes, width)}
        op.attrs |= {} if chosen else {"scalar": "its elements are too few or too scattered"}
        return cost, chosen

    def lanes(self, loop: Op, varying: set[Var]) -> tuple[int, int]:
        # Where there are loops inside, the time goes there.
        nested = [op for outer in loop.body.walk() if outer.kind.is_loop for op in outer.walk()]
        inner = list(dict.fromkeys(nested)) or list(loop.body.walk())
        wide = varying - {loop.body.yields[k] for k in mask_reductions(loop)}
        wide -= {op.result for op in inner if op.kind is ops.CAST and op.result.type is I64 and nested}
        types = [x.scalar for op in inner for x in op.results if x in wide and isinstance(x.type, ScalarType)]
        moved = [access.array.array.element for op in inner for access in op.kind.accesses(op)]
        bits = [_bits(type) for type in types if type is not BOOL] + [_bits(type) for type in moved] or [64]
        width = self.options.vector_bits // max(bits)
        # Several registers at once hide the latency of accumulators, searches and long polynomials.
        arithmetic = sum(op.kind.cost for op in inner)
        registers = 4 if (loop.results or has_loops(loop.body)) and arithmetic < 24 else 2 if arithmetic < 400 else 1
        registers = min(max(registers, max(bits) // min(bits) // 2), 4 if len(loop.results) < 2 else 2)
        registers, trips = max(1, min(registers, _MAX_LANES // width)), static_trips(loop)
        # Idle lanes cost little in a loop that would otherwise wait for its accumulator.
        while trips is not None and registers > 1 and -trips % (registers * width) > trips // (4 if nested else 8):
            registers //= 2
        return registers * width, width


def _iteration(loop: Op, cost: float) -> float:
    waits = any(isinstance(result.type, ScalarType) and result.type.kind in "fc" for result in loop.results)
    return max(cost + 1, _LATENCY * waits)


class _Widened:
    """The cost of one register's worth of iterations."""

    def __init__(self, loop: Op, varying: set[Var], width: int) -> None:
        self.counter, self.varying, self.width = counter(loop), varying, width

    def cost(self, region: Region) -> float:
        total = 0.0
        for op in region.ops:
            if op.kind.is_loop:
                total += expected_trips(op) * (self.cost(op.body) + 1) * (1.5 if diverges(op, self.varying) else 1)
            elif op.regions:
                total += 3 + sum(map(self.cost, op.regions)) / (1 if diverges(op, self.varying) else 2)
            elif op.kind in (ops.LOAD, ops.STORE):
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
        fastest = (access.at or ())[access.array.array.order[-1]]
        return 2 if self.counter in fastest.variables() and interval(stride)[0] <= 1 else scattered
