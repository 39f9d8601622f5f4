"""Derivatives and batches of arrays on the GPU, against the CPU's."""

import numpy as np

import jitcore
from tests.autodiff.differences import sample
from tests.support.interpreted import interpreted


def model(x):
    y = np.sin(np.outer(x, x))
    y[1:] *= y[:-1].max(axis=0)
    return np.linalg.solve(y + 8 * np.eye(len(x)), np.abs(np.fft.fft(np.sort(x))))


def transformed(x):
    hessians = jitcore.vmap(jitcore.hessian(lambda r: np.tanh(r @ x) ** 2))(np.outer(x, x) / 8)
    return jitcore.jvp(model, (x,), (x,))[1] + jitcore.vjp(model, x)[1](x)[0] + hessians


def test_as_on_the_cpu(device):
    x = sample(4)
    found = jitcore.jit(transformed, strict=True)(jitcore.to_device(x))
    np.testing.assert_allclose(np.asarray(found), interpreted(transformed)(x), rtol=1e-9)
