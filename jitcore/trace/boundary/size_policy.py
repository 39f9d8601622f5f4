"""Decides which extents a program is specialised for, from the extents that a function has met."""

from __future__ import annotations

import enum
from collections.abc import Hashable
from dataclasses import dataclass, field

_LAST_CHANGE = 3
SHORT = 16  # an unchanging axis up to this length is worth keeping static for longer

State = tuple[int, int, tuple[tuple[Hashable, tuple[int, ...]], ...]]


class Extent(enum.Enum):
    STATIC = "a constant, guarded by value"
    LONG = "a variable that is at least 2, so that it never broadcasts"
    ANY = "a variable"


@dataclass
class SizeHistory:
    """Each change of sizes costs one more program, and the third change gives one that serves all sizes."""

    enabled: bool
    changes: int = 0
    seen: dict[Hashable, list[int]] = field(default_factory=dict)
    earlier_changes: int = 0  # before the latest trace
    only_program: bool = False  # no other can be compiled, so a result's memory order is not worth a guard on sizes
    has_options: bool = False  # small ints are taken for constants, and tests of other numbers for settled
    varying: frozenset[Hashable] = frozenset()  # the paths of bools and strings that such a program itself changes
    on_device: bool = False  # the program is for a GPU, which reaches only the arrays that are its parameters

    @property
    def speculates(self) -> bool:
        return self.enabled and self.changes < _LAST_CHANGE

    def classify(self, key: Hashable, extent: int) -> Extent:
        if not self.speculates:
            return Extent.ANY
        if all(old == extent for old in self.seen.get(key, ())) and (self.changes == 0 or extent <= SHORT):
            return Extent.STATIC
        return Extent.LONG if min([extent, *self.seen.get(key, ())]) >= 2 else Extent.ANY

    def always_equal(self, key: Hashable, other: Hashable) -> bool:
        return self.seen.get(key) == self.seen.get(other)

    def copy(self) -> SizeHistory:
        """The history as the latest trace saw it, so that tracing that call again gives the same program."""
        seen = {key: list(extents) for key, extents in self.seen.items()}
        return SizeHistory(self.enabled, self.earlier_changes, seen, on_device=self.on_device)

    @property
    def state(self) -> State:
        """All that traces have changed, as plain values."""
        return self.changes, self.earlier_changes, tuple((key, tuple(extents)) for key, extents in self.seen.items())

    @state.setter
    def state(self, state: State) -> None:
        self.changes, self.earlier_changes, seen = state
        self.seen = {key: list(extents) for key, extents in seen}

    def record(self, extents: dict[Hashable, int]) -> bool:
        """Note a trace's extents. Returns whether speculation has just ended, so that the trace must be made again."""
        speculated, self.earlier_changes = self.speculates, self.changes
        self.changes += self._surprise(extents)
        for key, extent in extents.items():
            self.seen.setdefault(key, []).append(extent)
        return speculated and not self.speculates

    def _surprise(self, extents: dict[Hashable, int]) -> bool:
        """Whether the extents break a guess. A new value of one that is a variable already does not."""
        histories: dict[tuple[int, ...], int] = {}
        for key, extent in extents.items():
            if past := self.seen.get(key):
                was_static = len(set(past)) == 1 and (self.changes < 2 or past[0] <= SHORT)
                parts_from_its_twin = histories.setdefault(tuple(past), extent) != extent
                if (was_static and extent != past[0]) or extent < 2 <= min(past) or parts_from_its_twin:
                    return True
        return False
