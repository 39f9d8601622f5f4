"""A region: the compiled code behind one site of a driver. It reaches as far as the tracer can go."""

from __future__ import annotations

import ast
import types
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from jitcore.driver.adapter import Adapter, Candidate
from jitcore.driver.cost_model import estimates
from jitcore.driver.cost_model.work import FEW, UNKNOWN_COUNT
from jitcore.driver.fallback import Declined, Fallback, Warner
from jitcore.driver.ledger import BACKOFF
from jitcore.driver.mixed import scopes
from jitcore.driver.mixed.driver_source import Kind, Site
from jitcore.driver.mixed.outline import Outline, Statement
from jitcore.driver.mixed.region_source import RegionSource
from jitcore.runtime import entry
from jitcore.runtime.calling.frame_cells import GO_ON, Stack
from jitcore.runtime.calling.guards import Guard
from jitcore.runtime.calling.sites import SiteInfo
from jitcore.trace import tracer
from jitcore.trace.boundary.exits import CannotHandOver
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.core.budget import Budget, OverBudget
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.source import continuations
from jitcore.trace.source.liveness import assigned_names
from jitcore.utils.source_files import library_of

OFTEN = 32  # runs of a statement in one call, from which small arrays and numbers are worth a look
COSTLY = 2000  # work on a statement, after which its refusal is final
CREDIT = 256  # entries that a loop may make before its iterations have paid for them
COSTLY_ENTRIES = 8  # the same, where each copies a large collection
MAX_VARIANTS = 8
FEW_VARIANTS = 3  # enough for the types in a loop to settle
MAX_ATTEMPTS = 12  # at finding one region's exits one by one. After that, each attempt halves the region.


class Owner(Protocol):
    """What a region knows of the plan that it belongs to."""

    outline: Outline
    obstacles: dict[Statement, Unsupported]

    @property
    def is_in_debt(self) -> bool:
        """Whether the call in progress has spent all that it may on compiling."""

    def is_promising(self, site: Site, scope: types.FunctionType, repeats: int) -> bool:
        """Whether a region from here is worth tracing."""

    def budget(self, at_least: int) -> AbstractContextManager[Budget]:
        """The compile budget for one attempt at a region."""

    def judge(self, source: RegionSource, traced: tracer.TraceResult, gain: float, effort: int) -> bool:
        """Whether the region is to be compiled. `gain` is what it saves in one call from the user."""

    def refused(self, site: Site, reason: Unsupported) -> None:
        """No region can start at the site."""


class Lender(Protocol):
    """Where a driver's arrays are not in the host's memory, it gives Python copies for as long as Python holds them."""

    def lend(self, value: object, scope: types.FunctionType) -> Any:
        """What Python is to see of the value."""

    def reclaim(self, scope: types.FunctionType) -> None:
        """A region is about to read the frame's variables."""


