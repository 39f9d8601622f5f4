"""A plan: what each site of one driver has turned out to be, for one kind of call."""

from __future__ import annotations

import ast
import dis
import functools
import sys
import types
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from jitcore.driver import cost_model
from jitcore.driver.adapter import Adapter
from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.fallback import Warner
from jitcore.driver.mixed import scopes
from jitcore.driver.mixed.driver_code import DriverCode, driver_code
from jitcore.driver.mixed.driver_source import Kind, Site
from jitcore.driver.mixed.outline import Statement, covers
from jitcore.driver.mixed.region import OFTEN, BackToDriver, Lender, Metered, RegionAdapter
from jitcore.driver.mixed.region_source import RegionSource
from jitcore.driver.programs import Programs
from jitcore.ir.text.printer import format_function
from jitcore.ir.types import ArrayType
from jitcore.runtime.calling.frame_cells import GO_ON
from jitcore.settings import Settings
from jitcore.trace import tracer
from jitcore.trace.core.budget import EFFORT, Budget
from jitcore.trace.core.libraries import belongs_to_numpy
from jitcore.trace.core.signals import Unsupported

MIN_GAIN = 50_000  # nanoseconds in one call, for which a callee's region is compiled
COMPILING = 8  # work for each op, as a budget counts it
PATIENCE = 8  # iterations or calls that lead to no region, before their sites are closed

TOO_LITTLE = Unsupported("too little work to repay a call to compiled code", "")


