"""Descent: gives a function that an interpreted statement calls a driver of its own, if there may be work in it."""

from __future__ import annotations

import ast
import copy
import dis
import functools
import inspect
import sys
import types
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

from jitcore.driver.mixed import scopes
from jitcore.driver.mixed.driver_code import DriverCode, driver_code
from jitcore.driver.mixed.family import PATIENCE, PER_SITE
from jitcore.driver.mixed.outline import Statement
from jitcore.driver.mixed.region import OFTEN
from jitcore.runtime.calling.guards import MISSING, member_of
from jitcore.trace.core.budget import OverBudget
from jitcore.trace.core.libraries import belongs_to_numpy
from jitcore.trace.core.signals import Unsupported
from jitcore.utils.source_files import library_of

if TYPE_CHECKING:
    from jitcore.driver.mixed.plan import Plan

CALLEES = 4  # that get a driver at one site
LONG = 256  # elements, over which a loop in Python repays the drivers that lead to it
_CONTAINERS = ("pandas", "xarray")


class CallSite:
    """A call in a driver. It is on trial until a callee has a region, or until it closes for want of one."""

    def __init__(self, owner: Plan, k: int) -> None:
        self._owner, self._k, self.site = owner, k, owner.code.sites[k]
        self.plans: dict[types.CodeType, Plan] = {}
        self._visits = 0

    def __call__(self, callee: Any, scope: types.FunctionType) -> Any:
        """What to call in place of the callee."""
        owner, plans, function = self._owner, self.plans, _initializer(callee) or function_in(callee)
        if twin := owner.code.twin(owner.function, callee):
            owner.handlers[self._k] = functools.partial(_swapped, callee, twin)
            return twin
        is_new = is_users(function) and function.__code__ not in plans and len(plans) < CALLEES
        if is_new and (plan := self._plan_for(callee, function, scope)):
            plans[function.__code__] = plan
        elif fruitful := {code: plan for code, plan in list(plans.items()) if plan.is_fruitful()}:
            owner.handlers[self._k] = functools.partial(_through_driver, fruitful)
        else:
            self._visits += 1
            has_more = any(plan.unseen() for plan in list(plans.values()))
            owner.is_open[self._k] = self._visits < (PATIENCE if has_more else 1)
        return _through_driver(plans, callee, scope) if owner.is_open[self._k] else callee

    def _plan_for(self, callee: object, function: types.FunctionType, scope: types.FunctionType) -> Plan | None:
        """A recursion ends in many calls with little to do, so only its first level gets a driver."""
        owner, site, family, identity = self._owner, self.site, self._owner.family, identity_of(function)
        if family.is_exhausted or any(plan.identity == identity for plan in owner.stack()):
            return None
        nodes = list(ast.walk(site.node or site.statement.node))
        if library_of(function.__code__.co_filename) in _CONTAINERS and not _passes_a_function(nodes, scope):
            return None  # its own code only keeps the labels, around arithmetic that is native already
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        given, repeats = scopes.values(scope, names), owner.repetitions(site, scope)
        is_large = scopes.holds_large_array(given)
        key = identity, is_large, repeats >= OFTEN
        if key not in family.callees:
            is_standard = function.__globals__.get("__name__", "").partition(".")[0] in sys.stdlib_module_names
            may_call_back = bool(function.__closure__)  # as a decorator's wrapper does
            has_work = repeats >= OFTEN or _has_loop(function.__code__)
            has_work = has_work or (scopes.holds_large_array(given, LONG) and _calls_a_loop(callee, function))
            promises = is_large and may_call_back if is_standard else is_large or has_work
            if not promises or (code := driver_code(function)) is None:
                return None
            family.left -= PER_SITE * len(code.sites)
            plan = family.callees[key] = type(owner)(family, function, code, owner, repeats)
            plan.obstacles |= _too_long(code, owner)
        return family.callees[key]


def _passes_a_function(nodes: Sequence[ast.AST], scope: types.FunctionType) -> bool:
    """As a call to `pipe` or `apply` does."""
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    arguments = [x for call in calls for x in (*call.args, *(keyword.value for keyword in call.keywords))]
    names = {x.id for x in arguments if isinstance(x, ast.Name)}
    values = [*scopes.values(scope, names), *map(scope.__globals__.get, names)]
    has_lambda = any(isinstance(x, ast.Lambda) for x in arguments)
    return has_lambda or any(type(function_in(x)) is types.FunctionType for x in values)


def _too_long(code: DriverCode, caller: Plan) -> Iterator[tuple[Statement, Unsupported]]:
    """The statements in the callee's loops at which a caller's budget ran out, and so its own would too."""
    reasons = [why for plan in caller.stack() for why in list(plan.obstacles.values()) if isinstance(why, OverBudget)]
    for reason in reasons:
        for frame in reason.origin.stack() if reason.origin else ():
            is_here = (frame.file, frame.function) == (code.original.co_filename, code.original.co_name)
            if is_here and (statement := code.outline.statement_at(frame)) and statement.loops():
                own = copy.copy(reason)
                own.origin = frame._replace(caller=None)
                yield statement, own


def _through_driver(plans: Mapping[types.CodeType, Plan], callee: Any, scope: types.FunctionType) -> Any:
    initializer = _initializer(callee)
    function = initializer or function_in(callee)
    plan = plans.get(function.__code__) if type(function) is types.FunctionType else None
    if plan is None or plan.code.original is not function.__code__:
        return callee
    if initializer is None:
        return with_function(callee, plan.driver_for(function))
    constructor = plan.constructor_for(function)
    return callee if constructor is None else types.MethodType(constructor, callee)


def _initializer(x: Any) -> types.FunctionType | None:
    """The `__init__` of a class, if calling the class does no more than pass it a blank instance."""
    if not issubclass(type(x), type) or member_of(type(x), "__call__") is not vars(type)["__call__"]:
        return None
    is_plain = member_of(x, "__new__") is object.__new__ and member_of(x, "__del__") is MISSING
    is_abstract = vars(type)["__flags__"].__get__(x) & inspect.TPFLAGS_IS_ABSTRACT
    found = member_of(x, "__init__")
    return found if is_plain and not is_abstract and type(found) is types.FunctionType else None


def identity_of(function: types.FunctionType) -> Hashable:
    """A key for the plan of a function: its code, and the code of the functions it closes over."""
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


def _swapped(old: object, new: object, callee: object, scope: types.FunctionType) -> object:
    return new if callee is old else callee


def is_users(function: object) -> TypeGuard[types.FunctionType]:
    """NumPy's functions are compiled or called as a whole, and ours must not be compiled at all."""
    if type(function) is not types.FunctionType or belongs_to_numpy(function):
        return False
    return not str(function.__globals__.get("__name__")).startswith("jitcore.")


def _calls_a_loop(callee: Any, function: types.FunctionType) -> bool:
    """Whether the function names another that has a loop: a global, or a method of the object that it is called for."""
    owner = callee.__self__ if type(callee) is types.MethodType else callee
    cls: Any = owner if issubclass(type(owner), type) else type(owner)
    named = (x for name in function.__code__.co_names for x in (function.__globals__.get(name), member_of(cls, name)))
    return any(is_users(x) and _has_loop(x.__code__) for x in named)


def _has_loop(code: types.CodeType) -> bool:
    return any("JUMP_BACKWARD" in dis.opname[opcode] for opcode in code.co_code[::2])
