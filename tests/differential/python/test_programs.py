"""A quick, repeatable sample of programs. `python -m tests.differential python` runs more and shrinks failures."""

import functools

import pytest

from tests.differential.aliases import generate as aliases
from tests.differential.executors import PYTHON_SAMPLES, python_sample
from tests.differential.flow import generate as flow
from tests.differential.oracle import assert_agrees
from tests.differential.python import generate as python

every_way = functools.partial(python_sample, PYTHON_SAMPLES, 10)


@pytest.mark.parametrize("seed", range(40))
def test_program_of_objects_matches_cpython(seed):
    assert_agrees(python.from_seed(seed), every_way)


@pytest.mark.parametrize("seed", range(4, 44))
def test_program_of_control_flow_matches_cpython(seed):
    assert_agrees(flow.from_seed(seed), every_way)


@pytest.mark.parametrize("seed", range(61, 69))
def test_program_of_shared_objects_matches_cpython(seed):
    assert_agrees(aliases.from_seed(seed), functools.partial(python_sample, ["as-is"], 1000))
