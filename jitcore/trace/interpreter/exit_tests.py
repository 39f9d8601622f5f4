"""Lets another thread or a signal handler end a `while` loop, as in `while self.running and error > tolerance`.

The loop is traced once to see which outside values its exit tests use. Traced again, it reads those anew whenever the
coarse clock has moved on, which costs an iteration one load and one comparison.

A call to Python keeps the loops around it from running in parallel. So a loop within a nest that has no other such
call looks only at the tests that nothing in it can change: one that counts up to a global limit stays a plain loop.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import accesses_in, buffer_of
from jitcore.ir.graph import Op
from jitcore.ir.location import Origin
from jitcore.ir.types import I64
from jitcore.ir.values import TRUE, Value
from jitcore.trace.boundary import exits, other_code
from jitcore.trace.boundary.places import WHOLE, Place, Watch
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import InModel, builder, current
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import now
from jitcore.trace.core.values import Scalar
from jitcore.trace.interpreter import checkpoints
from jitcore.trace.interpreter.frames import Frame
from jitcore.trace.source.liveness import assigned_names, scope_walk

_EXITS = (ast.Break, ast.Return, ast.Raise)
_PERIOD_BITS = 25  # about 30 ms, in nanoseconds


def open_loop(frame: Frame, node: ast.While, step: Callable[[Op], Value], carried: flow.Carried) -> Op:
    trace = current()
    inputs, key = trace.inputs, (node, frame.position.caller)
    if isinstance(frame.position, InModel) or trace.differentiating or inputs.sizes.only_program:
        return flow.open_loop(step, carried)
    is_alone = not trace.loop_depth and trace.b.region is trace.statements
    outer, watch = inputs.reads, trace.hints.watched.get(key)
    reads = inputs.reads = []
    try:
        loop = flow.open_loop(step, carried) if watch is None else _watching_loop(frame, node, watch, step, carried)
    finally:
        inputs.reads = None if outer is None else outer + reads
    tests = [_Code(frame, test, loop, reads) for test in _exit_tests(node)]
    tallies = (_Code(frame, x, loop, reads) for x in _tallies(node))
    tests += [x for x in tallies if not any(op.kind.effects & ops.Effects.OUTSIDE for op in x.ops)]  # a draw varies
    found = _find_watched(loop, tests, is_alone)
    if watch is None and (not (found.places or found.waits) or waits_for_outside(frame, node, loop)):
        return loop
    known = watch or found
    last = (x for branch in _leaving(node.body) if isinstance(branch.body[-1], _EXITS) for x in branch.body)
    used = [place for x in last for place in _Code(frame, x, loop, reads).places if known.waits]
    results = tuple({place.address: place for place in (*known.results, *used)}.values())
    if watch is None or len(results) > len(watch.results):  # a way out is traced only once its flag can change
        trace.hints.watched[key] = known._replace(results=results)
        raise Retrace
    return loop


def _period() -> Scalar:
    return Scalar(builder().apply("right_shift", builder().emit(ops.COARSE_CLOCK, (), [I64]).result, _PERIOD_BITS), int)


def _watching_loop(
    frame: Frame, node: ast.While, watch: Watch, step: Callable[[Op], Value], carried: flow.Carried
) -> Op:
    trace, start = current(), _period()
    seen = flow.local_slot(start)

    def look() -> None:
        exits.flush()
        for place in (*watch.places, *watch.results):
            checkpoints.at(frame, node)
            other_code.reload(place, insists=watch.waits, decides=watch.waits and place in watch.places)

    def watching_step(op: Op) -> Value:
        period = _period()
        flow.branch(abstract.equal(period, seen.value), lambda: None, look)
        trace.journal.set(seen, period)
        return step(op)

    def catch_up() -> None:
        """Whoever set the flag may have left a result too."""
        exits.flush()
        for place in other_code.begin_stale():
            if place.key is not WHOLE and other_code.is_data(place):
                other_code.reload(place, insists=not trace.budget)

    if watch.waits or any(map(trace.inputs.is_written, watch.places)):
        exits.flush()  # `self.running = True` must not undo a later stop
    loop = flow.open_loop(watching_step, carried)
    if watch.waits and trace.budget and not trace.loop_depth:
        trace.journal.set(trace.inputs.has_waited, True)
    elif watch.waits:
        flow.branch(abstract.equal(start, seen.value), lambda: None, catch_up)
    return loop


class _Code:
    """A part of the loop's source, with what the trace did for it."""

    def __init__(
        self, frame: Frame, node: ast.expr | ast.stmt, loop: Op, reads: Sequence[tuple[Place, Origin]]
    ) -> None:
        self.node, self.file = node, frame.position.file
        self._start, self._end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
        self.ops = [op for op in loop.body.walk() if self._contains(op.loc[0])]
        self.places = [place for place, origin in reads if self._contains(origin) and other_code.is_data(place)]

    def _contains(self, x: Origin | None) -> bool:
        while x is not None:
            if x.span and x.file == self.file and self._start <= (x.line, x.span[0]) and x.span[1:] <= self._end:
                return True
            x = x.caller
        return False


