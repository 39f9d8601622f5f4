"""Arrays from a RandomState's Mersenne Twister, with NumPy's numbers and final state.

The generator is moved on at the end, unless another thread has drawn meanwhile.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import F64, I64, scalar_type
from jitcore.ir.values import ZERO, Value, const
from jitcore.runtime.calling import guards
from jitcore.runtime.random import twister_state
from jitcore.runtime.random.mersenne_twister import WORDS
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.values import Array, Opaque, number
from jitcore.trace.numpy.random import libm
from jitcore.trace.numpy.random.attempts import rounded
from jitcore.trace.numpy.random.distributions import U32, U64, Distribution
from jitcore.trace.numpy.random.twister_rounds import Attempts, CpuRounds, GpuRounds, Rounds, WordAt

FEWEST = 8192  # numbers: NumPy makes fewer in less time than it takes to borrow its state

_I32 = scalar_type(np.int32)

Finish = Callable[[Term], Term]


def fill(rng: Opaque | None, distribution: Distribution, out: Array) -> Value:
    """Draws the first numbers of a vector, and gives how many."""
    b, draw = builder(), functools.partial(_draw, rng, distribution, out.value)
    if not current().inputs.sizes.on_device:
        return draw(CpuRounds, ZERO)

    def one_round(done: Value) -> list[Value]:
        after = Term(b, draw(GpuRounds, done))
        return [after.value, ((after > done) & (after + FEWEST <= out.extents[0])).value]

    return b.loop([ZERO], one_round)[0]


def _draw(rng: Opaque | None, distribution: Distribution, out: Value, kind: type[Rounds], done: Value) -> Value:
    """Borrows the state, and goes on from `done` numbers. Gives how many there are then."""
    b, boxer, result = builder(), boxing.Boxer(), python_calls.Result()
    words, position, has_spare, spare, saved = (guards.Item(python_calls.RESULT, k) for k in range(5))
    key = result.array(words, U32.dtype, [const(WORDS)], [0], packed=True, readonly=True)
    start, is_waiting, waiting = (result.number(*x).value for x in ((position, int), (has_spare, bool), (spare, float)))
    state = result.object(saved, object)
    result.emit(boxer, boxer.apply(twister_state.borrow, rng), "look_ahead")

    def own() -> list[Value]:
        rounds, finish = kind(key, start, out), distribution.finish
        if distribution.standard == "normal":
            b.store(finish(Term(b, waiting)).value, out, [done])
            after = _normals(rounds, done + b.cast(is_waiting, I64), finish)
        elif distribution.largest is not None:
            after = _integers(rounds, done, distribution)
        else:
            after = (_fractions if distribution.standard == "fraction" else _exponentials)(rounds, done, finish)
        moved = rounds.key, number(rounds.position, int), distribution.standard == "normal"
        holds = python_calls.call_number(bool, twister_state.hand_back, rng, state, *moved, outside=True).value
        return [b.select(holds, after, done)]

    return b.branch(b.apply("greater_equal", start, 0), own, lambda: [done])[0]


def _fraction(word: WordAt, k: Value) -> Term:
    high, low = (word(k * 2 + half).right_shift(5 + half).cast(_I32).cast(F64) for half in range(2))
    return (high * 2.0**26 + low) * 2.0**-53


def _fractions(rounds: Rounds, first: Value, finish: Finish) -> Value:
    return rounds.run(Attempts(64, 1, lambda word, k: [finish(_fraction(word, k))]), first)


def _exponentials(rounds: Rounds, first: Value, finish: Finish) -> Value:
    """By inversion. The rounds store fractions, which threads then replace."""
    b, out, done = rounds.b, rounds.out, _fractions(rounds, first, lambda u: 1 - u)
    count = b.clamp(done - first, 0, out.array.shape[0])
    log = libm.logarithms([count], lambda k: Term(b, b.load(out, [first + k])))
    b.forall(0, count, lambda k: b.store(finish(-log(k)).value, out, [first + k]))
    return done


def _normals(rounds: Rounds, first: Value, finish: Finish) -> Value:
    """Marsaglia's polar method. The rounds find points in the unit disc, which threads then scale in place."""
    b, out = rounds.b, rounds.out

    def point(word: WordAt, k: Value) -> list[Term]:
        return [_fraction(word, k * 2 + offset) * 2 - 1 for offset in (1, 0)]

    def is_inside(word: WordAt, k: Value) -> Term:
        square = _square(*point(word, k))
        return (square < 1) & (square > 0)

    def stored(k: Value) -> list[Term]:
        return [Term(b, b.load(out, [first + k * 2 + offset])) for offset in range(2)]

    def scale(k: Value) -> None:
        pair = stored(k)
        factor = (log(k) * -2 / _square(*pair)).sqrt()
        for offset, x in enumerate(pair):
            b.store(finish(factor * x).value, out, [first + k * 2 + offset])

    done = rounds.run(Attempts(128, 2, point, is_inside, math.pi / 4), first)
    pairs = b.apply("floor_divide", b.clamp(done - first, 0, out.array.shape[0]), 2)
    log = libm.logarithms([pairs], lambda k: _square(*stored(k)))
    b.forall(0, pairs, scale)
    return done


def _square(x: Term, y: Term) -> Term:
    return rounded(x * x) + rounded(y * y)


def _integers(rounds: Rounds, first: Value, distribution: Distribution) -> Value:
    """Units are cut to the bits of the largest, and any that is still too large is passed over."""
    b, largest, bits = rounds.b, distribution.largest, 8 * distribution.unit.dtype.itemsize
    assert largest is not None
    wide = largest.cast(U64)
    mask = wide.like(2**64 - 1).right_shift(64 - wide.bit_length()).cast(largest.type)

    def masked(word: WordAt, k: Value) -> Term:
        if bits == 64:
            return (word(k * 2).cast(U64).left_shift(32) | word(k * 2 + 1).cast(U64)) & mask
        at, part = (b.apply(name, k, 32 // bits) for name in ("floor_divide", "remainder"))
        return word(at).right_shift(b.cast(part * bits, U32)).cast(largest.type) & mask

    def numbers(word: WordAt, k: Value) -> list[Term]:
        return [distribution.finish(masked(word, k).minimum(largest))]

    if distribution.takes_one_unit:
        return rounds.run(Attempts(bits, 1, numbers), first)
    rate = (largest.cast(F64) + 1) / (mask.cast(F64) + 1)
    return rounds.run(Attempts(bits, 1, numbers, lambda word, k: masked(word, k) <= largest, rate), first)
