"""Every operation, in each of NumPy's loops for it, on edge values and random bits."""

from __future__ import annotations

import numpy as np
import pytest

from tests.backends.llvm.elementwise.harness import (
    Array,
    Loops,
    all_pairs,
    assert_all,
    edge_values,
    identical,
    operation,
    random_bits,
    ulp_errors,
)
from tests.backends.llvm.elementwise.names import APPROXIMATE, EXACT_IF_REAL, NAMES, signatures


def inputs_for(name: str, dtypes: str) -> list[Array]:
    arrays = all_pairs([edge_values(dtype) for dtype in dtypes])
    rng = np.random.default_rng(0)
    if dtypes[0] not in "FD" or name not in APPROXIMATE:
        arrays = [np.concatenate([array, random_bits(rng, array.dtype, 2000)]) for array in arrays]
    if name == "power" and arrays[1].dtype.kind == "i":
        return [array[arrays[1] >= 0] for array in arrays]
    if name == "power" and dtypes[0] in "FD":
        # An infinite or NaN operand of the general formula gives whatever the C library makes of it.
        base, exponent = arrays
        multiplied = (exponent.imag == 0) & np.isin(exponent.real, range(-3, 4))
        return [array[multiplied | (base == 0) | (np.isfinite(base) & np.isfinite(exponent))] for array in arrays]
    return arrays


def agrees(name: str, args: list[Array], actual: Array, expected: Array) -> Array:
    same = identical(actual, expected)
    if name in ("fmax", "fmin", "maximum", "minimum"):
        return np.asarray(same | (actual == expected))  # NumPy's choice between 0.0 and -0.0 depends on the host
    if name not in APPROXIMATE or args[0].dtype.kind not in ("c" if name in EXACT_IF_REAL else "fc"):
        return same
    eps = np.finfo(actual.dtype).eps
    if name == "power" and actual.dtype.kind == "c":
        return np.asarray(same | (abs(actual - expected) <= 32 * eps * abs(expected)))
    if name.startswith("logaddexp"):
        return np.asarray(same | (abs(actual - expected) <= 4 * eps * np.maximum(abs(expected), 1)))
    limit = 1 if actual.dtype == np.float16 else 6  # NumPy's own error adds to ours
    return np.asarray(
        np.maximum(ulp_errors(actual.real, expected.real), ulp_errors(actual.imag, expected.imag)) <= limit
    )


@pytest.mark.parametrize("name", NAMES)
def test_matches_numpy_at_any_lane_count(name: str) -> None:
    loops = Loops()
    cases = [
        (inputs, loops.add(operation(name), inputs, output, 1), loops.add(operation(name), inputs, output, 4))
        for inputs, output in signatures(name)
    ]
    for inputs, scalar, vector in cases:
        with np.errstate(all="ignore"):
            args = inputs_for(name, inputs)
            actual, expected = vector(*args), getattr(np, name)(*args)
            assert_all(agrees(name, args, actual, expected), inputs, *args, actual, expected)
        assert_all(identical(scalar(*args), actual), f"{inputs} in one lane", *args)
