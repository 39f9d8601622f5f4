"""What Dask's workers run: a jitted function, or one stage of it, on a slab of rows."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jitcore import errors
from jitcore.driver.adapter import Adapter, Candidate
from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.routes import dask_alignment
from jitcore.driver.routes.dtypes import has_dates_or_records
from jitcore.ir import combiners
from jitcore.ir.location import Origin
from jitcore.ir.text.printer import format_function
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value, static
from jitcore.passes.array.slabs import Slabs
from jitcore.runtime import entry
from jitcore.runtime.calling import abi, guards, sites
from jitcore.trace.boundary.size_policy import Extent, SizeHistory
from jitcore.trace.tracer import TraceResult
from jitcore.utils import pytrees

# In a placeholder, the axis that is split along axis k of the largest array has the extent `LEAST + k`.
LEAST = 2

Labels = tuple[int | None, ...]  # for each axis, the axis of the largest array that it is split along with
Arrays = tuple[Any, ...]


class Unsplittable(Exception):
    def __init__(self, reason: str, origin: Origin | None = None) -> None:
        self.reason, self.origin = reason, origin


@dataclass(frozen=True)
class Chunked:
    """Takes the place of a Dask array among the arguments."""

    position: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    labels: Labels

    def placeholder(self) -> Any:
        extents = [n if label is None else LEAST + label for n, label in zip(self.shape, self.labels, strict=True)]
        return np.zeros(extents, self.dtype)


def _packed(chunk: Any) -> Any:
    """With the layout that the program for placeholders is guarded by."""
    return np.require(chunk, requirements=["C", "A"])


class _SplitSizes(SizeHistory):
    """Makes one variable of all the extents with one label. Every other extent is a constant."""

    def __init__(self, is_split: Callable[[Any], bool]) -> None:
        super().__init__(enabled=True, only_program=True)
        self._is_split = is_split

    def classify(self, key: Hashable, extent: int) -> Extent:
        return Extent.LONG if self._is_split(key) else Extent.STATIC


class Stage(NamedTuple):
    """One stage of a call. `slabs` are the arguments, after the function, that make its `Slabs`."""

    slabs: tuple[int, int, tuple[tuple[int, int], ...], int]
    number: int
    results: tuple[int, ...]


class _Prepared(NamedTuple):
    """What one process keeps from task to task."""

    traced: TraceResult
    guards: entry.Variant
    stages: dict[Stage, Dispatcher]


class Call:
    """The function, with all its arguments but the chunks. It is a node of the graph, so a worker receives it once."""

    _prepared: _Prepared | None = None

    def __init__(self, function: Any, arguments: Any) -> None:
        self.function, self.arguments = function, arguments
        self._program = self._read = ""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": None}

    def filled(self, value: Callable[[Chunked], Any]) -> Any:
        return pytrees.replace(self.arguments, lambda x: value(x) if isinstance(x, Chunked) else x, {})

    def _trace(self) -> tuple[TraceResult, str]:
        """The program for placeholders, and a digest of it and of the constants that it was made for."""
        args, keywords = self.filled(Chunked.placeholder)
        flat = [*self.arguments[0], *self.arguments[1].values()]

        def follow(path: Any) -> Any:
            if isinstance(path, guards.Argument):
                return flat[path.index]
            owner = follow(path.of) if isinstance(path, guards.Item) else None
            return owner[path.key] if isinstance(owner, tuple | list | dict) else None

        def is_split(key: Any) -> bool:
            return isinstance(x := follow(key[0]), Chunked) and x.labels[key[1]] is not None

        dispatcher = Dispatcher(Adapter(self.function.__wrapped__), self.function._settings)
        traced = dispatcher.trace_only(args, keywords, _SplitSizes(is_split))
        if has_dates_or_records(traced):
            raise Unsplittable("it works on dates or records")
        passed = dict(zip(map(id, pytrees.leaves((args, keywords))), pytrees.leaves(self.arguments), strict=True))
        for parameter, example in zip(traced.function.body.args, traced.examples, strict=True):
            labels = place.labels if isinstance(place := passed.get(id(example)), Chunked) else ()
            if any(label is not None and static(parameter.array.shape[k]) for k, label in enumerate(labels)):
                raise Unsplittable("the structure of its program depends on the size of an array")
        digest = hashlib.sha256(format_function(traced.function, locations=False).encode())
        digest.update(ascii([_described(site.template) for site in traced.sites]).encode())
        for guard in traced.guards:
            if isinstance(guard, guards.Equals) and (isinstance(guard.obj, str | bytes) or guards.leaf_of(guard.obj)):
                digest.update(np.asarray(guard.obj).tobytes())
        return traced, digest.hexdigest()

    def _values(self, traced: TraceResult) -> str:
        """A digest of the numbers and arrays that the program reads now, from wherever they come."""
        args, keywords = self.filled(Chunked.placeholder)
        passed, digest = {*map(id, pytrees.leaves((args, keywords)))}, hashlib.sha256()
        for path in (guard.path for guard in traced.guards if isinstance(guard, guards.Read)):
            x = guards.follow(path, [*args, *keywords.values()])
            if guards.leaf_of(x) and not (type(x) is np.ndarray and id(x) in passed):
                digest.update(np.asarray(x).tobytes())
        return digest.hexdigest()

    def plan(self) -> TraceResult:
        """The trace that the tasks are planned from."""
        traced, self._program = self._trace()
        self._read = self._values(traced)
        return traced

    def verified(self) -> _Prepared:
        """A task runs later and perhaps in another process, and the proof holds only for what was read at the call."""
        args, keywords = self.filled(Chunked.placeholder)
        if (prepared := self._prepared) is None or prepared.guards.call(*args, **keywords) is entry.MISS:
            try:
                traced, digest = self._trace()
            except (errors.CompileError, Unsplittable):
                raise self._outdated() from None
            if digest != self._program:
                raise self._outdated()
            check = entry.Variant((len(args), tuple(keywords)), traced.guards, python=lambda *args, **keywords: None)
            prepared = self._prepared = _Prepared(traced, check, {})
        if self._values(prepared.traced) != self._read:
            raise self._outdated()
        return prepared

    def run(self, chunks: Sequence[Any]) -> Arrays:
        self.verified()
        args, keywords = self.filled(lambda x: chunks[x.position])
        result = self.function(*dask_alignment.aligned(args), **dask_alignment.aligned(keywords))
        self.verified()  # another thread may have rebound something meanwhile
        return tuple(arrays_in(result, np.ndarray))

    def run_stage(self, stage: Stage, chunks: Sequence[Any], extra: tuple[Any, ...]) -> Arrays:
        prepared = self.verified()
        if stage not in prepared.stages:
            adapter, own = _StageAdapter(self.function.__wrapped__, prepared.traced, stage), self.function._dispatcher
            settings = dataclasses.replace(self.function._settings, strict=True)
            prepared.stages.setdefault(stage, Dispatcher(adapter, settings, own and own.programs))
        args, keywords = self.filled(lambda x: _packed(chunks[x.position]) if chunks else x.placeholder())
        results: Arrays = prepared.stages[stage].entry.call(*args, **keywords, **{"<slab>": extra})
        return results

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


class _StageAdapter(Adapter):
    """For calls with one more keyword, which holds the values of the parameters that the stage adds."""

    def __init__(self, function: Callable[..., Any], traced: TraceResult, stage: Stage) -> None:
        super().__init__(function)
        self.traced, self.stage = traced, stage

    def trace(self, args: Sequence[Any], keywords: Mapping[str, Any], sizes: SizeHistory) -> Candidate:
        traced, stage, extra = self.traced, self.stage, guards.Argument(len(args) + len(keywords) - 1)
        function = Slabs(traced.function, *stage.slabs).stage(stage.number, stage.results, site=len(traced.sites))
        word = max(guard.word + guard.leaf.words for guard in traced.guards if isinstance(guard, guards.Read))
        reads = []
        for k, parameter in enumerate(function.body.args[len(traced.examples) :]):
            reads.append(guards.Read(guards.Item(extra, k), _leaf(parameter), word))
            word += reads[-1].leaf.words
        function.attrs = function.attrs | {"words": (*function.attrs["words"], *(read.word for read in reads))}
        end = function.body.ops[-1]
        results = sites.Apply(sites.make_tuple, [*map(sites.Payload, range(len(end.operands)))])
        site = sites.SiteInfo(end.loc[0], tuple(map(_leaf, end.operands)), results)
        # A chunk may be read-only, and the function writes to nothing of its caller's.
        conditions = (*(guard for guard in traced.guards if not isinstance(guard, guards.Writeable)), *reads)
        return Candidate(dataclasses.replace(traced, function=function, guards=conditions, sites=[*traced.sites, site]))


def _leaf(x: Value) -> abi.Leaf:
    return abi.Array(x.type.element.dtype, x.type.rank) if isinstance(x.type, ArrayType) else abi.PythonScalar(int)


@dataclass(frozen=True)
class Task:
    """`axes` says where each result has its rows, of which it keeps those that are the slab's own."""

    stage: Stage | None
    axes: tuple[int | None, ...] = ()

    def __call__(self, call: Call, place: Any, totals: Sequence[Arrays], *blocks: Any) -> Arrays:
        """`place` holds the fields of a `Slab`."""
        (start, first, stop), chunks = _block(place).ravel().tolist(), [*map(_block, blocks)]
        if self.stage is None:
            results = call.run(chunks)
        else:
            extra = (start, first, stop, *(_packed(total) for stage in totals for total in stage))
            results = call.run_stage(self.stage, chunks, extra)
        own = [(...,) if axis is None else (*[slice(None)] * axis, slice(first, stop)) for axis in self.axes]
        return tuple(x[part] for x, part in zip(results, own, strict=True)) if own else results


def _block(x: Any) -> Any:
    """Dask puts it in one list for each axis that is not split. To have those concatenated would copy it."""
    return _block(x[0]) if isinstance(x, list) else x


def combine(names: Sequence[str], *blocks: Any) -> Arrays:
    """Joins the partial results of neighbouring slabs, in pairs, as pairwise summation does."""

    def apply(name: str, *operands: Any) -> Any:
        return np.where(*operands) if name == "select" else getattr(np, name)(*operands)

    if len(blocks) == 1:
        return tuple(map(np.asarray, blocks[0]))
    left, right = combine(names, *blocks[: len(blocks) // 2]), combine(names, *blocks[len(blocks) // 2 :])
    with np.errstate(all="ignore"):
        return tuple(map(np.asarray, combiners.combine(names, apply, left, right, in_order=False)))


def arrays_in(tree: Any, cls: type) -> list[Any]:
    return list({id(x): x for x in pytrees.leaves(tree) if isinstance(x, cls)}.values())
