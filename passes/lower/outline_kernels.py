"""Marks each fused loop nest as a kernel, named after the user's operations in it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.location import Location, fuse
from jitcore.ir.ops import Effects
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value
from jitcore.passes.options import Options

_MAX_NAMED = 6  # operations in a name
_STATEMENTS = ("for", "while")
_PLUMBING = ("getitem", "setitem", "if", *_STATEMENTS)  # named only in a kernel that does nothing else


def outline_kernels(function: Function, options: Options) -> Function:
    """What remains outside the kernels is host code: allocation, library calls, and the loops around both."""
    return _Outliner().run(function)


def _is_kernel(op: Op) -> bool:
    if op.kind.forms_kernel:
        return True
    if not op.kind.is_loop or op.attrs.get("checked") or ops.effects_of(op) & Effects.OUTSIDE:
        return False
    inner = list(op.walk())
    may_hold_statements = op.loc[0].op in _STATEMENTS or "stages" in op.attrs
    holds_statements = may_hold_statements and any(x.kind.forms_kernel for x in inner)
    return not holds_statements and all(x.gives_scalars for x in inner)


def _work(region: Region) -> Iterator[Op]:
    """The ops that compute something, in the order that they finish. A loop counts if it reduces."""
    for op in region.ops:
        for inner in op.regions:
            yield from _work(inner)
        if op.kind is not ops.ALLOC and (op.results or not op.regions):
            yield op


def _name(origins: Location) -> str:
    names = list(dict.fromkeys(origin.op for origin in origins))
    telling = [name for name in names if name not in _PLUMBING] or names or ["loop"]
    return re.sub(r"[^A-Za-z0-9]+", "_", "_".join(["fused", *telling[:_MAX_NAMED]]))


class _Outliner(Rewriter):
    inside = False

    def visit(self, op: Op) -> list[Value]:
        if self.inside and op.kind is ops.KERNEL:
            return self.inline(op.body)
        if self.inside or not _is_kernel(op):
            return list(self.copy(op))
        self.inside = True
        results = self.b.kernel(lambda: self.inline(op.body) if op.kind is ops.KERNEL else self.copy(op))
        self.inside = False
        kernel = self.b.region.ops[-1]
        for new, old in zip(kernel.results, op.results, strict=True):
            new.declared = old.declared
        kernel.loc = fuse([*(inner.loc for inner in _work(kernel.body)), op.loc])
        kernel.attrs = {"name": _name(kernel.loc)} | {key: op.attrs[key] for key in ("apart",) if key in op.attrs}
        return list(results)
