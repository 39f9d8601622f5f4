"""Values that stand for one of the many objects in a collection of the caller's. Only a run shows which."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jitcore.ir.values import Value
from jitcore.trace.core.values import Symbolic

if TYPE_CHECKING:
    from jitcore.trace.boundary.places import Reached
    from jitcore.trace.control.join_types import JoinType


class Reference(Symbolic):
    """One of the `objects`. A join carries only its `index` among them."""

    joined: JoinType
    index: Value

    @property
    def objects(self) -> Reached:
        raise NotImplementedError
