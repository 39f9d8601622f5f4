"""Structural equality: whether two ops are the same but for the names of what they define."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence

from jitcore.ir.graph import Op
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Index, Value, Var


def structure(op: Op, numbers: dict[Value, int], ignored: Collection[str]) -> Hashable:
    """A key that is equal for ops that compute the same, whatever their `ignored` attributes are.

    The variables that the op defines are added to `numbers`. Any other stands for itself, unless it is there already.
    """
    key: list[Hashable] = []

    def add(values: Iterable[Value]) -> None:
        for x in values:
            if type(x) is Index:
                key.append(frozenset([(tuple(map(numbers.get, m, m)), n) for m, n in x.terms().items()]))
            else:
                key.append(numbers.get(x, x))

    def define(variables: Sequence[Var]) -> None:
        for variable in variables:  # before any type, which may name a later one
            numbers[variable] = len(numbers)
        for variable in variables:
            if isinstance(layout := variable.type, ArrayType):
                key.append((layout.element, layout.order))
                add(layout.shape + layout.strides)
            else:
                key.append(variable.type)

    def visit(op: Op) -> None:
        key.append(op.kind)
        add(op.operands)
        if op.attrs:
            key.extend([item for item in op.attrs.items() if item[0] not in ignored])
        for region in op.regions:
            key.append("region")
            define(region.args)
            for inner in region.ops:
                visit(inner)
            key.append("yield")
            add(region.yields)
        define(op.results)

    visit(op)
    return tuple(key)


def structure_up_to_arrays(op: Op, inputs: Sequence[Var], ignored: Collection[str]) -> Hashable:
    """A key that is also equal where the arrays among the op's `inputs` are others of the same types.

    A number stands for itself, since its range and its producer may bear on what is made of the op.
    """
    arrays = [x for x in inputs if isinstance(x.type, ArrayType)]
    numbers: dict[Value, int] = {x: k for k, x in enumerate(arrays)}
    key = structure(op, numbers, ignored)
    ranges = [x.declared for x in numbers if isinstance(x, Var)]
    return key, *(x.type if x in numbers else x for x in inputs), *ranges
