"""Tuples and lists, and what they share with dicts."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Sequence

from jitcore.ir.values import TRUE, ZERO, Value, const, static
from jitcore.runtime.calling import container_helpers
from jitcore.runtime.calling.outside_objects import WRITTEN
from jitcore.trace.boundary import boxing, exits, python_calls
from jitcore.trace.boundary.bulk.groups import Row
from jitcore.trace.boundary.outside_lists import Contents, OutsideList
from jitcore.trace.control import flow, iteration
from jitcore.trace.control.join_types import NOTHING, NumberJoin
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate, fail, require, require_machine_number
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Columns, DictValue, Items, ListValue, StoredList, new_list
from jitcore.trace.core.static_values import static_value, try_to_fix
from jitcore.trace.core.values import (
    UNBOUND,
    Integer,
    Scalar,
    Traced,
    Union,
    class_of,
    is_integer,
    is_number,
    is_operand,
    is_static,
    number,
    options_of,
    value_of,
)
from jitcore.trace.lists import growable
from jitcore.trace.numpy.core import arrays, subscripts
from jitcore.trace.python import dicts, sequences, strings

MAX_CHOICES = 64  # items to choose among with a chain of tests
_SELECTED = 4  # numbers to choose among without a table
_SHORT_REPEAT = 16
_NO_ITEMS = Items(())

Change = Callable[[Contents, Contents], Contents]  # from a list's contents and some new items to its next contents


def contents_of(x: ListValue) -> Contents:
    return current().inputs.contents(x)


def _edit(x: ListValue, change: Change, new: Contents = _NO_ITEMS) -> None:
    """The change must not look at the items: for a list of the caller's, it also runs on where they came from."""
    if isinstance(x, Row):
        raise Unsupported("this change to a row of a long list or dict", "assign to its items, or make a new list")
    trace, contents = current(), contents_of(x)
    changed = change(contents, new)
    if isinstance(x, OutsideList):
        origins = trace.inputs.edits_of(x).origins
        assert isinstance(origins.value, Items | Columns)
        trace.journal.set(origins, change(origins.value, _written(new)))
    elif changed is contents:
        trace.note_change(x)  # what was published holds the very columns that were written
        return
    if isinstance(x, StoredList):
        x.store(changed)
    else:
        trace.journal.assign(x.slot, changed)
    exits.note_change(x)


def _written(new: Contents) -> Contents:
    if isinstance(new, Items):
        return Items((WRITTEN,) * len(new.values))
    return growable.generate(NumberJoin(int), new.count, lambda i: WRITTEN)


def _resize(x: ListValue, change: Change, new: Contents = _NO_ITEMS) -> None:
    x.resizes += 1
    _edit(x, change, new)


def _only(new: Contents) -> Traced:
    assert isinstance(new, Items)
    return new.values[0]


def _as_python(contents: Contents, change: Callable[[list[Traced]], object]) -> Items:
    """Apply one of the list's own methods, to items whose number is known."""
    if not isinstance(contents, Items):
        raise Unsupported("this change to a list whose length is known only at run time", "use an array")
    items = list(contents.values)
    evaluate(change, items)
    return Items(tuple(items))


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
        *others, chosen = (value_of(x) for x in values if is_number(x))
        for k, other in enumerate(others):
            chosen = b.select(b.apply("equal", index, k), other, chosen)
        return number(chosen, class_of(values[0]))
    if is_uniform(values):
        return growable.read(growable.table(values), index)
    if all(map(_is_row, values)):
        growable.element_join_type(values)  # moves the rows to memory, where a choice among them is no union
    elif len(values) <= MAX_CHOICES:
        try_to_fix(index, directly=True)
    with current().repeating(len(values)):
        return flow.switch(index, len(values), values.__getitem__)


def _is_row(x: Traced) -> bool:
    """Whether `x` is a list of numbers that the traced code made."""
    if isinstance(x, StoredList) or not isinstance(x, ListValue) or x.path is not None or not x.allocation_sites:
        return isinstance(x, StoredList)
    return isinstance(x.contents, Columns) or all(map(is_number, x.contents.values))


