"""Double buffering: a step that overwrites an array from its old contents writes to a second buffer instead."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in, buffer_of
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import Effects
from jitcore.ir.types import BOOL, ArrayType
from jitcore.ir.values import FALSE, TRUE, ZERO, Value, Var, byte_size, const, is_dense
from jitcore.passes.analysis.dependence import endangered_reads, written_by
from jitcore.passes.analysis.loops import contains, counter, defined_in, is_counted, is_free_of, trip_count
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.array.updates_to_maps import BORDER, covering
from jitcore.passes.cpu.time_loops.carrier import Carrier
from jitcore.passes.cpu.time_loops.steps import arms_of
from jitcore.passes.options import Options

_LEAST_BYTES = 2048  # a smaller copy is better off on the stack
_LEAST_STEPS = 3


@dataclass
class _Rotation:
    """An array that alternates between its own buffer, its home, and a spare one."""

    array: Var
    updates: list[Op] = field(default_factory=list)  # the `assign`s that change over
    copies: list[Op] = field(default_factory=list)  # the `map`s for which the buffer that was left can stand
    has_fixed_border: bool = False  # nothing in the loop writes what the update leaves out
    is_visible: bool = False

    def __post_init__(self) -> None:
        self.home, self.spare, self.is_away = Var(self.array.type), Var(self.array.type), Var(BOOL)

    @property
    def state(self) -> list[Var]:
        return [self.array, self.spare, self.is_away]


def rotate_buffers(function: Function, options: Options) -> Function:
    """Removes the copy in `old = u.copy(); u[1:-1] = f(old)`, and the one that `u[1:-1] = f(u)` would need.

    The values go back to the array's own buffer when the loop is left, by whichever way.
    """
    if not contains(function, ops.ASSIGN):
        return function
    planner = _Planner(function, options)
    plans = {loop: found for loop, private in _loops(function.body, set()) if (found := planner.plan(loop, private))}
    return _Rotator(plans).run(function) if plans else function


def _loops(region: Region, private: set[Var]) -> Iterator[tuple[Op, set[Var]]]:
    """Each sequential loop, with the arrays that belong to one iteration of a loop around it that may be parallel."""
    for op in region.ops:
        if op.kind.is_sequential:
            yield op, private
        if op.kind is ops.IF or op.kind.is_sequential:
            inner = private | defined_in(op) if _may_be_parallel(op) else private
            for body in op.regions:
                yield from _loops(body, inner)


def _may_be_parallel(op: Op) -> bool:
    """Arrays that a loop inside carries would keep it serial."""
    if op.kind is not ops.FOR or any(isinstance(x.type, ArrayType) for x in op.results):
        return False
    inside = defined_in(op)
    writes = (x for x in accesses_in([op]) if x.writes and buffer_of(x.array) not in inside)
    return all(any(counter(op) in i.variables() for i in x.at or ()) for x in writes)


class _Planner:
    def __init__(self, function: Function, options: Options) -> None:
        self.aliases, self.usage, self.options = Aliases(function), Usage(function), options

    def plan(self, loop: Op, private: set[Var]) -> list[_Rotation]:
        if is_counted(loop) and interval(trip_count(loop))[1] < _LEAST_STEPS:
            return []
        inside, rotations = defined_in(loop), dict[Var, _Rotation]()
        for region in arms_of(loop.body):
            for position, op in enumerate(region.ops):
                array = op.operands[0] if op.kind is ops.ASSIGN else None
                if not isinstance(array, Var) or array in inside or array in private:
                    continue
                is_small = _most_bytes(array) < self.options.at_scale(_LEAST_BYTES)
                if is_small or not is_dense(array.array) or not covering(op):
                    continue
                copies = list(self.copies(array, region.ops[:position]))
                if copies or self.needs_buffer(op, loop):
                    rotation = rotations.setdefault(array, _Rotation(array))
                    rotation.updates.append(op)
                    rotation.copies += copies
        return [rotation for rotation in rotations.values() if self.complete(rotation, loop)]

    def copies(self, array: Var, before: Sequence[Op]) -> Iterator[Op]:
        """Those that still equal the array after these ops, and are only ever read."""
        for op in reversed(before):
            if any(self.aliases.may_alias(array, other) for other in written_by([op])):
                return
            if _is_copy(op, array) and self.usage.only_elements(op.result) and op.result not in self.usage.written:
                yield op

    def needs_buffer(self, update: Op, loop: Op) -> bool:
        """A large grid that cannot be tiled across steps is better off with `roll_buffers`, which moves less data."""
        inside, rank = defined_in(update), len(update.body.args)
        if not any(len(inside.intersection(x.uses())) >= rank for x in endangered_reads(update, self.aliases)):
            return False
        is_large = rank > 1 and _most_bytes(update.operands[0]) > self.options.machine.l2_bytes
        return not (is_large and any(op.kind is ops.FORALL and op.results for op in loop.body.walk()))

    def complete(self, rotation: _Rotation, loop: Op) -> bool:
        """Whether nothing in the loop can tell which buffer the array is in."""
        array, inner = rotation.array, list(loop.body.walk())
        named = [x for op in loop.walk() for x in op.operands] + [x for r in arms_of(loop.body) for x in r.yields]
        if any(x is not array and isinstance(x.type, ArrayType) and self.aliases.may_alias(x, array) for x in named):
            return False
        for op in loop.walk():
            if array in op.operands and op.kind.keeps_operands and not op.kind.hands_to_caller:
                return False
            if any(array in region.yields for region in op.regions):
                return False
        statements = {op for region in arms_of(loop.body) for op in region.ops}
        rotation.is_visible = self.aliases.is_visible(array)
        for op in (op for op in inner if op.kind.effects & (Effects.RAISES | Effects.OUTSIDE) and not op.regions):
            can_restore = op in statements and _is_exit(op)
            if not can_restore and (rotation.is_visible or array in op.operands):
                return False
        writers = [op for op in inner if any(x.writes and x.array is array for x in op.kind.accesses(op))]
        rotation.has_fixed_border = len(writers) == 1 and all(
            is_free_of(x, defined_in(loop)) for x in writers[0].operands
        )
        order = {op: k for k, op in enumerate(inner)}
        return all(self.lasts(copy, rotation, order) for copy in rotation.copies)

    def lasts(self, copy: Op, rotation: _Rotation, order: dict[Op, int]) -> bool:
        """The second update after a copy is made writes to the buffer that stands for it."""
        later = sorted(order[op] for op in rotation.updates if order[op] > order[copy])
        return len(later) < 2 or all(order[user] < later[1] for user in self.usage.users[copy.result])


def _is_exit(op: Op) -> bool:
    """Whether it is a way by which Python may next see the arrays."""
    return op.kind is ops.CHECK or op.kind.hands_to_caller


def _most_bytes(array: Value) -> int:
    return interval(byte_size(array.array))[1]


def _is_copy(op: Op, array: Var) -> bool:
    if op.kind is not ops.MAP or len(op.body.ops) != 1 or op.result.array.shape != array.array.shape:
        return False
    (load,) = op.body.ops
    return load.kind is ops.LOAD and load.operands == [array, *op.body.args] and op.body.yields == load.results


class _Rotator(Carrier):
    def __init__(self, plans: dict[Op, list[_Rotation]]) -> None:
        super().__init__()
        self.plans = plans
        self.active: list[_Rotation] = []  # those of the loops around what is being copied

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.plans:
            return self.rotating(op, self.plans[op])
        for rotation in self.active:
            if op in rotation.copies:
                return [self.value(rotation.array)]
            if op in rotation.updates:
                return self.change_over(op, rotation)
        if self.active and op.kind is ops.IF:
            inner = set(op.walk())
            if changed := [rotation for rotation in self.active if not inner.isdisjoint(rotation.updates)]:
                return self.choose(op, [x for rotation in changed for x in rotation.state])
        if self.active and _is_exit(op):
            return self.leave(op)
        return self.copy(op)

    def rotating(self, loop: Op, rotations: list[_Rotation]) -> Sequence[Value]:
        for rotation in rotations:
            home = self.value(rotation.array)
            spare = self.b.emit(ops.ALLOC, (), [home.array], spare=True).result
            self.bind([rotation.home, rotation.spare, rotation.is_away], [home, spare, FALSE])
            if rotation.has_fixed_border:
                self.copy_border(rotation.updates[0], home, spare)
        carried = self.enter(loop)
        state, outer = carried + [x for rotation in rotations for x in rotation.state], self.active
        self.active = outer + rotations
        if loop.kind is ops.FOR:
            start, stop = self.values(loop.operands[:2])
            self.count(start, stop, state, lambda t: self.step(loop, t))
        else:
            self.repeat(state, lambda: self.step(loop)[0])
        self.b.region.ops[-1].attrs |= loop.attrs
        self.active = outer
        for rotation in rotations:
            away, home, is_away = self.values([rotation.array, rotation.home, rotation.is_away])
            self.b.branch(is_away, lambda: self.copy_box(away, home, {}))  # noqa: B023
            self.bind([rotation.array], [home])
        return self.values(carried)

    def change_over(self, update: Op, rotation: _Rotation) -> Sequence[Value]:
        old, new, is_away = self.values(rotation.state)
        self.copy(update, [new, *self.values(update.operands[1:])])
        if not rotation.has_fixed_border:
            self.copy_border(update, old, new)
        self.bind(rotation.state, [new, old, self.b.apply("logical_not", is_away)])
        return []

    def copy_border(self, update: Op, old: Value, new: Value) -> None:
        """What the update leaves out. The loops over the ends of its rows are as long as its own, so they fuse."""
        b, type, extents = self.b, old.array, dict(update.kind.trip_counts(update))
        placement, box = covering(update) or [], dict[int, tuple[Value, Value]]()
        for axis in type.order:
            index, start = placement[axis]
            n, extent = type.shape[axis], self.value(extents[index])
            for first, count in ((ZERO, b.apply("minimum", n, start)), (extent + start, n - extent - start)):
                if count != ZERO:
                    self.copy_box(old, new, box | {axis: (first, b.clamp(count, 0, BORDER))})
            box[axis] = const(start), extent

    def copy_box(self, old: Value, new: Value, box: dict[int, tuple[Value, Value]]) -> None:
        """`box` has the first index and the count for each axis that is not taken whole."""
        type = old.array
        firsts, counts = zip(*(box.get(axis, (ZERO, type.shape[axis])) for axis in type.order), strict=True)

        def element(*counters: Value) -> None:
            index = [firsts[k] + counters[k] for k in map(type.order.index, range(type.rank))]
            self.b.store(self.b.load(old, index), new, index)

        self.b.nest(counts, element)

    def leave(self, op: Op) -> Sequence[Value]:
        """Python knows each array by its home, which must be up to date when the call ends."""
        b, innermost_first = self.b, self.active[::-1]
        homes: dict[Value, Value] = {x.array: self.value(x.home) for x in innermost_first}
        operands = [homes.get(x) or self.value(x) for x in op.operands]
        stale = {x.array: x for x in self.active if x.is_visible or x.array in op.operands}
        if op.kind is ops.PUBLISH or not stale or (op.kind is ops.CHECK and b.decide(operands[0]) == TRUE):
            return self.copy(op, operands)

        def restore() -> None:
            for array in stale:
                self.copy_serially(self.value(array), homes[array])

        def fail() -> None:
            restore()
            b.check(FALSE, *operands[1:], **op.attrs)

        if op.kind is ops.RETURN:
            restore()
            return self.copy(op, operands)
        b.branch(operands[0], lambda: (), fail)
        b.assume(operands[0])
        return []

    def copy_serially(self, old: Value, new: Value) -> None:
        """It runs at most once in a call, so it is built to compile quickly."""
        self.copy_box(old, new, {})
        for op in self.b.region.ops[-1].walk():
            if op.kind is ops.FORALL:
                op.kind, op.attrs = ops.FOR, {"checked": True}
