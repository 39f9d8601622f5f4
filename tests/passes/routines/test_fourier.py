import numpy as np
import pytest
import scipy.fft

import jitcore
from jitcore.passes.options import Options
from jitcore.passes.routines import fourier
from jitcore.passes.routines.lower_routines import lower_routines
from tests.passes.routines.checking import assert_gpu_form_matches, no_library
from tests.support.compare import Tolerance, assert_same_call
from tests.support.interpreted import interpreted
from tests.support.python_calls import calls_of
from tests.trace.numpy.tables import program


def signal(*shape, dtype=complex):
    parts = np.random.default_rng(shape).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


LINES = """
    np.fft.fft(z, 7, 0, "ortho"), np.fft.ifft(t, axis=1), scipy.fft.fft(fo.T, 5, norm="forward")
    np.fft.rfft(last, 6, 0), np.fft.rfft(i8.T, 2), np.fft.irfft(z.T, 4), np.fft.irfft(z, 12, 0, "forward")
    np.fft.rfft2(m[:, :, None] * w, axes=(0, 1)), np.fft.irfft2(z[:, :, None] * w, (2, 6), (1, 0))
    np.fft.ifft(np.tile(v, 4)), np.fft.rfft(v, 32), np.fft.irfft(z.ravel(), 40)
"""


@pytest.mark.parametrize("line", LINES.strip().splitlines())
def test_both_targets_forms_match(line):
    function, build = program(line.strip())
    function.__globals__["scipy"] = scipy
    with no_library():
        lowered = interpreted(function, [lambda traced: lower_routines(traced, Options())])
        assert_same_call(lowered, function, build, Tolerance.TIGHT)
    assert_gpu_form_matches(function, *build(), tolerance=Tolerance.TIGHT)


def test_a_gpu_takes_any_length(monkeypatch):
    def awkward(x):
        return np.fft.ifft(x, axis=0), np.fft.rfft(x.real.T, 9), np.fft.irfft(x[:, 0], 11), np.fft.rfft(x[0].real, 1)

    assert_gpu_form_matches(awkward, signal(11, 1), tolerance=Tolerance.TIGHT)
    monkeypatch.setattr(fourier, "_PLANE_BYTES", 80)  # so that no block holds a row
    assert_gpu_form_matches(lambda x: (np.fft.fft(x), np.fft.fft(x[:12])), signal(64), tolerance=Tolerance.TIGHT)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="the reference needs an extended long double")
@pytest.mark.parametrize(("shape", "dtype"), [((2**14 * 3,), "c16"), ((11, 420), "c8")])
def test_the_error_is_about_numpys(shape, dtype):
    x = signal(*shape, dtype=dtype)
    compiled, exact = jitcore.jit(lambda x: np.fft.fft(x), strict=True), np.fft.fft(x.astype(np.clongdouble))
    assert np.linalg.norm(compiled(x) - exact) < 1.5 * np.linalg.norm(scipy.fft.fft(x) - exact)
    assert compiled.explain(x).library_calls == []


def test_other_short_transforms_go_to_numpys_inner_loops():
    def awkward(x, k):
        forward = np.fft.fft(x, axis=1), np.fft.rfft(k, 9), np.fft.rfftn(x.real.T, norm="ortho"), np.fft.fft(x[0, 0])
        return forward, np.fft.ifft(k[::-1], 13, 0), scipy.fft.irfft2(x[1].astype("F"), (3, 7), norm="forward")

    args = signal(2, 11, 3), np.arange(22).reshape(11, 2)
    for size_optimizations in (True, False):
        compiled = jitcore.jit(awkward, strict=True, size_optimizations=size_optimizations)
        assert_same_call(compiled, awkward, lambda: args, Tolerance.LOOSE)
        assert set(calls_of(compiled, *args)) <= {"build", "make_tuple", "__call__"}
    lowered = interpreted(awkward, [lambda traced: lower_routines(traced, Options())])
    assert_same_call(lowered, awkward, lambda: args, Tolerance.LOOSE)


def test_a_long_one_is_left_to_numpy():
    assert jitcore.jit(lambda x: np.fft.fft(x), strict=True).explain(signal(257)).library_calls == ["fft"]