class RegionAdapter(Adapter):
    """Traces a region, whose one argument is the closure over a driver's cells. `repeats` estimates its calls."""

    def __init__(self, function: Callable[..., object], base: Adapter, owner: Owner, site: Site, repeats: int) -> None:
        super().__init__(function)
        self._base = base
        self.owner, self.site, self.repeats = owner, site, repeats
        self.estimate: estimates.Estimate | None = None  # of the latest program
        self._allowance = COSTLY  # a region that was worth compiling once stays so, whatever the others have spent
        self.counts = False  # whether that counts its first loop's iterations, to show that it pays

    @property
    def max_variants(self) -> int:  # type: ignore[override]
        return FEW_VARIANTS if self.owner.is_in_debt else MAX_VARIANTS

    def trace(self, args: Sequence[Any], keywords: Mapping[str, Any], sizes: SizeHistory) -> Candidate:
        """Each refusal makes an exit of the statement that caused it, until the rest can be traced."""
        (scope,), owner, site, start = args, self.owner, self.site, self.site.statement
        # As the first statement, an obstacle sees real objects, and may yet compile.
        exits = {x for x, why in owner.obstacles.items() if x is not start or _is_final(why)}
        guards: tuple[Guard, ...] = ()
        reason = next((why for statement, why in owner.obstacles.items() if start.holds(statement)), None)
        is_frequent, attempts = self.repeats >= OFTEN, 0
        # Libraries are full of options, and of branches for their other values. A second program serves them all.
        is_installed = library_of(owner.outline.definition.file) is not None
        sizes.has_options = is_installed and sizes.enabled and self.estimate is None and not is_frequent
        while not (source := RegionSource(owner.outline, site, exits, scopes.unbound(scope), is_frequent)).is_empty:
            try:
                with owner.budget(self._allowance) as budget:
                    traced = self._base.trace_within(budget, source.region(), args, keywords, sizes)
                is_cautious = is_frequent and site.kind is not Kind.HEAD
                estimate = estimates.estimate(traced, FEW if is_cautious else UNKNOWN_COUNT)
            except tracer.Refused as refused:
                reason, guards, attempts = refused.reason, refused.guards, attempts + 1
                if site.kind is Kind.OPERAND:
                    break
                culprit = _culprit(source, reason) if attempts <= MAX_ATTEMPTS else None
                if culprit is None or culprit in exits:
                    culprit = source.covered[len(source.covered) // 2]
                if culprit is not start or site.kind is not Kind.HEAD:
                    owner.obstacles[culprit] = reason
                exits.add(culprit)
                if self.estimate is None and not owner.is_promising(site, scope, self.repeats):
                    break
                continue
            if not owner.judge(source, traced, estimate.gain * self.repeats, budget.spent):
                raise Declined("", None, traced.cheap_guards)
            self.estimate, self.counts, self._allowance = estimate, source.counts, max(COSTLY, 2 * budget.spent)
            return Candidate.estimated(traced, estimate)
        if reason is not None:
            owner.refused(site, reason)
        raise Declined("", None, guards)

    def admit(self, traced: tracer.TraceResult) -> None:
        self._base.admit(traced)

    def site_handlers(self, table: Sequence[SiteInfo]) -> list[entry.Site]:
        return self._base.site_handlers(table)


def _is_final(reason: Unsupported) -> bool:
    return reason.own_effort > COSTLY or (isinstance(reason, OverBudget) and reason.own_effort > COSTLY // 4)


def _culprit(source: RegionSource, reason: Unsupported) -> Statement | None:
    """The statement of the region to leave to Python. For a value that cannot leave, it is the one that made it."""
    found = reason.origin and source.outline.statement_at(next(reason.origin.stack()))
    if found and isinstance(reason, CannotHandOver):
        inside = [x for top in source.covered for x in top.walk()]
        makers = [x for x in inside if reason.variable in _assigns(x)]
        return next((x for x in reversed(makers) if x.number < found.number), makers[-1] if makers else None)
    return found if found and any(statement.holds(found) for statement in source.covered) else None


def _assigns(statement: Statement) -> set[str]:
    own = [node for node in statement.own_nodes if not isinstance(node, ast.stmt) or not statement.blocks]
    return assigned_names(own) | set(statement.sources.values())


class BackToDriver(Fallback):
    """The driver runs whatever a region will not. That is no news to the user, unless it is our fault."""

    repeats_errors = True

    def __init__(
        self, warner: Warner, on_decline: Callable[[], None], give_up: Callable[[], None], lender: Lender | None
    ) -> None:
        super().__init__(self._go_on, warner)
        self._on_decline, self._give_up, self._lender = on_decline, give_up, lender
        self._detours = 0

    def resume(self, stack: Stack, args: Sequence[Any]) -> Any:
        (scope,) = args
        if self._lender:  # the rest of the region reads the frame's variables too
            stack, _ = self._lender.lend((stack, scopes.values(scope, scope.__code__.co_freevars)), scope)
        return continuations.resume(stack)

    def for_kind(
        self, declined: Declined, args: Sequence[object], keywords: Mapping[str, object]
    ) -> Callable[..., Any]:
        self.for_call(declined, args, keywords)
        return self.plain

    def for_call(self, declined: Declined, args: Sequence[object], keywords: Mapping[str, object]) -> Any:
        if declined.__cause__ is not None:
            self.warner.warn(declined, "in part ")
        return GO_ON

    def unaided(self) -> Callable[..., Any]:
        return self._go_round

    def _go_on(self, scope: types.FunctionType) -> object:
        self._on_decline()
        return GO_ON

    def _go_round(self, scope: types.FunctionType) -> object:
        """A region gets one more trial only, since the sites in its loops slow Python down while it is open."""
        self._detours += 1
        if self._detours > BACKOFF:
            self._give_up()
        return GO_ON


class Metered:
    """A loop's site, which closes once its entries have cost more than the compiled iterations have saved."""

    def __init__(self, enter: Callable[..., object], adapter: RegionAdapter, close: Callable[[], None]) -> None:
        self._enter, self._adapter, self._close = enter, adapter, close
        self._credit: float = CREDIT
        self._count = adapter.site.statement.variable("count")

    def __call__(self, scope: types.FunctionType) -> Any:
        if self._credit <= 0 or (estimate := self._adapter.estimate) is None:
            return GO_ON
        count = (scope.__closure__ or ())[scope.__code__.co_freevars.index(self._count)]
        before, result = count.cell_contents, self._enter(scope)
        if result is GO_ON:  # a `return` hands nothing back
            saved = (count.cell_contents - before) * estimate.per_iteration
            balance = (saved - estimate.copying) / (2 * estimate.overhead) - 1
            self._credit = min(self._credit + max(balance, -CREDIT / COSTLY_ENTRIES), CREDIT)
            if self._credit <= 0:
                self._close()
        return result
