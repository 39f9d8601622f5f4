"""Fused draws give NumPy's numbers on the GPU too."""

import numpy as np

from examples.dropout import dropout
from tests.support.compare import assert_matches


def check_dropout(shape):
    args = np.ones(shape, np.float32), 0.25, np.random.default_rng(7)
    f = assert_matches(dropout.__wrapped__, *args, exact=True, device="cuda")
    report = f.explain(*args)
    assert (len(report.kernels), report.library_calls) == (1, ["advance"])


def test_dropout(device):
    check_dropout((41, 100))


def test_dropout_over_several_sections(gpu):
    check_dropout((3001, 1000))
