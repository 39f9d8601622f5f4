"""One persistent launch, which runs many iterations of a loop, and how the host takes over from it.

The device cannot allocate, or count references. So the host makes a few buffers for each `alloc` beforehand, and an
array that is passed on, to the next iteration or to the host, travels as the number of its buffer.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops import gpu
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import BOOL, C128, I64, ArrayType, ScalarType
from jitcore.ir.values import ONE, TRUE, ZERO, Const, Value, Var, const, dense, product
from jitcore.passes.analysis.loops import counter, defined_in
from jitcore.passes.gpu.persistence._planning import Exit, Plan
from jitcore.passes.gpu.placement._slices import Slicer

Arm = Callable[[], Sequence[Value]]
_NONE = const(-1)  # the number of no buffer, no exit and no `publish`
_OUTGROWN = const(-2)  # the exit before an iteration whose arrays would not fit their buffers


def either(r: Rewriter, condition: Value, yes: Arm, no: Arm, models: Sequence[Var]) -> Sequence[Value]:
    """An `if` whose results are like `models`, and so may be arrays."""
    if isinstance(condition := r.b.decide(condition), Const):
        return (yes if condition.value else no)()
    return r.fork().if_else(condition, (yes, no), models)


def _is_array(value: Value) -> bool:
    return isinstance(value.type, ArrayType)


def _word(variable: Var) -> ScalarType:
    """The type that a value travels as."""
    return I64 if _is_array(variable) else variable.scalar


class _Buffers:
    """All that the loop's arrays may be, by number."""

    def __init__(self, host: Rewriter, plan: Plan) -> None:
        self.host, self.plan, b = host, plan, host.b
        self.arrays: list[Value] = []
        self.numbers: dict[Var, range] = {}
        self.extents = {array: plan.extents(plan.from_start(host), array) for array in plan.capacities}
        loops = [op for op in plan.loop.walk() if op.kind.is_sequential]
        published = [x for op in plan.publishes for x in plan.needs([Region(ops=[op])])[0]]
        # For each allocation, the carried and the published arrays that may be an earlier result of it.
        self.holders: dict[Var, list[list[Var]]] = {}
        for array in plan.capacities:
            carried = [x for op in loops if array in defined_in(op) for x in op.kind.carried(op)]
            holders = [[x for x in each if _is_array(x) and array in plan.origins(x)] for each in (carried, published)]
            type = dense(array.array.element, [product(self.extents[array])])
            self.holders[array] = holders
            self._add(array, [b.alloc(type) for _ in range(sum(map(len, holders)) + 1)])

    def _add(self, origin: Var, arrays: Sequence[Value]) -> None:
        self.numbers[origin] = range(len(self.arrays), len(self.arrays) + len(arrays))
        self.arrays += arrays

    def numbers_of(self, origin: Var) -> range:
        if origin not in self.numbers:
            self._add(origin, [self.host.value(origin)])
        return self.numbers[origin]

    def look_up(self, r: Rewriter, variable: Var, number: Value) -> Value:
        """The array that `variable` is, from the number of its buffer."""
        b, type = r.b, variable.array.map(r.value)

        def among(first: int, *rest: int) -> Sequence[Value]:
            if rest:
                is_it = b.apply("equal", number, first)
                return either(r, is_it, lambda: among(first), lambda: among(*rest), [variable])
            array = self.arrays[first]
            return [array] if array.type == type else b.emit(ops.REINTERPRET, [array], [type]).results

        return among(*(k for origin in self.plan.origins(variable) for k in self.numbers_of(origin)))[0]

    def decode(self, r: Rewriter, variables: Sequence[Var], words: Sequence[Value]) -> None:
        """Bind the variables to what the words stand for. Numbers come first, since the arrays' types name them."""
        r.mapping |= {x: word for x, word in zip(variables, words, strict=True) if not _is_array(x)}
        r.mapping |= {x: self.look_up(r, x, word) for x, word in zip(variables, words, strict=True) if _is_array(x)}


