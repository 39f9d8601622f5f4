"""A plan: what each site of one driver has turned out to be, for one kind of call."""

from __future__ import annotations

import ast
import functools
import types
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from jitcore.driver.cost_model.work import UNKNOWN_COUNT, is_on_whole_arrays
from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.mixed import prospects, scopes
from jitcore.driver.mixed.callees import CallSite, identity_of
from jitcore.driver.mixed.driver_code import DriverCode
from jitcore.driver.mixed.driver_source import Kind, Site
from jitcore.driver.mixed.family import PATIENCE, PER_OP, PER_PROGRAM, Family
from jitcore.driver.mixed.outline import Statement, covers
from jitcore.driver.mixed.region import CREDIT, OFTEN, BackToDriver, Lender, Metered, RegionAdapter
from jitcore.driver.mixed.region_source import RegionSource
from jitcore.ir.text.printer import format_function
from jitcore.ir.types import ArrayType
from jitcore.runtime.calling.frame_cells import GO_ON
from jitcore.trace import tracer
from jitcore.trace.core.budget import Budget
from jitcore.trace.core.signals import Unsupported

MIN_GAIN = 50_000  # nanoseconds in one call, for which a callee's region is compiled
PER_CALLER = 6000  # more, for each driver that has to stay in use to reach it

TOO_LITTLE = Unsupported("too little work to repay a call to compiled code", "")


