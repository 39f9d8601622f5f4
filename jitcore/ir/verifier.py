"""Checks the rules that every pass relies on and must keep."""

from __future__ import annotations

import math
from collections.abc import Iterable

from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import INVOKE, SUBROUTINE, Alias
from jitcore.ir.types import I64, ArrayType
from jitcore.ir.values import Index, Var, age


class InvalidIR(ValueError):
    """The message names the op, its line and the broken rule."""


def verify(function: Function) -> None:
    if problem := function.schema.problem(function.attrs):
        raise _fail(None, problem)
    arrays = {k for k, param in enumerate(function.body.args) if isinstance(param.type, ArrayType)}
    if any(len(pair) != 2 or not arrays.issuperset(pair) for pair in function.attrs.get("overlaps", ())):
        raise _fail(None, "has overlaps that are not pairs of array parameters")
    _Verifier().region(function.body, None)


def _fail(op: Op | None, problem: str) -> InvalidIR:
    where = f" at {op.loc[0].file}:{op.loc[0].line}" if op and op.loc else ""
    return InvalidIR(f"{op.kind.name if op else 'the function'}{where} {problem}")


class _Verifier:
    def __init__(self) -> None:
        self.visible: set[Var] = set()
        self.defined: set[Var] = set()
        self.subroutines: dict[str, Region] = {}  # those in scope
        self.youngest: float = -math.inf  # the age of the youngest array in scope

    def require(self, op: Op | None, variables: Iterable[Var]) -> None:
        if not self.visible.issuperset(variables):
            raise _fail(op, "uses a value that is not in scope")

    def define(self, op: Op | None, variables: list[Var]) -> None:
        for variable in variables:
            if variable in self.defined or variable.owner is not op:
                raise _fail(op, "defines a value that belongs to another op")
        self.defined.update(variables)
        self.visible.update(variables)
        for variable in variables:
            sizes = variable.type.variables
            self.require(op, sizes)
            if any(size.type is not I64 for size in sizes):
                raise _fail(op, "has an extent or stride that is not of type i64")
        # Of two arrays, alias analysis takes the younger for the one that may have been made from the other.
        # It looks through views, so those may move.
        buffers = [] if op is not None and op.kind.alias is Alias.VIEW else variables
        if ages := [age(variable) for variable in buffers if isinstance(variable.type, ArrayType)]:
            if min(ages) < self.youngest:
                raise _fail(op, "defines an array that is older than one defined before it")
            self.youngest = max(ages)

    def region(self, region: Region, parent: Op | None) -> float:
        """Returns the age of the youngest array that is in scope at its end."""
        outer, subroutines = self.youngest, self.subroutines
        self.define(parent, region.args)
        for op in region.ops:
            self.op(op)
        self.require(parent, (variable for value in region.yields for variable in value.variables()))
        self.visible.difference_update(region.args, *(op.results for op in region.ops))
        youngest, self.youngest, self.subroutines = self.youngest, outer, subroutines
        return youngest

    def op(self, op: Op) -> None:
        if not op.loc:
            raise _fail(op, "has no origin")
        if problem := op.kind.schema.problem(op.attrs):
            raise _fail(op, problem)
        for operand in op.operands:
            self.require(op, operand.variables())
            if isinstance(operand, Index) and any(variable.type is not I64 for variable in operand.variables()):
                raise _fail(op, "has an index expression over a value that is not of type i64")
        inside = [self.region(region, op) for region in op.regions]
        if op.kind.alias is Alias.FLOW and any(isinstance(result.type, ArrayType) for result in op.results):
            self.youngest = max(inside, default=self.youngest)  # its results are made from what its regions yield
        self.define(op, op.results)
        if op.kind is SUBROUTINE and op.regions:
            self.subroutines = self.subroutines | {op.attrs["label"]: op.body}
        elif op.kind is INVOKE:
            self.invocation(op)
        try:
            expected = op.kind.result_type(op.operands, op.attrs)
            problem = op.kind.verify(op)
            if expected is not None and op.result.type is not expected:
                problem = f"must have a result of type {expected}"
        except (AssertionError, LookupError, TypeError, ValueError) as error:
            problem = f"has the wrong operands, results or regions ({error})"
        if problem:
            raise _fail(op, problem)

    def invocation(self, op: Op) -> None:
        if (body := self.subroutines.get(op.attrs["callee"])) is None:
            raise _fail(op, "names a subroutine that is not in scope")
        for ours, theirs in ((op.operands, body.args), (op.results, body.yields)):
            if [x.type for x in ours] != [x.type for x in theirs]:
                raise _fail(op, "has other types than its subroutine")
