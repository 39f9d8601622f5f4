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

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import F32, F64, I64, ScalarType
from jitcore.ir.values import FALSE, ONE, TRUE, ZERO, Value, const, dense
from jitcore.runtime.calling import guards
from jitcore.runtime.random import pcg64
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.values import Array, Opaque, number
from jitcore.trace.numpy.random import attempts
from jitcore.trace.numpy.random.attempts import MOST_UNITS, U32, Attempt, Outcome
from jitcore.trace.numpy.random.distributions import Distribution
from jitcore.trace.numpy.random.stream import U64, Stream

_WORDS = 512  # in a chunk: they stay in the first-level cache
_MARGIN = MOST_UNITS  # words on either side of it
_GPU_WORDS = 64  # there each has a thread
_MOST_WORDS, _MOST_GPU_WORDS = 1 << 22, 1 << 25  # in a round, which bounds its scratch
FEWEST = 16_384  # numbers: NumPy makes fewer in less time than a round takes


class _Parser(NamedTuple):
    unit: ScalarType
    raw: ScalarType  # of what an attempt gives
    attempt: Attempt
    finish: Callable[[Term], Term]


def fill(rng: Opaque, distribution: Distribution, out: Array) -> Value:
    """Draws the first numbers of a vector, and gives how many."""
    standard, result, _, finish, limit = distribution
    if limit is not None:
        parser = _Parser(U32, U32, attempts.Below(limit), finish)
    elif standard == "fraction":
        parser = _Parser(U32, F32, attempts.Fraction(), finish)
    elif result is F32:
        parser = _Parser(U32, F32, attempts.Ziggurat(f"{standard}32"), finish)
    else:
        parser = _Parser(U64, F64, attempts.Ziggurat(standard), finish)
    return builder().loop([ZERO], functools.partial(_round, rng, parser, out))[0]


