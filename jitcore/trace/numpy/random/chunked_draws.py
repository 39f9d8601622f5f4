"""Arrays of numbers that each take a varying part of the stream, with NumPy's numbers on any number of threads.

A round cuts the next stretch of the stream into chunks. Each chunk makes its numbers on its own, and a scan of their
counts says where they go. The stretch is about as long as the numbers that are still wanted need, and only the chunks
that fit whole are kept.

An attempt may straddle two chunks. A chunk therefore starts a little early, where it soon falls into step with the true
sequence. If one has not, or if another thread has drawn meanwhile, the round is dropped and NumPy draws all the rest.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jitcore.ir.terms import Term
from jitcore.ir.types import F32, I64, ScalarType
from jitcore.ir.values import FALSE, ONE, TRUE, ZERO, Value, const, dense
from jitcore.runtime.calling import guards
from jitcore.runtime.random import pcg64
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.values import Array, Opaque, number
from jitcore.trace.numpy.random.attempts import MOST_UNITS, Attempt, Lemire, Outcome, Ziggurat
from jitcore.trace.numpy.random.distributions import U64, Distribution
from jitcore.trace.numpy.random.pcg64_words import Words

_WORDS = 512  # in a chunk: they stay in the first-level cache
_MARGIN = MOST_UNITS  # words on either side of it
_GPU_WORDS = 64  # there each has a thread
_MOST_WORDS, _MOST_GPU_WORDS = 1 << 22, 1 << 25  # in a round, which bounds its scratch
FEWEST = 16_384  # numbers: NumPy makes fewer in less time than a round takes


def fill(rng: Opaque, distribution: Distribution, out: Array) -> Value:
    """Draws the first numbers of a vector, and gives how many."""
    if distribution.largest is None:
        attempt: Attempt = Ziggurat(distribution.standard + "32" * (distribution.result is F32))
    else:
        attempt = Lemire(distribution.largest)
    return builder().loop([ZERO], functools.partial(_round, rng, distribution, attempt, out))[0]


def _round(rng: Opaque, distribution: Distribution, attempt: Attempt, out: Array, done: Value) -> list[Value]:
    """Gives how many numbers are done after it, and whether to go on."""
    b, unit, on_gpu = builder(), distribution.unit, current().inputs.sizes.on_device
    per_word = 8 // unit.dtype.itemsize
    words, most = (_GPU_WORDS, _MOST_GPU_WORDS) if on_gpu else (_WORDS, _MOST_WORDS)
    length, left = words * per_word, out.extents[0] - done
    expected = left + b.apply("floor_divide", left, 1024) * attempt.surplus
    chunks = b.clamp(b.apply("floor_divide", expected, length), 0, most // words)
    boxer, result = boxing.Boxer(), python_calls.Result()
    stream = Words(result, _WORDS + 2 * _MARGIN)
    spare = result.number(guards.Item(python_calls.RESULT, 3), int).value
    start = result.object(guards.Item(python_calls.RESULT, 4), object)
    blocks = number(b.ceil_divide(chunks, _WORDS // words), int)
    result.emit(boxer, boxer.apply(pcg64.look_ahead, rng, _WORDS, _MARGIN, blocks), "look_ahead")
    numbers = b.alloc(dense(unit if isinstance(attempt, Lemire) else distribution.result, [chunks, const(length + 16)]))
    counts, entries, exits, offsets = (b.alloc(dense(I64, [chunks])) for _ in range(4))

    def parse(chunk: Value) -> None:
        parser = _Parser(stream, chunk, spare, unit, attempt, numbers)
        parsed = parser.in_thread() if on_gpu else parser.in_cache()
        for value, array in zip(parsed, (counts, entries, exits), strict=True):
            b.store(value, array, [chunk])

    def place(chunk: Value, total: Value) -> list[Value]:
        b.store(total, offsets, [chunk])
        return [b.apply("add", total, b.load(counts, [chunk]))]

    def fits(chunk: Value) -> Term:
        """With a number to spare: a chunk may end in failed attempts, which NumPy makes only if it wants another."""
        return Term(b, b.load(offsets, [chunk])) + b.load(counts, [chunk]) < left

    def survey(chunk: Value) -> list[Value]:
        """Of one that fits: its numbers, where it ends in the stream, and whether it is in step with the one before."""
        overrun, before = (Term(b, b.load(exits, [k])) for k in (chunk, b.apply("maximum", chunk - 1, 0)))
        joins = (overrun >= 0) & (before.equal(b.load(entries, [chunk])) | Term(b, chunk).equal(0))
        kept, end = fits(chunk), overrun + (chunk + 1) * length
        return [kept_count(chunk), kept.select(end, 0).value, (joins | ~kept).value]

    def kept_count(chunk: Value) -> Value:
        return fits(chunk).select(b.load(counts, [chunk]), 0).value

    def move(chunk: Value, first: Value, i: Value) -> None:
        b.store(distribution.finish(Term(b, b.load(numbers, [chunk, i]))).value, out.value, [first + i])

    def gather(chunk: Value) -> None:
        b.forall(0, kept_count(chunk), functools.partial(move, chunk, done + b.load(offsets, [chunk])))

    def gather_in_thread(chunk: Value, i: Value) -> None:
        b.branch(b.apply("less", i, kept_count(chunk)), lambda: move(chunk, done + b.load(offsets, [chunk]), i))

    b.forall(0, chunks, parse)
    b.serial(0, chunks, place, [ZERO])
    if on_gpu:
        b.nest([chunks, const(length + per_word - 1)], gather_in_thread)
    else:
        b.forall(0, chunks, gather)
    total, end, is_sure = b.forall(0, chunks, survey, ["add", "maximum", "logical_and"])
    taken = number(b.select(is_sure, end, 0), int)
    holds = python_calls.call_number(bool, pcg64.advance, rng, start, taken, per_word, outside=True).value
    done = b.select(holds, b.apply("add", done, total), done)
    return [done, b.all([holds, b.apply("greater_equal", out.extents[0] - done, FEWEST)])]


class _Parsed(NamedTuple):
    made: Value  # how many numbers
    entry: Value  # how far into the chunk the first began
    overrun: Value  # how far past it the last ended, or -1 if something was in doubt


class _Parser:
    """Stores one chunk's numbers in its row of `numbers`. Positions count units, from the start of its margin."""

    def __init__(
        self, words: Words, chunk: Value, spare: Value, unit: ScalarType, attempt: Attempt, numbers: Value
    ) -> None:
        b = self.b = builder()
        self.words, self.chunk, self.unit, self.attempt, self.numbers = words, chunk, unit, attempt, numbers
        self.bits, self.per_word = 8 * unit.dtype.itemsize, 8 // unit.dtype.itemsize
        self.begin, self.is_first = _MARGIN * self.per_word, b.apply("equal", chunk, 0)
        # The half word that the generator has to spare stands in for the top of the word before the first chunk.
        self.has_spare = FALSE if unit is U64 else b.all([self.is_first, b.apply("greater_equal", spare, 0)])
        self.spare_word = Term(b, spare).cast(U64).left_shift(32)
        self.start = self.begin - b.cast(self.has_spare, I64) * (self.per_word // 2)  # of a chunk that is in step

    def _keep(self, number: Value, place: Value) -> None:
        self.b.store(number, self.numbers, [self.chunk, place])

    def _outcome(self, x: Value, stands: Value, unit_at: Callable[[Value], Value], at: Value) -> Outcome:
        """Of the attempt that starts at a position, from what it gave `quickly`."""

        def slowly() -> Sequence[Value]:
            return self.attempt.slowly(lambda distance: unit_at(at + distance), x)

        return Outcome(*self.b.branch(stands, lambda: Outcome(x, TRUE, ONE), slowly))

    def in_cache(self) -> Sequence[Value]:
        """On a CPU, where the units are made in vectors first."""
        b, end = self.b, (_MARGIN + _WORDS) * self.per_word
        units = b.alloc(dense(self.unit, [const(self.begin + end)]))
        section = b.apply("right_shift", self.chunk, pcg64.BLOCKS.bit_length() - 1)  # a quotient would split the loop
        word_at = self.words.block(section, b.apply("bitwise_and", self.chunk, pcg64.BLOCKS - 1))

        def split(word: Term, i: Value | int) -> None:
            for k, part in enumerate([word.right_shift(self.bits * k).cast(self.unit) for k in range(self.per_word)]):
                b.store(part.value, units, [i * self.per_word + k])

        b.forall(0, const(_WORDS + 2 * _MARGIN), lambda i: split(Term(b, word_at(i)), i))
        b.branch(self.has_spare, lambda: split(self.spare_word, _MARGIN - 1))
        parse = self._filter if isinstance(self.attempt, Lemire) else self._scan
        return parse(lambda at: b.load(units, [at]), end)

    def _filter(self, unit_at: Callable[[Value], Value], end: int) -> _Parsed:
        """Every attempt takes one unit, and often none in a chunk fails."""
        b, length = self.b, const(end - self.begin)

        def attempt(at: Value, place: Value) -> Value:
            x, stands = self.attempt.quickly(unit_at(at))
            self._keep(x, place)
            return stands

        def one_by_one() -> Sequence[Value]:
            return b.serial(self.start, const(end), lambda at, made: [made + b.cast(attempt(at, made), I64)], [ZERO])

        (all_stand,) = b.forall(0, length, lambda i: [attempt(self.begin + i, i)], ["logical_and"])
        (count,) = b.branch(b.all([all_stand, b.apply("logical_not", self.has_spare)]), lambda: [length], one_by_one)
        return _Parsed(count, ZERO, ZERO)

    def _scan(self, unit_at: Callable[[Value], Value], end: int) -> _Parsed:
        b, begin = self.b, self.begin

        def run(at: Value, made: Value, was_doubtful: Value, stop: Value) -> list[Value]:
            """Numbers that stand at once, in a loop that does nothing else, and then one attempt that takes longer."""

            def quickly(here: Value, *last: Value) -> list[Value]:
                x, stands = self.attempt.quickly(unit_at(here))
                self._keep(x, made + here - at)
                return [here + 1, x, stands, b.all([stands, b.apply("less", here + 1, stop)])]

            after, x, stands = b.loop([at, const(0, self.numbers.array.element), TRUE], quickly)
            outcome = self._outcome(x, stands, unit_at, after - 1)
            made, at = made + after - 1 - at, after - 1 + outcome.units
            self._keep(outcome.number, made)
            is_doubtful = b.apply("logical_or", was_doubtful, outcome.is_doubtful)
            return [at, made + b.cast(outcome.is_accepted, I64), is_doubtful, b.apply("less", at, stop)]

        def stretch(is_real: Value, position: Value, *last: Value) -> Sequence[Value]:
            """The early start and the chunk itself share their code. What the first stores, the second overwrites."""
            restarts = b.all([self.is_first, b.apply("equal", is_real, 1)])
            entry, stop = b.select(restarts, self.start, position), begin + is_real * (end - begin)
            return [*b.loop([entry, ZERO, FALSE], functools.partial(run, stop=stop)), entry]

        position, count, is_doubtful, entry = b.serial(0, const(2), stretch, [ZERO, ZERO, FALSE, ZERO])
        return _Parsed(count, entry - begin, b.select(is_doubtful, -1, position - end))

    def in_thread(self) -> _Parsed:
        """On a GPU. Words are computed where they are read, and one flat loop keeps a warp's threads in step."""
        b, begin, end = self.b, self.begin, (_MARGIN + _GPU_WORDS) * self.per_word
        block, part = (b.apply(name, self.chunk, _WORDS // _GPU_WORDS) for name in ("floor_divide", "remainder"))
        word_at = self.words.block(*(b.apply(name, block, pcg64.BLOCKS) for name in ("floor_divide", "remainder")))

        def unit_at(position: Value) -> Value:
            at = Term(b, position)
            own = word_at(part * _GPU_WORDS + at.right_shift(self.per_word.bit_length() - 1).value)
            word = ((at < begin) & self.has_spare).select(self.spare_word, own)
            return word.right_shift(((at & (self.per_word - 1)) * self.bits).cast(U64)).cast(self.unit).value

        def step(at: Value, made: Value, entry: Value, was_doubtful: Value) -> list[Value]:
            outcome = self._outcome(*self.attempt.quickly(unit_at(at)), unit_at, at)
            self._keep(outcome.number, made)
            after, counts = at + outcome.units, (Term(b, at) >= begin) | self.is_first
            made += (counts & outcome.is_accepted).cast(I64).value
            is_doubtful = (counts & outcome.is_doubtful) | was_doubtful
            return [after, made, counts.select(entry, after).value, is_doubtful.value, b.apply("less", after, end)]

        start = b.select(self.is_first, self.start, 0) if isinstance(self.attempt, Ziggurat) else self.start
        position, count, entry, is_doubtful = b.loop([start, ZERO, start, FALSE], step)
        return _Parsed(count, entry - begin, b.select(is_doubtful, -1, position - end))
