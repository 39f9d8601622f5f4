"""Arrays of numbers that each take a varying part of the stream, with NumPy's numbers on any number of threads.

A round cuts the next stretch of the stream into chunks. Each chunk makes its numbers on its own, and a scan of their
counts says where they go. No stretch is longer than the numbers that are still wanted, so no round overshoots, and
each leaves a small fraction for the next. NumPy draws the last few, and so also raises every error.

An attempt may straddle two chunks. A chunk therefore starts a little early, where it soon falls into step with the true
sequence. If one has not, or if another thread has drawn meanwhile, the round is dropped and NumPy draws all the rest.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import F32, F64, I64, ScalarType
from jitcore.ir.values import FALSE, ONE, TRUE, ZERO, Value, const, dense, product
from jitcore.runtime.calling import guards
from jitcore.runtime.random import pcg64
from jitcore.runtime.random.distributions import by_name
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Opaque, Scalar, Traced, class_of, element_type, is_static, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.random import attempts, fused_uniform
from jitcore.trace.numpy.random.attempts import MOST_UNITS, U32, Attempt, Outcome
from jitcore.trace.numpy.random.scalar_draws import Draw
from jitcore.trace.numpy.random.stream import U64, Stream
from jitcore.trace.numpy.shape import reshape

_WORDS = 512  # in a chunk: they stay in the first-level cache
_MARGIN = MOST_UNITS  # words on either side of it
_GPU_WORDS = 64  # there each has a thread
_MOST_WORDS, _MOST_GPU_WORDS = 1 << 22, 1 << 25  # in a round, which bounds its scratch
FEWEST = 16_384  # numbers: NumPy makes fewer in less time than a round takes


class _Distribution(NamedTuple):
    unit: ScalarType
    raw: ScalarType  # of what an attempt gives
    result: ScalarType
    make_attempt: Callable[[], Attempt]
    is_valid: Value = TRUE  # for these parameters, and the attempt covers them
    finish: Callable[[Term], Term] = lambda x: x


def chunked_draw(
    rng: Opaque, call: Draw, method: str, args: Sequence[Traced], keywords: Mapping[str, Traced]
) -> Array | None:
    """The result of a Generator's method, or None where that is left to NumPy."""
    names, describe = _METHODS.get(method, ((), _standard_normal))
    if not names or (given := by_name(names, args, keywords)) is None:
        return None
    shape = fused_uniform.large_shape(rng, given.pop("size", None), FEWEST)
    if shape is None or not _numpy_agrees():
        return None
    try:
        distribution = describe(**given)
    except Unsupported:
        return None
    b, count = builder(), product(shape)
    result = arrays.allocate(distribution.result.dtype, shape)
    flat = reshape.reinterpreted(result, dense(distribution.result, [count]))

    def rounds() -> Sequence[Value]:
        return b.loop([ZERO], functools.partial(_round, rng, distribution, distribution.make_attempt(), flat))

    (done,) = b.branch(b.all([distribution.is_valid, b.apply("greater_equal", count, FEWEST)]), rounds, lambda: [ZERO])
    left = b.clamp(count - done, 0, count)
    rest = arrays.asarray(call(method, **given, size=number(left, int)))
    b.forall(0, left, lambda i: b.store(arrays.load(rest, [i]), flat.value, [count - left + i]))
    return result


