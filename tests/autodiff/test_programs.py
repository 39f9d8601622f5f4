"""Branches, loops and writes to local arrays."""

import pytest

import jitcore
from tests.autodiff import generated
from tests.autodiff.differences import check_gradient, check_second_derivative, compiled, symbolic
from tests.autodiff.programs import PROGRAMS
from tests.support.interpreted import interpreted

RAGGED = ["shrinking", "list_of_numbers"]  # their tapes hold arrays of changing shape


@pytest.mark.parametrize("run", [compiled, symbolic])
@pytest.mark.parametrize("name", PROGRAMS)
def test_gradient(name, run):
    fn, args = PROGRAMS[name]
    check_gradient(fn, *args, run=run)


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name not in RAGGED])
def test_second_derivative(name):
    fn, args = PROGRAMS[name]
    check_second_derivative(fn, *args, run=interpreted)


@pytest.mark.parametrize("name", RAGGED)
def test_second_derivative_is_refused(name):
    fn, args = PROGRAMS[name]
    first = jitcore.grad(fn)
    with pytest.raises(jitcore.CompileError, match="change shape in a loop"):
        jitcore.grad(lambda *args: first(*args).sum())(*args)


def test_generated_programs():
    assert sum(generated.check(seed, interpreted) for seed in range(1, 9)) >= 4
