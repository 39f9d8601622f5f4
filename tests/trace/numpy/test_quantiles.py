"""Medians and quantiles, by a sorting network and by sorting."""

import itertools
import warnings

import numpy as np
import pytest

from tests.support.compare import Tolerance, assert_matches, assert_same_call
from tests.support.forced import assert_forced_matches
from tests.support.interpreted import interpreted
from tests.trace.numpy.tables import program, table

test_few_numbers_need_no_library_call = table(
    """
    np.median(v), np.median(v3), np.median(one), np.median(m), np.median(fo, 0), np.median(t, 1), np.median(gaps, -1)
    np.median(odd, 0), np.median(odd, 1), np.median(odd[:1, 2:]), np.median(odd[0, 3:]), np.median([h, n, 1])
    np.median(i1, 1), np.median(u1), np.median(f4, 0), np.median(m, 1, keepdims=True), np.median(t, keepdims=True)
    np.percentile(v, 30), np.percentile(m, n, 1), np.percentile(i1, 75, 0), np.percentile(odd, 50, 0)
    np.quantile(v, h), np.quantile(v, 1.0), np.quantile(one, 0.0), np.quantile(t, h, 2, keepdims=True)
    np.percentile(m, [0, 25, 100]), np.quantile(v, np.array([h, 0.5])), np.quantile(odd[2, 2:], 0.5)
    np.median(t, (2, 0)), np.quantile(i1, h, 1, method="lower"), np.percentile(odd, [30, 50], 0, method="higher")
    np.quantile(v, [0.1, 0.3, h + 0.2], method="nearest"), np.percentile(i8, [0, 40], 1, method="midpoint")
    np.quantile(odd, [0, h], 0, method="hazen"), np.percentile(m, [1, 50, 99], 1, method="weibull", keepdims=True)
    np.quantile(v, [0, 0.5, h + 0.1, 1], method="inverted_cdf"), np.quantile(i1, h, method="median_unbiased")
    """,
    symbolic=False,
)

test_errors = table(
    """
    np.percentile(v, big)
    np.quantile(v, h - 1)
    np.quantile(v, [0.5, np.nan])
    np.percentile(none, 50)
    np.median(v, 1)
    """,
    raises=True,
    symbolic=False,
)

SORTED = """
    np.median(long), np.median(wide, 0), np.median(tall, 1), np.median(keys), np.median(wide[1:], keepdims=True)
    np.median(none), np.median(flat, 0), np.median(flat, 1), np.median(odd, 0), np.median(v[v > h]), np.median(t, 0)
    np.percentile(long, [1, 50, 99.9]), np.quantile(wide, h, 1), np.percentile(keys, 100), np.quantile(odd, 1.0, 1)
    np.quantile(i1, h), np.percentile(v[v > big], 50)
    np.median(last, 1), np.median(t, (0, 1)), np.median(f2), np.median(z), np.median(mask), np.median(d0)
    np.quantile(f4, h), np.quantile(i8, 1), np.quantile(v, h, method="lower"), np.percentile(m, [10, 90], 0)
"""


@pytest.mark.parametrize("size_optimizations", [True, False])
@pytest.mark.parametrize("line", SORTED.strip().splitlines())
def test_other_forms_match(line, size_optimizations):
    with warnings.catch_warnings(action="ignore"):
        assert_matches(*program(line.strip()), exact=True, size_optimizations=size_optimizations)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 8, 9, 13, 16])
def test_the_network_sorts_all_zeros_and_ones(count):
    """A network that sorts these sorts anything."""
    rows = np.array(list(itertools.product([0.0, 1.0], repeat=count)))
    compiled = assert_matches(lambda x, q: np.quantile(x, q, axis=1), rows, 0.0, exact=True)
    for q in np.linspace(0, 1, count).tolist():
        np.testing.assert_array_equal(compiled(rows, q), np.quantile(rows, q, axis=1))


@pytest.mark.parametrize("count", [9, 25, 32, 33])
def test_a_median_filter(count):
    def smooth(x):
        return np.median(np.lib.stride_tricks.sliding_window_view(x, count), axis=1) * 2

    x = np.random.default_rng(count).standard_normal(301)
    x[[40, 200, 201]] = np.nan, np.inf, -np.inf
    assert_forced_matches(smooth, x)


def test_a_median_of_short_rows_fuses():
    def smooth(a):
        return np.median(a.reshape(-1, 5) * 2, axis=1) + 1

    a = np.random.default_rng(0).random(5000)
    report = assert_matches(smooth, a, exact=True).explain(a)
    assert (len(report.kernels), report.library_calls) == (1, [])


NAN_AWARE = """
    np.nanmedian(odd, 0), np.nanmedian(odd.astype("f4"), 1, keepdims=True), np.nanmedian(i8, 1), np.nanmedian(odd)
    np.nanpercentile(odd[:, :2], 30, 0), np.nanquantile(np.where(mask, np.nan, m), [h, 1], 1), np.nanmedian(t, 1)
    np.percentile(f4 / 7, 33, 1), np.quantile(f4 / 7, [h, 0.9]), np.nanquantile(f4 / 7, h, 0), np.nanmedian(t, (0, 2))
    np.percentile(m, [10, 90], 0), np.quantile(t, (0.5,), 1), np.percentile(m, np.array([n, 7]), 1)
    np.quantile(v, [0.25, h, 0.5], method="closest_observation")
    np.percentile(t.T, [[50]], 0, None, False, "averaged_inverted_cdf")
    np.quantile(f4 / 7, s4 / 2, 1), np.median(f2 / 7, 1), np.quantile(odd.astype("f4"), np.float64(h))
"""


@pytest.mark.parametrize("line", NAN_AWARE.strip().splitlines())
def test_rows_with_nans_and_several_levels(line):
    function, build = program(line.strip())
    with warnings.catch_warnings(action="ignore"):
        assert_same_call(interpreted(function), function, build, Tolerance.EXACT)


def test_a_row_of_nans_warns():
    function, build = program("np.nanmedian(odd, 0)")
    with pytest.warns(RuntimeWarning, match="All-NaN"):
        interpreted(function)(*build())


@pytest.mark.parametrize("numbers", ["none", "idx[:0]", "i8[:0], axis=0"])
def test_no_levels_of_no_numbers(numbers):
    function, build = program(f"np.quantile({numbers}, q=none)")
    assert_same_call(interpreted(function), function, build)
