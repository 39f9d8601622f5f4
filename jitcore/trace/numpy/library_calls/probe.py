"""Learns what a library function returns and writes, by calling it on samples for its arguments.

What is learnt is only a guess, which the call's guards verify each time. The user's own objects are never passed.
"""

from __future__ import annotations

import functools
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.ir.graph import Region
from jitcore.ir.types import I64
from jitcore.ir.values import ZERO, Value, Var, const, static
from jitcore.runtime.calling import sites
from jitcore.runtime.calling.error_helpers import form_of
from jitcore.runtime.cuda.device_views import is_device_view
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.libraries import belongs_to_numpy
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Columns, DictValue, Items, ListValue
from jitcore.trace.core.static_values import try_to_fix
from jitcore.trace.core.values import Array, Opaque, Scalar, Traced, Union, is_among, is_static
from jitcore.trace.core.wrappers import Wrapper
from jitcore.trace.numpy.core import memory_order

RANDOM_OBJECTS: dict[type, Callable[[], object]] = {
    np.random.Generator: lambda: np.random.default_rng(0),
    np.random.RandomState: lambda: np.random.RandomState(0),
    **{
        cls: functools.partial(cls, 0)
        for cls in (np.random.SeedSequence, np.random.MT19937, np.random.PCG64, np.random.Philox, np.random.SFC64)
    },
}

_SHORT = 12  # a constant extent up to this is kept, since its relation to the others may matter

Filler = Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]]


