"""A quick, repeatable sample of random programs. `python -m tests.differential` runs more and shrinks failures."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings

from tests.differential.arrays.generate import from_seed, programs
from tests.differential.executors import executors, one_of_each
from tests.differential.oracle import assert_agrees


@pytest.mark.parametrize("seed", range(16))
def test_seeded_program_matches_numpy(seed):
    assert_agrees(from_seed(seed), one_of_each)


@pytest.mark.parametrize("seed", [2])
def test_program_matches_numpy_after_every_pass(seed):
    assert_agrees(from_seed(seed), executors)


@given(programs())
@settings(
    max_examples=4,
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],  # every step of shrinking would be a compilation
    suppress_health_check=list(HealthCheck),
)
def test_hypothesis_program_matches_numpy(program):
    assert_agrees(program, one_of_each)
