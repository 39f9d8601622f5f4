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


def test_other_lengths_are_left_to_numpy():
    def awkward(x):
        return np.fft.fft(x), np.fft.rfft(x.real, 9), np.fft.fft(x[0, :8])

    x = signal(8, 11)
    assert jitcore.jit(awkward, strict=True).explain(x).library_calls == ["fft", "rfft", "fft"]
