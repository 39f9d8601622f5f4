"""NumPy's other functions on dates and durations, as the same functions on ticks. The rest are library calls."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitcore.ir.types import I64, DType, scalar_type
from jitcore.ir.values import ZERO, Value, product
from jitcore.trace.control import flow
from jitcore.trace.control.join_types import NodeJoin
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate, require_machine_number
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import run_handler
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Columns, ListValue, new_list
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import (
    Array,
    Keywords,
    Operand,
    Traced,
    class_of,
    is_integer,
    is_operand,
    is_static,
    number,
)
from jitcore.trace.core.wrappers import DECLINED, overrides, wrappers_in
from jitcore.trace.dtypes import base, date_ufuncs, ticks
from jitcore.trace.dtypes.dates import Dates, assigned_ticks, folded, is_date, mapped, promotion_key
from jitcore.trace.lists import growable
from jitcore.trace.numpy.core import arrays, options, versions

Handler = Callable[..., Traced]

_HANDLERS: dict[int, Handler] = {}  # by the identity of the function, which each takes first


def _handles(names: str) -> Callable[[Handler], Handler]:
    """Register a handler for the NumPy functions and array methods with these names."""

    def register(handler: Handler) -> Handler:
        found = (getattr(owner, name, None) for name in names.split() for owner in (np, np.ndarray))
        _HANDLERS.update({id(function): handler for function in found if callable(function)})
        return handler

    return register


@overrides
def _override(function: Any, args: Sequence[Traced], keywords: Keywords) -> Traced:
    wrappers = list(wrappers_in([*args, *keywords.values()]))
    if not all(isinstance(x, Dates) for x in wrappers):
        return DECLINED
    dtype = base.requested_dtype(function, args, keywords)
    asks_for_dates = function is np.datetime64 or function is np.timedelta64 or (dtype is not None and is_date(dtype))
    if not (wrappers or asks_for_dates or (args and _listed_dtype(args[0]) is not None)):
        return DECLINED
    handler = date_ufuncs.call_ufunc if isinstance(function, np.ufunc) else _HANDLERS.get(id(function))
    return DECLINED if handler is None else run_handler(handler, [function, *args], keywords)


def _as_dates(x: Traced, *others: Traced, kinds: str = "mM") -> Dates:
    """The first argument, where the others are only options."""
    if not isinstance(x, Dates) or x.dtype.kind not in kinds or any(wrappers_in(others)):
        raise refuse("this function of", x, *others)
    return x


def _wrapped(result: Traced, dtype: DType) -> Traced:
    def wrap(x: Traced) -> Traced:
        if isinstance(plain := abstract.plain(x), list):
            return new_list([_wrapped(item, dtype) for item in plain])
        if not is_operand(x):
            raise refuse("dates in a", x)
        return Dates(x, dtype)

    return flow.split(result, wrap)


def _common(*given: Traced) -> tuple[list[Operand], DType]:
    """The ticks of each in the dtype that they all promote to. An integer goes with durations."""
    values = [x for x in given if isinstance(x, Dates) or is_integer(x)]
    keys = [promotion_key(x) for x in values]
    if len(values) < len(given) or {getattr(key, "kind", "i") for key in keys} not in ({"M"}, {"m"}, {"m", "i"}):
        raise refuse("mixing", *given)
    dtype: DType = evaluate(np.result_type, *(x.dtype for x in values if isinstance(x, Dates)))
    return [x.in_unit(dtype) if isinstance(x, Dates) else x for x in values], dtype


# Making and converting


@_handles("datetime64 timedelta64")
def _scalar(cls: type, /, *args: Traced) -> Dates:
    if is_static(args):
        return folded(cls, *args)
    x, *unit = args
    if isinstance(x, Dates) and x.cls is cls and not unit:
        return x
    dtype = folded(cls, 0, *map(static_value, unit, ["a unit"] * len(unit))).dtype if unit else None
    takes = (cls, int, np.int64, np.int32) if cls is np.timedelta64 else (cls, int)
    if dtype is None or class_of(x) not in takes:
        raise refuse(f"{cls.__name__}() of", *args)
    return Dates(mapped(lambda count: count, assigned_ticks(x, dtype)), dtype)


def _target_dtype(function: object, args: Sequence[Traced], keywords: Keywords, like: Traced = None) -> DType:
    """The dtype that is asked for, or else that of `like`, which also gives a generic dtype its unit."""
    dtype = base.requested_dtype(function, args, keywords)
    if dtype is None and base.dtype_argument(function, args, keywords) is not None:
        raise Unsupported("this dtype")
    is_generic = dtype is not None and is_date(dtype) and not ticks.has_unit(dtype)
    if isinstance(like, Dates) and (dtype is None or (is_generic and dtype.kind == like.dtype.kind)):
        return like.dtype
    if dtype is None or is_generic or dtype.metadata is not None:
        raise Unsupported("an array of dates with no unit")
    return dtype


def _on_ticks(function: Any, args: Sequence[Traced], keywords: Keywords, dtype: DType) -> Traced:
    """Call a function that takes a dtype, with ticks in place of the first argument and of the result."""
    plain = [x.ticks if isinstance(x, Dates) else x for x in args[:1]] + list(args[1:])
    if any(wrappers_in([*plain, *keywords.values()])):
        raise refuse(f"{function.__name__} of", *args)
    result = base.with_dtype(function, plain, keywords, I64.dtype if is_date(dtype) else dtype)
    return _wrapped(result, dtype) if is_date(dtype) else result


@_handles("empty zeros ones empty_like zeros_like ones_like")
def _new(function: Any, first: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    if isinstance(first, Dates) and not function.__name__.endswith("_like"):
        raise refuse("a shape that is a", first)
    given = [first, *args]
    like = first if base.dtype_argument(function, given, keywords) is None else None
    return _on_ticks(function, given, keywords, _target_dtype(function, given, keywords, like))


@_handles("full full_like")
def _full(function: object, first: Traced, fill_value: Traced, dtype: Traced = None, **keywords: Traced) -> Traced:
    like = fill_value if function is np.full else first
    target = _target_dtype(function, [first, fill_value, dtype], {}, like if dtype is None else None)
    if is_date(target) and (function is np.full_like or not isinstance(first, Dates)):
        is_dates = isinstance(fill_value, Dates)
        fill_value = _as_dates(fill_value).in_unit(target) if is_dates else assigned_ticks(fill_value, target)
    return _on_ticks(function, [first, fill_value], keywords, target)


@_handles("astype")
def _astype(function: object, x: Traced, /, dtype: Traced, *, copy: Traced = True) -> Traced:
    target, method = _target_dtype(function, [x, dtype], {}, x), np.ndarray.astype
    if function is np.astype and not isinstance(x.ticks if isinstance(x, Dates) else x, Array):
        raise refuse("np.astype of a", x)
    if isinstance(x, Dates) and target == x.dtype and not options.as_flag(copy, "copy"):
        return x
    if isinstance(x, Dates) and is_date(target):
        return _on_ticks(method, [x.in_unit(target)], {}, target)
    source = x.dtype if isinstance(x, Dates) else arrays.dtype_of(arrays.operand(x))
    if {source.kind, target.kind} - set("mMbiu") and np.dtype(float) not in (source, target):
        raise Unsupported(f"converting {source} to {target}")
    return _on_ticks(method, [x], {}, target)


@_handles("view")
def _view(function: object, x: Traced, /, dtype: Traced = None) -> Traced:
    return _on_ticks(function, [x], {}, _target_dtype(function, [x, dtype], {}, x if dtype is None else None))


def _listed_dtype(x: Traced) -> DType | None:
    """The dtype of the items, if `x` is a growing list of dates or durations."""
    contents = current().inputs.contents(x) if isinstance(x, ListValue) else None
    element = contents.element if isinstance(contents, Columns) else None
    is_dates = isinstance(element, NodeJoin) and element.label[0] is Dates and element.children[0].key() is np.int64
    return element.label[1] if is_dates and isinstance(element, NodeJoin) else None


def _from_list(x: Traced, dtype: DType | None) -> Traced:
    """The array of a list of scalars that have one dtype, which is also the one that is asked for, if any is."""
    if isinstance(x, ListValue) and (listed := _listed_dtype(x)) is not None and (dtype is None or dtype == listed):
        items = growable.to_columns(current().inputs.contents(x))
        if dtype is None:
            require_machine_number(builder().apply("greater", items.count, 0), "an empty list changes an array's type")
        counts = arrays.generate(
            I64.dtype, [items.count], lambda i: arrays.reader(_as_dates(growable.read(items, i)).ticks, [])()
        )
        return Dates(counts, listed)
    if isinstance(x, list | tuple) and x and all(isinstance(item, Dates) for item in x):
        parts, common = _common(*x)
        if len({_as_dates(item).dtype for item in x}) == 1 and (dtype is None or dtype == common):
            return Dates(arrays.asarray(parts, I64.dtype), common)
    raise refuse("an array of dates from this", x)


@_handles("array asarray asanyarray")
def _array(function: object, x: Traced, /, dtype: Traced = None, **keywords: Traced) -> Traced:
    if isinstance(x, list | tuple | ListValue) and not keywords:
        return _from_list(x, None if dtype is None else _target_dtype(function, [x, dtype], {}))
    if isinstance(x, Dates) and _target_dtype(function, [x, dtype], {}, x) == x.dtype:
        return _rearrange(function, x, **keywords)
    if keywords or not isinstance(x.ticks if isinstance(x, Dates) else x, Array):
        raise refuse("an array of dates from a", x)
    return _astype(np.ndarray.astype, x, dtype)


# Moving elements


@_handles("copy reshape ravel flatten squeeze expand_dims transpose swapaxes moveaxis broadcast_to diagonal")
@_handles("flip fliplr flipud rot90 roll repeat tile delete split array_split ascontiguousarray asfortranarray")
@_handles("take take_along_axis")
def _rearrange(function: Any, a: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    x = _as_dates(a, args, list(keywords.values()))
    has_room = len(args) > {"take": 2, "ascontiguousarray": 0, "asfortranarray": 0}.get(function.__name__, len(args))
    if has_room or keywords.keys() & {"out", "dtype"}:
        raise Unsupported(f"{function.__name__} of dates with an `out` or a `dtype`")
    result = base.call(function, [x.ticks, *args], keywords)
    return x if result is x.ticks else _wrapped(result, x.dtype)


@_handles("shape ndim size argmin")
def _ask_ticks(function: object, a: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    return base.call(function, [_as_dates(a, args, list(keywords.values())).ticks, *args], keywords)


@_handles("fill")
def _fill(function: object, a: Traced, value: Traced, /) -> None:
    if _as_dates(value).dtype != _as_dates(a).dtype or class_of(value) is np.ndarray:
        raise Unsupported("filling an array of dates with a value of another type")
    _as_dates(a).set_item(..., value)


@_handles("where")
def _where(function: Any, condition: Traced, x: Traced, y: Traced, /) -> Traced:
    choices, dtype = _common(x, y)
    return _wrapped(abstract.call(function, [arrays.operand(condition), *choices], {}), dtype)


@_handles("concatenate stack")
def _join(function: Any, parts: Traced, /, axis: Traced = 0) -> Traced:
    if not isinstance(parts, list | tuple):
        raise refuse("joining the dates in a", parts)
    counts, dtype = _common(*map(_as_dates, parts))
    return _wrapped(abstract.call(function, [tuple(counts), axis], {}), dtype)


@_handles("append")
def _append(function: Any, arr: Traced, values: Traced, axis: Traced = None) -> Traced:
    counts, dtype = _common(_as_dates(arr), _as_dates(values))
    return _wrapped(abstract.call(function, [*counts, axis], {}), dtype)


# Differences and reductions


@_handles("diff")
def _diff(function: object, a: Traced, n: Traced = 1, axis: Traced = -1) -> Traced:
    x = _as_dates(a)
    if not x.extents or not 1 <= options.as_int(n, "n") <= 4:
        raise Unsupported("this difference of dates")
    before = (slice(None),) * arrays.as_axis(axis, len(x.extents))
    for _ in range(options.as_int(n, "n")):
        x = _as_dates(x.binary("sub", x.get_item((*before, slice(1, None))), x.get_item((*before, slice(-1)))))
    return x


@_handles("min amin")
def _least(function: object, a: Traced, /, axis: Traced = None, *, keepdims: Traced = False) -> Traced:
    """NaT is the least of the ticks, so it wins as it should."""
    return _rearrange(function, a, axis, keepdims=keepdims)


def _by_sort_key(function: object, a: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    keys = mapped(ticks.sort_key, _as_dates(a, args, list(keywords.values())).ticks)
    return base.call(function, [keys, *args], keywords)


def _from_sort_keys(keys: Traced, like: Traced) -> Traced:
    return Dates(mapped(lambda key: builder().apply("add", key, 1), arrays.operand(keys)), _as_dates(like).dtype)


_handles("argmax")(_by_sort_key)


@_handles("max amax")
def _greatest(function: object, a: Traced, /, axis: Traced = None, *, keepdims: Traced = False) -> Traced:
    return _from_sort_keys(_by_sort_key(function, a, axis, keepdims=keepdims), a)


@_handles("ptp")
def _range(function: object, a: Traced, axis: Traced = None, *, keepdims: Traced = False) -> Traced:
    ends = _greatest(np.max, a, axis, keepdims=keepdims), _least(np.min, a, axis, keepdims=keepdims)
    return abstract.binary("sub", *ends)


def _total(add: Any, find: Any, a: Traced, *args: Traced, **keywords: Traced) -> Dates:
    """`add` sums the durations, and `find` counts the NaTs among the same ones."""
    x = _as_dates(a, kinds="m")
    if not versions.DATES_WRAP:
        raise Unsupported("a sum of durations, which may overflow")
    parts = [abstract.call(add, [x.ticks, *args], keywords)]
    parts.append(abstract.call(find, [date_ufuncs.call_ufunc(np.isnat, x), *args], keywords))

    def element(total: Value, missing: Value) -> Value:
        return ticks.nat_if(builder().apply("not_equal", missing, 0), total)

    return Dates(arrays.elementwise(element, I64.dtype, list(map(arrays.operand, parts)), [I64, I64]), x.dtype)


_handles("cumsum")(lambda function, a, /, axis=None: _total(np.cumsum, np.cumsum, a, axis))


@_handles("sum")
def _sum(function: object, a: Traced, /, axis: Traced = None, *, keepdims: Traced = False) -> Dates:
    return _total(np.sum, np.sum, a, axis, keepdims=keepdims)


@_handles("mean")
def _mean(function: object, a: Traced, /, axis: Traced = None, *, keepdims: Traced = False) -> Traced:
    extents = _as_dates(a).extents
    count = product(extents[k] for k in arrays.as_axis_tuple(axis, len(extents)))
    return date_ufuncs.call_ufunc(np.divide, _sum(np.sum, a, axis, keepdims=keepdims), number(count))


# Sorting and searching


@_handles("sort")
def _sort(function: object, a: Traced, /, axis: Traced = -1, kind: Traced = None) -> Traced:
    if not _as_dates(a).extents or (function is not np.sort and axis is None):
        raise Unsupported("this sort of dates")
    ordered = _from_sort_keys(_by_sort_key(np.sort, a, axis, kind), a)
    if function is np.sort:
        return ordered
    _as_dates(a).set_item(..., ordered)
    return None


@_handles("argsort")
def _argsort(
    function: object, a: Traced, /, axis: Traced = -1, kind: Traced = None, *, stable: Traced = None
) -> Traced:
    if (kind, stable) not in (("stable", None), ("mergesort", None), (None, True)):
        raise Unsupported("an unstable argsort of dates")  # NumPy orders their ties otherwise than those of integers
    return _by_sort_key(np.argsort, a, axis, "stable")


@_handles("searchsorted")
def _searchsorted(function: object, a: Traced, /, v: Traced, side: Traced = "left") -> Traced:
    """A binary search that converts only the elements it meets, so that in a loop no table is copied."""
    b, table, keys = builder(), _as_dates(a), _as_dates(v)
    if len(table.extents) != 1 or table.dtype.kind != keys.dtype.kind:
        raise refuse("searching", a, v)
    precedes = "less" if options.as_choice(side, "side", ("left", "right")) == "left" else "less_equal"
    dtype, (n,) = evaluate(np.result_type, table.dtype, keys.dtype), table.extents
    convert, counts = ticks.converter(table.dtype, dtype), arrays.as_ndarray(table.ticks)
    steps = b.cast(b.apply("bit_length", b.cast(n, scalar_type("u8"))), I64)
    read = arrays.reader(arrays.operand(keys.in_unit(dtype)), keys.extents)

    def halve(key: Value, step: Value, low: Value, high: Value) -> list[Value]:
        middle = b.apply("right_shift", b.apply("add", low, high), 1)
        met = ticks.sort_key(convert(arrays.load(counts, [b.apply("minimum", middle, n - 1)])))
        is_after = b.all([b.apply("less", low, high), b.apply(precedes, met, key)])
        return [b.select(is_after, b.apply("add", middle, 1), low), b.select(is_after, high, middle)]

    def position(*at: Value) -> Value:
        return b.serial(0, steps, functools.partial(halve, ticks.sort_key(read(*at))), [ZERO, n])[0]

    return arrays.result(I64.dtype, keys.extents, position)
