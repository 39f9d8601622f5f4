"""What the passes may assume about the user's wishes and the machine."""

from __future__ import annotations

from dataclasses import dataclass, field

from jitcore.passes.schedule.steps import Schedule


@dataclass(frozen=True)
class Options:
    fastmath: bool = False
    schedule: Schedule = field(default_factory=Schedule)
    vector_bits: int = 256
    # Loops with less estimated work than this stay on one thread. Tests lower it to force threads on small inputs.
    thread_threshold: int = 400_000
    # The most rows in a tile of `fuse_bands`. Tests lower it to cut small inputs into several.
    band_rows: int = 4096
    # Vectorise every loop that can be, whatever the cost model says. For tests.
    force_vectors: bool = False
