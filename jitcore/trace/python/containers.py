# mypy: disable-error-code="arg-type,assignment,attr-defined,call-overload,index,list-item,misc"
# mypy: disable-error-code="no-any-return,operator,return-value,type-var,union-attr,unused-ignore"
"""Tuples and lists, and what they share with dicts."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from jitcore.ir.values import TRUE, ZERO, Value, const, static
from jitcore.runtime.calling import site_helpers
from jitcore.trace.boundary import exits, python_calls
from jitcore.trace.boundary.outside_state import APPENDED, UNREAD
from jitcore.trace.control import flow, iteration
from jitcore.trace.control.join_types import NOTHING
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder, current, evaluate, fail, require, static_value, try_to_fix
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Columns, Container, DictValue, Entries, Items, ListValue, StoredList, new_list
from jitcore.trace.core.untyped import Traced
from jitcore.trace.core.values import Scalar, Union, class_of, is_integer, is_number, is_static, number, value_of
from jitcore.trace.lists import growable
from jitcore.trace.numpy.core import arrays, subscripts
from jitcore.trace.python import dicts, sequences, strings

MAX_CHOICES = 64  # items to choose among with a chain of tests
_SELECTED = 4  # numbers to choose among without a table
_SHORT_REPEAT = 16


def contents_of(x: Container) -> Any:
    return current().inputs.contents(x)


def update(x: Container, contents: Items | Columns | Entries) -> None:
    trace = current()
    if x.path is not None and x.slot.write_back is None:
        exits.write_back_on_exit(x.slot, site_helpers.overwrite, x)
        trace.inputs.changed[x] = None
    if isinstance(x, StoredList):
        assert not isinstance(contents, Entries)
        x.store(contents)
    else:
        trace.journal.assign(x.slot, contents)
    exits.note_change(x)


# Items


def is_uniform(values: Sequence[Traced]) -> bool:
    """Whether the values are numbers of one class, or tuples of numbers that are alike."""

    def outline(x: Traced) -> Hashable:
        if isinstance(x, tuple):
            return type(x), *map(outline, x)
        return class_of(x) if is_number(x) else object()

    return len(set(map(outline, values))) <= 1


def pick(values: Sequence[Traced], index: Value) -> Traced:
    """`values[index]`, for an index that is in range."""
    b = builder()
    if (k := static(index)) is not None:
        return values[k]
    if not values:
        fail(IndexError, "index out of range")
    if is_number(values[0]) and is_uniform(values) and len(values) <= _SELECTED:
        chosen = value_of(values[-1])
        for k in range(len(values) - 1):
            chosen = b.select(b.apply("equal", index, k), value_of(values[k]), chosen)
        return number(chosen, class_of(values[0]))
    if is_uniform(values):
        return growable.read(growable.table(values), index)
    if all(map(_is_row, values)):
        growable.element_join_type(
            values
        )  # moves the rows to memory, where a choice among them is one list and no union
    elif len(values) <= MAX_CHOICES:
        try_to_fix(index, directly=True)

    def among(low: int, high: int) -> Traced:
        middle = (low + high) // 2
        if high - low == 1:
            return values[low]
        return flow.branch(b.apply("less", index, middle), lambda: among(low, middle), lambda: among(middle, high))

    return among(0, len(values))


def _is_row(x: Traced) -> bool:
    """Whether it is a list of numbers that the traced code made."""
    if isinstance(x, StoredList) or not isinstance(x, ListValue) or x.path is not None or not x.allocation_sites:
        return isinstance(x, StoredList)
    return isinstance(x.slot.value, Columns) or all(map(is_number, x.slot.value.values))


def list_length(x: ListValue) -> Value:
    contents = contents_of(x)
    return contents.count if isinstance(contents, Columns) else const(len(contents.values))


def list_item(x: ListValue, index: Value) -> Traced:
    contents = contents_of(x)
    if isinstance(contents, Items):
        return pick(contents.values, index)
    if contents.element == NOTHING:
        fail(IndexError, "list index out of range")
    return growable.read(contents, index)


def _position(key: Traced, length: Value, kind: type) -> Value:
    if key is None or isinstance(key, str | tuple | ListValue) or (is_number(key) and not is_integer(key)):
        fail(TypeError, f"{kind.__name__} indices must be integers or slices, not {class_of(key).__name__}")
    if length == ZERO:
        fail(IndexError, f"{kind.__name__} index out of range")
    return subscripts.checked_index(arrays.as_index(key), length, f"{kind.__name__} index out of range")


def get_item(x: Traced, key: Traced) -> Traced:
    if is_static(x) and is_static(key):
        return evaluate(operator.getitem, x, key)
    if isinstance(x, DictValue):
        return dicts.get_item(x, key)
    if isinstance(key, slice) and strings.is_text(x):
        return python_calls.call_object(class_of(x), operator.getitem, x, key)
    if isinstance(x, ListValue) and not isinstance(key, slice):
        return list_item(x, _position(key, list_length(x), list))
    if not isinstance(key, slice):
        items = sequences.indexed(x)
        return items.item(_position(key, iteration.size(items), class_of(x)))
    if isinstance(x, ListValue) and isinstance(contents := contents_of(x), Columns):
        start, step, count = subscripts.slice_range(key, contents.count)
        if contents.element == NOTHING:
            return new_list(())
        return ListValue(
            growable.generate(contents.element, count, lambda i: growable.read(contents, start + step * i))
        )
    if isinstance(x, ListValue) and not is_static(key) and is_uniform(values := contents_of(x).values):
        return get_item(ListValue(growable.table(values)), key)
    known = _known_slice(key)
    if isinstance(x, ListValue):
        return new_list(evaluate(operator.getitem, contents_of(x).values, known))
    if isinstance(x, iteration.Range):
        raise Unsupported("a slice of a range whose bounds are not constants")
    return evaluate(operator.getitem, x, known)


def set_item(x: ListValue | DictValue, key: Traced, value: Traced) -> None:
    contents = contents_of(x)
    if isinstance(x, DictValue):
        dicts.set_item(x, key, value)
    elif isinstance(key, slice):
        _set_slice(x, key, sequences.to_list(value))
    else:
        index = _position(key, list_length(x), list)
        if isinstance(contents, Items) and not is_number(value) and not isinstance(value, Union):
            try_to_fix(index, directly=True)
        if isinstance(contents, Items) and (k := static(index)) is not None:
            update(x, Items((*contents.values[:k], value, *contents.values[k + 1 :])))
        else:
            room = growable.with_room_for(contents, value)
            growable.write(room, index, value)
            if room is not contents or x.path is not None:
                update(x, room)
            current().note_change(x)


def _set_slice(x: ListValue, key: slice, new: ListValue) -> None:
    contents = contents_of(new)
    if key.step is not None or (is_static(key) and isinstance(contents, Items) and isinstance(contents_of(x), Items)):
        _edit(x, lambda items: items.__setitem__(_known_slice(key), iteration.unpack(new)))
        return
    result = get_item(x, slice(0 if key.start is None else key.start))
    kept = list_length(result) + builder().apply("maximum", subscripts.slice_range(key, list_length(x))[2], 0)
    extend(result, new)
    extend(result, get_item(x, slice(number(kept, int), None)))
    replace(x, result)


def _known_slice(key: slice) -> slice:
    return slice(*static_value((key.start, key.stop, key.step), "a slice of a sequence"))


def delete_item(x: Traced, key: Traced) -> None:
    if isinstance(x, DictValue):
        dicts.pop(x, key)
    elif isinstance(x, ListValue):
        if not isinstance(key, slice):
            _pop(x, key)
        elif key.step is None:
            _set_slice(x, key, new_list(()))
        else:
            _edit(x, lambda items: items.__delitem__(_known_slice(key)))
    elif (special := abstract.special_method(x, "__delitem__")) is not None:
        abstract.call(special, [key], {})
    else:
        raise refuse("deleting an item of", x)


# Operators


def binary(name: str, x: Traced, y: Traced) -> Traced:
    same_kind = isinstance(x, tuple) and isinstance(y, tuple) or class_of(x) is class_of(y) is list  # noqa: RUF021
    if name == "add" and same_kind:
        if isinstance(x, tuple):
            return (*x, *y)
        result = copy_list(x)
        extend(result, y)
        return result
    if name == "mul" and (is_integer(x) or is_integer(y)):
        return _repeat(y, x) if is_integer(x) else _repeat(x, y)
    if name in ("eq", "ne", "lt", "le", "gt", "ge") and same_kind:
        if isinstance(x, ListValue) and any(isinstance(contents_of(z), Columns) for z in (x, y)):
            return python_calls.call_number(bool, site_helpers.compare, name, x, y)
        return _compare(name, iteration.unpack(x), iteration.unpack(y))
    return NotImplemented


def _repeat(sequence: Traced, times: Traced) -> Traced:
    if isinstance(sequence, ListValue) and isinstance(contents_of(sequence), Columns):
        result = new_list(())
        iteration.for_each(abstract.call(range, [times], {}), lambda _: extend(result, sequence))
        return result
    b, items = builder(), iteration.unpack(sequence)
    numbers = isinstance(sequence, ListValue) and len(items) == 1 and (is_number(items[0]) or items[0] is None)
    if numbers and (isinstance(times, Scalar) or times > _SHORT_REPEAT):
        count = b.apply("maximum", arrays.as_index(times), 0)
        require(b.apply("less", count, 2**47), MemoryError, "")
        return ListValue(growable.generate(growable.element_join_type(items), count, lambda i: items[0]))
    repeated = items * int(static_value(times, "a repeat count"))
    return new_list(repeated) if isinstance(sequence, ListValue) else tuple(repeated)


def _compare(name: str, left: Sequence[Traced], right: Sequence[Traced]) -> Traced:
    if not left or not right or (name in ("eq", "ne") and len(left) != len(right)):
        return getattr(operator, name)(len(left), len(right))

    def differ() -> Traced:
        return name == "ne" if name in ("eq", "ne") else abstract.binary(name, left[0], right[0])

    same = TRUE if left[0] is right[0] else abstract.equal(left[0], right[0])
    return flow.branch(same, lambda: _compare(name, left[1:], right[1:]), differ)


# Methods


def copy_list(x: ListValue) -> ListValue:
    contents = contents_of(x)
    return ListValue(contents) if isinstance(contents, Items) else get_item(x, slice(None))


def replace(x: ListValue, other: ListValue) -> None:
    contents_of(x)  # a path that skips this must find the caller's contents
    x.resizes += 1
    update(x, contents_of(other))


def append(x: ListValue, item: Traced) -> None:
    x.resizes += 1
    if x.path is not None and x.path not in current().hints.read and x.slot.value in (UNREAD, APPENDED):
        # A log that the caller keeps: its length changes with each call, and nothing here depends on it.
        x.slot.value = APPENDED
        current().inputs.changed[x] = None
        python_calls.append_now(x, item)
    elif isinstance(contents := contents_of(x), Items):
        update(x, Items((*contents.values, item)))
    elif isinstance(x, StoredList):
        is_full = builder().apply("equal", contents.count, contents.arrays[0].array.shape[0])
        x.store(growable.appended(contents, item), is_full)
        current().note_change(x)
    else:
        update(x, growable.appended(contents, item))


def extend(x: ListValue, items: Traced) -> None:
    iteration.for_each(
        copy_list(items) if isinstance(items, StoredList) or items is x else items, functools.partial(append, x)
    )


def _edit(x: ListValue, change: Callable[[list[Traced]], Traced]) -> Traced:
    """Apply one of the list's own methods, to a list whose length is known."""
    if not isinstance(contents := contents_of(x), Items):
        raise Unsupported("this change to a list whose length is known only at run time", "use an array")
    items = list(contents.values)
    result = evaluate(change, items)
    replace(x, new_list(items))
    return result


