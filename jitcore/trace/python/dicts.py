"""Dicts. Their keys are known while tracing, though a key may be absent on some paths.

One that the function makes, and that gets other keys, is traced again as the model of a hash table.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NoReturn, TypeGuard

from jitcore.ir.values import Value, const
from jitcore.runtime.calling.sites import NeedsPython
from jitcore.trace.boundary import exits, python_calls
from jitcore.trace.boundary.bulk.groups import Record
from jitcore.trace.control import flow, iteration
from jitcore.trace.control.join_types import NOTHING
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate, fail
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import DictValue, ListValue, new_dict
from jitcore.trace.core.static_values import static_value, try_to_fix
from jitcore.trace.core.values import (
    UNBOUND,
    Scalar,
    Traced,
    Union,
    as_number,
    class_of,
    is_number,
    is_static,
    may_be,
    number,
    value_of,
)
from jitcore.trace.lists import growable
from jitcore.trace.python import allocation_sites, sequences


def entries(x: Traced) -> dict[Hashable, Traced]:
    if not isinstance(x, DictValue):
        raise refuse("a mapping of class", x)
    items: dict[Hashable, Traced] = dict(current().inputs.contents(x).values)
    if any(may_be(value, UNBOUND) for value in items.values()):
        _uncertain_keys(x)
    return items


def pairs(x: Traced) -> list[tuple[Traced, Traced]]:
    keyed: dict[Any, Traced] = entries(x)  # a key is a constant, and so stands for itself
    return list(keyed.items())


def _ask_for_table(x: DictValue) -> None:
    """Start again with a hash table, unless that has been tried."""
    hints = current().hints
    if x.path is not None:
        if current().loop_depth:  # one key is better guarded by value, since that needs no copy
            current().inputs.ask_for_copy(x)
    elif hints.table_refused is None and not x.allocation_sites <= hints.tables:
        hints.tables |= x.allocation_sites
        raise Retrace


def _uncertain_keys(x: DictValue) -> NoReturn:
    _ask_for_table(x)
    raise Unsupported("this use of a dict whose keys depend on run-time values", "create all its keys first")


def _known_key(x: DictValue, key: Traced) -> Hashable:
    if not is_static(key):
        _ask_for_table(x)
    return constant_key(key)


def constant_key(key: Traced) -> Hashable:
    known = static_value(key, "a dict key")
    evaluate(hash, known)
    assert isinstance(known, Hashable)
    return known


def _require_hashable(key: Traced) -> None:
    if not isinstance(key, Union) and not issubclass(class_of(key), Hashable):
        fail(TypeError, f"unhashable type: {class_of(key).__name__!r}")
    for part in key if isinstance(key, tuple) else ():
        _require_hashable(part)


def from_pairs(items: Traced) -> Traced:
    result = allocation_sites.made_here(dict, lambda: new_dict({}))
    iteration.for_each(items, lambda pair: abstract.set_item(result, *iteration.unpack(pair, 2)))
    return result


def from_keys(keys: Traced, value: Traced = None, /) -> Traced:
    return from_pairs(abstract.call(map, [Intrinsic("fromkeys", lambda key: (key, value)), keys], {}))


def _with_key(x: DictValue, key: Traced, found: Callable[[Hashable], Traced], missing: Callable[[], Traced]) -> Traced:
    """Apply `found` to whichever of the dict's own keys equals `key`."""
    inputs = current().inputs
    if is_static(key):
        known = _known_key(x, key)
        return missing() if inputs.item(x, known) is UNBOUND else found(known)
    _require_hashable(key)
    items = inputs.contents(x).values
    if isinstance(key, Scalar) and not all(map(is_number, items.values())):
        try_to_fix(key.value, directly=True)
    keys: list[Any] = list(items)
    position: Value = const(len(keys))
    for k, candidate in enumerate(keys):
        position = builder().select(abstract.equal(candidate, key), k, position)
    return flow.switch(position, len(keys) + 1, lambda k: found(keys[k]) if k < len(keys) else missing())


def is_ragged(x: DictValue) -> TypeGuard[Record]:
    return isinstance(x, Record) and x.group.is_ragged


