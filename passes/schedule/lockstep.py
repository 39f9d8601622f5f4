"""Builds a loop's body for several of its iterations at once, an op at a time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value, Var
from jitcore.passes.analysis.loops import counter, is_counted


class Lockstep:
    """Each point gives values to some counters. The points must be independent iterations."""

    def __init__(self, parent: Rewriter, points: Sequence[Mapping[Var, Value]]) -> None:
        self.b, self.copies = parent.b, [Rewriter(parent.b) for _ in points]
        for copy, point in zip(self.copies, points, strict=True):
            copy.mapping = {**parent.mapping, **point}

    def each(self, values: Sequence[Value]) -> list[list[Value]]:
        """What the values are at each point."""
        return [copy.values(values) for copy in self.copies]

    def all(self, values: Sequence[Value]) -> list[Value]:
        return [value for copy in self.copies for value in copy.values(values)]

    def bind(self, variables: Sequence[Var], values: Sequence[Value]) -> None:
        """The values are those of the first point, then those of the second, and so on."""
        for k, copy in enumerate(self.copies):
            copy.bind(variables, values[k * len(variables) : (k + 1) * len(variables)])

    def run(self, sequence: Iterable[Op]) -> None:
        outer = self.b.loc
        for op in sequence:
            self.b.loc = op.loc
            self.build(op)
        self.b.loc = outer

    def build(self, op: Op) -> None:
        if op.kind is ops.LOAD:
            self.bind(op.results, self.load(op))
        elif is_counted(op) and len({tuple(bounds) for bounds in self.each(op.operands[:2])}) == 1:
            self.bind(op.results, self.loop(op))
        else:
            for copy in self.copies:
                copy.rewrite([op])

    def load(self, op: Op) -> Sequence[Value]:
        """An element that several points read is loaded once."""
        elements = [tuple(operands) for operands in self.each(op.operands)]
        loaded = {element: self.b.load(element[0], element[1:]) for element in dict.fromkeys(elements)}
        return [loaded[element] for element in elements]

    def loop(self, op: Op) -> Sequence[Value]:
        """One loop for all the points, which carries or combines the values of each."""
        b, (start, stop) = self.b, self.copies[0].values(op.operands[:2])

        def body(i: Value, *carried: Value) -> list[Value]:
            self.bind([counter(op)], [i] * len(self.copies))
            self.bind(op.body.args[1:], carried)
            self.run(op.body.ops)
            return self.all(op.body.yields)

        if op.kind is ops.FORALL:
            results = b.forall(start, stop, body, tuple(op.attrs.get("combine", ())) * len(self.copies))
        else:
            results = b.serial(start, stop, body, self.all(op.operands[2:]))
        b.region.ops[-1].attrs = op.attrs | b.region.ops[-1].attrs
        return results
