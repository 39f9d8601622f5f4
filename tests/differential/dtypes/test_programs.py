"""A quick, repeatable sample. `python -m tests.differential dtypes` runs more and shrinks failures."""

import pytest

from tests.differential.dtypes.generate import from_seed
from tests.differential.executors import one_of_each
from tests.differential.oracle import assert_agrees


@pytest.mark.parametrize("seed", range(4))
def test_seeded_program_matches_numpy(seed):
    assert_agrees(from_seed(seed), one_of_each)
