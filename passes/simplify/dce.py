"""Dead code elimination."""

from __future__ import annotations

from collections import defaultdict

from jitcore.ir import combiners, ops
from jitcore.ir.analysis.aliasing import buffer_of
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import Effects
from jitcore.ir.ops.control import Flow
from jitcore.ir.values import Const, Value, Var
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
        for variable in self.pending:  # which grows meanwhile
            if variable not in self.variables:
                self.mark_variable(variable)

    def find_roots(self, region: Region, parent: Op | None, roots: list[Op]) -> None:
        for op in region.ops:
            self.parents[op] = parent
            if op.kind.effects > Effects.READS:
                written = op.kind.written(op) if op.kind.effects == Effects.WRITES else ()
                buffer = buffer_of(written[0]) if written else None
                if buffer is not None and _is_private(buffer):
                    self.writers[buffer].append(op)
                else:
                    roots.append(op)
            for inner in op.regions:
                self.find_roots(inner, op, roots)

    def need(self, values: list[Value]) -> None:
        for value in values:
            if type(value) is not Const:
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
        self.variables.add(variable)
        self.pending += variable.type.variables
        for writer in self.writers.get(variable, ()):
            self.mark_op(writer)
        if (op := variable.owner) is None:
            return
        if op not in self.ops:
            self.mark_op(op)
        if op.regions and op.results and isinstance(op.kind, Flow):
            self.mark_flow(op, variable)

    def mark_flow(self, op: Op, variable: Var) -> None:
        """A result and its carried argument live together, as do the parts of one combiner's state."""
        carried = op.kind.carried(op)
        if variable in op.results:
            position = op.results.index(variable)
            self.need(op.kind.sources(op, position))
            self.pending += carried[position : position + 1]
            if len(names := op.attrs.get("combine", ())) not in (0, len(op.results)):
                for _, part in combiners.groups(names):
                    self.pending += op.results[part] * (part.start <= position < part.stop)
        elif variable in carried:
            self.pending.append(op.results[carried.index(variable)])

    def sweep(self, region: Region) -> None:
        region.ops = [op for op in region.ops if op in self.ops]
        for op in region.ops:
            if op.regions and isinstance(op.kind, Flow) and not self.variables.issuperset(op.results):
                remove_results(op, [k for k, result in enumerate(op.results) if result not in self.variables])
            for inner in op.regions:
                self.sweep(inner)


def _is_private(buffer: Var) -> bool:
    """Whether only the ops that name it can read it."""
    op = buffer.owner
    return op is not None and op.kind.alias is ops.Alias.FRESH and op.kind is not ops.SUBROUTINE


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
