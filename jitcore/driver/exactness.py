"""Whether a program gives Python's own bits, so that nobody can tell which of the two has run a call."""

from __future__ import annotations

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.elementwise import Libm, Pure
from jitcore.ir.types import ArrayType, ScalarType

_CORRECTLY_ROUNDED = ("add", "subtract", "multiply", "divide", "sqrt")
_NEVER_ROUNDED = ("select", "negative", "absolute", "fabs", "copysign", "floor", "ceil", "trunc", "rint", "undefined")


def is_exact(function: Function, *, fastmath: bool) -> bool:
    """For the CPU. What is not known to be exact counts as rounding otherwise."""

    def holds_in(region: Region, in_lanes: bool) -> bool:
        return all(
            (not _gives_floats(op) or (not fastmath and _rounds_as_python(op, in_lanes)))
            and all(holds_in(inner, in_lanes or (op.kind.is_loop and not is_serial(op))) for inner in op.regions)
            for op in region.ops
        )

    return holds_in(function.body, False)


def is_serial(loop: Op) -> bool:
    """Whether no pass will give it threads or vectors: it hands arrays on, calls Python or may stop early."""
    if loop.kind is not ops.FOR:
        return loop.kind is ops.LOOP
    return not loop.gives_scalars or any(op.kind is ops.RETURN or op.kind is ops.CALL for op in loop.walk())


def _gives_floats(op: Op) -> bool:
    types = (x.type.element if isinstance(x.type, ArrayType) else x.type for x in op.results)
    return any(isinstance(x, ScalarType) and x.kind in "fc" for x in types)


def _rounds_as_python(op: Op, in_lanes: bool) -> bool:
    kind = op.kind
    if not isinstance(kind, Pure):  # the others only move numbers
        is_reduction = kind is ops.FORALL or "reduces" in op.attrs
        return kind is ops.CALL or not (is_reduction or kind.calls_library)
    if any(x.scalar.kind == "c" for x in (*op.operands, op.result)):
        return False
    if isinstance(kind, Libm):
        return not in_lanes
    # A step in the formula of another function bears that function's name, and NumPy may have another formula.
    is_users = kind.name in _CORRECTLY_ROUNDED and op.loc[0].op == kind.name
    return is_users or kind is ops.CAST or kind.name in _NEVER_ROUNDED
