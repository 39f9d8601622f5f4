"""Finds the form of a list of the caller's values, and gives the columns that hold them."""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jitcore.ir import ops
from jitcore.ir.graph import producer
from jitcore.ir.types import I64, scalar_type
from jitcore.ir.values import TRUE, ZERO, Value, const, dense
from jitcore.runtime.calling import bulk, guards
from jitcore.trace.boundary.bulk import groups
from jitcore.trace.boundary.bulk.copies import part, unlike_items
from jitcore.trace.boundary.classes import is_plain_class, is_plain_named_tuple
from jitcore.trace.boundary.places import Reached
from jitcore.trace.boundary.size_policy import Extent
from jitcore.trace.control.join_types import NOTHING, ArrayJoin, Fixed, JoinType, NodeJoin, NumberJoin, UnionJoin, join
from jitcore.trace.core import lookup
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Columns
from jitcore.trace.core.values import NUMBER_TYPES, UNBOUND, Traced
from jitcore.trace.lists import growable

_MAX_FIELDS = 16  # of a tuple
_MAX_OPTIONS = 8  # classes, or members of an enum. Code that uses the value is traced once for each.
_SINGLETONS: dict[type, Traced] = {types.NoneType: None, bulk.NoEntry: UNBOUND}


def copy_in(items: Reached, count: Value) -> Columns:
    """Raises `Unsupported` unless the items have a few forms at most."""
    return _as_columns(*_columns(items, count), count, items.path)


def copy_parts(holders: Reached, key: Hashable, count: Value) -> Columns:
    """The columns for one attribute, key or position of every holder."""
    return _as_columns(*_parts(holders, key, count), count, (holders.path, key))


def in_order(element: JoinType, name: Hashable, count: Value) -> Columns:
    """Columns for references whose k-th item is simply k."""
    return Columns(element, (_positions(name, count),), count, in_order=True)


def _as_columns(element: JoinType, arrays: Sequence[Value], count: Value, name: Hashable) -> Columns:
    is_in_order = isinstance(element, groups.ReferenceJoin) and producer(arrays[0], ops.MAP) is not None
    return Columns(element, tuple(arrays or [_positions(name, count)]), count, is_in_order)


def _parts(holders: Reached, key: Hashable, count: Value) -> tuple[JoinType, Sequence[Value]]:
    copies, record = current().inputs.copies, type(holders.obj[0])
    cls, *others = _classes(copies.step(holders, bulk.parts, key, is_needed=False).obj)
    if cls in NUMBER_TYPES and not others and type(key) is (str if record is dict else int):  # with no list in between
        return NumberJoin(cls), [copies.array(copies.step(holders, bulk.numbers, cls, record, key), count)]
    return _columns(copies.step(holders, bulk.parts, key), count)


def _columns(items: Reached, count: Value) -> tuple[JoinType, Sequence[Value]]:
    copies, classes = current().inputs.copies, _classes(items.obj)
    if not classes:
        current().inputs.guard(guards.Length(items.path, 0))
        return NOTHING, []
    if len(classes) > 1:
        return _mixed(items, classes, count)
    (cls,) = classes
    if cls in NUMBER_TYPES:
        return NumberJoin(cls), [copies.array(copies.step(items, bulk.numbers, cls), count)]
    if cls is np.ndarray:
        return _arrays(items, count)
    if cls is tuple or (is_plain_named_tuple(cls) and not cls.__dictoffset__):
        return _tuples(items, cls, count)
    copies.require(items := copies.step(items, bulk.alike, cls))
    if cls in _SINGLETONS:
        return Fixed(_SINGLETONS[cls]), []
    if cls in (str, bytes) or _is_plain_value(cls):
        return groups.ReferenceJoin.among(items, cls), [_positions(items.path, count)]
    if issubclass(cls, enum.Enum):
        return _members(items, count)
    if cls in (list, dict) or is_plain_class(cls):
        return _references(items, cls, count)
    raise Unsupported(f"a long list or dict of {cls.__name__} objects", "keep the data in arrays")


def _is_plain_value(cls: type) -> bool:
    """Whether the class is an immutable one of the standard library's that the tracer can only pass on."""
    return cls.__module__ in ("datetime", "decimal") and lookup.is_immutable(cls)


def _classes(items: list[Any]) -> tuple[type, ...]:
    """The items' distinct classes, sorted so that the order of the items does not matter."""
    return tuple(sorted(set(map(type, items)), key=lambda cls: (cls.__module__, cls.__qualname__)))


def _positions(name: Hashable, count: Value) -> Value:
    """A column of 0, 1, 2 and so on. Each list gets its own, since it may be changed in place."""
    return current().at_entry((_positions, name), lambda: builder().map(dense(I64, [count]), lambda i: i))


