"""A row-wise function on a Dask array: one compiled task for each chunk. It runs the same under a `Client`."""

import dask.array as da
import numpy as np

import jitcore


@jitcore.jit(strict=True)
def standardize(x):
    return (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)


if __name__ == "__main__":
    x = da.random.default_rng(0).random((20_000, 64), chunks=(5000, 64))
    result = standardize(x)
    np.testing.assert_allclose(result.compute(), standardize.__wrapped__(x.compute()), atol=1e-12)
    print(result)
