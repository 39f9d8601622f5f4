"""Lets another thread or a signal handler end a `while` loop, as in `while self.running and error > tolerance`.

The loop is traced once to see which outside values its exit tests use. Traced again, it reads those anew whenever the
coarse clock has moved on, which costs an iteration one load and one comparison.

A call to Python keeps the loops around it from running in parallel. So a loop within a nest that has no other such
call looks only at the tests that nothing in it can change: one that counts up to a global limit stays a plain loop.

A copied list or dict would take too long to read anew. A loop that may be waiting for one of its items compares the
copy with the original instead, once a single run of the loop has taken much longer than that does.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import accesses_in, buffer_of
from jitcore.ir.graph import Op
from jitcore.ir.location import Origin
from jitcore.ir.types import I64
from jitcore.ir.values import TRUE, Value
from jitcore.trace.boundary import exits, other_code
from jitcore.trace.boundary.bulk import changes
from jitcore.trace.boundary.places import WHOLE, Place, Watch
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import InModel, builder, current
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import Columns, Slot, now
from jitcore.trace.core.values import Scalar, as_number, number, value_of
from jitcore.trace.interpreter import checkpoints
from jitcore.trace.interpreter.frames import Frame
from jitcore.trace.source import while_loops
from jitcore.trace.source.liveness import scope_walk

_PERIOD_BITS = 25  # about 30 ms, in nanoseconds
_ITEM_BITS = 14  # so many items are written back or compared in a tenth of a period, at most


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
    tests = [_Code(frame, while_loops.with_its_reads(test, node), loop, reads) for test in while_loops.exit_tests(node)]
    tallies = (_Code(frame, x, loop, reads) for x in while_loops.tallies(node))
    tests += [x for x in tallies if not any(map(_may_vary_by_itself, x.ops))]
    found = _find_watched(node, loop, tests, is_alone)
    if watch is None and (not any(found) or waits_for_outside(frame, node, loop)):
        return loop
    known = watch or found
    used = [place for x in while_loops.ways_out(node) for place in _Code(frame, x, loop, reads).places if known.waits]
    results = tuple({place.address: place for place in (*known.results, *used)}.values())
    if watch is None or len(results) > len(watch.results):  # a way out is traced only once its flag can change
        trace.hints.watched[key] = known._replace(results=results)
        raise Retrace
    return loop


def _may_vary_by_itself(op: Op) -> bool:
    """As a random draw does."""
    return bool(op.kind.effects & ops.Effects.OUTSIDE) and op.kind is not ops.RETURN


def _period() -> Scalar:
    return Scalar(builder().apply("right_shift", builder().emit(ops.COARSE_CLOCK, (), [I64]).result, _PERIOD_BITS), int)


def _watching_loop(
    frame: Frame, node: ast.While, watch: Watch, step: Callable[[Op], Value], carried: flow.Carried
) -> Op:
    trace, start = current(), _period()
    reads = trace.inputs.reads
    assert reads is not None
    seen, since_look, since_comparison = flow.local_slot(start), flow.local_slot(0), flow.local_slot(0)

    def look() -> None:
        exits.flush()
        for place in (*watch.places, *watch.results):
            checkpoints.at(frame, node)
            other_code.reload(place, insists=watch.waits, decides=watch.waits and place in watch.places)
        trace.journal.set(since_look, 0)

    def compare(copies: Sequence[changes.Copy]) -> None:
        exits.flush()
        for copy in copies:
            checkpoints.at(frame, node)
            changes.require_unchanged(copy)
        trace.journal.set(since_comparison, 0)

    def is_due(periods: Slot) -> Value:
        """Writing back takes longer the more has been copied. A short run of a loop that has no flag never looks."""
        patience = builder().apply("right_shift", trace.inputs.copies.total_count, _ITEM_BITS) + int(not watch.waits)
        return builder().apply("greater", value_of(as_number(periods.value)), patience)

    def count_period() -> None:
        for periods in (since_look, since_comparison):
            trace.journal.set(periods, number(builder().apply("add", value_of(as_number(periods.value)), 1), int))
        if watch.places or watch.waits:
            flow.branch(is_due(since_look), look, lambda: None)

    def watching_step(op: Op) -> Value:
        period = _period()
        flow.branch(abstract.equal(period, seen.value), lambda: None, count_period)  # a GPU takes the first arm
        trace.journal.set(seen, period)
        first = len(reads)
        goes_on = step(op)
        if watch.compares and (copies := changes.copies_among([read for read, _ in reads[first:]])):
            flow.branch(builder().all([goes_on, is_due(since_comparison)]), lambda: compare(copies), lambda: None)
        return goes_on

    def catch_up() -> None:
        """Whoever set the flag may have left a result too."""
        exits.flush()
        for place in other_code.begin_stale():
            if place.key is not WHOLE and other_code.is_data(place):
                other_code.reload(place, insists=not trace.budget)

    if _must_write_back_first(watch):
        exits.flush()  # `self.running = True` must not undo a later stop
    loop = flow.open_loop(watching_step, carried)
    if watch.waits and trace.budget and not trace.loop_depth:
        trace.journal.set(trace.inputs.has_waited, True)
    elif watch.waits:
        flow.branch(abstract.equal(start, seen.value), lambda: None, catch_up)
    return loop


def _must_write_back_first(watch: Watch) -> bool:
    """An inner loop such as `while stack and stack[-1] < x` is entered about as often as it steps, and never waits."""
    inputs = current().inputs
    if not current().loop_depth:
        return watch.waits or any(map(inputs.is_written, watch.places))
    contents = [inputs.track(inputs.list_at(place)) for place in watch.lists]
    tests_only_lengths = bool(contents) and all(isinstance(x, Columns) for x in contents)  # whose items take a load
    return watch.waits and not tests_only_lengths


class _Code:
    """A part of the loop's source, with what the trace did for it."""

    def __init__(
        self, frame: Frame, node: ast.expr | ast.stmt, loop: Op, reads: Sequence[tuple[changes.Read, Origin]]
    ) -> None:
        self.node, self.file = node, frame.position.file
        parts = node.elts if isinstance(node, ast.Tuple) else [node]
        self._spans = [((x.lineno, x.col_offset), (x.end_lineno or 0, x.end_col_offset or 0)) for x in parts]
        self.ops = [op for op in loop.body.walk() if self._contains(op.loc[0])]
        self.reads = [read for read, origin in reads if self._contains(origin)]
        self.places = [x for x in self.reads if isinstance(x, Place) and other_code.is_data(x)]

    def _contains(self, x: Origin | None) -> bool:
        while x is not None:
            spans = self._spans if x.file == self.file else ()
            if x.span and any(start <= (x.line, x.span[0]) and x.span[1:] <= end for start, end in spans):
                return True
            x = x.caller
        return False


