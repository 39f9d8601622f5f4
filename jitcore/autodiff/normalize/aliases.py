"""Gives one name to memory that is written while it has several, through a reshape, a branch or a loop.

The `real` and `imag` of an array need only be resolved. Otherwise, all the arrays that may be mixed up with the one
that is written are put on a stack as they are made. Each name becomes a view of that, with the strides that it had,
and loops and branches pass on a position in place of the array.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from jitcore.autodiff import buffers, statements
from jitcore.autodiff.normalize.stacks import StackRewriter, around
from jitcore.autodiff.normalize.untangle import untangled
from jitcore.autodiff.ownership import Ownership
from jitcore.autodiff.pruning import prune
from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import sources
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import Value, Var, dot


def pool_aliases(region: Region) -> Region:
    """What cannot be pooled, since the region did not make it, is left for `Ownership` to refuse."""
    if any("parts" in op.attrs for op in region.walk()):
        region = buffers.rewritten(region, _WholeNumbers())
        prune(region)
    shared = [target for _, target in Ownership(region).conflicts()]
    if not shared:
        return region
    renamed = _renamings(region)
    links = defaultdict[Var, list[Var]](list)
    for name, arrays in renamed.items():
        for array in arrays:
            links[name].append(array)
            links[array].append(name)
    pooled = buffers.reachable(shared, links)
    made = sorted(pooled.difference(renamed), key=lambda x: x.id)
    makers = {op for op in region.walk() if not pooled.isdisjoint(op.results) and not _renames(op)}
    through = around(region.ops, makers)
    if through is None or not all(x.owner in makers and _is_new_and_dense(x) for x in made):
        return region
    return untangled(buffers.rewritten(region, _Pooler(made, pooled, through)))


def _renames(op: Op) -> bool:
    if op.kind is ops.REINTERPRET:
        return op.result.array.element is op.operands[0].array.element
    return buffers.passes_values_on(op)


def _renamings(region: Region) -> dict[Var, list[Var]]:
    """Each buffer that is another name for an earlier one, with those that it may be."""
    return {
        name: list(map(buffers.base, op.operands if op.kind is ops.REINTERPRET else sources(name)))
        for op in filter(_renames, region.walk())
        for name in filter(buffers.is_array, (*op.results, *op.kind.carried(op)))
    }


def _is_new_and_dense(array: Var) -> bool:
    op = array.owner
    return op is not None and op.kind.alias_of(op) is ops.Alias.FRESH and array.type == buffers.packed(array.array)


class _WholeNumbers(Rewriter):
    """Reads and writes a complex array itself, in place of its `real` or `imag`."""

    def visit(self, op: Op) -> Sequence[Value]:
        b = self.b
        if op.kind not in (ops.LOAD, ops.STORE, ops.ASSIGN):
            return self.copy(op)
        pairs = producer(op.operands[op.kind is ops.STORE], ops.REINTERPRET)
        if not (pairs and "parts" in pairs.attrs):
            return self.copy(op)
        whole = self.value(pairs.operands[0])

        def item(value: Value, *index: Value) -> list[Value]:
            *at, which = index
            is_real, old = b.apply("equal", which, 0), b.load(whole, at)
            parts = b.select(is_real, value, b.pure(ops.REAL, old)), b.select(is_real, b.pure(ops.IMAG, old), value)
            return [b.pure(ops.COMPLEX, *parts), *b.resolve(whole, at)[1]]

        if op.kind is ops.LOAD:
            *at, which = self.values(op.operands[1:])
            return [statements.part(b, b.load(whole, at), which)]
        target = buffers.base(whole)
        if op.kind is ops.STORE:
            statements.scatter(b, target, [], lambda: item(*self.values([op.operands[0], *op.operands[2:]])))
        else:
            extents, distinct = self.values(op.operands[1:]), bool(op.attrs.get("distinct"))
            statements.scatter(b, target, extents, lambda *point: item(*self.inline(op.body, point)), distinct=distinct)
        return []


class _Pooler(StackRewriter):
    def __init__(self, made: Sequence[Var], pooled: Collection[Var], through: Collection[Op]) -> None:
        super().__init__(through=through)
        self.made, self.pooled = made, pooled
        self.positions = {array: Var(I64) for array in pooled}  # each is bound to where the array starts
        self.views: dict[Value, Value] = {}  # by the variables that stand for their positions

    def _is_pooled(self, value: Value) -> bool:
        return buffers.is_array(value) and buffers.base(value) in self.pooled

    def value(self, value: Value) -> Value:
        """Views are built where they are used, since the stack moves as it grows."""
        if value in self.views:
            view = self.value(self.views[value])
            return self.b.resolve(view, [0] * view.array.rank)[1][0]
        if not self._is_pooled(value):
            return super().value(value)
        if view_op := producer(value, ops.VIEW):
            return self.copy(view_op)[0]
        type, start = value.array.map(self.value), self.mapping[self.positions[buffers.base(value)]]
        room = self.stacks[type.element].room
        return self.b.view(room, type.shape, type.order, lambda *at: [start + dot(at, type.strides)])

    def values(self, values: Iterable[Value]) -> list[Value]:
        return [self.value(value) for value in values]

    def _position(self, value: Value) -> Value:
        if not self._is_pooled(value):
            return value
        if producer(value, ops.VIEW):
            self.views[position := Var(I64)] = value
            return position
        return self.positions[buffers.base(value)]

    def visit(self, op: Op) -> Sequence[Value]:
        if not self.stacks:
            self.open(x.array.element for x in self.made)
        if not any(map(self._is_pooled, op.results)):
            return super().visit(op)
        if op.kind is ops.REINTERPRET:
            self.mapping[self.positions[op.result]] = self.value(self._position(op.operands[0]))
        elif buffers.passes_values_on(op):
            by_position = self._by_position(op)
            self.bind(by_position.results, (self.pass_through if op in self.through else self.copy)(by_position))
        elif op.kind is not ops.VIEW:
            self.bind(op.results, self.copy(op))
            for array in filter(self._is_pooled, op.results):
                self.mapping[self.positions[array]] = self.push(self._in_memory_order(self.mapping[array]))
        return [self.mapping.get(x, x) for x in op.results]

    def _by_position(self, op: Op) -> Op:
        def defined(variables: Sequence[Var]) -> list[Var]:
            return [self.positions.get(x, x) for x in variables]

        new = Op(op.kind, list(map(self._position, op.operands)), op.attrs, op.loc)
        new.regions = [Region(defined(x.args), x.ops, list(map(self._position, x.yields))) for x in op.regions]
        new.results = defined(op.results)
        return new

    def _in_memory_order(self, array: Value) -> Value:
        shape, order = array.array.shape, array.array.order
        axes = range(len(shape))
        return self.b.view(array, [shape[k] for k in order], axes, lambda *at: [at[order.index(k)] for k in axes])
