"""Brings together the stores that fill one short row, such as a point's x, y and z."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.memory import address
from jitcore.ir.values import Value
from jitcore.passes.analysis.lanes import MAX_INTERLEAVED
from jitcore.passes.options import Options


def group_stores(function: Function, options: Options) -> Function:
    """Side by side and in order, they can be interleaved in registers, where each alone would scatter its lanes."""
    aliases = Aliases(function)
    for loop in function.body.walk():
        for stores in list(_rows(loop.body)) if loop.kind is ops.FORALL else ():
            body = loop.body.ops
            start, stop = min(map(body.index, stores)), max(map(body.index, stores)) + 1
            others = [op for op in body[start:stop] if op not in stores]
            touches = any(aliases.may_alias(access.array, stores[0].operands[1]) for access in accesses_in(others))
            if not touches and not any(ops.may_raise(op) for op in others):
                body[start:stop] = others + stores
    return function


def _rows(region: Region) -> Iterator[list[Op]]:
    """The stores to a few consecutive elements, in the order of those."""
    found: dict[tuple[Value, Value], list[tuple[int, Op]]] = defaultdict(list)
    for op in region.ops:
        if op.kind is ops.STORE:
            offset = address(op.operands[1], op.operands[2:])
            constant = offset.terms().get((), 0)
            found[op.operands[1], offset - constant].append((constant, op))
    for stores in found.values():
        constants, row = zip(*sorted(stores, key=lambda store: store[0]), strict=True)
        if 1 < len(row) <= MAX_INTERLEAVED and constants == tuple(range(constants[0], constants[0] + len(row))):
            yield list(row)
