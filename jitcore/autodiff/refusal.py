"""How differentiation gives up."""

from __future__ import annotations

from jitcore.ir.graph import Op


class NotDifferentiable(Exception):
    """`what` is a phrase such as "complex numbers", and `origin` is the user's operation."""

    def __init__(self, op: Op, what: str, fix: str) -> None:
        super().__init__(what)
        self.origin, self.what, self.fix = op.loc[0], what, fix


class NoRule(NotDifferentiable):
    """The op has no derivative, but the ops that it could be restated in might."""
