"""What an object holds itself, in its `__dict__` or its slots. Nothing here runs any code of its class."""

from __future__ import annotations

import enum
import threading
import types
from collections.abc import Hashable

from jitcore.ir.values import Value
from jitcore.runtime.calling.guards import Attribute, Item, Known, Path
from jitcore.trace.boundary import exits
from jitcore.trace.boundary.bulk.groups import Element
from jitcore.trace.boundary.constants import is_plain_key
from jitcore.trace.control import flow
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import fail, require_machine_number
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Entries, Instance
from jitcore.trace.core.values import UNBOUND, Traced, may_be


def has_dict(cls: type) -> bool:
    return cls.__dictoffset__ != 0 or issubclass(cls, threading.local)


def read(x: Instance, name: str) -> Traced:
    """The attribute, or UNBOUND."""
    inputs = current().inputs
    if x.path is None:
        return inputs.contents(x).values.get(name, UNBOUND)
    if not _can_hold(x, name):
        return UNBOUND
    return x.group.read(name, x.index) if isinstance(x, Element) else inputs.attribute_slot(x, name).value


def _can_hold(x: Instance, name: str) -> bool:
    is_slot = type(lookup.member(x.cls, name).raw) is types.MemberDescriptorType
    return is_slot or _has_plain_dict(x.objects.obj[0] if isinstance(x, Element) else current().inputs.original(x))


def _has_plain_dict(obj: object) -> bool:
    if not has_dict(type(obj)):
        return False
    holder = lookup.member(type(obj), "__dict__").raw
    is_own = type(holder) in (types.GetSetDescriptorType, types.MemberDescriptorType) or type(obj) is threading.local
    if not is_own or type(vars(obj)) is not dict:
        raise Unsupported(f"an object of class {type(obj).__name__}, whose `__dict__` is not a plain dict")
    return True


def read_dict(obj: object, path: Path, name: str) -> Traced:
    """An entry in the `__dict__` of one of the caller's objects, or UNBOUND."""
    if not _has_plain_dict(obj):
        return UNBOUND
    return current().inputs.entry_slot(vars(obj), Attribute(path, "__dict__"), name).value


def enum_value(x: enum.Enum) -> Traced:
    value: Traced = x._value_
    path = Item(Attribute(Known(x), "__dict__"), "_value_")
    return value if is_plain_key(value) else current().inputs.lift(value, path)


def _require_order(attributes: dict[Hashable, Traced], name: str) -> None:
    """An attribute that only some paths have created has its place in `vars` already. On the others it comes last."""

    def is_missing(x: Traced) -> Value:
        return abstract.truth(flow.split(x, lambda option: option is UNBOUND) if may_be(x, UNBOUND) else False)

    if current().budget and may_be(attributes.get(name), UNBOUND):
        b, later = builder(), list(attributes.values())[list(attributes).index(name) + 1 :]
        is_in_place = b.apply(
            "logical_or", b.apply("logical_not", is_missing(attributes[name])), b.all(map(is_missing, later))
        )
        require_machine_number(is_in_place, "the order of an object's attributes depends on the path taken")


@abstract.store_attribute.implementation
def store(x: Instance, name: str, value: Traced) -> None:
    trace = current()
    if x.path is None:
        attributes = trace.inputs.contents(x).values
        _require_order(attributes, name)
        trace.journal.set(x.slot, Entries(attributes | {name: value}))
        exits.note_change(x)
    elif isinstance(x, Element) and _can_hold(x, name):
        x.group.write(name, x.index, value)
    elif _can_hold(x, name):
        lookup.member(x.cls, "__setattr__")  # guards it, since it decides how the value is written back
        trace.inputs.assign(trace.inputs.attribute_slot(x, name), value)
    else:
        fail(AttributeError, f"{x.cls.__name__!r} object has no attribute {name!r}")
