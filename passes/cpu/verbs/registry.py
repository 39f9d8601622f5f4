"""The verbs that say what runs a loop on the CPU."""

from __future__ import annotations

from jitcore.passes.cpu.verbs.parallel import Parallel
from jitcore.passes.cpu.verbs.vectorize import Vectorize
from jitcore.passes.schedule.transform import by_verb

CPU_VERBS = by_verb(Vectorize, Parallel)
