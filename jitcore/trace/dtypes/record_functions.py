"""The functions that make, copy and describe arrays of records."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jitcore.ir.types import DType
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import run_handler
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Keywords, Traced
from jitcore.trace.core.wrappers import DECLINED, overrides
from jitcore.trace.dtypes import base, words
from jitcore.trace.dtypes.records import Records, allocate, is_structured
from jitcore.trace.numpy.core import arrays, memory_order


@overrides
def _override(function: object, args: Sequence[Traced], keywords: Keywords) -> Traced:
    if function is np.dtype:
        made: DType = evaluate(
            np.dtype, *map(base.constant, args), **{k: base.constant(x) for k, x in keywords.items()}
        )
        return made
    dtype, first = base.requested_dtype(function, args, keywords), args[0] if args else None
    if (function is np.zeros or function is np.empty) and dtype is not None and is_structured(dtype):
        return run_handler(_new, [function, dtype, *args], keywords)
    if isinstance(first, Records) and (handler := _HANDLERS.get(id(function))) is not None:
        return run_handler(handler, args, keywords)
    return DECLINED


def _new(make: Any, known: DType, /, shape: Traced, dtype: Traced, order: Traced = "C") -> Records:
    extents = arrays.as_shape(shape)
    return allocate(make, extents, memory_order.as_order(order, len(extents)), known, np.ndarray)


def _as_array(x: Records) -> Records:
    if x.is_row:
        raise refuse("this function of a", x)
    return x


def _like(make: Any, x: Records) -> Records:
    order = memory_order.as_order("K", len(x.extents), words.firsts(x.words))
    return allocate(make, x.extents, order, x.dtype, _as_array(x).kind)


def _copy(x: Records, order: Traced, kind: type) -> Records:
    if order not in ("C", "F", "K"):
        raise Unsupported("this order for a copy of records")
    axes = memory_order.as_order(order, len(x.extents), words.firsts(x.words))
    return x.gather(x.extents, axes, lambda *at: at, kind)


def _copy_method(x: Records, /, order: Traced = "C") -> Records:
    copied = _copy(x, order, np.ndarray if x.is_row else x.kind)
    return replace(copied, kind=x.kind, origin=None) if x.is_row else copied


def _view(x: Records, kind: Traced = None, /) -> Records:
    if kind is not None and kind is not np.recarray and kind is not np.ndarray:
        raise Unsupported("a view of records as another dtype")
    cls = _as_array(x).kind if kind is None else np.recarray if kind is np.recarray else np.ndarray
    return Records(x.words.viewed(x.words.value), np.zeros(0, x.dtype).view(cls).dtype, cls, x.offset)


_FUNCTIONS: dict[object, Callable[..., Traced]] = {
    np.empty_like: lambda x, /: _like(np.empty, x),
    np.zeros_like: lambda x, /: _like(np.zeros, x),
    np.array: lambda x, /: _copy(_as_array(x), "K", np.ndarray),
    np.copy: lambda x, /: _copy(_as_array(x), "K", np.ndarray),
    np.ndarray.copy: _copy_method,
    np.asarray: lambda x, /: x if x.kind is np.ndarray else _view(x, np.ndarray),
    np.asanyarray: lambda x, /: _as_array(x),
    np.ndarray.view: _view,
    np.shape: lambda x, /: x.attribute("shape"),
    np.ndim: lambda x, /: x.attribute("ndim"),
    np.size: lambda x, /: x.attribute("size"),
}
_HANDLERS = {id(function): handler for function, handler in _FUNCTIONS.items()}