@dataclass
class Family:
    """What the plans for one kind of call to a jitted function share: its own, and those of its callees.

    Each trace may take half of the work that is `left`, and always a little. Callees are passed over once in debt.
    """

    adapter: Adapter
    settings: Settings
    programs: Programs
    warner: Warner
    lender: Lender | None  # for the function's own frame. Its callees get copies.
    left: int = 2 * EFFORT
    callees: dict[Hashable, Plan] = field(default_factory=dict)
    traces: list[str] = field(default_factory=list)  # of the compiled regions, as text, for `explain`

    @property
    def is_exhausted(self) -> bool:
        return self.left < -EFFORT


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
        self._function = function
        self._compiled: set[Statement] = set()  # by some region
        self._fruitful: list[Statement] = []  # where a region starts
        self._callees: list[tuple[Statement, Plan]] = []
        self._visits = [0] * len(code.sites)
        self._open = [True] * len(code.sites)
        first: dict[Kind, Callable[..., Any]] = {Kind.CALL: self._descend, Kind.WATCH: self._watch}
        self._sites: list[Callable[..., Any]] = [
            functools.partial(first.get(site.kind, self._enter), k) for k, site in enumerate(code.sites)
        ]
        self._swapped: tuple[Callable[[], object], types.FunctionType] | None = None  # the last callee, and its driver
        self._cells = {".open": types.CellType(self._open), ".sites": types.CellType(self._sites)}
        self._lender = family.lender if self.is_root else None
        self._cells |= {".lend": types.CellType(self._lender.lend)} if self._lender else {}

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
        repeats = self._repetitions(site, scope)
        if not self.is_root and not self._may_hold_work(site, scope, repeats):
            self._open[k] = False
            return GO_ON
        adapter = RegionAdapter(self._function, family.adapter, self, site, repeats)

        def declined() -> None:
            self._open[k] = self._open[k] and adapter.estimate is not None

        fallback = BackToDriver(family.warner, declined, self._lender)
        dispatcher = Dispatcher(adapter, family.settings, family.programs, fallback)
        if self._lender:
            self._lender.reclaim(scope)
        dispatcher.prepare(scope)
        enter, close = dispatcher.entry.call, functools.partial(self._open.__setitem__, k, False)
        enter = Metered(enter, adapter, close) if adapter.counts and not self._lender else enter
        self._sites[k] = functools.partial(_reclaiming, self._lender, site, enter) if self._lender else enter
        return self._sites[k](scope)

    def _may_hold_work(self, site: Site, scope: types.FunctionType, repeats: int) -> bool:
        statements = site.statement.onward if site.node is None else [site.statement]
        if self.family.is_exhausted:
            return False
        if repeats >= OFTEN or any(statement.repeats for statement in statements):
            return True
        return scopes.holds_large_array(scopes.values(scope, {name for x in statements for name in x.names}))

    @contextmanager
    def budget(self, at_least: int) -> Iterator[Budget]:
        budget = Budget(max(self.family.left // 2, at_least))
        try:
            yield budget
        finally:
            self.family.left -= budget.spent

    def judge(self, source: RegionSource, traced: tracer.TraceResult, gain: float) -> bool:
        site, inside = source.site, {inner for statement in source.covered for inner in statement.walk()}
        self.visited |= inside
        saves_copies = self._lender and any(isinstance(x.type, ArrayType) for x in traced.function.body.args)
        if saves_copies or gain > (0 if self.is_root else MIN_GAIN):
            self._fruitful.append(site.statement)
            self.family.traces.append(format_function(traced.function))
            self.family.left -= COMPILING * sum(1 for _ in traced.function.body.walk())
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
            self._sites[k] = bool
        elif self._visits[k] > PATIENCE ** (3 if any(map(loop.holds, self.unseen())) else 1):
            self._open[k] = False
            if (
                loop not in self._compiled
                and scopes.repetitions(scope, [loop, *loop.loops()]) > cost_model.UNKNOWN_COUNT
            ):
                self.slow_loops.append(loop)
        return self._open[k]

    # Callees

    def _descend(self, k: int, callee: Any, scope: types.FunctionType) -> Any:
        """The first visit to a call. It gives what to call: the callee's driver, if there may be work in there."""
        site = self.code.sites[k]
        function = callee.__func__ if type(callee) is types.MethodType else callee
        plan = None
        if twin := self.code.twin(self._function, callee):
            self._sites[k] = functools.partial(_swapped, callee, twin)
            return twin
        if is_users(function) and not self.family.is_exhausted and not self._is_running(function.__code__):
            names = {node.id for node in ast.walk(site.node or site.statement.node) if isinstance(node, ast.Name)}
            is_large = scopes.holds_large_array(scopes.values(scope, names))
            plan = self._plan_for(function, is_large, self._repetitions(site, scope))
        if plan is None:
            self._open[k] = False
            return callee
        self._callees.append((site.statement, plan))
        self._sites[k] = functools.partial(self._on_trial, k, plan)
        return plan.swap(callee, scope)

    def _is_running(self, code: types.CodeType) -> bool:
        """A recursion ends in many calls with little to do, so only its first level gets a driver."""
        return code is self.code.original or (self.caller is not None and self.caller._is_running(code))

    def _plan_for(self, function: types.FunctionType, is_large: bool, repeats: int) -> Plan | None:
        key = function.__code__, is_large, repeats >= OFTEN
        if key not in self.family.callees:
            is_standard = function.__globals__.get("__name__", "").partition(".")[0] in sys.stdlib_module_names
            promises = is_large or (not is_standard and (repeats >= OFTEN or _has_loop(function.__code__)))
            if not promises or (code := driver_code(function)) is None:
                return None
            self.family.left -= COMPILING * len(code.sites)
            self.family.callees[key] = Plan(self.family, function, code, self, repeats)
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
        last, driver = self._swapped or (lambda: None, function)
        has_defaults = driver.__defaults__ is function.__defaults__ and driver.__kwdefaults__ is function.__kwdefaults__
        if last() is not function or not has_defaults:
            driver = self.driver(function)
            self._swapped = weakref.ref(function, lambda _: setattr(self, "_swapped", None)), driver
        return driver if function is callee else types.MethodType(driver, callee.__self__)


def _reclaiming(lender: Lender, site: Site, enter: Callable[..., Any], scope: types.FunctionType) -> Any:
    lender.reclaim(scope)
    return enter(scope) if site.node is None else lender.lend(enter(scope), scope)


def _swapped(old: object, new: object, callee: object, scope: types.FunctionType) -> object:
    return new if callee is old else callee


def is_users(function: object) -> TypeGuard[types.FunctionType]:
    """NumPy's functions are compiled or called as a whole, and ours must not be compiled at all."""
    if type(function) is not types.FunctionType or belongs_to_numpy(function):
        return False
    return not str(function.__globals__.get("__name__")).startswith("jitcore.")


def _has_loop(code: types.CodeType) -> bool:
    return any("JUMP_BACKWARD" in dis.opname[opcode] for opcode in code.co_code[::2])
