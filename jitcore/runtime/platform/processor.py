"""The few instructions of the runtime that differ between processors."""

from __future__ import annotations

from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.target import host
from jitcore.toolchain.types import I32, I64, VOID

_AARCH64_YIELD = 1


def pause(fn: Function) -> None:
    """Tell the core that this is a spin loop, so that its sibling thread gets the cycles."""
    if host().architecture == "x86_64":
        fn.call("llvm.x86.sse2.pause", VOID)
    elif host().architecture == "aarch64":
        fn.call("llvm.aarch64.hint", VOID, fn.const(I32, _AARCH64_YIELD))


def get_float_mode(fn: Function) -> Val:
    """The rounding mode and the handling of subnormal numbers."""
    if host().architecture == "x86_64":
        register = fn.stack("i32")
        fn.call("llvm.x86.sse.stmxcsr", VOID, register)
        return register.load(I32).to(I64)
    return fn.call("llvm.aarch64.get.fpcr", I64) if host().architecture == "aarch64" else fn.const(I64, 0)


def set_float_mode(fn: Function, mode: Val) -> None:
    if host().architecture == "x86_64":
        register = fn.stack("i32")
        register.store(mode.to(I32))
        fn.call("llvm.x86.sse.ldmxcsr", VOID, register)
    elif host().architecture == "aarch64":
        fn.call("llvm.aarch64.set.fpcr", VOID, mode)
