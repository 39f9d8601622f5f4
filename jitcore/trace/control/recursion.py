"""Recursion on run-time values: one trace of the function's body serves all its calls.

As with a loop, the body is traced on ever more general types until they hold for every call. The slots that it assigns,
such as a `nonlocal` counter or the contents of a list, are passed to each call and returned from it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.values import Value
from jitcore.trace.control import call_stack, flow, join_types
from jitcore.trace.control.join_types import NOTHING, Fixed, JoinType, Make, NodeJoin, UnionJoin, join, maker
from jitcore.trace.core.context import current
from jitcore.trace.core.signals import Unreachable, Unsupported
from jitcore.trace.core.slots import Container, Slot, now
from jitcore.trace.core.values import DEAD, Traced

_MAX_PARTS = 48  # of the type of one argument or result. A recursive type, such as a tree's, never stops growing.


@dataclass
class _Signature:
    parameters: list[JoinType]
    result: JoinType
    state: dict[Slot, JoinType]


class Recursion:
    """One attempt at tracing the body. It assumes `signature`, and notes in `wider` what it would have needed."""

    def __init__(self, signature: _Signature) -> None:
        self.signature = signature
        self.wider = replace(signature, parameters=list(signature.parameters), state=dict(signature.state))
        self.number, self.mark = now(), current().journal.mark()

    def call(self, arguments: Sequence[Traced], regions: Callable[[Op], None]) -> Traced:
        """A call from within the body. `regions` may give the op one, for a `callers` op to run."""
        trace, signature, met = current(), self.signature, set[int]()
        passed = [_shared(self._type_of(x, met)) for x in arguments]
        self.wider.parameters = list(map(join, self.wider.parameters, passed))
        self._widen_state(lambda value: _shared(self._type_of(value, met)))
        op = trace.b.create(ops.RECURSE, self._leaves(signature.parameters, arguments), function=self.number)
        regions(op)
        trace.b.append(op)
        return self.returned(maker(op, op.results))

    def leave(self, result: Traced) -> list[Value]:
        """The end of the body. Gives what it yields."""
        met = set[int]()
        self.wider.result = join(self.wider.result, self._type_of(result, met))
        self._widen_state(lambda value: self._type_of(value, met))
        return self._leaves([self.signature.result], [result])

    def rebuild(self, types: Iterable[JoinType], make: Make) -> list[Traced]:
        """Values of these types from the first leaves, and the state from the rest."""
        values = [joined.rebuild(make) for joined in types]
        for slot, joined in self.signature.state.items():
            current().journal.set(slot, joined.rebuild(make))
        return values

    def returned(self, make: Make) -> Traced:
        (result,) = self.rebuild([self.signature.result], make)
        if result is DEAD:  # no path has been seen to return
            raise Unreachable
        return result

    def _type_of(self, value: Traced, met: set[int]) -> JoinType:
        return join_types.join_type_of(value, self.mark.time, met)

    def _widen_state(self, type_of: Callable[[Traced], JoinType]) -> None:
        for slot, first in current().journal.changed_since(self.mark).items():
            if (joined := join(self.wider.state.get(slot, Fixed(first)), type_of(slot.value))) != Fixed(first):
                self.wider.state[slot] = joined

    def _leaves(self, types: Sequence[JoinType], values: Sequence[Traced]) -> list[Value]:
        """An attempt whose types do not hold is thrown away, so it needs none."""
        state = self.signature.state
        holds = self.wider == self.signature
        return flow.flatten([*types, *state.values()], [*values, *(slot.value for slot in state)]) if holds else []


def call(arguments: Sequence[Traced], body: Callable[[Recursion, list[Traced]], Traced]) -> Traced:
    """The first call of a recursive function."""
    trace, signature = current(), _Signature([Fixed(x) for x in arguments], NOTHING, {})
    for _ in range(flow.MAX_ATTEMPTS):
        recursion = Recursion(signature)
        op = trace.b.create(ops.RECURSIVE, function=recursion.number)
        region = trace.b.add_region(op)
        try:
            with flow.statements_in(region), flow.repeating():
                parameters = recursion.rebuild(signature.parameters, maker(op, region.args))
                try:
                    region.yields = recursion.leave(body(recursion, parameters))
                except Unreachable:
                    types = [signature.result, *signature.state.values()]
                    region.yields = flow.flatten(types, [DEAD] * len(types))
        finally:
            trace.journal.rollback(recursion.mark)
        if recursion.wider == signature:
            break
        signature = recursion.wider
        if any(_parts(joined) > _MAX_PARTS for joined in (*signature.parameters, signature.result)):
            raise _never_settles()
    else:
        raise _never_settles()
    state = signature.state
    op.operands = flow.flatten([*signature.parameters, *state.values()], [*arguments, *(slot.value for slot in state)])
    for joined in (signature.result, *state.values()):
        joined.rebuild(maker(op, op.results))
    results = iter(call_stack.lower(trace.b, op))
    return recursion.returned(lambda type, declared: next(results))


def _never_settles() -> Unsupported:
    return Unsupported("recursion on values whose types keep changing", "pass numbers, arrays or lists of them")


def _shared(joined: JoinType) -> JoinType:
    """The type in which to pass a value. A container goes by reference, since the caller keeps its names for it."""
    if isinstance(joined, UnionJoin):
        return functools.reduce(join, map(_shared, joined.options))
    if not isinstance(joined, NodeJoin):
        return joined
    if issubclass(joined.label[0], Container):
        return join_types.reference_type(joined)
    return replace(joined, children=tuple(map(_shared, joined.children)))


def _parts(joined: JoinType) -> int:
    inner = joined.options if isinstance(joined, UnionJoin) else joined.children if isinstance(joined, NodeJoin) else ()
    return 1 + sum(map(_parts, inner))
