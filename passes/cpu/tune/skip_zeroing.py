"""A large array can come from the system as zeros, and filling it with zeros would only make all its pages resident."""

from __future__ import annotations

import math
from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value, Var, byte_size, const
from jitcore.passes.analysis.loops import chain
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

HUGE_BYTES = 256 << 20  # the runtime keeps no larger block for reuse
LARGE_BYTES = 32 << 20  # nor does malloc, so NumPy's larger zeros cost nothing until they are touched
_FEW_STORES = 1 << 18


def skip_zeroing(function: Function, options: Options) -> Function:
    """The allocation gets the attribute `zero_above`, and the loop that fills it runs only for a smaller array."""
    fills = {op: array for op in function.body.ops if op.kind is ops.FORALL and (array := _zeroed_by(op))}
    users = Usage(function).users if fills else {}
    chosen: dict[Op, Op] = {}
    for fill, array in fills.items():
        first, *others = users[array]
        # Where most pages will be written, a block that has been used before is quicker than their faults.
        limit = LARGE_BYTES if _stores(function.body, set(others)) <= _FEW_STORES else HUGE_BYTES
        if first in chain(fill)[-1].body.ops and interval(byte_size(array.array))[1] > limit:
            assert array.owner is not None
            chosen[fill], array.owner.attrs["zero_above"] = array.owner, limit
    return _Skipper(chosen).run(function)


def _stores(region: Region, users: set[Op]) -> float:
    """How many elements these users of an array may write. A `while` loop that fills a buffer seldom fills it all."""
    total = 0.0
    for op in region.ops:
        if op in users and op.kind not in (ops.LOAD, ops.VIEW, ops.RETURN):
            total += 1 if op.kind is ops.STORE else math.inf
        elif inside := sum(_stores(inner, users) for inner in op.regions):
            total += inside * math.prod(max(interval(n)[1], 1) for _, n in op.kind.trip_counts(op))
    return total


def _zeroed_by(nest: Op) -> Var | None:
    """The new array, if it may be large, that the nest does nothing but store zeros in."""
    body = chain(nest)[-1].body.ops
    if nest.results or len(body) != 1 or body[0].kind is not ops.STORE:
        return None
    value, array = body[0].operands[:2]
    if not isinstance(array, Var) or array.owner is None or array.owner.kind is not ops.ALLOC:
        return None
    return array if value == const(0, value.scalar) and interval(byte_size(array.array))[1] > LARGE_BYTES else None


class _Skipper(Replacer[Op]):
    def replace(self, op: Op, alloc: Op) -> Sequence[Value]:
        is_reused = self.b.apply("less_equal", byte_size(self.value(alloc.result).array), alloc.attrs["zero_above"])
        return self.b.branch(is_reused, lambda: self.copy(op))
