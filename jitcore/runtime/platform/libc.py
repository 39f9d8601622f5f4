"""The functions of standard C that native code calls. Every system has them."""

from __future__ import annotations

from jitcore.toolchain.routines import extern
from jitcore.toolchain.types import I32, I64, PTR, VOID

malloc = extern("malloc", PTR, I64)
calloc = extern("calloc", PTR, I64, I64)
free = extern("free", VOID, PTR)
memcpy = extern("memcpy", PTR, PTR, PTR, I64)
memset = extern("memset", PTR, PTR, I32, I64)
memcmp = extern("memcmp", I32, PTR, PTR, I64)
