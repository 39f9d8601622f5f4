"""NumPy's functions that take a Python function or an iterator, and iterators that are used in parts."""

import itertools
import math

import numpy as np

from tests.trace.python.checking import K, M, X, matches, refused


@np.vectorize
def shrink(value, threshold):
    return 0.0 if abs(value) < threshold else value - math.copysign(threshold, value)


RECTIFY = np.vectorize(lambda v: v if v > 0 else 0)
RECTIFY_SINGLE = np.vectorize(lambda v: v if v > 0 else 0, otypes=[np.float32])


@matches((M,))
def test_vectorize_broadcasts(m):
    return shrink(m, m[0]), shrink(0.2, 0.1), RECTIFY_SINGLE(m), RECTIFY_SINGLE(m[:0])


@matches((X * 9,), (X * -9,), (X[:0],))
def test_vectorize_takes_its_dtype_from_the_first_result(x):
    return RECTIFY(x)


@matches((K.astype(np.int8),))
def test_vectorize_passes_python_numbers(k):
    return np.vectorize(lambda v: v * 100, otypes="l")(k)


@refused("arrays in C order", M.T)
def test_vectorize_does_not_change_the_order_of_its_calls(m):
    return shrink(m, 0.5)


@matches((M.reshape(4, 5, 5),), (M.reshape(4, 5, 5)[:0],))
def test_apply_along_axis(t):
    outer = np.apply_along_axis(lambda row, k: np.outer(row, row[:k]), 1, t, 2)
    return outer, np.apply_along_axis(np.argmax, axis=-1, arr=t), np.apply_along_axis(np.sum, 0, t[0, 0])


@matches((M, K))
def test_piecewise(m, k):
    return np.piecewise(m, [m < -1, m > 1], [-1, lambda v: v - v.min(), np.sin]), np.piecewise(k, [k > 3], [2.5, 1])


@matches((K, 5), (K, -1), (K[:0], -1), (K, 99))
def test_fromiter(k, count):
    return np.fromiter((v * 1.5 for v in k), np.int16, count)


@matches((X,), (X[:3],), (X[:0],))
def test_next_takes_items_from_the_front(x):
    items, products = iter(x), []
    while (first := next(items, None)) is not None:
        products.append(first * next(items, 2.0))
    numbered = enumerate(x)
    return products, next(numbered), [position for position, _ in numbered]


@matches((X, 3), (X, 0))
def test_islice_with_a_start_and_a_step(x, step):
    return list(itertools.islice(x, 1, None, 2)), list(itertools.islice((v for v in x if v > 0), 2, 9, step))


@matches((M[:4, :4],))
def test_permutations(d):
    return min(sum(d[tour[i], tour[i + 1]] for i in range(3)) for tour in itertools.permutations(range(4)))
