"""Deoptimisation: keeps for each inlined frame the last point from which Python could go on, and builds exits to it.

That point is the start of the statement. Once a part of it has had an effect, it is the end of that part, with the
values of all the parts so far. Whatever was traced since has changed nothing, so Python can repeat it.
"""

from __future__ import annotations

import ast
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Alias, origins, sources
from jitcore.ir.graph import Op, Region
from jitcore.ir.types import OBJECT
from jitcore.ir.values import Value, Var
from jitcore.runtime.calling import frame_cells
from jitcore.trace.boundary import exits, python_calls, surprises
from jitcore.trace.control import flow, iteration, join_types
from jitcore.trace.core.callables import Bound, Intrinsic, Method
from jitcore.trace.core.context import Position, current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import ListValue, StoredList, now
from jitcore.trace.core.values import DEAD, Deferred, Opaque, Traced, is_among, number
from jitcore.trace.interpreter.frames import Frame
from jitcore.trace.source import continuations

REPLAYABLE = (range, enumerate, zip, reversed)  # calling one again, on the same sequences, gives the same items

Evaluated = list[tuple[ast.expr, Traced]]
FrameState = tuple[Frame, continuations.ResumePoint, tuple[Traced, ...]]


@dataclass(eq=False)
class Checkpoint:
    statement: ast.stmt
    evaluated: Evaluated
    time: int = field(default_factory=now)
    loop_depth: int = field(default_factory=lambda: current().loop_depth)
    seen: int = field(default_factory=lambda: len(current().journal.history))
    invalid_from: float = math.inf  # the depth of the outermost expression that has itself had an effect since
    is_used: bool = False  # by an exit
    is_used_in_loop: bool = False  # that began since, where a later effect precedes the exit too


@dataclass(eq=False)
class Progress:
    """How far one inlined frame has got. With `call`, its result is the value of that node in its caller."""

    frame: Frame
    caller: Progress | None
    call: ast.Call | None
    checkpoint: Checkpoint | None = None
    open: list[ast.expr] = field(default_factory=list)  # the expressions that are being evaluated
    evaluated: Evaluated = field(default_factory=list)
    callee: Traced = None  # the function that the innermost of those is about to call
    loops: dict[ast.For, tuple[Evaluated, Value]] = field(default_factory=dict)  # header and position of each

    def chain(self) -> Iterator[Progress]:
        yield self
        yield from self.caller.chain() if self.caller else ()

    def invalidate(self) -> None:
        if checkpoint := self.checkpoint:
            if checkpoint.is_used_in_loop and current().loop_depth > checkpoint.loop_depth:
                raise surprises.refusal()
            checkpoint.invalid_from = min(checkpoint.invalid_from, len(self.open))

    def is_clean(self) -> bool:
        """Whether nothing has changed since the checkpoint."""
        if (checkpoint := self.checkpoint) is None:
            return False
        history = current().journal.history
        if any(slot.born < checkpoint.time for slot in history[checkpoint.seen :]):
            checkpoint.is_used_in_loop = False  # a loop that assigns is traced again, and then does so at its start
            self.invalidate()
        checkpoint.seen = len(history)
        return checkpoint.invalid_from == math.inf

    def evaluate(self, node: ast.expr, compute: Callable[[], Traced]) -> Traced:
        self.is_clean()
        before, first, parent = self.checkpoint, len(self.evaluated), self.open[-1] if self.open else None
        self.open.append(node)
        parts: Evaluated | None = None
        try:
            value = compute()
            if not isinstance(parent, ast.IfExp) or node is parent.test:  # an arm's value ends with the arm
                parts = self.evaluated[first:] if _is_replayed(node, value, self.evaluated[first:]) else [(node, value)]
            return value
        finally:
            self.is_clean()
            self.evaluated[first:] = parts or []
            if checkpoint := self.checkpoint:
                if checkpoint is not before:  # it holds values of the parts, which may have ended with their branches
                    self.invalidate()
                if parts is not None and len(self.open) <= checkpoint.invalid_from < math.inf:
                    self.checkpoint = Checkpoint(checkpoint.statement, list(self.evaluated))
            self.open.pop()

    def state(self, call: ast.Call | None) -> tuple[continuations.ResumePoint, tuple[Traced, ...]] | None:
        """At the checkpoint, or in the middle of `call`. None where no continuation can start."""
        frame, definition = self.frame, self.frame.definition
        if self.checkpoint is None or frame.parent is not None or definition.is_generator:
            return None
        statement, evaluated = self.checkpoint.statement, self.evaluated if call else self.checkpoint.evaluated
        if (path := continuations.path_to(definition.body, statement)) is None:
            return None
        loops = [x for x in (*path, statement) if isinstance(x, ast.For) and (x in frame.loops or x in self.loops)]
        if not self.loops.keys() >= set(loops):
            return None
        inside = set(ast.walk(call)) if call else set()
        values = dict(pair for loop in loops for pair in self.loops[loop][0]) | dict(evaluated)
        values = {node: x for node, x in values.items() if node not in inside and not isinstance(node, ast.Constant)}
        live = definition.liveness.at_head if statement in loops else definition.liveness.before
        dead = frame.dead_unless(live[statement])
        variables = {name: x.value for name, x in frame.slots.items() if not dead(x) and x.value is not DEAD}
        counts = [number(self.loops[loop][1] + int(loop is not statement), int) for loop in loops]
        point = continuations.ResumePoint(definition, statement, list(variables), list(values), loops, call)
        return point, (frame.outer, *variables.values(), *values.values(), *counts)


