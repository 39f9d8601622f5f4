"""What Python's own iterables hold: the count and the items of a list, a dict, a range or a string."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import fits_int64
from jitcore.ir.values import INT64, ONE, Value, const
from jitcore.trace.boundary import python_calls
from jitcore.trace.control import flow
from jitcore.trace.control.iteration import (
    RESCUE_UNROLL,
    Consumer,
    Indexed,
    Iterator,
    Range,
    Stop,
    delegate,
    for_each,
    size,
)
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import fail, require_machine_number
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Columns, DictValue, Instance, ListValue, StoredList, new_list
from jitcore.trace.core.values import Array, Opaque, Symbolic, Traced, Union, class_of, is_number, number, value_of
from jitcore.trace.numpy.core import subscripts
from jitcore.trace.python import containers, dicts, strings


@dataclass(eq=False)
class DictView(Symbolic):
    """The result of `keys`, `values` or `items`: `name` says which."""

    of: DictValue
    name: str

    @property
    def cls(self) -> type:
        return type(getattr({}, self.name)())

    @property
    def born(self) -> int:
        return self.of.slot.born


def known_items(values: Sequence[Traced]) -> Indexed:
    """A few tuples, such as a stencil's offsets, are best as constants even where they are alike."""
    few_tuples = 0 < len(values) <= RESCUE_UNROLL and isinstance(values[0], tuple)
    return Indexed(
        const(len(values)), lambda i: containers.pick(values, i), few_tuples or not containers.is_uniform(values)
    )


def _list_items(x: ListValue) -> Indexed:
    contents = containers.contents_of(x)
    items = Indexed(contents.count, number) if isinstance(contents, Columns) else known_items(contents.values)

    def unchanged() -> None:
        # Only a run can show a change through another of its names, or in a recursive call.
        if isinstance(x, StoredList) or any(frame.compiled for frame in current().calls):
            same = builder().apply("equal", containers.list_length(x), items.count)
            require_machine_number(same, "a list changes length while it is iterated")

    def item(i: Value) -> Traced:
        unchanged()
        items.require_unchanged()
        return containers.list_item(x, i)

    items.item, items.watched, items.exhausted = item, {x: x.resizes}, unchanged
    return items


def _dict_items(view: DictView) -> Indexed:
    if dicts.is_ragged(view.of):
        rows = [_list_items(ListValue(row)) for row in view.of.group.keys_and_values(view.of.index)]
        pairs = Indexed(rows[0].count, lambda i: (rows[0].item(i), rows[1].item(i)))
        return pairs if view.name == "items" else rows[view.name == "values"]
    keys = list(dicts.entries(view.of))

    def present() -> Sequence[Traced]:
        entries = dicts.entries(view.of)
        if list(entries) != keys:
            raise Unsupported("a dict that changes size while it is iterated")
        return tuple(getattr(entries, view.name)())

    def exhausted() -> None:
        present()

    return Indexed(const(len(keys)), lambda i: containers.pick(present(), i), True, exhausted=exhausted)


@abstract.indexed.implementation
def indexed(x: Traced) -> Indexed:
    match x:
        case Indexed():
            return x
        case range() | Range():
            return _range(x)
        case tuple() | list() | frozenset():
            return known_items(tuple[Any, ...](x))
        case enum.EnumMeta() if abstract.special_method(x, "__iter__") is None:
            return known_items(tuple(x))
        case Array():
            if x.ndim == 0:
                fail(TypeError, "iteration over a 0-d array")
            return Indexed(x.extents[0], lambda i: subscripts.along_first_axis(x, i))
        case ListValue():
            return _list_items(x)
        case DictValue():
            return _dict_items(DictView(x, "keys"))
        case DictView():
            return _dict_items(x)
        case Iterator():
            source = x.take()
            return source if isinstance(source, Indexed) else indexed(_collect(source))
        case Union():
            return indexed(flow.split(x, to_list))
    if strings.is_text(x):
        return strings.characters(x)
    if (inner := delegate(x)) is not x:
        return indexed(inner)
    if x is None or is_number(x):
        fail(TypeError, f"{class_of(x).__name__!r} object is not iterable")
    raise refuse("iteration over", x)


def _range(x: range | Range) -> Indexed:
    b = builder()
    start, stop, step = (value_of(part) for part in (x.start, x.stop, x.step))
    for bound in (start, stop):
        current().inputs.expect_size(bound)
    rising = b.apply("greater_equal", step, 0)
    low, high, stride = (b.select(rising, x, y) for x, y in ((start, stop), (stop, start), (step, -step)))
    return Indexed(_steps_between(low, high, stride), lambda i: number(start + step * i, int))


def _steps_between(low: Value, high: Value, stride: Value) -> Value:
    """Bounds such as `sys.maxsize` are common in loops that end with `break`, so nothing here may overflow."""
    b, distance = builder(), high - low
    fits = b.pure(ops.EXACT, high, low, of="sub")
    if stride == ONE:  # no loop lives to see the end of 2**63 iterations
        return b.select(fits, distance, b.select(b.apply("less", low, high), INT64[1], 0))
    require_machine_number(b.all([fits, b.pure(ops.WITHIN, stride - 1, const(INT64[1]))]))
    if fits_int64(distance + stride):
        return b.ceil_divide(distance, stride)
    return b.apply("floor_divide", b.apply("maximum", distance, 0) - 1, stride) + 1


def length(x: Traced) -> Traced:
    """`len(x)`."""
    if isinstance(x, Union):
        return flow.split(x, length)
    if (method := abstract.special_method(x, "__len__")) is not None:
        return abstract.call(method, [], {})
    if isinstance(x, ListValue):
        return number(containers.list_length(x), int)
    if x is None or is_number(x) or isinstance(x, Iterator) or (isinstance(x, Array) and x.ndim == 0):
        fail(TypeError, f"object of type {class_of(x).__name__!r} has no len()")
    if isinstance(x, Instance):
        fail(TypeError, f"object of type {x.cls.__name__!r} has no len()")
    if isinstance(x, Opaque) and not strings.is_text(x) and delegate(x) is x:
        raise refuse("len() of", x)
    if strings.is_left_to_python(x):
        return python_calls.call_number(int, len, x, outside=False)
    return number(size(indexed(x)), int)


@abstract.to_list.implementation
def to_list(x: Traced) -> ListValue:
    if isinstance(x, ListValue):
        return containers.copy_list(x)
    return _collect(lambda consume, stop: for_each(x, consume, stop=stop))


def materialized(x: Traced) -> Traced:
    """A list in place of an iterator, for a Python function that would use it up."""
    if not isinstance(x, Iterator | DictView):
        return x

    def in_python(reason: Unsupported) -> Traced:
        result = python_calls.call_object(list, list)
        for_each(x, lambda item: python_calls.call(list.append, result, item))
        return result

    return flow.first_that_compiles(lambda: to_list(x), in_python)


def _collect(produce: Callable[[Consumer, Stop | None], None]) -> ListValue:
    result = new_list(())
    produce(lambda item: containers.append(result, item), None)
    return result
