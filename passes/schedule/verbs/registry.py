"""The verbs that reshape loops, which serve every target."""

from __future__ import annotations

from jitcore.passes.schedule.transform import by_verb
from jitcore.passes.schedule.verbs.compute_at import ComputeAt
from jitcore.passes.schedule.verbs.merge import Merge
from jitcore.passes.schedule.verbs.partition import Partition
from jitcore.passes.schedule.verbs.reorder import Reorder
from jitcore.passes.schedule.verbs.split import Split
from jitcore.passes.schedule.verbs.split_quotient import SplitQuotient
from jitcore.passes.schedule.verbs.stage import StageTile
from jitcore.passes.schedule.verbs.unroll import Jam, Unroll

RESHAPING_VERBS = by_verb(Split, Merge, Reorder, ComputeAt, Unroll, Jam, StageTile, Partition, SplitQuotient)
