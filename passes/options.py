"""What the passes may assume about the user's wishes and the machine."""

from __future__ import annotations

from dataclasses import field

from jitcore.passes.schedule.steps import Schedule
from jitcore.utils.machine import Machine
from jitcore.utils.records import Record

_THREAD_THRESHOLD = 400_000


class Options(Record):
    fastmath: bool = False
    schedule: Schedule = field(default_factory=Schedule)
    machine: Machine = Machine()  # on the class, where a pickle that lacks the field finds it
    # Loops with less estimated work than this stay on one thread. Tests lower it to force threads on small inputs.
    thread_threshold: int = _THREAD_THRESHOLD
    # The most rows in a tile of `fuse_bands`. Tests lower it to cut small inputs into several.
    band_rows: int = 4096
    # Vectorise every loop that can be, whatever the cost model says. For tests.
    force_vectors: bool = False

    def at_scale(self, size: int) -> int:
        """A size from which data counts as large. It shrinks with the thread threshold, so tests get there too."""
        return size * self.thread_threshold // _THREAD_THRESHOLD
