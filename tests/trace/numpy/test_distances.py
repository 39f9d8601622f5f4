"""SciPy's `cdist`, `pdist` and `norm`."""

import numpy as np
import pytest

from tests.support.compare import Tolerance, assert_matches, assert_same_call
from tests.support.forced import assert_forced_matches
from tests.support.interpreted import interpreted

distance = pytest.importorskip("scipy.spatial.distance")
linalg = pytest.importorskip("scipy.linalg")

POINTS = np.random.default_rng(0).normal(size=(21, 3))
SPECIAL = np.array([[0.0, np.inf, 1], [np.nan, 1, 2], [-0.0, np.inf, 1e200], [1, 2, 3], [1, 2, 3]])


def same(fn, *args):
    assert_same_call(interpreted(fn), fn, lambda: args, Tolerance.TIGHT)


@pytest.mark.parametrize("metric", ["cityblock", "euclidean", "sqeuclidean"])
@pytest.mark.parametrize(
    "points",
    [
        SPECIAL,
        np.asfortranarray(POINTS[:4], "f4"),
        np.uint8([[200, 3], [1, 255]]),
        POINTS[:1],
        POINTS[:0],
        POINTS[:3, :0],
    ],
)
def test_distances(metric, points):
    same(lambda x: (distance.cdist(x, x[::-2], metric), distance.pdist(x, metric=metric)), points)


def test_points_of_unlike_lengths():
    same(lambda x: distance.cdist(x, x[:, 1:]), POINTS)


def test_distances_fuse_with_their_users():
    compiled = assert_matches(lambda x, y: distance.cdist(x, y).argmin(axis=1), POINTS, POINTS[:4] * 2)
    report = compiled.explain(POINTS, POINTS[:4] * 2)
    assert (len(report.kernels), len(report.library_calls)) == (1, 0)


def test_pairs_on_threads_and_in_lanes():
    assert_forced_matches(lambda x: distance.pdist(x), POINTS)


def test_the_number_of_points_may_change():
    calls = [lambda n=n: (POINTS[:n],) for n in (21, 20, 19, 2)]
    assert_matches(lambda x: (distance.pdist(x), distance.cdist(x, x), distance.cdist(x, POINTS)), *calls)


@pytest.mark.parametrize("options", [{"metric": "cosine"}, {"w": np.arange(3.0)}])
def test_other_distances_are_scipys(options):
    assert_matches(lambda x: distance.cdist(x, x, **options), POINTS, exact=True)


def test_a_metric_in_python_is_inlined():
    def widest_gap(u, v):
        return np.abs(u - v).max()

    same(lambda x: distance.cdist(x, x[:2], widest_gap), POINTS[:4])


@pytest.mark.parametrize("scale", [1, 0, 1e200, 1e-200, 5e-320, np.inf, np.nan])
@pytest.mark.parametrize("check_finite", [True, False])
def test_the_length_of_a_vector_is_scaled(scale, check_finite):
    same(lambda x: linalg.norm(x, check_finite=check_finite), np.array([3.0, -4.0]) * scale)


@pytest.mark.parametrize("x", [POINTS[:4], POINTS[:4].astype("f4"), np.arange(6).reshape(2, 3)])
def test_other_norms_are_numpys(x):
    same(lambda x: (linalg.norm(x), linalg.norm(x, 1, axis=0), linalg.norm(x[0], keepdims=True)), x)


def test_the_norm_of_an_empty_vector_is_numpys_type():
    assert_matches(lambda x: linalg.norm(x), np.zeros(0))


def test_a_norm_in_a_loop_needs_no_python():
    def path_length(x):
        return sum(linalg.norm(x[i + 1] - x[i]) for i in range(len(x) - 1))

    assert not assert_matches(path_length, POINTS, loose=True).explain(POINTS).library_calls
