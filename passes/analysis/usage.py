"""How each array is used."""

from __future__ import annotations

from collections import defaultdict

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import buffer_of
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Var


class Usage:
    """For each buffer: the ops that name it or a view of it, other than those that only make views."""

    def __init__(self, function: Function) -> None:
        self.users: dict[Var, list[Op]] = defaultdict(list)
        self.escaping: set[Var] = set()  # may be reached under another name, or by Python
        self.written: set[Var] = set()
        for op in function.body.walk():
            for region in op.regions:
                self.escaping.update([buffer_of(x) for x in region.yields if isinstance(x.type, ArrayType)])
            if isinstance(op.kind, Pure) or op.kind.alias is ops.Alias.VIEW:
                continue
            for operand in op.operands:
                if isinstance(operand.type, ArrayType):
                    self.users[buffer_of(operand)].append(op)
                    if op.kind.keeps_operands:
                        self.escaping.add(buffer_of(operand))
            if op.kind.effects & ops.Effects.WRITES:
                self.written.update(map(buffer_of, op.kind.written(op)))

    def is_immutable_temporary(self, array: Var) -> bool:
        """Whether only its values matter, and not that it is an array of its own."""
        return array not in self.escaping and array not in self.written

    def only_elements(self, array: Var) -> bool:
        """Whether every use is a load or store that names the array itself."""
        return array not in self.escaping and all(
            op.kind.moves_element and op.kind.accesses(op)[0].array is array for op in self.users[array]
        )
