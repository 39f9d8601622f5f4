"""A huge array comes from the system as zeros, so filling it with zeros would only make all its pages resident."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value, Var, byte_size, const
from jitcore.passes.analysis.loops import chain
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

HUGE_BYTES = 256 << 20  # the runtime keeps no larger block for reuse


def skip_zeroing(function: Function, options: Options) -> Function:
    """The allocation gets the attribute `zero_above`, and the loop that fills it runs only for a smaller array."""
    fills = {op: array for op in function.body.ops if op.kind is ops.FORALL and (array := _zeroed_by(op))}
    users = Usage(function).users if fills else {}
    chosen = {op: array for op, array in fills.items() if users[array][0] in chain(op)[-1].body.ops}
    for array in chosen.values():
        assert array.owner is not None
        array.owner.attrs["zero_above"] = HUGE_BYTES
    return _Skipper(chosen).run(function)


def _zeroed_by(nest: Op) -> Var | None:
    """The new array, if it may be huge, that the nest does nothing but store zeros in."""
    body = chain(nest)[-1].body.ops
    if nest.results or len(body) != 1 or body[0].kind is not ops.STORE:
        return None
    value, array = body[0].operands[:2]
    if not isinstance(array, Var) or array.owner is None or array.owner.kind is not ops.ALLOC:
        return None
    return array if value == const(0, value.scalar) and interval(byte_size(array.array))[1] > HUGE_BYTES else None


class _Skipper(Replacer[Var]):
    def replace(self, op: Op, array: Var) -> Sequence[Value]:
        is_reused = self.b.apply("less_equal", byte_size(self.value(array).array), HUGE_BYTES)
        return self.b.branch(is_reused, lambda: self.copy(op))
