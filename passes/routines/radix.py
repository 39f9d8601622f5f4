"""A stable `argsort` of one long array, by the digits of its keys, least significant first.

A word holds the leading bits of a key above its position. Those decide nearly every comparison, and a last pass orders
the few keys that share them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitcore.ir.terms import Term
from jitcore.ir.types import I64
from jitcore.ir.values import ZERO, Value, const
from jitcore.passes.routines.lowering import U64, Lowering, ordered_key
from jitcore.passes.routines.numpy_sorts import sort_by_numpy

SHORTEST, LONGEST = 4096, 2**31 - 1

_DIGIT_BITS = 11
_DIGITS = 1 << _DIGIT_BITS
_CHUNK, _MOST_CHUNKS = 1 << 15, 16
_SPARE_BITS = 13  # of a key, beyond those of a position: the sign and exponent of a float tell few keys apart
_SAMPLES, _FURTHER = 256, 67
_PATIENCE = 8  # moves for each key in the last pass, after which NumPy sorts instead


def radix_argsort(low: Lowering, finish: Callable[[Callable[[Value], Value]], Value]) -> Sequence[Value]:
    """`finish` makes the result from a function that gives the position of the key of each rank."""
    b, (x,) = low.b, low.arrays
    (n,) = x.array.shape

    def key(i: Value) -> Term:
        return ordered_key(low.load(x, i)).cast(I64)

    def by_numpy() -> Sequence[Value]:
        return sort_by_numpy(low)

    def falls(k: Value) -> list[Value]:
        """At a sample of places, to a neighbour and to a key further on."""
        i = k * b.apply("floor_divide", n - _FURTHER, _SAMPLES)
        return [(key(i + step) < key(i)).cast(I64).value for step in (1, _FURTHER)]

    def own() -> Sequence[Value]:
        least, most = map(low.term, b.forall(0, n, lambda i: [key(i).value] * 2, ["minimum", "maximum"]))
        position_bits, range_bits = low.bits_for(n), (most - least).cast(U64).bit_length().cast(I64)
        whole_digits = (position_bits + (_SPARE_BITS + _DIGIT_BITS - 1)).floor_divide(_DIGIT_BITS) * _DIGIT_BITS
        key_bits = range_bits.minimum(whole_digits).minimum(64 - position_bits)
        shift, dropped = position_bits.cast(U64), (range_bits - key_bits).cast(U64)
        words = low.alloc(U64, 2, n)

        def pack(i: Value) -> None:
            leading = (key(i) - least).cast(U64).right_shift(dropped)
            low.store(leading.left_shift(shift) | low.term(i).cast(U64), words, 0, i)

        def position(word: Term) -> Value:
            return (word.cast(I64) & (low.power_of_two(position_bits) - 1)).value

        b.forall(0, n, pack)
        passes = (key_bits + (_DIGIT_BITS - 1)).floor_divide(_DIGIT_BITS)
        b.serial(0, passes.value, lambda k: _distribute(low, words, low.term(k), position_bits + k * _DIGIT_BITS))
        side = (passes & 1).value
        (is_done,) = b.branch(
            (dropped > 0).value,
            lambda: [_settle(low, words, side, shift, lambda word: key(position(word)))],
            lambda: [dropped.equal(0).value],
        )
        return low.either(is_done, lambda: [finish(lambda rank: position(low.load(words, side, rank)))], by_numpy)

    counts = b.forall(0, const(_SAMPLES), falls, ["add"] * 2)
    return low.either(b.all([is_shuffled(low.term(count), const(_SAMPLES)).value for count in counts]), own, by_numpy)


def is_shuffled(falls: Term, pairs: Value) -> Term:
    """Otherwise the keys come in long runs, and NumPy's merge sort takes hardly longer than reading them."""
    return (falls * 8 > pairs) & (falls * 8 < pairs * 7)


def _distribute(low: Lowering, words: Value, number: Term, shift: Term) -> None:
    """From one row of `words` to the other, in the order of a digit. Each chunk has its own places for each digit."""
    b, n = low.b, words.array.shape[1]
    source, chunks = number & 1, b.clamp(b.apply("floor_divide", n, _CHUNK), 1, _MOST_CHUNKS)
    size, places = b.ceil_divide(n, chunks), low.alloc(I64, chunks, _DIGITS)

    def walk(chunk: Value, visit: Callable[[Term, Term], None]) -> None:
        def step(i: Value) -> None:
            word = low.load(words, source, i)
            digit = word.right_shift(shift.cast(U64)).cast(I64) & (_DIGITS - 1)
            place = low.load(places, chunk, digit)
            low.store(place + 1, places, chunk, digit)
            visit(word, place)

        b.serial(chunk * size, b.apply("minimum", (chunk + 1) * size, n), step)

    def count(chunk: Value) -> None:
        b.forall(0, const(_DIGITS), lambda digit: low.store(ZERO, places, chunk, digit))
        walk(chunk, lambda word, place: None)

    def scan(digit: Value, chunk: Value, total: Value) -> list[Value]:
        here = low.load(places, chunk, digit)
        low.store(total, places, chunk, digit)
        return [(here + total).value]

    b.forall(0, chunks, count)
    b.serial_nest([const(_DIGITS), chunks], scan, [ZERO])
    b.forall(0, chunks, lambda chunk: walk(chunk, lambda word, place: low.store(word, words, 1 - source, place)))


def _settle(low: Lowering, words: Value, side: Value, shift: Term, key: Callable[[Term], Term]) -> Value:
    """An insertion sort within each run of equal leading bits. Gives whether it was done in time."""
    b, n = low.b, words.array.shape[1]

    def insert(i: Value, moves: Value) -> Sequence[Value]:
        word = low.load(words, side, i)

        def is_alike(other: Term) -> Term:
            return word.bitwise_xor(other).right_shift(shift).equal(0)

        def sink(at: Value, spent: Value) -> list[Value]:
            before = low.load(words, side, at - 1)
            swaps = is_alike(before) & (key(word) < key(before))
            low.store(swaps.select(before, word), words, side, at)
            low.store(swaps.select(word, before), words, side, at - 1)
            return [at - 1, spent + 1, (swaps & (low.term(at) > 1)).value]

        may_move = is_alike(low.load(words, side, i - 1)) & (low.term(moves) < n * _PATIENCE)
        return b.branch(may_move.value, lambda: b.loop([i, moves], sink)[1:], lambda: [moves])

    return b.apply("less", b.serial(1, n, insert, [ZERO])[0], n * _PATIENCE)
