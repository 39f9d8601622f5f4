"""The whole schedule language: the verbs that serve every target, and each target's own.

A schedule is read before the target is known, since that may depend on the arguments of a call.
"""

from __future__ import annotations

from jitcore.passes.cpu.verbs.registry import CPU_VERBS
from jitcore.passes.gpu.mapping.bind import GPU_VERBS
from jitcore.passes.schedule.steps import Schedule
from jitcore.passes.schedule.syntax import parse_steps
from jitcore.passes.schedule.verbs.registry import RESHAPING_VERBS

VERBS = RESHAPING_VERBS | CPU_VERBS | GPU_VERBS


def parse_schedule(text: str) -> Schedule:
    return parse_steps(text, VERBS)
