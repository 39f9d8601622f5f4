"""Programs that reach the loop transformations which only large arrays get, at sizes that leave remainders."""

import numpy as np
import pytest

from jitcore.api.jitted import Jitted
from jitcore.passes.options import Options
from jitcore.settings import Settings
from tests.support.compare import Tolerance, assert_same_call

CASES = []


def case(*shapes):
    """Each entry lists the shapes of one call's arguments."""

    def register(fn):
        CASES.append(pytest.param(fn, shapes, id=fn.__name__))
        return fn

    return register


@case([(70, 67)], [(5, 9)], [(2, 2)])
def stencils_in_place(u):
    u[2:-2, 1:-1] += u[:-4, 1:-1] + u[4:, 2:] * u[3:-1, :-2]
    u[1:, :] -= u[:-1, :]
    u[:, 1:] += u[:, :-1]


@case([(65, 9, 7)], [(3, 4, 3)])
def stencils_through_views(u):
    flipped = u[::-1]
    flipped[1:] += flipped[:-1]
    u[::2][1:] += u[::2][:-1]


@case([(133, 4200), (4200,)], [(300, 70), (70,)], [(5, 0), (0,)])
def products_that_share_a_matrix(a, x):
    z = (a @ x) @ a
    a += 1
    return z, a.argmin(axis=0), a @ z


@case([(333, 270), (270, 333)], [(3, 5), (5, 3)])
def transposes(a, b):
    b += a.T
    return np.ascontiguousarray((a > 0.5).T)


@case([(2, 70, 3, 1000)])
def transposes_and_sums_of_a_batch(a):
    return a.transpose(0, 3, 2, 1).copy(), a.sum(axis=(0, 1, 2))


@case([(20, 30)], [(2, 3)], [(1, 0)])
def updates_of_temporaries(v):
    out = 4 * v
    out[1:] -= v[:-1]
    before = out + 1
    out[:, :-1] -= out[:, 1:]
    tail = out[1:]
    out += 1
    return out, before, tail


@case([(200,), (200,)], [(0,), (0,)])
def masks_that_change(a, b):
    mask = a > 0.5
    a[mask] = b[mask] * 2
    mask[mask] = a[mask] > 1
    b[mask] += a[mask][::-1]
    return b[~mask].max(initial=0), np.count_nonzero(mask), mask.all()


@case([(100,)], [(1,)])
def periodic_neighbours(a):
    n, out, count = len(a), np.zeros(len(a)), 0
    for i in range(n):
        out[i] = a[i - 1] + a[(i + 1) % n] - a[(i - 2) % n]
        if a[i] > 0.5:
            count += 2
    return out, count


@case([(64, 128)], [(33, 72)])
def rows_in_stages(a):
    e = np.exp(a - a.max(axis=1, keepdims=True))
    return a * 2 + 1, e / e.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("size_optimizations", [True, False])
@pytest.mark.parametrize(("fn", "calls"), CASES)
def test_matches_numpy_with_every_threshold_lowered(fn, calls, size_optimizations):
    settings = Settings(None, True, size_optimizations, False, Options(thread_threshold=1))
    compiled = Jitted(fn, settings)
    for shapes in calls:
        arguments = lambda: tuple(np.random.default_rng(k).random(s) for k, s in enumerate(shapes))  # noqa: B023, E731
        assert_same_call(compiled, fn, arguments, Tolerance.LOOSE)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_searches_order_nan_infinity_and_zeros_as_numpy_does(dtype):
    def both_sides(items, keys):
        return np.searchsorted(items, keys), np.searchsorted(items, keys, side="right")

    tiny = np.finfo(dtype).smallest_subnormal
    items = np.array([-np.inf, -1, 0.0, -0.0, 1, 1, np.inf, np.nan, np.nan], dtype)
    keys = np.array([np.nan, -np.inf, np.inf, 0.0, -0.0, 1, tiny, -tiny] * 5, dtype)
    assert_same_call(Jitted(both_sides, Settings(strict=True)), both_sides, lambda: (items, keys))


def test_a_sum_fuses_with_its_product_at_any_size():
    def addmm(z, x, y):
        return z + x @ y

    compiled = Jitted(addmm, Settings(strict=True, size_optimizations=False))
    for shapes in [
        ((5, 7), (5, 3), (3, 7)),
        ((5, 7), (1, 3), (3, 7)),
        ((4, 6), (4, 2), (2, 1)),
        ((1, 1), (4, 2), (2, 6)),
    ]:
        arguments = tuple(np.random.default_rng(k).random(shape) for k, shape in enumerate(shapes))
        assert_same_call(compiled, addmm, lambda: arguments)  # noqa: B023
    assert (compiled.compilations, compiled.explain(*arguments).library_calls) == (1, ["addmm"])


def test_the_remainder_by_a_subnormal_is_exact():
    def remainders(x, y):
        return x % y, np.fmod(x, y)

    x = np.random.default_rng(0).normal(size=(40, 1)) * 10.0 ** np.arange(-310, 290, 15)[:, None]
    y = np.arange(1, 20) * 5e-324
    assert_same_call(Jitted(remainders, Settings(strict=True)), remainders, lambda: (x, y), Tolerance.EXACT)


def test_a_signed_zero_narrows_to_float16_without_a_library():
    def narrow(x):
        return np.copysign(0.0, -x).astype(np.float16), np.float16(np.copysign(0.0, -x[0]))

    assert_same_call(Jitted(narrow, Settings(strict=True)), narrow, lambda: (np.arange(-2.0, 9),), Tolerance.EXACT)
