"""Arrays long enough for vector loops, their tails, split edges and threads."""

import numpy as np
import pytest

import jitcore
from tests.support.compare import assert_matches
from tests.support.forced import assert_forced_matches
from tests.trace.numpy.tables import table

test_exact = table(
    """
    np.roll(long, 1) + np.roll(long, neg), np.roll(long, big * 200), np.roll(wide, (1, -n), (0, 1)) - wide
    np.roll(tall, neg, 0) * 2
    np.pad(wide, n) + 1, np.pad(tall, (1, 20), "edge"), np.pad(long, big, "reflect"), np.pad(wide, 1, "wrap")[::2]
    np.diff(long, prepend=0), np.diff(wide, 2, 0), np.gradient(wide, h), np.gradient(tall, axis=1, edge_order=2)
    (long * h).cumsum(), wide.cumsum(0), wide.cumsum(1), (tall + 1).cumsum(1), np.maximum.accumulate(long) - long
    np.add.at(wide[0], keys, long * h); np.add.at(tall, keys[:500], 1.0); np.bincount(keys, long), np.bincount(keys)
    np.concatenate([wide * 2, wide + 1], 1), np.stack([tall, -tall], -1), np.tile(long, n), np.repeat(wide, 3, 1)
    np.repeat(long, keys % 3), np.take(wide, keys[:999], 1), np.nonzero(tall > 0), np.flatnonzero(keys == n)
    np.searchsorted(rising, long / 999) + 1, np.interp(long / 999, rising, v[:5])
    np.linspace(0, h, big) * np.arange(0, 90, h)
    np.tril(wide) + np.eye(301, 259), np.outer(wide[0], wide[1]), (tall * 2).reshape(-1) + 1
    wide[:300].reshape(100, 3, -1).max(1)
    (wide + 1j * h).imag * (wide * 1j).real, wide.view(np.int64) >> 52, np.round(long * h, 2)
    np.select([long > 9, long < 0], [1, long])
    """
)

test_sums = table(
    """
    np.convolve(long, v, "same"), np.correlate(w, long), np.convolve(long[:3000], wide[0, :40])
    np.correlate(wide[1], long[:3000], "same"), np.einsum("ij,kj->ik", wide, wide), np.einsum("ij,ji->i", wide, tall)
    np.linalg.norm(wide, axis=0), np.nanmean(np.sqrt(wide), 1), np.nanstd(np.sqrt(long)), np.polyval(abs(v), abs(long))
    """,
    exact=False,
)

test_sums_along_a_middle_axis = table(
    """
    x, a = wide[:300, :240].reshape(5, 60, 20, 12), wide[:17, :60]; np.einsum("oc,nchw->nohw", a, x)
    x, a = wide[:300, :240].reshape(5, 60, 20, 12), wide[:20, :9]; np.tensordot(x, a, (2, 0)), np.dot(a.T, x)
    x, a = wide[:300, :240].reshape(5, 60, 20, 12).T, wide[:3, :20]; np.einsum("whcn,oh->cown", x, a)
    """,
    exact=False,
    symbolic=False,
)

test_histograms = table(
    """
    np.histogram(long, n), np.histogram(wide, 7, (-9, 30.5)), np.histogram(np.round(long), 10, [0, 10])
    np.histogram(long, big, weights=np.round(long * h)), np.histogram(long[:0]), np.histogram(long * 0, 3, density=True)
    np.histogram(keys.astype(np.uint8), 16, (0, 256)), np.histogram(keys + 2**54, 3, (2**54 + 1, 2**54 + 99))
    y = (long / 7).astype("f4"); np.histogram(y, 999), np.histogram(y, 9, (0.1, 70), True), np.histogram(y[:0], 7)
    np.histogram(long, rising * 999, density=True), np.histogram(keys, np.array([1, 3, 3, 50, 50]))
    np.histogram2d(np.sqrt(abs(long)), long, [rising, n], [None, (0, 9)], weights=keys * 1.0)
    np.histogram(long, np.linspace(-9, 9000, big), weights=keys * 1.0)
    np.histogram(long, 9, weights=(keys % 4).astype("f4"))
    np.histogram2d(keys, keys[::-1].astype("f4"), (7, big), weights=keys)
    np.histogram2d(keys, keys % 9, n, density=True)
    """
)

test_static_histograms = table(
    """
    y = (long / 7).astype("f4"); np.histogram2d(y, y[::-1], 50), np.histogram2d(y, -y, np.linspace(-9, 999, 30))
    np.histogramdd(long[:99999].reshape(-1, 3), (3, rising, 4), [None, None, (0, 999)], True)
    """,
    symbolic=False,
)