class _Notes:
    """A slot of the mailbox, in which the device leaves numbers of any type for the host."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self.slot = b.emit(ops.ALLOC, (), [dense(C128, [const(gpu.SLOT_ITEMS)])], stack=True, mailbox=0).result

    def _table(self, type: ScalarType) -> Value:
        step = const(C128.dtype.itemsize // type.dtype.itemsize)
        return self.b.emit(ops.REINTERPRET, [self.slot], [ArrayType(type, self.slot.array.shape, (step,), (0,))]).result

    def write(self, words: Iterable[Value]) -> None:
        for position, word in enumerate(words):
            self.b.store(word, self._table(word.scalar), [position])

    def read(self, position: int, variables: Iterable[Var]) -> list[Value]:
        words: list[Value] = []
        for k, variable in enumerate(variables, position):
            word = self.b.load(self._table(_word(variable)), [k])
            assert isinstance(word, Var)
            word.declared = interval(variable) if variable.type is I64 else None
            words.append(word)
        return words


class Round:
    """`host` stands at the start of an iteration, from which the device runs at most `count`.

    Its notes are the number of its exit, then what was last published, and then what the exit needs.
    """

    def __init__(self, host: Rewriter, plan: Plan, count: Value, outcome: Sequence[Var]) -> None:
        self.host, self.b, self.plan, self.count, self.outcome = host, host.b, plan, count, outcome
        self.buffers = _Buffers(host, plan)
        self.forecasts = self._forecast()
        position = Region(yields=plan.loop.body.args[: plan.loop.kind is ops.FOR])
        self.exits = {op: plan.needs([*exit.host_code(), position]) for op, exit in plan.exits.items()}
        self.published = {op: plan.needs([Region(ops=[op])]) for op in plan.publishes}
        self.last = {op.attrs["slot"]: Var(I64) for op in plan.publishes}  # which `publish` it was, for each slot
        self.header = [Var(I64), *self.last.values(), *(x for told, _ in self.published.values() for x in told)]
        self.notes = _Notes(self.b) if has_notes(plan) else None

    def run(self) -> Sequence[Value]:
        """Gives what the last iteration carries on. After that comes the next counter, or whether to run again."""
        b, plan = self.b, self.plan
        launch = b.create(gpu.PERSISTENT, [const(plan.blocks()), self.count * plan.steps], threads=plan.threads)
        b.fill(launch, b.add_region(launch), _OnDevice(self).iterate)
        b.append(launch)
        if self.notes is None:
            return self._finish()
        exit, *last = self.notes.read(0, self.header[: 1 + len(self.last)])
        position = 1 + len(last)
        for number, (op, (told, views)) in enumerate(self.published.items()):
            was_last = b.apply("equal", dict(zip(self.last, last, strict=True))[op.attrs["slot"]], number)
            b.branch(was_last, functools.partial(self._resume, position, told, views, Exit(Region(ops=[op]), ())))
            position += len(told)
        finish: Arm = self._finish
        if plan.unbounded:
            is_it = b.apply("equal", exit, _OUTGROWN)
            finish = functools.partial(either, self.host, is_it, self._start_again, finish, self.outcome)
        for number, (op, (told, views)) in enumerate(self.exits.items()):
            is_it = b.apply("equal", exit, number)
            resume = functools.partial(self._resume, position, told, views, plan.exits[op])
            if plan.exits[op].path:
                finish = functools.partial(either, self.host, is_it, resume, finish, self.outcome)
            else:
                b.branch(is_it, resume)
        return finish()

    def _finish(self) -> Sequence[Value]:
        loop, carried, r = self.plan.loop, self.plan.carried, self.host.fork()
        words = self.notes.read(len(self.header), self.outcome[: len(loop.body.yields)]) if self.notes else []
        self.buffers.decode(r, carried, words[: len(carried)])
        return [*r.values(carried), r.value(counter(loop)) + self.count if loop.kind is ops.FOR else words[-1]]

    def _start_again(self) -> Sequence[Value]:
        assert self.notes is not None
        loop, r = self.plan.loop, self.host.fork()
        self.buffers.decode(r, loop.body.args, self.notes.read(len(self.header), loop.body.args))
        return [*r.values(self.plan.carried), r.value(counter(loop)) if loop.kind is ops.FOR else TRUE]

    def _resume(self, position: int, told: Sequence[Var], views: Sequence[Op], exit: Exit) -> Sequence[Value]:
        assert self.notes is not None
        loop, r = self.plan.loop, self.host.fork()
        self.buffers.decode(r, told, self.notes.read(position, told))
        r.rewrite(views)
        values: list[Value] = []
        for region in exit.host_code():
            values = r.inline(region, values)
        if not exit.path:
            return []
        return [*values, r.value(counter(loop)) + 1] if loop.kind is ops.FOR else values

    def _forecast(self) -> dict[Var, Value]:
        """A table of each number that must have the C library's bits, with an element for each iteration."""
        b, plan, host = self.b, self.plan, self.host
        tables: dict[Var, Value] = {x: b.alloc(dense(x.scalar, [self.count])) for x in plan.forecasts}

        def iteration(k: Value, *carried: Value) -> list[Value]:
            def leaf(slicer: Slicer, variable: Var) -> Value | None:
                if variable in plan.recurrences:
                    return carried[plan.recurrences.index(variable)]
                return host.value(variable) + k if (value := plan.onward(variable)) is None else slicer.value(value)

            values = Slicer(host, plan.inside, leaf).values([*tables, *map(plan.following, plan.recurrences)])
            assert values is not None
            for value, table in zip(values, tables.values(), strict=False):
                b.store(value, table, [k])
            return values[len(tables) :]

        if tables:
            b.serial(0, self.count, iteration, host.values(plan.recurrences))
        return tables


