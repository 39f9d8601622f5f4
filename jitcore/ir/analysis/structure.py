"""Structural equality: whether two ops are the same but for the names of what they define."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Index, Value, Var


def structure(op: Op, numbers: dict[Value, int], ignored: Collection[str]) -> Hashable:
    """A key that is equal for ops that compute the same, whatever their `ignored` attributes are.

    The variables that the op defines are added to `numbers`. Any other stands for itself, unless it is there already.
    """
    key = _Key(numbers, ignored)
    key.visit(op)
    return tuple(key.parts)


class _Key:
    def __init__(self, numbers: dict[Value, int], ignored: Collection[str]) -> None:
        self.numbers, self.ignored = numbers, ignored
        self.parts: list[Hashable] = []

    def add(self, values: Iterable[Value]) -> None:
        number, parts = self.numbers.get, self.parts
        for x in values:
            if type(x) is Index:
                parts.append(frozenset([(tuple(map(number, m, m)), n) for m, n in x.terms().items()]))
            else:
                parts.append(number(x, x))

    def define(self, variables: Sequence[Var]) -> None:
        for variable in variables:  # before any type, which may name a later one
            self.numbers[variable] = len(self.numbers)
        for variable in variables:
            if isinstance(layout := variable.type, ArrayType):
                self.parts.append((layout.element, layout.order))
                self.add(layout.shape + layout.strides)
            else:
                self.parts.append(variable.type)

    def visit(self, op: Op) -> None:
        self.parts.append(op.kind)
        self.add(op.operands)
        if op.attrs:
            self.parts += [item for item in op.attrs.items() if item[0] not in self.ignored]
        for region in op.regions:
            self.parts.append("region")
            self.define(region.args)
            for inner in region.ops:
                self.visit(inner)
            self.parts.append("yield")
            self.add(region.yields)
        if op.results:
            self.define(op.results)


def structure_up_to_arrays(
    op: Op, inputs: Sequence[Var], ignored: Collection[str], counters: Collection[Var] = ()
) -> Hashable:
    """A key that is also equal where the arrays among the op's `inputs` are others of the same types.

    A number stands for itself, since its range and its producer may bear on what is made of the op. But each of the
    `counters` stands for any integer of its range.
    """
    renamed = [x for x in inputs if isinstance(x.type, ArrayType) or x in counters]
    numbers: dict[Value, int] = {x: k for k, x in enumerate(renamed)}
    key = structure(op, numbers, ignored)
    ranges = [x.declared for x in numbers if isinstance(x, Var)]
    return key, *(x.type if x in numbers else x for x in inputs), *ranges, *map(interval, counters)