def _is_replayed(node: ast.expr, value: Traced, parts: Evaluated) -> bool:
    """Whether the value exists only while tracing, and is made again from its parts with no effect."""
    if isinstance(node, ast.Attribute):
        return isinstance(value, Intrinsic | Method | Bound)
    if isinstance(value, iteration.Iterator) and isinstance(node, ast.Call):
        callee = dict(parts).get(node.func)
        return hasattr(node.func, "in_python") or is_among(callee, REPLAYABLE)
    return False


class Checkpoints:
    """The progress of every frame of a trace that needs exits."""

    def __init__(self) -> None:
        self.frames: dict[Position, Progress] = {}
        self._assumed_new: list[tuple[Checkpoint, Value]] = []  # arrays that were written since each

    def note(self, op: Op) -> None:
        """Invalidate the checkpoints from which Python could not repeat this op."""
        if op.kind.effects and (innermost := self.frames.get(current().position)):
            written = [access.array for access in op.kind.accesses(op) if access.writes]
            for progress in innermost.chain() if written or op.kind.is_observable(op) else ():
                if (checkpoint := progress.checkpoint) is None or checkpoint.invalid_from <= len(progress.open):
                    continue
                if op.kind.is_observable(op) or not all(_is_made_since(checkpoint.time, x) for x in written):
                    progress.invalidate()
                else:
                    self._assumed_new += [(checkpoint, array) for array in written]

    def confirm(self) -> None:
        """Check, now that all loops are complete, that the arrays assumed to be new at each checkpoint really are."""
        if any(checkpoint.is_used and not _is_made_since(checkpoint.time, x) for checkpoint, x in self._assumed_new):
            raise surprises.refusal()

    def exit_unless(self, condition: Value) -> bool:
        """Build the exit, if there can be one here."""
        trace = current()
        innermost = self.frames.get(trace.position)
        if innermost is None or trace.b.region is not trace.statements:
            return False
        chain, states = [*innermost.chain()][::-1], []
        for progress, callee in zip(chain, [*chain[1:], None], strict=True):
            is_repeated = progress.checkpoint and progress.checkpoint.loop_depth < trace.loop_depth
            descends = callee and callee.call and (is_repeated or not progress.is_clean()) and callee.state(None)
            if (state := progress.state(callee.call if callee and descends else None)) is None:
                return False
            states.append((progress.frame, *state))
            if not descends:
                break
        if not progress.is_clean() or not progress.checkpoint:
            return False
        progress.checkpoint.is_used = True
        progress.checkpoint.is_used_in_loop |= bool(is_repeated)
        variables = {name: chain[0].frame.slots[name].value for name in states[0][1].variables}

        def leave() -> None:
            exits.hand_over(Deferred(object, frame_cells.surprise, _stack(states)), variables)

        with self._unwatched():
            flow.branch(condition, lambda: None, leave)
        trace.b.region.ops[-1].attrs["deopt"] = True
        return True

    def describe_callers(self, target: Frame, callee: Frame, call: Op) -> None:
        """Give a recursive call a region that adds to a list the frames from `target` to its own, if it can."""
        chain = [*self.frames[callee.position].chain()][::-1]
        chain, states = chain[[progress.frame for progress in chain].index(target) :], []
        for progress, inner in itertools.pairwise(chain):
            if inner.call is None or (state := progress.state(inner.call)) is None:
                return
            states.append((progress.frame, *state))
        with self._unwatched(), suppress(Unsupported):
            _keep_by_reference(tuple(values for _, _, values in states))
            with flow.statements_in(region := Region([Var(OBJECT, call)])):
                python_calls.call_keeping(list.extend, Opaque(region.args[0], list), _stack(states, target))
            call.regions.append(region)

    @contextmanager
    def _unwatched(self) -> Iterator[None]:
        """What an exit does happens on no other path, and inside no handler."""
        trace = current()
        outer, start = (trace.checkpoints, trace.handlers), len(trace.journal.history)
        trace.checkpoints = trace.handlers = None
        try:
            yield
        finally:
            trace.checkpoints, trace.handlers = outer
            del trace.journal.history[start:]


