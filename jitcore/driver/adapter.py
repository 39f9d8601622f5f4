"""What a dispatcher needs to know about the arguments of its calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jitcore.driver import cost_model
from jitcore.runtime import entry
from jitcore.runtime.calling.sites import SiteInfo
from jitcore.runtime.program import native_sites
from jitcore.trace import tracer
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.core.budget import EFFORT, Budget


class Adapter:
    """For calls on NumPy's own arrays. Subclasses serve arrays on a GPU, and the variables of a driver's frame.

    One that is `thrifty` refuses what takes too long to compile, and loops that Python runs faster.
    """

    max_variants = 128
    max_slight_variants = 16  # that save little, and differ only in lengths and values

    def __init__(self, function: Callable[..., Any], *, thrifty: bool = False) -> None:
        self.function, self.thrifty = function, thrifty

    def trace(self, args: Sequence[Any], keywords: Mapping[str, Any], sizes: SizeHistory) -> tracer.TraceResult:
        traced = self.trace_within(Budget(EFFORT) if self.thrifty else None, self.function, args, keywords, sizes)
        if self.thrifty:
            cost_model.require_worth(traced)
        return traced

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
