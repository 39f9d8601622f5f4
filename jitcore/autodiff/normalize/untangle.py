"""Stops loops and branches from passing on what they leave unchanged, such as the array in `x += v`."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import TypeVar

from jitcore.autodiff import buffers
from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import sources
from jitcore.ir.graph import Op, Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value, Var

T = TypeVar("T")


def untangled(region: Region) -> Region:
    return buffers.rewritten(region, _Untangler())


def origins_within(value: Value, inside: Collection[Op], untaken: Collection[Op] = ()) -> Iterator[Value]:
    """The values that these ops may pass on as this one, if the branches in `untaken` take their second arm."""
    seen, pending = set[Value](), [value]
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            op = value.owner if isinstance(value, Var) else None
            if op in inside and op and buffers.passes_values_on(op) and value in (*op.results, *op.kind.carried(op)):
                assert isinstance(value, Var)
                pending += sources(value)[op in untaken :]
            else:
                yield value


class _Untangler(Rewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.UNDEFINED and isinstance(op.result.type, ArrayType):
            return [self.b.alloc(buffers.packed(op.result.type.map(self.value)))]  # a tape will copy it
        if not (op.results and buffers.passes_values_on(op) and (constant := self._constants(op))):
            return self.copy(op)
        carried = op.kind.carried(op)
        for k, value in constant.items():
            self.mapping.update(dict.fromkeys([op.results[k], *carried[k : k + 1]], value))

        def without(values: Sequence[T], start: int = 0) -> list[T]:
            return [value for k, value in enumerate(values, -start) if k not in constant]

        trimmed = Op(op.kind, without(op.operands, len(op.operands) - len(carried)), op.attrs, op.loc)
        trimmed.results = without(op.results)
        for region in op.regions:
            args = without(region.args, len(region.args) - len(carried))
            trimmed.regions.append(Region(args, region.ops, without(region.yields)))
        self.bind(trimmed.results, self.copy(trimmed))
        return self.values(op.results)

    def _constants(self, op: Op) -> dict[int, Value]:
        """By position, the results that are always one value. An extent goes with its array, and not by itself."""
        inside, constant = set(op.walk()), dict[int, Value]()
        extents = {n for x in op.results if buffers.is_array(x) for n in x.array.shape}
        for k, result in enumerate(op.results):
            origin, *others = itertools.islice(origins_within(result, inside), 2)
            if not others and result not in extents:
                constant[k] = value = self.value(origin)
                pairs = zip(result.array.shape, value.array.shape, strict=True) if buffers.is_array(value) else ()
                constant.update((op.results.index(n), known) for n, known in pairs if n in op.results)
        return constant
