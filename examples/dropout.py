"""Dropout as one kernel, with NumPy's own random numbers and no mask in memory."""

import numpy as np

import jitcore


@jitcore.jit(strict=True)
def dropout(x, p, rng):
    return x * (rng.random(x.shape) > p) / (1 - p)


if __name__ == "__main__":
    x = np.ones((256, 512), np.float32)
    ours, numpys = np.random.default_rng(0), np.random.default_rng(0)
    assert np.array_equal(dropout(x, 0.1, ours), dropout.__wrapped__(x, 0.1, numpys))
    assert ours.bit_generator.state == numpys.bit_generator.state
    print(dropout.explain(x, 0.1, ours))
