"""`compute_at`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import buffer_of
from jitcore.ir.analysis.ranges import fits_int64, interval
from jitcore.ir.graph import Op
from jitcore.ir.location import fuse
from jitcore.ir.ops import Effects
from jitcore.ir.rewriter import Replacer, Rewriter
from jitcore.ir.values import ZERO, Value, Var, const, dense, product
from jitcore.passes.analysis.dependence import extremes, read_by, written_by
from jitcore.passes.analysis.loops import counter, defined_in, is_free_of, regions_of
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.schedule.names import kernels_in, name_of
from jitcore.passes.schedule.transform import Edit, Illegal, Scope, Transform

_MAX_FIXED = 1 << 16  # elements of scratch that is made large enough for any part, so that its size is fixed


class ComputeAt(Transform):
    """Each iteration of the loop first computes, in scratch, the part that it reads of another kernel's array.

    The other kernel and its array are then gone, and its loop `i` is here as `fused_exp.i`, say. Where the parts
    overlap, elements are computed more than once.
    """

    usage = "compute_at KERNEL LOOP"

    def __init__(self, scope: Scope, label: str, loop: Op) -> None:
        scope.require_exact_indices()
        self.kernel, self.loop = scope.kernel, loop
        self.producer, passed = _find_producer(scope, label)
        self.store = _only_store(self.producer, passed)
        self.array, usage = buffer_of(self.store.operands[1]), Usage(scope.function)
        self.loads = [op for op in usage.users[self.array] if op is not self.store]
        if not usage.only_elements(self.array) or any(op.kind is not ops.LOAD for op in self.loads):
            raise Illegal(f"the array of {label} is needed whole, or is written elsewhere too")
        if not set(self.loads) <= set(loop.body.walk()):
            raise Illegal(f"the array of {label} is also read outside {name_of(loop)}")
        later = passed[passed.index(self.producer) + 1 :]
        unknown = any(ops.effects_of(op) & Effects.OUTSIDE for op in later)
        if unknown or scope.aliases.may_any_alias(read_by([self.producer]), written_by(later)):
            raise Illegal(f"what {label} reads may be overwritten before then")
        self.axes = _axes(Scope(scope.function, self.producer, scope.aliases, scope.options), self.store)
        self.scratch: Value = self.array
        self.corner: list[Value] = []

    def rewrite(self) -> dict[Op, Edit]:
        self.kernel.loc = fuse([self.producer.loc, self.kernel.loc])
        for op in self.producer.walk():
            if "loop" in op.attrs:
                op.attrs["loop"] = f"{self.producer.attrs['label']}.{name_of(op)}"
        edits: dict[Op, Edit] = {op: functools.partial(self.load, op) for op in self.loads}
        return edits | {self.producer: lambda r: [], self.loop.body.ops[0]: self.produce_first(edits)}

    def produce_first(self, edits: dict[Op, Edit]) -> Edit:
        first = self.loop.body.ops[0]
        original = edits.get(first, lambda r: r.copy(first))

        def edit(r: Rewriter) -> Sequence[Value]:
            self.produce(r)
            return original(r)

        return edit

    def load(self, op: Op, r: Rewriter) -> Sequence[Value]:
        return [r.b.load(self.scratch, self.within(r.values(op.operands[1:])))]

    def within(self, index: Sequence[Value]) -> list[Value]:
        return [i - first for i, first in zip(index, self.corner, strict=True)]

    def produce(self, r: Rewriter) -> None:
        b, type = r.b, self.array.array
        spans = [self.span(r, axis) for axis in range(type.rank)]
        shape: list[Value] = [const(max(interval(end - first)[1], 1)) for first, end in spans]
        if interval(product(shape))[1] > _MAX_FIXED:
            extents = r.values(type.shape)
            spans = [(b.clamp(x, 0, n), b.clamp(y, 0, n)) for (x, y), n in zip(spans, extents, strict=True)]
            shape = [b.apply("maximum", end - first, 0) for first, end in spans]
        self.corner, self.scratch = [first for first, _ in spans], b.alloc(dense(type.element, shape, type.order))
        part = _Part(self, dict.fromkeys([self.store]) | {op: spans[axis] for axis, op in self.axes.items()})
        part.b, part.mapping = b, dict(r.mapping)
        part.rewrite(self.producer.body.ops)

    def span(self, r: Rewriter, axis: int) -> tuple[Value, Value]:
        """Where the indices that one iteration reads begin and end on an axis."""
        varying, ends = defined_in(self.loop) - {counter(self.loop)}, []
        for upper in (False, True):
            found = [extremes(op.operands[1 + axis], varying, upper=upper) for op in self.loads]
            bounds = r.values(bound for bounds in found for bound in bounds or ())
            if axis not in self.axes or None in found or not all(fits_int64(bound * 2 + 2) for bound in bounds):
                return ZERO, r.value(self.array.array.shape[axis])
            ends.append(functools.reduce(functools.partial(r.b.apply, "maximum" if upper else "minimum"), bounds))
        return ends[0], ends[1] + 1


class _Part(Replacer[tuple[Value, Value] | None]):
    """Copies the producer, with its loops cut to their spans and its store sent to scratch."""

    def __init__(self, step: ComputeAt, chosen: dict[Op, tuple[Value, Value] | None]) -> None:
        super().__init__(chosen)
        self.step = step

    def replace(self, op: Op, span: tuple[Value, Value] | None) -> Sequence[Value]:
        b, step = self.b, self.step
        if span is None:
            value, _, *index = self.values(op.operands)
            b.store(value, step.scratch, step.within(index))
            return []
        axis = next(axis for axis, loop in step.axes.items() if loop is op)
        offset, (start, stop) = self.value(step.store.operands[2 + axis] - counter(op)), self.values(op.operands)
        return self.copy(op, [b.apply("maximum", start, span[0] - offset), b.apply("minimum", stop, span[1] - offset)])


def _find_producer(scope: Scope, label: str) -> tuple[Op, list[Op]]:
    """The kernel, and all the ops of its block up to and including the consumer."""
    producer = next((op for op in kernels_in(scope.function.body) if op.attrs["label"] == label), None)
    if producer is None:
        raise Illegal(f"there is no kernel {label}")
    if label in scope.options.schedule:
        raise Illegal(f"{label} has steps of its own; give them here instead, to its loops such as {label}.i")
    block = next(region.ops for region in regions_of(scope.function.body) if scope.kernel in region.ops)
    if producer not in block[: block.index(scope.kernel)]:
        raise Illegal(f"{label} must run earlier, and under the same loops and branches")
    return producer, block[: block.index(scope.kernel) + 1]


def _only_store(producer: Op, block: Sequence[Op]) -> Op:
    label, own = producer.attrs["label"], defined_in(producer)
    if ops.may_raise(producer):
        raise Illegal(f"{label} may raise, also at elements that nothing reads")
    writers = [op for op in producer.walk() if not op.regions and not written_by([op]) <= own]
    if producer.results or len(writers) != 1 or writers[0].kind is not ops.STORE:
        raise Illegal(f"{label} must compute one array, and nothing else")
    origin = buffer_of(writers[0].operands[1]).owner
    if origin is None or origin not in block or origin.kind is not ops.ALLOC:
        raise Illegal(f"the array of {label} is not a temporary")
    return writers[0]


def _axes(producer: Scope, store: Op) -> dict[int, Op]:
    """For the axes of the array that a loop of the producer simply runs along, that loop."""
    own: set[Var] = defined_in(producer.kernel)
    around = [op for op in producer.kernel.walk() if op.kind.is_loop and store in op.body.walk()]
    if any(op.kind is not ops.FORALL or op.results for op in around):
        raise Illegal(f"the elements of {producer.kernel.attrs['label']} cannot be computed one without another")
    axes: dict[int, Op] = {}
    for axis, index in enumerate(store.operands[2:]):
        loop = next((op for op in around if is_free_of(index - counter(op), own)), None)
        if loop is not None and loop not in axes.values():
            axes[axis] = loop
    return axes