class Plan:
    """`repeats` is about how often the function runs in one call from the user."""

    def __init__(
        self, family: Family, function: types.FunctionType, code: DriverCode, caller: Plan | None, repeats: int
    ) -> None:
        self.family, self.code, self.outline = family, code, code.outline
        self.caller, self.is_root, self.repeats = caller, caller is None, repeats
        self.obstacles: dict[Statement, Unsupported] = {}  # that ended a region
        self.interpreted: dict[Statement, Unsupported] = {}  # that the driver has been left to run
        self.slow_loops: list[Statement] = []  # long ones, with nothing compiled in them
        self.visited: set[Statement] = set()
        self.function, self.identity = function if self.is_root else _without_state(function), identity_of(function)
        self._compiled: set[Statement] = set()  # by some region
        self._fruitful: list[Statement] = []  # where a region starts
        self._scalar_regions: dict[Site, set[Statement]] = {}  # with no work on whole arrays, and what they cover
        self._substantial = list(filter(_is_substantial, self.outline.statements))
        self._visits = [0] * len(code.sites)
        self.is_open = [True] * len(code.sites)
        self._calls = {k: CallSite(self, k) for k, site in enumerate(code.sites) if site.kind is Kind.CALL}
        self.handlers: list[Callable[..., Any]] = [functools.partial(self._enter, k) for k in range(len(code.sites))]
        self._put_on_trial()
        self._swapped: tuple[Callable[[], object], types.FunctionType] | None = None  # the last callee, and its driver
        self._cells = {".open": types.CellType(self.is_open), ".sites": types.CellType(self.handlers)}
        self._lender = family.lender if self.is_root else None
        self._cells |= {".lend": types.CellType(self._lender.lend)} if self._lender else {}

    def driver(self, function: types.FunctionType) -> types.FunctionType:
        return self.code.function(function, self._cells)

    def constructor_for(self, function: types.FunctionType) -> types.FunctionType | None:
        return self.code.constructor(function, self._cells)

    def driver_for(self, function: types.FunctionType) -> types.FunctionType:
        """The function's driver, cached for the most recent function."""
        last, driver = self._swapped or (lambda: None, function)
        has_defaults = driver.__defaults__ is function.__defaults__ and driver.__kwdefaults__ is function.__kwdefaults__
        if last() is not function or not has_defaults:
            driver = self.driver(function)
            self._swapped = weakref.ref(function, lambda _: setattr(self, "_swapped", None)), driver
        return driver

    def is_fruitful(self, within: Statement | None = None, asked: frozenset[Plan] = frozenset()) -> bool:
        """Whether anything has been compiled, here or in a callee."""
        calls = (call for call in self._calls.values() if within is None or within.holds(call.site.statement))
        callees = {plan for call in calls for plan in list(call.plans.values())} - asked
        return any(within is None or within.holds(statement) for statement in self._fruitful) or any(
            plan.is_fruitful(None, asked | callees) for plan in callees
        )

    def unseen(self) -> list[Statement]:
        """The statements with loops or arithmetic that no call has reached."""
        return [statement for statement in self._substantial if statement not in self.visited]

    def stack(self) -> Iterator[Plan]:
        """This plan and those that first led to it."""
        yield self
        yield from self.caller.stack() if self.caller else ()

    def _put_on_trial(self) -> None:
        """Loops and calls keep their sites only if those lead to a region."""
        for k, site in enumerate(self.code.sites):
            if site.kind in (Kind.WATCH, Kind.CALL):
                self.handlers[k] = self._calls.get(k) or functools.partial(self._watch, k)

    def _close(self, closes: Callable[[Site], bool]) -> None:
        for k, site in enumerate(self.code.sites):
            if closes(site):
                self.is_open[k] = False

    def repetitions(self, site: Site, scope: types.FunctionType) -> int:
        in_comprehension = scopes.items_around(scope, site.statement, site.node) if site.in_comprehension else 1
        return self.repeats * scopes.repetitions(scope, site.statement.loops()) * in_comprehension

    # Regions

    def _enter(self, k: int, scope: types.FunctionType) -> Any:
        """The first visit to a site for a region."""
        site, family = self.code.sites[k], self.family
        self.visited.add(site.statement)
        repeats = self.repetitions(site, scope)
        if not self.is_promising(site, scope, repeats):
            self.is_open[k] = False
            return GO_ON
        adapter = RegionAdapter(self.function, family.adapter, self, site, repeats)

        def declined() -> None:
            self._visits[k] += 1
            is_full = len(dispatcher.variants) >= adapter.max_variants and (repeats >= OFTEN or adapter.counts)
            if adapter.estimate is None:
                self.is_open[k] = False
            elif is_full or (self._visits[k] > CREDIT and adapter.estimate.gain < MIN_GAIN):
                self._give_up(k)

        close = functools.partial(self._give_up, k)
        fallback = BackToDriver(family.warner, declined, close, self._lender)
        dispatcher = Dispatcher(adapter, family.settings, family.programs, fallback)
        if self._lender:
            self._lender.reclaim(scope)
        dispatcher.prepare(scope)
        enter = dispatcher.entry.call
        enter = Metered(enter, adapter, close) if adapter.counts and not self._lender else enter
        self.handlers[k] = functools.partial(_reclaiming, self._lender, site, enter) if self._lender else enter
        return self.handlers[k](scope)

    def _give_up(self, k: int) -> None:
        """A region that needs a program for each value, or does too little, has no use. Loops are on trial again."""
        self.is_open[k], statement = False, self.code.sites[k].statement
        useless = {site for site, covered in self._scalar_regions.items() if statement in covered}
        self._close(useless.__contains__)
        self._fruitful = [x for x in self._fruitful if x not in {statement, *(site.statement for site in useless)}]
        for plan in self.stack():
            plan._put_on_trial()

    def is_promising(self, site: Site, scope: types.FunctionType, repeats: int) -> bool:
        """Whether a region from here is worth tracing."""
        statements = site.statement.onward if site.node is None else [site.statement]
        if self.family.is_exhausted and not self.is_root:
            return False
        if self.family.is_selective and repeats < OFTEN and not self._lender:
            # A loop compiles best together with the statements that make its containers.
            ahead = (x for top in (statements if self.is_root else [site.statement]) for x in top.walk())
            has_loop = site.node is None and any(prospects.is_long_numeric_loop(x.node, scope) for x in ahead)
            return has_loop or prospects.computes_with_large_arrays(site.node or site.statement.node, scope)
        if self.is_root:
            return True
        if repeats >= OFTEN or any(statement.repeats for statement in statements):
            return True
        return scopes.holds_large_array(scopes.values(scope, {name for x in statements for name in x.names}))

    @property
    def is_in_debt(self) -> bool:
        return not self.is_root and self.family.in_first_call and self.family.is_exhausted

    def budget(self, at_least: int) -> AbstractContextManager[Budget]:
        return self.family.budget(at_least)

    def judge(self, source: RegionSource, traced: tracer.TraceResult, gain: float, effort: int) -> bool:
        site, inside = source.site, {inner for statement in source.covered for inner in statement.walk()}
        self.visited |= inside
        saves_copies = self._lender and any(isinstance(x.type, ArrayType) for x in traced.function.body.args)
        least = MIN_GAIN + PER_CALLER * sum(not plan.is_root for plan in self.stack())
        if saves_copies or gain > (0 if self.is_root and not self.family.is_selective else least):
            self.family.wasted -= effort
            self._fruitful.append(site.statement)
            if not any(map(is_on_whole_arrays, traced.function.body.walk())):
                self._scalar_regions[site] = {x for x in inside if x.is_loop}
            self.family.traces.append(format_function(traced.function))
            self.family.left -= PER_OP * sum(1 for _ in traced.function.body.walk()) + PER_PROGRAM * (not self.is_root)
            self._compiled |= inside - source.exits if site.node is None else set()
            self.interpreted |= {x: self.obstacles[x] for x in self.obstacles.keys() & source.exits}
            self.interpreted = {x: why for x, why in self.interpreted.items() if x not in self._compiled}
            return True
        # A part of these statements gains no more than all of them.
        simple = [statement for statement in source.covered if not statement.blocks]
        self.interpreted |= {x: TOO_LITTLE for x in simple if x not in self._compiled}
        if site.node is None:
            self._close(lambda other: other.statement in simple)
        else:
            parts = set(ast.walk(site.node))
            self._close(lambda other: other.node in parts)
        return False

    def refused(self, site: Site, reason: Unsupported) -> None:
        statement, origin = site.statement, reason.origin and next(reason.origin.stack())
        if self.obstacles.get(statement) is reason:
            self.interpreted[statement] = reason
        if origin is not None:
            self._close(lambda x: x.kind is Kind.OPERAND and x.node is not None and covers(x.node, origin))

    # Loops

    def _watch(self, k: int, scope: types.FunctionType) -> bool:
        """A loop's sites take time in each iteration, so a loop in which they lead nowhere goes on without them."""
        loop = self.code.sites[k].statement
        self._visits[k] += 1
        if self.is_fruitful(loop):
            self.handlers[k] = bool
        elif self._visits[k] > PATIENCE ** (3 if any(map(loop.holds, self.unseen())) else 1):
            self.is_open[k] = False
            if loop not in self._compiled and scopes.repetitions(scope, [loop, *loop.loops()]) > UNKNOWN_COUNT:
                self.slow_loops.append(loop)
        return self.is_open[k]


def _without_state(function: types.FunctionType) -> types.FunctionType:
    """A callee may be made anew in each call, and the first must not keep what it closed over."""
    cells = tuple(types.CellType() for _ in function.__code__.co_freevars)
    return types.FunctionType(function.__code__, function.__globals__, function.__name__, None, cells)


def _is_substantial(statement: Statement) -> bool:
    has_work = statement.is_loop or sum(isinstance(node, ast.BinOp) for node in statement.own_nodes) > 1
    return has_work and not isinstance(statement.node, ast.Raise)


def _reclaiming(lender: Lender, site: Site, enter: Callable[..., object], scope: types.FunctionType) -> Any:
    lender.reclaim(scope)
    return enter(scope) if site.node is None else lender.lend(enter(scope), scope)
