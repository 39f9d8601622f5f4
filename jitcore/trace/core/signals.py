"""The exceptions that steer tracing. None of them reaches the user."""

from __future__ import annotations

from jitcore.ir.location import Origin


class Unsupported(Exception):
    """The function does something that cannot be compiled. `what` completes "it needs Python for", in the user's words.

    `fix` is advice that is particular to it. The general advice depends on what the refusal has cost.
    """

    def __init__(self, what: str, fix: str = "") -> None:
        super().__init__(what)
        self.what, self.fix = what, fix
        self.last_resort = ""  # replaces the general advice, where Python cannot take over
        self.origin: Origin | None = None
        self.effort = self.own_effort = 0  # of the trace that it ended, and of its statement alone, as a budget counts


class NoExit(Unsupported):
    """Python could not take over at a point where it may have to."""


class NoDerivative(Unsupported):
    """A gradient cannot be compiled. Plain Python could not compute it either, so there is nothing to fall back to.

    `what` completes "it needs".
    """

    def __init__(self, what: str, fix: str) -> None:
        super().__init__(what, fix)
        self.last_resort = fix


class Unreachable(BaseException):
    """The path being traced has raised or returned, so nothing after this point runs."""


class Retrace(BaseException):
    """The hints have changed, and tracing must start again."""
