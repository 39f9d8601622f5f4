"""Fused draws give NumPy's numbers on the GPU too."""

import numpy as np

from examples.dropout import dropout
from jitcore.trace.numpy.random import fused_uniform
from tests.support.compare import assert_matches


def check_dropout(shape):
    args = np.ones(shape, np.float32), 0.25, np.random.default_rng(7)
    f = assert_matches(dropout.__wrapped__, *args, exact=True, device="cuda")
    report = f.explain(*args)
    assert (len(report.kernels), report.library_calls) == (1, ["advance"])


def test_dropout(device, monkeypatch):
    monkeypatch.setattr(fused_uniform, "_FEWEST", 200)
    monkeypatch.setattr(fused_uniform, "_BLOCK", 256)
    check_dropout((3, 70))


def test_dropout_over_several_sections(gpu):
    check_dropout((3001, 1000))
