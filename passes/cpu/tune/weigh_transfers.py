"""In a time loop, threads must earn the cost of moving data between the caches of their cores."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitcore.ir.analysis.aliasing import Access, Aliases, buffer_of
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.memory import address
from jitcore.ir.values import Var, static
from jitcore.passes.analysis.cost import expected_work, likely_most
from jitcore.passes.analysis.loops import counter, defined_in, is_counted
from jitcore.passes.options import Options

_LINE = 64  # bytes
_LINES_PER_LAUNCH = 128  # taking this many to another core and back costs as much as the thread threshold's work
_CACHED_LINES = 1 << 14  # a core keeps no more to itself, so the rest comes from afar whoever asks


class _Footprint(NamedTuple):
    lines: float
    writes: bool


def weigh_transfers(function: Function, options: Options) -> Function:
    """Raises `threads`, the least work worth sharing, of a loop whose arrays other loops of the same step touch.

    What a serial loop touches, such as a boundary or a cheap copy, moves to its core and back in every step. Loops
    that are all threaded leave their data in place, so a dear one may also wait until its cheap neighbour is large
    enough. Only the run-time test changes, and so no result does.
    """
    aliases, launch = Aliases(function), options.thread_threshold
    for op in function.body.walk():
        if op.kind.is_sequential and _has_threads(op):
            _weigh(list(_nests(op.body)), aliases, launch)
    return function


def _has_threads(op: Op) -> bool:
    return any("threads" in inner.attrs for inner in op.walk())


def _nests(region: Region) -> Iterator[Op]:
    """The loops of one step, each threaded or wholly serial. An inner time loop is weighed by itself."""
    for op in region.ops:
        if "threads" in op.attrs or (op.kind.is_loop and not _has_threads(op)):
            yield op
        elif not op.kind.is_sequential:
            for inner in op.regions:
                yield from _nests(inner)


def _weigh(nests: Sequence[Op], aliases: Aliases, launch: int) -> None:
    footprints = {nest: _footprints(nest) for nest in nests}
    work = {nest: expected_work(nest) for nest in nests if "threads" in nest.attrs}

    def beside_serial(nest: Op, others: Sequence[Op]) -> float:
        lines = sum(_contended(footprints[nest], footprints[other], aliases) for other in others)
        return launch + min(lines, _CACHED_LINES) * (launch // _LINES_PER_LAUNCH)

    serial = [nest for nest in nests if nest not in work]
    least = {nest: beside_serial(nest, serial) for nest in work}
    for nest in work:
        waits = (
            min(least[other] * work[nest] / work[other], beside_serial(nest, [*serial, other]))
            for other in work
            if other is not nest
        )
        nest.attrs["threads"] = round(max([least[nest], *waits]))


def _contended(ours: dict[Var, _Footprint], theirs: dict[Var, _Footprint], aliases: Aliases) -> float:
    """The cache lines that two loops both touch. Those that neither writes can be in every cache at once."""
    total = 0.0
    for array, other in theirs.items():
        rivals = (own for x, own in ours.items() if (own.writes or other.writes) and aliases.may_alias(x, array))
        total += min(other.lines, max((own.lines for own in rivals), default=0))
    return total


def _footprints(nest: Op) -> dict[Var, _Footprint]:
    found: dict[Var, _Footprint] = {}
    private = defined_in(nest)

    def visit(op: Op, around: Sequence[Op]) -> None:
        for access in op.kind.accesses(op) if op.kind.moves_element else ():
            if (array := buffer_of(access.array)) not in private:
                lines, writes = found.get(array, (0, False))
                found[array] = _Footprint(max(lines, _lines(access, around, private)), writes or access.writes)
        for region in op.regions:
            for inner in region.ops:
                visit(inner, [*around, op] if is_counted(op) else around)

    visit(nest, [])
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
