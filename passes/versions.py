"""Versions of some code for different extents, among which the program chooses when it runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from jitcore.ir.builder import Body
from jitcore.ir.graph import Op, Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value, Var
from jitcore.passes.analysis.loops import regions_of
from jitcore.passes.options import Options


def allows_versions(options: Options) -> bool:
    """A schedule names the kernels of the general version, so that is the one that must run."""
    return not options.schedule.kernels


def choose_version(
    copier: Rewriter,
    condition: Value,
    extents: str,
    arms: tuple[Body, Body],
    results: Sequence[Var] = (),
    *,
    is_usual: bool,
) -> None:
    """Build an `if`, and bind `results` to what its arms give. `extents` says in the user's words what it tests."""
    usual: dict[str, Any] = {"usual": True} if is_usual else {}
    copier.if_else(condition, arms, results, version=extents, **usual)


def versions_in(region: Region) -> Iterator[Op]:
    return (op for op in region.walk() if "version" in op.attrs)


def unusual_regions(region: Region) -> set[Region]:
    """The regions that run only when the test of a usual version fails. They are too cold to be versioned again."""
    return {inner for op in versions_in(region) if "usual" in op.attrs for inner in regions_of(op.regions[1])}


def general_ops(region: Region) -> Iterator[Op]:
    """Every op inside, in program order, skipping the specialised arm of each version."""
    for op in region.ops:
        yield op
        for inner in op.regions["version" in op.attrs :]:
            yield from general_ops(inner)
