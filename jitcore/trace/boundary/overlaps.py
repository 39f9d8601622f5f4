"""Guards on the memory that arrays share, which the passes take to be apart unless the IR says otherwise."""

from __future__ import annotations

import dataclasses
import itertools

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in, origins
from jitcore.ir.graph import Function
from jitcore.ir.types import ArrayType
from jitcore.runtime.calling import abi, guards
from jitcore.runtime.calling.sites import SiteInfo
from jitcore.trace.boundary.inputs import Inputs
from jitcore.trace.core.signals import Unsupported


def guard_written_views(function: Function, sites: list[SiteInfo]) -> None:
    """The passes take different indices for different elements, which a view from `as_strided` need not be."""
    calls = [op for op in function.body.walk() if op.kind is ops.CALL and op.attrs.get("views")]
    written = set(origins(access.array for access in accesses_in(function.body.ops if calls else ()) if access.writes))
    for op in calls:
        site, results = sites[op.attrs["site"]], zip(op.results, op.attrs["words"], strict=True)
        apart = [guards.SelfOverlap(word, x.array.rank, False) for x, word in results if x in written]
        sites[op.attrs["site"]] = dataclasses.replace(site, guards=(*site.guards, *apart))


def guard_parameters(function: Function, inputs: Inputs) -> None:
    """Note which arrays overlap one that is written. Later calls must have no more such overlaps."""
    params, aliases = function.body.args, Aliases(function)
    targets = {access.array for access in accesses_in(function.body.ops) if access.writes}
    copies, tables = set(inputs.copies.arrays.values()), inputs.copies.array_tables
    arrays = [
        param for param in params if isinstance(param.type, ArrayType) and (param not in copies or param in tables)
    ]
    written = [param for param in arrays if any(aliases.may_alias(param, target) for target in targets)]
    for param in (param for param in written if param not in tables):
        crossed = guards.self_overlaps(inputs.examples[param])
        inputs.guard(guards.SelfOverlap(inputs.word_of(param), param.array.rank, crossed))
        if crossed and guards.is_writeable(inputs.examples[param]):
            raise Unsupported("writing to an array whose elements overlap each other", "pass a copy")
    overlaps = []
    for a, b in itertools.combinations(arrays, 2):
        if (a in written or b in written) and (a in tables or b in tables):
            overlaps.append((params.index(a), params.index(b)))  # the arrays in a long list may lie anywhere
        elif a in written or b in written:
            if guards.overlap(inputs.examples[a], inputs.examples[b]):
                overlaps.append((params.index(a), params.index(b)))
            leaves = [abi.Array(param.array.element.dtype, param.array.rank) for param in (a, b)]
            overlapping = (params.index(a), params.index(b)) in overlaps
            inputs.guard(guards.Overlap(inputs.word_of(a), leaves[0], inputs.word_of(b), leaves[1], overlapping))
    if inputs.snapshots & {*written, *(params[k] for pair in overlaps for k in pair)}:
        raise Unsupported("writing to a column that is also read from the rows of its frame", "read it with .at")
    if overlaps:
        function.attrs["overlaps"] = tuple(overlaps)
