"""What a loop records on its way forward, so that any of its iterations can be replayed.

Tapes are ordinary arrays. One that the derivative never reads, as for a linear update, is removed as dead code.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from jitcore.autodiff import buffers, statements
from jitcore.autodiff.reverse.primal import Hook, Primal
from jitcore.ir import ops
from jitcore.ir.graph import Op, Region
from jitcore.ir.types import BOOL, I64, ArrayType, ScalarType
from jitcore.ir.values import Value, Var, dense


def _trips(primal: Primal, loop: Op) -> Value:
    return primal.b.apply("maximum", primal.value(loop.operands[1] - loop.operands[0]), 0)


def _iteration(primal: Primal, loop: Op) -> Value:
    return primal.value(loop.body.args[0] - loop.operands[0])


class Tape:
    """The whole of a number or an array, as it is at the start of each iteration."""

    def __init__(self, primal: Primal, loop: Op, variable: Var, local: set[Var]) -> None:
        self.primal, self.loop, self.variable = primal, loop, variable
        self.is_ragged = not local.isdisjoint(variable.type.variables)
        trips = _trips(primal, loop)
        if self.is_ragged:
            type = dense(I64, [trips * 2])  # arrays whose shape changes are pinned, and the two handles are stored
        elif isinstance(variable.type, ArrayType):
            row = variable.type.map(primal.value)
            type = dense(row.element, [trips, *row.shape], [0, *(axis + 1 for axis in row.order)])
        else:
            type = dense(variable.scalar, [trips])
        self.rows = primal.b.alloc(type)

    def record(self) -> None:
        b, value, row = self.primal.b, self.primal.value(self.variable), _iteration(self.primal, self.loop)
        if self.is_ragged:
            for column, word in enumerate(
                b.emit(ops.PIN, [statements.copy(b, value), self.rows, row * 2], [I64, I64]).results
            ):
                b.store(word, self.rows, [row * 2 + column])
        elif buffers.is_array(value):
            statements.fill(b, self.rows, lambda *at: b.load(value, at), [row])
        else:
            b.store(value, self.rows, [row])

    def restore(self) -> None:
        """Bind the variable to what it held in the current iteration."""
        b, type, row = self.primal.b, self.variable.type, _iteration(self.primal, self.loop)
        if not isinstance(type, ArrayType):
            value = b.load(self.rows, [row])
            assert isinstance(value, Var)
            value.declared = self.variable.declared
        elif self.is_ragged:
            words = [b.load(self.rows, [row * 2 + column]) for column in range(2)]
            value = statements.copy(b, b.emit(ops.UNPIN, [*words, self.rows], [type.map(self.primal.value)]).result)
        else:
            value = b.map(buffers.packed(type.map(self.primal.value)), lambda *at: b.load(self.rows, [row, *at]))
        self.primal.mapping[self.variable] = value


def _box(write: Op) -> tuple[Sequence[Var], Sequence[Value], Sequence[Value]]:
    """The counters and extents of an `assign` or a `store`, and the index that it writes at."""
    if write.kind is ops.STORE:
        return [], [], write.operands[2:]
    return write.body.args, write.operands[1:], write.body.yields[1:]


class Journal:
    """The elements of one buffer that a loop overwrites. Unlike a `Tape`, it takes no more room than the writes.

    Each write has its own log, with an axis for each loop around it, and so has the condition of each branch.
    """

    def __init__(self, primal: Primal, loop: Op, buffer: Var, local: set[Var]) -> None:
        self.primal, self.buffer = primal, buffer
        self.loops = dict(self._survey(loop.body, [loop]))  # the ops that write to the buffer, and the loops around
        self.local = local
        self.logs: dict[Op, Var] = {}
        self.positions: dict[tuple[Op, int], Var] = {}  # the indices that do not follow from the counters

    def _survey(self, region: Region, loops: list[Op]) -> Iterator[tuple[Op, list[Op]]]:
        for op in region.ops:
            if self.buffer in buffers.written(op):
                yield op, loops
                for inner in op.regions:
                    yield from self._survey(inner, [*loops, op] if op.kind is ops.FOR else loops)

    def _follows_from_counters(self, value: Value, op: Op, *further: Var) -> bool:
        return self.local.intersection(value.variables()) <= {*(x.body.args[0] for x in self.loops[op]), *further}

    def is_possible(self) -> bool:
        """Whether the size of every log is known before the loop."""

        def fits(op: Op) -> bool:
            if op.kind not in (ops.FOR, ops.IF, ops.STORE, ops.ASSIGN):
                return False
            if op.kind is ops.FOR and not self._follows_from_counters(op.operands[0], op):
                return False
            return all(self.local.isdisjoint(count.variables()) for _, count in op.kind.trip_counts(op))

        return all(map(fits, self.loops))

    def open(self) -> list[tuple[Op | Region, Hook]]:
        """Allocate the logs, and give the hooks that fill them."""

        def log(op: Op, type: ScalarType, extents: Sequence[Value] = ()) -> Var:
            trips = [_trips(self.primal, loop) for loop in self.loops[op]]
            lengths = [self.primal.b.apply("maximum", n, 0) for n in self.primal.values(extents)]
            return self.primal.b.alloc(dense(type, trips + lengths))

        for op in self.loops:
            if op.kind is ops.IF:
                self.logs[op] = log(op, BOOL)
            elif op.kind is not ops.FOR:
                counters, extents, index = _box(op)
                self.logs[op] = log(op, self.buffer.array.element, extents)
                for axis, i in enumerate(index):
                    if not self._follows_from_counters(i, op, *counters):
                        self.positions[op, axis] = log(op, I64, extents)
        return [(op, functools.partial(self._record, op)) for op in self.logs]

    def _row(self, op: Op) -> list[Value]:
        return [_iteration(self.primal, loop) for loop in self.loops[op]]

    def _record(self, op: Op) -> None:
        primal, b, row = self.primal, self.primal.b, self._row(op)
        if op.kind is ops.IF:
            b.store(primal.value(op.operands[0]), self.logs[op], row)
            return

        def index(*point: Value) -> list[Value]:
            return primal.inline(op.body, point)[1:] if op.regions else primal.values(op.operands[2:])

        def note(log: Var, item: statements.Element) -> None:
            statements.scatter(b, log, primal.values(_box(op)[1]), lambda *point: [item(*point), *row, *point])

        note(self.logs[op], lambda *point: b.load(primal.value(self.buffer), index(*point)))
        for axis in range(self.buffer.array.rank):
            if (op, axis) in self.positions:
                note(self.positions[op, axis], lambda *point, axis=axis: index(*point)[axis])

    def undo(self, sequence: Sequence[Op]) -> None:
        """Take back what these ops wrote in the current iteration of the loops around them."""
        for op in reversed(sequence):
            if op not in self.loops:
                continue
            if op.kind is ops.FOR:
                self._undo_loop(op)
            elif op.kind is ops.IF:
                self._undo_branch(op)
            else:
                self._undo_write(op)

    def _undo_loop(self, op: Op) -> None:
        start, stop = self.primal.values(op.operands[:2])

        def step(k: Value) -> None:
            self.primal.mapping[op.body.args[0]] = stop - 1 - k
            self.undo(op.body.ops)

        self.primal.b.serial(0, stop - start, step)

    def _undo_branch(self, op: Op) -> None:
        b, (yes, no) = self.primal.b, op.regions
        b.branch(b.load(self.logs[op], self._row(op)), lambda: self.undo(yes.ops), lambda: self.undo(no.ops))

    def _undo_write(self, op: Op) -> None:
        primal, b, row = self.primal, self.primal.b, self._row(op)
        counters, extents, index = _box(op)

        def item(*point: Value) -> list[Value]:
            primal.bind(counters, point)
            at = [*row, *point]
            where = (
                b.load(self.positions[op, axis], at) if (op, axis) in self.positions else primal.value(i)
                for axis, i in enumerate(index)
            )
            return [b.load(self.logs[op], at), *where]

        target = primal.value(self.buffer)
        statements.scatter(b, target, primal.values(extents), item, distinct=op.attrs.get("distinct", True))
