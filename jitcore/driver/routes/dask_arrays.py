"""Calls on Dask arrays: one compiled task for each chunk, where the function's rows are proved independent."""

from __future__ import annotations

import hashlib
import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize

from jitcore import errors
from jitcore.driver.adapter import Adapter
from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.fallback import Declined
from jitcore.driver.routes import dask_alignment
from jitcore.ir import ops
from jitcore.ir.graph import Function, Op
from jitcore.ir.location import Origin
from jitcore.ir.text.printer import format_function
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value, Var, const, static
from jitcore.passes.analysis.row_independence import couples_rows, first_visible_effect
from jitcore.passes.options import Options
from jitcore.passes.simplify.dce import dce
from jitcore.runtime.calling import entry, guards, sites
from jitcore.trace import tracer
from jitcore.trace.boundary.size_policy import Extent, SizeHistory
from jitcore.utils import pytrees

_FIX = "if it is meant for each chunk on its own, call it through map_blocks or map_overlap"
# In a placeholder, the axis that is split along axis k of the largest array has the extent `_LEAST + k`.
_LEAST = 2

Labels = tuple[int | None, ...]  # for each axis, the axis of the largest array that it is split along with


class _Unsplittable(Exception):
    def __init__(self, reason: str, origin: Origin | None = None) -> None:
        self.reason, self.origin = reason, origin