def list_length(x: ListValue) -> Value:
    length = current().inputs.length_directly(x) if isinstance(x, OutsideList) else None
    return growable.length(contents_of(x)) if length is None else length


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
    if isinstance(x, DictValue):
        return dicts.get_item(x, key)
    if isinstance(x, ListValue) and isinstance(key, slice):
        return ListValue(_sliced(contents_of(x), key))
    if isinstance(x, ListValue):
        item = current().inputs.item_directly(x, key) if isinstance(x, OutsideList) and type(key) is int else UNBOUND
        return list_item(x, _position(key, growable.length(contents_of(x)), list)) if item is UNBOUND else item
    if not (is_static(x) and is_static(key)):
        if strings.is_left_to_python(x) and class_of(key) is int:
            return strings.item_in_python(x, key)
        if not isinstance(key, slice):
            items = sequences.indexed(x)
            return items.item(_position(key, iteration.size(items), class_of(x)))
        if strings.is_text(x):
            return strings.sliced(x, key)
        key = _known_slice(key)
        if isinstance(x, iteration.Range):
            raise Unsupported("a slice of a range whose bounds are not constants")
    return lookup.fold(operator.getitem, x, key)


def _sliced(contents: Contents, key: slice) -> Contents:
    if isinstance(contents, Items) and (is_static(key) or not is_uniform(contents.values)):
        return Items(evaluate(operator.getitem, contents.values, _known_slice(key)))
    start, step, count = subscripts.slice_range(key, growable.length(contents))
    if contents.element == NOTHING if isinstance(contents, Columns) else not contents.values:
        return _NO_ITEMS
    columns = contents if isinstance(contents, Columns) else growable.table(contents.values)
    return growable.generate(columns.element, count, lambda i: growable.read(columns, start + step * i))


def set_item(x: ListValue | DictValue, key: Traced, value: Traced) -> None:
    if isinstance(x, DictValue):
        dicts.set_item(x, key, value)
    elif isinstance(key, slice):
        _set_slice(x, key, sequences.to_list(value).contents)
    elif isinstance(x, Row):
        x.group.write_cell(x.index, _position(key, list_length(x), list), value)
    elif not (isinstance(x, OutsideList) and is_integer(key) and current().inputs.store_directly(x, key, value)):
        contents = contents_of(x)
        index = _position(key, growable.length(contents), list)
        if isinstance(contents, Items) and not is_number(value) and not isinstance(value, Union):
            try_to_fix(index, directly=True)
        _edit(x, lambda old, new: growable.replaced(old, index, _only(new)), Items((value,)))


def _set_slice(x: ListValue, key: slice, new: Contents) -> None:
    def spliced(old: Contents, new: Contents) -> Contents:
        is_strided = key.step is not None and not (type(key.step) is int and key.step == 1)
        if (
            isinstance(new, Items)
            and isinstance(old, Items)
            and (is_static(key) or (is_strided and not is_uniform(old.values)))
        ):
            return _as_python(old, lambda items: items.__setitem__(_known_slice(key), iteration.unpack(ListValue(new))))
        if is_strided:
            return _with_strided(old, key, new)
        result = ListValue(_sliced(old, slice(0 if key.start is None else key.start)))
        replaced = builder().apply("maximum", subscripts.slice_range(key, growable.length(old))[2], 0)
        rest = _sliced(old, slice(number(list_length(result) + replaced, int), None))
        extend(result, ListValue(new))
        extend(result, ListValue(rest))
        return result.contents

    _resize(x, spliced, new)


def _with_strided(old: Contents, key: slice, new: Contents) -> Contents:
    """The list after an assignment to a slice with a step."""
    b, source = builder(), growable.to_columns(new)
    start, step, count = subscripts.slice_range(key, growable.length(old))
    is_same_length = b.apply("equal", b.apply("maximum", count, 0), source.count)
    require_machine_number(
        b.apply("logical_or", is_same_length, b.apply("not_equal", step, 1)), "a step of 1 lets the list grow"
    )
    message = "attempt to assign sequence of size {} to extended slice of size {}"
    require(is_same_length, ValueError, message, source.count, b.apply("maximum", count, 0))
    target = growable.to_columns(old, source.element)
    if source.element != NOTHING:
        b.serial(0, count, lambda i: growable.write(target, start + step * i, growable.read(source, i)))
    return target


