"""The steady-state time of every kernel and program, each beside NumPy."""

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
