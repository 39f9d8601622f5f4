"""Puts a math function in a function of its own, and its rare cases behind a branch."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.toolchain.builder import Val

_PIECE_BITS = 256


class Routine:
    """Decorates code whose arguments and result have one type. A module gets it once for each type.

    A new function has no float flags, so the caller's fastmath cannot disturb the algorithm.
    """

    def __init__(self, body: Callable[..., Val]) -> None:
        self._body = body
        self.__doc__ = body.__doc__

    def __call__(self, *args: Val, inline: bool = True) -> Val:
        caller, type = args[0].fn, args[0].type
        name = f"math_{self._body.__name__.lstrip('_')}_{type.suffix}{'u' if type.kind == 'u' else ''}"
        if name not in caller.module.functions:
            # With the attribute on the definition too, the inliner deletes it once nothing calls it.
            fn = caller.module.define(name, type, [type] * len(args), attributes="alwaysinline")
            fn.ret(self._body(*fn.args))
        return caller.call(name, type, *args, attributes="alwaysinline" if inline else "noinline")


def patch(unusual: Val, usual: Sequence[Val], general: Callable[..., Sequence[Val]], *args: Val) -> Sequence[Val]:
    """The values `usual`, or `general(*args)` if some lane of the mask `unusual` is set.

    `general` must give the other lanes the bits they have in `usual`. All values have the same type.
    """
    results = [unusual.fn.variable(value) for value in usual]
    with unusual.fn.when(unusual.any(), rarely=True):
        for result, value in zip(results, _in_pieces(general, args), strict=True):
            result.set(value)
    return [result.get() for result in results]


def _in_pieces(body: Callable[..., Sequence[Val]], args: Sequence[Val]) -> Sequence[Val]:
    """`body(*args)`, as a loop over narrow vectors, so that unrolling does not multiply code that seldom runs."""
    fn, type = args[0].fn, args[0].type
    piece = type.with_lanes(_PIECE_BITS // type.bits)
    if type.lanes <= piece.lanes:
        return body(*args)
    inputs = [fn.stack(type.text, align=type.bits // 8) for _ in args]
    for slot, arg in zip(inputs, args, strict=True):
        slot.store(arg)
    with fn.count(0, type.lanes, piece.lanes) as lane:
        results = body(*(slot.at(lane, type.element).load(piece) for slot in inputs))
        outputs = [fn.stack(type.text, align=type.bits // 8) for _ in results]
        for slot, result in zip(outputs, results, strict=True):
            slot.at(lane, type.element).store(result)
    return [slot.load(type) for slot in outputs]
