"""Common subexpression elimination, for loads and whole arrays too. The builder already shares pure scalar ops."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, buffer_of
from jitcore.ir.analysis.structure import structure
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.location import fuse
from jitcore.ir.ops import Effects
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Const, Value, Var
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

_MAX_ELEMENTS = 64  # remembered for one buffer
_MAX_ENTRIES = 128  # buffers, and computations, remembered at once: this keeps the pass linear

Element = tuple[Value, ...]  # an array and an index


def cse(function: Function, options: Options) -> Function:
    """Reuse a loaded or stored element, a reduction or an array, as long as nothing it was read from is written."""
    return _Reuse(function).run(function)


class _Reuse(Rewriter):
    """Aliasing is asked about the old function's arrays, while the keys and values are the new function's."""

    proves_again = True

    def __init__(self, function: Function) -> None:
        super().__init__()
        self.aliases, self.usage = Aliases(function), Usage(function)
        self.elements: dict[Var, dict[Element, Value]] = {}
        self.computed: dict[Hashable, tuple[Op, set[Var]]] = {}

    def inline(self, region: Region, args: Iterable[Value] = ()) -> list[Value]:
        outer = self.elements, self.computed
        self.elements, self.computed = dict(self.elements), dict(self.computed)
        yields = super().inline(region, args)
        self.elements, self.computed = outer
        return yields

    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.LOAD:
            buffer, element = buffer_of(op.operands[0]), tuple(self.values(op.operands))
            known = self.elements.get(buffer, {})
            if (value := known.get(element)) is None:
                (value,) = self.copy(op, element)
                self.note(buffer, element, value, known)
            return [value]
        if op.kind is ops.STORE:
            value, *target = operands = self.values(op.operands)
            buffer = buffer_of(op.operands[1])
            if self.elements.get(buffer, {}).get(tuple(target)) == value:
                return []  # `x[s] += y` stores twice: in the addition, and in the assignment
            others = {key: x for key, x in self.elements.get(buffer, {}).items() if _differ(key, target)}
            self.forget({buffer})
            self.note(buffer, tuple(target), value, others)
            return self.copy(op, operands)
        if not op.regions and not op.kind.effects:
            return self.copy(op)
        written = written_by([op])
        if op.kind.is_loop:
            self.forget(written)
        results = self.copy(op)
        self.forget(written)
        return self.share(op, results) if self.is_shareable(op, results) else results

    def note(self, buffer: Var, element: Element, value: Value, others: dict[Element, Value]) -> None:
        self.elements.pop(buffer, None)
        self.elements[buffer] = (others if len(others) < _MAX_ELEMENTS else {}) | {element: value}
        if len(self.elements) > _MAX_ENTRIES:
            del self.elements[next(iter(self.elements))]

    def forget(self, written: set[Var]) -> None:
        if not written:
            return
        for buffer in self.aliases.aliasing(self.elements, written):
            del self.elements[buffer]
        if stale := self.aliases.aliasing(set[Var]().union(*[read for _, read in self.computed.values()]), written):
            for key in [key for key, (_, read) in self.computed.items() if not stale.isdisjoint(read)]:
                del self.computed[key]

    def is_shareable(self, op: Op, results: Sequence[Value]) -> bool:
        built = self.b.region.ops[-1] if self.b.region.ops else None
        if not results or built is None or built.results != results or built.kind is not op.kind:
            return False
        arrays = [result for result in op.results if isinstance(result.type, ArrayType)]
        if op.kind.alias is ops.Alias.VIEW or (arrays and op.kind.alias is not ops.Alias.FRESH):
            return False
        changes = ops.effects_of(op) & (Effects.WRITES | Effects.OUTSIDE)
        return not changes and all(map(self.usage.is_immutable_temporary, arrays))

    def share(self, op: Op, results: Sequence[Value]) -> Sequence[Value]:
        built = self.b.region.ops[-1]
        key = structure(built, {}, ignored=["site"])
        if key not in self.computed:
            self.computed[key] = built, read_by([op])
            if len(self.computed) > _MAX_ENTRIES:
                del self.computed[next(iter(self.computed))]
            return results
        earlier = self.computed[key][0]
        earlier.loc = fuse([earlier.loc, self.b.region.ops.pop().loc])
        return earlier.results


def _differ(a: Sequence[Value], b: Sequence[Value]) -> bool:
    """Whether two elements are surely not the same one."""
    return a[0] is b[0] and any(i != j and isinstance(i - j, Const) for i, j in zip(a[1:], b[1:], strict=True))
