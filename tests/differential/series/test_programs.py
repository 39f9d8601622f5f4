"""A quick, repeatable sample. `python -m tests.differential series` runs more and shrinks failures."""

import functools

import pytest

from tests.differential.executors import python_sample
from tests.differential.oracle import assert_agrees
from tests.differential.series.generate import from_seed

pytest.importorskip("pandas", reason="pip install pandas")


@pytest.mark.parametrize("seed", range(8))
def test_seeded_program_matches_pandas(seed):
    assert_agrees(from_seed(seed), functools.partial(python_sample, ["as-is"], 8))