def _well_behaved(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Data that most routines accept: a positive definite matrix, rising probabilities, or integer ones."""
    if len(shape) >= 2 and shape[-1] == shape[-2]:
        return np.eye(shape[-1]) + 1
    if dtype.kind not in "fc":
        return np.ones(shape)
    rising = _rising(shape, dtype) + 1
    return np.asarray(rising / (rising.sum() if shape else 2))


def _rising(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.arange(math.prod(shape)).reshape(shape)


@dataclass(frozen=True)
class Scale:
    """How large the samples are. Fields that are None leave things as they are in this call."""

    extent: int | None  # for a long or unknown extent
    integer: int | None  # for a run-time int
    keeps_short: bool = True


_SMALL = (Scale(_SHORT + 2, None), Scale(_SHORT + 4, 2), Scale(_SHORT + 3, 1))
_REAL = Scale(None, None)
# The last one serves shapes that do not fit each other, so that the call itself can say so.
_LAST_RESORTS = (_REAL, Scale(2, 1), Scale(3, 1), Scale(4, 2, keeps_short=False))


class Samples:
    """Makes a real value for each traced one, and remembers the arrays."""

    def __init__(self, scale: Scale, fill: Filler | None, readonly: Sequence[Array] = (), shrink: bool = False) -> None:
        self.scale, self.fill, self.readonly, self.shrink = scale, fill, readonly, shrink
        self.arrays: dict[Array, NDArray[Any]] = {}
        self.unknowns: list[Value] = []  # the run-time integers that were given a value
        self._examples = current().inputs.examples
        self._numbers = itertools.count(1)

    def make(self, x: Traced) -> Any:
        match x:
            case Array():
                return self.arrays[x] if x in self.arrays else self.arrays.setdefault(x, self._array(x))
            case Scalar():
                return x.cls(self._number(x.value))
            case Wrapper():
                return x.sample(self.make)
            case tuple():
                return tuple.__new__(type(x), map(self.make, x))
            case list():
                return [self.make(item) for item in x]
            case slice():
                return slice(*self.make((x.start, x.stop, x.step)))
            case ListValue():
                with current().b.inside(Region()):  # reading a list that lives in memory builds ops
                    return self._list(current().inputs.contents(x))
            case DictValue():
                return {key: self.make(item) for key, item in current().inputs.contents(x).values.items()}
            case Opaque() if x.cls in RANDOM_OBJECTS:
                return RANDOM_OBJECTS[x.cls]()
            case int() if self.shrink and self.scale.extent and x > self.scale.extent:
                return self.scale.extent
        if getattr(x, "cls", None) is range:
            return range(self._extent(Var(I64)))
        if is_static(x) and (not callable(x) or belongs_to_numpy(x) or x in (bool, int, float, complex)):
            return x
        raise refuse("a library call on", x)

    def _example(self, value: Value) -> Any:
        """The value in this call, where the function's inputs decide it."""
        if value in self._examples:
            return self._examples[value]
        if not all(variable in self._examples for variable in value.variables()):
            return None
        return static(value.substitute({variable: const(self._examples[variable]) for variable in value.variables()}))

    def _number(self, value: Value) -> Any:
        example = self._example(value)
        if value.scalar.kind in "fc":
            return 1 - 0.5 ** next(self._numbers) if example is None or self.scale.integer else example
        self.unknowns.append(value)
        if self.scale.integer is not None:
            return self.scale.integer
        return next(self._numbers) if example is None else min(example, self.scale.extent or example)

    def _extent(self, extent: Value) -> int:
        known, scale = static(extent), self.scale
        if known is None:
            self.unknowns.append(extent)
        elif known <= (_SHORT if scale.keeps_short else 1):
            return known
        example = self._example(extent)
        if scale.extent is not None:
            return 1 if example == 1 and scale.integer is None else scale.extent  # np.cov drops such an axis
        return _SHORT if example is None else int(example)

    def _array(self, x: Array) -> NDArray[Any]:
        memory_order.settle_layout(x)
        shape, order = tuple(map(self._extent, x.extents)), x.type.order
        array = np.empty([shape[axis] for axis in order], x.dtype).transpose(np.argsort(order))
        example = self._examples.get(x.value) if self.fill is None and isinstance(x.value, Var) else None
        unreadable = example is None or is_device_view(example)  # its data is on a GPU
        array[...] = (self.fill or _well_behaved)(shape, x.dtype) if unreadable else example
        if x.readonly and ZERO in x.type.strides:  # a result may be laid out by its argument's strides
            repeated = tuple(slice(1 if stride == ZERO else None) for stride in x.type.strides)
            array = np.broadcast_to(array[repeated], shape)
        array.flags.writeable = not x.readonly and not is_among(x, self.readonly)
        return array

    def _list(self, contents: Items | Columns) -> list[Any]:
        if not isinstance(contents, Columns):
            return [self.make(item) for item in contents.values]
        model = contents.element.rebuild(lambda type, declared: Var(type))
        options = itertools.cycle(model.options if isinstance(model, Union) else [model])
        return [self.make(next(options)) for _ in range(self._extent(contents.count))]


@dataclass
class Findings:
    """The result of one call, and the sample for each array that was passed."""

    result: Any
    samples: Samples
    written: Sequence[Array] = ()

    def viewed(self, array: NDArray[Any]) -> bool:
        return any(np.may_share_memory(array, other) or array is other for other in self.samples.arrays.values())


@dataclass
class Probe:
    """Calls a function on samples. `shrink` makes large constant ints small, where they are only sizes."""

    name: str
    function: Callable[..., Any]
    args: Sequence[Traced]
    keywords: Mapping[str, Traced]
    shrink: bool = False

    def __post_init__(self) -> None:
        self._errors: list[Exception] = []

    def run(self) -> Findings:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            findings = self._find()
            findings.written = self._written(findings.samples)
        return findings

    def _find(self) -> Findings:
        small = list(self._at(_SMALL))
        agree = len({form_of(findings.result) for findings in small}) == 1
        if agree and not isinstance(small[0].result, list):
            return small[0]
        if small:
            # As with np.split, sizes or ints decide the result's structure, so they must be constants.
            for unknown in small[0].samples.unknowns:
                try_to_fix(unknown)
            if agree:
                return small[0]
            if small[0].samples.unknowns:
                raise Unsupported(f"{self.name}, whose kind of result depends on run-time values here")
        for findings in self._at(_LAST_RESORTS):
            return findings
        error = self._errors[0]
        if all(isinstance(other, TypeError) for other in self._errors):
            evaluate(sites.throw, error)
        raise Unsupported(f"{self.name} with these arguments ({error})", "check the arguments")

    def _at(self, scales: Sequence[Scale]) -> Iterator[Findings]:
        for scale in scales:
            for fill in (_well_behaved, _rising, np.zeros, *([None] if scale is _REAL else [])):
                if findings := self._call(Samples(scale, fill, (), self.shrink)):
                    yield findings
                    break

    def _call(self, samples: Samples) -> Findings | None:
        args, keywords = samples.make(list(self.args)), {k: samples.make(v) for k, v in self.keywords.items()}
        try:
            return Findings(self.function(*args, **keywords), samples)
        except Exception as error:
            self._errors.append(error)
            return None

    def _written(self, model: Samples) -> list[Array]:
        """The arrays that may not be read-only. Comparing values would miss a sort of what is sorted already."""

        def accepts(*readonly: Array) -> bool:
            return self._call(Samples(model.scale, model.fill, readonly, self.shrink)) is not None

        arrays, untouched = list(model.arrays), Samples(model.scale, model.fill, (), self.shrink)
        # Foreign code may write without asking whether it can.
        changed = [x for x in arrays if untouched.make(x).tobytes() != model.arrays[x].tobytes()]
        return changed if not arrays or accepts(*arrays) else [x for x in arrays if x in set(changed) or not accepts(x)]
