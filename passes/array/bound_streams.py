"""Proves away the index checks on integers that were drawn from a range, as in `x[rng.integers(0, len(x), n)]`."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import stream
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options


def bound_streams(function: Function, options: Options) -> Function:
    """The bounds of a `stream` hold for each load of it, unless something may write to it."""
    bounded = [op for op in function.body.walk() if op.kind is stream.STREAM and op.operands]
    if not bounded:
        return function
    usage = Usage(function)
    intact = [op for op in bounded if usage.only_elements(op.result) and op.result not in usage.written]
    sources = {load: op for op in intact for load in usage.users[op.result] if load.kind is ops.LOAD}
    return _Prover(sources).run(function)


class _Prover(Replacer[Op]):
    proves_again = True

    def replace(self, load: Op, source: Op) -> Sequence[Value]:
        (element,), (low, high) = self.copy(load), self.values(source.operands)
        for slack in (element - low, high - 1 - element):
            self.b.facts.assume_nonnegative(slack)
        return [element]