def _known_slice(key: slice) -> slice:
    return slice(*(static_value(bound, "a slice of a sequence") for bound in (key.start, key.stop, key.step)))


def delete_item(x: Traced, key: Traced) -> None:
    if isinstance(x, DictValue):
        dicts.pop(x, key)
    elif isinstance(x, ListValue):
        if not isinstance(key, slice):
            _pop(x, key)
        elif key.step is None:
            _set_slice(x, key, _NO_ITEMS)
        else:
            known = _known_slice(key)
            _resize(x, lambda old, _: _as_python(old, lambda items: items.__delitem__(known)))
    elif (special := abstract.special_method(x, "__delitem__")) is not None:
        abstract.call(special, [key], {})
    else:
        raise refuse("deleting an item of", x)


# Operators


def binary(name: str, x: Traced, y: Traced) -> Traced:
    """An operator on tuples, lists or dicts, or None if Python does not define it for these operands."""
    if name == "add" and isinstance(x, tuple) and isinstance(y, tuple):
        return (*x, *y)
    if name == "add" and isinstance(x, ListValue) and isinstance(y, ListValue):
        result = copy_list(x)
        extend(result, y)
        return result
    if name == "mul" and is_integer(x) and isinstance(y, tuple | ListValue):
        return _repeat(y, x)
    if name == "mul" and is_integer(y) and isinstance(x, tuple | ListValue):
        return _repeat(x, y)
    if name in ("eq", "ne") and isinstance(x, DictValue) and isinstance(y, DictValue):
        left, right = dicts.entries(x), dicts.entries(y)
        if left.keys() != right.keys():
            return name == "ne"
        return _compare(name, list(left.values()), [right[key] for key in left])
    same_kind = (isinstance(x, tuple) and isinstance(y, tuple)) or class_of(x) is class_of(y) is list
    if name in ("eq", "ne", "lt", "le", "gt", "ge") and same_kind:
        if any(isinstance(z, ListValue) and isinstance(contents_of(z), Columns) for z in (x, y)):
            boxing.keep_nans_apart()
            return python_calls.call_number(bool, container_helpers.compare, name, x, y)
        return _compare(name, iteration.unpack(x), iteration.unpack(y))
    return None


def _repeat(sequence: Traced, times: Integer) -> Traced:
    if isinstance(sequence, ListValue) and isinstance(contents_of(sequence), Columns):
        result = new_list(())
        iteration.for_each(abstract.call(range, [times], {}), lambda _: extend(result, sequence))
        return result
    b, items = builder(), iteration.unpack(sequence)
    is_one_value = len(items) == 1 and (is_operand(items[0]) or items[0] is None)
    if isinstance(sequence, ListValue) and is_one_value and (isinstance(times, Scalar) or times > _SHORT_REPEAT):
        count = b.apply("maximum", arrays.as_index(times), 0)
        require(b.apply("less", count, 2**47), MemoryError, "")
        return ListValue(growable.generate(growable.element_join_type(items), count, lambda i: items[0]))
    repeated: list[Traced] = evaluate(operator.mul, items, static_value(times, "a repeat count"))
    current().require_few(len(repeated), iteration.MAX_UNROLL)
    return new_list(repeated) if isinstance(sequence, ListValue) else tuple(repeated)


def _compare(name: str, left: Sequence[Traced], right: Sequence[Traced]) -> Traced:
    if not left or not right or (name in ("eq", "ne") and len(left) != len(right)):
        return container_helpers.compare(name, [None] * len(left), [None] * len(right))

    def differ() -> Traced:
        return name == "ne" if name in ("eq", "ne") else abstract.binary(name, left[0], right[0])

    names_nan = any(type(x) is float and x != x for item in (left[0], right[0]) for x in options_of(item))
    same = TRUE if left[0] is right[0] else (abstract.is_match if names_nan else abstract.equal)(left[0], right[0])
    return flow.branch(same, lambda: _compare(name, left[1:], right[1:]), differ)


