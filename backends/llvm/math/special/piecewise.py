"""How a special function is put together: a formula for each range, in one function that all its uses call."""

from __future__ import annotations

from collections.abc import Callable

from jitcore.backends.llvm.math.routine import Routine
from jitcore.toolchain.builder import Val
from jitcore.toolchain.types import F64


class Special(Routine):
    """A special function, too long to gain from inlining. A float32 is widened, and its result is rounded once."""

    def __call__(self, *args: Val, inline: bool = False) -> Val:
        return super().__call__(*(arg.to(F64) for arg in args), inline=False).to(args[0].type)


def piecewise(otherwise: Val, *pieces: tuple[Val, Callable[[], Val]]) -> Val:
    """In each lane, the formula of the last piece whose mask is set there. One that no lane needs is skipped."""
    result = otherwise.fn.variable(otherwise)
    for mask, formula in pieces:
        with mask.fn.when(mask.any()):
            result.set(mask.select(formula(), result.get()))
    return result.get()
