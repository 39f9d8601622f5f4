"""sin, cos and tan. A multiple of pi, in three parts, is taken off all but huge arguments."""

from __future__ import annotations

import math
from enum import IntEnum

from jitcore.backends.llvm.math.coefficients import COS, PI, SIN, SIN_WIDE, TWO_OVER_PI
from jitcore.backends.llvm.math.floats import (
    at_most,
    bits_of,
    by_width,
    exact_product,
    exact_sum,
    fabs,
    flip_sign,
    fma,
    format_of,
    nearest_integer,
    odd_polynomial,
    polynomial,
    sign_of,
)
from jitcore.backends.llvm.math.routine import Routine
from jitcore.toolchain.builder import Module, Val
from jitcore.toolchain.types import F64, I64, PTR, U64, VOID, Type, of

_U128 = of("u", 128, 1)


class _Kind(IntEnum):
    SIN = 0
    COS = 1  # the number of quarter turns by which it leads the sine
    TAN = 2


def _sine_after_half_turns(x: Val, n: Val, sign: Val) -> Val:
    """sin(x - n pi), with its sign flipped by `sign`. One polynomial covers the half turn."""
    r = x
    for part in PI[x.type.bits]:
        r = fma(n, -part, r)
    a = fabs(r)
    # Rounding must not give a value that arcsin would refuse.
    return flip_sign(at_most(odd_polynomial(a, r * r, SIN_WIDE), 1), sign ^ sign_of(r))


@Routine
def sin(x: Val) -> Val:
    a = fabs(x)
    n, count = nearest_integer(a, 1 / math.pi)
    return _patch_huge(x, _sine_after_half_turns(a, n, sign_of(x) ^ (count << (x.type.bits - 1))), _Kind.SIN)


@Routine
def cos(x: Val) -> Val:
    a = fabs(x)
    n, count = nearest_integer(fma(a, 1 / math.pi, 0.5), 1)
    return _patch_huge(x, _sine_after_half_turns(a, n - 0.5, count << (x.type.bits - 1)), _Kind.COS)


def _quarter_turn_pair(r: Val, r_low: Val, quarters: Val) -> tuple[Val, Val]:
    """sin and cos of r + r_low for |r| <= pi / 4, turned by a quarter if `quarters` is odd."""
    square = r * r
    sine = r + fma(r * square, polynomial(square, SIN), r_low)
    cosine = fma(square, polynomial(square, COS), -(r * r_low)) + 1
    odd = (quarters & 1).ne(0)
    return odd.select(cosine, sine), odd.select(-sine, cosine)


def sin_and_cos(x: Val) -> tuple[Val, Val]:
    """Both from one reduction, to a range where each needs a shorter polynomial. The function must have no flags."""
    a, top = fabs(x), x.type.bits - 1
    n, quarters = nearest_integer(a, 2 / math.pi)
    r = a
    for part in PI[x.type.bits]:
        r = fma(n, -part / 2, r)
    square = r * r
    sine, cosine = fma(r * square, polynomial(square, SIN), r), fma(square, polynomial(square, COS), 1)
    odd = (quarters & 1).ne(0)
    return (
        _patch_huge(x, flip_sign(odd.select(cosine, sine), sign_of(x) ^ (quarters >> 1 << top)), _Kind.SIN),
        _patch_huge(x, flip_sign(odd.select(sine, cosine), (quarters + 1) >> 1 << top), _Kind.COS),
    )


@Routine
def tan(x: Val) -> Val:
    a = fabs(x)
    first, second, third = (-part / 2 for part in PI[x.type.bits])
    n, quarters = nearest_integer(a, 2 / math.pi)
    product, product_low = exact_product(n, x.coerce(second))
    r, lost = exact_sum(fma(n, first, a), product)
    sine, cosine = _quarter_turn_pair(r, fma(n, third, product_low) + lost, quarters)
    return _patch_huge(x, flip_sign(sine / cosine, sign_of(x)), _Kind.TAN)


def _patch_huge(x: Val, usual: Val, kind: _Kind) -> Val:
    fn, limit = x.fn, by_width(x, 2.0**17, 2.0**40)  # up to here, three parts of pi are enough
    result = fn.variable(usual)
    with fn.when((fabs(x) > limit).any(), rarely=True):
        arguments, results = fn.stack(x.type.text), fn.stack(x.type.text)
        arguments.store(x)
        results.store(usual)
        helper = _define_huge(fn.module, x.type.element, limit)
        fn.call(helper, VOID, arguments, results, fn.const(I64, x.type.lanes), fn.const(U64, kind))
        result.set(results.load(x.type))
    return result.get()


def _define_huge(module: Module, element: Type, limit: float) -> str:
    """One scalar loop over memory, which serves every function and lane count."""
    name = f"math_huge_angles_{element.suffix}"
    if name in module.functions:
        return name
    # Few programs ever get here, and optimising this would take longer than compiling the fast path.
    fn = module.define(name, VOID, [PTR, PTR, I64, U64], attributes="noinline cold optnone")
    arguments, results, count, kind = fn.args
    with fn.count(0, count) as index:
        x = arguments.at(index, element).load(element).to(F64)
        with fn.when(fabs(x) > limit):
            r, r_low, quarters = _payne_hanek(x)
            quarters += kind & 1
            sine, cosine = _quarter_turn_pair(r, r_low, quarters)
            value = kind.eq(_Kind.TAN).select(sine / cosine, flip_sign(sine, quarters >> 1 << 63))
            value = flip_sign(value, kind.eq(_Kind.COS).select(0, sign_of(x)))
            results.at(index, element).store((value + (x - x)).to(element))  # NaN for an infinite x
    fn.ret()
    return name


def _payne_hanek(x: Val) -> tuple[Val, Val, Val]:
    """r, r_low and n such that |x| = n pi / 2 + r + r_low, modulo 2 pi."""
    fn, form, bits = x.fn, format_of(x), bits_of(fabs(x))
    fn.module.table("math_two_over_pi", U64, TWO_OVER_PI)
    significand = ((bits & form.fraction_mask) | (1 << form.fraction_bits)).to(_U128)
    # Earlier digits of 2 / pi contribute whole turns only. Two bits count quarter turns, and a word precedes the point.
    start = (bits >> form.fraction_bits) - (form.bias + form.fraction_bits + 2 - 64)
    words = [fn.symbol("math_two_over_pi").at((start >> 6) + i, U64).load(U64) for i in range(4)]
    high, middle, low = (words[i].intrinsic("fshl", words[i + 1], start).to(_U128) * significand for i in range(3))
    turns = (high << 64) + middle + (low >> 64)
    quarters = ((turns + (1 << 125)) >> 126).to(U64)
    # The signed rest, in three pieces that each convert exactly.
    top = ((turns >> 62).to(I64) >> 22).to(F64) * 2.0**-42
    center, bottom = (((turns >> s).to(I64) & (2**42 - 1)).to(F64) * 2.0 ** (s - 126) for s in (42, 0))
    rest, rest_low = exact_sum(top, center)
    r, r_low = exact_product(rest, x.coerce(PI[64][0] / 2))
    return r, fma(rest_low + bottom, PI[64][0] / 2, fma(rest, PI[64][1] / 2, r_low)), quarters
