"""The exceptions that steer tracing. None of them reaches the user."""

from __future__ import annotations

from jitcore.ir.location import Origin


class Unsupported(Exception):
    """The function does something that cannot be compiled. `what` is a phrase such as "a try statement"."""

    def __init__(self, what: str, fix: str = "move that part out of the compiled function") -> None:
        super().__init__(what)
        self.what, self.fix = what, fix
        self.origin: Origin | None = None


class NoDerivative(Unsupported):
    """A gradient cannot be compiled. Plain Python could not compute it either, so there is nothing to fall back to."""


class Unreachable(BaseException):
    """The path being traced has raised or returned, so nothing after this point runs."""


class Retrace(BaseException):
    """The hints have changed, and tracing must start again."""
