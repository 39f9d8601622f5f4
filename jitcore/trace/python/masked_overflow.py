"""Int arithmetic whose high bits are about to be masked away, as in `(h * 2654435761) & 0xFFFFFFFF`.

Sums, products, left shifts and bit operations have the same low 64 bits whether or not they wrap around.
"""

from __future__ import annotations

from dataclasses import dataclass

from jitcore.ir import ops
from jitcore.ir.values import FALSE, TRUE, Value, const
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import require_machine_number
from jitcore.trace.core.operator_names import UFUNCS
from jitcore.trace.core.values import Symbolic, Traced, class_of, is_number, is_static, number, value_of
from jitcore.trace.numbers import BITWISE, RING, machine_operation

OPERATORS = (*RING, *BITWISE, "lshift")


@dataclass(frozen=True)
class LowBits(Symbolic):
    """The low 64 bits of a Python int, and whether they are all of it."""

    value: Value
    is_exact: Value


def _low_bits(x: Traced) -> LowBits | None:
    if type(x) is int:
        low = (x + 2**63) % 2**64 - 2**63
        return LowBits(const(low), TRUE if low == x else FALSE)
    if is_number(x) and class_of(x) is int:
        return LowBits(value_of(x), TRUE)
    return x if isinstance(x, LowBits) else None


def _whole(x: Traced) -> Traced:
    if not isinstance(x, LowBits):
        return x
    require_machine_number(x.is_exact)
    return number(x.value, int)


def combine(name: str, x: Traced, y: Traced) -> Traced:
    """As `abstract.binary`, but where that could overflow it gives `LowBits`, which only `reduce` accepts."""
    b = builder()
    if name == "lshift" and type(y) is int and 0 <= y < 64 and _low_bits(x):
        name, y = "mul", 1 << y
    left, right = _low_bits(x), _low_bits(y)
    if left is None or right is None or name == "lshift" or is_static((x, y)):
        return abstract.binary(name, _whole(x), _whole(y))
    with current().operation(UFUNCS[name].__name__):
        fits = b.pure(ops.EXACT, left.value, right.value, of=name) if name in RING else TRUE
        is_exact = b.all([left.is_exact, right.is_exact, fits])
        if is_exact == TRUE:
            return abstract.binary(name, _whole(x), _whole(y))
        return LowBits(machine_operation(name, left.value, right.value), is_exact)


def reduce(name: str, x: Traced, y: Traced) -> Traced:
    """`x & y` or `x % y`."""
    right = _low_bits(y)
    if not isinstance(x, LowBits) or right is None or right.is_exact != TRUE:
        return abstract.binary(name, _whole(x), y)
    b, mask = builder(), right.value
    drops_high_bits = b.apply("greater_equal", mask, 0)
    if name == "mod":
        is_power_of_two = b.apply("equal", b.apply("bitwise_and", mask, b.apply("subtract", mask, 1)), 0)
        drops_high_bits = b.all([drops_high_bits, is_power_of_two])
    require_machine_number(b.apply("logical_or", x.is_exact, drops_high_bits))
    return abstract.binary(name, number(x.value, int), y)
