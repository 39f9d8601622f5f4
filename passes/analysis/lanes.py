"""What differs between the lanes of a vectorised loop."""

from __future__ import annotations

import itertools
from collections import defaultdict

from jitcore.ir import combiners, ops
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.ops.control import Flow
from jitcore.ir.ops.memory import address
from jitcore.ir.types import BOOL, I64
from jitcore.ir.values import ZERO, Value, Var, polynomial, static
from jitcore.passes.analysis.loops import counter, is_free_of, regions_of

MAX_INTERLEAVED = 4
PIECE = 4  # adjacent elements that a lane loads at once
NEAR_ROW = 64  # elements: lanes across rows up to this long still read memory about in order


def varying_in(loop: Op) -> set[Var]:
    """The variables that depend on the loop's counter. An array allocated inside has a copy for each lane."""
    varying = {counter(loop)}
    while True:
        known = len(varying)
        if not _propagate(loop.body, varying) or len(varying) == known:
            return varying


def _propagate(region: Region, varying: set[Var]) -> bool:
    """Returns whether there are carried values, which need another round."""
    carries = False
    for op in region.ops:
        if not isinstance(op.kind, Flow):
            if op.results and (op.kind is ops.ALLOC or not varying.isdisjoint(op.uses())):
                varying.update(op.results)
            continue
        for inner in op.regions:
            carries |= _propagate(inner, varying)
        carried = op.kind.carried(op)
        carries |= bool(carried)
        for position, result in enumerate(op.results):
            if not all(is_free_of(x, varying) for x in op.kind.sources(op, position)) or diverges(op, varying):
                varying.update([result, *carried[position : position + 1]])
        if op.kind is ops.FORALL and not varying.isdisjoint(op.results):
            varying.update(op.results)  # the parts of one combiner's state go together
    return carries


def diverges(op: Op, varying: set[Var]) -> bool:
    """Whether lanes may take different paths through a branch or loop."""
    deciding = op.body.yields[-1:] if op.kind is ops.LOOP else op.operands[: 1 if op.kind is ops.IF else 2]
    return not all(is_free_of(value, varying) for value in deciding)


def mask_reductions(loop: Op) -> dict[int, tuple[str, Value]]:
    """The results of a `forall` that count where a condition holds, or ask whether it does anywhere or everywhere.

    Each has its combiner and its condition. The bits of a mask give the answer, with no vector to accumulate in.
    """
    found = {}
    for combiner, at in combiners.groups(loop.attrs.get("combine", ())):
        item = loop.body.yields[at.start]
        cast = producer(item, ops.CAST)
        if (
            combiner.name == "add"
            and cast
            and cast in loop.body.ops
            and item.type is I64
            and cast.operands[0].type is BOOL
        ):
            found[at.start] = combiner.name, cast.operands[0]
        elif combiner.name in ("logical_and", "logical_or"):
            found[at.start] = combiner.name, item
    return found


def stride_of(access: ops.Access, loop_counter: Var, varying: set[Var]) -> Value | None:
    """The distance between the elements of neighbouring lanes, or None where it is not the same for all."""
    assert access.at is not None
    terms = address(access.array, access.at).terms().items()
    moving = {monomial: n for monomial, n in terms if loop_counter in monomial or not varying.isdisjoint(monomial)}
    line = along_lanes(polynomial(moving), loop_counter, varying)
    return line[0] if line else None


def along_lanes(offset: Value, loop_counter: Var, varying: set[Var]) -> tuple[Value, Value] | None:
    """The offset's slope and intercept in the counter, if those are the same in all lanes."""
    parts = offset.split(loop_counter)
    return parts if parts and is_free_of(parts[0], varying) and is_free_of(parts[1], varying) else None


def interleaved_stores(loop: Op, varying: set[Var]) -> dict[Op, list[Op]]:
    """Adjacent stores, each with all of its group, that between them fill the gaps which each one's stride leaves."""
    found: dict[Op, list[Op]] = {}
    for region in regions_of(loop.body):
        for k, op in enumerate(region.ops):
            if op.kind is not ops.STORE or op in found:
                continue
            if op.operands[1] in varying or op.operands[0].scalar.kind == "c":
                continue  # the lanes' scratch, and the parts of a complex number, are interleaved already
            stride = static(stride_of(op.kind.accesses(op)[0], counter(loop), varying) or ZERO) or 0
            group = region.ops[k : k + stride]
            if 1 < stride <= MAX_INTERLEAVED and [_distance(op, other) for other in group] == list(range(stride)):
                found |= dict.fromkeys(group, group)
    return found


def is_far_load(op: Op, loop_counter: Var, varying: set[Var]) -> bool:
    """Whether it loads a wide number for each lane, at a stride that is likely too long to shuffle whole vectors."""
    if op.kind is not ops.LOAD or op.result not in varying or op.operands[0] in varying:
        return False
    if op.result.scalar.kind == "c" or op.result.scalar.dtype.itemsize < 4:
        return False
    (access,) = op.kind.accesses(op)
    if (stride := stride_of(access, loop_counter, varying)) is None:
        return False
    known = static(stride)
    return not is_along_rows(access, loop_counter) if known is None else abs(known) > MAX_INTERLEAVED


def is_along_rows(access: ops.Access, loop_counter: Var) -> bool:
    return loop_counter in (access.at or ())[access.array.array.order[-1]].variables()


def adjacent_loads(region: Region, loop_counter: Var, varying: set[Var]) -> dict[Op, list[Op]]:
    """Far loads of neighbouring elements, each with all of its group in the order of those.

    A group may run where its first load stands, since nothing in between writes or raises.
    """
    rows: dict[tuple[Value, Value, int], dict[int, Op]] = defaultdict(dict)
    barriers = 0
    for op in region.ops:
        if is_far_load(op, loop_counter, varying):
            offset = address(op.operands[0], op.operands[1:])
            constant = offset.terms().get((), 0)
            rows[op.operands[0], offset - constant, barriers][constant] = op
        elif op.regions or op.kind.effects > ops.Effects.READS:
            barriers += 1
    found: dict[Op, list[Op]] = {}
    for row in rows.values():
        for count, start in itertools.product((PIECE, 2), sorted(row)):
            group = [row[k] for k in range(start, start + count) if k in row and row[k] not in found]
            if len(group) == count:
                found |= dict.fromkeys(group, group)
    return found


def piecewise_stores(region: Region) -> dict[Op, tuple[Value, Op]]:
    """Adjacent stores of all the pieces of one number, side by side: each with that number and the first store."""
    found: dict[Op, tuple[Value, Op]] = {}
    for k, op in enumerate(region.ops):
        if op.kind is ops.STORE and (split := producer(op.operands[0], ops.BITCAST)):
            count = split.operands[0].scalar.dtype.itemsize // split.result.scalar.dtype.itemsize
            group = region.ops[k : k + count]
            is_row = count > 1 and [_distance(op, other) for other in group] == list(range(count))
            if is_row and (whole := ops.BITCAST.joined([other.operands[0] for other in group])) is not None:
                found |= dict.fromkeys(group, (whole, op))
    return found


def _distance(store: Op, other: Op) -> int | None:
    """How many elements further on `other` stores, if it is a store to the same array."""
    array = store.operands[1]
    if other.kind is not ops.STORE or other.operands[1] is not array:
        return None
    return static(address(array, other.operands[2:]) - address(array, store.operands[2:]))
