# mypy: disable-error-code="arg-type,assignment,attr-defined,call-overload,index,list-item,misc"
# mypy: disable-error-code="no-any-return,operator,return-value,type-var,union-attr,unused-ignore"
"""What the caller gets when the function ends: its result or its error, and the changes to the caller's objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from jitcore.ir import ops
from jitcore.ir.values import FALSE
from jitcore.runtime.calling import abi, sites
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.control import flow
from jitcore.trace.core.context import check, current
from jitcore.trace.core.signals import Unreachable
from jitcore.trace.core.slots import Container, Entries, Items, Slot, StoredList
from jitcore.trace.core.untyped import Traced
from jitcore.trace.core.values import UNBOUND, Union, class_of, is_number, options_of


def leave(value: Traced) -> NoReturn:
    """Return from the compiled function."""

    def emit(result: Traced) -> NoReturn:
        boxer = boxing.Boxer(keeps=True)
        site = boxer.site(boxer.box(result))
        current().b.emit(ops.RETURN, boxer.payload, site=site)
        raise Unreachable

    flow.split(value, emit) if isinstance(value, Union) and not all(map(is_number, value.options)) else emit(value)
    raise Unreachable


def throw(error: Traced) -> NoReturn:
    """`raise error`. One that holds only numbers is a check, which needs no GIL until the call ends."""
    boxer = boxing.Boxer()
    template = boxer.box(error)
    numbers = all(isinstance(leaf, abi.PythonScalar | abi.NumpyScalar) for leaf in boxer.leaves)
    if numbers and sum(leaf.words for leaf in boxer.leaves) <= abi.FAILURE_WORDS:
        check(FALSE, class_of(error), boxer.leaves, template, boxer.payload)
    else:
        python_calls.call(sites.throw, error)
    raise Unreachable


def write_back_on_exit(assigned: Slot, function: Callable[..., Any], *target: Traced) -> None:
    """On every exit, `function(*target, value)` runs with the last value assigned to the slot."""
    inputs = current().inputs
    slot = len(inputs.assigned)

    def publish(value: Traced) -> None:
        if value is not UNBOUND:
            boxer = boxing.Boxer(deferred=True)
            site = boxer.site(boxer.apply(function, *target, value))
            current().b.emit(ops.PUBLISH, boxer.payload, site=site, slot=slot)

    def write_back(value: Traced) -> None:
        publish(value) if all(map(is_number, options_of(value))) else flow.split(value, publish)

    inputs.assigned.append(assigned)
    assigned.write_back = write_back


def note_change(container: Container) -> None:
    """The container has new contents. What was published with the old ones must be published again."""
    trace = current()
    trace.note_change(container)
    for slot in trace.inputs.assigned if container.path is None else ():
        if slot.write_back and any(inner is container for inner in own_containers(slot.value)):
            slot.write_back(slot.value)


def own_containers(x: Traced) -> Iterator[Container]:
    """The containers in a value that the traced code made."""
    if isinstance(x, Container):
        if x.path is None:
            yield x
            yield from () if isinstance(x, StoredList) else own_containers(x.slot.value)
        return
    parts = x.values if isinstance(x, Items) else x.values.values() if isinstance(x, Entries) else x
    for part in x.options if isinstance(x, Union) else parts if isinstance(x, Items | Entries | tuple) else ():
        yield from own_containers(part)
