"""Code that several kernels share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from jitcore.ir.analysis.aliasing import Access, Alias
from jitcore.ir.attributes import INTEGER, STRING, Schema, required, tuple_of
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops.base import Effects, OpKind
from jitcore.ir.ops.control import KERNEL

if TYPE_CHECKING:
    from jitcore.ir.interpreter import Machine


class Subroutine(OpKind):
    """Defines its region as the body of kernels, for the `invoke` ops that it dominates. It takes a kernel's steps.

    The region may name numbers from outside, but gets its arrays as arguments, which it borrows. No argument that it
    writes shares memory with another. It cannot raise.
    """

    schema = KERNEL.schema.extended(label=required(STRING))
    effects = Effects.READS | Effects.WRITES  # so that it stays where it is
    alias = Alias.FRESH  # inside, the arguments are as good as new arrays

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        machine.subroutines[op.attrs["label"]] = op.body
        return []


class Invoke(OpKind):
    """`invoke arrays...` runs the subroutine whose label is `callee`, and gives what that yields."""

    schema = Schema(callee=required(STRING), writes=required(tuple_of(INTEGER)))  # the positions of those operands
    effects = Effects.READS | Effects.WRITES
    keeps_operands = False

    def accesses(self, op: Op) -> list[Access]:
        reads = [Access(array, None, writes=False) for array in op.operands]
        return reads + [Access(op.operands[k], None, writes=True) for k in op.attrs["writes"]]

    def evaluate(self, machine: Machine, op: Op, operands: list[Any]) -> Sequence[Any]:
        return machine.run(machine.subroutines[op.attrs["callee"]], operands)


SUBROUTINE, INVOKE = Subroutine("subroutine"), Invoke("invoke")


def invocations(region: Region) -> Iterator[tuple[Op, Op]]:
    """Each kernel, at any depth, whose body is an `invoke`, with the subroutine that this runs."""
    defined: dict[str, Op] = {}

    def search(region: Region) -> Iterator[tuple[Op, Op]]:
        for op in region.ops:
            if op.kind is SUBROUTINE:
                defined[op.attrs["label"]] = op
            elif op.kind is KERNEL:
                yield from ((op, defined[x.attrs["callee"]]) for x in op.body.ops[:1] if x.kind is INVOKE)
            else:
                for inner in op.regions:
                    yield from search(inner)

    return search(region)
