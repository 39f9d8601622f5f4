"""Sends calls to Python for a while, once a program's latest ones have cost more than they saved.

No estimate knows how far a search will go, or whether an int will overflow. So a program that gives Python's own bits
is judged by the calls that it has run. They are priced by counting, and the clock has no say.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jitcore.runtime import entry
from jitcore.runtime.calling.guards import Guard
from jitcore.runtime.program import Program

RESTART = 2500  # nanoseconds that it takes to hand a call back to Python
UNREPORTED_GAIN = 5000  # taken for a call that was too short for its meter to report a gain
GRACE = 3  # losses that are overlooked at first, since a call that warms a function up is seldom a typical one
MAX_CREDIT = 64  # losses that earlier gains may pay for
BACKOFF = 8  # the length of the first detour in calls, and the factor by which each exceeds the last
# A detour need only be so long that the loss of the next trial, shared among its calls, comes to no more than these:
TOLERATED_NANOSECONDS, TOLERATED_SHARE = 100, 0.05


class Terms(NamedTuple):
    """What a ledger has to know of its program."""

    cheap_guards: int  # how many of the first guards copy nothing
    gain: float  # of a call that compiled code finishes. It is infinite where that depends on the user's loops.
    meter: int | None  # the site at which a call reports what it has saved, and what its copies have cost


class Ledger:
    """Makes a program's variant, and keeps its account. Without `terms` it never steps in.

    Threads may lose each other's bookings, which can change only who runs a call.
    """

    def __init__(self, point: entry.Entry, plain: Callable[..., Any], terms: Terms | None) -> None:
        self._point, self._plain, self._terms = point, plain, terms
        self._credit, self._grace, self._booked = 0.0, GRACE, 0
        self._stake: float = RESTART  # the most that one call has been seen to risk
        self._detour: entry.Variant | None = None
        self._longest_detour = BACKOFF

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
            call_shape, guards, code=program.address, sites=sites, recover=recover, keep=program
        )
        return self._variant

    def restarted(self) -> None:
        """Python has had to run a call from its start."""
        if self._terms:
            self._book(self._terms, 0, RESTART, self._terms.gain)

    def resumed(self) -> None:
        """Python has had to finish a call. If that came after a loop, it may have gained a great deal by then."""
        if self._terms and self._terms.gain < math.inf:
            self.restarted()

    def _report(self, saved: int, cost: int) -> None:
        assert self._terms
        self._book(self._terms, saved, cost, UNREPORTED_GAIN)

    def _book(self, terms: Terms, saved: float, cost: float, usual_gain: float) -> None:
        """`usual_gain` is taken for each call that has ended without a word since the last booking."""
        served = self._variant.tally.served
        others, self._booked = served - self._booked - 1, served
        credit = self._credit + saved - cost + (others * usual_gain if others > 0 else 0)
        self._stake = max(self._stake, cost, cost - saved)
        self._credit = max(min(credit, MAX_CREDIT * self._stake), 0)
        if credit >= BACKOFF * self._stake:
            self._longest_detour = BACKOFF
        elif credit < 0 and self._grace > 0:
            self._grace -= 1
        elif credit < 0:
            calls = math.ceil((cost - saved) / (TOLERATED_NANOSECONDS + TOLERATED_SHARE * max(saved, 0)))
            self._divert(terms, min(calls, self._longest_detour))
            self._longest_detour = min(calls, self._longest_detour) * BACKOFF

    def _divert(self, terms: Terms, calls: int) -> None:
        if (detour := self._detour) is None:
            guards = self._variant.guards[: terms.cheap_guards]
            detour = self._detour = entry.Variant(self._variant.call_shape, guards, python=self._plain)
            detour.tally.limit = 0
            self._point.add_before(self._variant, detour)
        detour.tally.limit = detour.tally.served + calls
