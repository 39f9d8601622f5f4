"""How differentiation gives up."""

from __future__ import annotations

from collections.abc import Iterable

from jitcore.autodiff.buffers import has_side_effect
from jitcore.ir.graph import Op


class NotDifferentiable(Exception):
    """`what` is a phrase such as "complex numbers", and `origin` is the user's operation."""

    def __init__(self, op: Op, what: str, fix: str) -> None:
        super().__init__(what)
        self.origin, self.what, self.fix = op.loc[0], what, fix


class NoRule(NotDifferentiable):
    """The op has no derivative, but the ops that it could be restated in might."""


def refuse_side_effects(repeated: Iterable[Op], where: str) -> None:
    """For ops that will run more often than the user's code says."""
    for op in filter(has_side_effect, repeated):
        what = f"{op.attrs['name']}, a call with side effects, {where}"
        raise NotDifferentiable(op, what, "call it beforehand, and pass in what it gives")
