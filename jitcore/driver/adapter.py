"""What a dispatcher needs to know about the arguments of its calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from jitcore.driver.cost_model import estimates
from jitcore.runtime import entry
from jitcore.runtime.calling.sites import SiteInfo
from jitcore.runtime.program import native_sites
from jitcore.trace import tracer
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.core.budget import EFFORT, Budget


class Candidate(NamedTuple):
    """A trace to compile, and what it saves, if that has been a condition."""

    traced: tracer.TraceResult
    estimate: estimates.Estimate | None = None

    @classmethod
    def estimated(cls, traced: tracer.TraceResult, estimate: estimates.Estimate) -> Candidate:
        """It serves only the calls that the estimate holds for."""
        return cls(replace(traced, guards=traced.guards + estimate.guards), estimate)


class Adapter:
    """For calls on NumPy's own arrays. Subclasses serve arrays on a GPU, and the variables of a driver's frame.

    One that is `thrifty` refuses what takes too long to compile, and loops that Python runs faster.
    """

    max_variants = 128
    max_slight_variants = 16  # that save little, and differ only in lengths and values

    def __init__(self, function: Callable[..., Any], *, thrifty: bool = False) -> None:
        self.function, self.thrifty = function, thrifty

    def trace(self, args: Sequence[Any], keywords: Mapping[str, Any], sizes: SizeHistory) -> Candidate:
        traced = self.trace_within(Budget(EFFORT) if self.thrifty else None, self.function, args, keywords, sizes)
        if not self.thrifty:
            return Candidate(traced)
        estimate = estimates.estimate(traced)
        estimates.require_worth(traced, estimate)
        return Candidate.estimated(traced, estimate)

    def trace_within(
        self,
        budget: Budget | None,
        function: Callable[..., Any],
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        sizes: SizeHistory,
    ) -> tracer.TraceResult:
        """`function` is its own, or a region of that."""
        return tracer.trace(function, args, keywords, sizes, budget=budget)

    def admit(self, traced: tracer.TraceResult) -> None:
        """Raises `Declined` for a program that is not to be run."""

    def site_handlers(self, table: Sequence[SiteInfo]) -> list[entry.Site]:
        """How the program's results and calls reach Python."""
        return native_sites(table)
