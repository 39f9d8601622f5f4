"""Which loops the host starts, and which serial ones are worth several launches to make parallel."""

from __future__ import annotations

from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.graph import Op, Region

SHORT = 1 << 12  # iterations that the host finishes in the time of the launches


def on_the_host(region: Region) -> Iterator[Op]:
    """The ops that will not be inside a kernel."""
    for op in region.ops:
        yield op
        if _directs_kernels(op):
            for inner in op.regions:
                yield from on_the_host(inner)


def _is_statement(op: Op) -> bool:
    return op.loc[0].op in ("for", "while")


def _directs_kernels(op: Op) -> bool:
    calls_python = op.kind in (ops.FOR, ops.LOOP) and bool(ops.effects_of(op) & ops.Effects.OUTSIDE)
    return op.kind is ops.IF or calls_python or (op.kind is not ops.FORALL and _is_statement(op))


def outermost_serial(region: Region, *, repeated: bool = False) -> Iterator[Op]:
    """The `for`s and `nonzero`s of the host, apart from the user's inner loops, which are likely to be short."""
    for op in region.ops:
        is_short = repeated and _is_statement(op)
        if op.kind is ops.NONZERO or (op.kind is ops.FOR and not (op.attrs.get("checked") or is_short)):
            yield op
        if _directs_kernels(op):
            for inner in op.regions:
                yield from outermost_serial(inner, repeated=repeated or (op.kind.is_loop and _is_statement(op)))
