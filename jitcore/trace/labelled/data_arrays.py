"""xarray's DataArray, in element-wise operations on operands that have the same dimensions and coordinates."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from jitcore.runtime.calling import guards, labelled
from jitcore.runtime.calling.guards import Attribute, Converted, Item, Known
from jitcore.runtime.calling.sites import Template
from jitcore.trace.boundary.boxing import Boxer
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.lookup import is_library_class
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Keywords, Opaque, Traced, is_number
from jitcore.trace.core.wrappers import unwraps
from jitcore.trace.labelled import base
from jitcore.trace.labelled.base import Labelled, Values
from jitcore.trace.numpy.core import arrays

_UNEQUAL = "DataArrays whose dimensions or coordinates differ"


class Description(NamedTuple):
    dims: tuple[Hashable, ...]
    name: Any
    attrs: tuple[tuple[Any, Any], ...]


@dataclass(eq=False)
class DataArray(Labelled):
    """A DataArray with the coordinates of `like`, which is one of the caller's."""

    values: Array
    like: Opaque
    about: Description
    origin: Opaque | None = None

    @property
    def cls(self) -> type:
        return self.like.cls

    @property
    def label(self) -> Description:
        return self.about

    @property
    def parts(self) -> tuple[Traced, ...]:
        return self.values, self.like, self.origin

    @classmethod
    def from_parts(cls, label: Description, parts: Sequence[Any]) -> Self:
        return cls(parts[0], parts[1], label, parts[2])

    def box(self, boxer: Boxer) -> Template:
        if self.origin:
            return boxer.box(self.origin)
        return boxer.apply(labelled.make_data_array, self.values, self.like, self.about.name, self.about.attrs)

    def exposed(self) -> Values:
        return self.values

    def attribute(self, name: str) -> Traced:
        known: dict[str, Any] = {"data": self.values, "dims": self.about.dims, "name": self.about.name}
        found: Traced = known[name] if name in known else super().attribute(name)
        return found

    def method(self, name: str) -> Callable[..., Traced] | None:
        return (lambda: self.values) if name == "to_numpy" else None

    def unary(self, name: str) -> Traced:
        return _apply(getattr(operator, name), lambda x: abstract.unary(name, x), [self])

    def binary(self, name: str, x: Traced, y: Traced) -> Traced:
        if name == "matmul":
            raise refuse("a product of", x, y)
        return _apply(getattr(operator, f"__{name}__"), lambda a, b: abstract.binary(name, a, b), [x, y])

    def call_numpy(self, function: Any, args: Sequence[Traced], keywords: Keywords) -> Traced:
        is_plain = isinstance(function, np.ufunc) and not function.signature and function.nout == 1
        if not is_plain or keywords or len(args) != function.nin:
            raise refuse(f"{getattr(function, '__name__', 'a call')} of", self)
        return _apply(function, lambda *operands: abstract.call(function, operands, {}), args)


def _aligned(like: DataArray, x: Traced) -> Traced:
    if is_number(x):
        return x
    if not isinstance(x, DataArray | Array):
        raise refuse("a DataArray together with", x)
    values = x.values if isinstance(x, DataArray) else x
    if isinstance(x, DataArray) and x.about.dims == like.about.dims:
        base.expect_agreement(labelled.same_coordinates, like.like, x.like, _UNEQUAL)
    elif isinstance(x, DataArray) or values.ndim != like.values.ndim:
        raise Unsupported(_UNEQUAL)
    for n, m in zip(values.extents, like.extents, strict=True):
        base.expect(builder().apply("equal", n, m), _UNEQUAL)
    return arrays.view(values, like.extents, lambda *at: at, values.type.order)


def _apply(real: Callable[..., Any], compute: Callable[..., Traced], args: Sequence[Traced]) -> Traced:
    """The options and the version decide which attributes are kept, so xarray is asked."""
    like, xarray = next(x for x in args if isinstance(x, DataArray)), sys.modules["xarray"]
    values, options = compute(*(_aligned(like, x) for x in args)), xarray.core.options.OPTIONS
    for option in ("keep_attrs", "arithmetic_broadcast"):
        current().inputs.guard(guards.Equals(Item(Known(options), option), options[option]))
    marked = {"coordinate": ((), 0, {"kept": True})}

    def make(x: Any) -> object:
        dims, name, attrs = x.about
        return xarray.DataArray(base.sample_of(x.values, make), marked, dims, name, dict(attrs))

    result = base.trial(real, args, {}, make)

    def wrapped(known: Traced) -> DataArray:
        if not isinstance(known, Array) or known.dtype != result.dtype or not result.coordinate.attrs:
            raise Unsupported("an operation that changes the coordinates or the dtype of a DataArray")
        return DataArray(known, like.like, Description(*labelled.describe_data_array(result)))

    return flow.split(values, wrapped)


@unwraps
def _unwrap(value: Any, path: guards.Path) -> DataArray | None:
    if not is_library_class(type(value), "xarray", "DataArray"):
        return None
    inputs, about = current().inputs, Description(*labelled.describe_data_array(value))
    data, place = value.variable._data, Attribute(Attribute(path, "_variable"), "_data")
    inputs.guard(guards.TypeIs(path, type(value)))
    inputs.guard(guards.TypeIs(place, type(data)))
    described = guards.Equals(Converted(path, labelled.describe_data_array), tuple(about))
    if type(data) is not np.ndarray or not base.passes(labelled.is_plain_data_array, value, path, [described]):
        return None
    values, own = inputs.lift(data, place), base.handle(value, path)
    return DataArray(values, own, about, own) if isinstance(values, Array) else None
