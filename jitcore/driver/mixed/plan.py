"""A plan: what each site of one driver has turned out to be, for one kind of call."""

from __future__ import annotations

import ast
import dis
import functools
import sys
import types
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from jitcore.driver import cost_model
from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.fallback import Warner
from jitcore.driver.mixed import scopes
from jitcore.driver.mixed.driver_code import DriverCode, driver_code
from jitcore.driver.mixed.driver_source import Kind, Site
from jitcore.driver.mixed.outline import Statement, covers
from jitcore.driver.mixed.region import BackToDriver, RegionAdapter
from jitcore.driver.mixed.region_source import RegionSource
from jitcore.driver.programs import Programs
from jitcore.ir.text.printer import format_function
from jitcore.runtime.calling.frame_cells import GO_ON
from jitcore.settings import Settings
from jitcore.trace import tracer
from jitcore.trace.core.libraries import belongs_to_numpy
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import now

OFTEN = 32  # runs of a statement in one call, from which small arrays and numbers are worth a look
MIN_GAIN = 50_000  # nanoseconds in one call, for which a callee's region is compiled
BUDGET = 40_000  # of work on the callees of one function, in IR values that are traced or compiled
PATIENCE = 8  # iterations or calls that lead to no region, before their sites are closed
CREDIT = 256  # side exits that a loop may take before its iterations have paid for them

TOO_LITTLE = Unsupported("too little work to repay a call to compiled code", "")


@dataclass
class Family:
    """What the plans for one kind of call to a jitted function share: its own, and those of its callees."""

    settings: Settings
    programs: Programs
    warner: Warner
    callees: dict[Hashable, Plan] = field(default_factory=dict)
    traces: list[str] = field(default_factory=list)  # of the compiled regions, as text, for `explain`
    spent: int = 0


