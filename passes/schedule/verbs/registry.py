"""Every verb of a schedule, and the operands that it takes."""

from __future__ import annotations

from jitcore.passes.schedule.steps import Step
from jitcore.passes.schedule.transform import Transform
from jitcore.passes.schedule.verbs.bind import Bind, BindPoints, BindRows, BindTiles
from jitcore.passes.schedule.verbs.compute_at import ComputeAt
from jitcore.passes.schedule.verbs.merge import Merge
from jitcore.passes.schedule.verbs.parallel import Parallel
from jitcore.passes.schedule.verbs.partition import Partition
from jitcore.passes.schedule.verbs.reorder import Reorder
from jitcore.passes.schedule.verbs.split import Split
from jitcore.passes.schedule.verbs.split_quotient import SplitQuotient
from jitcore.passes.schedule.verbs.stage import Stage
from jitcore.passes.schedule.verbs.unroll import Jam, Unroll
from jitcore.passes.schedule.verbs.vectorize import Vectorize

_SHAPES: list[type[Transform]] = [Split, Merge, Reorder, ComputeAt, Unroll, Jam, Stage, Partition, SplitQuotient]
_RUNNERS: list[type[Transform]] = [Vectorize, Parallel, Bind, BindPoints, BindRows, BindTiles]
VERBS = {transform.usage.split()[0]: transform for transform in _SHAPES + _RUNNERS}
LAUNCHES = [verb for verb in VERBS if verb.startswith("bind")]


def roles(step: Step) -> list[str] | None:
    """For each operand, its word in the verb's usage, such as LOOP. None if the operands do not fit that."""
    words, given = VERBS[step.verb].usage.split()[1:], len(step.operands)
    words += words[-1:] * (given - len(words)) * words[-1].endswith("...")
    if not sum(not word.startswith("[") for word in words) <= given <= len(words):
        return None
    words = [word.strip("[].") for word in words[:given]]
    pairs = zip(words, step.operands, strict=True)
    return words if all(isinstance(x, str) == (word in ("LOOP", "KERNEL")) for word, x in pairs) else None
