"""Mends PTX that the driver would translate wrongly."""

from __future__ import annotations

import re

_NARROW = re.compile(r"\b(neg|abs)\.s16\s+(%\w+), ([^;]+);")


def wrap_narrow_results(ptx: str) -> str:
    """The driver computes `neg.s16` and `abs.s16` in 32 bits and keeps them all, so -32768 can become 32768.

    LLVM makes both instructions out of other forms too, so they can only be avoided here.
    """
    return _NARROW.sub(r"{ .reg .b32 wide; cvt.s32.s16 wide, \3; \1.s32 wide, wide; cvt.u16.u32 \2, wide; }", ptx)
