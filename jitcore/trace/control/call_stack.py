"""Lowers a `recursive` op to a loop over a stack on the heap, so that no pass or back end needs to know of calls.

The body is cut into blocks: at each call, and where the branches and loops around a call join. The loop runs
whichever block its label names. A value that one block defines and another uses lives in the call's frame.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import origins, sources
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64, SCALAR_TYPES, ArrayType, ScalarType
from jitcore.ir.values import EXTENT, ONE, ZERO, Value, Var, const, dense
from jitcore.trace.core.signals import Unsupported

_FIRST_FRAMES = 32
_SHORT_TAIL = 4  # ops after a branch that are copied into its arms, which saves a jump
_ENTRY, _DONE = ZERO, const(-1)

State = Sequence[Value]  # the label of the next block, and the position of its frame
Onward = Callable[[list[Value]], State]  # builds what happens to the values that a region yields


def lower(b: Builder, op: Op) -> list[Value]:
    """Build what the op does, and return its results."""
    machine = _StackMachine(b, op)
    machine.lay_out_frame()
    return machine.build()


def _defined_in(op: Op) -> set[Var]:
    return {variable for inner in op.walk() for variable in inner.definitions()}


class _StackMachine(Rewriter):
    """There is a stack for each scalar type. An array takes two integers, and is pinned to the first."""

    def __init__(self, b: Builder, op: Op) -> None:
        super().__init__(b)
        self.op = op
        self.local = _defined_in(op)
        self.return_label = Var(I64)
        self.slots: dict[Var, int] = {}
        self.widths = Counter[ScalarType]()
        self.stacks: dict[ScalarType, Value] = {}
        self.top: Value = ZERO
        self.labels = itertools.count()
        calls = [inner for inner in op.walk() if self._refers_to_it(inner, ops.RECURSE)]
        self.calls: dict[Op, Value] = dict.fromkeys(calls, _DONE)  # each with its return label
        self.pending: list[tuple[Value, Callable[[], State]]] = []  # blocks to build, the earliest last

    def _refers_to_it(self, op: Op, kind: ops.OpKind) -> bool:
        return op.kind is kind and op.attrs["function"] == self.op.attrs["function"]

    # The loop

    def lay_out_frame(self) -> None:
        """Build the blocks once, only to see which values need a slot."""
        with self.b.inside(Region()):
            self.stacks = {type: self.b.alloc(dense(type, [ONE])) for type in SCALAR_TYPES.values()}
            self._enter(self.op, ZERO, _DONE)
            self._step(Var(I64), Var(I64))
            self._results(self.op.results, ZERO)

    def build(self) -> list[Value]:
        b, self.mapping = self.b, {}
        self.stacks = self._allocate(ONE)
        self._enter(self.op, ZERO, _DONE)
        loop = b.create(ops.LOOP, [_ENTRY, ZERO, ONE, *self.stacks.values()])
        loop.regions = [Region(self._carried(loop))]
        b.fill(loop, loop.body, self._grow_and_run)
        loop.results = self._carried(loop)
        self.stacks, self.mapping = dict(zip(self.widths, b.append(loop).results[3:], strict=True)), {}
        return self._results(self.op.results, ZERO)

    def _carried(self, loop: Op) -> list[Var]:
        label, top, capacity = Var(I64, loop), Var(I64, loop), Var(I64, loop, EXTENT)
        return [label, top, capacity, *(Var(self._stack_type(type, capacity), loop) for type in self.widths)]

    def _stack_type(self, type: ScalarType, capacity: Value) -> ArrayType:
        return dense(type, [capacity * self.widths[type] + 1])  # the last element is for pinning the previous stack

    def _allocate(self, capacity: Value) -> dict[ScalarType, Value]:
        return {type: self.b.alloc(self._stack_type(type, capacity)) for type in self.widths}

    def _grow_and_run(self, label: Value, top: Value, full: Value, *old: Value) -> list[Value]:
        """Move to larger stacks, and run blocks until the first call returns or there is no room for another."""
        b, capacity = self.b, full * 2 + _FIRST_FRAMES
        self.stacks = self._allocate(capacity)
        for source, (type, target) in zip(old, self.stacks.items(), strict=True):
            b.serial(0, full * self.widths[type], lambda i, x=source, y=target: b.store(b.load(x, [i]), y, [i]))
            if type is I64 and any(isinstance(variable.type, ArrayType) for variable in self.slots):
                b.emit(ops.PIN, [source, target, capacity * self.widths[I64]], [I64, I64])

        def step(label: Value, top: Value) -> list[Value]:
            label, top = self._step(label, top)
            return [label, top, b.all([b.apply("not_equal", label, _DONE), b.apply("less", top + 1, capacity)])]

        loop = b.create(ops.LOOP, [label, top])
        b.fill(loop, b.add_region(loop, [I64, I64]), step)
        loop.results = [Var(I64, loop), Var(I64, loop)]
        label, top = b.append(loop).results
        return [label, top, capacity, *self.stacks.values(), b.apply("not_equal", label, _DONE)]

    def _step(self, label: Value, top: Value) -> State:
        """Test for each block in the order of the source, so that a jump forwards needs no further iteration."""
        body, self.labels = self.op.body, itertools.count()
        self._block(lambda: self._sequence(body.ops, body.yields, self._return))
        state: State = (label, top)
        while self.pending:
            (own, build), self.mapping, self.top = self.pending.pop(), {}, state[1]
            state = self.b.branch(self.b.apply("equal", state[0], own), build, functools.partial(list, state))
        return state

    # Blocks

    def _block(self, build: Callable[[], State]) -> Value:
        self.pending.append((label := const(next(self.labels)), build))
        return label

    def _sequence(self, sequence: Sequence[Op], yields: Sequence[Value], onward: Onward) -> State:
        for k, op in enumerate(sequence):
            if not self.calls.keys().isdisjoint(op.walk()):
                self.b.loc, rest = op.loc, sequence[k + 1 :]
                is_last = len(rest) <= _SHORT_TAIL and not any(x.regions or x in self.calls for x in rest)
                return self._around(op, functools.partial(self._sequence, rest, yields, onward), is_last=is_last)
            self._copy(op)
            self._spill(op.results)
        return onward(self._read(yields))

    def _around(self, op: Op, rest: Callable[[], State], *, is_last: bool) -> State:
        """An op that is a call or holds one, and all that follows it."""

        def resume() -> State:
            self._results(op.results, self.top + 1)
            self._spill(op.results)
            return rest()

        def in_place(values: list[Value]) -> State:
            self.bind(op.results, values)
            return rest()

        if op.kind is ops.RECURSE:
            self.calls[op] = self._block(resume)
            self._enter(op, self.top + 1, self.calls[op])
            return _ENTRY, self.top + 1
        if op.kind is ops.IF:
            after = in_place if is_last else self._jump_to(op.results, rest)
            arms = [functools.partial(self._sequence, arm.ops, arm.yields, after) for arm in op.regions]
            return self._branch(self._read(op.operands)[0], *arms)
        if not op.kind.is_sequential:
            raise Unsupported("a recursive call in the middle of an operation on arrays")
        return self._loop(op, self._jump_to(op.results, rest))

    def _loop(self, op: Op, after: Onward) -> State:
        def repeat_if(again: Value, counter: list[Value], carried: list[Value]) -> State:
            return self._branch(again, lambda: head(counter + carried), lambda: after(carried))

        def count_from(start: Value, carried: list[Value]) -> State:
            counter, stop = self._read([start, op.operands[1]])
            return repeat_if(self.b.apply("less", counter, stop), [counter], carried)

        def latch(values: list[Value]) -> State:
            if op.kind is ops.FOR:
                return count_from(op.body.args[0] + 1, values)
            return repeat_if(values[-1], [], values[:-1])

        head = self._jump_to(op.body.args, lambda: self._sequence(op.body.ops, op.body.yields, latch))
        if op.kind is ops.FOR:
            return count_from(op.operands[0], self._read(op.operands[2:]))
        return head(self._read(op.operands))

    def _branch(self, condition: Value, *arms: Callable[[], State]) -> State:
        op, known = self.b.create(ops.IF, [condition]), self.mapping
        for arm in arms:
            self.mapping = dict(known)
            self.b.fill(op, self.b.add_region(op), arm)
        op.results = [Var(I64, op), Var(I64, op)]
        return self.b.append(op).results

    def _jump_to(self, parameters: Sequence[Var], build: Callable[[], State]) -> Onward:
        label = self._block(build)

        def jump(values: list[Value]) -> State:
            self._store(parameters, values, self.top)
            return label, self.top

        return jump

    def _enter(self, call: Op, frame: Value, return_label: Value) -> None:
        arguments = call.operands if call is self.op else self._read(call.operands)
        self._store([self.return_label, *self.op.body.args], [return_label, *arguments], frame)

    def _return(self, values: list[Value]) -> State:
        self._store(self.op.results, values, self.top)
        return self._load(self.return_label, self.return_label, self.top), self.top - 1

    def _results(self, results: Sequence[Var], frame: Value) -> list[Value]:
        """Load the results that a finished call has left in its frame."""
        for result, slot in zip(results, self.op.results, strict=True):
            self.mapping[result] = self._load(result, slot, frame)
        return self.values(results)

    # Deoptimisation

    def visit(self, op: Op) -> Sequence[Value]:
        if not self._refers_to_it(op, ops.CALLERS):
            return self.copy(op)
        if not all(call.regions for call in self.calls):
            what = "a value that may not fit compiled code, in a recursion that Python could not take over"
            raise Unsupported(what, "make each recursive call outside comprehensions, or use NumPy's integers")
        b, known, top, operands = self.b, self.mapping, self.top, self.values(op.operands)

        def run_region(call: Op, frame: Value) -> None:
            self.mapping, self.top = {}, frame
            self._fetch(call.free_variables())
            self.inline(call.body, operands)

        def each(frame: Value) -> None:
            label = self._load(self.return_label, self.return_label, frame + 1)
            for call, own in self.calls.items():
                b.branch(b.apply("equal", label, own), functools.partial(run_region, call, frame))

        b.serial(0, top, each)
        self.mapping, self.top = known, top
        return []

    # Values

    def _copy(self, op: Op) -> None:
        self._fetch(op.free_variables())
        self.rewrite([op])

    def _read(self, values: Sequence[Value]) -> list[Value]:
        self._fetch(variable for value in values for variable in value.variables())
        return self.values(values)

    def _fetch(self, variables: Iterable[Var]) -> None:
        """Bring into this block what another one has defined. A view is taken again, so its base stays known."""
        for variable in variables:
            if variable in self.local and variable not in self.mapping:
                if variable.owner is not None and variable.owner.kind.alias is ops.Alias.VIEW:
                    self._copy(variable.owner)
                else:
                    self._fetch(variable.type.variables)
                    self.mapping[variable] = self._load(variable, variable, self.top)

    def _spill(self, variables: Iterable[Var]) -> None:
        kept = [variable for variable in variables if variable in self.slots]
        self._store(kept, self.values(kept), self.top)

    def _place(self, variable: Var, frame: Value) -> tuple[Value, Value]:
        """The stack and the index of a variable's slot."""
        if not isinstance(variable.type, ScalarType | ArrayType):
            raise Unsupported("a Python object that passes through a recursive call", "pass numbers or arrays")
        type, width = (variable.type, 1) if isinstance(variable.type, ScalarType) else (I64, 2)
        if variable not in self.slots:
            self.slots[variable] = self.widths[type]
            self.widths[type] += width
        return self.stacks[type], frame * self.widths[type] + self.slots[variable]

    def _store(self, variables: Sequence[Var], values: Sequence[Value], frame: Value) -> None:
        for variable, value in zip(variables, values, strict=True):
            stack, index = self._place(variable, frame)
            is_array = isinstance(value.type, ArrayType)
            words = self.b.emit(ops.PIN, [value, stack, index], [I64, I64]).results if is_array else [value]
            for k, word in enumerate(words):
                self.b.store(word, stack, [index + k])

    def _is_own_array(self, array: Value) -> bool:
        """Whether the program allocated the array, so that the caller cannot see a write to it."""

        def is_allocated(op: Op | None) -> bool:
            return op is not None and (op.kind.alias_of(op) in (ops.Alias.FRESH, ops.Alias.OWN) or op.kind.is_undefined)

        return all(self._sources(x) or is_allocated(x.owner) for x in origins([array], self._sources))

    def _sources(self, buffer: Var) -> list[Value]:
        """The values that flow into the buffer, through calls and returns as well as through branches and loops."""
        root, op = self.op, buffer.owner
        if buffer in root.body.args:
            return [call.operands[root.body.args.index(buffer)] for call in (root, *self.calls)]
        if op is not None and (op is root or op in self.calls):
            return [root.body.yields[op.results.index(buffer)]]
        is_complete = (
            op is not None and op.kind.alias is ops.Alias.FLOW and op.body.yields
        )  # and not still being traced
        return sources(buffer) if is_complete else []

    def _load(self, variable: Var, slot: Var, frame: Value) -> Value:
        b, (stack, index) = self.b, self._place(slot, frame)
        word = b.load(stack, [index])
        if isinstance(variable.type, ArrayType):
            words, attrs = [word, b.load(stack, [index + 1])], {"own": True} if self._is_own_array(variable) else {}
            return b.emit(ops.UNPIN, [*words, stack], [variable.type.map(self.value)], **attrs).result
        assert isinstance(word, Var)
        word.declared = interval(variable) if variable.type is I64 else None
        return word
