"""Operations on integers and bools. They wrap as NumPy's do, and no input traps."""

from __future__ import annotations

import operator
from collections.abc import Callable

from jitcore.backends.llvm.elementwise.number import always
from jitcore.backends.llvm.math.routine import Routine
from jitcore.toolchain.builder import Val
from jitcore.toolchain.types import BOOL, F32, F64, I32, U8, of

_LOW_HALF = 2**32 - 1


def _is_signed(x: Val) -> bool:
    return x.type.kind == "i"


def _unsigned(x: Val) -> Val:
    return x.to(of("u", x.type.bits, 1))


def _magnitude(x: Val) -> Val:
    """|x| as an unsigned integer, which holds it even for the lowest value."""
    return _unsigned(_absolute(x))


def _absolute(x: Val) -> Val:
    return (x < 0).select(-x, x) if _is_signed(x) else x


def _sign(x: Val) -> Val:
    return (x > 0).to(x.type) - (x < 0).to(x.type)


def _comparison(compare: Callable[[Val, Val], Val]) -> Callable[[Val, Val], Val]:
    def exact(a: Val, b: Val) -> Val:
        if a.type is b.type:
            return compare(a, b)
        # int64 with uint64. A negative number compares with any unsigned one as it does with zero.
        signed, unsigned = (a, b) if _is_signed(a) else (b, a)
        negative, same_bits = signed < 0, signed.to(unsigned.type)
        zero = signed.coerce(0)
        if signed is a:
            return negative.select(compare(signed, zero), compare(same_bits, unsigned))
        return negative.select(compare(zero, signed), compare(unsigned, same_bits))

    return exact


# Division


def _truncated_quotient(a: Val, b: Val) -> Val:
    """a / b as in C, for a divisor that is neither 0 nor -1."""
    if a.type.lanes == 1 or a.type.bits == 64 or b.known_integer() is not None:
        return a // b
    # Vector units divide floats only. These floats are wide enough that rounding cannot cross an integer.
    real = F64 if a.type.bits == 32 else F32
    return (a.to(real) / b.to(real)).to(a.type if a.type.bits == 32 else I32).to(a.type)


def _safe_divisor(b: Val) -> Val:
    """b, with 1 in place of the divisors that can trap. Every remainder is then right as it is."""
    known = b.known_integer()
    if known is not None:
        return b.coerce(1) if known in (0, -1) else b
    return ((b.eq(0) | b.eq(-1)) if _is_signed(b) else b.eq(0)).select(1, b)


def _fmod(a: Val, b: Val) -> Val:
    b = _safe_divisor(b)
    return a - _truncated_quotient(a, b) * b


