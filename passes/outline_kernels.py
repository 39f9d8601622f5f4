"""Marks each fused loop nest as a kernel, named after the user's operations in it."""

from __future__ import annotations

import re

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.location import fuse
from jitcore.ir.ops import Effects
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import ScalarType
from jitcore.ir.values import Value
from jitcore.passes.options import Options

_MAX_NAMED = 6  # operations in a name
_STATEMENTS = ("for", "while")


def outline_kernels(function: Function, options: Options) -> Function:
    """What remains outside the kernels is host code: allocation, library calls, and the loops around both."""
    return _Outliner().run(function)


def _is_kernel(op: Op) -> bool:
    if op.kind is ops.FORALL or op.kind is ops.KERNEL:
        return True
    if not op.kind.is_loop or op.attrs.get("checked") or ops.effects_of(op) & Effects.OUTSIDE:
        return False
    inner = list(op.walk())
    holds_statements = op.loc[0].op in _STATEMENTS and any(x.kind in (ops.FORALL, ops.KERNEL) for x in inner)
    return not holds_statements and all(isinstance(result.type, ScalarType) for x in inner for result in x.results)


def _name(body: Region) -> str:
    names = dict.fromkeys(origin.op for op in body.walk() if not op.regions for origin in op.loc)
    return re.sub(r"[^A-Za-z0-9]+", "_", "_".join(["fused", *list(names or ["loop"])[:_MAX_NAMED]]))


class _Outliner(Rewriter):
    inside = False

    def visit(self, op: Op) -> list[Value]:
        if self.inside or not _is_kernel(op):
            return list(self.copy(op))
        self.inside = True
        results = self.b.kernel(lambda: self.inline(op.body) if op.kind is ops.KERNEL else self.copy(op))
        self.inside = False
        kernel = self.b.region.ops[-1]
        for new, old in zip(kernel.results, op.results, strict=True):
            new.declared = old.declared
        kernel.loc = fuse([*(inner.loc for inner in kernel.body.walk() if not inner.regions), op.loc])
        kernel.attrs = {"name": _name(kernel.body)} | {key: op.attrs[key] for key in ("apart",) if key in op.attrs}
        return list(results)
