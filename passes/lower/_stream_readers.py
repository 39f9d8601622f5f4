"""Finds the loops that could use a `stream` a slab of rows at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.ops import Effects
from jitcore.ir.values import ZERO, Const, Value, Var
from jitcore.passes.analysis.column_reductions import column_reductions
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import counter, is_counted
from jitcore.passes.analysis.usage import Usage


class Readers(NamedTuple):
    """Each of the `stages` makes an array of the one before, row by row. Only `last` reads the last of them."""

    source: Op
    arrays: tuple[Var, ...]  # the source's, and that of each stage
    stages: tuple[Op, ...]
    last: Op
    over_rows: Sequence[Op]  # the loops that count the rows: `last` itself, or its reductions down columns
    checks: tuple[Op, ...]  # which come after the source and before `last`


def readers_of(source: Op, region: Region, usage: Usage, aliases: Aliases) -> Iterator[Readers]:
    """With ever more stages. All will run where `last` is, so no op before it may be seen or change their inputs."""
    arrays, stages, checks = [source.result], list[Op](), list[Op]()
    if source.result in usage.written or not usage.only_elements(source.result):
        return
    rows, loads = source.result.array.shape[0], set(usage.users[source.result])
    inputs = read_by([source]) & set(source.free_variables())
    for op in region.ops[region.ops.index(source) + 1 :]:
        written = written_by([op])
        if aliases.may_any_alias(inputs, written):
            return
        if loads.isdisjoint(op.walk()):
            if not _only_checks_can_be_seen(op) or any(map(aliases.is_visible, written)):
                return
            checks += [x for x in op.walk() if x.kind is ops.CHECK]
            continue
        if _can_be_seen(op) or not (over_rows := _loops_over_rows(op, loads, rows)):
            return
        yield Readers(source, tuple(arrays), tuple(stages), op, over_rows, tuple(checks))
        if over_rows != [op] or not (made := _made_by_rows(op, region, usage)):
            return
        arrays.append(made)
        stages.append(op)
        inputs |= read_by([op]) & set(op.free_variables())
        loads = set(usage.users[made]).difference(op.walk())


def _can_be_seen(op: Op) -> bool:
    return bool(ops.effects_of(op) & (Effects.RAISES | Effects.OUTSIDE))


def _only_checks_can_be_seen(op: Op) -> bool:
    """Those in a loop do not count as such, since what is done before one fails could not run on threads."""
    if op.kind is ops.IF:
        return all(_only_checks_can_be_seen(inner) for region in op.regions for inner in region.ops)
    return op.kind is ops.CHECK or not _can_be_seen(op)


def _loops_over_rows(op: Op, loads: set[Op], rows: Value) -> list[Op]:
    """Those that hold all the loads between them, or none."""
    if any(load.kind is not ops.LOAD for load in loads):
        return []
    for loops in ([op], column_reductions(op) if op.kind is ops.FORALL else []):
        inside = {loop: found for loop in loops if (found := loads.intersection(loop.walk()))}
        if sum(map(len, inside.values())) == len(loads) and all(_goes_in_order(*x, rows) for x in inside.items()):
            return list(inside)
    return []


def _goes_in_order(loop: Op, accesses: Iterable[Op], rows: Value) -> bool:
    """Whether each iteration touches one row, and the next iteration the next. A `forall` must touch them all."""
    if not is_counted(loop):
        return False
    offsets = {row_of(access) - counter(loop) for access in accesses}
    if loop.kind is ops.FORALL:
        return offsets == {ZERO} and loop.operands == [ZERO, rows]
    return len(offsets) == 1 and isinstance(offsets.pop(), Const)


def row_of(access: Op) -> Value:
    return access.operands[1 + (access.kind is ops.STORE)]


def _made_by_rows(loop: Op, region: Region, usage: Usage) -> Var | None:
    """The temporary of this region that is all a `forall` gives, if each iteration has a row of it to itself."""
    written = written_by([loop]) & set(loop.free_variables())
    if loop.kind is not ops.FORALL or loop.results or len(written) != 1:
        return None
    (array,) = written
    if producer(array, ops.ALLOC) not in region.ops or not array.array.shape or not usage.only_elements(array):
        return None
    own = set(usage.users[array]).intersection(loop.walk())
    return array if _goes_in_order(loop, own, array.array.shape[0]) else None
