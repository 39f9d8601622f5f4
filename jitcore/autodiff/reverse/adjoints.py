"""The adjoint of a buffer, while it is being summed."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from jitcore.autodiff import buffers, statements
from jitcore.ir.builder import Builder
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value, const


class Adjoint:
    """The sum of `terms`, which are whole arrays that never change and so can fuse, and of `memory`.

    Memory is taken only for updates to a part of the array, and to accumulate across a loop or a branch.
    """

    def __init__(self, b: Builder, type: ArrayType) -> None:
        self.b, self.type = b, buffers.packed(type)
        self.terms: list[Value] = []
        self.memory: Value | None = None

    def _sum(self, parts: Sequence[Value], at: Sequence[Value]) -> Value:
        items = [self.b.load(part, at) for part in parts] or [const(0, self.type.element)]
        return functools.reduce(functools.partial(self.b.apply, "add"), items)

    def total(self) -> Value:
        """The finished adjoint, as an array of `type` that must not be written to."""
        parts = self.terms if self.memory is None else [self.memory, *self.terms]
        if len(parts) == 1 and parts[0].type == self.type:
            return parts[0]
        return self.b.map(self.type, lambda *at: self._sum(parts, at))

    def in_memory(self) -> Value:
        """The adjoint so far, to be updated in place. It is the same array each time."""
        terms, self.terms = self.terms, []
        if self.memory is None:
            self.memory = self.b.map(self.type, lambda *at: self._sum(terms, at))
        elif terms:
            parts = [self.memory, *terms]
            statements.fill(self.b, self.memory, lambda *at: self._sum(parts, at))
        return self.memory

    def add_at(self, index: Sequence[Value], value: Value) -> None:
        memory = self.in_memory()
        self.b.store(self.b.apply("add", self.b.load(memory, index), value), memory, index)

    def take(self, index: Sequence[Value]) -> Value:
        """The adjoint of an element that was overwritten. What it held before had no effect from there on."""
        memory = self.in_memory()
        value = self.b.load(memory, index)
        self.b.store(const(0, self.type.element), memory, index)
        return value
