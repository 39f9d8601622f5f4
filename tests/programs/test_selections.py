"""Masks, searches that stop early, and branches on bits, as native code."""

import numpy as np
import pytest

from tests.support.compare import assert_matches
from tests.support.forced import assert_forced_matches


def select(x, z, mask):
    spread = np.zeros(x.shape)
    spread[mask] = np.arange(mask.sum())
    return x[mask], z[mask] * 2, np.nonzero(mask.T), x[mask[:, 0]], spread


def masked(rows, density):
    def build():
        rng = np.random.default_rng(rows)
        x = rng.random((rows, 7))
        return x, x + 1j, rng.random((rows, 7)) < density

    return build


def test_masks_of_any_length_and_density():
    calls = masked(1000, 0.5), masked(293, 1), masked(20_000, 0.002), masked(900, 0), masked(3, 0.5), masked(0, 1)
    assert_matches(select, *calls, exact=True, size_optimizations=False)


def search(mask, x):
    rows = mask[: len(mask) // 90 * 90].reshape(-1, 90)
    return mask.argmax(), (~mask).argmin(), (x > 0).argmax(), mask.any(), rows.argmax(1), (~rows).all(1), rows.argmax()


def test_a_search_stops_at_the_first_hit_wherever_it_is():
    def hit_at(position):
        mask = np.zeros(300_007, bool)
        mask[position::3] = True
        return lambda: (mask.copy(), mask * 1.0)

    assert_matches(search, *map(hit_at, [0, 63, 64, 89, 4001, 250_123, 300_006, 300_007]), exact=True)


def escapes(z):
    return np.abs(z) <= 2, abs(z) > 2, abs(z) < 0.5, abs(z) >= 5


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_modulus_is_compared_as_if_it_had_been_computed(dtype):
    limits = np.finfo(dtype)
    parts = [0, 0.5, 2, 3, -4, 2 + 2 * limits.eps, 2 - limits.eps, limits.max, limits.tiny, np.inf, np.nan]
    z = np.array([complex(real, imag) for real in parts for imag in parts], dtype)
    assert_forced_matches(escapes, z)


def checksums(data, seed):
    reflected, forward, late, narrow = seed, 0xFFFF, 0, np.uint32(7)
    for byte in data:
        reflected ^= int(byte)
        forward ^= int(byte) << 8
        late ^= int(byte) << 8
        narrow ^= byte
        for _ in range(8):
            reflected = reflected // 2 ^ (0xEDB88320 & -(reflected % 2))
        for _ in range(8):
            forward = ((forward << 1) ^ 0x1021) & 0xFFFF if forward & 0x8000 > 0 else forward * 2 % 65536
        for _ in range(8):
            late = (late << 1) ^ 0x8005 if late & 0x8000 != 0 else late << 1
        late &= 0xFFFF
        for _ in range(8):
            narrow = (narrow >> 1) ^ np.uint32(0x82F63B78) if narrow & 1 == 1 else narrow >> 1
    return reflected, forward, late, narrow


def test_checksums_take_a_byte_at_a_time():
    data = np.random.default_rng(0).integers(0, 256, 300, np.uint8)
    compiled = assert_matches(checksums, lambda: (data, 0xFFFFFFFF), lambda: (data, -(2**62) - 5), exact=True)
    assert compiled.explain(data, 1).stages[-1].ir.count("lookup") == 4
