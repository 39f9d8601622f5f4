"""A plan: what each site of one driver has turned out to be, for one kind of call."""

from __future__ import annotations

import ast
import dis
import functools
import sys
import types
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from jitcore.driver import cost_model
from jitcore.driver.adapter import Adapter
from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.fallback import Warner
from jitcore.driver.mixed import prospects, scopes
from jitcore.driver.mixed.driver_code import DriverCode, driver_code
from jitcore.driver.mixed.driver_source import Kind, Site
from jitcore.driver.mixed.outline import Statement, covers
from jitcore.driver.mixed.region import OFTEN, BackToDriver, Lender, Metered, RegionAdapter
from jitcore.driver.mixed.region_source import RegionSource
from jitcore.driver.programs import Programs
from jitcore.ir.text.printer import format_function
from jitcore.ir.types import ArrayType
from jitcore.runtime.calling.frame_cells import GO_ON
from jitcore.runtime.calling.guards import member_of
from jitcore.settings import Settings
from jitcore.trace import tracer
from jitcore.trace.core.budget import EFFORT, Budget
from jitcore.trace.core.libraries import belongs_to_numpy
from jitcore.trace.core.signals import Unsupported

MIN_GAIN = 50_000  # nanoseconds in one call, for which a callee's region is compiled
COMPILING = 8  # work for each op, as a budget counts it
WASTE = 2500  # work on traces that led to nothing, after which only promising statements are tried
CALLEES = 4  # that get a driver at one site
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
    wasted: int = 0
    callees: dict[Hashable, Plan] = field(default_factory=dict)
    traces: list[str] = field(default_factory=list)  # of the compiled regions, as text, for `explain`

    @property
    def is_exhausted(self) -> bool:
        return self.left < -EFFORT

    @property
    def is_selective(self) -> bool:
        """Libraries check their arguments through many layers of helpers, and each layer would trace all the others."""
        return self.wasted > WASTE

    def charge(self, effort: int) -> None:
        """For a trace, which counts as wasted until it is compiled."""
        self.left, self.wasted = self.left - effort, self.wasted + effort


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
        self._scalar_regions: dict[Site, set[Statement]] = {}  # with no work on whole arrays, and what they cover
        self._callees: list[tuple[Statement, Plan]] = []
        self._tried: dict[int, dict[types.CodeType, Plan]] = {}  # the callees of each site
        self._substantial = list(filter(_is_substantial, self.outline.statements))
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
        return [statement for statement in self._substantial if statement not in self.visited]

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
        if not self.is_promising(site, scope, repeats):
            self._open[k] = False
            return GO_ON
        adapter = RegionAdapter(self._function, family.adapter, self, site, repeats)

        def declined() -> None:
            self._open[k] = self._open[k] and adapter.estimate is not None
            if len(dispatcher.variants) >= adapter.max_variants and (repeats >= OFTEN or adapter.counts):
                self._give_up(k)

        fallback = BackToDriver(family.warner, declined, self._lender)
        dispatcher = Dispatcher(adapter, family.settings, family.programs, fallback)
        if self._lender:
            self._lender.reclaim(scope)
        dispatcher.prepare(scope)
        enter, close = dispatcher.entry.call, functools.partial(self._give_up, k)
        enter = Metered(enter, adapter, close) if adapter.counts and not self._lender else enter
        self._sites[k] = functools.partial(_reclaiming, self._lender, site, enter) if self._lender else enter
        return self._sites[k](scope)

    def _give_up(self, k: int) -> None:
        """A region that needs a program for each value, or does too little, has no use. Loops are on trial again."""
        self._open[k], statement = False, self.code.sites[k].statement
        useless = {site for site, covered in self._scalar_regions.items() if statement in covered}
        self._close(useless.__contains__)
        self._fruitful = [x for x in self._fruitful if x not in {statement, *(site.statement for site in useless)}]
        plan: Plan | None = self
        while plan is not None:
            for j, site in enumerate(plan.code.sites):
                if site.kind in (Kind.WATCH, Kind.CALL):
                    plan._sites[j] = functools.partial(plan._watch if site.kind is Kind.WATCH else plan._descend, j)
            plan = plan.caller

    def is_promising(self, site: Site, scope: types.FunctionType, repeats: int) -> bool:
        """Whether a region from here is worth tracing."""
        statements = site.statement.onward if site.node is None else [site.statement]
        if self.family.is_exhausted and not self.is_root:
            return False
        if self.family.is_selective and repeats < OFTEN and not self._lender:
            has_loop = site.node is None and any(_is_numeric_loop(x) for x in site.statement.walk())
            return has_loop or prospects.computes_with_large_arrays(site.node or site.statement.node, scope)
        if self.is_root:
            return True
        if repeats >= OFTEN or any(statement.repeats for statement in statements):
            return True
        return scopes.holds_large_array(scopes.values(scope, {name for x in statements for name in x.names}))

    @contextmanager
    def budget(self, at_least: int) -> Iterator[Budget]:
        budget = Budget(max(self.family.left // 2, at_least))
        try:
            yield budget
        finally:
            self.family.charge(budget.spent)

    def judge(self, source: RegionSource, traced: tracer.TraceResult, gain: float, effort: int) -> bool:
        site, inside = source.site, {inner for statement in source.covered for inner in statement.walk()}
        self.visited |= inside
        saves_copies = self._lender and any(isinstance(x.type, ArrayType) for x in traced.function.body.args)
        if saves_copies or gain > (0 if self.is_root and not self.family.is_selective else MIN_GAIN):
            self.family.wasted -= effort
            self._fruitful.append(site.statement)
            if not any(map(cost_model.is_on_whole_arrays, traced.function.body.walk())):
                self._scalar_regions[site] = {x for x in inside if x.is_loop}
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
        """A visit to a call that is on trial. It gives the callee's driver, if there may be work in there."""
        if twin := self.code.twin(self._function, callee):
            self._sites[k] = functools.partial(_swapped, callee, twin)
            return twin
        site, function, plans = self.code.sites[k], function_in(callee), self._tried.setdefault(k, {})
        is_new = is_users(function) and function.__code__ not in plans and len(plans) < CALLEES
        if is_new and (plan := self._plan_for(function, site, scope)):
            plans[function.__code__] = plan
            self._callees.append((site.statement, plan))
        elif fruitful := {code: plan for code, plan in plans.items() if plan.is_fruitful()}:
            self._sites[k] = functools.partial(_through_driver, fruitful)
        else:
            self._visits[k] += 1
            self._open[k] = self._visits[k] < (PATIENCE if any(plan.unseen() for plan in plans.values()) else 1)
        return _through_driver(plans, callee, scope) if self._open[k] else callee

    def _is_running(self, identity: Hashable) -> bool:
        """A recursion ends in many calls with little to do, so only its first level gets a driver."""
        return identity == _identity(self._function) or (self.caller is not None and self.caller._is_running(identity))

    def _plan_for(self, function: types.FunctionType, site: Site, scope: types.FunctionType) -> Plan | None:
        if self.family.is_exhausted or self._is_running(identity := _identity(function)):
            return None
        names = {node.id for node in ast.walk(site.node or site.statement.node) if isinstance(node, ast.Name)}
        is_large, repeats = scopes.holds_large_array(scopes.values(scope, names)), self._repetitions(site, scope)
        key = identity, is_large, repeats >= OFTEN
        if key not in self.family.callees:
            is_standard = function.__globals__.get("__name__", "").partition(".")[0] in sys.stdlib_module_names
            may_call_back = bool(function.__closure__)  # as a decorator's wrapper does
            has_work = repeats >= OFTEN or _has_loop(function.__code__)
            promises = is_large and may_call_back if is_standard else is_large or has_work
            if not promises or (code := driver_code(function)) is None:
                return None
            self.family.left -= COMPILING * len(code.sites)
            self.family.callees[key] = Plan(self.family, function, code, self, repeats)
        return self.family.callees[key]

    def driver_for(self, function: types.FunctionType) -> types.FunctionType:
        """As `driver`, and quick for the function that it was last asked about."""
        last, driver = self._swapped or (lambda: None, function)
        has_defaults = driver.__defaults__ is function.__defaults__ and driver.__kwdefaults__ is function.__kwdefaults__
        if last() is not function or not has_defaults:
            driver = self.driver(function)
            self._swapped = weakref.ref(function, lambda _: setattr(self, "_swapped", None)), driver
        return driver


def _through_driver(plans: Mapping[types.CodeType, Plan], callee: Any, scope: types.FunctionType) -> Any:
    function = function_in(callee)
    plan = plans.get(function.__code__) if type(function) is types.FunctionType else None
    if plan is None or plan.code.original is not function.__code__:
        return callee
    return with_function(callee, plan.driver_for(function))


def _identity(function: types.FunctionType) -> Hashable:
    """All the wrappers that one decorator makes share their code, and differ in the functions that they close over."""
    held = scopes.values(function, function.__code__.co_freevars)
    return function.__code__, *(x.__code__ for x in held if type(x) is types.FunctionType)


def function_in(x: Any) -> Any:
    """The function behind bound methods, `partial` and objects that can be called."""
    if type(x) is types.FunctionType:
        return x
    if type(x) is functools.partial:
        return function_in(x.func)
    return function_in(x.__func__) if type(x) is types.MethodType else member_of(type(x), "__call__")


def with_function(x: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """What is to `function` as `x` is to `function_in(x)`."""
    if type(x) is types.FunctionType:
        return function
    if type(x) is functools.partial:
        return functools.partial(with_function(x.func, function), *x.args, **x.keywords)
    if type(x) is types.MethodType:
        return types.MethodType(with_function(x.__func__, function), x.__self__)
    return types.MethodType(function, x)


def _is_substantial(statement: Statement) -> bool:
    has_work = statement.is_loop or sum(isinstance(node, ast.BinOp) for node in statement.own_nodes) > 1
    return has_work and not isinstance(statement.node, ast.Raise)


def _is_numeric_loop(statement: Statement) -> bool:
    return statement.is_loop and any(isinstance(x, ast.BinOp | ast.AugAssign) for x in ast.walk(statement.node))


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
