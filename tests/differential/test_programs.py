"""A quick, repeatable sample of random programs. `python -m tests.differential` runs more and shrinks failures."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings

from tests.differential.generate import from_seed, programs
from tests.differential.oracle import find_failure, find_failure_quickly


@pytest.mark.parametrize("seed", range(30))
def test_seeded_program_matches_numpy(seed):
    program = from_seed(seed)
    failure = find_failure_quickly(program)
    assert failure is None, f"{failure.detail}\n{program.source()}"


@pytest.mark.parametrize("seed", [2, 3])
def test_program_matches_numpy_after_every_pass(seed):
    program = from_seed(seed)
    failure = find_failure(program)
    assert failure is None, f"{failure.detail}\n{program.source()}"


@given(programs())
@settings(
    max_examples=10,
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],  # every step of shrinking would be a compilation
    suppress_health_check=list(HealthCheck),
)
def test_hypothesis_program_matches_numpy(program):
    failure = find_failure_quickly(program)
    assert failure is None, f"{failure.detail}\n{program.source()}"
