"""A caller's dict as a hash table. Its keys and values are copied as two lists, of which a model makes the table."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NoReturn

from jitcore.ir.types import I64
from jitcore.ir.values import EXTENT, Value
from jitcore.runtime.calling import bulk, guards
from jitcore.trace.boundary import exits
from jitcore.trace.boundary.bulk import columns
from jitcore.trace.boundary.bulk.copies import INDEXING, CopiedDict
from jitcore.trace.boundary.places import Reached
from jitcore.trace.control.join_types import JoinType, Make
from jitcore.trace.core import abstract
from jitcore.trace.core.context import current
from jitcore.trace.core.models import Model
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import Columns, Instance, ListValue
from jitcore.trace.core.values import Opaque, Reference, Traced


@dataclass(frozen=True)
class _UnseenJoin(JoinType):
    path: guards.Path
    is_address = True

    def key(self) -> Hashable:
        return _UnseenKey, self.path

    def leaves(self, value: Traced) -> list[Value]:
        assert isinstance(value, _UnseenKey)
        return [value.index]

    def rebuild(self, make: Make) -> Traced:
        return _UnseenKey(self, make(I64, EXTENT))


@dataclass(eq=False)
class _UnseenKey(Reference):
    """Keys that only lead to their values are not copied. Any other use asks what the key is, and starts again."""

    joined: _UnseenJoin
    index: Value

    def _ask(self) -> NoReturn:
        current().hints.keyed.add(self.joined.path)
        raise Retrace

    cls = objects = property(_ask)


def _keys(source: Reached, count: Value) -> Columns:
    trace = current()
    if source.path not in trace.hints.keyed | trace.hints.searched:
        return columns.in_order(_UnseenJoin(source.path), source.path, count)
    keys = trace.inputs.copies.step(source, list)
    trace.inputs.copies.require_length(keys, count)
    return columns.copy_in(keys, count)


def copy_in(model: type[Model]) -> None:
    """Build the tables that the hints ask for. It comes before the user's code, which may reach them in any loop."""
    trace = current()
    inputs, copies = trace.inputs, trace.inputs.copies
    for identity, (source, origin) in trace.hints.copied_dicts.items():
        inputs.guard(guards.TypeIs(source.path, dict))
        values = copies.open(source, origin, bulk.dict_values)
        count, is_searched = copies.count(values), source.path in trace.hints.searched
        copies.charge(source.path, len(source.obj), INDEXING * is_searched)
        try:
            both = [_keys(source, count), columns.copy_in(values, count)]
            args: list[Traced] = [inputs.handle(*source), *map(ListValue, both), is_searched]
            table = abstract.call(inputs.lift(model, guards.Known(model)), args, {})
        except Unsupported as reason:
            reason.origin = origin
            raise
        assert isinstance(table, Instance)
        copies.unwatched.update(array for x in both for array in x.arrays)
        copies.dicts[identity] = CopiedDict(source, table)


def ask_for_index(original: Opaque) -> None:
    trace = current()
    trace.hints.searched.add(trace.inputs.copies.dicts[id(original.example)].source.path)
    raise Retrace


def publish(table: Instance) -> None:
    """The model's export brings the real dict up to date."""
    trace = current()
    copied = next(x for x in trace.inputs.copies.dicts.values() if x.model is table)
    copied.is_changed = True
    exits.publish(copied.slot, bulk.alone, table)
