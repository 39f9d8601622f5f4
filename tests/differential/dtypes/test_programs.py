"""A quick, repeatable sample. `python -m tests.differential dtypes` runs more and shrinks failures."""

import pytest

from jitcore.trace.numpy.core import versions
from tests.differential.dtypes.generate import from_seed
from tests.differential.executors import one_of_each
from tests.differential.oracle import assert_agrees

ASSIGNS_NAT = pytest.mark.skipif(not versions.SCALAR_CASTS_KEEP_NAT, reason="this NumPy's answer is left to Python")


@pytest.mark.parametrize("seed", [pytest.param(0, marks=ASSIGNS_NAT), 1, 2, 3])
def test_seeded_program_matches_numpy(seed):
    assert_agrees(from_seed(seed), one_of_each)
