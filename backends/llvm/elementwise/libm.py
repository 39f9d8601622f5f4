"""The ops that have CPython's bits in scalar code on the CPU, and run our own routines elsewhere."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence

from jitcore.backends.llvm.elementwise.dispatch import apply, constant_power, exact_arithmetic
from jitcore.backends.llvm.math import scalar
from jitcore.backends.llvm.math.floats import sqrt
from jitcore.backends.llvm.math.special import lanczos
from jitcore.ir.graph import Op
from jitcore.ir.ops.elementwise import Libm, Norm
from jitcore.ir.values import Const
from jitcore.toolchain.builder import Val

_CPYTHONS_OWN: dict[str, Callable[[Val], Val]] = {"gammaln": lanczos.cpython_lgamma, "gamma": lanczos.cpython_gamma}
if sys.platform == "win32" and sys.version_info < (3, 12):  # it is built as if the C library had no `log2`
    _CPYTHONS_OWN["log2"] = scalar.log2_by_parts


def apply_libm(op: Op, args: Sequence[Val], *, linked: bool, lanes: int, inline: bool) -> Val:
    """`linked` says that the target has the C library, and `lanes` is the width of the loop around the op."""
    kind, last = op.kind, op.operands[-1]
    assert isinstance(kind, Libm)
    name, x = kind.vector.name, args[0]
    exponent = 2 if name == "square" else last.value if name == "power" and isinstance(last, Const) else None
    if linked and kind.name.startswith("lanewise_"):
        for lane in range(x.type.lanes):
            x = x.insert(lane, scalar.call_libm(name, x.lane(lane)))
        return x
    with exact_arithmetic(x.fn):
        if not linked or lanes > 1:
            return _own_routine(name, args, exponent, inline)
        if isinstance(kind, Norm):
            return scalar.norm(args)
        if name in _CPYTHONS_OWN:
            return _CPYTHONS_OWN[name](x)
        if exponent is not None:
            return scalar.known_power(x, exponent)
        return scalar.call_libm("pow" if name == "power" else name.replace("arc", "a"), *args)


def _own_routine(name: str, args: Sequence[Val], exponent: float | None, inline: bool) -> Val:
    def call(*operands: Val) -> Val:
        result = apply(name, operands, inline=inline)
        assert isinstance(result, Val)
        return result

    if exponent == 0.5:  # an array takes the root, which differs at -0 and -inf
        return args[0].eq(-math.inf).select(math.inf, sqrt(args[0]) + 0)
    if exponent is not None:
        return constant_power(args[0], exponent, inline=inline)
    return functools.reduce(call, args) if args[1:] else call(*args)
