"""The steady-state time of every kernel and program, each beside NumPy."""

import functools
import timeit

import pytest

import jitcore
from bench.harness.suites import CASES
from tests.support.compare import Tolerance, assert_same_call


@pytest.mark.parametrize("contestant", ["numpy", "jitcore"])
@pytest.mark.parametrize("identifier", CASES)
def test_speed(identifier, contestant, fastest_call, record):
    case = CASES[identifier]
    fn = jitcore.jit(case.fn, strict=True) if contestant == "jitcore" else case.fn
    assert_same_call(fn, case.fn, case.arguments, Tolerance.LOOSE, check_order=False)  # also the warm-up
    record(f"speed/{identifier}", **{contestant: fastest_call(identifier, fn, case.arguments)})


@pytest.mark.parametrize("name", ["gravity", "nearest_centroid", "softmax", "heat_steps"])
def test_speed_at_any_size(name, fastest_call, record):
    """Of the one program for all sizes, as in an archive."""
    case = CASES[f"kernels/{name}"]
    fn = jitcore.jit(case.fn, strict=True, size_optimizations=False)
    assert_same_call(fn, case.fn, case.arguments, Tolerance.LOOSE, check_order=False)
    plain = min(timeit.timeit(functools.partial(case.fn, *case.arguments()), number=1) for _ in range(3))
    record(f"speed/any_size/{name}", jitcore=fastest_call(name, fn, case.arguments), numpy=plain)
