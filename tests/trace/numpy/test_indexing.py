"""Reading and writing by index, mask and condition."""

import numpy as np
import pytest

import jitcore
from tests.support.compare import Tolerance
from tests.trace.numpy.tables import compare, table

test_reading = table(
    """
    m[1], m[n, neg], m[:, n], m[::-1, 1::n], m[..., None], m[None, 1, ..., 2], d0[()], d0[...], m[n:1], m[-big:big]
    v[::neg], v[: 2**70], v[n::-1], m[idx], m[:, idx], fo[idx], fo[:, idx], m[idx, idx], m[idx[:, None], idx]
    t[1, :, idx], t[:, idx, idx], last[:, idx], v[[0, n]], m[mask], fo[mask], t[:, mask], m[mask[:, 0]], m[:, mask[0]]
    m[mask[:0]], t[none > 0], m[mask[:0, :0]], m[:, none > 0]; m[mask[:0]] = 1; fo[mask[:, :0]] += h
    t[..., mask[0]], m[[]], v[u1 % 6], v[i8.T % 6], m[bins[0]], m[np.array(1)], m[np.array(1), n], t[[0, 1], :, [1, 2]]
    t[[0, 1], None, [1, 2]], m[mask[:, 1], 1], m[(0, 1), (1, 2)], m[[], [9]], m[idx[n:2, None], idx + 9]
    """
)

test_writing = table(
    """
    m[1] = w; fo[:, n] = h; i8[0, 0] = 2.9; t[..., 1:3] = row[:, :2]; d0[()] = 1; v[::-1] = v; sq[...] = sq.T
    m[idx] = h; fo[:, idx] = w; v[idx] = w; t[1, :, idx] = v3; i8[idx, idx] += 1; crop[[0, 1]] = crop[[1, 0]]
    m[mask] = 0; fo[mask] *= 2; t[:, mask] = h; i8[i8 > 2] = i8[i8 > 2] ** 2; gaps[mask[:, 0]] = w
    v[1:] += v[:-1]; m -= m[0]; i1 += 100; f4 *= fo; w[:] = [1, 2, n, h]; sq[0] = sq[None, 1]
    m.fill(h); i8.fill(h); np.copyto(fo, w)
    np.copyto(f4, h, where=mask); np.copyto(i1, 3); np.copyto(u1, abs(t[0]), "unsafe", t[0] > 0)
    np.put(m, idx, w); v.put([1, big], [7], mode="wrap"); np.put(t, [0, 5, neg], [1, 2], "clip"); np.put(sq, n, h)
    np.putmask(m, mask, h); np.putmask(fo, mask, v[:5]); np.putmask(t, t > 0, t * 2)
    np.place(m, mask, h); np.place(v, v > 0, [1, n]); np.place(t, t > 0, t[t > 0] * 2); np.place(w, w * 0, none)
    np.place(m, mask.ravel(), idx); np.place(i8, i8 > 2, 2.9); np.place(d0, True, w); np.place(f4, f4 > 0, h)
    np.put_along_axis(m, m.argmax(1, keepdims=True), 0, 1); np.put_along_axis(fo, idx[None], row, 0)
    """
)

test_overlaps = table(
    """
    x = z * 2; r = x.real; x[0] = 5; r + 0
    x = m * 2; x.view(np.int64)[0] = 0; x + 1
    x = m.ravel(); before = x + 1; m[0] = 0; before, x + 1
    z.real[...] = z.imag; z.imag[...] = z.real[::-1]; z + 1
    v[:] = np.roll(v, 1); m[:] = np.pad(m, 1)[2:, 2:]; w[:] = np.diff(w, prepend=0)
    m.ravel()[1:] = m.ravel()[:-1]; sq.ravel()[:3] = sq[:, 0]; t.reshape(6, 4)[1:4] += t[0]
    np.add.at(v, idx, v[:4]); np.put(idx, idx, [1, 2]); np.putmask(w, w > 0, w[::-1])
    np.place(v[1:], v[1:] < 9, v); np.place(m, mask, m); np.place(mask.ravel()[1:], mask.ravel()[:-1], True)
    v.flat[:] = v[::-1]; np.fill_diagonal(sq, sq[0]); np.copyto(m, m[::-1], where=m > 0)
    """
)

