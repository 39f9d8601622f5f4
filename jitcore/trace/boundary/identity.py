"""Keeps one object one object, however often it is handed to Python.

Each site builds its own Python objects. Where two might build the same one, tracing starts again, and what is made at
that allocation site gets an identity: an integer that goes wherever the value goes. The sites then look it up in a
table that lasts for the call.
"""

from __future__ import annotations

from collections.abc import Hashable, Set

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import sources
from jitcore.ir.types import I64
from jitcore.ir.values import FALSE, ONE, TRUE, ZERO, Value, Var, dense
from jitcore.trace.control import join_types
from jitcore.trace.control.join_types import VIEWS
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import require_machine_number
from jitcore.trace.core.signals import Retrace
from jitcore.trace.core.slots import UNKNOWN_SITE, Container, StoredList
from jitcore.trace.core.values import Array
from jitcore.trace.lists import elements


def new_identity() -> Value:
    """The identity for an object made here: a constant, or inside a loop the next value of a counter."""
    trace = current()
    if not trace.loop_depth:
        return trace.journal.new_identity()

    def counter() -> Value:
        builder().store(ZERO, made := builder().alloc(dense(I64, [ONE])), [ZERO])
        return made

    count = trace.at_entry(new_identity, counter)
    identity = trace.b.load(count, [ZERO]) + 1
    trace.b.store(identity, count, [ZERO])
    return identity


def share(sites: Set[Hashable]) -> None:
    """Give identities to the objects made at these sites, starting the trace again if they have none yet."""
    hints = current().hints
    if not sites <= hints.shared:
        hints.shared |= sites
        raise Retrace


def sites_of(x: Container) -> Set[Hashable]:
    return x.allocation_sites or UNKNOWN_SITE


def identical(x: Container, y: Container) -> Value:
    """`x is y`, for two that the traced code made. Copies of one object have its identity."""
    if not (elements.may_be_item(x) or elements.may_be_item(y)):
        return FALSE
    share(sites_of(x) | sites_of(y))
    left, right = (z.load_identity() if isinstance(z, StoredList) else z.identity or ZERO for z in (x, y))
    for identity in (left, right):
        require_machine_number(builder().apply("not_equal", identity, ZERO), "`is` meets an object of unknown origin")
    return builder().apply("equal", left, right)


class Identities:
    """Notes where objects go. A destination is the result, a slot of the caller's, or one call that keeps them."""

    def __init__(self) -> None:
        self._destinations: dict[Hashable, Hashable] = {}
        self._view_destinations: set[Hashable] = set()
        self._has_joined_view = False
        self._choices: dict[Array, set[Value] | None] = {}

    def of_container(self, x: Container, destination: Hashable, *, repeats: bool) -> Value | None:
        """The identity, if it needs one. `repeats` says that the destination keeps what earlier iterations gave it."""
        trace, sites = current(), sites_of(x)
        goes_elsewhere = [self._destinations.setdefault(site, destination) != destination for site in sites]
        if any(goes_elsewhere) or elements.may_be_item(x) or (repeats and x.slot.born < trace.journal.loop_start):
            share(sites)
        if sites.isdisjoint(trace.hints.shared):
            return None
        if isinstance(x, StoredList):
            return x.load_identity()
        if x.identity is None and not trace.loop_depth and not elements.may_be_item(x):  # an item stands for many
            x.identity = trace.journal.new_identity()
        return x.identity

    def of_array(self, x: Array, destination: Hashable, *, repeats: bool) -> Value | None:
        """The identity of a view, if it needs one. The runtime already gives a whole buffer just one object."""
        if x.whole == TRUE:
            return None
        assert isinstance(x.value, Var)
        kind = None if x.value.owner is None else x.value.owner.kind
        self._view_destinations.add(destination)
        self._has_joined_view |= kind is not None and kind.alias is ops.Alias.FLOW  # it may be any other view
        goes_elsewhere = self._destinations.setdefault(x, destination) != destination
        is_old = repeats and x.value.id < current().journal.loop_start
        if (
            goes_elsewhere
            or is_old
            or kind is ops.UNPIN
            or (self._may_be_another(x) and self._has_joined_view)
            or (self._has_joined_view and len(self._view_destinations) > 1)
        ):
            share({VIEWS})
        return join_types.identity_of_view(x) if VIEWS in current().hints.shared else None

    def _may_be_another(self, x: Array) -> bool:
        """Whether a branch or a loop may have made this view the same object as one that was handed over before."""
        own = self._choices[x] = _choices(x.value)
        others = (theirs for y, theirs in self._choices.items() if y is not x)
        return any(own is None or theirs is None or not own.isdisjoint(theirs) for theirs in others)


def _choices(view: Value) -> set[Value] | None:
    """The views that branches may pass on as this one, and itself. None stands for any, which a loop may."""
    found, pending = set[Value](), [view]
    while pending:
        found.add(x := pending.pop())
        if isinstance(x, Var) and x.owner is not None and x.owner.kind.alias is ops.Alias.FLOW:
            if x.owner.kind is not ops.IF:
                return None
            pending += set(sources(x)) - found
    return found
