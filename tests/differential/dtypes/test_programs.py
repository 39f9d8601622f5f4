"""A quick, repeatable sample. `python -m tests.differential dtypes` runs more and shrinks failures."""

import pytest

from jitcore.trace.numpy.core import versions
from tests.differential.dtypes.generate import from_seed
from tests.differential.executors import DEFAULT, one_of_each
from tests.differential.oracle import Verdict, assert_agrees, judge


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_seeded_program_matches_numpy(seed):
    assert_agrees(from_seed(seed), one_of_each)


def test_a_program_that_assigns_nat_of_another_unit():
    """NumPy 2.1 scales that as any other number, and overflows. Only Python can say to what."""
    program = from_seed(0)
    verdict = judge(
        program, lambda *args, **options: [x._replace(otherwise=DEFAULT) for x in one_of_each(*args, **options)]
    )
    refusal = "OverflowError: a NaT scalar changes its unit, which compiled code cannot follow"
    assert verdict == Verdict(None, None if versions.SCALAR_CASTS_KEEP_NAT else refusal)
