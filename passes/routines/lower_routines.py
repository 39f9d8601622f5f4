"""Chooses how each routine runs."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.routines import CALL_ATTRIBUTES
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value
from jitcore.passes.options import Options


def lower_routines(function: Function, options: Options) -> Function:
    """Afterwards each is the `call` that it held."""
    return _Lowering({op: None for op in function.body.walk() if isinstance(op.kind, ops.Routine)}).run(function)


class _Lowering(Replacer[None]):
    def replace(self, op: Op, plan: None) -> Sequence[Value]:
        attrs = {key: op.attrs[key] for key in CALL_ATTRIBUTES if key in op.attrs}
        call = self.b.create(ops.CALL, self.values(op.operands), **attrs)
        call.results = self.define(op.results, call)
        return self.b.append(call).results