def _round(rng: Opaque, distribution: _Distribution, attempt: Attempt, out: Array, done: Value) -> list[Value]:
    """Gives how many numbers are done after it, and whether to go on."""
    b, per_word = builder(), 2 if distribution.unit is U32 else 1
    on_gpu = current().inputs.sizes.on_device
    words, most = (_GPU_WORDS, _MOST_GPU_WORDS) if on_gpu else (_WORDS, _MOST_WORDS)
    length, left = words * per_word, out.extents[0] - done
    chunks = b.clamp(b.apply("floor_divide", left - 1, length), 0, most // words)  # one may come from a spare half
    boxer, result = boxing.Boxer(), python_calls.Result()
    stream = Stream(result, _WORDS + 2 * _MARGIN)
    spare = result.number(guards.Item(python_calls.RESULT, 3), int).value
    start = result.object(guards.Item(python_calls.RESULT, 4), object)
    blocks = number(b.ceil_divide(chunks, _WORDS // words), int)
    result.emit(boxer, boxer.apply(pcg64.look_ahead, rng, _WORDS, _MARGIN, blocks), "look_ahead")
    numbers = b.alloc(dense(distribution.raw, [chunks, const(length + 16)]))
    counts, entries, exits, offsets = (b.alloc(dense(I64, [chunks])) for _ in range(4))

    def parse(chunk: Value) -> None:
        outcome = (_parse_in_thread if on_gpu else _parse)(stream, chunk, spare, distribution.unit, attempt, numbers)
        for value, array in zip(outcome, (counts, entries, exits), strict=True):
            b.store(value, array, [chunk])

    def place(chunk: Value, total: Value) -> list[Value]:
        b.store(total, offsets, [chunk])
        return [b.apply("add", total, b.load(counts, [chunk]))]

    def joins(chunk: Value) -> list[Value]:
        return [b.apply("equal", b.load(exits, [chunk - 1]), b.load(entries, [chunk]))]

    def move(chunk: Value, first: Value, i: Value) -> None:
        b.store(distribution.finish(Term(b, b.load(numbers, [chunk, i]))).value, out.value, [first + i])

    def gather(chunk: Value) -> None:
        b.forall(0, b.load(counts, [chunk]), functools.partial(move, chunk, done + b.load(offsets, [chunk])))

    def gather_in_thread(chunk: Value, i: Value) -> None:
        b.branch(b.apply("less", i, b.load(counts, [chunk])), lambda: move(chunk, done + b.load(offsets, [chunk]), i))

    b.forall(0, chunks, parse)
    (total,) = b.serial(0, chunks, place, [ZERO])
    if on_gpu:
        b.nest([chunks, const(length + per_word - 1)], gather_in_thread)
    else:
        b.forall(0, chunks, gather)
    overrun = b.load(exits, [chunks - 1])
    is_sure = b.all([*b.forall(1, chunks, joins, ["logical_and"]), b.apply("greater_equal", overrun, 0)])
    taken = number(b.select(is_sure, chunks * length + overrun, 0), int)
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
def _numpy_agrees() -> bool:
    """NumPy reserves the right to change its algorithms. Other ones would not end at this point of the stream."""
    rng = np.random.default_rng(0)
    rng.standard_normal(9000), rng.standard_normal(9000, np.float32), rng.standard_exponential(9000)
    rng.integers(3 << 30, size=99), rng.integers(3 << 29, size=99, dtype=np.int32), rng.random(99, np.float32)
    return int(rng.choice(3 << 30, 99)[-1]) == 2611901886


# The methods


def _static_dtype(dtype: Traced, *allowed: type) -> ScalarType:
    for cls in allowed:
        if is_static(dtype) and any(dtype is x or (type(dtype) is str and dtype == x) for x in _spellings(cls)):
            return element_type(np.dtype(cls))
    raise Unsupported("this dtype")


def _spellings(cls: type) -> tuple[object, ...]:
    dtype = np.dtype(cls)
    return cls, dtype, dtype.name, {"float64": float, "int64": int}.get(dtype.name, cls)


def _real(x: Traced) -> Term:
    if not fused_uniform.is_real(x):
        raise Unsupported("a parameter that is not a real number")
    return Term(builder(), arrays.convert(x, F64))


def _standard_normal(dtype: Traced = float) -> _Distribution:
    type = _static_dtype(dtype, np.float64, np.float32)
    unit, name = (U64, "normal") if type is F64 else (U32, "normal32")
    return _Distribution(unit, type, type, lambda: attempts.Ziggurat(name))


def _normal(loc: Traced = 0.0, scale: Traced = 1.0) -> _Distribution:
    center, width = _real(loc), _real(scale)
    return _standard_normal()._replace(is_valid=(width > 0).value, finish=lambda x: center + width * x)


def _lognormal(mean: Traced = 0.0, sigma: Traced = 1.0) -> _Distribution:
    normal = _normal(mean, sigma)
    return normal._replace(finish=lambda x: normal.finish(x).lanewise_exp())


def _standard_exponential() -> _Distribution:
    return _Distribution(U64, F64, F64, lambda: attempts.Ziggurat("exponential"))


def _exponential(scale: Traced = 1.0) -> _Distribution:
    width = _real(scale)
    return _standard_exponential()._replace(is_valid=(width > 0).value, finish=lambda x: width * x)


def _random(dtype: Traced = float) -> _Distribution:
    return _Distribution(U32, _static_dtype(dtype, np.float32), F32, attempts.Fraction)


def _integers(low: Traced = None, high: Traced = None, dtype: Traced = int, endpoint: Traced = False) -> _Distribution:
    b, result = builder(), _static_dtype(dtype, np.int64, np.int32, np.uint32, np.uint64)
    bounds = (0, low) if high is None else (low, high)
    fit = all(class_of(x) in (int, np.int64, np.int32) and (isinstance(x, Scalar) or _is_moderate(x)) for x in bounds)
    if not fit or type(endpoint) is not bool:
        raise Unsupported("these bounds")
    first, stop = (Term(b, arrays.as_index(x)) for x in bounds)
    count, limits = stop - first + int(bool(endpoint)), np.iinfo(result.dtype)
    is_inside = (first >= max(limits.min, -(2**62))) & (stop <= min(limits.max, 2**62)) & (first < stop)
    is_valid = is_inside & (count >= 2) & (count <= 2**32)
    return _Distribution(
        U32, U32, result, lambda: attempts.Below(count), is_valid.value, lambda x: (x.cast(I64) + first).cast(result)
    )


def _is_moderate(x: Traced) -> bool:
    return isinstance(x, int | np.integer) and abs(int(x)) < 2**62


def _choice(a: Traced = None, replace: Traced = True) -> _Distribution:
    if replace is not True:
        raise Unsupported("drawing without replacement")
    if not isinstance(a, Array):
        return _integers(a)
    if a.ndim != 1:
        raise Unsupported("choosing rows")
    positions = _integers(number(a.extents[0], int))
    return positions._replace(result=a.type.element, finish=lambda x: Term(x.b, arrays.load(a, [x.cast(I64).value])))


_METHODS: dict[str, tuple[tuple[str, ...], Callable[..., _Distribution]]] = {
    "standard_normal": (("size", "dtype"), _standard_normal),
    "normal": (("loc", "scale", "size"), _normal),
    "lognormal": (("mean", "sigma", "size"), _lognormal),
    "standard_exponential": (("size",), _standard_exponential),
    "exponential": (("scale", "size"), _exponential),
    "random": (("size", "dtype"), _random),
    "integers": (("low", "high", "size", "dtype", "endpoint"), _integers),
    "choice": (("a", "size", "replace"), _choice),
}
