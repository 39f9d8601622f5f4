"""A quick, repeatable sample of programs. `python -m tests.differential python` runs more and shrinks failures."""

import pytest

from tests.differential.executors import mostly_interpreted
from tests.differential.oracle import assert_agrees
from tests.differential.python.generate import from_seed


@pytest.mark.parametrize("seed", range(18, 33))
def test_seeded_program_matches_cpython(seed):
    assert_agrees(from_seed(seed), mostly_interpreted)
