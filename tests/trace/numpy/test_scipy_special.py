"""The functions of `scipy.special` that are compiled."""

import numpy as np
import pytest
from scipy import special

import jitcore
from tests.support.compare import assert_matches
from tests.support.forced import assert_forced_matches

FUNCTIONS = [special.erf, special.erfc, special.expit, special.ndtr]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i8", "f2"])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_it_fuses_and_matches_scipy(function, dtype):
    x = np.linspace(-9, 9, 301).astype(dtype)
    if x.dtype.kind == "f":
        x[:7] = np.nan, np.inf, -np.inf, -0.0, 1000, -1000, 1e-30
    report = assert_forced_matches(lambda x: function(x) * 2, x).explain(x)
    assert (len(report.kernels), report.library_calls) == (1, [])


@pytest.mark.parametrize("function", FUNCTIONS)
def test_numbers_and_other_forms(function):
    def forms(x, h, n):
        return function(h), function(n), function(0.5), function(x[0]), function([h, n]), function(x, out=x)

    assert_matches(forms, np.linspace(-2, 2, 5, dtype="f4"), 0.3, 2)


def test_complex_numbers_are_left_to_scipy():
    z = np.array([1 + 2j, -0.5j])
    assert assert_matches(lambda z: special.erf(z), z, exact=True).explain(z).library_calls == ["erf"]


def test_gradient():
    x = np.linspace(-3, 3, 7)
    gradient = jitcore.grad(lambda x: (special.ndtr(x) + special.expit(x)).sum())(x)
    np.testing.assert_allclose(gradient, np.exp(-x * x / 2) / np.sqrt(2 * np.pi) + special.expit(x) * special.expit(-x))
