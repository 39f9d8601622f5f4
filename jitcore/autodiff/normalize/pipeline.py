"""The steps of normalisation."""

from __future__ import annotations

from jitcore.autodiff import buffers
from jitcore.autodiff.activity import Activity
from jitcore.autodiff.normalize.aliases import pool_aliases
from jitcore.autodiff.normalize.draws import HoistDraws
from jitcore.autodiff.normalize.list_capacity import reserve_lists
from jitcore.autodiff.normalize.lists import pool_lists
from jitcore.autodiff.normalize.separate import Separator
from jitcore.autodiff.normalize.untangle import untangled
from jitcore.autodiff.ownership import Ownership
from jitcore.autodiff.pruning import hoist_sizes, prune
from jitcore.ir.graph import Region


def normalize(region: Region, *, for_tapes: bool) -> Region:
    """The same computation, in which:

    - memory that is written has one name, and arrays that cross a loop, a branch or a reshape are contiguous;
    - the arrays in a growing list lie in one array, if they can;
    - a `forall` neither writes nor multiplies;
    - integers are computed outside the loops that do not change them, and random numbers outside all loops;
    - `for_tapes`, an active loop is counted, and the lists that it appends to have their room beforehand.
    """
    hoist_sizes(region)
    prune(region)
    region = pool_aliases(pool_lists(untangled(region)))
    if any(buffers.has_side_effect(inner) for op in region.ops if op.regions for inner in op.walk()):
        region = untangled(buffers.rewritten(region, HoistDraws()))
    if for_tapes:
        region = reserve_lists(region)
    ownership = Ownership(region)
    ownership.require()
    return buffers.rewritten(region, Separator(ownership, Activity(region), for_tapes))
