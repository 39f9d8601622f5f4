"""Ctrl-C stops a simulation between its steps, so that the caller's arrays hold a state that it can go on from."""

from __future__ import annotations

from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value, byte_size
from jitcore.passes.analysis.dependence import written_by
from jitcore.passes.cpu.time_loops.steps import time_loops
from jitcore.passes.options import Options

_LEAST_BYTES = 1024  # a step on less has no poll inside it, and would feel the cost of a call


def defer_signals(function: Function, options: Options) -> Function:
    """Marks the time loops that write to the caller's arrays with `whole_steps`. Runs before they are tiled.

    Within a block of tiles, rows are up to 64 steps apart.
    """
    aliases, covered = Aliases(function), set[Op]()

    def matters(array: Value) -> bool:
        return interval(byte_size(array.array))[1] >= _LEAST_BYTES and aliases.is_visible(array)

    for loop in time_loops(function.body):
        if loop not in covered and any(map(matters, written_by([loop]))):
            loop.attrs["whole_steps"] = True
            if any(isinstance(x.type, ArrayType) and matters(x) for x in loop.results):
                covered.update(loop.walk())  # between the steps of an inner loop, that array may be away
    return function