test_weights_that_spoil_running_totals = table(
    """
    [np.histogram(v, rising * k - 1, weights=np.where(v == v.min(), np.inf, 1))[0] for k in (0.2, 1, 4)]
    """
)

test_interpolated_searches = table(
    """
    e = np.linspace(-0.7, 3001.1, 999); x = np.concatenate([long, e, np.nextafter(e, 0), odd[0]]); np.digitize(x, e)
    e = np.arange(big, dtype="f4") * s4; np.digitize(tall, e, True), np.digitize(tall, -e), np.digitize(tall, e * e)
    np.digitize(long, none), np.digitize(long, one), np.digitize(long, w * 0), np.digitize(long, rising * np.inf)
    """
)

test_bad_bins = table(
    """
    np.histogram(long, rising[::-1])
    np.histogram2d(long, long[1:])
    """,
    raises=True,
    symbolic=False,
)

test_assigning_a_shape = table(
    """
    a = wide + 1; b = a; c = a[::2]; a.shape = -1; a[3] = 0; (a, b, c, b.shape)
    """
)


def test_interpolating_rising_points_searches_a_window():
    rng = np.random.default_rng(0)
    knots = np.sort(np.round(rng.random(300) ** 3, 3))
    rising = np.sort(np.r_[rng.uniform(-0.2, 1.2, 4000), knots])
    with_nan = np.where(np.arange(4300) == 77, np.nan, rising)
    calls = [lambda x=x: (x, knots, np.arange(300.0)) for x in (rising, rising[::-1].copy(), with_nan, rising * 0)]
    assert_matches(lambda x, xp, fp: np.interp(x, xp, fp), *calls, exact=True)


def test_a_long_convolution_goes_in_blocks_unless_a_tap_is_infinite():
    def filtered(x, taps):
        return np.convolve(x, taps), np.correlate(x, taps, "valid")

    x = np.arange(400.0) % 7
    pairs = [(x, x[:150]), (x[:17], x[:333]), (x, x[9:]), (x + 1, np.append(x[:40], np.inf))]
    assert_matches(filtered, *(lambda pair=pair: pair for pair in pairs), exact=True, size_optimizations=False)


def resample(x, xp, fp):
    return np.interp(x, xp, fp) * 2


def samples(knots, points):
    """With repeated knots, points on knots and beyond both ends, and heights that make NaN of a line."""
    rng = np.random.default_rng(knots)
    xp, fp = np.sort(np.round(rng.random(knots), 3)), rng.choice([0.5, -3.0, 7.0, np.inf, np.nan], knots)
    return np.sort(np.r_[np.round(rng.uniform(-0.1, 1.1, points), 4), -np.inf, np.inf]), xp, fp


def test_interpolation_walks_or_searches_at_any_density():
    sizes = [(1, 100), (1, 300), (2, 255), (40, 127), (40, 126), (900, 700), (900, 30), (3, 0)]
    assert_matches(
        resample, *(lambda size=size: samples(*size) for size in sizes), exact=True, size_optimizations=False
    )


def test_interpolation_walks_in_both_directions():
    x, xp, fp = samples(120, 1198)
    clustered = np.sort(np.r_[xp[:60], 0.5 + np.arange(60) * 1e-6])  # more knots than a walk steps over
    wave = 0.5 + np.sin(np.arange(1200) / 150) * 0.52
    paths = [x[::-1].copy(), wave, np.where(np.arange(1200) % 97, wave, np.nan), 0.5 + np.arange(1200) % 2 * 1e-4]
    calls = [lambda x=x, z=z: (x.reshape(30, 40), z, fp) for x in paths for z in (xp, clustered)]
    assert_matches(resample, *calls, exact=True)


@pytest.mark.parametrize("axis", [0, 1])
def test_repeating_by_short_and_long_counts(axis):
    counts = np.array([0, 3, 8, 9, 0, 1, 40, 7, 0, 2, 1, 0])
    assert_forced_matches(lambda x, counts: np.repeat(x, counts, axis), np.arange(144.0).reshape(12, 12), counts)


def test_runs_are_walked_on_threads_and_in_lanes():
    assert_forced_matches(resample, *samples(500, 4200))


def test_a_batch_of_points_on_knots_beside_infinite_heights():
    x, xp, fp = samples(500, 4200)
    rows = np.stack([x, x[::-1], x / 2])
    np.testing.assert_array_equal(jitcore.vmap(resample, (0, None, None))(rows, xp, fp), resample(rows, xp, fp))
