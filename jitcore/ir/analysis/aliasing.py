"""Which arrays may share memory.

Facts are pairwise, and proved by induction over loops: two buffers that a loop swaps are distinct in every
iteration, although each variable holds both over time.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from jitcore.ir.graph import Function, Op, Region, walk
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value, Var


class Alias(enum.Enum):
    """What memory an op's array results may share."""

    FRESH = "none that existed before"
    VIEW = "that of its first operand"
    OPERANDS = "that of any operand"
    FLOW = "that of the values which its regions yield"
    OWN = "any but a parameter's"
    ANY = "any"


_VIEW = Alias.VIEW  # looking up a member of an enum takes longer than the rest of `buffer_of`


class Access(NamedTuple):
    """A read or write of one element, or of the whole array where `at` is None."""

    array: Value
    at: Sequence[Value] | None
    writes: bool


def buffer_of(value: Value) -> Var:
    """The array that `value` is a view of, or `value` itself."""
    array: Var = value  # type: ignore[assignment]  # only variables are arrays
    while (op := array.owner) is not None and op.kind.alias is _VIEW:
        array = op.operands[0]  # type: ignore[assignment]
    return array


def accesses_in(sequence: Iterable[Op]) -> Iterator[Access]:
    for op in walk(sequence):
        if op.kind.effects:
            yield from op.kind.accesses(op)


class Aliases:
    """Answers for one function. It relies on arrays being younger than those that dominate them, as verified."""

    def __init__(self, function: Function) -> None:
        params = function.body.args
        self._function = function
        self._overlaps = {frozenset((params[i], params[j])) for i, j in function.attrs.get("overlaps", ())}
        self._answers: dict[tuple[Var, Var], bool] = {}
        self._separate = set(params).difference(*self._overlaps)  # buffers, no two of which share memory

    def may_alias(self, a: Value, b: Value) -> bool:
        if a in self._separate and b in self._separate:
            return a is b
        pair = buffer_of(a), buffer_of(b)
        if pair not in self._answers:
            self._separate.update(filter(_is_allocated, pair))
            self._answers[pair] = self._search(*pair)
        return self._answers[pair]

    def may_any_alias(self, first: Collection[Var], second: Set[Var]) -> bool:
        if self._separate.issuperset(first) and self._separate.issuperset(second):
            return not second.isdisjoint(first)
        return any(self.may_alias(a, b) for a in first for b in second)

    def aliasing(self, buffers: Collection[Var], others: Set[Var]) -> set[Var]:
        """Those of the buffers that may share memory with one of the others."""
        self._separate.update(filter(_is_allocated, others))
        if self._separate.issuperset(others):
            doubtful = set(buffers) - self._separate
            return {x for x in others if x in buffers} | {x for x in doubtful if self.may_any_alias((x,), others)}
        return {x for x in buffers if self.may_any_alias((x,), others)}

    def is_visible(self, array: Value) -> bool:
        """Whether the caller could see a write to the array."""
        return self.may_any_alias([buffer_of(array)], self._shared)

    def has_visible_effect(self, op: Op) -> bool:
        """Whether the caller could tell that the op itself ran, from a side effect or a write."""
        return op.kind.is_observable(op) or any(map(self.is_visible, op.kind.written(op)))

    @functools.cached_property
    def _shared(self) -> set[Var]:
        """The parameters, and the arrays that are handed to the caller while the function goes on."""
        body = self._function.body
        handed = _handed_over(body)
        for op in body.walk() if handed else ():
            if op.kind.carried(op) and _handed_over(op.body):
                handed += op.kind.carried(op)  # any of them may hold what an earlier iteration handed over
        return {buffer_of(value) for value in (*body.args, *handed) if isinstance(value.type, ArrayType)}

    def _search(self, a: Var, b: Var) -> bool:
        """Look for a way that both could be one buffer. A pair that comes round again is the induction hypothesis."""
        pending: list[tuple[Value, Value]] = [(a, b)]
        seen = set()
        while pending:
            old, new = sorted(map(buffer_of, pending.pop()), key=lambda variable: variable.id)
            if (old, new) in seen:
                continue
            seen.add((old, new))
            op = new.owner
            if old.owner is not None and old.owner.kind.is_undefined:
                continue
            if old is new or (op is None and frozenset((old, new)) in self._overlaps):
                return True
            if op is None:
                continue
            alias = op.kind.alias_of(op)
            if alias is Alias.OWN and old.owner is None:
                continue
            if alias in (Alias.ANY, Alias.OWN) or (alias is Alias.OPERANDS and old.owner is op):
                return True
            if alias is Alias.OPERANDS:
                pending += [(old, x) for x in op.operands if isinstance(x.type, ArrayType)]
            elif alias is Alias.FLOW:
                if old.owner is op:
                    pending += zip(sources(old), sources(new), strict=True)
                else:
                    pending += [(old, source) for source in sources(new)]
        return False


def _is_allocated(buffer: Var) -> bool:
    op = buffer.owner
    return op is not None and op.kind.alias_of(op) is Alias.FRESH and not op.kind.is_undefined


def _handed_over(region: Region) -> list[Value]:
    handovers = (op for op in region.walk() if op.kind.is_observable(op))
    return [x for op in handovers for x in op.operands if isinstance(x.type, ArrayType)]


def sources(variable: Var) -> list[Value]:
    """The values that flow into a result or a carried argument of a branch or loop."""
    op = variable.owner
    assert op is not None and op.kind.alias is Alias.FLOW
    return op.kind.sources(op, (op.results if variable in op.results else op.kind.carried(op)).index(variable))


def _underlying(buffer: Var) -> list[Value]:
    """The arrays whose memory the buffer may be, one step back."""
    if (op := buffer.owner) is None or (alias := op.kind.alias_of(op)) is Alias.FRESH:
        return []
    return sources(buffer) if alias is Alias.FLOW else [x for x in op.operands if isinstance(x.type, ArrayType)]


def origins(arrays: Iterable[Value], back: Callable[[Var], Iterable[Value]] = _underlying) -> Iterator[Var]:
    """The buffers of these arrays, and all that `back` leads to from those, once each.

    `back` is asked about a buffer only after it has been yielded, so a caller that stops early spares it the rest.
    """
    pending, seen = list(arrays), set[Var]()
    while pending:
        if (buffer := buffer_of(pending.pop())) not in seen:
            seen.add(buffer)
            yield buffer
            pending += back(buffer)
