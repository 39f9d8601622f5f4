"""The loops whose work it is worth giving to threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

from jitcore.ir import ops
from jitcore.ir.graph import Op, Region
from jitcore.passes.analysis.scatters import stores_indirectly

Plan = TypeVar("Plan")


def plan_scatters(
    region: Region, plan: Callable[[Op], Plan | None], *, in_kernels: bool = False
) -> Iterator[tuple[Op, Plan]]:
    """Only among statements: inside a nest, threads have a loop already, or would be started too often."""
    for op in region.ops:
        if op.kind is ops.FORALL or (op.kind is ops.KERNEL and not in_kernels) or op.attrs.get("checked"):
            continue
        if op.kind is ops.FOR and not op.results and stores_indirectly(op) and (found := plan(op)):
            yield op, found
        elif not op.kind.is_loop or any(inner.kind is ops.FORALL for inner in op.walk()):
            for inner in op.regions:
                yield from plan_scatters(inner, plan, in_kernels=in_kernels)