def _mixed(items: Reached, classes: tuple[type, ...], count: Value) -> tuple[JoinType, Sequence[Value]]:
    """The items of each class are copied by themselves, and then put back in their order."""
    if len(classes) > _MAX_OPTIONS:
        raise unlike_items()
    copies, kinds = current().inputs.copies, []
    divided = copies.step(items, bulk.by_class, classes)
    for k in range(len(classes)):
        size = copies.count(part(divided, k, 0))
        kinds.append((copy_in(part(divided, k, 0), size), copies.array(part(divided, k, 1), size)))
    element = functools.reduce(join, (columns.element for columns, _ in kinds))

    def merge() -> Columns:
        b, merged = builder(), growable.allocate(element, count, count)

        def move(columns: Columns, positions: Value, i: Value) -> None:
            growable.write(merged, b.load(positions, [i]), growable.read(columns, i))

        for columns, positions in kinds:
            b.serial(0, columns.count, functools.partial(move, columns, positions))
        return merged

    return element, current().at_entry(divided.path, merge).arrays


def _tuples(items: Reached, cls: type, count: Value) -> tuple[JoinType, Sequence[Value]]:
    copies, width = current().inputs.copies, len(items.obj[0])
    if width > _MAX_FIELDS:
        raise Unsupported(f"a long list of tuples of more than {_MAX_FIELDS} items", "use lists or arrays")
    copies.require(items := copies.step(items, bulk.alike, cls, width))
    fields = [_parts(items, k, count) for k in range(width)]
    return NodeJoin((tuple, cls), tuple(x for x, _ in fields)), [x for _, arrays in fields for x in arrays]


def _members(items: Reached, count: Value) -> tuple[JoinType, Sequence[Value]]:
    copies = current().inputs.copies
    members = sorted({id(x): x for x in items.obj}.values(), key=lambda member: str(member._name_))
    if len(members) > _MAX_OPTIONS:
        raise unlike_items()
    tags = copies.combine(items, Reached(members, guards.Known(members)), bulk.by_identity)
    if len(members) == 1:
        copies.require(tags)
        return Fixed(members[0]), []
    return UnionJoin(tuple(map(Fixed, members))), [copies.array(tags, count)]


def _references(items: Reached, cls: type, count: Value) -> tuple[JoinType, Sequence[Value]]:
    """Objects that a group holds already, such as the two ends of each spring, are found in that group."""
    trace = current()
    copies, identities = trace.inputs.copies, set(map(id, items.obj))
    for pool in [*trace.hints.pools, *(group.objects for group in copies.groups.values())]:
        if pool.path != items.path and type(pool.obj[0]) is cls and identities.issubset(map(id, pool.obj)):
            positions = copies.array(copies.combine(items, pool, bulk.by_identity), count)
            return groups.ReferenceJoin.among(pool, cls), [positions]
    joined = groups.ReferenceJoin.among(items, cls)
    groups.group_of(joined, count)
    return joined, [_positions(items.path, count)]


def _arrays(items: Reached, count: Value) -> tuple[JoinType, Sequence[Value]]:
    inputs, first = current().inputs, items.obj[0]
    if inputs.sizes.on_device:
        raise Unsupported("a long list of arrays, on a GPU", "join them into one array")
    if guards.leaf_of(first) is None or first.dtype.kind not in "biufc":
        raise unlike_items()
    shapes = [x.shape for x in items.obj if x.ndim == first.ndim]
    shape = tuple(_extent((items.path, axis), {x[axis] for x in shapes}) for axis in range(first.ndim))
    is_fortran = not all(x.flags.c_contiguous for x in items.obj)
    order = tuple(range(first.ndim))[:: -1 if is_fortran else 1]
    is_dense = first.ndim != 1 or not is_fortran  # the strides of a vector cannot change the order of a result
    form = bulk.ArrayForm(first.dtype, shape, order, is_dense, guards.is_writeable(first))
    words = inputs.copies.step(items, bulk.array_words, form)
    table = inputs.copies.array(words, const(len(words.obj)), count)
    inputs.copies.array_tables[table] = items.obj

    known = tuple(None if n is None else const(n) for n in shape)
    element = ArrayJoin(
        scalar_type(first.dtype), known, (None,) * first.ndim, order, is_dense, TRUE, not form.writeable
    )
    rows = [2 + axis for axis, n in enumerate(shape) if n is None] + ([] if is_dense else [3]) + [0, 1]

    def views() -> list[Value]:
        return [builder().view(table, [count], [0], functools.partial(_in_row, row)) for row in rows]

    return element, current().at_entry(words.path, views)


def _in_row(row: int, i: Value) -> list[Value]:
    return [ZERO + row, i]


def _extent(key: Hashable, extents: set[int]) -> int | None:
    """An extent that all the arrays share is specialised as that of one array would be."""
    inputs = current().inputs
    inputs.extents[key] = extent = min(extents) if len(extents) == 1 else 0
    return extent if extent and inputs.sizes.classify(key, extent) is Extent.STATIC else None
