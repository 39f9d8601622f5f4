"""Tuples, lists and dicts."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from jitcore.ir.values import ZERO, Value, const, static
from jitcore.trace import boxing, calls, columns, flow, iteration, operators
from jitcore.trace.callables import Intrinsic
from jitcore.trace.context import builder, current, evaluate, fail, require, static_value, try_to_fix
from jitcore.trace.forms import NOTHING
from jitcore.trace.inputs import UNREAD
from jitcore.trace.numpy import indexing
from jitcore.trace.signals import Unsupported
from jitcore.trace.state import Columns, Container, DictValue, Entries, Items, ListValue, new_dict, new_list
from jitcore.trace.values import (
    UNBOUND,
    Marker,
    Scalar,
    Traced,
    class_of,
    is_integer,
    is_number,
    is_static,
    number,
    value_of,
)

MAX_CHOICES = 64  # items to choose among with a chain of tests
_SHORT_REPEAT = 16
_APPENDED = Marker("appended to")  # a caller's list that has grown unread


def contents_of(x: Container) -> Any:
    contents = current().inputs.contents(x)
    if contents is _APPENDED or not isinstance(contents, Items | Columns | Entries):
        raise Unsupported("reading a caller's list after appending to it", "keep a list of your own as well")
    return contents


def _overwrite(target: list[Any] | dict[Any, Any], contents: Any) -> None:
    target.clear()
    target.extend(contents) if isinstance(target, list) else target.update(contents)


def _update(x: Container, contents: Items | Columns | Entries) -> None:
    trace = current()
    if x.path is not None and x.slot.write_back is None:
        publish = boxing.publisher(_overwrite, x)
        x.slot.write_back = lambda new: publish(type(x)(new))
        trace.inputs.changed[x] = None
    trace.journal.assign(x.slot, contents)


def entries(x: Traced) -> dict[Hashable, Traced]:
    if not isinstance(x, DictValue):
        raise operators.refuse("a mapping of class", x)
    return dict(contents_of(x).values)


# Items


def pick(values: Sequence[Traced], index: Value) -> Traced:
    """`values[index]`, for an index that is in range."""
    b = builder()
    if (k := static(index)) is not None:
        return values[k]
    if all(map(is_number, values)) and len({class_of(x) for x in values}) == 1:
        if len(values) > 4:
            return columns.read(columns.to_columns(Items(tuple(values))), index)
        chosen = value_of(values[-1])
        for k in range(len(values) - 1):
            chosen = b.select(b.apply("equal", index, k), value_of(values[k]), chosen)
        return number(chosen, class_of(values[0]))
    if len(values) <= MAX_CHOICES:
        try_to_fix(index)

    def among(low: int, high: int) -> Traced:
        middle = (low + high) // 2
        if high - low == 1:
            return values[low]
        return flow.branch(b.apply("less", index, middle), lambda: among(low, middle), lambda: among(middle, high))

    return among(0, len(values))


def list_length(x: ListValue) -> Value:
    contents = contents_of(x)
    return contents.count if isinstance(contents, Columns) else const(len(contents.values))


def list_item(x: ListValue, index: Value) -> Traced:
    contents = contents_of(x)
    if isinstance(contents, Items):
        return pick(contents.values, index)
    if contents.element == NOTHING:
        fail(IndexError, "list index out of range")
    return columns.read(contents, index)


def _position(key: Traced, length: Value, kind: type) -> Value:
    if not is_integer(key):
        fail(TypeError, f"{kind.__name__} indices must be integers or slices, not {class_of(key).__name__}")
    if length == ZERO:
        fail(IndexError, f"{kind.__name__} index out of range")
    return indexing.checked_index(indexing.as_index(key), length, f"{kind.__name__} index out of range")


def get_item(x: Traced, key: Traced) -> Traced:
    if is_static(x) and is_static(key):
        return evaluate(operator.getitem, x, key)
    if isinstance(x, DictValue):
        return _lookup(x, key, lambda: boxing.throw(boxing.deferred(KeyError, KeyError, key)))
    items = iteration.indexed(x)
    if not isinstance(key, slice):
        return items.item(_position(key, iteration.size(items), class_of(x)))
    if isinstance(x, ListValue) and isinstance(contents := contents_of(x), Columns):
        start, step, count = indexing.slice_range(key, contents.count)
        if contents.element == NOTHING:
            return new_list(())
        return ListValue(columns.generate(contents.element, count, lambda i: columns.read(contents, start + step * i)))
    known = _known_slice(key)
    if isinstance(x, ListValue):
        return new_list(evaluate(operator.getitem, contents_of(x).values, known))
    if isinstance(x, iteration.Range):
        raise Unsupported("a slice of a range whose bounds are not constants")
    return evaluate(operator.getitem, x, known)


def _lookup(x: DictValue, key: Traced, missing: Callable[[], Traced]) -> Traced:
    items = list(contents_of(x).values.items())
    if is_static(key):
        return dict(items)[key] if key in dict(items) else missing()

    def from_item(k: int) -> Traced:
        if k == len(items):
            return missing()
        return flow.branch(operators.equal(items[k][0], key), lambda: items[k][1], lambda: from_item(k + 1))

    if isinstance(key, Scalar) and not all(is_number(value) for _, value in items):
        try_to_fix(key.value)
    return from_item(0)


def set_item(x: ListValue | DictValue, key: Traced, value: Traced) -> None:
    contents = contents_of(x)
    if isinstance(x, DictValue):
        _update(x, Entries(contents.values | {static_value(key, "a dict key"): value}))
    elif isinstance(key, slice):
        _edit(x, lambda items: items.__setitem__(_known_slice(key), iteration.unpack(value)))
    else:
        index = _position(key, list_length(x), list)
        if isinstance(contents, Items) and not is_number(value):
            try_to_fix(index)
        if isinstance(contents, Items) and (k := static(index)) is not None:
            _update(x, Items((*contents.values[:k], value, *contents.values[k + 1 :])))
        else:
            room = columns.with_room_for(contents, value)
            columns.write(room, index, value)
            if room is not contents or x.path is not None:
                _update(x, room)


def _known_slice(key: slice) -> slice:
    return slice(*static_value((key.start, key.stop, key.step), "a slice of a sequence"))


def delete_item(x: Traced, key: Traced) -> None:
    if isinstance(x, DictValue):
        _dict_pop(x, key)
    elif isinstance(x, ListValue):
        _edit(x, lambda items: items.__delitem__(_known_slice(key))) if isinstance(key, slice) else _pop(x, key)
    else:
        raise operators.refuse("deleting an item of", x)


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
        return _compare(name, iteration.unpack(x), iteration.unpack(y))
    return NotImplemented


def _repeat(sequence: Traced, times: Traced) -> Traced:
    b, items = builder(), iteration.unpack(sequence)
    numbers = isinstance(sequence, ListValue) and len(items) == 1 and is_number(items[0])
    if numbers and (isinstance(times, Scalar) or times > _SHORT_REPEAT):
        count = b.apply("maximum", indexing.as_index(times), 0)
        require(b.apply("less", count, 2**47), MemoryError, "")
        return ListValue(columns.generate(columns.element_form(items), count, lambda i: items[0]))
    repeated = items * int(static_value(times, "a repeat count"))
    return new_list(repeated) if isinstance(sequence, ListValue) else tuple(repeated)


def _compare(name: str, left: Sequence[Traced], right: Sequence[Traced]) -> Traced:
    if not left or not right or (name in ("eq", "ne") and len(left) != len(right)):
        return getattr(operator, name)(len(left), len(right))

    def differ() -> Traced:
        return name == "ne" if name in ("eq", "ne") else operators.binary(name, left[0], right[0])

    return flow.branch(operators.equal(left[0], right[0]), lambda: _compare(name, left[1:], right[1:]), differ)


# Methods


def copy_list(x: ListValue) -> ListValue:
    contents = contents_of(x)
    return ListValue(contents) if isinstance(contents, Items) else get_item(x, slice(None))  # type: ignore[no-any-return]


def replace(x: ListValue, other: ListValue) -> None:
    x.resizes += 1
    _update(x, contents_of(other))


def append(x: ListValue, item: Traced) -> None:
    x.resizes += 1
    if x.path is not None and (x.slot.value is UNREAD or x.slot.value is _APPENDED):
        # A log that the caller keeps: its length changes with each call, and nothing here depends on it.
        x.slot.value = _APPENDED
        current().inputs.changed[x] = None
        boxing.call(list.append, x, item, outside=True)
    elif isinstance(contents := contents_of(x), Items):
        _update(x, Items((*contents.values, item)))
    else:
        _update(x, columns.appended(contents, item))


def extend(x: ListValue, items: Traced) -> None:
    iteration.for_each(copy_list(x) if items is x else items, functools.partial(append, x))


def _edit(x: ListValue, change: Callable[[list[Traced]], Traced]) -> Traced:
    """Apply one of the list's own methods, to a list whose length is known."""
    if not isinstance(contents := contents_of(x), Items):
        raise Unsupported("this change to a list whose length is known only at run time", "use an array")
    items = list(contents.values)
    result = evaluate(change, items)
    replace(x, new_list(items))
    return result


