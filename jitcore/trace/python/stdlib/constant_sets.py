"""Sets of constants, such as names, axes and dtypes. Python's own `set` does their work while tracing.

The order of a set depends on all that was done to it, so what is kept is its history, which is replayed for each use.
A set that is given a run-time item, or is changed under a run-time condition, is traced again as a hash table.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NoReturn

from jitcore.runtime.calling import container_helpers
from jitcore.runtime.calling.guards import Converted, Equals
from jitcore.trace.boundary.constants import is_plain_key
from jitcore.trace.control.iteration import Iterator
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.models import Export, Model
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import DictValue, Entries, Instance, Items, ListValue
from jitcore.trace.core.values import Opaque, Traced, is_number, is_static, options_of
from jitcore.trace.python import dicts, model_hooks, sequences
from jitcore.trace.python.models import sets

Step = tuple[Any, ...]  # as `container_helpers.replay_set` takes them
History = tuple[Step, ...]

MAX_ITEMS = 64
_MAX_PARTS = 2048  # of a history, which holds those of its operands

_OPERATORS = ("and", "or", "sub", "xor")
_ON_ITEMS = ("add", "discard", "remove", "__contains__")
_ON_ITERABLES = ("union", "intersection", "difference", "symmetric_difference", "issubset", "issuperset", "isdisjoint")
_UPDATES = ("update", "intersection_update", "difference_update", "symmetric_difference_update")
_IN_PLACE = tuple(f"__i{name}__" for name in _OPERATORS)
_ON_SETS = (*_IN_PLACE, *(f"__{name}__" for name in (*_OPERATORS, "eq", "ne", "lt", "le", "gt", "ge")))
_CHANGES = ("add", "discard", "remove", "pop", "clear", *_UPDATES, *_IN_PLACE)


class ConstantSet(Model):
    """`_site` is the expression that made it. `_has_known_order` is false if its history is only an equivalent one."""

    stands_for = set
    export = Export(container_helpers.replay_set, ("_history",))


def _make(history: History, site: object, has_known_order: bool) -> Instance:
    fields: dict[Any, Any] = {"_history": history, "_site": site, "_has_known_order": has_known_order}
    return Instance(ConstantSet, Entries(fields))


def _field(x: Instance, name: str) -> Any:
    return current().inputs.contents(x).values[name]


def _history(x: Instance) -> History:
    history: History = _field(x, "_history")
    return history if is_static(history) else _ask_for_table(x)


def _ask_for_table(x: Instance) -> NoReturn:
    sites, hints = set[Any](options_of(_field(x, "_site"))), current().hints
    if None in sites or sites <= hints.hashed_sets:
        raise Unsupported("changing a set that was made from one of the caller's")
    hints.hashed_sets |= sites
    raise Retrace


def _are_constants(items: Sequence[Traced]) -> bool:
    """Python finds a NaN by its identity."""
    known = len(items) <= MAX_ITEMS and lookup.can_fold(tuple(items), ["__eq__", "__hash__"])
    return known and all(_are_constants(x) if isinstance(x, tuple) else x == x for x in items)


def _parts(x: object) -> int:
    return 1 + sum(map(_parts, x)) if isinstance(x, tuple) else 1


# Operands


def snapshot(x: Traced) -> Traced:
    """A set of the caller's that holds options and no data, as constants. Anything else is returned as it is."""
    trace = current()
    if not isinstance(x, Opaque) or type(real := x.example) is not set or (path := trace.inputs.path_of(x)) is None:
        return x
    holds_options = len(real) <= MAX_ITEMS and all(is_plain_key(y) and not is_number(y) for y in real)
    if not holds_options or not trace.inputs.is_as_on_entry:
        return x
    trace.inputs.guard(Equals(Converted(path, tuple), tuple(real)))
    return _make((("update", ("tuple", tuple(real))),), None, False)


def reader(x: Opaque, name: str) -> Traced:
    """The `__iter__` or `__len__` of such a set. Its own order is guarded, unlike that of the sets made from it."""
    if name not in ("__iter__", "__len__") or snapshot(x) is x or not isinstance(x.example, set):
        return None
    items = tuple(x.example)
    return Intrinsic(name, lambda: abstract.call(iter if name == "__iter__" else len, [items], {}))


def _operand(x: Traced) -> tuple[Traced, Step | None, bool]:
    """The iterable, for use in place of `x`; its form in a history, if it has one; and whether its order is known."""
    x = snapshot(x)
    if isinstance(x, Instance) and x.cls is ConstantSet:
        return x, ("set", _history(x)), _field(x, "_has_known_order") is True
    if isinstance(x, Iterator | sequences.DictView):
        x = sequences.to_list(x)
    kind, items = "tuple", None
    if isinstance(x, DictValue):
        kind, items = "dict", tuple[Any, ...](dicts.entries(x))
    elif isinstance(x, ListValue) and isinstance(contents := current().inputs.contents(x), Items):
        items = contents.values
    elif isinstance(x, tuple | range | frozenset | str) and type(x) in (tuple, range, frozenset, str):
        items = tuple(itertools.islice(x, MAX_ITEMS + 1))
    if items is None or not _are_constants(items):
        return x, None, True
    return x, ("value", x) if isinstance(x, frozenset) else (kind, items), True


