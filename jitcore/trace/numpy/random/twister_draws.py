"""Arrays from a RandomState's Mersenne Twister, with NumPy's numbers and final state.

The stream cannot be entered at will, but it is made a vector at a time: each word depends only on those that lie at
least 227 before it. A round extends a window that stays in the cache, and makes no more attempts than numbers are
wanted, so that none overshoots. The generator is moved on at the end, unless another thread has drawn meanwhile.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import BOOL, F64, I64, scalar_type
from jitcore.ir.values import ZERO, Value, const, dense
from jitcore.runtime.calling import guards
from jitcore.runtime.random import twister_state
from jitcore.runtime.random.mersenne_twister import MIDDLE, TOP_BIT, TWIST, WORDS
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.values import Array, Opaque, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.random.attempts import U32, rounded
from jitcore.trace.numpy.random.distributions import Distribution

FEWEST = 8192  # numbers: NumPy makes fewer in less time than it takes to borrow its state

_I32 = scalar_type(np.int32)
_STRIP = WORDS // 3
_ROUND = 8 * WORDS

Words = Callable[[Value], Term]  # by their distance from where a round starts
Proposal = Callable[[Words, Value], Sequence[Term]]  # whether the attempt of this number stands, and its numbers


def is_usable() -> bool:
    """One thread of a GPU would be slower than the host. NumPy's integers here are C's `long`."""
    return not current().inputs.sizes.on_device and np.dtype("long") == np.int64


def fill(rng: Opaque | None, distribution: Distribution, out: Array) -> Value:
    """Draws the first numbers of a vector, and gives how many."""
    b, boxer, result = builder(), boxing.Boxer(), python_calls.Result()
    words, position, has_spare, spare, saved = (guards.Item(python_calls.RESULT, k) for k in range(5))
    key = result.array(words, U32.dtype, [const(WORDS)], [0], packed=True, readonly=True)
    start, is_waiting, waiting = (result.number(*x).value for x in ((position, int), (has_spare, bool), (spare, float)))
    state = result.object(saved, object)
    result.emit(boxer, boxer.apply(twister_state.borrow, rng), "look_ahead")

    def own() -> list[Value]:
        rounds = _Rounds(key, start, out.value)
        if distribution.standard == "normal":
            b.store(distribution.finish(Term(b, waiting)).value, out.value, [0])
            done = _normals(rounds, b.cast(is_waiting, I64), distribution.finish)
        else:
            done = (_fractions if distribution.limit is None else _integers)(rounds, distribution)
        moved = Array(rounds.window), number(rounds.position, int), distribution.standard == "normal"
        holds = python_calls.call_number(bool, twister_state.hand_back, rng, state, *moved, outside=True).value
        return [b.select(holds, done, 0)]

    return b.branch(b.apply("greater_equal", start, 0), own, lambda: [ZERO])[0]


class _Rounds:
    """The window starts with the generator's key, in which `position` is that of the next word."""

    def __init__(self, key: Array, position: Value, out: Value) -> None:
        b = self.b = builder()
        self.window, self.position, self.out = b.alloc(dense(U32, [const(WORDS + _ROUND)])), position, out
        b.forall(0, const(WORDS), lambda i: b.store(arrays.load(key, [i]), self.window, [i]))

    def run(self, first: Value, width: int, each: int, attempt: Callable[[Words, Value, Value], Value]) -> Value:
        """An attempt takes `width` words and gives `each` numbers or none.

        `attempt` makes so many of them, stores their numbers from a place on, and gives the place after the last.
        """
        b, (count,) = self.b, self.out.array.shape

        def one(position: Value, done: Value) -> list[Value]:
            attempts = b.clamp(b.apply("floor_divide", count - done, each), 0, _ROUND // width)
            end = position + attempts * width
            passed = b.clamp(b.apply("floor_divide", end - 1, WORDS), 0, _ROUND // WORDS)
            b.serial(0, passed * 3, lambda k: b.forall(0, const(_STRIP), lambda i: self._twist(k * _STRIP + i)))
            done = attempt(lambda i: _tempered(self._word(position + i)), attempts, done)
            b.forall(0, const(WORDS), lambda i: b.store(self._word(passed * WORDS + i).value, self.window, [i]))
            return [end - passed * WORDS, done, b.apply("greater_equal", count - done, each)]

        self.position, done = b.loop([self.position, first], one)
        return done

    def _word(self, i: Value) -> Term:
        return Term(self.b, self.b.load(self.window, [i]))

    def _twist(self, i: Value) -> None:
        joined = (self._word(i) & TOP_BIT) | (self._word(i + 1) & (TOP_BIT - 1))
        word = self._word(i + MIDDLE).bitwise_xor(joined.right_shift(1)).bitwise_xor(-(joined & 1) & TWIST)
        self.b.store(word.value, self.window, [i + WORDS])

    def by_rejection(self, first: Value, width: int, each: int, propose: Proposal) -> Value:
        return self.run(first, width, each, functools.partial(self._keep_accepted, each, propose))

    def _keep_accepted(self, each: int, propose: Proposal, word: Words, attempts: Value, done: Value) -> Value:
        """All numbers are stored, and the next overwrite those that do not stand: there is no branch to mispredict."""
        b = self.b
        verdicts, *numbers = (b.alloc(dense(x, [const(_ROUND)])) for x in (BOOL, *[self.out.array.element] * each))

        def note(k: Value) -> None:
            for x, column in zip(propose(word, k), (verdicts, *numbers), strict=True):
                b.store(x.value, column, [k])

        def keep(k: Value, place: Value) -> list[Value]:
            for offset, column in enumerate(numbers):
                b.store(b.load(column, [k]), self.out, [place + offset])
            return [place + b.cast(b.load(verdicts, [k]), I64) * each]

        b.forall(0, attempts, note)
        return b.serial(0, attempts, keep, [done])[0]


def _tempered(word: Term) -> Term:
    word = word.bitwise_xor(word.right_shift(11))
    word = word.bitwise_xor(word.left_shift(7) & 0x9D2C5680)
    word = word.bitwise_xor(word.left_shift(15) & 0xEFC60000)
    return word.bitwise_xor(word.right_shift(18))


def _fraction(word: Words, at: Value) -> Term:
    high, low = (word(at + k).right_shift(5 + k).cast(_I32).cast(F64) for k in range(2))
    return (high * 2.0**26 + low) * 2.0**-53


def _fractions(rounds: _Rounds, distribution: Distribution) -> Value:
    b = rounds.b

    def standard(u: Term) -> Term:
        return -(1 - u).lanewise_log() if distribution.standard == "exponential" else u

    def attempt(word: Words, attempts: Value, done: Value) -> Value:
        def one(k: Value) -> None:
            b.store(distribution.finish(standard(_fraction(word, k * 2))).value, rounds.out, [done + k])

        b.forall(0, attempts, one)
        return done + attempts

    return rounds.run(ZERO, 2, 1, attempt)


def _integers(rounds: _Rounds, distribution: Distribution) -> Value:
    """Words are cut to the bits of the largest, and any that is still too large is passed over."""
    assert distribution.limit is not None
    largest = (distribution.limit - 1).cast(U32)
    mask = (distribution.limit.like(1).left_shift(largest.bit_length().cast(I64)) - 1).cast(U32)

    def propose(word: Words, k: Value) -> list[Term]:
        x = word(k) & mask
        return [x <= largest, distribution.finish(x.minimum(largest))]

    return rounds.by_rejection(ZERO, 1, 1, propose)


def _normals(rounds: _Rounds, first: Value, finish: Callable[[Term], Term]) -> Value:
    """Marsaglia's polar method. The rounds find points in the unit disc, which threads then scale in place."""
    b = rounds.b

    def propose(word: Words, k: Value) -> list[Term]:
        x, y = (_fraction(word, k * 4 + offset) * 2 - 1 for offset in (0, 2))
        square = _square(x, y)
        return [(square < 1) & (square > 0), y, x]

    def scale(k: Value) -> None:
        point = [Term(b, b.load(rounds.out, [first + k * 2 + offset])) for offset in range(2)]
        square = _square(*point)
        factor = (square.lanewise_log() * -2 / square).sqrt()
        for offset, x in enumerate(point):
            b.store(finish(factor * x).value, rounds.out, [first + k * 2 + offset])

    done = rounds.by_rejection(first, 4, 2, propose)
    b.forall(0, b.apply("floor_divide", b.clamp(done - first, 0, rounds.out.array.shape[0]), 2), scale)
    return done


def _square(x: Term, y: Term) -> Term:
    return rounded(x * x) + rounded(y * y)
