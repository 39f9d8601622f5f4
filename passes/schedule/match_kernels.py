"""Finds the kernels that do the same to different arrays, as those of a network's layers do."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator

from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.structure import structure_up_to_arrays
from jitcore.ir.graph import Function, Op
from jitcore.ir.types import ArrayType
from jitcore.passes.options import Options
from jitcore.passes.schedule.names import kernels_in, name_loops

_NOTES = {"name", "label", "like", "apart", "site"}  # attributes that no cost model reads


def match_kernels(function: Function, options: Options) -> Function:
    """Set `like`, on each kernel that repeats an earlier one, to that one's label.

    The cost models then run once for all of them. A step is still checked on each kernel that takes it, so nothing
    but speed depends on the match.
    """
    kernels = [op for op in kernels_in(name_loops(function, options).body) if op.attrs["label"] not in options.schedule]
    sources = Counter(kernel.loc for kernel in kernels)
    aliases, first = Aliases(function), dict[Hashable, Op]()
    for kernel in kernels:
        if sources[kernel.loc] > 1 and (model := first.setdefault(_key(kernel, aliases), kernel)) is not kernel:
            kernel.attrs["like"] = model.attrs["label"]
    return function


def matches(function: Function) -> Iterator[tuple[Op, Op]]:
    """Each kernel that is like an earlier one, with that one."""
    earlier: dict[str, Op] = {}
    for kernel in kernels_in(function.body):
        if model := earlier.get(kernel.attrs.get("like", "")):
            yield kernel, model
        earlier[kernel.attrs["label"]] = kernel


def _key(kernel: Op, aliases: Aliases) -> Hashable:
    inputs = kernel.free_variables()
    arrays = [x for x in inputs if isinstance(x.type, ArrayType)]
    overlaps = tuple(itertools.starmap(aliases.may_alias, itertools.combinations(arrays, 2)))
    return structure_up_to_arrays(kernel, inputs, _NOTES), overlaps
