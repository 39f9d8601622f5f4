"""What a report says of a program for the GPU: where each kernel runs, and where arrays are copied."""

from __future__ import annotations

from collections.abc import Iterator

from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value, Var, static
from jitcore.utils.formatting import count


def placement(kernel: Op) -> list[str]:
    if "host" in kernel.attrs:
        return [f"runs on the host: {kernel.attrs['host']}"]
    launches = [op for op in kernel.walk() if "layout" in op.attrs]
    notes = [
        f"launch {number} has {_blocks(op)} of {_threads(op)}: {op.attrs['layout']}"
        for number, op in enumerate(launches, 1)
    ]
    return notes + [
        f"the host launches it in each iteration: {x.attrs['apart']}" for x in launches if "apart" in x.attrs
    ]


def persistent_loops(region: Region) -> Iterator[str]:
    for op in region.walk():
        if op.kind.name == "persistent":
            barriers = count(sum(inner.attrs.get("among") == "grid" for inner in op.walk()), "barrier")
            yield f"the loop of line {op.loc[0].line} runs on the GPU in one launch, with {barriers} across its blocks"


def _threads(launch: Op) -> str:
    return f"{'up to ' * (len(launch.operands) > 1)}{launch.attrs['threads']} threads"


def _blocks(launch: Op) -> str:
    blocks = static(launch.operands[0])
    return "blocks" if blocks is None else count(blocks, "block")


def copies(function: Function) -> Iterator[str]:
    """Each transfer that may have to copy: all but those of arrays that are new, or known to be on that side."""
    arrays = [param for param in function.body.args if isinstance(param.type, ArrayType)]
    return _copies(function.body, {array: f"array input {k}" for k, array in enumerate(arrays, 1)}, {}, "")


def _copies(region: Region, names: dict[Var, str], sides: dict[Value, set[str]], when: str) -> Iterator[str]:
    """`sides` holds, for some arrays, the sides to which a transfer would copy nothing."""
    for op in region.ops:
        if op.kind.name in ("alloc", "matmul"):
            sides[op.result] = {"device", "host"} if op.kind.name == "alloc" else {"device"}
        elif op.kind.name == "transfer":
            (array,), side = op.operands, op.attrs["to"]
            assert isinstance(array, Var)
            if side not in sides.get(array, ()):
                name = names.get(array) or f"the array of line {(array.owner or op).loc[0].line}"
                yield f"line {op.loc[0].line} copies {name} to the {side}{when}, unless it is there already"
            sides[array] = {side} if op.attrs["writes"] else sides.get(array, set()) | {side}
        for inner in op.regions:
            repeats = op.kind.is_loop
            yield from _copies(inner, names, {} if repeats else sides, " in each iteration" if repeats else when)
