"""Sends calls to Python for a while, once a program's latest ones have cost more than they saved.

No estimate knows how far a search will go, or whether an int will overflow. So a program that gives Python's own bits
is judged by the calls that it has run. They are priced by counting, and the clock has no say.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitcore.runtime import entry
from jitcore.runtime.calling import abi
from jitcore.runtime.calling.guards import Argument, Converted, Guard, Read, TypeIs, WordAtMost
from jitcore.runtime.program import Program

# Nanoseconds:
RESTART = 2500  # that it takes to hand a call back to Python
BOOKING = 5000  # that it takes to book a loss and begin a detour
UNREPORTED_GAIN = 5000  # taken for a call that was too short for its meter to report a gain
FIRST_CREDIT = 100_000  # a thousandth of a compilation

GRACE = 3  # losses that are overlooked beyond that, since a call that warms a function up is seldom a typical one
MAX_CREDIT = 64  # losses that earlier gains may pay for
BACKOFF = 8  # the length of the first detour in calls, and the factor by which each exceeds the last
# A detour need only be so long that the loss of the next trial, shared among its calls, comes to no more than these:
TOLERATED_NANOSECONDS, TOLERATED_SHARE = 100, 0.05
GROWTH = 4  # of an argument's size, beyond which a call is no longer like those that have lost

Bounds = dict[tuple[int, type], int]  # on the sizes of arguments, by their position and class
_SIZES: dict[type, Callable[[Any], int]] = {
    int: abs,
    np.ndarray: operator.attrgetter("size"),
    **dict.fromkeys([list, tuple, dict, set, str, bytes], len),
}


class Terms(NamedTuple):
    """What a ledger has to know of its program."""

    cheap_guards: int  # how many of the first guards copy nothing
    gain: float  # of a call that compiled code finishes. It is infinite where that depends on the user's loops.
    meter: int | None  # the site at which a call reports what it has saved, and what its copies have cost


class Ledger:
    """Makes a program's variant, and keeps its account. Without `terms` it never steps in.

    `python` gives what a detour leads to. Threads may lose each other's bookings, which changes only who runs a call.
    """

    def __init__(self, point: entry.Entry, python: Callable[[], Callable[..., Any]], terms: Terms | None) -> None:
        self._point, self._python, self._terms = point, python, terms
        self._credit: float = FIRST_CREDIT
        self._stake: float = RESTART  # the most that one call has been seen to risk
        self._grace, self._booked, self._longest_detour = GRACE, 0, BACKOFF
        self._due = 0  # the length of the detour that is to begin when the present call ends
        self._detour: entry.Variant | None = None
        self._bounds: Bounds = {}  # of the calls that it takes

    def open(
        self,
        call_shape: tuple[int, tuple[str, ...]],
        guards: Sequence[Guard],
        program: Program,
        sites: list[entry.Site],
        recover: entry.Recover,
    ) -> entry.Variant:
        if self._terms and (meter := self._terms.meter) is not None:
            sites[meter] = entry.Site(sites[meter].leaves, self._report)
        self._variant = entry.Variant(
            call_shape, guards, code=program.address, sites=sites, recover=recover, keep=program, watcher=self._divert
        )
        return self._variant

    def restarted(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        """Python has to run a call from its start."""
        if self._terms and self._book(0, RESTART, self._terms.gain):
            self._divert(*args, **keywords)

    def cut_short(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        """Python has to finish a call, or make its traceback. After a loop, it may have gained a great deal by then."""
        if self._terms and self._terms.gain < math.inf:
            self.restarted(args, keywords)

    def may_have_diverted(self, args: Sequence[Any], keywords: dict[str, Any]) -> bool:
        """Whether a detour may have taken such a call. It copies nothing, so it takes lists of any items."""
        if self._detour is None or self._variant.call_shape != (len(args), tuple(keywords)):
            return False
        return entry.accepts(self._variant.call_shape, self._cheap_guards(), args, keywords)

    def _cheap_guards(self) -> list[Guard]:
        assert self._terms
        return list(self._variant.guards[: self._terms.cheap_guards])

    def _report(self, saved: int, cost: int) -> None:
        if self._book(saved, cost, UNREPORTED_GAIN):
            self._variant.tally.is_watched = True

    def _book(self, saved: float, cost: float, usual_gain: float) -> bool:
        """Whether a detour is now due. `usual_gain` is taken for each call that has not been booked."""
        served = self._variant.tally.served
        others, self._booked = served - self._booked - 1, served
        credit = self._credit + saved - cost + (others * usual_gain if others > 0 else 0)
        self._stake = max(self._stake, cost, cost - saved)
        self._credit = max(min(credit, MAX_CREDIT * self._stake), 0)
        if credit >= BACKOFF * self._stake:
            self._longest_detour = BACKOFF
        if credit >= 0:
            return False
        if self._grace > 0:
            self._grace -= 1
            return False
        enough = math.ceil((cost - saved + BOOKING) / (TOLERATED_NANOSECONDS + TOLERATED_SHARE * max(saved, 0)))
        self._due = min(enough, self._longest_detour)
        self._longest_detour = BACKOFF * self._due
        return True

    def _divert(self, /, *args: Any, **keywords: Any) -> None:
        """Begin a detour, for the calls that are not much larger than this one and the earlier losers."""
        self._variant.tally.is_watched = False
        flat, last = [*args, *keywords.values()], self._detour
        sizes = {(k, cls): size(x) for k, x in enumerate(flat) for cls, size in _SIZES.items() if type(x) is cls}
        if last is None:
            bounds = {key: GROWTH * max(n, 1) for key, n in sizes.items()}
        elif last.tally.served < last.tally.limit:  # it was too large for that one, though it may since have shrunk
            bounds = {key: GROWTH * max(sizes[key], n) for key, n in self._bounds.items() if key in sizes}
        else:
            bounds = self._bounds
        bounds = {key: n for key, n in bounds.items() if n < 2**63}
        detour = last if last and bounds == self._bounds else self._new_detour(bounds)
        detour.tally.limit = detour.tally.served + self._due

    def _new_detour(self, bounds: Bounds) -> entry.Variant:
        guards = self._cheap_guards()
        free = max((x.word + x.leaf.words for x in guards if isinstance(x, Read)), default=0)
        for word, ((k, cls), bound) in enumerate(bounds.items(), free):
            size = Read(Converted(Argument(k), _SIZES[cls]), abi.PythonScalar(int), word)
            guards += [TypeIs(Argument(k), cls), size, WordAtMost(word, bound)]
        detour = entry.Variant(self._variant.call_shape, guards, python=self._python())
        for closed in filter(None, [self._detour, detour]):
            closed.tally.limit = 0
        self._point.add_before(self._variant, detour)
        self._detour, self._bounds = detour, bounds
        return detour