def call(dispatcher: Dispatcher, jit: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    try:
        return _Plan(jit(dispatcher.function, dispatcher.settings), (args, keywords)).build()
    except _Unsplittable as failure:
        what = f"it is left to Dask's own operations, since {failure.reason}"
        message, origin = errors.describe(what, failure.origin, _FIX), failure.origin
    return dispatcher.fallback.for_call(Declined(message, origin), args, keywords)


@dataclass(frozen=True)
class _Chunked:
    """Takes the place of a Dask array among the arguments."""

    position: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    labels: Labels

    def placeholder(self) -> Any:
        extents = [n if label is None else _LEAST + label for n, label in zip(self.shape, self.labels, strict=True)]
        return np.zeros(extents, self.dtype)


class _SplitSizes(SizeHistory):
    """Makes one variable of all the extents with one label. Every other extent is a constant."""

    def __init__(self, is_split: Callable[[Any], bool]) -> None:
        super().__init__(enabled=True, only_program=True)
        self._is_split = is_split

    def classify(self, key: Hashable, extent: int) -> Extent:
        return Extent.LONG if self._is_split(key) else Extent.STATIC


class _Task:
    """The function, with all its arguments but the chunks."""

    def __init__(self, function: Any, arguments: Any) -> None:
        self.function, self.arguments = function, arguments
        self.digest = ""

    def filled(self, value: Callable[[_Chunked], Any]) -> Any:
        return pytrees.replace(self.arguments, lambda x: value(x) if isinstance(x, _Chunked) else x, {})

    def trace(self) -> tuple[tracer.TraceResult, str]:
        """The program for placeholders, and a digest of it and of the values that it reads, from wherever they come."""
        args, keywords = self.filled(_Chunked.placeholder)
        flat = [*self.arguments[0], *self.arguments[1].values()]

        def follow(path: Any) -> Any:
            if isinstance(path, guards.Argument):
                return flat[path.index]
            owner = follow(path.of) if isinstance(path, guards.Item) else None
            return owner[path.key] if isinstance(owner, tuple | list | dict) else None

        def is_split(key: Any) -> bool:
            return isinstance(x := follow(key[0]), _Chunked) and x.labels[key[1]] is not None

        dispatcher = Dispatcher(Adapter(self.function.__wrapped__), self.function._settings)
        traced = dispatcher.trace_only(args, keywords, _SplitSizes(is_split))
        passed = dict(zip(map(id, pytrees.leaves((args, keywords))), pytrees.leaves(self.arguments), strict=True))
        for parameter, example in zip(traced.function.body.args, traced.examples, strict=True):
            labels = place.labels if isinstance(place := passed.get(id(example)), _Chunked) else ()
            if any(label is not None and static(parameter.array.shape[k]) for k, label in enumerate(labels)):
                raise _Unsplittable("the structure of its program depends on the size of an array")
        digest = hashlib.sha256(format_function(traced.function, locations=False).encode())
        digest.update(ascii([_described(site.template) for site in traced.sites]).encode())
        options = [guard.obj for guard in traced.guards if isinstance(guard, guards.Equals)]
        for x in (*traced.examples, *options):
            if isinstance(x, str | bytes) or (guards.leaf_of(x) and not (type(x) is np.ndarray and id(x) in passed)):
                digest.update(np.asarray(x).tobytes())
        return traced, digest.hexdigest()

    def __call__(self, *chunks: Any) -> tuple[Any, ...]:
        """The task runs later and perhaps in another process, and the proof holds only for what was read then."""
        try:
            traced, digest = self.trace()
        except (errors.CompileError, _Unsplittable):
            raise self._outdated() from None
        if digest != self.digest:
            raise self._outdated()
        args, keywords = self.filled(lambda x: chunks[x.position])
        result = self.function(*dask_alignment.aligned(args), **dask_alignment.aligned(keywords))
        args, keywords = self.filled(_Chunked.placeholder)  # another thread may have rebound something meanwhile
        unchanged = entry.Variant((len(args), tuple(keywords)), traced.guards, python=lambda *args, **keywords: None)
        if unchanged.call(*args, **keywords) is entry.MISS:
            raise self._outdated()
        return tuple(_arrays_in(result, np.ndarray))

    def _outdated(self) -> RuntimeError:
        return RuntimeError(
            f"a global, a helper or an attribute that {self.function.__wrapped__!r} reads has another value in this "
            "task than when it was called on Dask arrays; pass that value as an argument"
        )


def _described(x: Any) -> object:
    """What a site calls, in words that are the same in every process."""
    match x:
        case sites.Apply():
            return _described((x.function, *x.args, *x.keywords.items()))
        case sites.Constant():
            return _described(x.value)
        case tuple() | list():
            return [*map(_described, x)]
        case sites.Payload() | int() | float() | complex() | str() | bytes() | slice() | np.dtype() | None:
            return x
        case np.ndarray() | np.generic():
            return x.dtype, x.tolist()
    return getattr(x, "__module__", None), getattr(x, "__name__", type(x).__name__)


class _Plan:
    def __init__(self, jitted: Any, arguments: Any) -> None:
        self.name = getattr(jitted, "__name__", "jitted").strip("<>")
        self.inputs = _arrays_in(arguments, da.Array)
        if any(np.isnan(x.shape).any() or type(x._meta) is not np.ndarray for x in self.inputs):
            raise _Unsplittable("the chunks are of unknown sizes, or are not NumPy arrays")
        self.largest = max(self.inputs, key=lambda x: (x.ndim, x.size))
        self.places = {id(x): _Chunked(k, x.dtype, x.shape, self.labels(x)) for k, x in enumerate(self.inputs)}
        arguments = pytrees.replace(arguments, lambda x: self.places.get(id(x), x), {})
        self.task = _Task(jitted, arguments)

    def labels(self, x: Any) -> Labels:
        """A guess at which axes correspond: as in broadcasting, or else from the first. The proof checks it."""
        shape = self.largest.shape
        split = [k for k, n in enumerate(shape) if n >= _LEAST and (k == 0 or self.largest.numblocks[k] > 1)]
        trailing = len(shape) - x.ndim
        offset = trailing if all(n in (1, m) for n, m in zip(x.shape, shape[trailing:], strict=True)) else 0
        return tuple(k if k in split and n == shape[k] else None for k, n in enumerate(x.shape, offset))

    def build(self) -> Any:
        try:
            traced, self.task.digest = self.task.trace()
        except errors.CompileError as error:
            raise _Unsplittable(f"jitcore {error}") from None
        parameters = zip(traced.function.body.args, traced.examples, strict=True)
        variables = {x: example - _LEAST for x, example in parameters if x.declared and x.declared[0] == _LEAST}
        function = dce(traced.function, Options())
        end = _only_exit(function)
        split = {}
        for variable, label in variables.items():
            culprit = couples_rows(function, variable)
            if culprit is None and all(variable in x.array.shape for x in end.operands):
                split[variable] = label
            elif label == 0:
                raise _Unsplittable("its rows may depend on each other", (culprit or end).loc[0])
        if 0 not in split.values():
            raise _Unsplittable("it has no rows that can be shared out", end.loc[0])
        whole = {x: const(self.largest.shape[label]) for x, label in variables.items() if x not in split}
        result = traced.sites[end.attrs["site"]](*end.operands)
        results = _arrays_in(result, Value)
        if {*results} != {*end.operands} or len(results) != len(end.operands):
            raise _Unsplittable("it returns arrays inside an object, or one array twice", end.loc[0])
        outputs = self.outputs([x.array.map(lambda n: n.substitute(whole)) for x in results], split)
        return pytrees.replace(result, lambda x: outputs[results.index(x)] if isinstance(x, Value) else x, {})

    def outputs(self, types: Sequence[ArrayType], split: dict[Var, int]) -> list[Any]:
        if any(n not in split and static(n) is None for type in types for n in type.shape):
            raise _Unsplittable("the shape of its result depends on the data")
        labels, chunks = sorted(split.values()), self.chunks(set(split.values()))
        spare = itertools.count(self.largest.ndim)  # names for the axes that are not split
        operands: list[Any] = []
        for x in self.inputs:
            axes = [label if label in labels else next(spare) for label in self.places[id(x)].labels]
            operands += [x.rechunk(tuple(chunks.get(axis, -1) for axis in axes)), axes]
        name = f"{self.name}-{tokenize(self.task, *operands)}"
        meta = np.empty([0] * len(labels), object)
        tuples = da.blockwise(self.task, labels, *operands, name=name, concatenate=True, meta=meta)
        outputs = []
        for position, type in enumerate(types):
            axes = [split[n] if isinstance(n, Var) else next(spare) for n in type.shape]
            new = {axis: static(n) for axis, n in zip(axes, type.shape, strict=True) if axis not in labels}
            meta = np.empty([0] * type.rank, type.element.dtype)
            outputs.append(
                da.blockwise(operator.getitem, axes, tuples, labels, position, None, new_axes=new, meta=meta)
            )
        return outputs

    def chunks(self, labels: set[int]) -> dict[int, tuple[int, ...]]:
        """Those of the largest array. If its other axes must be joined, it is cut into fewer rows to make up."""
        x = self.largest
        joined = {axis: -1 for axis in range(x.ndim) if axis not in labels and x.numblocks[axis] > 1}
        rows = max(x.chunksize[0] // int(np.prod([x.numblocks[axis] for axis in joined])), _LEAST)
        chunks = x.rechunk(joined | {0: rows}).chunks if joined else x.chunks
        return {label: _without_slivers(chunks[label]) for label in labels}


def _arrays_in(tree: Any, cls: type) -> list[Any]:
    return list({id(x): x for x in pytrees.leaves(tree) if isinstance(x, cls)}.values())


def _only_exit(function: Function) -> Op:
    """The op that returns, in a function that does nothing else that its caller can see."""
    if effect := first_visible_effect(function):
        raise _Unsplittable("it changes something besides its result", effect.loc[0])
    end = function.body.ops[-1]
    if early := next((op for op in function.body.walk() if op.kind is ops.RETURN and op is not end), None):
        raise _Unsplittable("it returns from several places", early.loc[0])
    if end.kind is not ops.RETURN or not end.operands or not all(isinstance(x.type, ArrayType) for x in end.operands):
        raise _Unsplittable("it does not end by returning arrays alone", end.loc[0])
    return end


def _without_slivers(sizes: Sequence[int]) -> tuple[int, ...]:
    """The proof takes each chunk to have two rows or more, so that none of its extents broadcasts."""
    merged: list[int] = []
    for size in sizes:
        if merged and min(merged[-1], size) < _LEAST:
            merged[-1] += size
        else:
            merged.append(size)
    return tuple(merged)