class Plan:
    """`repeats` is about how often the function runs in one call from the user."""

    def __init__(self, family: Family, function: types.FunctionType, code: DriverCode, repeats: int | None) -> None:
        self.family, self.code, self.outline = family, code, code.outline
        self.is_root, self.repeats = repeats is None, repeats or 1
        self.obstacles: dict[Statement, Unsupported] = {}  # that ended a region
        self.interpreted: dict[Statement, Unsupported] = {}  # that the driver has been left to run
        self.slow_loops: list[Statement] = []  # long ones, with nothing compiled in them
        self.visited: set[Statement] = set()
        self._function = function
        self._fruitful: list[Statement] = []  # where a region starts
        self._callees: list[tuple[Statement, Plan]] = []
        self._visits = [0] * len(code.sites)
        self._open = [True] * len(code.sites)
        first: dict[Kind, Callable[..., Any]] = {Kind.CALL: self._descend, Kind.WATCH: self._watch}
        self._sites: list[Callable[..., Any]] = [
            functools.partial(first.get(site.kind, self._enter), k) for k, site in enumerate(code.sites)
        ]
        self._cells = {".open": types.CellType(self._open), ".sites": types.CellType(self._sites)}

    def driver(self, function: types.FunctionType) -> types.FunctionType:
        return self.code.function(function, self._cells)

    def is_fruitful(self, within: Statement | None = None, asked: frozenset[Plan] = frozenset()) -> bool:
        """Whether anything has been compiled, here or in a callee."""
        callees = {plan for statement, plan in self._callees if within is None or within.holds(statement)} - asked
        return any(within is None or within.holds(statement) for statement in self._fruitful) or any(
            plan.is_fruitful(None, asked | callees) for plan in callees
        )

    def unseen(self) -> list[Statement]:
        """The statements with loops or arithmetic that no call has reached."""
        return [
            statement
            for statement in self.outline.statements
            if statement not in self.visited
            and (statement.is_loop or sum(isinstance(node, ast.BinOp) for node in statement.own_nodes) > 1)
            and not isinstance(statement.node, ast.Raise)
        ]

    def _close(self, closes: Callable[[Site], bool]) -> None:
        for k, site in enumerate(self.code.sites):
            if closes(site):
                self._open[k] = False

    def _repetitions(self, site: Site, scope: types.FunctionType) -> int:
        in_comprehension = cost_model.UNKNOWN_COUNT if site.in_comprehension else 1
        return self.repeats * scopes.repetitions(scope, site.statement.loops()) * in_comprehension

    # Regions

    def _enter(self, k: int, scope: types.FunctionType) -> Any:
        """The first visit to a site for a region."""
        site, family = self.code.sites[k], self.family
        self.visited.add(site.statement)
        self._repeats = self._repetitions(site, scope)
        if not self.is_root and not self._may_hold_work(site, scope):
            self._open[k] = False
            return GO_ON
        adapter = RegionAdapter(self._function, self, site)

        def declined() -> None:
            self._open[k] = self._open[k] and adapter.estimate is not None

        dispatcher = Dispatcher(adapter, family.settings, family.programs, BackToDriver(family.warner, declined))
        enter, start = dispatcher.entry.call, now()
        self._sites[k] = _Metered(enter, adapter, self._open, k) if site.kind is Kind.HEAD else enter
        dispatcher.prepare(scope)
        family.spent += 0 if self.is_root else now() - start
        if not adapter.has_side_exits:
            self._sites[k] = enter
        return self._sites[k](scope)

    def _may_hold_work(self, site: Site, scope: types.FunctionType) -> bool:
        statements = site.statement.onward if site.node is None else [site.statement]
        if self.family.spent > BUDGET:
            return False
        if self._repeats >= OFTEN or any(statement.repeats for statement in statements):
            return True
        return scopes.holds_large_array(scopes.values(scope, {name for x in statements for name in x.names}))

    def judge(self, source: RegionSource, traced: tracer.TraceResult, estimate: cost_model.Estimate) -> bool:
        site = source.site
        self.visited.update(inner for statement in source.covered for inner in statement.walk())
        if estimate.gain > 0 and (self.is_root or estimate.gain * self._repeats >= MIN_GAIN):
            self._fruitful.append(site.statement)
            self.family.traces.append(format_function(traced.function))
            for statement in self.obstacles.keys() & source.exits:
                self.interpreted.setdefault(statement, self.obstacles[statement])
            return True
        # A part of these statements gains no more than all of them.
        simple = [statement for statement in source.covered if not statement.blocks]
        self.interpreted |= dict.fromkeys(simple, TOO_LITTLE)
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
            self._sites[k] = bool
        elif self._visits[k] > PATIENCE ** (3 if any(map(loop.holds, self.unseen())) else 1):
            self._open[k] = False
            if scopes.repetitions(scope, [loop, *loop.loops()]) > cost_model.UNKNOWN_COUNT:
                self.slow_loops.append(loop)
        return self._open[k]

    # Callees

    def _descend(self, k: int, callee: Any, scope: types.FunctionType) -> Any:
        """The first visit to a call. It gives what to call: the callee's driver, if there may be work in there."""
        site = self.code.sites[k]
        function = callee.__func__ if type(callee) is types.MethodType else callee
        plan = None
        if is_users(function) and self.family.spent <= BUDGET:
            names = {node.id for node in ast.walk(site.node or site.statement.node) if isinstance(node, ast.Name)}
            is_large = scopes.holds_large_array(scopes.values(scope, names))
            plan = self._plan_for(function, is_large, self._repetitions(site, scope))
        if plan is None:
            self._open[k] = False
            return callee
        self._callees.append((site.statement, plan))
        self._sites[k] = functools.partial(self._on_trial, k, plan)
        return plan.swap(callee, scope)

    def _plan_for(self, function: types.FunctionType, is_large: bool, repeats: int) -> Plan | None:
        key = function.__code__, is_large, repeats >= OFTEN
        if key not in self.family.callees:
            is_standard = function.__globals__.get("__name__", "").partition(".")[0] in sys.stdlib_module_names
            promises = is_large or (not is_standard and (repeats >= OFTEN or _has_loop(function.__code__)))
            if not promises or (code := driver_code(function)) is None:
                return None
            self.family.spent += len(code.sites)
            self.family.callees[key] = Plan(self.family, function, code, repeats)
        return self.family.callees[key]

    def _on_trial(self, k: int, plan: Plan, callee: Any, scope: types.FunctionType) -> Any:
        self._visits[k] += 1
        if plan.is_fruitful():
            self._sites[k] = plan.swap
        elif self._visits[k] >= (PATIENCE if plan.unseen() else 1):
            self._open[k] = False
            return callee
        return plan.swap(callee, scope)

    def swap(self, callee: Any, scope: types.FunctionType) -> Any:
        """The callee's driver, if this is the plan for its code."""
        function = callee.__func__ if type(callee) is types.MethodType else callee
        if type(function) is not types.FunctionType or function.__code__ is not self.code.original:
            return callee
        driver = self.code.function(function, self._cells)
        return driver if function is callee else types.MethodType(driver, callee.__self__)


class _Metered:
    """A loop with side exits. Its site closes once they have cost more than the compiled iterations have saved."""

    def __init__(self, enter: Callable[..., Any], adapter: RegionAdapter, open_sites: list[bool], k: int) -> None:
        self._enter, self._adapter, self._open, self._k = enter, adapter, open_sites, k
        self._credit = CREDIT * cost_model.SIDE_EXIT
        self._count = adapter.site.statement.variable("count")

    def __call__(self, scope: types.FunctionType) -> Any:
        if not self._open[self._k] or (estimate := self._adapter.estimate) is None:
            return GO_ON
        count = (scope.__closure__ or ())[scope.__code__.co_freevars.index(self._count)]
        before, result = count.cell_contents, self._enter(scope)
        earned = (count.cell_contents - before) * estimate.per_iteration - cost_model.SIDE_EXIT
        self._credit = min(self._credit + earned, CREDIT * cost_model.SIDE_EXIT)
        self._open[self._k] = self._credit > 0
        return result


def is_users(function: object) -> TypeGuard[types.FunctionType]:
    """NumPy's functions are compiled or called as a whole, and ours must not be compiled at all."""
    if type(function) is not types.FunctionType or belongs_to_numpy(function):
        return False
    return not str(function.__globals__.get("__name__")).startswith("jitcore.")


def _has_loop(code: types.CodeType) -> bool:
    return any("JUMP_BACKWARD" in dis.opname[opcode] for opcode in code.co_code[::2])
