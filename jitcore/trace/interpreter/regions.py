"""Traces a region: some statements of a function whose frame is running in CPython.

The frame keeps its variables in cells, and a region gets a function that closes over them all. It reads the cells as
any closure would. The variables that it assigns are its own until it leaves, and then go back into their cells.
"""

from __future__ import annotations

import ast
import itertools
import types
from dataclasses import dataclass
from typing import Any, NoReturn

from jitcore.runtime.calling import frame_cells
from jitcore.trace.boundary import exits
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Intrinsic, OuterFunction
from jitcore.trace.core.context import Position, current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import ListValue
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import UNBOUND, Array, Deferred, Scalar, Traced, as_number, class_of, is_among, value_of
from jitcore.trace.interpreter import activations, frames, statements
from jitcore.trace.interpreter.checkpoints import REPLAYABLE
from jitcore.trace.source import continuations, syntax
from jitcore.trace.source.definitions import Definition


class Exit(ast.Return):
    """Leaves the region for the statement numbered `target`. Its value is a tuple of the variables to hand back."""

    target: int
    dropped: list[str]  # variables whose new values nothing reads, and whose old ones must be let go

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(node.id for node in ast.walk(self) if isinstance(node, ast.Name))

    @property
    def in_python(self) -> ast.stmt:
        holes = {"HAND_BACK": frame_cells.hand_back_locals, "NAMES": self.names, "LOCALS": locals}
        holes = {hole: syntax.located(syntax.constant(value), self) for hole, value in holes.items()}
        template = "return HAND_BACK(SCOPE, TARGET, NAMES, LOCALS())"
        return syntax.statements(template, self, SCOPE=continuations.FUNCTION, TARGET=self.target, **holes)[0]


@dataclass(frozen=True)
class Region:
    """What `tracer.trace` gets in place of a function. Its one argument is the closure over the frame's cells."""

    definition: Definition

    def position(self) -> Position:
        return Position(self.definition.file, self.definition.name, self.definition.node.lineno, None)

    def __call__(self, scope: OuterFunction) -> NoReturn:
        definition = self.definition
        frame = frames.Frame(definition, scope, None, self.position())
        frame.is_outermost = True
        inherited = definition.locals & definition.liveness.before[definition.body[0]]
        inherited &= set(scope.function.__code__.co_freevars)  # the subject of a `match` is the region's own
        for name in sorted(inherited | {arg.arg for arg in definition.node.args.args}):
            frame.slots[name].value = frames.cell_slot(scope, name).value
        exits.leave(activations.run_frame(frame, {}))


@statements.executes(Exit)
def _exit(frame: frames.Frame, node: Exit) -> NoReturn:
    values = {name: frame.slots[name].value for name in node.names if name in frame.slots}
    values |= dict.fromkeys(node.dropped, UNBOUND)
    cells = frame.outer.function.__code__.co_freevars
    indices = tuple(map(cells.index, [frame_cells.NEXT, *values]))
    leave = Deferred(object, frame_cells.hand_back, frame.outer, indices, node.target, *values.values())
    exits.hand_over(leave, values)


# What a `for` loop needs, so that it can be left in the middle and entered again


def _replayable(function: Traced) -> Traced:
    if not is_among(function, REPLAYABLE):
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
    """`count + 1`, with no overflow check: no loop runs for long enough to need one."""
    return Scalar(value_of(as_number(count)) + 1, int)


def _caller(function: Any, in_python: Any) -> Any:
    def call(*args: ast.expr) -> ast.Call:
        callee = syntax.with_fields(syntax.constant(Intrinsic("for", function)), in_python=syntax.constant(in_python))
        return ast.Call(callee, list(args), [])

    return call


replayable, sequence = (_caller(function, lambda x, *_: x) for function in (_replayable, _sequence))
remaining = _caller(_remaining, lambda items, count, _: itertools.islice(items, count, None))
counted = _caller(_counted, lambda count: count + 1)
