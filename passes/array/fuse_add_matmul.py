"""z + x @ y  ->  addmm, which needs no array for the product."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, producer
from jitcore.ir.location import fuse
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import ONE, ZERO, Value, Var
from jitcore.passes.analysis.dependence import any_alias, read_by, written_by
from jitcore.passes.analysis.loops import contains, regions_of
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

Parts = tuple[Op, Op, Op]  # the product, the load of it, and the load of what is added


def fuse_add_matmul(function: Function, options: Options) -> Function:
    """Runs after producer fusion: a sum that went on into a longer expression is better left in that kernel."""
    if not contains(function, ops.MATMUL):
        return function
    aliases, usage = Aliases(function), Usage(function)
    sums: dict[Op, Parts] = {}
    for region in regions_of(function.body):
        for end, op in enumerate(region.ops):
            if found := _match(op, usage):
                between = region.ops[region.ops.index(found[0]) : end] if found[0] in region.ops else None
                if between is not None and not any_alias(read_by(found[:1]), written_by(between), aliases):
                    sums[op] = found
    return _Fuser(sums).run(function)


def _match(op: Op, usage: Usage) -> Parts | None:
    """For a map that only adds a product to another array."""
    if op.kind is not ops.MAP or [inner.kind.name for inner in op.body.ops] != ["load", "load", "add"]:
        return None
    *loads, add = op.body.ops
    if set(add.operands) != {load.result for load in loads} or op.body.yields != add.results:
        return None
    for ours, other in (loads, loads[::-1]):
        product = producer(ours.operands[0], ops.MATMUL)
        if product and len(product.operands) == 2 and _is_whole(ours, op):
            private = usage.users[product.result] == [ours] and product.result not in usage.escaping
            if private and all(i.split(arg) for i in other.operands[1:] for arg in op.body.args):
                return product, ours, other
    return None


def _is_whole(load: Op, total: Op) -> bool:
    """Whether the sum has the product's own layout, unless an extent turns out at run time to be broadcast."""
    product, result = load.operands[0].array, total.result.array
    if product.order != result.order:
        return False
    for i, arg, n, m in zip(load.operands[1:], total.body.args, product.shape, result.shape, strict=True):
        step, start = i.split(arg) or (ZERO, ZERO)
        may_broadcast = isinstance(step, Var) and interval(step) == (0, 1)
        if start != ZERO or not (may_broadcast or (step == ONE and n == m)):
            return False
    return True


class _Fuser(Replacer[Parts]):
    def replace(self, op: Op, parts: Parts) -> Sequence[Value]:
        b, (product, ours, other), type = self.b, parts, op.result.array.map(self.value)
        left, right = self.values(product.operands)

        def index(load: Op, at: Sequence[Value]) -> list[Value]:
            self.bind(op.body.args, at)
            return self.values(load.operands[1:])

        def spread(factor: Value, inner: int) -> Value:
            """The factor, with its outer axes broadcast as the product's are."""
            shape = [*type.shape[:inner], factor.array.shape[inner], *type.shape[inner:][1:]]
            return b.view(factor, shape, factor.array.order, lambda *at: _with(index(ours, at), inner, at[inner]))

        if product.result.type != op.result.type:
            left, right = spread(left, -1), spread(right, -2)
        addend = b.view(self.value(other.operands[0]), type.shape, type.order, lambda *at: index(other, at))
        b.loc = fuse([product.loc, op.loc])
        return b.emit(ops.MATMUL, [left, right, addend], [type]).results


def _with(index: list[Value], axis: int, i: Value) -> list[Value]:
    index[axis] = i
    return index
