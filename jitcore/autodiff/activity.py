"""Finds the variables that carry a derivative: those on a path from an input to the output."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from jitcore.autodiff.buffers import base, reachable, written
from jitcore.autodiff.custom import CUSTOM
from jitcore.autodiff.derivatives import formulas_of
from jitcore.autodiff.refusal import NoRule, NotDifferentiable
from jitcore.ir import ops
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops.control import Flow
from jitcore.ir.types import ArrayType, ScalarType
from jitcore.ir.values import Value, Var

_STRUCTURAL = (ops.LOAD, ops.STORE, ops.MAP, ops.ASSIGN, ops.MATMUL, ops.REINTERPRET, CUSTOM)


class Activity:
    """A buffer is active as a whole and for all time. Raises where an active op has no derivative."""

    def __init__(self, region: Region) -> None:
        forward, backward = defaultdict[Var, list[Var]](list), defaultdict[Var, list[Var]](list)
        edges = [
            (op, base(source), base(target))
            for op in region.walk()
            for source, target in _dependences(op)
            if _is_continuous(source) and _is_continuous(target)
        ]
        for _, source, target in edges:
            forward[source].append(target)
            backward[target].append(source)
        self.varied = varied = reachable(region.args, forward)
        outputs = [base(x) for value in region.yields for x in value.variables()]
        self.variables = varied & reachable(outputs, backward)
        for op in region.walk():
            if op.kind in (ops.PIN, ops.REINTERPRET) and base(op.operands[0]) in varied:
                _require_traceable(op)
        for op, source, target in edges:
            if source in self.variables and target in self.variables:
                _require_derivative(op)
                if op.kind is CUSTOM and any(isinstance(x, Var) and base(x) is source for x in CUSTOM.others(op)):
                    raise NotDifferentiable(op, op.attrs["what"], op.attrs["fix"])

    def __contains__(self, value: Value) -> bool:
        return isinstance(value, Var) and base(value) in self.variables

    def affects(self, op: Op) -> bool:
        """Whether the op gives or writes something active."""
        return any(variable in self.variables for variable in (*op.results, *written(op)))


def _kind(value: Value) -> str:
    """NumPy's letter for the kind of number."""
    type = value.type.element if isinstance(value.type, ArrayType) else value.type
    return type.kind if isinstance(type, ScalarType) else "O"


def _is_continuous(value: Value) -> bool:
    return isinstance(value, Var) and _kind(value) in "fcO"


def _dependences(op: Op) -> Iterator[tuple[Value, Value]]:
    """Pairs of a value and a variable that is computed from it or written with it."""
    if isinstance(op.kind, Flow):
        carried = op.kind.carried(op)
        for position, result in enumerate(op.results):
            for target in (result, *carried[position : position + 1]):
                yield from ((source, target) for source in op.kind.sources(op, position))
    elif op.kind is ops.MAP:
        yield op.body.yields[0], op.result
    elif op.kind is ops.ASSIGN:
        yield op.body.yields[0], op.operands[0]
    elif op.kind is CUSTOM:
        yield from ((source, result) for result in op.results for source in op.operands[len(op.results) :])
    elif formulas := formulas_of(op):
        yield from ((x, op.result) for x, formula in zip(op.operands, formulas, strict=True) if formula)
    elif op.kind is not ops.VIEW:
        yield from ((source, target) for target in (*op.results, *written(op)) for source in op.operands)


def _require_traceable(op: Op) -> None:
    """These two can pass a value on as integers, where no dependence would show."""
    if op.kind is ops.PIN:
        raise NotDifferentiable(
            op,
            "arrays that change shape in a loop, or a growing list whose arrays change",
            "write them to rows of one array",
        )
    if op.result.array.element is not op.operands[0].array.element and "parts" not in op.attrs:
        raise NotDifferentiable(op, "a view as another dtype", "convert with astype")


def _require_derivative(op: Op) -> None:
    if not (isinstance(op.kind, Flow) or op.kind in _STRUCTURAL or formulas_of(op)):
        name = op.attrs.get("name", op.kind.name)
        fix = "if it is a draw, scale a standard one" if op.attrs.get("outside") else "give it one with `custom_vjp`"
        raise NoRule(op, f"{name}, which has no derivative rule", fix)
