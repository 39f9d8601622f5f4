"""Python's `random.Random`: Matsumoto and Nishimura's MT19937, run on the state inside the object."""

from __future__ import annotations

from jitcore.runtime.native.variant_records import Verdict
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import log2, return_if, routine
from jitcore.toolchain.types import F64, I32, I64, PTR, U32

WORDS, MIDDLE = 624, 397
TWIST, TOP_BIT = 0x9908B0DF, 1 << 31
TEMPERING = (-11, 2**32 - 1), (7, 0x9D2C5680), (15, 0xEFC60000), (-18, 2**32 - 1)  # shifts to the left, and masks


@routine(I64, PTR)
def next_word(fn: Function, state: Val) -> None:
    """The state is the position of the next word, and then the words."""
    words = state.at(1, I32)
    with fn.when(state.load(I32) >= WORDS, rarely=True):
        with fn.count(0, WORDS) as k:
            here, after, far = (words.at((k + step) % WORDS, U32) for step in (0, 1, MIDDLE))
            joined = (here.load(U32) & TOP_BIT) | (after.load(U32) & (TOP_BIT - 1))
            here.store(far.load(U32) ^ (joined >> 1) ^ ((joined & 1) * TWIST))
        state.store(fn.const(I32, 0))
    position = state.load(I32)
    state.store(position + 1)
    word = words.at(position.to(I64), U32).load(U32)
    for shift, mask in TEMPERING:
        word ^= (word << shift if shift > 0 else word >> -shift) & mask
    fn.ret(word.to(I64))


def _top(state: Val, count: Val | int) -> Val:
    return next_word(state.fn, state) >> (32 - count)


def fraction(state: Val) -> Val:
    return ((_top(state, 27) << 26) | _top(state, 26)).to(F64) * 2.0**-53


def bits(state: Val, count: Val) -> Val:
    """The low word comes first."""
    return_if((count < 1) | (count > 63), Verdict.REJECTED)
    result = state.fn.variable(_top(state, count.intrinsic("smin", 32)))
    with state.fn.when(count > 32):
        result.set(result.get() | (_top(state, count - 32) << 32))
    return result.get()


def below(state: Val, limit: Val) -> Val:
    """It draws as many bits as the limit has, until the number is less."""
    fn = state.fn
    return_if(limit < 1, Verdict.REJECTED)
    result = fn.variable(limit)
    with fn.loop() as continue_if:
        result.set(bits(state, log2(limit) + 1))
        continue_if(result.get() >= limit)
    return result.get()