def _pop(x: ListValue, key: Traced = -1) -> Traced:
    b, contents = builder(), contents_of(x)
    if isinstance(contents, Items) and is_static(key):
        return _edit(x, lambda items: items.pop(key))
    index = _position(key, list_length(x), list)
    item, stored = list_item(x, index), columns.to_columns(contents)
    for array in stored.arrays:
        b.serial(index + 1, stored.count, lambda i, array=array: b.store(b.load(array, [i]), array, [i - 1]))
    x.resizes += 1
    _update(x, Columns(stored.element, stored.arrays, stored.count - 1))
    return item


def _insert(x: ListValue, key: Traced, item: Traced) -> None:
    b = builder()
    if isinstance(contents_of(x), Items) and is_static(key):
        _edit(x, lambda items: items.insert(key, item))
        return
    grown = columns.appended(contents_of(x), item)
    index = indexing.slice_range(slice(key, None), grown.count - 1)[0]
    index = b.apply("minimum", index, grown.count - 1)
    for array in grown.arrays:
        last = grown.count - 1
        b.serial(0, last - index, lambda i, a=array, n=last: b.store(b.load(a, [n - i - 1]), a, [n - i]))
    columns.write(grown, index, item)
    replace(x, ListValue(grown))


def _index(x: Traced, item: Traced) -> Traced:
    position = flow.local_slot(-1)

    def test(candidate: Traced) -> Value:
        current().journal.set(position, operators.binary("add", position.value, 1))
        return operators.equal(candidate, item)

    require(value_of(iteration.exists(x, test)), ValueError, "the item is not in the sequence")
    return position.value


