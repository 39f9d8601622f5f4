"""The variables of one inlined call, and how names reach cells, globals and builtins."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Set
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from jitcore.ir.values import Value
from jitcore.runtime.calling.guards import Attribute, Known
from jitcore.trace.control import flow
from jitcore.trace.core.callables import OuterFunction
from jitcore.trace.core.context import Position, current
from jitcore.trace.core.errors import fail
from jitcore.trace.core.slots import DictValue, Slot, now
from jitcore.trace.core.values import DEAD, UNBOUND, Traced, may_be
from jitcore.trace.source.definitions import Definition

if TYPE_CHECKING:
    from jitcore.trace.calls.recursive import Compiled


class Nesting(NamedTuple):
    """What the statements around a point of a function mean for it."""

    loops: tuple[ast.stmt, ...]
    pinned: Set[str]
    is_outermost: bool


class Frame:
    """A function's scope, or with `names` a comprehension's. `parent` is the traced scope that encloses it."""

    def __init__(
        self,
        definition: Definition,
        outer: OuterFunction,
        parent: Frame | None,
        position: Position,
        names: Set[str] | None = None,
    ) -> None:
        self.definition, self.outer, self.parent, self.position = definition, outer, parent, position
        self.born = now()
        self.slots = {name: Slot(UNBOUND, self.born) for name in sorted(definition.locals if names is None else names)}
        self.names = {slot: name for name, slot in self.slots.items()}
        self.jump = Slot(0, self.born)  # which jump of those in `jumps` is under way
        self.result = Slot(DEAD, self.born)
        self.functions: dict[ast.AST, Traced] = {}  # those it defines that are the same each time
        self.loops: list[ast.stmt] = []
        self.pinned: Set[str] = frozenset()  # the variables that open handlers may read
        self.is_outermost = False  # whether a `return` leaves the program at once
        self.on_yield: Callable[[Traced], None] | None = None  # for a generator, runs its consumer
        self.abandoned: Callable[[], Value] | None = None  # whether that consumer has stopped
        self.region_depth, self.executed = current().region_depth, current().executed  # when it was called
        self.containers: Set[str] = frozenset()  # the parameters that were given tuples, lists, dicts or objects
        self.leaves = 0  # how often it has called itself with an array for one of those
        self.compiled: Compiled | None = None

    def runs_same_function(self, other: Frame) -> bool:
        is_same_closure = self.parent is other.parent and self.outer.function is other.outer.function
        return self.definition.node is other.definition.node and is_same_closure

    def slot(self, name: str) -> Slot:
        if name in self.slots:
            return self.slots[name]
        if name in self.definition.globals:
            return global_slot(self.outer, name)
        if self.parent is not None:
            return self.parent.slot(name)
        if name in self.outer.function.__code__.co_freevars:
            return cell_slot(self.outer, name)
        return global_slot(self.outer, name)

    def read(self, name: str) -> Traced:
        value = self.slot(name).value
        assert value is not DEAD, f"{name} was taken to be dead"
        if not may_be(value, UNBOUND):
            return value

        def unbound() -> Traced:
            problem = f"variable {name!r} where it is not associated with a value"
            if name in self.definition.locals | self.definition.own_cells:
                fail(UnboundLocalError, f"cannot access local {problem}")
            if not self._is_global(name):
                fail(NameError, f"cannot access free {problem}")
            return read_builtin(self.outer, name)

        with current().operation("name"):
            return flow.or_else(value, unbound)

    def _is_global(self, name: str) -> bool:
        if name in self.slots or name in self.definition.globals:
            return name not in self.slots
        return self.parent._is_global(name) if self.parent else name not in self.outer.function.__code__.co_freevars

    def write(self, name: str, value: Traced) -> None:
        current().journal.assign(self.slot(name), value)

    def dead_unless(self, live: Set[str]) -> flow.IsDead:
        always = self.definition.liveness.always | self.pinned
        return lambda slot: (name := self.names.get(slot)) is not None and name not in live and name not in always

    def nesting(self) -> Nesting:
        return Nesting(tuple(self.loops), self.pinned, self.is_outermost)

    @contextmanager
    def nested(self, nesting: Nesting) -> Iterator[None]:
        outer = self.loops, self.pinned, self.is_outermost
        self.loops, self.pinned, self.is_outermost = list(nesting.loops), nesting.pinned, nesting.is_outermost
        try:
            yield
        finally:
            self.loops, self.pinned, self.is_outermost = outer

    def pinning(self, names: Set[str]) -> AbstractContextManager[None]:
        return self.nested(self.nesting()._replace(pinned=self.pinned | names))


def global_slot(outer: OuterFunction, name: str) -> Slot:
    namespace = outer.function.__globals__
    return current().inputs.entry_slot(namespace, Known(namespace), name)


def cell_slot(outer: OuterFunction, name: str) -> Slot:
    return current().inputs.cell_slot(outer.function, outer.path, name)


def read_builtin(outer: OuterFunction, name: str) -> Traced:
    function: Any = outer.function  # mypy sees its `__builtins__` only when it has no cache
    namespace = function.__builtins__
    value = current().inputs.entry(namespace, Known(namespace), name)
    if value is UNBOUND:
        fail(NameError, f"name {name!r} is not defined")
    return value


def read_global(outer: OuterFunction, name: str) -> Traced:
    return flow.or_else(global_slot(outer, name).value, lambda: read_builtin(outer, name))


def default_of(outer: OuterFunction, name: str, from_end: int | None) -> Traced:
    """A parameter's current default, or UNBOUND. Positional ones are counted from the last."""
    inputs, function = current().inputs, outer.function
    if from_end is None:
        defaults = inputs.lift(function.__kwdefaults__, Attribute(outer.path, "__kwdefaults__"))
        return inputs.item(defaults, name) if isinstance(defaults, DictValue) else UNBOUND
    defaults = inputs.lift(function.__defaults__, Attribute(outer.path, "__defaults__"))
    return defaults[-from_end] if isinstance(defaults, tuple) and from_end <= len(defaults) else UNBOUND
