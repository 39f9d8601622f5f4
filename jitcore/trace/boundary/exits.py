"""What the caller gets when the function ends: its result or its error, and the changes to the caller's objects.

A change is *published*: the program keeps a note of the last value for each slot, and runs its notes on every exit.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import NoReturn

from jitcore.ir import ops
from jitcore.ir.graph import Region
from jitcore.ir.values import FALSE
from jitcore.runtime.calling import abi, sites
from jitcore.trace.boundary import boxing, identity, python_calls
from jitcore.trace.boundary.places import Location
from jitcore.trace.control import flow
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import check
from jitcore.trace.core.signals import NoExit, Unreachable, Unsupported
from jitcore.trace.core.slots import Container, Entries, Items, Slot, StoredList
from jitcore.trace.core.values import UNBOUND, Traced, Union, class_of, is_number, options_of


def leave(value: Traced) -> NoReturn:
    """Return from the compiled function."""

    def emit(result: Traced) -> NoReturn:
        boxer = boxing.Boxer(ops.RETURN)
        site = boxer.site(boxer.box(result))
        current().b.emit(ops.RETURN, boxer.payload, site=site)
        raise Unreachable

    flow.split(value, emit) if isinstance(value, Union) and not all(map(is_number, value.options)) else emit(value)
    raise Unreachable


class CannotHandOver(NoExit):
    """The variable holds something that exists only while tracing, such as a generator."""

    def __init__(self, variable: str, reason: Unsupported) -> None:
        super().__init__(reason.what, reason.fix)
        self.variable = variable


def hand_over(value: Traced, variables: Mapping[str, Traced]) -> NoReturn:
    """Return a value that holds these variables, so that Python can go on with the call."""
    try:
        leave(value)
    except Unsupported:
        for name, held in variables.items():
            try:
                boxing.Boxer(ops.RETURN).box(held)
            except Unsupported as reason:
                raise CannotHandOver(name, reason) from None
        raise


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


def publish(slot: Slot, function: Callable[..., object], *args: Traced) -> None:
    """`function(*args)` runs on exit, in place of what was published for the slot before."""
    trace, boxer = current(), boxing.Boxer(slot)
    note = trace.inputs.assigned.setdefault(slot, len(trace.inputs.assigned))
    site = boxer.site(boxer.apply(function, *args))
    trace.b.emit(ops.PUBLISH, boxer.payload, site=site, slot=note)


def publish_value(slot: Slot, value: Traced, function: Callable[..., object], *target: Traced) -> None:
    """Publish `function(*target, value)`, with a site for each option if the value is a union."""

    def publish_option(option: Traced) -> None:
        if option is not UNBOUND:
            publish(slot, function, *target, option)

    publish_option(value) if all(map(is_number, options_of(value))) else flow.split(value, publish_option)


def flush() -> None:
    """Write back all that has been published, so that other code can see it."""
    trace = current()
    inputs = trace.inputs
    if not inputs.assigned and not trace.loop_depth:  # in a loop, what is traced later may run earlier
        return
    for slot in inputs.assigned:
        for container in own_containers(slot.value):
            identity.share(identity.sites_of(container))  # a later change must go to the object that is made now
    with trace.handlers.flushing() if trace.handlers else contextlib.nullcontext():
        trace.b.emit(ops.FLUSH)
        for x in inputs.lists:
            if x.edits is not None:
                x.edits.settle()


def drop_flushes(region: Region) -> None:
    """Remove the `flush` ops from a program that turned out to publish nothing."""
    region.ops = [op for op in region.ops if op.kind is not ops.FLUSH]
    for op in region.ops:
        for inner in op.regions:
            drop_flushes(inner)


def note_change(container: Container) -> None:
    """The container has new contents. What was published with the old ones must be published again."""
    trace = current()
    trace.note_change(container)

    def holds_it(value: Traced) -> bool:
        return any(inner is container for inner in own_containers(value))

    def republish(slot: Slot) -> None:
        assert slot.write_back is not None
        write_back = slot.write_back
        if isinstance(slot, Location):  # on the other paths it may never have been assigned
            flow.split(slot.value, lambda option: write_back(option) if holds_it(option) else None)
        else:
            write_back(slot.value)

    for slot in list(trace.inputs.assigned) if container.path is None else ():
        if holds_it(slot.value):
            republish(slot)


def own_containers(x: Traced) -> Iterator[Container]:
    """The containers in a value that the traced code made."""
    if isinstance(x, Container) and x.path is None:
        yield x
    for part in _parts(x):
        yield from own_containers(part)


def _parts(x: Traced) -> tuple[Traced, ...]:
    match x:
        case StoredList():
            return ()
        case Container(path=None):
            return (x.slot.value,)
        case Items():
            return x.values
        case Entries():
            return tuple(x.values.values())
        case Union():
            return x.options
    return x if isinstance(x, tuple) else ()
