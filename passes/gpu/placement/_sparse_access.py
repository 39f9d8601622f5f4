"""Tells whether a loop on the host reaches only a small part of a large array."""

from __future__ import annotations

from collections.abc import Iterator

from jitcore.ir.analysis.aliasing import buffer_of
from jitcore.ir.graph import Op
from jitcore.ir.values import ONE, ZERO, Value, Var, byte_size, const, static
from jitcore.passes.analysis.cost import OPEN_LOOP_TRIPS
from jitcore.passes.analysis.dependence import extremes
from jitcore.passes.analysis.loops import defined_in, is_counted, trip_count

LARGE = 1 << 18  # bytes. Copying fewer takes about as long as a launch and the wait for it.
_COMMON, _ITS_OWN = 1 << 10, 1 << 20  # guesses for an extent that the loop's length depends on too, or does not


def may_be_sparse(count: Value, array: Value, spacing: int) -> bool:
    """Whether the array may well be large, with `spacing` bytes or more for each of `count` accesses."""
    size = byte_size(array.array)
    guesses = dict.fromkeys(count.variables(), ONE)
    guesses |= {x: const(_COMMON if x in guesses else _ITS_OWN) for x in size.variables()}
    return (static(size.substitute(guesses)) or 0) >= max((static(count.substitute(guesses)) or 0) * spacing, LARGE)


def accesses_to(buffer: Var, loop: Op) -> Value:
    """About how many the loop makes."""
    inside = defined_in(loop)

    def counts(op: Op) -> Iterator[Value]:
        yield from (ONE for access in op.kind.accesses(op) if buffer_of(access.array) is buffer)
        bounds = extremes(trip_count(op), inside, upper=True) if is_counted(op) else None
        trips = bounds[0] if bounds else const(OPEN_LOOP_TRIPS if op.kind.is_loop else 1)
        yield from (trips * n for region in op.regions for inner in region.ops for n in counts(inner))

    return sum(counts(loop), ZERO)
