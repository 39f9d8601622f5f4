"""Where a call can still start again as plain Python, because the caller can have seen nothing of it."""

from __future__ import annotations

from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.graph import Function, Region


def repeatable_sites(function: Function) -> set[int]:
    """The sites that no visible effect can precede, on any path or in an earlier iteration."""
    aliases, found = Aliases(function), set[int]()

    def stays_unseen(region: Region) -> bool:
        for op in region.ops:
            if any(map(aliases.has_visible_effect, op.walk() if op.kind.is_loop else [op])):
                return False
            if "site" in op.attrs:
                found.add(op.attrs["site"])
            if False in [stays_unseen(inner) for inner in op.regions]:
                return False
        return True

    stays_unseen(function.body)
    return found
