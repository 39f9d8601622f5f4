"""`lfilter` and `sosfilt` give SciPy's bits."""

import numpy as np
import pytest
from scipy import signal

import jitcore
from tests.passes.routines.checking import library_calls
from tests.support.compare import Tolerance, assert_same_call
from tests.support.interpreted import SiteHost, interpreted
from tests.trace.numpy.tables import ARGUMENTS, program

SECTIONS = signal.butter(4, 0.3, output="sos")
COMPILED = """
    signal.lfilter(v3, w, v), signal.lfilter([h], [1, h - 1], fo, 0), signal.lfilter(w, [2, 1], i8)
    signal.lfilter(1, w, odd), signal.sosfilt(sos, flat), signal.lfilter(w, w, flat)
    signal.lfilter(f4[0], f4[1], f4.T), signal.lfilter(v3, v3, last, 1, t[:, :2]), signal.lfilter(w, v3, one, zi=v3)
    signal.sosfilt(sos, v), signal.sosfilt(sos[0], fo, 0), signal.sosfilt(sos.astype("f4"), f4)
    signal.sosfilt(sos, m, 0, t[:, 1:]), signal.sosfilt(sos, i8, zi=t[..., :2]), signal.sosfilt(sos, odd)
"""
LEFT_TO_SCIPY = """
    signal.lfilter(v3, w * n - w[0] * 2, v)
    signal.lfilter(v3, w, v, zi=v[: n + 2])
    signal.lfilter(v3, v3, m, zi=row[:, :2]), signal.lfilter(v3, w, z)
    signal.lfilter(v3, 2, v), signal.lfilter(w, w, none)
    signal.sosfilt(sos * n, v)
    signal.sosfilt(sos, v, zi=sq)
    signal.sosfilt(sos, flat, 0)
"""


def check(line):
    function, build = program(line.strip(), ARGUMENTS | {"sos": SECTIONS.copy})
    function.__globals__["signal"] = signal
    assert_same_call(interpreted(function), function, build, Tolerance.EXACT)


@pytest.mark.parametrize("line", COMPILED.strip().splitlines())
def test_compiled(line, monkeypatch):
    monkeypatch.setattr(SiteHost, "call", lambda *args: pytest.fail("left to SciPy"))
    check(line)


@pytest.mark.parametrize("line", LEFT_TO_SCIPY.strip().splitlines())
def test_other_filters_and_bad_input_get_scipys_answer(line):
    check(line)


def test_rows_run_in_lanes():
    def smoothed(x, sos):
        return signal.sosfilt(sos, x * 2)

    compiled, x = jitcore.jit(smoothed, strict=True), np.random.default_rng(0).standard_normal((37, 50))
    assert library_calls(compiled, smoothed, x, SECTIONS) == []
    assert "vectorised" in str(compiled.explain(x, SECTIONS))
