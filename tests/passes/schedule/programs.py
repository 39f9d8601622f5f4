"""Functions with loops of many shapes, each with the shapes of its arguments."""

import numpy as np

PROGRAMS = {}


def program(*shapes):
    def register(fn):
        PROGRAMS[fn.__name__] = fn, lambda: tuple(_small_integers(k, shape) for k, shape in enumerate(shapes))
        return fn

    return register


def _small_integers(seed, shape):
    """As floats. Their sums are exact in any order, and they have many ties."""
    return np.random.default_rng(seed).integers(0, 9, shape).astype(float)


@program((23, 19), (19, 21), (23, 21))
def matmul(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j] / 7


@program((21, 37))
def downsample(x):
    light = np.exp(x / 8) + np.log1p(x)
    return light[:-2:2, 1:-1] + light[2::2, 1:-1] + light[1:-1:2, :-2] + light[1:-1:2, 2:]


@program((19, 35))
def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@program((50, 67), (67, 50))
def add_transposed(a, b):
    a += b.T
    return a[1:, 2:].argmax(), a[1:, 2:].sum()


@program((18, 22))
def wavefronts(a):
    for i in range(1, a.shape[0]):
        for j in range(1, a.shape[1]):
            a[i, j] = (a[i - 1, j] + a[i, j - 1]) / 3
    for i in range(1, a.shape[0]):
        for j in range(1, a.shape[1] - 1):
            a[i, j] = (a[i - 1, j + 1] + a[i, j - 1]) / 3


@program((17, 20))
def ordered_sums(a):
    rows, total = np.empty(len(a)), 0.0
    for i in range(len(a)):
        row = 0.0
        for j in range(a.shape[1]):
            row += a[i, j] / 7
        rows[i] = row
    for i in range(len(a)):
        for j in range(a.shape[1]):
            total += a[i, j] / 7
    return rows, total, np.cumsum(a / 7, axis=0)


@program((6, 18, 20))
def neighbours(a):
    return np.roll(a, 1, axis=2) - np.roll(a, -2, axis=1), a.ravel()[np.arange(a.size) // 4].sum()


@program((20, 18), (20, 18))
def raises_late(a, out):
    for i in range(len(a)):
        for j in range(a.shape[1]):
            out[i, j] += a[i, j + i // 15]
