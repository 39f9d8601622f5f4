"""Procedural abstraction: kernels that do the same to different arrays, as a network's layers do, get one body."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, buffer_of, origins
from jitcore.ir.analysis.structure import structure_up_to_arrays
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.subroutines import invocations
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Var
from jitcore.passes.analysis.dependence import written_by
from jitcore.passes.analysis.loops import regions_of
from jitcore.passes.cpu.tune.stream_stores import is_worth_streaming
from jitcore.passes.options import Options
from jitcore.passes.schedule.names import name_loops

_LEAST_REPEATED = 500  # ops. With fewer there is little to gain, and the IR is easier to read as it is.
_NOTES = {"name", "label", "apart"}  # attributes that are only for reports

Path = tuple[tuple[Region, Op], ...]  # the ops that enclose a kernel and then itself, each with the region that has it


class _Instance(NamedTuple):
    kernel: Op
    path: Path
    arrays: list[Var]  # those from outside, in the order of their first uses


def share_kernels(function: Function, options: Options) -> Function:
    """Move the body of equal kernels to a `subroutine`, which each then invokes on its own arrays.

    Later passes so see it once. The kernels keep their names, and the ops that are merged have equal locations.
    """
    candidates: dict[Hashable, list[Path]] = defaultdict(list)
    for path in _kernel_paths(name_loops(function, options).body, ()):
        # The steps of a time loop get other teams of threads than what is around them.
        loops, kernel = tuple(op for _, op in path if op.kind.is_loop), path[-1][1]
        if kernel.attrs["label"] not in options.schedule:
            candidates[loops, kernel.loc].append(path)
    repeated = [paths for paths in candidates.values() if len(paths) > 1]
    if sum(1 for paths in repeated for path in paths[1:] for _ in path[-1][1].walk()) < _LEAST_REPEATED:
        return function
    aliases = Aliases(function)
    for group in [group for paths in repeated for group in _equal(paths)]:
        model = group[0]
        if not (ops.may_raise(model.kernel) or ops.needs_calling_thread(model.kernel)):
            written = written_by([model.kernel])
            writes = tuple(k for k, array in enumerate(model.arrays) if buffer_of(array) in written)
            if len(fit := [x for x in group if _can_pass(x.arrays, writes, aliases, options)]) > 1:
                _share(fit, writes)
    return function


def _kernel_paths(region: Region, outer: Path) -> Iterator[Path]:
    for op in region.ops:
        if op.kind is ops.KERNEL:
            yield *outer, (region, op)
        else:
            for inner in op.regions:
                yield from _kernel_paths(inner, (*outer, (region, op)))


def _equal(paths: Sequence[Path]) -> list[list[_Instance]]:
    """The groups of two or more."""
    found: dict[Hashable, list[_Instance]] = defaultdict(list)
    for path in paths:
        inputs = (kernel := path[-1][1]).free_variables()
        instance = _Instance(kernel, path, [x for x in inputs if isinstance(x.type, ArrayType)])
        found[structure_up_to_arrays(kernel, inputs, _NOTES), *(op.loc for op in kernel.walk())].append(instance)
    return [group for group in found.values() if len(group) > 1]


def _can_pass(arrays: Sequence[Var], writes: Sequence[int], aliases: Aliases, options: Options) -> bool:
    """Whether a subroutine may take the arrays for new ones, and loses nothing by not knowing where they are from."""
    pairs = ((arrays[k], other) for k in writes for other in arrays if other is not arrays[k])
    return not (
        any(itertools.starmap(aliases.may_alias, pairs))
        or any(x.owner is not None and x.owner.kind.is_undefined for x in origins(arrays))
        or any(is_worth_streaming(arrays[k], options) for k in writes)
    )


def _share(group: Sequence[_Instance], writes: tuple[int, ...]) -> None:
    """The subroutine goes in the innermost region that has them all, where the numbers that they name are in scope."""
    model, path, arrays = group[0]
    depth = max(k for k, (region, _) in enumerate(path) if all(region in dict(x.path[k : k + 1]) for x in group))
    region, first = path[depth]
    attrs = {key: value for key, value in model.attrs.items() if key not in _NOTES}
    subroutine = Op(ops.SUBROUTINE, [], attrs | {"label": f"{model.attrs['label']}.shared"}, model.loc)
    subroutine.regions.append(body := Region())
    copier = Rewriter(Builder(body))
    body.args = copier.define(arrays, subroutine)
    body.yields = copier.inline(model.body)
    region.ops.insert(region.ops.index(first), subroutine)
    for kernel, _, arrays in group:
        b = Builder(Region(), kernel.loc)
        types = [x.type for x in kernel.results]
        b.region.yields += b.emit(ops.INVOKE, arrays, types, callee=subroutine.attrs["label"], writes=writes).results
        kernel.regions = [b.region]


def unshare_kernels(function: Function) -> Function:
    """Give each kernel a copy of its subroutine, and of that one's steps, for a report on each. No code changes."""
    for kernel, subroutine in list(invocations(function.body)):
        (invoke,), copier = kernel.body.ops, Rewriter(Builder(body := Region()))
        copier.bind(invoke.results, copier.inline(subroutine.body, invoke.operands))
        body.yields, kernel.regions = copier.values(kernel.body.yields), [body]
        kernel.attrs |= {key: value for key, value in subroutine.attrs.items() if key != "label"}
    for region in regions_of(function.body):
        region.ops = [op for op in region.ops if op.kind is not ops.SUBROUTINE]
    return function
