"""Mends PTX that the driver would translate wrongly."""

from __future__ import annotations

import re

_NARROW = re.compile(r"\b(neg|abs)\.s16\s+(%\w+), ([^;]+);")
_STORE = re.compile(r"\b(st(?:\.\w+)*\.b(\d+))\s+(\[[^]]+\]), ((%r[sd]?)\d+);")
_REGISTER_BITS = {"%rs": 16, "%r": 32, "%rd": 64}


def mend(ptx: str) -> str:
    return truncate_stored_values(wrap_narrow_results(ptx))


def truncate_stored_values(ptx: str) -> str:
    """Told to store the low bits of a register that holds a float, the driver converts its value to an integer."""

    def truncated(match: re.Match[str]) -> str:
        store, stored, address, register, kind = match.groups()
        bits, width = _REGISTER_BITS[kind], max(int(stored), 16)
        if bits <= int(stored):
            return match[0]
        return f"{{ .reg .b{width} low; cvt.u{width}.u{bits} low, {register}; {store} {address}, low; }}"

    return _STORE.sub(truncated, ptx)


def wrap_narrow_results(ptx: str) -> str:
    """The driver computes `neg.s16` and `abs.s16` in 32 bits and keeps them all, so -32768 can become 32768.

    LLVM makes both instructions out of other forms too, so they can only be avoided here.
    """
    return _NARROW.sub(r"{ .reg .b32 wide; cvt.s32.s16 wide, \3; \1.s32 wide, wide; cvt.u16.u32 \2, wide; }", ptx)
