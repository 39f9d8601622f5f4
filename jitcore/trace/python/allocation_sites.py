"""Remembers which expression made each container and string, so that a later use can change how it is made.

A list that ends up inside a growing list has to live in memory from the start. Finding that out costs one more
trace, but spares every join in between from dealing with a list that changes its representation. In the same way,
a dict that gets a key at run time is a hash table from the start.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

from jitcore.trace.boundary import identity
from jitcore.trace.core.context import current
from jitcore.trace.core.slots import Container, DictValue, ListValue, now
from jitcore.trace.core.values import Deferred, Opaque, Traced
from jitcore.trace.lists import in_memory
from jitcore.trace.python import model_hooks, strings
from jitcore.trace.python.models.dicts import Dict


def made_here(maker: Hashable, make: Callable[[], Traced]) -> Traced:
    """Call `make`, and note where its result comes from if it is new. One expression can have several makers."""
    trace, since = current(), now()
    hints, place = trace.hints, (trace.position.node, trace.position.caller, maker)
    value = make()
    if isinstance(value, Container) and not value.allocation_sites and value.slot.born > since:
        value.allocation_sites = frozenset([place])
        if place in hints.shared:
            value.identity = identity.new_identity()
        if isinstance(value, ListValue) and place in hints.stored:
            return in_memory.move_to_memory(value)
        if isinstance(value, DictValue) and place in hints.tables:
            return model_hooks.call_model(Dict, value)
    elif isinstance(value, Opaque | Deferred) and value.cls in (str, bytes) and value.allocation_site is None:
        if place in hints.texts:
            return strings.with_codes(value)
        value.allocation_site = place
    return value
