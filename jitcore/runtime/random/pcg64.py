"""Jumps ahead in NumPy's default random stream, so that any of its numbers can be computed on its own.

PCG64 steps its 128-bit state by `s -> M*s + c`. If the first step adds `d`, then step k adds `M**k * d`, and after k
steps the state is `s + (1 + M + ... + M**(k-1)) * d`. Neither factor depends on the generator, so they are tabled.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
BLOCKS = 1024  # in a section
_MODULUS = 2**128
_INVERSE = pow(MULTIPLIER, -1, _MODULUS)
_SURELY_FITS = 2**36  # numbers in one draw

Words = NDArray[np.uint64]  # one column for each entry, and two rows for each number in it: the low and the high word


class Jump(NamedTuple):
    """Some steps, after which a state `s` with difference `d` is `s + distance*d`, with difference `scale*d`."""

    distance: int
    scale: int

    def apply(self, state: int, difference: int) -> tuple[int, int]:
        return (state + self.distance * difference) % _MODULUS, self.scale * difference % _MODULUS


@functools.lru_cache(maxsize=64)
def jump(steps: int) -> Jump:
    power = pow(MULTIPLIER, steps, (MULTIPLIER - 1) * _MODULUS)  # the larger modulus keeps the division exact
    return Jump((power - 1) // (MULTIPLIER - 1), power % _MODULUS)


def reserve(generator: np.random.Generator, block: int, *shape: int) -> tuple[Words, Words, Words]:
    """Move the generator past a draw of this shape, and return what is needed to compute the numbers it skipped.

    The draw is cut into sections of `BLOCKS` blocks of `block` numbers. The tables hold the state and difference at
    each section, the jump from a section to each block, and the distance from a block to each number's state.
    """
    count, bits = _count(shape), generator.bit_generator
    with bits.lock:
        saved = bits.state
        bits.state = _moved(saved, count, 1)
    return _sections(_state_and_difference(saved), block, count // block), _blocks(block), _steps(block)


def reserve_halves(generator: np.random.Generator, block: int, *shape: int) -> tuple[Words, Words, Words, int]:
    """The same for numbers of half a word. The tables are followed by the half that comes first, or by -1."""
    count, bits = _count(shape), generator.bit_generator
    with bits.lock:
        saved = bits.state
        if count:
            bits.state = _moved(saved, count - saved["has_uint32"], 2)
    sections = _sections(_state_and_difference(saved), block // 2, count // block)
    return sections, _blocks(block // 2), _half_steps(block, saved["has_uint32"]), _spare(saved)


def look_ahead(generator: np.random.Generator, block: int, margin: int, count: int) -> tuple[Any, ...]:
    """The same tables for the next `count` blocks, each with a margin on both sides. The generator stays where it is.

    They are followed by the half word that it has to spare, or -1, and by its state, for `advance`.
    """
    saved = generator.bit_generator.state
    start = jump(_MODULUS - margin).apply(*_state_and_difference(saved))
    return _sections(start, block, count), _blocks(block), _steps(block + 2 * margin), _spare(saved), saved


def advance(generator: np.random.Generator, saved: dict[str, Any], units: int, per_word: int) -> bool:
    """Move past so many words or parts of one, unless there are none or another thread has drawn since `look_ahead`."""
    bits = generator.bit_generator
    with bits.lock:
        if not units or bits.state != saved:
            return False
        bits.state = _moved(saved, units, per_word)
    return True


def prime(generator: np.random.Generator, word: int) -> None:
    """Make this the generator's next word. A state below 2**64 is its own output."""
    stream = {"state": (word - 1) * _INVERSE % _MODULUS, "inc": 1}
    generator.bit_generator.state = {"bit_generator": "PCG64", "state": stream, "has_uint32": 0, "uinteger": 0}


def _count(shape: Sequence[int]) -> int:
    if (count := math.prod(shape)) > _SURELY_FITS:
        np.empty(shape)  # a draw that NumPy has no room for fails here as it does there
    return count


def _spare(saved: Mapping[str, Any]) -> int:
    """The half word that a draw of 32 bits has left over, or -1."""
    return int(saved["uinteger"]) if saved["has_uint32"] else -1


def _moved(saved: Mapping[str, Any], units: int, per_word: int) -> dict[str, Any]:
    """The state after so many units. Whole words leave the spare half alone, and NumPy keeps it once it is used."""
    state, _ = jump(-(-units // per_word)).apply(*_state_and_difference(saved))
    moved = {**saved, "state": {**saved["state"], "state": state}}
    if per_word > 1:
        mixed, turn = (state ^ state >> 64) % 2**64, state >> 122
        top_half = (mixed << 64 | mixed) >> turn + 32 & 2**32 - 1
        moved |= {"has_uint32": int(units % per_word > 0), "uinteger": top_half if units else saved["uinteger"]}
    return moved


def _state_and_difference(saved: Mapping[str, Any]) -> tuple[int, int]:
    state = saved["state"]["state"]
    return state, ((MULTIPLIER - 1) * state + saved["state"]["inc"]) % _MODULUS


def _sections(start: tuple[int, int], block: int, blocks: int) -> Words:
    return _words(_walk(start, block * BLOCKS, blocks // BLOCKS + 1))


@functools.cache
def _blocks(block: int) -> Words:
    return _words(_walk(jump(0), block, BLOCKS))


@functools.cache
def _steps(count: int) -> Words:
    return _words(_walk(jump(1), 1, count))[:2]


@functools.cache
def _half_steps(count: int, late: int) -> Words:
    """Each word's distance twice. After a spare half, the first is that of the word before."""
    jumps = _walk(jump(0), 1, count // 2 + 1)
    return _words(jumps[(k - late) // 2 + 1] for k in range(count))[:2]


def _walk(start: tuple[int, int], stride: int, count: int) -> list[tuple[int, int]]:
    step, pairs = jump(stride), [start]
    while len(pairs) < count:
        pairs.append(step.apply(*pairs[-1]))
    return pairs


def _words(pairs: Iterable[tuple[int, int]]) -> Words:
    data = b"".join([(first | second << 128).to_bytes(32, "little") for first, second in pairs])
    words = np.frombuffer(data, "<u8").reshape(-1, 4).T.copy()
    words.flags.writeable = False
    return words
