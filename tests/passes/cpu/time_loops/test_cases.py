"""The usual ways to write a time loop all get the treatment that they should, and NumPy's bits."""

import functools

import pytest

from bench.cases import time_loops
from tests.support.compare import Tolerance, assert_same_call
from tests.support.forced import forced, thread_count


@pytest.mark.parametrize("case", time_loops.PROGRAMS, ids=lambda case: case.name)
def test_a_time_loop_is_tiled_unless_it_tests_the_whole_grid(case):
    compiled, build = forced(case.fn), functools.partial(case.arguments, 0.01)
    with thread_count(3):
        assert_same_call(compiled, case.fn, build, Tolerance.EXACT)
    unit = "statements" if case.fn is time_loops.jacobi_with_a_tolerance else "steps"
    assert f"through several {unit}" in str(compiled.explain(*build()))
