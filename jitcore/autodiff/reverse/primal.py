"""Builds the user's own computation: once to run it, and again wherever the derivative needs its values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from jitcore.autodiff import buffers
from jitcore.autodiff.custom import CUSTOM, without_rule
from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value

Hook = Callable[[], None]


class Primal(Rewriter):
    """A buffer may be bound again at any time, to an array with the contents that it had earlier."""

    def __init__(self, b: Builder) -> None:
        super().__init__(b)
        self.replaying = False
        self.hooks: list[tuple[Op | Region, Hook]] = []  # each is called just before that op or region
        self.known: dict[Op, Callable[[], Sequence[Value]]] = {}  # results that are loaded, not computed again

    def value(self, value: Value) -> Value:
        """Views are built where they are used, so that they follow their buffer."""
        view = producer(value, ops.VIEW)
        return self.copy(view)[0] if view else super().value(value)

    def values(self, values: Iterable[Value]) -> list[Value]:
        return [self.value(value) for value in values]

    def inline(self, region: Region, args: Iterable[Value] = ()) -> list[Value]:
        self.bind(region.args, args)
        self._call_hooks(region)
        self.rewrite(region.ops)
        return self.values(region.yields)

    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.VIEW:
            return op.results
        if op in self.known:
            return self.known[op]()
        if op.kind is ops.CHECK and self.replaying:
            self.b.assume(self.value(op.operands[0]))
            return []
        if buffers.only_reports(op) and self.replaying:
            return []
        if "auxiliary" in op.attrs:
            return without_rule(self, op)
        self._call_hooks(op)
        with self.for_the_first_time() if op.kind is CUSTOM else nullcontext():
            return self.copy(op)

    @contextmanager
    def for_the_first_time(self) -> Iterator[None]:
        """Around a pullback, whose checks did not run on the way forward."""
        outer, self.replaying = self.replaying, False
        yield
        self.replaying = outer

    def _call_hooks(self, place: Op | Region) -> None:
        for where, hook in self.hooks:
            if where is place:
                hook()
