"""Threads must earn the cost of moving data between the caches of their cores."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Access, Aliases, buffer_of
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.memory import address
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Var, static
from jitcore.passes.analysis.cost import UNKNOWN_TRIPS, expected_work, likely_most
from jitcore.passes.analysis.loops import counter, defined_in, is_counted
from jitcore.passes.options import Options

_LINE = 64  # bytes
_LINES_PER_LAUNCH = 128  # taking this many to another core and back costs as much as the thread threshold's work
_CACHED_LINES = 1 << 14  # a core keeps no more to itself, so the rest comes from afar whoever asks
_TIME_LOOP_MARGIN = 4  # the data of a small step is in one core's cache, where it takes less time than its estimate
_REACH = 8  # statements before and after a loop that count as its neighbours


class _Footprint(NamedTuple):
    lines: float
    writes: bool


def weigh_transfers(function: Function, options: Options) -> Function:
    """Raises `threads`, the least work worth sharing, of a loop whose arrays its neighbours touch.

    What a library call or a serial loop touches, such as a boundary or a cheap copy, moves to its core and back. Loops
    that are all threaded leave their data in place, so a dear one may also wait until its cheap neighbour is large
    enough. Only the run-time test changes, and so no result does.
    """
    aliases, threshold = Aliases(function), options.thread_threshold
    line_cost = threshold // _LINES_PER_LAUNCH
    _weigh(function.body, {}, aliases, threshold, line_cost)
    for loop in (op for op in function.body.walk() if op.kind.is_sequential and _has_threads(op)):
        _weigh(loop.body, _successors(loop), aliases, threshold * _TIME_LOOP_MARGIN, line_cost)
    return function


def _has_threads(op: Op) -> bool:
    return any("threads" in inner.attrs for inner in op.walk())


def _successors(loop: Op) -> dict[Var, Var]:
    """For each array that a step is given, the new one that it makes for the next step. They count as one."""
    carried = loop.kind.carried(loop)
    pairs = zip(carried, loop.body.yields, strict=False)
    return {old: buffer_of(new) for old, new in pairs if isinstance(old.type, ArrayType) and new not in carried}


def _statements(region: Region) -> Iterator[Op]:
    """Library calls, and loops that are threaded or wholly serial. A time loop inside is weighed by itself."""
    for op in region.ops:
        if "threads" in op.attrs or op.kind in (ops.MATMUL, ops.CALL) or (op.kind.is_loop and not _has_threads(op)):
            yield op
        elif not op.kind.is_sequential:
            for inner in op.regions:
                yield from _statements(inner)


def _weigh(step: Region, successors: dict[Var, Var], aliases: Aliases, launch: int, line_cost: int) -> None:
    statements = list(_statements(step))
    work = {op: expected_work(op) for op in statements if "threads" in op.attrs}
    footprints = functools.cache(functools.partial(_footprints, successors=successors))
    shared: dict[Op, dict[Op, float]] = {}  # the lines that each threaded loop has in common with its neighbours
    for k, nest in enumerate(statements):
        if nest in work:
            near = dict.fromkeys(statements[(k + gap) % len(statements)] for gap in range(-_REACH, _REACH + 1))
            shared[nest] = {op: _contended(footprints(nest), footprints(op), aliases) for op in near if op is not nest}

    def threshold(lines: float) -> float:
        return launch + min(lines, _CACHED_LINES) * line_cost

    moved = {nest: sum(lines for op, lines in shared[nest].items() if op not in work) for nest in work}
    # Staying serial moves data too: what the loop shares with neighbours that are threaded whatever it does.
    certain = {nest for nest in work if work[nest] >= threshold(moved[nest])}
    moved = {nest: max(0, moved[nest] - sum(n for op, n in shared[nest].items() if op in certain)) for nest in work}
    for nest in work:
        waits = (
            min(threshold(moved[other]) * work[nest] / work[other], threshold(moved[nest] + lines))
            for other, lines in shared[nest].items()
            if other in work
        )
        nest.attrs["threads"] = round(max([threshold(moved[nest]), *waits]))


def _contended(ours: dict[Var, _Footprint], theirs: dict[Var, _Footprint], aliases: Aliases) -> float:
    """The cache lines that two loops both touch. Those that neither writes can be in every cache at once."""
    total = 0.0
    for array, other in theirs.items():
        rivals = (own for x, own in ours.items() if (own.writes or other.writes) and aliases.may_alias(x, array))
        total += min(other.lines, max((own.lines for own in rivals), default=0))
    return total


def _footprints(nest: Op, successors: dict[Var, Var]) -> dict[Var, _Footprint]:
    found: dict[Var, _Footprint] = {}
    private = defined_in(nest)

    def note(access: Access, lines: float) -> None:
        if (array := buffer_of(access.array)) not in private:
            array = successors.get(array, array)
            before = found.get(array, _Footprint(0, writes=False))
            found[array] = _Footprint(max(before.lines, lines), before.writes or access.writes)

    def visit(op: Op, around: Sequence[Op]) -> None:
        for access in op.kind.accesses(op) if op.kind.moves_element else ():
            note(access, _lines(access, around, private))
        for region in op.regions:
            for inner in region.ops:
                visit(inner, [*around, op] if is_counted(op) else around)

    if nest.regions:
        visit(nest, [])
    else:
        results = [Access(x, None, writes=True) for x in nest.results if isinstance(x.type, ArrayType)]
        for access in (*nest.kind.accesses(nest), *results):
            note(access, _all_lines(access))
    return found


def _lines(access: Access, around: Sequence[Op], computed: set[Var]) -> float:
    """About how many cache lines the access touches, over all iterations of the loops around it."""
    type, offset = access.array.array, address(access.array, access.at or ())
    for loop in reversed(around):  # a chunk's counter shows only in where the loop inside it starts
        offset = offset.substitute({counter(loop): counter(loop) + loop.operands[0]})
    per_line = _LINE / type.element.dtype.itemsize
    is_affine = computed.intersection(offset.variables()) <= set(map(counter, around))
    moving = [loop for loop in around if not is_affine or counter(loop) in offset.variables()]
    strides = (static(parts[0]) for loop in moving if (parts := offset.split(counter(loop))))
    gap = min([per_line, *(abs(stride) for stride in strides if stride)])
    whole = math.prod(static(n) or math.inf for n in type.shape)
    return min(math.prod(map(likely_most, moving)) * gap, whole) / per_line


def _all_lines(access: Access) -> float:
    type = access.array.array
    return math.prod(static(n) or UNKNOWN_TRIPS for n in type.shape) * type.element.dtype.itemsize / _LINE