def _floor_divmod(a: Val, b: Val) -> tuple[Val, Val]:
    """Python's divmod, for a safe divisor."""
    known = b.known_integer()
    if known is not None and known > 0:
        if known.bit_count() == 1:
            return a >> (known.bit_length() - 1), a & (known - 1)
        if _is_signed(a):
            # For a negative a, floor(a / b) is ~(~a / b).
            sign = a >> (a.type.bits - 1)
            quotient = sign ^ (_unsigned(a ^ sign) // known)
            return quotient, a - quotient * b
    quotient = _truncated_quotient(a, b)
    rest = a - quotient * b
    if not _is_signed(a):
        return quotient, rest
    overshot = rest.ne(0) & ((rest ^ b) < 0)
    return quotient - overshot.to(a.type), rest + overshot.select(b, 0)


def _floor_divide(a: Val, b: Val) -> Val:
    quotient, _ = _floor_divmod(a, _safe_divisor(b))
    return b.eq(0).select(0, b.eq(-1).select(-a, quotient) if _is_signed(a) else quotient)


def _multiply_high(a: Val, b: Val) -> Val:
    """The upper half of an unsigned product."""
    if a.type.bits < 64 or a.type.lanes == 1:
        wide = of("u", 2 * a.type.bits, 1)
        return (a.to(wide) * b.to(wide) >> a.type.bits).to(a.type)
    # Vector units multiply 32 bits by 32. No sum here can overflow.
    (a_high, a_low), (b_high, b_low) = ((x >> 32, x & _LOW_HALF) for x in (a, b))
    first = a_high * b_low + (a_low * b_low >> 32)
    second = a_low * b_high + (first & _LOW_HALF)
    return a_high * b_high + (first >> 32) + (second >> 32)


def _bit_length(x: Val) -> Val:
    return x.coerce(x.type.bits) - x.fn.call(f"llvm.ctlz.{x.type.suffix}", x.type, x, x.fn.const(BOOL, False))


def _reciprocal(x: Val) -> Val:
    """NumPy casts 1.0 / x back, so zero gives what the cast of infinity gives."""
    at_zero = 1 << (x.type.bits - 1) if _is_signed(x) and x.type.bits >= 32 else 0
    return x.eq(0).select(at_zero, _magnitude(x).eq(1).select(x, 0))


# Loops, which take at most one round for each bit


@Routine
def _repeated_squaring(base: Val, exponent: Val) -> Val:
    fn = base.fn
    result, factor = fn.variable(base.coerce(1)), fn.variable(base)
    remaining = fn.variable(_unsigned(exponent))
    with fn.loop() as continue_if:
        digits, square = remaining.get(), factor.get()
        continue_if(digits.ne(0).any())
        result.set(result.get() * (digits & 1).ne(0).select(square, 1))
        factor.set(square * square)
        remaining.set(digits >> 1)
    return result.get()


@Routine
def _division_multiplier(divisor: Val) -> Val:
    """By long division, since the dividend has twice the bits."""
    fn, d = divisor.fn, divisor.intrinsic("umax", 1)
    half_power = d.coerce(1) << (_bit_length(d - 1) - 1).intrinsic("smax", 0)
    rest, digits = fn.variable(d.eq(1).select(0, half_power + half_power - d)), fn.variable(d.coerce(0))
    with fn.count(0, d.type.bits):
        r = rest.get()
        fits = r >= d - r
        rest.set(fits.select(r - (d - r), r + r))
        digits.set(digits.get() * 2 + fits.to(d.type))
    return digits.get() + 1


def _power(base: Val, exponent: Val) -> Val:
    known = exponent.known_integer()
    if known is None or known < 0:
        return _repeated_squaring(base, exponent)
    result = base.coerce(1)
    for digit in f"{known:b}":
        result = result * result * base if digit == "1" else result * result
    return result


def _trailing_zeros(x: Val) -> Val:
    """Zero for zero, so that the count is always a valid shift."""
    count = x.fn.call(f"llvm.cttz.{x.type.suffix}", x.type, x, x.fn.const(BOOL, False))
    return count & (x.type.bits - 1)


@Routine
def _binary_gcd(a: Val, b: Val) -> Val:
    """Stein's algorithm on unsigned integers. It needs no division."""
    fn = a.fn
    first = a.eq(0).select(b, a)
    odd, other = fn.variable(first >> _trailing_zeros(first)), fn.variable(b)
    with fn.loop() as continue_if:
        u, v = odd.get(), other.get()
        continue_if(v.ne(0).any())
        v = v.eq(0).select(u, v >> _trailing_zeros(v))  # a finished lane stays as it is
        smaller = u.intrinsic("umin", v)
        odd.set(smaller)
        other.set(u.intrinsic("umax", v) - smaller)
    return odd.get() << _trailing_zeros(a | b)


def _gcd(a: Val, b: Val) -> Val:
    return _binary_gcd(_magnitude(a), _magnitude(b)).to(a.type)


def _lcm(a: Val, b: Val) -> Val:
    first, second = _magnitude(a), _magnitude(b)
    return (_truncated_quotient(first, _safe_divisor(_binary_gcd(first, second))) * second).to(a.type)


# Bits


def _is_valid_shift(count: Val) -> Val:
    return _unsigned(count) < count.type.bits


def _logical_shift(shift: Callable[[Val, Val], Val], x: Val, count: Val) -> Val:
    # Without the mask, LLVM's NVPTX target merges the choice into a shift that sees only 32 bits of the count.
    return _is_valid_shift(count).select(shift(x, count & 63 if count.type.bits == 64 else count), 0)


def _right_shift(x: Val, count: Val) -> Val:
    if _is_signed(x):
        return x >> _is_valid_shift(count).select(count, x.type.bits - 1)
    return _logical_shift(operator.rshift, x, count)


OPERATIONS: dict[str, Callable[..., Val]] = {
    "add": lambda a, b: a | b if a.type.kind == "b" else a + b,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "scalar_multiply": operator.mul,
    "floor_divide": _floor_divide,
    "remainder": lambda a, b: _floor_divmod(a, _safe_divisor(b))[1],
    "fmod": _fmod,
    "multiply_high": _multiply_high,
    "division_multiplier": _division_multiplier,
    "bit_length": _bit_length,
    "power": _power,
    "negative": operator.neg,
    "absolute": _absolute,
    "sign": _sign,
    "square": lambda x: x * x,
    "reciprocal": _reciprocal,
    "gcd": _gcd,
    "lcm": _lcm,
    **dict.fromkeys(["positive", "conjugate", "floor", "ceil", "trunc"], lambda x: x),
    **dict.fromkeys(["maximum", "fmax"], lambda a, b: (a > b).select(a, b)),
    **dict.fromkeys(["minimum", "fmin"], lambda a, b: (a < b).select(a, b)),
    **dict.fromkeys(["isnan", "isinf"], lambda x: always(x, False)),
    "isfinite": lambda x: always(x, True),
    "equal": _comparison(Val.eq),
    "not_equal": _comparison(Val.ne),
    "less": _comparison(operator.lt),
    "less_equal": _comparison(operator.le),
    "greater": _comparison(operator.gt),
    "greater_equal": _comparison(operator.ge),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": lambda x, count: _logical_shift(operator.lshift, x, count),
    "right_shift": _right_shift,
    "bitwise_count": lambda x: _absolute(x).intrinsic("ctpop").to(U8),
}
