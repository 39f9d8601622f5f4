"""A caller's dict as a hash table. Its keys and values are copied as two lists, of which a model makes the table."""

from __future__ import annotations

from jitcore.runtime.calling import bulk, guards
from jitcore.trace.boundary import exits
from jitcore.trace.boundary.bulk import columns
from jitcore.trace.boundary.bulk.copies import CopiedDict
from jitcore.trace.core import abstract
from jitcore.trace.core.context import current
from jitcore.trace.core.models import Model
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import Instance, ListValue
from jitcore.trace.core.values import Opaque, Traced


def copy_in(model: type[Model]) -> None:
    """Build the tables that the hints ask for. It comes before the user's code, which may reach them in any loop."""
    trace = current()
    inputs, copies = trace.inputs, trace.inputs.copies
    for identity, (source, origin) in trace.hints.copied_dicts.items():
        inputs.guard(guards.TypeIs(source.path, dict))
        keys, values = copies.open(source, origin), copies.step(source, bulk.dict_values)
        copies.require_length(values, count := copies.count(keys))
        try:
            both = [columns.copy_in(items, count) for items in (keys, values)]
            args: list[Traced] = [inputs.handle(*source), *map(ListValue, both), source.path in trace.hints.searched]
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
