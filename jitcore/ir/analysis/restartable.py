"""Where a call can still start again as plain Python, because the caller can have seen nothing of it."""

from __future__ import annotations

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.graph import Function, Op, Region


def repeatable_sites(function: Function) -> set[int]:
    """The sites that no visible effect can precede, on any path or in an earlier iteration."""
    aliases, found = Aliases(function), set[int]()

    def shows(op: Op) -> bool:
        if op.kind is ops.PUBLISH or op.attrs.get("outside"):
            return True
        return any(access.writes and aliases.is_visible(access.array) for access in op.kind.accesses(op))

    def stays_unseen(region: Region) -> bool:
        for op in region.ops:
            if any(map(shows, op.walk() if op.kind.is_loop else [op])):
                return False
            if "site" in op.attrs:
                found.add(op.attrs["site"])
            if False in [stays_unseen(inner) for inner in op.regions]:
                return False
        return True

    stays_unseen(function.body)
    return found
