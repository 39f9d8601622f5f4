"""`cast` against `astype`."""

from __future__ import annotations

import functools
import platform

import numpy as np
import pytest

from jitcore.backends.llvm.elementwise import cast
from tests.backends.llvm.elementwise.harness import Loops, assert_all, edge_values, evaluate, identical, random_bits
from tests.backends.llvm.elementwise.names import DTYPES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("source", DTYPES)
def test_every_pair_of_dtypes(source: str) -> None:
    rng, loops = np.random.default_rng(0), Loops()
    limits = np.outer([1, -1], 2.0 ** np.array([7, 8, 15, 16, 31, 32, 63, 64])).ravel()
    near_limits = np.add.outer(limits, [-1, -0.5, 0, 0.5]).ravel()
    x = np.concatenate([edge_values(source), random_bits(rng, source, 2000), near_limits.astype(source)])
    runs = [
        (target, loops.add(functools.partial(cast, dtype=np.dtype(target)), source, target, lanes))
        for target in DTYPES
        for lanes in (1, 8)
    ]
    for target, run in runs:
        actual, expected = run(x), x.astype(target)
        good = identical(actual, expected)
        if source in "efdFD" and np.dtype(target).kind in "iu" and (target == "I" or platform.machine() != "x86_64"):
            # Out of range, NumPy's answer depends on the processor, and for uint32 on the length of the array.
            good |= ~((x.real > np.iinfo(target).min - 1.0) & (x.real < np.iinfo(target).max + 1.0))
        assert_all(good, target, x, actual, expected)


def test_float64_to_float16_rounds_once() -> None:
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = (halves + np.append(halves[1:], 65536)) / 2
    x = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf)])
    actual = evaluate(lambda value: cast(value, np.dtype("e")), x, output="e")
    assert_all(identical(actual, x.astype("e")), "float16", x, actual)
