"""Marks each fused loop nest as a kernel, named after the user's operations in it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.location import Location, fuse
from jitcore.ir.ops import Effects
from jitcore.ir.rewriter import LocalReplacer
from jitcore.ir.values import Value, Var
from jitcore.passes.analysis.loops import is_counted, outermost, static_trips
from jitcore.passes.options import Options

_MAX_NAMED = 6  # operations in a name
_STATEMENTS = ("for", "while")
_PLUMBING = ("getitem", "setitem", "if", *_STATEMENTS)  # named only in a kernel that does nothing else


def outline_kernels(function: Function, options: Options) -> Function:
    """What remains outside the kernels is host code: allocation, library calls, and the loops around both."""
    _outline(function.body)
    inside = (op for kernel in _kernels(function.body) for op in kernel.body.walk() if op.regions)
    function = _Inliner({op: None for op in inside if op.kind is ops.KERNEL or _runs_once(op)}).run(function)
    for kernel in _kernels(function.body):
        kernel.loc = fuse([*(op.loc for op in _work(kernel.body)), kernel.loc])
        kernel.attrs = {"name": _name(kernel.loc)} | _notes(kernel)
    for branch in outermost(function.body, lambda op: op.kind is ops.KERNEL or "rare" in op.attrs):
        for kernel in _kernels(branch.body) if branch.kind is ops.IF else ():
            kernel.attrs["rare"] = True
    return function


def _outline(region: Region) -> None:
    for position, op in enumerate(region.ops):
        if not _is_kernel(op):
            for inner in op.regions:
                _outline(inner)
        elif op.kind is not ops.KERNEL:
            region.ops[position] = _kernel_around(op)


def _kernel_around(op: Op) -> Op:
    """It takes over the op's results, so their users need no change."""
    kernel = Op(ops.KERNEL, [], _notes(op), op.loc)
    kernel.results, op.results = op.results, [Var(x.type, op, x.declared) for x in op.results]
    kernel.regions.append(Region(ops=[op], yields=op.results))
    for result in kernel.results:
        result.owner = kernel
    return kernel


def _kernels(region: Region) -> Iterator[Op]:
    return outermost(region, lambda op: op.kind is ops.KERNEL)


def _runs_once(op: Op) -> bool:
    return is_counted(op) and static_trips(op) in (0, 1) and "combine" not in op.attrs


def _notes(op: Op) -> dict[str, Any]:
    return {key: value for key, value in op.attrs.items() if key == "apart"}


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


class _Inliner(LocalReplacer[None]):
    """Dissolves the kernels inside others, and the loops that a copy folds."""

    def replace(self, op: Op, plan: None) -> Sequence[Value]:
        return self.inline(op.body) if op.kind is ops.KERNEL else self.copy(op)
