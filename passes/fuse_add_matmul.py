"""z + x @ y  ->  addmm, which needs no array for the product."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.aliasing import Aliases
from jitcore.ir.graph import Function, Op, producer
from jitcore.ir.location import fuse
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value
from jitcore.passes.analysis.dependence import any_alias, read_by, written_by
from jitcore.passes.analysis.loops import contains, regions_of
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options


def fuse_add_matmul(function: Function, options: Options) -> Function:
    """Runs after producer fusion: a sum that went on into a longer expression is better left in that kernel."""
    if not contains(function, ops.MATMUL):
        return function
    aliases, usage = Aliases(function), Usage(function)
    sums: dict[Op, tuple[Op, Op]] = {}
    for region in regions_of(function.body):
        for end, op in enumerate(region.ops):
            if found := _match(op, usage):
                between = region.ops[region.ops.index(found[0]) : end] if found[0] in region.ops else None
                if between is not None and not any_alias(read_by(found[:1]), written_by(between), aliases):
                    sums[op] = found
    return _Fuser(sums).run(function)


def _match(op: Op, usage: Usage) -> tuple[Op, Op] | None:
    """For a map that only adds a product to another array: the product, and the load of the other."""
    if op.kind is not ops.MAP or [inner.kind.name for inner in op.body.ops] != ["load", "load", "add"]:
        return None
    *loads, add = op.body.ops
    if set(add.operands) != {load.result for load in loads} or op.body.yields != add.results:
        return None
    for ours, other in (loads, loads[::-1]):
        product = producer(ours.operands[0], ops.MATMUL)
        if product and len(product.operands) == 2 and product.result.type == op.result.type:
            private = usage.users[product.result] == [ours] and product.result not in usage.escaping
            linear = all(i.split(arg) for i in other.operands[1:] for arg in op.body.args)
            if private and linear and ours.operands[1:] == op.body.args:
                return product, other
    return None


class _Fuser(Replacer[tuple[Op, Op]]):
    def replace(self, op: Op, parts: tuple[Op, Op]) -> Sequence[Value]:
        (product, load), type = parts, op.result.array.map(self.value)

        def index(*at: Value) -> list[Value]:
            self.bind(op.body.args, at)
            return self.values(load.operands[1:])

        addend = self.b.view(self.value(load.operands[0]), type.shape, type.order, index)
        self.b.loc = fuse([product.loc, op.loc])
        return self.b.emit(ops.MATMUL, [*self.values(product.operands), addend], [type]).results
