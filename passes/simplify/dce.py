"""Dead code elimination."""

from __future__ import annotations

from collections import defaultdict

from jitcore.ir import combiners, ops
from jitcore.ir.analysis.aliasing import buffer_of
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import Effects
from jitcore.ir.ops.control import Flow
from jitcore.ir.values import Value, Var
from jitcore.passes.options import Options


def dce(function: Function, options: Options) -> Function:
    """Remove the ops, results and carried values that nothing needs, and writes to arrays that nothing reads."""
    liveness = _Liveness(function.body)
    liveness.sweep(function.body)
    return function


class _Liveness:
    def __init__(self, body: Region) -> None:
        self.ops: set[Op] = set()
        self.variables: set[Var] = set()
        self.parents: dict[Op, Op | None] = {}
        self.writers: dict[Var, list[Op]] = defaultdict(list)
        self.pending: list[Var] = []
        roots: list[Op] = []
        self.find_roots(body, None, roots)
        for op in roots:
            self.mark_op(op)
        while self.pending:
            variables, self.pending = set(self.pending) - self.variables, []
            self.variables |= variables
            for variable in variables:
                self.mark_variable(variable)

    def find_roots(self, region: Region, parent: Op | None, roots: list[Op]) -> None:
        for op in region.ops:
            self.parents[op] = parent
            if op.kind.effects > Effects.READS:
                written = [buffer_of(access.array) for access in op.kind.accesses(op) if access.writes]
                owner = written[0].owner if op.kind.effects == Effects.WRITES and written else None
                is_private = owner is not None and owner.kind.alias is ops.Alias.FRESH
                (self.writers[written[0]] if is_private else roots).append(op)
            for inner in op.regions:
                self.find_roots(inner, op, roots)

    def need(self, values: list[Value]) -> None:
        for value in values:
            self.pending += value.variables()

    def mark_op(self, op: Op | None) -> None:
        """Mark the op as live, together with the ops that enclose it."""
        while op is not None and op not in self.ops:
            self.ops.add(op)
            if not isinstance(op.kind, Flow):
                self.pending += op.uses()
            elif op.kind is ops.LOOP:
                self.need(op.body.yields[-1:])
            else:
                self.need(op.operands[:2] if op.kind is ops.FOR else op.operands)
            op = self.parents[op]

    def mark_variable(self, variable: Var) -> None:
        self.pending += variable.type.variables
        for writer in self.writers.get(variable, ()):
            self.mark_op(writer)
        self.mark_op(op := variable.owner)
        if op is not None and isinstance(op.kind, Flow) and op.results:
            carried = op.kind.carried(op)
            group = op.results if variable in op.results else carried
            if variable in group:
                position = group.index(variable)
                self.need(op.kind.sources(op, position))
                self.pending += [op.results[position], *carried[position : position + 1]]
                for _, part in combiners.groups(op.attrs.get("combine", ())):
                    self.pending += op.results[part] * (part.start <= position < part.stop)

    def sweep(self, region: Region) -> None:
        region.ops = [op for op in region.ops if op in self.ops]
        for op in region.ops:
            if isinstance(op.kind, Flow) and not self.variables.issuperset(op.results):
                remove_results(op, [k for k, result in enumerate(op.results) if result not in self.variables])
            for inner in op.regions:
                self.sweep(inner)


def remove_results(op: Op, positions: list[int]) -> None:
    """Drop results of a branch or loop, along with their yields, initial values and carried arguments."""
    assert isinstance(op.kind, Flow)
    if names := op.attrs.pop("combine", ()):
        kept = tuple(combiner.name for combiner, part in combiners.groups(names) if part.start not in positions)
        op.attrs |= {"combine": kept} if kept else {}
    count, carries = len(op.results), bool(op.kind.carried(op))
    first_arg, first_operand = len(op.body.args) - count, len(op.operands) - count
    for position in reversed(positions):
        del op.results[position]
        for region in op.regions:
            del region.yields[position]
        if carries:
            del op.body.args[first_arg + position], op.operands[first_operand + position]
