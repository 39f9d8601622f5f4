"""Sums with a matrix product among their terms, in the forms that users write."""

import numpy as np
import pytest

import jitcore


def updated(x, y, z):
    p = x @ y
    p -= z
    return p


def accumulated(x, y, z):
    total = z * 2
    total += x @ y
    return total


FORMS = [lambda x, y, z: np.abs(z[0]) - 0.5 * (x @ y) + 1, updated, accumulated]


@pytest.mark.parametrize("fn", FORMS)
def test_is_one_library_call_with_numpys_result(fn):
    x, y, z = np.random.default_rng(0).integers(-9, 9, (3, 200, 200)).astype(float)  # so that every sum is exact
    compiled = jitcore.jit(fn, strict=True)
    np.testing.assert_array_equal(compiled(x, y, z), fn(x, y, z), strict=True)
    assert compiled.explain(x, y, z).library_calls == ["addmm"]