def _count(x: Traced, item: Traced) -> Traced:
    matches = calls.call(map, [Intrinsic("count", lambda other: number(operators.equal(other, item), bool)), x], {})
    return calls.call(sum, [matches], {})


def _dict_pop(x: DictValue, key: Traced, default: Traced = UNBOUND) -> Traced:
    items, known = entries(x), static_value(key, "a dict key")
    result = evaluate(items.pop, known) if default is UNBOUND else items.pop(known, default)
    _update(x, Entries(items))
    return result


def _set_default(x: DictValue, key: Traced, default: Traced = None) -> Traced:
    if static_value(key, "a dict key") not in entries(x):
        set_item(x, key, default)
    return get_item(x, key)


def _dict_update(x: DictValue, /, *args: Traced, **keywords: Traced) -> None:
    _update(x, Entries(entries(x) | entries(calls.call(dict, args, keywords))))


def _view(values: Any) -> Traced:
    return iteration.known_items(tuple(values))


_METHODS: dict[type, dict[str, Callable[..., Any]]] = {
    tuple: {"index": _index, "count": _count},
    list: {
        "append": append,
        "extend": extend,
        "pop": _pop,
        "insert": _insert,
        "copy": copy_list,
        "index": _index,
        "count": _count,
        "remove": lambda x, item: (_pop(x, _index(x, item)), None)[1],
        "clear": lambda x: replace(x, new_list(())),
        "reverse": lambda x: replace(x, get_item(x, slice(None, None, -1))),
        "sort": lambda x, **options: replace(x, calls.call(sorted, [x], options)),
    },
    dict: {
        "keys": lambda x: _view(entries(x)),
        "values": lambda x: _view(entries(x).values()),
        "items": lambda x: _view(entries(x).items()),
        "get": lambda x, key, default=None: _lookup(x, key, lambda: default),
        "copy": lambda x: new_dict(entries(x)),
        "pop": _dict_pop,
        "setdefault": _set_default,
        "update": _dict_update,
    },
}


def method(x: Traced, name: str) -> Intrinsic:
    kind = tuple if isinstance(x, tuple) else class_of(x)
    if name not in _METHODS[kind]:
        raise Unsupported(f"the method {kind.__name__}.{name}")
    return Intrinsic(name, functools.partial(_METHODS[kind][name], x))
