"""The Numba rewrites, validated and then timed in the same groups as NumPy and jitcore."""

import pytest

from bench.harness.suites import CASES
from bench.harness.validation import assert_same_numbers

EXPERTS = pytest.importorskip("bench.cases.numba_loops", reason="needs Numba").EXPERTS


@pytest.mark.parametrize("identifier", EXPERTS)
def test_expert(identifier, fastest_call):
    case, rewritten = CASES[identifier], EXPERTS[identifier]
    args, reference_args = case.arguments(), case.arguments()
    assert_same_numbers((rewritten(*args), args), (case.fn(*reference_args), reference_args))
    fastest_call(identifier, rewritten, case.arguments)
