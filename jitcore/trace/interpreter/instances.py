# mypy: disable-error-code="no-any-return"
"""What an object holds itself, in its `__dict__` or its slots. Nothing here runs any code of its class."""

from __future__ import annotations

import enum
import threading
import types
from collections.abc import Callable

from jitcore.runtime.calling.guards import Attribute, Item, Known, Path
from jitcore.trace.boundary import exits
from jitcore.trace.boundary.constants import is_plain_key
from jitcore.trace.control import flow
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.context import current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Entries, Instance, Slot
from jitcore.trace.core.values import UNBOUND, Traced, options_of


def or_else(value: Traced, otherwise: Callable[[], Traced]) -> Traced:
    """The value, or `otherwise()` on the paths where it is UNBOUND."""
    if not any(option is UNBOUND for option in options_of(value)):
        return value
    return flow.split(value, lambda option: otherwise() if option is UNBOUND else option)


def has_dict(cls: type) -> bool:
    return cls.__dictoffset__ != 0 or issubclass(cls, threading.local)


def read(x: Instance, name: str) -> Traced:
    """The attribute, or UNBOUND."""
    return x.slot.value.values.get(name, UNBOUND) if x.path is None else _outer_slot(x, name).value


def read_dict(obj: object, path: Path, name: str) -> Traced:
    """An entry in the `__dict__` of one of the caller's objects, or UNBOUND."""
    if not has_dict(type(obj)):
        return UNBOUND
    holder = lookup.member(type(obj), "__dict__").raw
    is_own = type(holder) in (types.GetSetDescriptorType, types.MemberDescriptorType) or type(obj) is threading.local
    if not is_own or type(vars(obj)) is not dict:
        raise Unsupported(f"an object of class {type(obj).__name__}, whose `__dict__` is not a plain dict")
    return current().inputs.entry(vars(obj), Attribute(path, "__dict__"), name)


def enum_value(x: enum.Enum) -> Traced:
    value: Traced = x._value_
    path = Item(Attribute(Known(x), "__dict__"), "_value_")
    return value if is_plain_key(value) else current().inputs.lift(value, path)


def _outer_slot(x: Instance, name: str) -> Slot:
    inputs, path = current().inputs, x.path
    assert path is not None

    def first() -> Traced:
        original, slot = inputs.original(x), lookup.member(x.cls, name).raw
        if type(slot) is not types.MemberDescriptorType:
            return read_dict(original, path, name)
        try:
            return inputs.lift(slot.__get__(original), Attribute(path, name))
        except AttributeError:
            raise Unsupported(f"the slot {name!r}, which has no value yet", "set it in __init__") from None

    return inputs.slot((x, name), first)


@abstract.store_attribute.implementation
def store(x: Instance, name: str, value: Traced) -> None:
    trace = current()
    if x.path is None:
        trace.journal.set(x.slot, Entries(x.slot.value.values | {name: value}))
        exits.note_change(x)
        return
    slot = _outer_slot(x, name)
    if slot.write_back is None:
        is_plain = not lookup.member(x.cls, "__setattr__").is_users
        exits.write_back_on_exit(slot, setattr if is_plain else object.__setattr__, x, name)
        trace.inputs.changed[x] = None
    trace.journal.assign(slot, value)