def _pop(x: ListValue, key: Traced = -1) -> Traced:
    contents = contents_of(x)
    if isinstance(contents, Items) and is_static(key):
        return _edit(x, lambda items: items.pop(key))
    index = _position(key, list_length(x), list)
    item = list_item(x, index)
    x.resizes += 1
    update(x, growable.removed(contents, index))
    return item


def _insert(x: ListValue, key: Traced, item: Traced) -> None:
    b = builder()
    if isinstance(contents_of(x), Items) and is_static(key):
        _edit(x, lambda items: items.insert(key, item))
        return
    length = list_length(x)
    index = b.apply("minimum", subscripts.slice_range(slice(key, None), length)[0], length)
    replace(x, ListValue(growable.inserted(contents_of(x), index, item)))


def _index(x: Traced, item: Traced) -> Traced:
    position = flow.local_slot(-1)

    def test(candidate: Traced) -> Value:
        current().journal.set(position, abstract.binary("add", position.value, 1))
        return abstract.equal(candidate, item)

    require(value_of(iteration.exists(x, test)), ValueError, "the item is not in the sequence")
    return position.value


def _count(x: Traced, item: Traced) -> Traced:
    matches = abstract.call(map, [Intrinsic("count", lambda other: number(abstract.equal(other, item), bool)), x], {})
    return abstract.call(sum, [matches], {})


def _remove(x: ListValue, item: Traced) -> None:
    _pop(x, _index(x, item))


_METHODS: dict[type, dict[str, Any]] = {
    tuple: {"index": _index, "count": _count},
    list: {
        "append": append,
        "extend": extend,
        "pop": _pop,
        "insert": _insert,
        "copy": copy_list,
        "index": _index,
        "count": _count,
        "remove": _remove,
        "clear": lambda x: replace(x, new_list(())),
        "reverse": lambda x: replace(x, get_item(x, slice(None, None, -1))),
        "sort": lambda x, **options: replace(x, abstract.call(sorted, [x], options)),
    },
}


def method(x: Traced, name: str) -> Intrinsic:
    kind = tuple if isinstance(x, tuple) else class_of(x)
    methods = dicts.METHODS if kind is dict else _METHODS[kind]
    if name not in methods:
        raise Unsupported(f"the method {kind.__name__}.{name}")
    return Intrinsic(name, functools.partial(methods[name], x))
