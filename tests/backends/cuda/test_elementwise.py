"""Every ufunc and cast on a real GPU, on the edge values and to the accuracy that the CPU is held to."""

import numpy as np
import pytest

import jitcore
from tests.backends.llvm.elementwise.harness import assert_all, edge_values, identical, random_bits
from tests.backends.llvm.elementwise.names import DTYPES, NAMES, signatures
from tests.backends.llvm.elementwise.test_against_numpy import agrees, inputs_for

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]


@pytest.mark.parametrize("name", NAMES)
def test_ufunc(name):
    ufunc, cases = getattr(np, name), [tuple(inputs_for(name, inputs)) for inputs, _ in signatures(name)]

    def apply_all(cases):
        """Widening shows whether a narrow integer has really wrapped."""
        results = [ufunc(*args) for args in cases]
        return [x.astype(np.int64) if x.dtype.kind == "i" else x for x in results]

    found = jitcore.jit(apply_all, device="cuda", strict=True)(cases)
    for args, actual, expected in zip(cases, found, apply_all(cases), strict=True):
        assert_all(agrees(name, args, actual, expected), args[0].dtype, *args, actual, expected)


@pytest.mark.parametrize("source", DTYPES)
def test_casts_are_those_of_the_cpu(source):
    def cast_to_all(x):
        return [x.astype(target) for target in DTYPES]

    x = np.concatenate([edge_values(source), random_bits(np.random.default_rng(0), source, 2000)])
    found = (jitcore.jit(cast_to_all, device=device, strict=True)(x) for device in ("cuda", "cpu"))
    for actual, expected in zip(*found, strict=True):
        assert_all(identical(actual, expected), actual.dtype, x, actual, expected)
