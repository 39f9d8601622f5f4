"""Which serial work is worth several launches to make parallel."""

from __future__ import annotations

from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.graph import Op, Region

SHORT = 1 << 12  # iterations that the host finishes in the time of the launches


def outermost_serial(region: Region, *, repeated: bool = False) -> Iterator[Op]:
    """The `for`s and `nonzero`s of the host, apart from the user's inner loops, which are likely to be short."""
    for op in region.ops:
        is_statement = op.loc[0].op in ("for", "while")
        if op.kind is ops.NONZERO or (
            op.kind is ops.FOR and not (op.attrs.get("checked") or (is_statement and repeated))
        ):
            yield op
        if op.kind is ops.IF or (op.kind is not ops.FORALL and is_statement):
            for inner in op.regions:
                yield from outermost_serial(inner, repeated=repeated or op.kind.is_loop)
