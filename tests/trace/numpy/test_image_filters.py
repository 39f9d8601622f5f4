"""The filters of `scipy.ndimage` that are compiled."""

import numpy as np
import pytest

from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace
from tests.support.compare import Tolerance, assert_matches, assert_same_call
from tests.support.forced import assert_forced_matches
from tests.support.interpreted import interpreted
from tests.support.python_calls import calls_of

ndimage = pytest.importorskip("scipy.ndimage")

RNG = np.random.default_rng(0)
IMAGE = RNG.normal(size=(5, 4))
MODES = ["constant", "mirror", "nearest", "reflect", "wrap"]


def same(fn, *args, tolerance=Tolerance.TIGHT):
    assert_same_call(
        interpreted(fn), fn, lambda: [np.copy(x) if isinstance(x, np.ndarray) else x for x in args], tolerance
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("taps", "origin"), [(1, 0), (4, -2), (11, 1)])
def test_the_margins_of_each_mode(mode, taps, origin):
    def filters(x, w):
        options = {"mode": mode, "cval": 0.5, "origin": origin}
        return ndimage.correlate1d(x, w, 0, **options), ndimage.uniform_filter1d(x, taps, **options)

    same(filters, IMAGE[:3, :2], RNG.random(taps), tolerance=Tolerance.LOOSE)


@pytest.mark.parametrize("mode", MODES)
def test_weights_with_two_axes_give_scipys_bits(mode):
    def filters(x, w):
        return ndimage.correlate(x, w, mode=mode, origin=(0, -1)), ndimage.convolve(x, w, mode=mode, cval=2, origin=-1)

    same(filters, IMAGE[:3], np.array([[1.5, 0], [0.1, -3], [1e-17, 2]]), tolerance=Tolerance.EXACT)


@pytest.mark.parametrize("weights", [[0.1, 0.7, 0.1], [0.1, 0.3, 0, -0.3, -0.1], [1e-20, 1, 3e-20]])
def test_symmetric_weights_give_scipys_bits(weights):
    same(lambda x, w: ndimage.correlate1d(x, w), IMAGE.astype("f4"), np.array(weights), tolerance=Tolerance.EXACT)


@pytest.mark.parametrize("structure", [None, [[1, 0, 2], [0, 0, 1]], [[0]]])
@pytest.mark.parametrize("border", [0, 1])
def test_erosion_and_dilation(structure, border):
    def both(x):
        return [f(x, structure, border_value=border) for f in (ndimage.binary_erosion, ndimage.binary_dilation)]

    same(both, np.maximum(IMAGE + 0.5, 0).T)
    same(both, IMAGE > 0.8)


@pytest.mark.parametrize(
    ("mode", "boundary"), [("full", "symm"), ("same", "fill"), ("same", "wrap"), ("valid", "fill")]
)
def test_convolution_of_two_dimensional_signals(mode, boundary):
    signal = pytest.importorskip("scipy.signal")

    def both(x, w):
        return [f(x, w, mode, boundary, 2) for f in (signal.convolve2d, signal.correlate2d)]

    weights = RNG.random((2, 3))
    same(both, IMAGE[:3], weights, tolerance=Tolerance.LOOSE)
    assert not any(
        "name" in op.attrs for op in trace(both, (IMAGE, weights), {}, SizeHistory(True)).function.body.walk()
    )


def test_a_nan_spoils_the_rest_of_a_running_mean():
    same(lambda x: ndimage.uniform_filter1d(x, 2), np.array([1, np.nan, 3, 4, 5]), tolerance=Tolerance.EXACT)


@pytest.mark.parametrize(("shape", "taps", "origin"), [((0, 3), 3, 0), ((3, 0), 3, 0), ((2, 2), 0, 0), ((2, 2), 3, 2)])
def test_empty_arrays_and_bad_arguments(shape, taps, origin):
    same(lambda x, w, k: ndimage.correlate1d(x, w, origin=k), np.ones(shape), np.ones(taps), origin)
    same(lambda x, n, k: ndimage.uniform_filter1d(x, n, origin=k), np.ones(shape), taps, origin)


def test_the_filters_that_scipy_builds_on_them_fuse():
    def edges(x, sigma):
        smooth = ndimage.gaussian_filter(x, sigma)
        return 10 + ndimage.sobel(smooth, 0) - ndimage.uniform_filter(x, 3, output=x)

    x = RNG.random((19, 37))
    assert assert_forced_matches(edges, x, 1.5).explain(x, 1.5).library_calls == []


def test_a_sigma_that_is_computed():
    def scales(x, sigmas):
        return [ndimage.gaussian_filter(x, (sigma, 0.4)) for sigma in sigmas]

    same(scales, IMAGE + 9, np.array([0, 0.5]))
    body = trace(scales, (IMAGE, np.ones(99)), {}, SizeHistory(True)).function.body
    assert "correlate1d" not in [op.attrs.get("name") for op in body.walk()]


def test_integers_are_left_to_scipy():
    x = RNG.integers(0, 255, (9, 9), np.uint8)
    assert assert_matches(lambda x: ndimage.gaussian_filter(x, 1.0), x).explain(x).library_calls


def test_a_private_routine_is_never_tried_out():
    """On stand-ins that do not fit each other, the one behind this filter would crash."""
    same(lambda x, w: ndimage.convolve(x, w, mode="grid-wrap"), IMAGE, np.ones((3, 3)))


@pytest.mark.parametrize("mode", MODES)
def test_the_filters_that_pick_one_element(mode):
    def filters(x, k):
        middle = ndimage.median_filter(x, (2, 3), mode=mode, cval=0.25)
        return middle, ndimage.maximum_filter(x, 4, mode=mode), ndimage.minimum_filter(k, size=(3, 1), mode=mode)

    same(filters, IMAGE.astype("f4").T, (IMAGE * 50).astype("i1"), tolerance=Tolerance.EXACT)


def test_scipy_picks_where_there_is_a_nan_or_the_box_is_too_large():
    def median(x):
        return ndimage.median_filter(x, 3)

    compiled = assert_matches(median, IMAGE, exact=True)
    assert calls_of(compiled, IMAGE) == []
    assert_same_call(compiled, median, lambda: [np.where(IMAGE > 0.5, np.nan, IMAGE)], Tolerance.EXACT)
    same(median, IMAGE[:2])
