"""Runs attempts of a fixed width over the words of a Mersenne Twister, and keeps the numbers of those that succeed.

The stream cannot be entered at will, but it is made many words at a time: each depends only on those that lie at
least 227 before it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jitcore.ir.terms import Term
from jitcore.ir.types import BOOL, F64, I64
from jitcore.ir.values import ONE, ZERO, Value, const, dense
from jitcore.runtime.random.mersenne_twister import MIDDLE, TEMPERING, TOP_BIT, TWIST, WORDS
from jitcore.trace.core.context import builder
from jitcore.trace.core.values import Array
from jitcore.trace.numpy.core import arrays, subscripts
from jitcore.trace.numpy.random.distributions import U32

_LAG = WORDS - MIDDLE
_STRIP = WORDS // 3
_ROUND, _GPU_ROUND = 8 * WORDS, 1 << 26  # words, at most
_RING = 2048  # words in shared memory: a power of two with room for the key and two lags
_THREADS = 256

WordAt = Callable[[Value], Term]  # by the distance from where a round starts


class Attempts(NamedTuple):
    """Each takes `bits` of the stream, and gives `each` numbers or none."""

    bits: int
    each: int
    numbers: Callable[[WordAt, Value], Sequence[Term]]  # of the attempt with this index
    stands: Callable[[WordAt, Value], Term] | None = None  # if some fail
    rate: Term | float = 1.0  # at which they succeed

    @property
    def group(self) -> tuple[int, int]:
        """The fewest of them that take whole words, and how many words that is."""
        return max(32 // self.bits, 1), max(self.bits // 32, 1)


class Rounds:
    """`key` starts with the generator's key, in which `position` is that of the next word. `run` moves both on."""

    def __init__(self, key: Array, position: Value, out: Value) -> None:
        self.b, self.key, self.position, self.out = builder(), key, position, out

    def run(self, attempts: Attempts, first: Value) -> Value:
        """Stores numbers from this place on, and gives the place after the last. NumPy can go on from there."""
        raise NotImplementedError

    def _store(self, numbers: Sequence[Term], place: Value) -> None:
        for offset, x in enumerate(numbers):
            self.b.store(x.value, self.out, [place + offset])

    def _keys_passed(self, end: Value, most: int) -> Value:
        """NumPy makes a new key only when it needs a word of it."""
        return self.b.clamp(self.b.apply("floor_divide", end - 1, WORDS), 0, most // WORDS + 1)

    def _reader(self, array: Value) -> WordAt:
        return lambda i: Term(self.b, self.b.load(array, [i]))


class CpuRounds(Rounds):
    """A round extends a window that stays in the cache. It makes too few attempts to overshoot."""

    def run(self, attempts: Attempts, first: Value) -> Value:
        b, (count,), (together, words) = self.b, self.out.array.shape, attempts.group
        window = b.alloc(dense(U32, [const(2 * WORDS + _ROUND)]))
        word = self._reader(window)
        b.forall(0, const(WORDS), lambda i: b.store(arrays.load(self.key, [i]), window, [i]))

        def extend(i: Value) -> None:
            b.store(_twisted(word(i), word(i + 1), word(i + MIDDLE)).value, window, [i + WORDS])

        def one(position: Value, done: Value) -> list[Value]:
            groups = b.clamp(b.apply("floor_divide", count - done, attempts.each * together), 0, _ROUND // words)
            passed = self._keys_passed(end := position + groups * words, _ROUND)
            b.serial(0, passed * 3, lambda k: b.forall(0, const(_STRIP), lambda i: extend(k * _STRIP + i)))
            done = self._attempt(attempts, lambda i: _tempered(word(position + i)), groups, done)
            b.forall(0, const(WORDS), lambda i: b.store(word(passed * WORDS + i).value, window, [i]))
            return [end - passed * WORDS, done, b.apply("greater_equal", count - done, attempts.each * together)]

        self.position, done = b.loop([self.position, first], one)
        self.key = Array(window)
        return done

    def _attempt(self, attempts: Attempts, word: WordAt, groups: Value, done: Value) -> Value:
        """All numbers are stored, and the next overwrite those that do not stand: there is no branch to mispredict."""
        b, each, stands, (together, _) = self.b, attempts.each, attempts.stands, attempts.group

        def for_each_attempt(body: Callable[[Value], None]) -> None:
            """Those that share a word are in one iteration, so that vectors read the words in order."""

            def group(number: Value) -> None:
                for k in range(together):
                    body(number * together + k)

            b.forall(0, groups, group)

        if stands is None:
            for_each_attempt(lambda k: self._store(attempts.numbers(word, k), done + k * each))
            return done + groups * together * each
        most = const(_ROUND * together)
        verdicts, *columns = (b.alloc(dense(x, [most])) for x in (BOOL, *[self.out.array.element] * each))

        def note(k: Value) -> None:
            for x, column in zip((stands(word, k), *attempts.numbers(word, k)), (verdicts, *columns), strict=True):
                b.store(x.value, column, [k])

        def keep(k: Value, place: Value) -> list[Value]:
            self._store([self._reader(column)(k) for column in columns], place)
            return [place + b.cast(b.load(verdicts, [k]), I64) * each]

        for_each_attempt(note)
        return b.serial(0, groups * together, keep, [done])[0]


class GpuRounds(Rounds):
    """One round. A single block makes the words that the numbers need on average, and all threads then use them."""

    def run(self, attempts: Attempts, first: Value) -> Value:
        b, each, stands, (together, words) = self.b, attempts.each, attempts.stands, attempts.group
        wanted = b.apply("floor_divide", b.clamp(self.out.array.shape[0] - first, 0, _GPU_ROUND), each)
        expected = (Term(b, wanted).cast(F64) / attempts.rate).cast(I64).value
        groups = b.clamp(b.apply("floor_divide", expected, together), 0, _GPU_ROUND // words)
        raw = self._reader(self._extended(self._keys_passed(self.position + groups * words, _GPU_ROUND)))
        start, taken, made = self.position, groups * together, groups * together

        def word(i: Value) -> Term:
            return _tempered(raw(start + i))

        def chosen(k: Value) -> Value:
            return k if stands is None else arrays.load(places, [k])

        if stands is not None:
            (places,) = subscripts.nonzero(arrays.generate(BOOL.dtype, [made], lambda k: stands(word, k).value))
            taken = b.apply("minimum", places.extents[0], wanted)
            is_complete = b.all([b.apply("equal", taken, wanted), b.apply("greater", taken, 0)])
            (made,) = b.branch(is_complete, lambda: [chosen(taken - 1) + 1], lambda: [groups * together])
        b.forall(0, taken, lambda k: self._store(attempts.numbers(word, chosen(k)), first + k * each))
        passed = self._keys_passed(end := start + b.ceil_divide(made, together) * words, _GPU_ROUND)
        self.key = arrays.generate(U32.dtype, [const(WORDS)], lambda i: raw(passed * WORDS + i).value)
        self.position = end - passed * WORDS
        return first + taken * each

    def _extended(self, keys: Value) -> Value:
        """The key and at least so many more. A thread makes two words between barriers, the second from the first."""
        b, steps = self.b, self.b.ceil_divide(keys * WORDS, 2 * _LAG)
        words = b.alloc(dense(U32, [steps * 2 * _LAG + WORDS]))

        def put(ring: Value, i: Value, word: Value) -> None:
            b.store(word, ring, [b.apply("bitwise_and", i, _RING - 1)])
            b.store(word, words, [i])

        def extend(ring: Value, step: Value, thread: Value) -> None:
            i = step * 2 * _LAG + thread
            offsets = MIDDLE, 0, 1, _LAG, _LAG + 1
            middle, *old = (self._reader(ring)(b.apply("bitwise_and", i + k, _RING - 1)) for k in offsets)
            new = _twisted(old[0], old[1], middle)
            put(ring, i + WORDS, new.value)
            put(ring, i + WORDS + _LAG, _twisted(old[2], old[3], new).value)

        def block(_: Value) -> None:
            ring = b.alloc(dense(U32, [const(_RING)]))
            b.forall(0, const(WORDS), lambda i: put(ring, i, arrays.load(self.key, [i])))
            b.serial(0, steps, lambda step: b.forall(0, const(_LAG), functools.partial(extend, ring, step)))

        b.forall(ZERO, ONE, block)
        b.region.ops[-1].attrs["wants"] = _THREADS
        return words


def _twisted(word: Term, following: Term, middle: Term) -> Term:
    """The word that lies a key's length after `word`."""
    joined = (word & TOP_BIT) | (following & (TOP_BIT - 1))
    return middle.bitwise_xor(joined.right_shift(1)).bitwise_xor(-(joined & 1) & TWIST)


def _tempered(word: Term) -> Term:
    for shift, mask in TEMPERING:
        word = word.bitwise_xor((word.left_shift(shift) if shift > 0 else word.right_shift(-shift)) & mask)
    return word
