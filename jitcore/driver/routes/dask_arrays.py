"""Calls on Dask arrays: compiled tasks for each chunk, where it is known how the rows depend on each other."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize

from jitcore import errors
from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.fallback import Declined
from jitcore.driver.routes import dask_tasks
from jitcore.driver.routes.dask_tasks import LEAST, Call, Chunked, Labels, Stage, Task, Unsplittable, arrays_in
from jitcore.ir import ops
from jitcore.ir.graph import Function
from jitcore.ir.types import OBJECT, ArrayType
from jitcore.ir.values import EXTENT, Value, Var, const, dense, static
from jitcore.passes.analysis import row_dependence
from jitcore.passes.analysis.row_dependence import Coupled, first_visible_effect, row_axis
from jitcore.passes.array.slabs import Slabs
from jitcore.runtime.calling import abi
from jitcore.utils import pytrees

_FIX = "if it is meant for each chunk on its own, call it through map_blocks or map_overlap"
_FAN_IN = 16  # partial results that one task combines


def call(dispatcher: Dispatcher, jit: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    try:
        return _Graph(_Plan(jit(dispatcher.function, dispatcher.settings), (args, keywords))).result()
    except Unsplittable as failure:
        what = f"it is left to Dask's own operations, since {failure.reason}"
        message, origin = errors.describe(what, failure.origin, _FIX), failure.origin
    return dispatcher.fallback.for_call(Declined(message, origin), args, keywords)


class _Plan:
    """Along which axes a call can be split. The constructor raises `Unsplittable` if there is none."""

    def __init__(self, jitted: Any, arguments: Any) -> None:
        self.inputs = arrays_in(arguments, da.Array)
        if any(np.isnan(x.shape).any() or type(x._meta) is not np.ndarray for x in self.inputs):
            raise Unsplittable("the chunks are of unknown sizes, or are not NumPy arrays")
        self.largest = max(self.inputs, key=lambda x: (x.ndim, x.size))
        self.places = {id(x): Chunked(k, x.dtype, x.shape, self._labels(x)) for k, x in enumerate(self.inputs)}
        self.call = Call(jitted, pytrees.replace(arguments, lambda x: self.places.get(id(x), x), {}))
        try:
            traced = self.call.plan()
        except errors.CompileError as error:
            raise Unsplittable(f"jitcore {error}") from None
        numbers = {k: x for k, x in enumerate(traced.examples) if type(x) is int}
        labels = {
            k: x - LEAST for k, x in numbers.items() if (traced.function.body.args[k].declared or [0])[0] == LEAST
        }
        rows = next((k for k, label in labels.items() if label == 0), None)
        if rows is None:
            raise Unsplittable("it has no rows that can be shared out")
        _require_one_exit(traced.function)
        constants = tuple((k, x) for k, x in numbers.items() if k not in labels)
        try:
            self.slabs, self.overlap = Slabs.proved(traced.function, rows, self.largest.shape[0], constants)
        except Coupled as coupled:
            raise Unsplittable("its rows may depend on distant ones", coupled.op.loc[0]) from None
        self.recipe = rows, self.slabs.total, constants, self.slabs.edge
        self.has_stages = self.slabs.needs_stages()
        self.end = self.slabs.function.body.ops[-1]
        self.site = traced.sites[self.end.attrs["site"]]
        variables = {self.slabs.function.body.args[k]: label for k, label in labels.items()}
        self.split: dict[Value, int] = {
            x: label for x, label in variables.items() if label == 0 or self._is_independent(x)
        }
        self.extents = {x: const(self.largest.shape[label]) for x, label in variables.items()}

    def _labels(self, x: Any) -> Labels:
        """A guess at which axes correspond: as in broadcasting, or else from the first. The proof checks it."""
        shape = self.largest.shape
        split = [k for k, n in enumerate(shape) if n >= LEAST and (k == 0 or self.largest.numblocks[k] > 1)]
        trailing = len(shape) - x.ndim
        offset = trailing if all(n in (1, m) for n, m in zip(x.shape, shape[trailing:], strict=True)) else 0
        return tuple(k if k in split and n == shape[k] else None for k, n in enumerate(x.shape, offset))

    def _is_independent(self, extent: Var) -> bool:
        if not self.has_stages and all(extent in _type_of(x).shape for x in self.end.operands):
            with suppress(Coupled):
                function = self.slabs.function
                is_reduced = any(row_dependence.reduction_of(op, extent) for op in function.body.ops)
                return not is_reduced and row_dependence.overlap(function, extent) == ((0, 0), 0)
        return False

    def chunks(self) -> dict[int, tuple[int, ...]]:
        """Those of the largest array. If its other axes must be joined, it is cut into fewer rows to make up."""
        x, labels = self.largest, self.split.values()
        joined = {axis: -1 for axis in range(x.ndim) if axis not in labels and x.numblocks[axis] > 1}
        rows = max(x.chunksize[0] // int(np.prod([x.numblocks[axis] for axis in joined])), LEAST)
        chunks = x.rechunk(joined | {0: rows}).chunks if joined else x.chunks
        return {label: _without_slivers(chunks[label], LEAST if label else self.overlap.least) for label in labels}


class _Graph:
    """The tasks that carry out a plan."""

    def __init__(self, plan: _Plan) -> None:
        self.plan, self.chunks = plan, plan.chunks()
        self.labels = sorted(self.chunks)
        self.call = dask.delayed(plan.call, name=f"call-{tokenize(plan.call)}", traverse=False)
        self.spare = itertools.count(plan.largest.ndim)  # names for the axes that are not split
        self.operands = [x for array in plan.inputs for x in self._slabs_of(array)]
        sizes, before = np.array(self.chunks[0]), plan.overlap.margins.before
        firsts = np.minimum(starts := np.cumsum(sizes) - sizes, before)
        stops = [*(firsts + sizes)[:-1], EXTENT[1]]  # an array may have more rows than the arguments
        self.places = da.from_array(np.column_stack([starts - firsts, firsts, stops]), (1, -1))
        self.totals: tuple[Any, ...] = ()
        for stage in range(plan.slabs.stages):
            partial, names = self._tasks(stage, ()).to_delayed().tolist(), plan.slabs.combiners(stage)
            combine = dask.delayed(dask_tasks.combine, pure=True)
            while len(partial) > 1:
                partial = [combine(names, *partial[k : k + _FAN_IN]) for k in range(0, len(partial), _FAN_IN)]
            self.totals += (*partial,)

    def _slabs_of(self, x: Any) -> tuple[Any, list[int]]:
        axes = [label if label in self.labels else next(self.spare) for label in self.plan.places[id(x)].labels]
        x = x.rechunk(tuple(self.chunks.get(axis, -1) for axis in axes))
        if 0 in axes and len(self.chunks[0]) > 1 and any(margins := self.plan.overlap.margins):
            x = da.overlap.overlap_internal(x, {axes.index(0): tuple(margins)})
        return x, axes

    def _tasks(self, number: int, results: Sequence[int], axes: Sequence[int | None] = ()) -> Any:
        """An array with one block for each slab, which is the tuple of its results."""
        plan = self.plan
        task = Task(Stage(plan.recipe, number, tuple(results)) if plan.has_stages else None, tuple(axes))
        totals = dask.delayed(self.totals, pure=True)
        operands = [self.call, None, self.places, [0, next(self.spare)], totals, None, *self.operands]
        name = f"{getattr(plan.call.function, '__name__', 'jitted').strip('<>')}-{tokenize(task, *operands)}"
        meta, blocks = np.empty([0] * len(self.labels), object), dict(self.chunks)
        return da.blockwise(
            task, self.labels, *operands, name=name, meta=meta, align_arrays=False, adjust_chunks=blocks
        )

    def result(self) -> Any:
        plan, end, rows = self.plan, self.plan.end, self.plan.slabs.rows
        # Results are told apart by identity, which two equal values would lose.
        leaves = [Var(x.type) for x in end.operands]
        result = plan.site(*leaves)
        order = [leaves.index(x) for x in arrays_in(result, Value)]
        if len({*order}) != len(leaves) or len({*end.operands}) != len(leaves):
            raise Unsplittable("it returns arrays inside an object, or one array twice", end.loc[0])
        along = [k for k in order if row_axis(end.operands[k], rows) is not None]
        reduced = [k for k in order if k not in along]
        if not order or not all(map(self._is_reduced, reduced)):
            raise Unsplittable("it returns something that is not computed from the Dask arrays", end.loc[0])
        outputs: dict[Value, Any] = {}
        for group in filter(None, (along, reduced)):
            axes = [row_axis(end.operands[k], rows) for k in group]
            tuples = self._tasks(plan.slabs.stages, group, axes) if group is along else self._last_step(group)
            outputs |= {leaves[k]: self._output(tuples, position, end.operands[k]) for position, k in enumerate(group)}
        return pytrees.replace(result, lambda x: outputs[x] if isinstance(x, Value) else x, {})

    def _last_step(self, results: Sequence[int]) -> Any:
        """The tuple of the results that have no rows. Any slab would give it, and mostly none need be made again."""
        plan = self.plan
        if plan.slabs.ends_with_arrays(results):
            return self._tasks(plan.slabs.stages, results).to_delayed()[0]
        task = Task(Stage(plan.recipe, plan.slabs.stages, tuple(results)))
        return dask.delayed(task, pure=True)(self.call, np.zeros(3, int), self.totals)

    def _is_reduced(self, position: int) -> bool:
        is_numpys = isinstance(self.plan.site.leaves[position], abi.Array | abi.NumpyScalar)
        return is_numpys and self.plan.slabs.is_reduced(self.plan.end.operands[position])

    def _output(self, tuples: Any, position: int, result: Value) -> Any:
        plan, type = self.plan, _type_of(result)
        shape = [known for n in type.shape if (known := static(n.substitute(plan.extents))) is not None]
        if len(shape) < type.rank:
            raise Unsplittable("the shape of its result depends on the data", plan.end.loc[0])
        meta, along = np.empty([0] * type.rank, type.element.dtype), row_axis(result, plan.slabs.rows)
        if along is None:
            return da.from_delayed(tuples[position], shape, meta=meta)
        labels = plan.split | {type.shape[along]: 0}
        axes = [labels.get(n, next(self.spare)) for n in type.shape]
        new = {axis: n for axis, n in zip(axes, shape, strict=True) if axis not in self.labels}
        sizes = (*self.chunks[0][:-1], shape[along] - sum(self.chunks[0][:-1]))
        options = {"new_axes": new, "adjust_chunks": {0: sizes}, "meta": meta}
        return da.blockwise(operator.getitem, axes, tuples, self.labels, position, None, **options)


def _type_of(x: Value) -> ArrayType:
    return x.type if isinstance(x.type, ArrayType) else dense(x.scalar, ())


def _require_one_exit(function: Function) -> None:
    """It must return once, at its end, and do nothing else that its caller can see."""
    if effect := first_visible_effect(function):
        raise Unsplittable("it changes something besides its result", effect.loc[0])
    end = function.body.ops[-1]
    if early := next((op for op in function.body.walk() if op.kind is ops.RETURN and op is not end), None):
        raise Unsplittable("it returns from several places", early.loc[0])
    if end.kind is not ops.RETURN or any(x.type is OBJECT for x in end.operands):
        raise Unsplittable("it does not end by returning arrays alone", end.loc[0])


def _without_slivers(sizes: Sequence[int], least: int) -> tuple[int, ...]:
    """The proof takes each chunk to have some rows: two at least, so that none of its extents broadcasts."""
    merged: list[int] = []
    for size in sizes:
        if merged and merged[-1] < least:
            merged[-1] += size
        else:
            merged.append(size)
    return tuple(merged if merged[-1] >= least else [*merged[:-2], sum(merged[-2:])])
