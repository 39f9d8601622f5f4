"""`as_cfunc`, called from ctypes and SciPy."""

import ctypes
import gc
import math
import sys

import numpy as np
import pytest
from scipy import LowLevelCallable, integrate, ndimage

import jitcore


@pytest.mark.parametrize(
    ("signature", "args", "want"),
    [
        ("double (double x, int n)", (1.5, -2), 3.5),
        ("float32(f4, int8)", (1.5, -2), 3.5),
        ("int16_t (unsigned int, long long)", (1, 3), -2),
        ("uint64(uint8, boolean)", (255, True), 254),
        ("bool (void *data, size_t)", (8, 8), False),
    ],
)
def test_numbers(signature, args, want):
    assert jitcore.jit(lambda a, b: a - b, strict=True).as_cfunc(signature)(*args) == want


def test_scipy_integrates_it():
    f = jitcore.jit(lambda n, x: math.exp(-x[0] * x[1]), strict=True)
    area, _ = integrate.quad(LowLevelCallable(f.as_cfunc("double (int n, const double x[n])")), 0, np.inf, args=(4,))
    assert area == pytest.approx(0.25)


def test_scipy_filters_with_it():
    @jitcore.jit(strict=True)
    def spread(window, n, out, data):
        out[0] = window.max() - window.min()
        return 1

    pointer = spread.as_cfunc("int (double window[n], intptr_t n, double out[1], void *)")
    image = np.random.default_rng(0).random((9, 9))
    want = ndimage.generic_filter(image, np.ptp, 3)
    # SciPy goes by the names of ctypes' types, and on Windows those are "long" and "longlong".
    spelled = "int (double *, intptr_t, double *, void *)" if sys.platform == "win32" else None
    np.testing.assert_array_equal(ndimage.generic_filter(image, LowLevelCallable(pointer, signature=spelled), 3), want)


def test_the_address_lasts_as_long_as_the_function_and_sees_changes():
    scale = 2.0
    f = jitcore.jit(lambda: scale, strict=True)
    call = ctypes.CFUNCTYPE(ctypes.c_double)(ctypes.cast(f.as_cfunc("double (void)"), ctypes.c_void_p).value)
    gc.collect()
    assert call() == 2
    scale = 3.0
    assert call() == 3


def test_an_error_is_reported_and_gives_nan(monkeypatch):
    reported = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: reported.append(report.exc_type))
    call = jitcore.jit(lambda n, x: x[2], strict=True).as_cfunc("double (int n, double x[n])")
    values = (ctypes.c_double * 3)(1, 2, 3)
    assert call(3, values) == 3
    assert all(math.isnan(call(*args)) for args in [(2, values), (-1, values), (3, None)])
    assert reported == [IndexError, ValueError, IndexError]


@pytest.mark.parametrize(
    ("signature", "error", "message"),
    [
        ("double", ValueError, "cannot read"),
        ("double (double *x)", ValueError, "needs a length"),
        ("double (double x[n])", ValueError, "not an integer parameter"),
        ("complex128(float64)", ValueError, "not 'complex128'"),
        ("double (text)", ValueError, "not 'text'"),
        ("double (double, double)", TypeError, "2 arguments"),
        (3, TypeError, "is a string"),
    ],
)
def test_bad_signatures(signature, error, message):
    with pytest.raises(error, match=message):
        jitcore.jit(lambda x: x).as_cfunc(signature)
