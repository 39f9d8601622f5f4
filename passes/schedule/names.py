"""The names by which steps refer to kernels and loops. They are the attributes `label` and `loop`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op, Region
from jitcore.passes.analysis.loops import is_counted, outermost
from jitcore.passes.options import Options
from jitcore.passes.versions import general_ops

_LETTERS = "ijklmnpqrs"  # by depth


def name_loops(function: Function, options: Options) -> Function:
    """A kernel's label is its name, with `.2` for the second of that name. Its loops are `i`, then `j`, `j2`..."""
    seen = Counter[str]()
    # A schedule turns special versions off, so their kernels must not take the labels that it uses.
    general = (op for op in general_ops(function.body) if op.kind is ops.KERNEL)
    unnamed = [op for op in kernels_in(function.body) if "label" not in op.attrs]
    for kernel in dict.fromkeys([*general, *unnamed]) if unnamed else ():
        if "label" not in kernel.attrs:
            kernel.attrs["label"] = _numbered(kernel.attrs.get("name", "kernel"), ".", seen)
            letters = Counter[str]()
            for loop, depth in loops_in(kernel.body):
                if is_counted(loop):
                    loop.attrs["loop"] = _numbered(_LETTERS[min(depth, len(_LETTERS) - 1)], "", letters)
    return function


def _numbered(name: str, separator: str, seen: Counter[str]) -> str:
    seen[name] += 1
    return name if seen[name] == 1 else f"{name}{separator}{seen[name]}"


def rename_copies(kernel: Op) -> None:
    """Where a step has repeated the loop `j`, the second copy becomes `j.2`."""
    loops = [loop for loop, _ in loops_in(kernel.body) if "loop" in loop.attrs]
    taken, seen = {loop.attrs["loop"] for loop in loops}, Counter[str]()
    for loop in loops:
        original = loop.attrs["loop"]
        name = _numbered(original, ".", seen)
        while name != original and name in taken:
            name = _numbered(original, ".", seen)
        loop.attrs["loop"] = name


def name_of(loop: Op) -> str:
    name: str = loop.attrs["loop"]
    return name


def named_loops(kernel: Op) -> dict[str, Op]:
    return {name_of(loop): loop for loop, _ in loops_in(kernel.body) if "loop" in loop.attrs}


def kernels_in(region: Region) -> Iterator[Op]:
    """What steps apply to: the kernels, and the subroutines that hold the loops of some."""
    return outermost(region, lambda op: op.kind is ops.KERNEL or op.kind is ops.SUBROUTINE)


def loops_in(region: Region, depth: int = 0) -> Iterator[tuple[Op, int]]:
    """Each loop, outermost first, with the number of loops around it."""
    for op in region.ops:
        if op.regions:
            if op.kind.is_loop:
                yield op, depth
            for inner in op.regions:
                yield from loops_in(inner, depth + op.kind.is_loop)
