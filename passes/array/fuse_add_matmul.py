"""z + x @ y  ->  addmm: the sum is formed in the product's own array, and needs no second one."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region, producer
from jitcore.ir.location import fuse
from jitcore.ir.ops.array import Nest
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import I64
from jitcore.ir.values import ONE, ZERO, Value, Var
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import contains, defined_in, is_free_of, regions_of
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

_SUMS = ("add", "subtract")


def fuse_add_matmul(function: Function, options: Options) -> Function:
    """Turn a `map` that adds terms to a product, such as `a * (x @ y) - f(z)`, into an in-place update of the product.

    The product gets the attribute `addmm`, as does one that the source itself updates with `+=`. Each element is
    computed by the same ops as before. Runs after producer fusion, so a sum inside a longer expression stays there.
    """
    if not contains(function, ops.MATMUL):
        return function
    aliases, usage = Aliases(function), Usage(function)
    sums: dict[Op, Op] = {}
    for region in regions_of(function.body):
        for op in region.ops:
            for load, product in _products_summed(op, region):
                if op.kind is ops.ASSIGN and _updates(op, load):
                    _mark(product, op)
                elif op.kind is ops.MAP and _can_replace(op, load, product, region, usage, aliases):
                    sums[op] = load
                    if _reads_in_place(op, load):
                        _mark(product, op)
                    break
    return _Fuser(sums).run(function)


def _mark(product: Op, total: Op) -> None:
    product.attrs["addmm"], product.loc = True, fuse([product.loc, total.loc])


def _products_summed(op: Op, region: Region) -> list[tuple[Op, Op]]:
    """The loads of the region's products, each with its product, that are terms of the element which `op` gives."""
    if not isinstance(op.kind, Nest):
        return []
    element, inside = op.body.yields[0], defined_in(op)
    if not (isinstance(element, Var) and element in inside and element.owner and element.owner.kind.name in _SUMS):
        return []
    found, pending, seen = [], [element.owner], set[Op]()
    while pending:
        if (term := pending.pop()) in seen:
            continue
        seen.add(term)
        is_scaled = term.kind.name == "multiply" and any(is_free_of(x, inside) for x in term.operands)
        if term.kind.name in (*_SUMS, "negative") or is_scaled:
            pending += [x.owner for x in term.operands[::-1] if isinstance(x, Var) and x in inside and x.owner]
        elif term.kind is ops.LOAD and (product := producer(term.operands[0], ops.MATMUL)) and product in region.ops:
            found.append((term, product))
    return found


def _updates(assign: Op, load: Op) -> bool:
    """Whether the statement is `p += z` or its like, for the whole of the array that is loaded."""
    target, *extents = assign.operands
    whole = [target.array.shape[axis] for axis in target.array.order]
    return load.operands == [target, *assign.body.yields[1:]] and extents == whole


def _reads_in_place(total: Op, load: Op) -> bool:
    return load.operands[1:] == total.body.args and load.operands[0].type == total.result.type


def _can_replace(total: Op, load: Op, product: Op, region: Region, usage: Usage, aliases: Aliases) -> bool:
    if usage.users[product.result] != [load] or product.result in usage.escaping:
        return False
    if _reads_in_place(total, load):
        return True
    # The product will be recomputed at the sum, in the sum's shape, so its factors must still be unchanged there.
    between = region.ops[region.ops.index(product) : region.ops.index(total)]
    return _may_broadcast(total, load) and not aliases.may_any_alias(read_by([product]), written_by(between))


def _may_broadcast(total: Op, load: Op) -> bool:
    """Whether the sum has the product's own layout, unless an extent turns out at run time to be broadcast."""
    product, result, inside = load.operands[0].array, total.result.array, defined_in(total)
    if product.order != result.order or ops.may_raise(total):  # a check may guard the index
        return False
    for i, arg, n, m in zip(load.operands[1:], total.body.args, product.shape, result.shape, strict=True):
        step, start = i.split(arg) or (ZERO, ZERO)
        is_flag = isinstance(step, Var) and step not in inside and interval(step) == (0, 1)
        if start != ZERO or not (is_flag or (step == ONE and n == m)):
            return False
    return True


class _Fuser(Replacer[Op]):
    def __init__(self, sums: dict[Op, Op]) -> None:
        super().__init__(sums)
        self.places: dict[Op, tuple[Value, Sequence[Value]]] = {}  # what the loads of products now read

    def visit(self, op: Op) -> Sequence[Value]:
        return [self.b.load(*self.places[op])] if op in self.places else super().visit(op)

    def replace(self, op: Op, load: Op) -> Sequence[Value]:
        b = self.b
        array = self.value(load.operands[0]) if _reads_in_place(op, load) else self.broadcast_product(op, load)
        type = array.array

        def element(*counters: Value) -> list[Value]:
            index = [counters[type.order.index(axis)] for axis in range(type.rank)]
            self.places[load] = array, index
            return [*self.inline(op.body, index), *index]

        update = b.create(ops.ASSIGN, [array, *(type.shape[axis] for axis in type.order)], distinct=True)
        b.fill(update, b.add_region(update, [I64] * type.rank), element)
        b.append(update)
        return [array]

    def broadcast_product(self, total: Op, load: Op) -> Value:
        """The product in the sum's shape, from factors whose outer axes are broadcast as the load's are."""
        b, product, type = self.b, producer(load.operands[0], ops.MATMUL), total.result.array.map(self.value)
        assert product is not None

        def spread(factor: Value, inner: int) -> Value:
            def index(*at: Value) -> list[Value]:
                self.bind(total.body.args, at)
                indices = self.values(load.operands[1:])
                indices[inner] = at[inner]
                return indices

            shape = list(type.shape)
            shape[inner] = factor.array.shape[inner]
            return b.view(factor, shape, factor.array.order, index)

        left, right = self.values(product.operands)
        again = b.emit(ops.MATMUL, [spread(left, -1), spread(right, -2)], [type])
        again.loc = product.loc
        _mark(again, total)
        return again.result
