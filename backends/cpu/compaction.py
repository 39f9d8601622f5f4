"""Lists the set elements of a mask eight at a time: their bits choose a row of positions from a table."""

from __future__ import annotations

from jitcore.backends.cpu.vector_memory import lane_bits
from jitcore.toolchain.builder import Module, Val
from jitcore.toolchain.types import I64, PTR, U8, U16, U64

_NAME, _TABLE = "set_positions", "set_positions.table"
_STEP = 32  # elements that one test skips where none is set


def set_positions(mask: Val, length: Val, out: Val) -> Val:
    """Write the set positions to `out`, and return their number. Up to eight entries past the last are clobbered."""
    if _NAME not in mask.fn.module.functions:
        _define(mask.fn.module)
    return mask.fn.call(_NAME, I64, mask, length, out)


def _define(module: Module) -> None:
    rows = (bytes(k for k in range(8) if byte >> k & 1) for byte in range(256))
    module.table(_TABLE, U64, [int.from_bytes(row, "little") for row in rows])
    fn = module.define(_NAME, I64, [PTR, I64, PTR], attributes="noinline")
    (mask, length, out), found = fn.args, fn.variable(fn.const(I64, 0))
    whole = length & -_STEP
    with fn.count(0, whole, _STEP) as i:
        bits = lane_bits(mask.at(i).load(U8.with_lanes(_STEP)).ne(0))
        with fn.when(bits.ne(0)):
            first = i.to(U16).splat(8)
            for k in range(0, _STEP, 8):
                byte = (bits >> k).to(I64) & 255
                row = fn.symbol(_TABLE).at(byte, U64).load(U8.with_lanes(8))
                out.at(found.get(), U16).store(row.to(U16) + (first + k))
                found.set(found.get() + byte.intrinsic("ctpop"))
    with fn.count(whole, length) as i:
        out.at(found.get(), U16).store(i.to(U16))
        found.set(found.get() + mask.at(i).load(U8).ne(0).to(I64))
    fn.ret(found.get())
