"""The conversions of float16 that LLVM calls on a processor with no instruction for them, such as x86 without F16C.

A C program gets them from its compiler's support library. Python's process need not have that loaded.
"""

from __future__ import annotations

from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import Routine, return_if
from jitcore.toolchain.types import F16, F32, U16, U32

_DROPPED_BITS = 13  # of a float32's fraction
_REBIAS = (127 - 15) << 23
_HALF_NORMAL, _HALF_INFINITY, _HALF_NAN = 0x0400, 0x7C00, 0x7E00
_SINGLE_INFINITY = 0x7F80_0000


def _extend(fn: Function, x: Val) -> None:
    bits = x.bitcast(U16).to(U32)
    magnitude = bits & 0x7FFF
    shifted = magnitude << _DROPPED_BITS
    subnormal = (magnitude.to(F32) * 2.0**-24).bitcast(U32)
    finite = (magnitude < _HALF_NORMAL).select(subnormal, shifted + _REBIAS)
    unsigned = (magnitude < _HALF_INFINITY).select(finite, shifted | _SINGLE_INFINITY)
    fn.ret((unsigned | ((bits ^ magnitude) << 16)).bitcast(F32))


def _truncate(fn: Function, x: Val) -> None:
    """To the nearest, and to even at a tie."""
    bits = x.bitcast(U32)
    magnitude = bits & 0x7FFF_FFFF
    size, kept = magnitude.bitcast(F32), magnitude >> _DROPPED_BITS

    def signed(unsigned: Val) -> Val:
        return (unsigned | ((bits ^ magnitude) >> 16)).to(U16).bitcast(F16)

    return_if(magnitude > _SINGLE_INFINITY, signed((kept & 0x3FF) | _HALF_NAN))
    return_if(size >= 2.0**16, signed(fn.const(U32, _HALF_INFINITY)))
    # The last bit of 0.5 is worth the least subnormal, so the addition does the rounding.
    return_if(size < 2.0**-14, signed((size + 0.5).bitcast(U32) & 0x7FF))
    just_under_half = 2 ** (_DROPPED_BITS - 1) - 1
    fn.ret(signed((magnitude - _REBIAS + just_under_half + (kept & 1)) >> _DROPPED_BITS))


ROUTINES = (
    Routine("__extendhfsf2", F32, (F16,), _extend, export=True),
    Routine("__truncsfhf2", F16, (F32,), _truncate, export=True),
)