def _stack(states: Sequence[FrameState], callers_known: Frame | None = None) -> Deferred:
    """The frames, from the outermost. Before that of a recursive function come all those of its earlier calls."""
    parts: list[Traced] = []
    for frame, point, values in states:
        if frame.compiled and frame is not callers_known:
            parts.append(callers := python_calls.call_object(list, list))
            current().b.emit(ops.CALLERS, [callers.value], function=frame.compiled.recursion.number)
        parts.append(Deferred(list, functools.partial(frame_cells.one_frame, point), values))
    return Deferred(list, frame_cells.joined, *parts)


def _keep_by_reference(x: Traced) -> None:
    """A caller's frame is handed over long after its state was taken, when its containers may have changed."""
    for container in exits.own_containers(x):
        if not isinstance(container, ListValue):
            current().freeze(container)
        elif not isinstance(container, StoredList):
            join_types.request_memory(container.allocation_sites)


def _is_made_since(time: int, array: Value) -> bool:
    """Whether all the memory that the array may be was allocated after that time."""

    def is_new(buffer: Var) -> bool:
        op = buffer.owner
        return op is not None and buffer.id >= time and op.kind.alias_of(op) in (Alias.FRESH, Alias.FLOW)

    return all(map(is_new, origins([array], _sources_so_far)))


def _sources_so_far(buffer: Var) -> list[Value]:
    """While its loop is still being traced, a carried array has only its initial value."""
    if (op := buffer.owner) is None or op.kind.alias is not Alias.FLOW:
        return []
    carried = op.kind.carried(op)
    is_open = buffer in carried and not op.body.yields
    return [op.operands[carried.index(buffer) - len(carried)]] if is_open else sources(buffer)


# What the interpreter tells them


def _progress(frame: Frame) -> Progress | None:
    """The frame's progress. A comprehension has none, since it is only part of a statement."""
    checkpoints = current().checkpoints
    found = checkpoints.frames.get(frame.position) if isinstance(checkpoints, Checkpoints) else None
    return found if found and found.frame is frame else None


def enter(frame: Frame) -> None:
    """The frame is about to run, called from the present position."""
    trace = current()
    if isinstance(checkpoints := trace.checkpoints, Checkpoints):
        if frame.compiled:  # it takes the place of the first call's frame
            if first := checkpoints.frames.get(frame.position):
                checkpoints.frames[frame.position] = Progress(frame, first.caller, first.call)
        elif caller := checkpoints.frames.get(trace.position):
            is_direct = caller.callee is frame.outer and frame.parent is None and caller.is_clean()
            call, caller.callee = caller.open[-1] if is_direct and caller.open else None, None
            checkpoints.frames[frame.position] = Progress(frame, caller, call if isinstance(call, ast.Call) else None)
        elif frame.is_outermost:
            checkpoints.frames[frame.position] = Progress(frame, None, None)


def describe_callers(target: Frame, callee: Frame, call: Op) -> None:
    """The op calls the recursive function that runs in `target`. `callee` is the frame that inlining would take."""
    enter(callee)
    if isinstance(checkpoints := current().checkpoints, Checkpoints) and callee.position in checkpoints.frames:
        checkpoints.describe_callers(target, callee, call)


def at(frame: Frame, statement: ast.stmt | None) -> None:
    """Set a checkpoint before a statement or the test of a `while` loop. None clears it, between statements."""
    if progress := _progress(frame):
        progress.checkpoint, progress.open, progress.evaluated = (
            Checkpoint(statement, []) if statement else None,
            [],
            [],
        )


@contextmanager
def kept(frame: Frame | None) -> Iterator[None]:
    """Save and restore the frame's progress around a handler, which is traced inside the failing statement."""
    if frame is None or (progress := _progress(frame)) is None:
        yield
        return
    progress.is_clean()
    before = progress.checkpoint, progress.open, progress.evaluated
    try:
        yield
    finally:
        progress.checkpoint, progress.open, progress.evaluated = before
        if progress.checkpoint:
            progress.checkpoint.seen = len(current().journal.history)


def evaluate(frame: Frame, node: ast.expr, compute: Callable[[Frame, Any], Traced]) -> Traced:
    progress = _progress(frame)
    return progress.evaluate(node, lambda: compute(frame, node)) if progress else compute(frame, node)


def loaded(frame: Frame, target: ast.expr, value: Traced) -> None:
    """Record the value that an augmented assignment has read from its target."""
    if progress := _progress(frame):
        progress.evaluated.append((target, value))


def calling(frame: Frame, function: Traced) -> None:
    """The value of the innermost open expression is what this function returns."""
    if progress := _progress(frame):
        while isinstance(function, Bound):
            function = function.function
        progress.callee = function


@contextmanager
def iterating(frame: Frame, node: ast.For) -> Iterator[Callable[[Value], None]]:
    """Track a `for` loop whose header has just been evaluated. Yields a callback for each item's position."""
    progress = _progress(frame)
    header = list(progress.evaluated) if progress else []

    def before_item(position: Value) -> None:
        if progress:
            progress.loops[node] = header, position
            at(frame, node)

    try:
        yield before_item
    finally:
        at(frame, None)
        if progress:
            progress.loops.pop(node, None)
