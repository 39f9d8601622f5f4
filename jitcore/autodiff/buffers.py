"""Small questions about arrays, and about what ops do with them.

A *buffer* is any array that is not the result of a `view`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import accesses_in
from jitcore.ir.graph import Function, Op, Region, producer
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value, Var, dense


def is_array(value: Value) -> bool:
    return isinstance(value.type, ArrayType)


def base(value: Value) -> Var:
    """The buffer that a view shows. Any other variable is its own base."""
    view = producer(value, ops.VIEW)
    found = view.operands[0] if view else value
    assert isinstance(found, Var)
    return found


def local_to(op: Op) -> set[Var]:
    """The variables that the op's regions define."""
    return {variable for inner in op.walk() for variable in inner.definitions()}.difference(op.results)


def free_in(region: Region) -> list[Var]:
    """The variables that a region takes from outside."""
    local = {*region.args, *(variable for op in region.walk() for variable in op.definitions())}
    used = [x for op in region.walk() for x in op.uses()] + [x for value in region.yields for x in value.variables()]
    return [x for x in dict.fromkeys(used) if x not in local]


def reachable(starts: Iterable[Var], edges: Mapping[Var, list[Var]]) -> set[Var]:
    found, pending = set[Var](), list(starts)
    while pending:
        if (variable := pending.pop()) not in found:
            found.add(variable)
            pending += edges.get(variable, ())
    return found


def rewritten(region: Region, rewriter: Rewriter) -> Region:
    return rewriter.run(Function("", region)).body


def written(op: Op) -> list[Var]:
    """The buffers from outside the op that it writes to."""
    targets = dict.fromkeys(base(access.array) for access in accesses_in([op]) if access.writes)
    local = local_to(op) if targets else ()
    return [buffer for buffer in targets if buffer not in local]


def only_reports(op: Op) -> bool:
    """A call such as `print`, which gives and writes nothing. It runs once, and not again when its region does."""
    return op.kind is ops.CALL and not op.results and not op.attrs.get("writes")


def has_side_effect(op: Op) -> bool:
    """A call such as a draw, which the program cannot do without and cannot repeat."""
    return bool(op.attrs.get("outside")) and not only_reports(op)


def passes_values_on(op: Op) -> bool:
    """Whether its results are values that its regions yield, as those of a reduction are not."""
    return op.kind is ops.IF or op.kind.is_sequential


def packed(type: ArrayType) -> ArrayType:
    return dense(type.element, type.shape, type.order)
