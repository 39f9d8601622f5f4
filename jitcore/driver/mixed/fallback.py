"""Serves the calls that cannot be compiled whole with the function's driver."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
import sys
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from jitcore.driver.adapter import Adapter
from jitcore.driver.fallback import Declined, Fallback, Warner, is_about_a_type
from jitcore.driver.mixed import scopes
from jitcore.driver.mixed.callees import function_in, is_users, with_function
from jitcore.driver.mixed.driver_code import DriverCode, driver_code
from jitcore.driver.mixed.family import PATIENCE, Family
from jitcore.driver.mixed.plan import Plan
from jitcore.driver.mixed.region import Lender
from jitcore.driver.programs import Programs
from jitcore.passes.options import Options
from jitcore.runtime.calling import abi, guards, tracebacks
from jitcore.runtime.calling.guards import Argument, Attribute, Guard, Known
from jitcore.settings import Settings
from jitcore.trace.boundary.exits import CannotHandOver

MAX_REFUSALS = 4  # that are told apart by all that the tracer had read. Later ones go by the arguments' types.
MAX_GUARDS = 200  # of one refusal
GROWTH = 8  # of an axis, after which a plan for small arrays is reconsidered


class Mixed(Fallback):
    def __init__(
        self,
        adapter: Adapter,
        settings: Settings,
        programs: Programs,
        warner: Warner | None = None,
        lender: Lender | None = None,
    ) -> None:
        super().__init__(adapter.function, warner or Warner(adapter.function, settings.strict))
        self._has_schedule = settings.options.schedule != Options().schedule  # it names the whole function's kernels
        self._settings = dataclasses.replace(
            settings, options=dataclasses.replace(settings.options, schedule=Options().schedule)
        )
        self._adapter, self._programs, self._refusals, self.lender = adapter, programs, 0, lender
        self.plans: dict[Hashable, Plan] = {}

    def whole(self, function: Callable[..., object]) -> Callable[..., Any]:
        """What runs the function with no driver."""
        return function

    def plan_for(self, declined: Declined, args: Sequence[object], keywords: Mapping[str, object]) -> Plan | None:
        """The plan for this kind of call, or None if the function cannot be split."""
        function, values = function_in(self.plain), [*args, *keywords.values()]
        if self._settings.strict or not is_users(function):
            return None
        if (code := driver_code(function, lends=self.lender is not None)) is None:
            return None
        key = code, declined.origin, tuple(map(type, values)), scopes.holds_large_array([*values, self.plain])
        if key not in self.plans:
            family = Family(self._adapter, self._settings, self._programs, self.warner, self.lender)
            plan = self.plans[key] = Plan(family, function, code, None, 1)
            if (reason := declined.reason) is not None:
                family.charge(reason.effort)
                found = reason.origin and code.outline.statement_at(next(reason.origin.stack()))
                if found and not isinstance(reason, CannotHandOver):  # there, an earlier statement is the cause
                    plan.obstacles[found] = reason
        return self.plans[key]

    def for_kind(
        self, declined: Declined, args: Sequence[object], keywords: Mapping[str, object]
    ) -> Callable[..., Any]:
        if (plan := self.plan_for(declined, args, keywords)) is None:
            return self.whole(super().for_kind(declined, args, keywords))
        if declined.__cause__ is not None or self._has_schedule:
            self.warner.warn(declined, "in part ")
        self._refusals += 1
        function, values = function_in(self.plain), [*args, *keywords.values()]
        if self._refusals > MAX_REFUSALS or len(declined.guards) > MAX_GUARDS:
            declined.guards = tuple(filter(is_about_a_type, declined.guards))
        declined.guards += (*_unchanged(function), *_stay_small(declined.guards, values))
        driver = with_function(self.plain, plan.driver(function))
        is_lazy, calls = inspect.isgeneratorfunction(function), itertools.count(1)  # its body runs only after the call

        def first_call(*args: object, **keywords: object) -> Any:
            """Run the driver once, and then keep it only if it has compiled something or still may."""
            try:
                return driver(*args, **keywords)
            except BaseException as error:
                tracebacks.drop_own_frames(error)
                raise
            finally:
                plan.family.end_first_call()
                is_useful = plan.is_fruitful() or bool(plan.unseen())
                if not (is_lazy and is_useful and not plan.is_fruitful() and next(calls) < PATIENCE):
                    serve.__setstate__((driver if is_useful else self.whole(self._plain_for(plan.code)), (), {}, None))  # type: ignore[attr-defined]
                    self._warn_of_losses(plan, declined, is_useful)

        serve = functools.partial(first_call)  # it can be pointed elsewhere, and forwards without a frame of its own
        return serve

    def unaided(self) -> Callable[..., Any]:
        function = function_in(self.plain)
        if self.lender or not is_users(function) or not _names_itself(function.__code__) or sys.is_finalizing():
            return self.plain
        return self._plain_for(code) if (code := driver_code(function)) else self.plain

    def _plain_for(self, code: DriverCode) -> Callable[..., Any]:
        """A recursive function would otherwise pass through its dispatcher, and perhaps start again, at each level."""
        function = function_in(self.plain)
        name = code.outline.definition.name
        named = [*scopes.values(function, [name]), function.__globals__.get(name)][0]
        twin = code.twin(function, named) if _names_itself(function.__code__) else None
        return self.plain if twin is None else with_function(self.plain, twin)

    def _warn_of_losses(self, plan: Plan, declined: Declined, is_useful: bool) -> None:
        if not is_useful:
            self.warner.warn(declined)
            return
        for loop in plan.slow_loops:
            if reason := next((why for statement, why in plan.obstacles.items() if loop.holds(statement)), None):
                self.warner.warn(Declined.because(reason), f"its loop at line {loop.node.lineno} ")


def _names_itself(code: types.CodeType) -> bool:
    def names(inner: types.CodeType) -> bool:
        nested = (x for x in inner.co_consts if type(x) is types.CodeType)
        return code.co_name in inner.co_names + inner.co_freevars or any(map(names, nested))

    return names(code)


def _unchanged(function: types.FunctionType) -> list[Guard]:
    """Guards on the function's code and defaults, which its driver has copied."""
    names = ("__code__", "__defaults__", "__kwdefaults__")
    return [guards.Is(Attribute(Known(function), name), getattr(function, name)) for name in names]


def _stay_small(known: Sequence[Guard], values: Sequence[Any]) -> list[Guard]:
    """A plan for small arrays has passed over callees that large ones would make worth compiling."""
    if scopes.holds_large_array(values):
        return []
    return [
        guards.WordAtMost(read.word + 2 + axis, GROWTH * max(extent, GROWTH))
        for read in known
        if isinstance(read, guards.Read) and isinstance(read.path, Argument) and isinstance(read.leaf, abi.Array)
        for axis, extent in enumerate(values[read.path.index].shape)
    ]
