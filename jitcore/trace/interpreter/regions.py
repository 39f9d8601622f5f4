"""Traces a region: some statements of a function whose frame is running in CPython.

The frame keeps its variables in cells, and a region gets a function that closes over them all. It reads the cells as
any closure would. The variables that it assigns are its own until it leaves, and then go back into their cells.
"""

from __future__ import annotations

import ast
import types
from dataclasses import dataclass
from typing import Any, NoReturn

from jitcore.ir import ops
from jitcore.runtime.calling import frame_cells
from jitcore.trace.boundary import boxing, exits
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Intrinsic, OuterFunction
from jitcore.trace.core.context import Position, current, static_value
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import ListValue
from jitcore.trace.core.values import Array, Deferred, Scalar, Traced, as_number, class_of, value_of
from jitcore.trace.interpreter import calls, frames, statements
from jitcore.trace.source.definitions import Definition

REPLAYABLE = (range, enumerate, zip, reversed)  # calling one again, on the same sequences, gives the same items


class Exit(ast.Return):
    """Leaves the region for the statement numbered `target`. Its value is a tuple of the variables to hand back."""

    target: int


class CannotHandBack(Unsupported):
    """The variable holds something that exists only while tracing, such as a generator."""

    def __init__(self, variable: str, reason: Unsupported) -> None:
        super().__init__(reason.what, reason.fix)
        self.variable = variable


@dataclass(frozen=True)
class Region:
    """Takes the place of a function in `tracer.trace`. Its one argument is the closure over the frame's cells."""

    definition: Definition

    def position(self) -> Position:
        return Position(self.definition.file, self.definition.name, self.definition.node.lineno, None)

    def __call__(self, scope: Traced) -> NoReturn:
        assert isinstance(scope, OuterFunction)
        definition = self.definition
        frame = frames.Frame(definition, scope, None, self.position())
        frame.is_outermost = True
        inherited = definition.locals & definition.liveness.before[definition.body[0]]
        for name in sorted(inherited | {arg.arg for arg in definition.node.args.args}):
            frame.slots[name].value = frames.cell_slot(scope, name).value
        exits.leave(calls.run_frame(frame))


@statements.executes(Exit)
def _exit(frame: frames.Frame, node: Exit) -> NoReturn:
    assert isinstance(node.value, ast.Tuple)
    names = [name.id for name in node.value.elts if isinstance(name, ast.Name)]
    values = {name: frame.slots[name].value for name in names if name in frame.slots}
    cells = frame.outer.function.__code__.co_freevars
    indices = tuple(map(cells.index, [frame_cells.NEXT, *values]))
    try:
        exits.leave(Deferred(object, frame_cells.hand_back, frame.outer, indices, node.target, *values.values()))
    except Unsupported:
        for name, value in values.items():
            try:
                boxing.Boxer(ops.RETURN).box(value)
            except Unsupported as reason:
                raise CannotHandBack(name, reason) from None
        raise


# What a `for` loop needs, so that it can be left in the middle and entered again


def _replayable(function: Traced) -> Traced:
    if not any(function is known for known in REPLAYABLE):
        raise Unsupported("a function that hides a built-in one, in the header of a loop")
    return function


def _sequence(x: Traced, is_reversed: Traced) -> Traced:
    """`reversed` starts from the length that a list had then, which it may no longer have."""
    if not (
        isinstance(x, Array) or class_of(x) in (tuple, range, str) or (isinstance(x, ListValue) and not is_reversed)
    ):
        raise Unsupported(f"a loop over a {class_of(x).__name__!r}", "loop over a range or an array instead")
    return x


def _remaining(items: Traced, count: Traced, may_leave: Traced) -> Traced:
    """The items after the first `count`. A loop that is never left is nearly always entered at its start."""
    assert isinstance(count, Scalar | int)
    if not may_leave and (isinstance(count, int) or current().inputs.examples[count.value.variables()[0]] == 0):
        static_value(count, "a count")
        return items
    source = abstract.indexed(items)
    if source.mixed:
        raise Unsupported("a loop over objects or unlike values", "keep the data in arrays")
    return iteration.Iterator(types.GeneratorType, source, skipped=flow.local_slot(count))


def _counted(count: Traced) -> Traced:
    """No loop lives to overflow its count, so there is no check."""
    return Scalar(value_of(as_number(count)) + 1, int)


def _caller(function: Any) -> Any:
    intrinsic = Intrinsic("for", function)
    return lambda *args: ast.Call(ast.Constant(intrinsic), list(args), [])  # type: ignore[arg-type]


replayable, sequence, remaining, counted = map(_caller, (_replayable, _sequence, _remaining, _counted))