def _find_watched(loop: Op, tests: Iterable[_Code], is_alone: bool) -> Watch:
    """Loads of the caller's arrays need no call, so those are marked at once."""
    inputs, places, waits = current().inputs, dict[object, Place](), False
    written = {buffer_of(access.array) for access in accesses_in([loop]) if access.writes}
    is_serial = is_alone or bool(ops.effects_of(loop) & ops.Effects.OUTSIDE)
    first = min((x.id for op in loop.walk() for x in op.definitions()), default=now()) if is_serial else 0

    def varies(sequence: Sequence[Op]) -> bool:
        """Whether the ops use a value that this loop changes or, inside a nest, that any loop may change."""
        own = {variable for op in sequence for variable in op.definitions()}
        arrays = (buffer_of(access.array) for access in accesses_in(sequence))
        used = (variable for op in sequence for variable in op.uses() if variable not in own)
        return any(variable.id >= first for variable in used) or not written.isdisjoint(arrays)

    for test in tests:
        is_flag = not varies(test.ops)
        if is_flag and any(access.array in inputs.copies.unwatched for access in accesses_in(test.ops)):
            raise Unsupported("a loop that waits for a change to the items of a long list or dict", "wait on one flag")
        if is_flag or (is_serial and isinstance(test.node, ast.expr)):
            places |= {place.address: place for place in test.places}
            loads = [op for op in test.ops if op.kind is ops.LOAD and buffer_of(op.operands[0]) in inputs.examples]
            for load in loads if is_flag else [op for op in loads if not varies([op])]:
                load.kind = ops.VOLATILE_LOAD
            waits |= is_flag and bool(test.places or loads)
    return Watch(tuple(places.values()), waits)


def _tallies(node: ast.While) -> list[ast.For]:
    """The loops in the body that work out a variable of an exit test, as by counting the workers that are done."""
    names = {x.id for x in scope_walk(_exit_tests(node)) if isinstance(x, ast.Name)}
    return [x for x in node.body if isinstance(x, ast.For) and not names.isdisjoint(assigned_names(x.body))]


def _exit_tests(node: ast.While) -> list[ast.expr]:
    """The operands of `and`, `or` and `not` in the conditions for leaving, and in what is assigned to their names."""
    tests = [x for test in (node.test, *(branch.test for branch in _leaving(node.body))) for x in _operands(test)]
    names = {test.id for test in tests if isinstance(test, ast.Name)}
    for x in scope_walk(node.body):
        if isinstance(x, ast.Assign) and any(isinstance(y, ast.Name) and y.id in names for y in x.targets):
            tests += _operands(x.value)
    return tests


def _leaving(body: Iterable[ast.AST], jumps: tuple[type[ast.stmt], ...] = _EXITS) -> Iterator[ast.If]:
    for x in body:
        if isinstance(x, ast.If) and any(isinstance(inner, jumps) for inner in scope_walk([x])):
            yield x
        if isinstance(x, ast.For | ast.While):
            yield from _leaving(x.body, (ast.Return, ast.Raise))
        elif isinstance(x, ast.If | ast.With | ast.Try | ast.ExceptHandler):
            yield from _leaving(ast.iter_child_nodes(x), jumps)


def _operands(test: ast.expr) -> Iterator[ast.expr]:
    if isinstance(test, ast.BoolOp):
        for value in test.values:
            yield from _operands(value)
    elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _operands(test.operand)
    else:
        yield test


def waits_for_outside(frame: Frame, node: ast.While, loop: Op) -> bool:
    """Whether the traced loop has no way out, although the source has one that depends on more than local variables.

    All that follows such a loop depends on what the other thread has done, so it is better left to Python.
    """
    if loop.body.yields[-1] != TRUE or any(op.kind is ops.RETURN for op in loop.body.walk()):
        return False
    if any(isinstance(x, ast.Raise) for x in scope_walk(node.body)):
        return False
    return any(_is_shared(frame, x) for x in scope_walk(_exit_tests(node)))


def _is_shared(frame: Frame, node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id not in frame.definition.locals
    return isinstance(node, ast.Attribute | ast.Subscript | ast.Call)
