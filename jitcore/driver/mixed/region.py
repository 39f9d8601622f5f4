"""A region: the compiled code behind one site of a driver. It reaches as far as the tracer can go."""

from __future__ import annotations

import ast
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from jitcore.driver import cost_model
from jitcore.driver.adapter import Adapter
from jitcore.driver.fallback import Declined, Fallback, Warner
from jitcore.driver.mixed import scopes
from jitcore.driver.mixed.driver_source import Kind, Site
from jitcore.driver.mixed.outline import Outline, Statement
from jitcore.driver.mixed.region_source import RegionSource
from jitcore.runtime.calling.frame_cells import GO_ON
from jitcore.runtime.calling.guards import Guard
from jitcore.trace import tracer
from jitcore.trace.boundary.exits import CannotHandOver
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.core.budget import EFFORT, Budget
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.source.liveness import assigned_names

MAX_ATTEMPTS = 12  # at finding one region's exits one by one. After that, each attempt halves the region.


class Owner(Protocol):
    """What a region knows of the plan that it belongs to."""

    outline: Outline
    obstacles: dict[Statement, Unsupported]

    def judge(self, source: RegionSource, traced: tracer.TraceResult, estimate: cost_model.Estimate) -> bool:
        """Whether the region is to be compiled."""

    def refused(self, site: Site, reason: Unsupported) -> None:
        """No region can start at the site."""


class RegionAdapter(Adapter):
    """Its calls have one argument: the closure over the cells of a driver's frame."""

    max_variants = 8

    def __init__(self, function: Callable[..., Any], owner: Owner, site: Site) -> None:
        super().__init__(function)
        self.owner, self.site = owner, site
        self.estimate: cost_model.Estimate | None = None  # of the latest program
        self.has_side_exits = False

    def trace(self, args: Sequence[Any], keywords: Mapping[str, Any], sizes: SizeHistory) -> tracer.TraceResult:
        """Each refusal makes an exit of the statement that caused it, until the rest can be traced."""
        (scope,), owner, start = args, self.owner, self.site.statement
        exits = set(owner.obstacles) - {start}  # as the first statement, it sees real objects and may yet compile
        guards: tuple[Guard, ...] = ()
        reason = next((why for statement, why in owner.obstacles.items() if start.holds(statement)), None)
        attempts = 0
        while not (source := RegionSource(owner.outline, self.site, exits, scopes.unbound(scope))).is_empty:
            try:
                traced = tracer.trace(source.region(), args, keywords, sizes, budget=Budget(EFFORT))
                estimate = cost_model.estimate(traced)
            except tracer.Refused as refused:
                reason, guards, attempts = refused.reason, refused.guards, attempts + 1
                if self.site.kind is Kind.OPERAND:
                    break
                culprit = _culprit(source, reason) if attempts <= MAX_ATTEMPTS else None
                if culprit is None or culprit in exits:
                    culprit = source.covered[len(source.covered) // 2]
                if culprit is not start or self.site.kind is not Kind.HEAD:
                    owner.obstacles[culprit] = reason
                exits.add(culprit)
                continue
            if not owner.judge(source, traced, estimate):
                raise Declined("", None, traced.guards)
            self.estimate, self.has_side_exits = estimate, source.has_side_exits
            return traced
        if reason is not None:
            owner.refused(self.site, reason)
        raise Declined("", None, guards)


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

    def __init__(self, warner: Warner, on_decline: Callable[[], None]) -> None:
        super().__init__(_go_on, warner)
        self._on_decline = on_decline

    def for_kind(self, declined: Declined, args: Sequence[Any], keywords: Mapping[str, Any]) -> Callable[..., Any]:
        self._on_decline()
        self.for_call(declined, args, keywords)
        return self.plain

    def for_call(self, declined: Declined, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        if declined.__cause__ is not None:
            self.warner.warn(declined, "in part ")
        return GO_ON


def _go_on(scope: types.FunctionType) -> object:
    return GO_ON
