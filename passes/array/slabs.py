"""Splits a function into stages that each run on slabs of its rows, with a step that combines results between them.

A stage gives the partial results of the reductions over rows whose operands are known by then. Later stages get their
totals as parameters. The last one gives the function's own results.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64, ArrayType, ScalarType
from jitcore.ir.values import EXTENT, Value, Var, const, dense
from jitcore.passes.analysis import row_dependence
from jitcore.passes.analysis.row_dependence import Coupled, Overlap, reduction_of, row_axis, row_counters
from jitcore.passes.options import Options
from jitcore.passes.simplify.dce import dce

_EDGES = (0, 1, 2, 4, 8, 16, 32, 64, 128, 256)  # how many rows at each end may be special, in the order of trial

Constants = Sequence[tuple[int, int]]  # the positions of parameters, each with its value


class Slab(NamedTuple):
    """The first parameters that a stage adds to the function's. The totals of the earlier stages follow them."""

    start: Value  # the number of its first row in the whole
    first: Value  # the first of its own rows, which are not its neighbours'
    stop: Value  # where those end


class Slabs:
    """A function prepared to run on slabs. `rows` is the position of the parameter that counts the rows."""

    def __init__(self, function: Function, rows: int, total: int, constants: Constants, edge: int) -> None:
        self.position, self.total, self.edge, self.least = rows, total, edge, 2 * edge + 2
        self.function = dce(_Specialiser(rows, self.least, dict(constants)).run(function), Options())
        self.rows = self.function.body.args[rows]
        self.reductions = {op: found for op in self.function.body.ops if (found := reduction_of(op, self.rows))}
        self.levels = _levels(self.function, self.rows)
        self.stages = max((self.levels[op] + 1 for op in self.reductions), default=0)  # before the last

    @classmethod
    def proved(cls, function: Function, rows: int, total: int, constants: Constants) -> tuple[Slabs, Overlap]:
        """The split with the fewest special rows that can be proved correct. Raises `Coupled` if there is none."""
        edges = [edge for edge in _EDGES if edge == 0 or 4 * edge + 4 <= total]
        while True:
            slabs = cls(function, rows, total, constants, edges.pop(0))
            try:
                return slabs, slabs.overlap()
            except Coupled:
                if not edges:
                    raise

    def overlap(self) -> Overlap:
        function, position = Rewriter().run(self.function), Var(I64)
        rows = function.body.args[self.position]
        _renumber(function, rows, self.total, lambda counter: position)  # it is the same in a slab, whatever it is
        parameters = set(self.function.body.args)
        for op in self.reductions:
            if not parameters.issuperset(
                v for x in _total_types(op, self.rows) for n in x.shape for v in n.variables()
            ):
                raise Coupled(op)
        margins, least = row_dependence.overlap(function, rows, edge=self.edge, limit=self.total // 2)
        return Overlap(margins, max(least + 1, self.least))

    def needs_stages(self) -> bool:
        """Whether the function reduces over rows or uses their numbers. If not, it can run unchanged on each slab."""
        function = Rewriter().run(self.function)
        return _renumber(function, function.body.args[self.position], self.total, lambda i: i + 1) or self.stages > 0

    def combiners(self, stage: int) -> list[str]:
        """The names of the combiners that merge the partial results of this stage."""
        loops = [loop for op, loop in self.reductions.items() if self.levels[op] == stage]
        return [name for loop in loops for name in loop.attrs.get("combine", ["add"])]

    def is_reduced(self, result: Value) -> bool:
        return any(self.levels.get(x, 0) for x in result.variables())

    def ends_with_arrays(self, results: Sequence[int]) -> bool:
        """Whether the last stage reads an array parameter of the function's own, or the extent of one."""
        body = self.stage(self.stages, results, site=0).body
        own = body.args[: len(self.function.body.args)]
        chunked = {x for x in own if isinstance(x.type, ArrayType) or x.declared}
        return any(not chunked.isdisjoint(op.uses()) for op in body.walk())

    def stage(self, stage: int, results: Sequence[int], site: int) -> Function:
        """The function for one stage, which returns arrays at `site`: partial results, or last the chosen `results`."""
        function = Rewriter().run(self.function)
        rows, slab = function.body.args[self.position], Slab(*(Var(I64, None, EXTENT) for _ in Slab._fields))
        _renumber(function, rows, self.total, lambda counter: counter + slab.start)
        writer = _Stage(rows)
        body = writer.b.region
        body.args = writer.define([*function.body.args, *(x for x in slab if isinstance(x, Var))], None)
        writer.slab = Slab(*writer.values(slab))
        levels, reductions = _levels(function, rows), [op for op in function.body.ops if reduction_of(op, rows)]
        for op in sorted((op for op in reductions if levels[op] < stage), key=levels.__getitem__):
            writer.totals[op] = [Var(type.map(writer.value)) for type in _total_types(op, rows)]
            body.args += writer.totals[op]
        outputs: list[Value] = []
        for op in function.body.ops[:-1]:
            writer.b.loc = op.loc
            if levels[op] == stage and op in reductions:
                outputs += writer.partial_results(op)
            elif levels[op] <= stage:
                writer.rewrite([op])
        writer.b.loc = (end := function.body.ops[-1]).loc
        if stage == self.stages:
            outputs = [writer.as_array(writer.value(end.operands[k])) for k in results]
        writer.b.emit(ops.RETURN, outputs, site=site)
        return dce(Function(function.name, body, function.attrs), Options())


def _levels(function: Function, rows: Var) -> dict[Op | Var, int]:
    """For each statement and its results, how many steps of combining must come first."""
    aliases, floor = Aliases(function), 0
    levels: dict[Op | Var, int] = dict.fromkeys(function.body.args, 0)
    for op in function.body.ops:
        level = levels[op] = max([floor, *(levels.get(x, 0) for x in op.free_variables())])
        after = level + (reduction_of(op, rows) is not None)
        levels |= dict.fromkeys(op.results, after)
        if ops.may_raise(op):  # what follows a check may rely on it
            floor = after if op.kind is ops.MAP else level
        for written in {access.array for access in accesses_in([op]) if access.writes}:
            for x in (x for x in levels if isinstance(x, Var) and isinstance(x.type, ArrayType)):
                levels[x] = max(levels[x], level if aliases.may_alias(x, written) else 0)
    return levels


def _total_types(op: Op, rows: Var) -> list[ArrayType]:
    reduction, shape = reduction_of(op, rows), () if op.kind is ops.FORALL else op.result.array.shape
    assert reduction is not None
    return [dense(x.type if isinstance(x.type, ScalarType) else x.array.element, shape) for x in reduction.results]


def _renumber(function: Function, rows: Var, total: int, position: Callable[[Var], Value]) -> bool:
    """Where a row's number, or their count, becomes data, make it that of the whole. Returns whether there is any."""
    counters = [counter for op in function.body.walk() for counter in row_counters(op, rows)]
    mapping, found = {rows: const(total), **{counter: position(counter) for counter in counters}}, False
    for op in function.body.walk():
        if op.kind in (ops.CAST, ops.STORE, ops.ASSIGN, ops.MAP, ops.FORALL):
            values = op.body.yields if op.regions else op.operands
            for k in range(len(values) if op.kind is ops.FORALL else 1):
                found |= not mapping.keys().isdisjoint(values[k].variables())
                values[k] = values[k].substitute(mapping)
    return found


class _Specialiser(Rewriter):
    proves_again = True

    def __init__(self, rows: int, least: int, constants: Mapping[int, int]) -> None:
        super().__init__()
        self.rows, self.least, self.constants = rows, least, constants

    def run(self, function: Function) -> Function:
        body = self.b.region
        body.args = self.define(function.body.args, None)
        body.args[self.rows].declared = self.least, EXTENT[1]
        self.inline(
            function.body, [const(self.constants[k]) if k in self.constants else x for k, x in enumerate(body.args)]
        )
        return Function(function.name, body, function.attrs)


class _Stage(Rewriter):
    slab: Slab

    def __init__(self, rows: Var) -> None:
        super().__init__()
        self.rows = rows
        self.totals: dict[Op, list[Var]] = {}  # for each statement that an earlier stage has reduced
        self.known: dict[Op, Sequence[Value]] = {}
        self.is_partial = False

    def as_array(self, x: Value) -> Value:
        return x if isinstance(x.type, ArrayType) else self.b.map(dense(x.scalar, ()), lambda: x)

    def own_rows(self, count: Value) -> Value:
        return self.b.apply("maximum", self.b.apply("minimum", count, self.slab.stop) - self.slab.first, 0)

    def visit(self, op: Op) -> Sequence[Value]:
        b = self.b
        if op in self.known:
            return self.known[op]
        if self.is_partial and row_counters(op, self.rows):
            count = self.own_rows(self.value(op.operands[1]))
            return b.forall(0, count, lambda i: self.inline(op.body, [i + self.slab.first]), op.attrs["combine"])
        if op not in self.totals:
            return self.copy(op)
        totals, reduction = self.totals[op], reduction_of(op, self.rows)
        if op.kind is ops.FORALL:
            return [b.load(total, ()) for total in totals]

        def element(*index: Value) -> Value:
            loaded = [b.load(total, index) for total in totals]
            if reduction is None or reduction is op:
                return loaded[0]
            self.known[reduction] = loaded
            return self.inline(op.body, index)[0]

        return [b.map(op.result.array.map(self.value), element)]

    def partial_results(self, op: Op) -> list[Value]:
        b, reduction = self.b, reduction_of(op, self.rows)
        types = [type.map(self.value) for type in _total_types(op, self.rows)]
        assert reduction is not None
        if op.kind is ops.MATMUL:
            return [*self.copy(op, [self.own_part(x) for x in op.operands])]

        def element(k: int, *index: Value) -> Value:
            self.bind(op.body.args, index)
            self.rewrite(op.body.ops[: op.body.ops.index(reduction) + 1])
            return self.value(reduction.results[k])

        self.is_partial = True
        if op is reduction:
            results = [*map(self.as_array, self.visit(op))]
        else:
            results = [b.map(type, lambda *index, k=k: element(k, *index)) for k, type in enumerate(types)]
        self.is_partial = False
        return results

    def own_part(self, factor: Value) -> Value:
        array, axis = self.value(factor), row_axis(factor, self.rows)
        shape = [self.own_rows(n) if k == axis else n for k, n in enumerate(array.array.shape)]
        first = self.slab.first
        return self.b.view(
            array, shape, array.array.order, lambda *at: [i + first * (k == axis) for k, i in enumerate(at)]
        )