# Methods


def copy_list(x: ListValue) -> ListValue:
    return ListValue(_sliced(contents_of(x), slice(None)))


def replace(x: ListValue, other: ListValue) -> None:
    """`x[:] = other`, where nothing uses `other` again."""
    _resize(x, lambda old, new: new, contents_of(other))


def append(x: ListValue, item: Traced) -> None:
    def appended(old: Contents, new: Contents) -> Contents:
        return Items((*old.values, _only(new))) if isinstance(old, Items) else growable.appended(old, _only(new))

    x.resizes += 1
    if isinstance(x, StoredList):
        contents = x.contents
        assert isinstance(contents, Columns)
        is_full = builder().apply("equal", contents.count, contents.arrays[0].array.shape[0])
        x.store(growable.appended(contents, item), is_full)
        current().note_change(x)
    elif isinstance(x, Row):
        x.group.append(x, item)
    elif not (isinstance(x, OutsideList) and current().inputs.append_directly(x, item)):
        _edit(x, appended, Items((item,)))


def extend(x: ListValue, items: Traced) -> None:
    if isinstance(items, ListValue) and (isinstance(items, StoredList) or items is x):
        items = copy_list(items)
    iteration.for_each(items, functools.partial(append, x))


def _pop(x: ListValue, key: Traced = -1, /) -> Traced:
    contents = contents_of(x)
    if isinstance(contents, Items) and is_static(key):
        index: Value = const(evaluate(list(range(len(contents.values))).pop, key))
    else:
        index = _position(key, growable.length(contents), list)
    item = list_item(x, index)
    _resize(x, lambda old, _: growable.removed(old, index))
    return item


def _insert(x: ListValue, key: Traced, item: Traced, /) -> None:
    if is_static(key):
        evaluate(list[None]().insert, key, None)  # for its errors
    length = growable.length(contents_of(x))
    index = builder().apply("minimum", subscripts.slice_range(slice(key, None), length)[0], length)
    _resize(x, lambda old, new: growable.inserted(old, index, _only(new)), Items((item,)))


def _index(x: Traced, item: Traced, /) -> Traced:
    position = flow.local_slot(-1)

    def test(candidate: Traced) -> Value:
        current().journal.set(position, abstract.binary("add", position.value, 1))
        return abstract.is_match(candidate, item)

    require(abstract.truth(iteration.exists(x, test)), ValueError, "the item is not in the sequence")
    return position.value


def _count(x: Traced, item: Traced, /) -> Traced:
    matches = abstract.call(
        map, [Intrinsic("count", lambda other: number(abstract.is_match(other, item), bool)), x], {}
    )
    return abstract.call(sum, [matches], {})


def _sort(x: ListValue, /, **options: Traced) -> None:
    result = abstract.call(sorted, [x], options)
    assert isinstance(result, ListValue)
    replace(x, result)


_METHODS: dict[type, dict[str, Callable[..., Traced]]] = {
    tuple: {"index": _index, "count": _count},
    list: {
        "append": lambda x, item, /: append(x, item),
        "extend": lambda x, items, /: extend(x, items),
        "pop": _pop,
        "insert": _insert,
        "copy": copy_list,
        "index": _index,
        "count": _count,
        "remove": lambda x, item, /: delete_item(x, _index(x, item)),
        "clear": lambda x: replace(x, new_list(())),
        "reverse": lambda x: _resize(x, lambda old, _: _sliced(old, slice(None, None, -1))),
        "sort": _sort,
    },
}


def method(x: Traced, name: str) -> Intrinsic:
    kind = tuple if isinstance(x, tuple) else class_of(x)
    methods = dicts.METHODS if kind is dict else _METHODS[kind]
    if name not in methods:
        raise Unsupported(f"the method {kind.__name__}.{name}")
    return Intrinsic(name, functools.partial(methods[name], x))