def _search(x: Record, key: Traced, found: Callable[[Traced], Traced], missing: Callable[[], Traced]) -> Traced:
    """Apply `found` to the value under the key."""
    _require_hashable(key)
    x.group.require_short()
    (keys, values), position = x.group.keys_and_values(x.index), flow.local_slot(-1)

    def test(candidate: Traced) -> Value:
        current().journal.set(position, number(value_of(as_number(position.value)) + 1, int))
        return abstract.is_match(candidate, key)

    is_there = abstract.truth(iteration.exists(ListValue(keys), test))
    if values.element == NOTHING:
        return missing()
    return flow.branch(is_there, lambda: found(growable.read(values, value_of(as_number(position.value)))), missing)


def _lookup(x: DictValue, key: Traced, missing: Callable[[], Traced]) -> Traced:
    if is_ragged(x) and not is_static(key):
        return _search(x, key, lambda value: value, missing)

    def found(known: Hashable) -> Traced:
        return flow.or_else(current().inputs.item(x, known), missing)

    return _with_key(x, key, found, missing)


def has_key(x: DictValue, key: Traced) -> Traced:
    if is_ragged(x) and not is_static(key):
        return _search(x, key, lambda value: True, lambda: False)

    def found(known: Hashable) -> Traced:
        value = current().inputs.item(x, known)
        return flow.split(value, lambda y: y is not UNBOUND) if may_be(value, UNBOUND) else True

    return flow.split_all([key], lambda option: _with_key(x, option, found, lambda: False))


def replace_entry(x: DictValue, key: Traced, value: Traced) -> None:
    """`x[key] = value` where the key has just been found, so that it need not be known while tracing."""

    def vanished() -> None:
        fail(NeedsPython, "a dict lost a key while that was being updated")

    def found(known: Hashable) -> None:
        current().inputs.store_item(x, known, value)

    flow.split_all([key], lambda option: _with_key(x, option, found, vanished))


def _certain_item(x: DictValue, key: Hashable) -> Traced:
    """The item or UNBOUND, where that does not depend on the path taken."""
    item = current().inputs.item(x, key)
    if item is not UNBOUND and may_be(item, UNBOUND):
        _uncertain_keys(x)
    return item


def pop(x: DictValue, key: Traced, default: Traced = UNBOUND, /) -> Traced:
    known = _known_key(x, key)
    if (item := _certain_item(x, known)) is UNBOUND:
        return get_item(x, key) if default is UNBOUND else default
    current().inputs.store_item(x, known, UNBOUND)
    return item


def _set_default(x: DictValue, key: Traced, default: Traced = None, /) -> Traced:
    if _certain_item(x, _known_key(x, key)) is UNBOUND:
        set_item(x, key, default)
    return get_item(x, key)


def _update(x: DictValue, source: Traced = (), /, **keywords: Traced) -> None:
    if isinstance(source, iteration.Iterator):  # its code may read the dict, or raise, between two stores
        iteration.for_each(source, lambda pair: abstract.set_item(x, *iteration.unpack(pair, 2)))
        source = ()
    for key, value in entries(abstract.call(dict, [source], keywords)).items():
        _store(x, key, value)


def get_item(x: DictValue, key: Traced) -> Traced:
    return _lookup(x, key, lambda: exits.throw(python_calls.deferred(KeyError, KeyError, key)))


def set_item(x: DictValue, key: Traced, value: Traced) -> None:
    _store(x, _known_key(x, key), value)


def _store(x: DictValue, key: Hashable, value: Traced) -> None:
    inputs = current().inputs
    old = UNBOUND if isinstance(x, Record) else inputs.item(x, key)  # a group looks after the order of its keys
    if old is not UNBOUND and may_be(old, UNBOUND) and key != next(reversed(inputs.contents(x).values)):
        _uncertain_keys(x)  # where it was absent, it would now come last
    inputs.store_item(x, key, value)


METHODS: dict[str, Any] = {
    **{name: lambda x, name=name: sequences.DictView(x, name) for name in ("keys", "values", "items")},
    "get": lambda x, key, default=None, /: _lookup(x, key, lambda: default),
    "copy": lambda x: new_dict(entries(x)),
    "pop": pop,
    "setdefault": _set_default,
    "update": _update,
}
