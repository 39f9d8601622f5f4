"""Bad input raises NumPy's exception at the user's line. What cannot be compiled warns once, or raises."""

import traceback
import warnings

import numpy as np
import pytest

import jitcore
from tests.support.compare import assert_matches
from tests.support.forced import assert_forced_matches


def shape_mismatch(a, b):
    a += 1
    return a + b  # raises


def bad_axis(a, b):
    a += 1
    return a.sum(axis=2)  # raises


def scalar_index(a, b):
    for i in range(len(b)):
        a[i] = b[i] * 2  # raises


def gather(a, b):
    a += 1
    picked = a[b]  # raises
    a += 1
    return picked


def scatter(a, b):
    a[b] = -1  # raises


def read_only(a, b):
    a[0] = 9
    np.broadcast_to(b, (2, 70))[0] = 1  # raises


def in_a_helper(a, b):
    return shape_mismatch(a[1:], b)


def empty_maximum(a, b):
    b[:] = 0
    return a[:0].max()  # raises


@pytest.mark.parametrize(
    "fn", [shape_mismatch, bad_axis, scalar_index, gather, scatter, read_only, in_a_helper, empty_maximum]
)
def test_an_error_has_the_users_frames_and_leaves_the_arguments_as_numpy_does(fn):
    def build():
        return np.arange(50.0), np.arange(70)

    def frames(function):
        with pytest.raises((ValueError, IndexError)) as caught:
            function(*build())
        stack = traceback.extract_tb(caught.tb)
        return [(frame.name, frame.line) for frame in stack if frame.filename == __file__][1:]

    assert_forced_matches(fn, build)
    found = frames(assert_matches(fn, build))
    assert found == frames(fn) and found[-1][1].endswith("# raises")


def test_threads_report_the_error_that_comes_first():
    def two_errors(a, at, divisors):
        out = np.empty(len(a))
        for k in range(len(a)):
            out[k] = a[at[k]] + 7 // int(divisors[k])
        return out

    at, divisors = np.zeros(30_000, int), np.ones(30_000, int)
    divisors[9_990], at[10_000:] = 0, 10**6
    assert_forced_matches(two_errors, np.ones(30_000), at, divisors)


def uncompilable(a):
    a += 1
    return eval("2") * a


def test_a_fallback_warns_once_with_the_line_and_writes_once():
    compiled, a = jitcore.jit(uncompilable), np.zeros(3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [compiled(a)[0] for _ in range(3)] == [2, 4, 6]
    (warning,) = caught
    assert warning.category is jitcore.FallbackWarning
    assert (warning.filename, warning.lineno) == (__file__, uncompilable.__code__.co_firstlineno + 2)
    assert 'eval("2")' in str(warning.message) and "fix:" in str(warning.message)


def test_strict_raises_before_anything_is_written():
    a = np.zeros(3)
    with pytest.raises(jitcore.CompileError, match="eval"):
        jitcore.jit(uncompilable, strict=True)(a)
    assert not a.any()


def test_a_large_int_goes_to_python_which_repeats_no_write():
    def cube(a, n, writes):
        if writes:
            a += 1
        return n * n * n

    a = np.zeros(3)
    with pytest.warns(jitcore.FallbackWarning, match="64 bits"):
        assert jitcore.jit(cube)(a, 2**40, False) == 2**120
    with pytest.warns(jitcore.FallbackWarning, match="64 bits"):
        assert jitcore.jit(cube)(a, 2**40, True) == 2**120
    assert a.tolist() == [1, 1, 1]
    with pytest.raises(OverflowError):
        jitcore.jit(cube, strict=True)(a, 2**40, True)