def has_notes(plan: Plan) -> bool:
    """Whether the host must wait for the device, to go on."""
    return bool(plan.loop.body.yields or plan.exits or plan.publishes or plan.unbounded)


class _OnDevice(Rewriter):
    """Builds the region of the persistent launch."""

    def __init__(self, round: Round) -> None:
        super().__init__(round.b, round.host.mapping)
        self.round, self.plan, self.buffers = round, round.plan, round.buffers
        self.numbers: dict[Var, Value] = {}  # of the buffers of the arrays that are defined inside the loop
        self.cells: dict[tuple[Op | None, Var], Value] = {}  # each thread's own record of what has been published
        self.elapsed: Value = ZERO  # iterations

    def iterate(self) -> None:
        b, round, loop = self.b, self.round, self.plan.loop
        noted = [(op, x) for op, (told, _) in round.published.items() for x in told]
        for op, x in [*((None, x) for x in round.last.values()), *noted]:
            cell = self.cells[op, x] = b.emit(ops.ALLOC, (), [dense(_word(x), [ONE])], stack=True).result
            b.store(_NONE if _word(x) is I64 else const(0, _word(x)), cell, [0])
        initial = [const(self.buffers.numbers_of(x)[0]) if _is_array(x) else self.value(x) for x in self.plan.carried]
        first = self.value(counter(loop)) if loop.kind is ops.FOR else ZERO
        # A `loop` carries how many iterations it has made, and its own decision to run again.
        extra = [] if loop.kind is ops.FOR else [ZERO, TRUE]
        new = b.create(loop.kind, [first, first + round.count, *initial] if loop.kind is ops.FOR else initial + extra)

        def iteration(*words: Value) -> list[Value]:
            self.elapsed = words[-2] if extra else words[0] - first
            self.decode(loop.body.args, words[: len(loop.body.args)])
            self.leave_unless(self.arrays_fit(), _OUTGROWN, loop.body.args)
            self.rewrite(loop.body.ops)
            yields = self.encode(loop.body.yields)
            if not extra:
                return yields
            more = b.all([yields[-1], b.apply("less", self.elapsed + 1, round.count)])
            return [*yields[:-1], self.elapsed + 1, yields[-1], more]

        counts = [Var(I64, declared=(0, interval(round.count)[1])), Var(BOOL)][: len(extra)]
        new.regions.append(Region(self.words_for([*loop.body.args, *counts], new)))
        b.fill(new, new.body, iteration)
        new.results = self.words_for([*loop.results, *counts], new)
        results = b.append(new).results
        self.report(_NONE, results[: len(loop.results)] + results[len(loop.results) + 1 :])

    def report(self, exit: Value, words: Sequence[Value]) -> None:
        if self.round.notes is not None:
            self.round.notes.write([exit, *(self.b.load(cell, [0]) for cell in self.cells.values()), *words])

    @staticmethod
    def words_for(variables: Iterable[Var], owner: Op) -> list[Var]:
        return [Var(_word(x), owner, x.declared) for x in variables]

    def encode(self, values: Iterable[Value]) -> list[Value]:
        def number(array: Var) -> Value:
            return self.numbers[array] if array in self.plan.inside else const(self.buffers.numbers_of(array)[0])

        return [number(self.plan.base(x)) if _is_array(x) else self.value(x) for x in values]

    def decode(self, variables: Sequence[Var], words: Sequence[Value]) -> list[Value]:
        self.numbers |= {x: word for x, word in zip(variables, words, strict=True) if _is_array(x)}
        self.buffers.decode(self, variables, words)
        return self.values(variables)

    def enter(self, region: Region, words: Sequence[Value] = ()) -> list[Value]:
        self.decode(region.args, words)
        self.rewrite(region.ops)
        return self.encode(region.yields)

    def visit(self, op: Op) -> Sequence[Value]:
        b, plan = self.b, self.plan
        if op in plan.exits:
            condition = self.value(op.operands[0])
            if op.regions and plan.exits[op].cold is op.body:
                condition = b.apply("logical_not", condition)
            self.leave_unless(condition, const(list(plan.exits).index(op)), self.round.exits[op][0])
        if op in plan.taken:
            return self.decode(op.results, self.enter(plan.taken[op]))
        if op in plan.exits:
            return []
        if op.kind is ops.PUBLISH:
            told, slot = self.round.published[op][0], self.round.last[op.attrs["slot"]]
            b.store(const(plan.publishes.index(op)), self.cells[None, slot], [0])
            for x, word in zip(told, self.encode(told), strict=True):
                b.store(word, self.cells[op, x], [0])
            return []
        if op.kind is ops.COARSE_CLOCK:
            return [ZERO]  # long ago, so the host will look at once
        if op.results and op.results[0] in self.round.forecasts:
            return [b.load(self.round.forecasts[op.result], [self.elapsed])]
        if op.results and op.results[0] in plan.capacities:
            return self.decode(op.results, [self.free_buffer(op.result)])
        if op.kind.alias is ops.Alias.FLOW and any(map(_is_array, op.results)):
            return self.decode(op.results, self.flow(op))
        return self.copy(op)

    def flow(self, op: Op) -> list[Var]:
        new = self.b.create(op.kind, self.encode(op.operands), **op.attrs)
        for region in op.regions:
            new.regions.append(Region(self.words_for(region.args, new)))
            self.b.fill(new, new.regions[-1], lambda *words, region=region: self.enter(region, words))
        new.results = self.words_for(op.results, new)
        return self.b.append(new).results

    def leave_unless(self, condition: Value, exit: Value, told: Sequence[Var]) -> None:
        def leave() -> None:
            self.report(exit, self.encode(told))
            self.b.emit(gpu.LEAVE)

        self.b.branch(condition, lambda: (), leave)
        self.b.assume(condition)

    def arrays_fit(self) -> Value:
        b, slicer = self.b, self.plan.from_start(self)
        extents = [(slicer.value(x.array.shape[k]), self.buffers.extents[x][k]) for x, k in self.plan.unbounded]
        return b.all(b.apply("less_equal", extent or ZERO, room) for extent, room in extents)

    def free_buffer(self, array: Var) -> Value:
        """The first of an allocation's buffers that nothing holds."""
        b, (carried, published) = self.b, self.buffers.holders[array]
        held = self.encode(carried) + [b.load(cell, [0]) for (_, x), cell in self.cells.items() if x in published]
        *others, last = self.buffers.numbers[array]
        number: Value = const(last)
        for k in reversed(others):
            number = b.select(b.all(b.apply("not_equal", x, k) for x in held), k, number)
        return number
