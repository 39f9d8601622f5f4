"""What the drivers in one call share, above all the budget for compiling their regions."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from jitcore.driver.adapter import Adapter
from jitcore.driver.fallback import Warner
from jitcore.driver.mixed.region import Lender
from jitcore.driver.programs import Programs
from jitcore.settings import Settings
from jitcore.trace.core.budget import EFFORT, Budget

if TYPE_CHECKING:
    from jitcore.driver.mixed.plan import Plan

# Work, as a budget counts it:
PER_PROGRAM = 700  # of compiling a region, beside that of its ops
PER_OP = 12
PER_SITE = 4  # of making a driver
WASTE = 2500  # on traces that led to nothing, after which only promising statements are tried
PATIENCE = 8  # iterations or calls that lead to no region, before their sites are closed


@dataclass
class Family:
    """What the plans for one kind of call to a jitted function share: its own, and those of its callees.

    Each trace may take half of the work that is `left`, and always a little. Callees are passed over once in debt.
    That bounds the first call. Later ones get more, since they may bring other sizes or reach other branches.
    """

    adapter: Adapter
    settings: Settings
    programs: Programs
    warner: Warner
    lender: Lender | None  # for the function's own frame. Its callees get copies.
    left: int = 2 * EFFORT
    wasted: int = 0
    in_first_call: bool = True
    callees: dict[Hashable, Plan] = field(default_factory=dict)
    traces: list[str] = field(default_factory=list)  # of the compiled regions, as text, for `explain`

    @property
    def is_exhausted(self) -> bool:
        return self.left < 0

    @property
    def is_selective(self) -> bool:
        """Libraries check their arguments through many layers of helpers, and each layer would trace all the others."""
        return self.wasted > WASTE

    def charge(self, effort: int) -> None:
        """Deduct the work of a trace, which counts as wasted until the trace is compiled."""
        self.left, self.wasted = self.left - effort, self.wasted + effort

    def end_first_call(self) -> None:
        self.left, self.in_first_call = max(self.left, EFFORT), False

    @contextmanager
    def budget(self, at_least: int) -> Iterator[Budget]:
        budget = Budget(max(self.left // 2, at_least))
        try:
            yield budget
        finally:
            self.charge(budget.spent)
