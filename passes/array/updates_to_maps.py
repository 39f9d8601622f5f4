"""Turns in-place updates of temporaries into new arrays, which producer fusion can then do without."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import Facts
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Const, Value, Var
from jitcore.passes.analysis.loops import contains, regions_of
from jitcore.passes.options import Options

BORDER = 8  # an update that leaves out no more than this at the ends of each axis still counts as covering it

Placement = list[tuple[Var, int]]  # for each axis of the target, the counter that runs along it and where it starts


def updates_to_maps(function: Function, options: Options) -> Function:
    """`y = f(x); y += g(x)` and `y = np.zeros_like(x); y[1:-1] = g(x)` each become one expression for `y`.

    That holds while `y` has no other name: no view of it is alive, and it has not been handed anywhere.
    """
    if not contains(function, ops.ASSIGN):
        return function
    chosen: dict[Op, Placement] = {}
    for region in regions_of(function.body):
        private: set[Value] = set()
        for op in region.ops:
            if op.kind is ops.ASSIGN and op.operands[0] in private and (placement := covering(op)):
                chosen[op] = placement
            elif private and (op.regions or op.kind.effects or op.kind.alias is ops.Alias.VIEW):
                for inner in op.walk():
                    if inner.kind is not ops.LOAD:
                        private.difference_update(inner.operands, *(region.yields for region in inner.regions))
            if op.kind is ops.MAP:
                private.add(op.result)
    return _Converter(chosen).run(function)


def covering(op: Op) -> Placement | None:
    """Where an `assign` writes, if that is once to every element of its target but for a border."""
    type: ArrayType = op.operands[0].array
    extents, placement = dict(op.kind.trip_counts(op)), []
    if not op.attrs.get("distinct") or len(extents) != type.rank or ops.may_raise(op):
        return None
    for index, n in zip(op.body.yields[1:], type.shape, strict=True):
        counter = next((variable for variable in index.variables() if variable in extents), None)
        if counter is None or not isinstance(start := index - counter, Const) or not 0 <= start.value <= BORDER:
            return None
        if not Facts().at_most(n, extents[counter] + BORDER) or not Facts().at_most(n, extents[counter] * 2 + 4):
            return None
        placement.append((counter, start.value))
    return placement if len(dict(placement)) == type.rank else None


class _Converter(Replacer[Placement]):
    def replace(self, op: Op, placement: Placement) -> Sequence[Value]:
        b, target, extents = self.b, op.operands[0], dict(op.kind.trip_counts(op))
        old = self.value(target)

        def element(*index: Value) -> Value:
            point = {counter: i - start for (counter, start), i in zip(placement, index, strict=True)}
            tests = (b.pure(ops.WITHIN, k, self.value(extents[counter])) for counter, k in point.items())
            inside = b.all(b.pure(ops.LIKELY, test) for test in tests)
            before = b.load(old, index)  # ahead of the branch, so that both arms share it
            return b.branch(
                inside, lambda: self.inline(op.body, map(point.__getitem__, op.body.args))[:1], lambda: [before]
            )[0]

        assert isinstance(target, Var)
        self.mapping[target] = b.map(old.array, element)
        return []
