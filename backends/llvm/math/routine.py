"""Puts a math function in a function of its own, and its rare cases behind a branch."""

from __future__ import annotations

from collections.abc import Callable

from jitcore.native.builder import Val


class Routine:
    """Decorates code whose arguments and result have one type. A module gets it once for each type.

    A new function has no float flags, so the caller's fastmath cannot disturb the algorithm.
    """

    def __init__(self, body: Callable[..., Val]) -> None:
        self._body = body
        self.__doc__ = body.__doc__

    def __call__(self, *args: Val, inline: bool = True) -> Val:
        caller, type = args[0].fn, args[0].type
        name = f"math.{self._body.__name__.lstrip('_')}.{type.suffix}{'u' if type.kind == 'u' else ''}"
        if name not in caller.module.functions:
            # With the attribute on the definition too, the inliner deletes it once nothing calls it.
            fn = caller.module.define(name, type, [type] * len(args), attributes="alwaysinline")
            fn.ret(self._body(*fn.args))
        return caller.call(name, type, *args, attributes="alwaysinline" if inline else "noinline")


def patch(usual: Val, unusual: Val, general: Callable[[], Val]) -> Val:
    """`usual`, or `general()` if some lane of the mask `unusual` is set.

    `general` must give the other lanes the bits they have in `usual`. It does its own selecting, because a
    wide mask that outlives its block is packed into bytes on the fast path.
    """
    result = usual.fn.variable(usual)
    with usual.fn.when(unusual.any(), rarely=True):
        result.set(general())
    return result.get()
