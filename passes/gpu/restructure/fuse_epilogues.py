"""Computes a matrix product inside the element-wise kernel that follows it, so that the product is never stored."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in, buffer_of
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.location import fuse
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import F32
from jitcore.ir.values import ZERO, Value, static
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import chain, contains, counter, regions_of
from jitcore.passes.gpu.mapping._access_patterns import is_straight, weight
from jitcore.passes.gpu.mapping._tiled_product import SIDE
from jitcore.passes.options import Options

# Measured on an H100. Storing a product and reading it again takes as long as 70 more terms in each sum. Against that
# stand the multiprocessors that idle during the last tiles, and rows that cannot be moved in packs.
_TRIP_TERMS, _MULTIPROCESSORS, _UNPACKED = 70, 132, 1.25
_MAX_DEPTH = 1024
_MAX_WEIGHT = 150  # of an epilogue, which is repeated for each element that a thread holds


class _Fusion(NamedTuple):
    product: Op
    nest: Op


def fuse_epilogues(function: Function, options: Options) -> Function:
    """The nest gets each element as a sum, which `bind_product` tiles. Needs the loops to be fused already.

    Only float32 gains: cuBLAS has tensor cores for float64, and under `fastmath` for float32 too.
    """
    if options.fastmath or not contains(function, ops.MATMUL):
        return function
    aliases, chosen = Aliases(function), dict[Op, _Fusion]()
    for region in regions_of(function.body):
        for product in (op for op in region.ops if op.kind is ops.MATMUL and _suits_tiles(op)):
            if (nest := _epilogue(product, region, aliases)) and nest not in chosen:
                chosen |= dict.fromkeys([product, nest], _Fusion(product, nest))
    return _Fuser(chosen).run(function)


def _suits_tiles(product: Op) -> bool:
    *batch, rows, columns = (static(n) or 0 for n in product.result.array.shape)
    depth = static(product.operands[0].array.shape[-1]) or 0
    if product.result.array.element is not F32 or not 0 < depth <= _MAX_DEPTH or not rows * columns * math.prod(batch):
        return False
    waves = math.ceil(math.prod(batch) * math.ceil(rows / SIDE) * math.ceil(columns / SIDE) / _MULTIPROCESSORS)
    ours = waves * _MULTIPROCESSORS * SIDE**2 * depth * (_UNPACKED if columns % 4 or depth % 4 else 1)
    return ours <= math.prod(batch) * rows * columns * (depth + _TRIP_TERMS)


def _epilogue(product: Op, region: Region, aliases: Aliases) -> Op | None:
    """The nest that is next, if it reads each element of the product at its own indices and nothing else does."""
    array, later = product.result, region.ops[region.ops.index(product) + 1 :]
    nest = next((op for op in later if not (isinstance(op.kind, Pure) or op.kind is ops.ALLOC)), None)
    if nest is None or nest.kind is not ops.FORALL or nest.results:
        return None
    loops = chain(nest)
    body, uses = loops[-1].body, [x for x in accesses_in([nest]) if buffer_of(x.array) is array]
    if [loop.operands for loop in loops] != [[ZERO, n] for n in array.array.shape] or not uses:
        return None
    if (
        not is_straight(body)
        or weight(body) > _MAX_WEIGHT
        or aliases.may_any_alias(read_by([product]), written_by([nest]))
    ):
        return None
    if any(x.array is not array or list(x.at or ()) != list(map(counter, loops)) for x in uses):
        return None
    others = [op for op in later if op is not nest and array in op.free_variables()]
    return nest if any(x.writes for x in uses) or not (others or array in region.yields) else None


class _Fuser(Replacer[_Fusion]):
    def replace(self, op: Op, fusion: _Fusion) -> Sequence[Value]:
        b, (product, nest) = self.b, fusion
        if op is product:
            return [b.alloc(product.result.array.map(self.value))]  # for an epilogue that works in place
        left, right = self.values(product.operands)
        loops = chain(nest)

        def element(*index: Value) -> None:
            outer, b.loc = b.loc, product.loc
            total = ops.MATMUL.element(b, left, right, index)
            b.region.ops[-1].attrs |= {"chunk": True, "wants": SIDE}
            b.loc = outer
            self.bind(map(counter, loops), index)
            for inner in loops[-1].body.ops:
                if inner.kind is ops.LOAD and inner.operands[0] is product.result:
                    self.mapping[inner.result] = total
                    continue
                self.rewrite([inner])
                if inner.kind is ops.STORE and inner.operands[1] is product.result:
                    total = self.value(inner.operands[0])

        b.loc = fuse([product.loc, nest.loc])
        b.nest(product.result.array.shape, element)
        return []
