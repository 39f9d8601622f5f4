"""Checks the numbers of a contestant that does not promise NumPy's types or its accuracy."""

import numpy as np

from tests.support.cloning import walk
from tests.support.compare import Tolerance

SLACK = 50  # peers sum float32 naively and use fast approximations


def assert_same_numbers(got: object, want: object) -> None:
    """Assert that two nested values hold numbers of the same shapes and nearly the same values."""
    found = dict(walk(got, "value"))
    for path, expected in walk(want, "value"):
        if not isinstance(expected, np.ndarray | np.number | int | float):
            continue
        actual, expected = np.asarray(found[path]), np.asarray(expected)
        assert actual.shape == expected.shape, f"{path} has shape {actual.shape}, NumPy gives {expected.shape}"
        if expected.dtype.kind in "fc":
            relative = SLACK * Tolerance.LOOSE.of(expected.dtype)
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(actual, expected, rtol=relative, atol=relative * largest, err_msg=path)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=path)
