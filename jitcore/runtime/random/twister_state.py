"""Lends the state of a RandomState's Mersenne Twister to compiled code. None stands for that of `np.random`.

`get_state` and `set_state` would take as long as thousands of draws, so this reads and writes the memory itself.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.runtime.random import generators
from jitcore.runtime.random.mersenne_twister import WORDS

_Memory = ctypes.c_uint32 * (WORDS + 1)  # the key, and the position in it


def borrow(generator: Any) -> tuple[NDArray[np.uint32], int, bool, float, object]:
    """The key, the position or else -1, whether a normal number waits, that number, and all of it for `hand_back`."""
    if (found := _locate(generator)) is None:
        return np.frombuffer(bytes(4 * WORDS), np.uint32), -1, False, 0.0, None
    lock, memory, legacy = found
    with lock:
        saved = words, has_spare, spare = _snapshot(memory, legacy)
    state = np.frombuffer(words, np.uint32)
    return state[:WORDS], int(state[WORDS]) if state[WORDS] <= WORDS else -1, has_spare, spare, saved


def hand_back(generator: Any, saved: object, window: NDArray[np.uint32], position: int, took_spare: bool) -> bool:
    """The window starts with the new key. It is not taken if another thread has drawn since `borrow`."""
    if (found := _locate(generator)) is None:
        return False
    lock, memory, legacy = found
    with lock:
        if _snapshot(memory, legacy) != saved:
            return False
        state = np.frombuffer(memory, np.uint32)
        state[:WORDS], state[WORDS] = window[:WORDS], position
        if took_spare and legacy.has_spare:
            legacy.has_spare, legacy.spare = 0, 0.0
    return True


def _snapshot(memory: Any, legacy: generators.LegacyState) -> tuple[bytes, bool, float]:
    return bytes(memory), bool(legacy.has_spare), legacy.spare


def _locate(generator: Any) -> tuple[Any, Any, generators.LegacyState] | None:
    generator = np.random.mtrand._rand if generator is None else generator
    bits, offset = generator._bit_generator, generators.legacy_offset()
    is_plain = type(generator) is np.random.RandomState and type(bits) is np.random.MT19937
    if not (is_plain and offset and _is_laid_out_as_expected()):
        return None
    legacy = generators.LegacyState.from_address(id(generator) + offset)
    return bits.lock, _Memory.from_address(ctypes.c_void_p.from_address(legacy.bits).value or 0), legacy


@functools.cache
def _is_laid_out_as_expected() -> bool:
    bits = np.random.MT19937(0)
    bits.random_raw(7)
    state = bits.state["state"]
    return list(_Memory.from_address(bits.ctypes.state_address)) == [*state["key"], state["pos"]]