test_functions = table(
    """
    np.take(v, idx), fo.take(idx), np.take(t, idx, 1), np.take(fo, n, 1), m.take(n), np.take(fo, [[0, 1], [2, 0]], 0)
    np.take(v, []), np.take(v, i8, mode="wrap"), np.take(v, i8, mode="clip"), np.take(v, idx, out=w), np.take(v, mask)
    np.take_along_axis(m, i8 % 4, 1), np.take_along_axis(fo, idx[None], 0), np.take_along_axis(fo, idx, None)
    np.compress(mask[0], m, 1), fo.compress([0, 1, 1]), np.extract(mask, fo), np.delete(v, n), np.insert(v, n, h)
    np.insert(fo, neg, 7, 1), np.insert(i8, 12, h), np.delete(fo, neg, 1), np.delete(fo, 3)
    np.choose(idx % 3, [w, h, m]), np.choose(i8, [f4, 1.0], mode="clip"), np.choose(n, [1, 2, h])
    (i8 % 2).choose([fo, fo])
    np.select([fo > 2, fo < 0], [fo, -fo], h), np.select([mask], [i1], big), np.select([h > 0, h > 1], [1, 2.5])
    np.where(mask, fo, 0), np.where(i8, f4, h), np.where(mask), np.where(h, 1, 2), np.where(mask[0], i1, n)
    np.where(fo > 0, fo, w)
    """
)

test_searching = table(
    """
    np.nonzero(i8), fo.nonzero(), np.flatnonzero(fo > 0), np.argwhere(mask), np.argwhere(v > 0), np.argwhere(h)
    np.nonzero(flat), np.count_nonzero(i8), np.count_nonzero(odd, 0), np.count_nonzero(mask, axis=1, keepdims=True)
    np.unravel_index(m.argmax(), m.shape)
    np.searchsorted(rising, fo), rising.searchsorted(odd, "right"), np.searchsorted(rising, h)
    np.searchsorted(rising, i8), np.searchsorted(none, v), np.searchsorted([1, 3], h)
    np.searchsorted(rising[::-1], v, sorter=[4, 3, 2, 1, 0]), np.searchsorted(rising[::2], [n, 0])
    np.digitize(fo, rising), np.digitize(m, rising, True), np.digitize(m, rising[::-1]), np.digitize(h, [0, 1])
    np.digitize(m, rising[::-1], True)
    np.interp(fo, rising, v[:5]), np.interp(odd, rising, v[:5], -9, h), np.interp(h, [0, 1], [n, 7])
    np.interp(odd, one, one), np.interp(m, rising, [1, np.inf, np.inf, np.inf, 2])
    """
)

test_errors = table(
    """
    m[3]
    m[0, -5]
    m[0, 0, 0]
    m[h]
    m[idx + 1]
    m[idx, [0, 1]]
    m[mask[0]]
    v[:: n - 2]
    v[w]
    v[idx * 3] = 1
    m[0] = v
    m[mask] = w
    ro[0] = 1
    i1[0] = big
    i8[0, 0] = np.nan * h
    v[0] = w
    np.take(v, big)
    np.take(none, idx, mode="wrap")
    np.put(v, [0, big, 1], h)
    np.copyto(i8, m)
    np.copyto(i1, big)
    np.putmask(m, mask[0], 1)
    np.place(m, mask[0], 1)
    np.place(m, mask, none)
    np.place(i8, i8 > 2, v)
    np.place(i8, i8 > 99, np.nan * h)
    np.place(i1, i1 > 0, big)
    np.place(ro, ro > 0, 1)
    np.choose(idx, [w, w, w])
    np.delete(v, big)
    np.nonzero(d0)
    np.digitize(m, v)
    np.interp(m, rising, v)
    np.unravel_index(big, m.shape)
    """,
    raises=True,
)


@pytest.mark.parametrize("line", ["np.where(mask[0], i1, big)", "np.where(mask, -1, u1)"])
def test_where_wraps_an_int_or_raises_as_this_numpy_does(line):
    compare(line, True, Tolerance.EXACT)


def test_a_narrow_slice_that_may_be_cut_short_gets_no_vectors_along_it():
    def lagged(x, out, count):
        for k in range(count):
            out[k : len(x) + k, k : k + 1] = x

    jitted, x = jitcore.jit(lagged, strict=True), np.arange(50.0)[:, None]
    for count in 4, 7:  # the second passes the last column
        found, expected = np.zeros((60, 5)), np.zeros((60, 5))
        jitted(x, found, count)
        lagged(x, expected, count)
        np.testing.assert_array_equal(found, expected)
    assert "vectorize j" not in jitted.explain(x, found, 4).schedule