def _round(rng: Opaque, parser: _Parser, out: Array, done: Value) -> list[Value]:
    """Gives how many numbers are done after it, and whether to go on."""
    b, per_word = builder(), 2 if parser.unit is U32 else 1
    on_gpu = current().inputs.sizes.on_device
    words, most = (_GPU_WORDS, _MOST_GPU_WORDS) if on_gpu else (_WORDS, _MOST_WORDS)
    length, left = words * per_word, out.extents[0] - done
    expected = left + b.apply("floor_divide", left, 1024) * parser.attempt.surplus
    chunks = b.clamp(b.apply("floor_divide", expected, length), 0, most // words)
    boxer, result = boxing.Boxer(), python_calls.Result()
    stream = Stream(result, _WORDS + 2 * _MARGIN)
    spare = result.number(guards.Item(python_calls.RESULT, 3), int).value
    start = result.object(guards.Item(python_calls.RESULT, 4), object)
    blocks = number(b.ceil_divide(chunks, _WORDS // words), int)
    result.emit(boxer, boxer.apply(pcg64.look_ahead, rng, _WORDS, _MARGIN, blocks), "look_ahead")
    numbers = b.alloc(dense(parser.raw, [chunks, const(length + 16)]))
    counts, entries, exits, offsets = (b.alloc(dense(I64, [chunks])) for _ in range(4))

    def parse(chunk: Value) -> None:
        outcome = (_parse_in_thread if on_gpu else _parse)(stream, chunk, spare, parser.unit, parser.attempt, numbers)
        for value, array in zip(outcome, (counts, entries, exits), strict=True):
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
        b.store(parser.finish(Term(b, b.load(numbers, [chunk, i]))).value, out.value, [first + i])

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


def _parse(
    stream: Stream, chunk: Value, spare: Value, unit: ScalarType, attempt: Attempt, numbers: Value
) -> Sequence[Value]:
    """Stores a chunk's numbers. Gives their count, how far into it the first began, and how far past it the last ended.

    That last is -1 if something was in doubt.
    """
    b, per_word = builder(), 2 if unit is U32 else 1
    begin, end = _MARGIN * per_word, (_MARGIN + _WORDS) * per_word
    units = b.alloc(dense(unit, [const(begin + end)]))
    section = b.apply("right_shift", chunk, pcg64.BLOCKS.bit_length() - 1)  # a quotient would split the threads' loop
    word_at = stream.block(section, b.apply("bitwise_and", chunk, pcg64.BLOCKS - 1))

    def fill(i: Value) -> None:
        word = word_at(i)
        for half, part in enumerate([b.cast(b.apply("right_shift", word, 32 * k), unit) for k in range(per_word)]):
            b.store(part, units, [i * per_word + half])

    b.forall(0, const(_WORDS + 2 * _MARGIN), fill)
    is_first = b.apply("equal", chunk, 0)
    has_spare = b.all([is_first, b.apply("greater_equal", spare, 0)]) if unit is U32 else FALSE
    b.branch(has_spare, lambda: b.store(b.cast(spare, unit), units, [begin - 1]))

    def run(at: Value, made: Value, was_doubtful: Value, stop: Value) -> list[Value]:
        """Numbers that stand at once, in a loop that does nothing else, and then one attempt that takes longer."""

        def quickly(here: Value, *last: Value) -> list[Value]:
            x, stands = attempt.quickly(b.load(units, [here]))
            b.store(x, numbers, [chunk, made + here - at])
            return [here + 1, x, stands, b.all([stands, b.apply("less", here + 1, stop)])]

        after, x, stands = b.loop([at, const(0, numbers.array.element), TRUE], quickly)

        def slowly() -> Sequence[Value]:
            return attempt.slowly(lambda distance: b.load(units, [after - 1 + distance]), x)

        outcome = Outcome(*b.branch(stands, lambda: Outcome(x, TRUE, ONE), slowly))
        made, at = made + after - 1 - at, after - 1 + outcome.units
        b.store(outcome.number, numbers, [chunk, made])
        is_doubtful = b.apply("logical_or", was_doubtful, outcome.is_doubtful)
        return [at, made + b.cast(outcome.is_accepted, I64), is_doubtful, b.apply("less", at, stop)]

    def stretch(is_real: Value, position: Value, *last: Value) -> Sequence[Value]:
        """The early start and the chunk itself share their code. What the first stores, the second overwrites."""
        restarts = b.all([is_first, b.apply("equal", is_real, 1)])
        entry, stop = b.select(restarts, begin - b.cast(has_spare, I64), position), begin + is_real * (end - begin)
        return [*b.loop([entry, ZERO, FALSE], functools.partial(run, stop=stop)), entry]

    def one_by_one() -> list[Value]:
        position, count, is_doubtful, entry = b.serial(0, const(2), stretch, [ZERO, ZERO, FALSE, ZERO])
        return [count, entry - begin, b.select(is_doubtful, -1, position - end)]

    def at_once(i: Value) -> list[Value]:
        x, stands = attempt.quickly(b.load(units, [begin + i]))
        b.store(x, numbers, [chunk, i])
        return [stands]

    all_stand = b.forall(0, const(end - begin), at_once, ["logical_and"])[0] if attempt.seldom_fails else FALSE
    is_done = b.all([all_stand, b.apply("logical_not", has_spare)])
    return b.branch(is_done, lambda: [const(end - begin), ZERO, ZERO], one_by_one)


def _parse_in_thread(
    stream: Stream, chunk: Value, spare: Value, unit: ScalarType, attempt: Attempt, numbers: Value
) -> Sequence[Value]:
    """The same on a GPU. Words are computed where they are read, and one flat loop keeps a warp's threads in step."""
    b, per_word, parts = builder(), 2 if unit is U32 else 1, _WORDS // _GPU_WORDS
    begin, end = _MARGIN * per_word, (_MARGIN + _GPU_WORDS) * per_word
    block, part = (b.apply(name, chunk, parts) for name in ("floor_divide", "remainder"))
    word_at = stream.block(*(b.apply(name, block, pcg64.BLOCKS) for name in ("floor_divide", "remainder")))
    is_first = b.apply("equal", chunk, 0)
    has_spare = b.all([is_first, b.apply("greater_equal", spare, 0)]) if unit is U32 else FALSE

    def unit_at(position: Value) -> Value:
        at = Term(b, position)
        word = Term(b, word_at(part * _GPU_WORDS + at.right_shift(per_word - 1).value))
        own = word.right_shift(((at & (per_word - 1)) * 32).cast(U64)).cast(unit)
        return ((at < begin) & has_spare).select(b.cast(spare, unit), own).value

    def step(at: Value, made: Value, entry: Value, was_doubtful: Value) -> list[Value]:
        x, stands = attempt.quickly(unit_at(at))
        outcome = Outcome(
            *b.branch(stands, lambda: Outcome(x, TRUE, ONE), lambda: attempt.slowly(lambda k: unit_at(at + k), x))
        )
        b.store(outcome.number, numbers, [chunk, made])
        after, counts = at + outcome.units, (Term(b, at) >= begin) | is_first
        made += (counts & outcome.is_accepted).cast(I64).value
        is_doubtful = (counts & outcome.is_doubtful) | was_doubtful
        return [after, made, counts.select(entry, after).value, is_doubtful.value, b.apply("less", after, end)]

    start = b.select(is_first, begin - b.cast(has_spare, I64), 0)
    position, count, entry, is_doubtful = b.loop([start, ZERO, start, FALSE], step)
    return [count, entry - begin, b.select(is_doubtful, -1, position - end)]


@functools.cache
def numpy_agrees() -> bool:
    """NumPy reserves the right to change its algorithms. Other ones would not end at this point of the stream."""
    rng = np.random.default_rng(0)
    rng.standard_normal(9000), rng.standard_normal(9000, np.float32), rng.standard_exponential(9000)
    rng.integers(3 << 30, size=99), rng.integers(3 << 29, size=99, dtype=np.int32), rng.random(99, np.float32)
    return int(rng.choice(3 << 30, 99)[-1]) == 2611901886