def _find_watched(node: ast.While, loop: Op, tests: Sequence[_Code], is_alone: bool) -> Watch:
    """Loads of the caller's arrays need no call, so those are marked at once."""
    inputs, places, flags = current().inputs, dict[object, Place](), list[_Code]()
    written = {buffer_of(access.array) for access in accesses_in([loop]) if access.writes}
    first = min((x.id for op in loop.walk() for x in op.definitions()), default=now())

    def varies(sequence: Sequence[Op]) -> bool:
        """Whether the ops use a value that this loop changes or, inside a nest, that any loop may change."""
        own = {variable for op in sequence for variable in op.definitions()}
        arrays = (buffer_of(access.array) for access in accesses_in(sequence))
        used = (variable for op in sequence for variable in op.uses() if variable not in own)
        return any(variable.id >= first for variable in used) or not written.isdisjoint(arrays)

    only_waits = not any(varies(x.ops) or while_loops.depends_on_assignments(x.node, node) for x in tests)
    is_serial = is_alone or only_waits or _calls_python(loop)
    first = first if is_serial else 0
    for test in tests:
        is_flag = not varies(test.ops)
        if is_flag and any(access.array in inputs.copies.unwatched for access in accesses_in(test.ops)):
            raise Unsupported("a loop that waits for a change to the items of a long list or dict", "wait on one flag")
        if is_flag or (isinstance(test.node, ast.expr) and (is_serial or _may_wait_for_item(test, node, loop))):
            places |= {place.address: place for place in test.places}
            loads = [op for op in test.ops if op.kind is ops.LOAD and buffer_of(op.operands[0]) in inputs.examples]
            for load in loads if is_flag else [op for op in loads if not varies([op])]:
                load.kind = ops.VOLATILE_LOAD
            flags += [test] if is_flag and (test.places or loads) else []
    compares = any(_may_wait_for_item(x, node, loop) for x in tests)
    return Watch(tuple(places.values()), waits=bool(flags), compares=compares, lists=_lists_waited_on(flags))


def _lists_waited_on(flags: Sequence[_Code]) -> tuple[Place, ...]:
    lists = [list(filter(changes.is_collection, flag.places)) for flag in flags]
    has_loads = any(op.kind in (ops.LOAD, ops.VOLATILE_LOAD) for flag in flags for op in flag.ops)
    return tuple(place for found in lists for place in found) if all(lists) and not has_loads else ()


def _calls_python(loop: Op) -> bool:
    return bool(ops.effects_of(loop) & ops.Effects.OUTSIDE)


def _may_wait_for_item(test: _Code, node: ast.While, loop: Op) -> bool:
    """Whether it reads items of the caller's list or dict, other than as a scan or an inner walk in a tree does."""
    if not any(map(changes.is_collection, test.reads)) or while_loops.runs_out_of_items(test.node, node):
        return False
    if not any(op.kind is ops.LOAD for op in test.ops) and ast.Subscript not in map(type, ast.walk(test.node)):
        return False
    if not current().loop_depth:
        return True
    moves_on = _calls_python(loop) or while_loops.reads_changing_item(test.node, node) or _has_moving_index(test, loop)
    return moves_on and not while_loops.follows_links(test.node, node)


def _has_moving_index(test: _Code, loop: Op) -> bool:
    """The source of the test does not show one that a helper uses."""
    moving = set(loop.body.args)
    for op in (op for op in test.ops if not moving.isdisjoint(op.uses())):
        if op.kind is ops.LOAD:
            return True
        moving.update(op.results)
    return False


def waits_for_outside(frame: Frame, node: ast.While, loop: Op) -> bool:
    """Whether the traced loop has no way out, although the source has one that depends on more than local variables.

    All that follows such a loop depends on what the other thread has done, so it is better left to Python.
    """
    if loop.body.yields[-1] != TRUE or any(op.kind is ops.RETURN for op in loop.body.walk()):
        return False
    if any(isinstance(x, ast.Raise) for x in scope_walk(node.body)):
        return False
    tests = [while_loops.with_its_reads(test, node) for test in while_loops.exit_tests(node)]
    return any(_is_shared(frame, x) for x in scope_walk(tests))


def _is_shared(frame: Frame, node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id not in frame.definition.locals
    return isinstance(node, ast.Attribute | ast.Subscript | ast.Call)