def _as_table(x: Instance) -> Traced:
    return model_hooks.call_model(sets.Set, frozenset(container_helpers.replay_set(_history(x))))


# Making one


@implements(set, raw=True)
def display(iterable: Traced = (), /) -> Traced:
    """An empty set that a loop makes is about to get run-time items, and may be one of many in a list."""
    trace, given = current(), iterable
    is_empty = isinstance(iterable, tuple) and not iterable
    if trace.position.node not in trace.hints.hashed_sets and not (trace.loop_depth and is_empty):
        given, operand, is_ordered = _operand(iterable)
        if operand is not None:
            made = _make((), trace.position.node, is_ordered)
            _record(made, ("update", operand), True)
            return made
        if isinstance(iterable, Iterator):  # its items need not be stored first
            _ask_for_table(_make((), trace.position.node, True))
    return model_hooks.call_model(sets.Set, given)


@implements(frozenset, raw=True)
def _frozenset(iterable: Traced = (), /) -> Traced:
    _, operand, is_ordered = _operand(iterable)
    if operand is None or not is_ordered:
        if lookup.can_fold(iterable):
            return lookup.fold(frozenset, iterable)
        raise refuse("a frozenset of", iterable)
    frozen: Traced = evaluate(frozenset, container_helpers.set_operand(*operand))
    return frozen


# Methods


def _record(x: Instance, step: Step, is_ordered: bool) -> None:
    history = (*_history(x), step)
    if len(evaluate(container_helpers.replay_set, history)) > MAX_ITEMS or _parts(history) > _MAX_PARTS:
        _ask_for_table(x)
    abstract.store_attribute(x, "_history", history)
    if not is_ordered:
        abstract.store_attribute(x, "_has_known_order", False)


def _method(name: str, this: Traced, /, *args: Traced) -> Traced:
    x = this if name in _CHANGES else snapshot(this)
    if not isinstance(x, Instance) or x.cls is not ConstantSet:
        raise refuse(f"the method {name!r} of", this)
    if name in _ON_ITEMS:
        forms = [(y, ("value", y) if _are_constants([y]) else None, True) for y in args]
    elif name in _ON_SETS and abstract.call(isinstance, [args[0], (set, frozenset)], {}) is not True:
        raise refuse(f"the method {name!r} of", this, *args)
    else:
        forms = [_operand(y) for y in args]
    given, operands = [y for y, _, _ in forms], [operand for _, operand, _ in forms if operand is not None]
    if len(operands) < len(forms):
        if name in _CHANGES:
            _ask_for_table(x)
        if name == "__contains__" and is_number(args[0]):
            return abstract.call(operator.contains, [_items(x), *args], {})
        return abstract.call(abstract.get_attribute(_as_table(x), name), given, {})
    real, step = container_helpers.replay_set(_history(x)), (name, *operands)
    if name == "pop":
        _require_order(x)
    result: Traced = evaluate(getattr(real, name), *itertools.starmap(container_helpers.set_operand, operands))
    is_ordered = all(known for _, _, known in forms)
    if name in _CHANGES:
        _record(x, step, is_ordered)
    elif isinstance(result, set):
        made = _make(_history(x), _field(x, "_site"), _field(x, "_has_known_order") is True)
        _record(made, step, is_ordered)
        return made
    return x if name in _IN_PLACE else result


def _items(x: Instance) -> tuple[Traced, ...]:
    return tuple(container_helpers.replay_set(_history(x)))


def _require_order(x: Instance) -> None:
    current().uses_hashes = True
    if _field(x, "_has_known_order") is not True and len(_items(x)) > 1:
        raise Unsupported("the order of a set that was made from one of the caller's", "iterate over sorted() of it")


def _members(x: Instance) -> Iterator:
    history, items = _history(x), sequences.known_items(_items(x))
    pick = items.item

    def unchanged() -> None:
        if _field(x, "_history") is not history:
            _ask_for_table(x)

    def item(i: Any) -> Traced:
        unchanged()
        return pick(i)

    items.item, items.exhausted, items.mixed = item, unchanged, True
    return Iterator(type(iter(set())), items)


def _iterate(x: Instance) -> Iterator:
    _require_order(x)
    return _members(x)


def _define(name: str, handler: Any) -> None:
    def method(self: object) -> None:
        """The tracer calls the handler in its place."""

    method.__name__ = name
    setattr(ConstantSet, name, method)
    implements(method, raw=True)(handler)


for _name in dict.fromkeys((*_ON_ITEMS, *_ON_ITERABLES, *_ON_SETS, *_CHANGES, "copy", "__len__")):
    _define(_name, functools.partial(_method, _name))
for _name in (*_ON_ITERABLES, "copy"):
    implements(vars(set)[_name], raw=True)(functools.partial(_method, _name))
_define("__iter__", _iterate)
_define("_members", _members)
