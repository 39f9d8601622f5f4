"""Sorts, transforms, factorisations and special functions are pure ops, whose shapes are known while tracing."""

import contextlib
import warnings

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.special

import jitcore
from jitcore.ir import ops
from jitcore.ir.types import ArrayType
from jitcore.passes.cpu.pipeline import CPU_PIPELINE
from jitcore.passes.options import Options
from jitcore.passes.routines.lower_routines import lower_routines
from jitcore.runtime import pieces
from jitcore.runtime.calling.sites import Apply, Payload
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace
from tests.support.compare import Tolerance, assert_matches, assert_same_call
from tests.support.forced import thread_count
from tests.support.interpreted import interpreted
from tests.trace.numpy.tables import ARGUMENTS, program

SIMPLIFY = [lambda f, step=step: step(f, Options()) for step in CPU_PIPELINE[: CPU_PIPELINE.index(lower_routines)]]
POSITIVE = "p = sq @ sq.T + np.eye(3); "

KNOWN_SHAPES = f"""
    np.sort(m), np.sort(fo, 0, "stable"), np.sort(t, None), np.argsort(last, axis=1, stable=True), flat.argsort()
    np.lexsort((v, -v)), np.isin(i8, idx, invert=True), np.unique(i8, return_inverse=True)[1].size
    np.fft.fft(m), np.fft.ifft(z, 7, 0, "ortho"), np.fft.rfft(v, n=3), np.fft.irfft(z), np.fft.irfft(z, 5, axis=0)
    np.fft.fft2(t), np.fft.rfft2(f4), np.fft.irfft2(z, s=(2, 7)), np.fft.rfftn(t, axes=(2, 0)), np.fft.irfftn(z)
    scipy.fft.rfft(m, 6), scipy.fft.ifftn(z, (2, 2), (1, 0)), scipy.fft.irfft2(z), scipy.fft.fft(i8, axis=0)
    np.fft.fft(none, 4), np.fft.rfft(flat), np.fft.fft(v, n)
    np.linalg.inv(sq), np.linalg.solve(sq, v3), np.linalg.solve(sq, m), np.linalg.solve(sq, t)
    {POSITIVE} np.linalg.cholesky(p, upper=True), np.linalg.eigh(p), np.linalg.eigvalsh(sq, "U")
    np.linalg.slogdet(t[..., :3]), np.linalg.det(t[..., 1:]), np.linalg.pinv(t)
    np.linalg.svd(t), np.linalg.svd(m.T, False), np.linalg.svd(m, compute_uv=False)
    np.linalg.qr(t), np.linalg.qr(m.T, "complete"), np.linalg.qr(m.T, "r")
    {POSITIVE} scipy.linalg.cho_solve(scipy.linalg.cho_factor(p), v3), scipy.linalg.solve_triangular(p, m, lower=True)
    scipy.special.jv(v3[:, None], w), scipy.special.sici(m), np.frexp(m)
"""
CORNERS = """
    np.fft.fft(none); 1
    np.fft.rfft(v, n - 2); 1
    np.fft.irfft(one); 1
    np.fft.fft2(flat); 1
    scipy.fft.irfft(one); 1
    scipy.fft.irfft2(m[:, :1])
    scipy.fft.fftn(flat); 1
    scipy.fft.fft2(m, (neg, 2))
    np.linalg.inv(sq * 0); 1
    np.linalg.cholesky(sq); 1
    scipy.linalg.solve_triangular(sq, odd); 1
    scipy.linalg.solve(m[:1, :1], w)
    np.ldexp(v, w.astype(int)[:n]); 1
    np.unique(i8, True, True, True)
"""


def with_scipy(line):
    function, build = program(line.strip())
    function.__globals__["scipy"] = scipy
    return function, build


def routines_in(function):
    return [op for op in function.body.walk() if isinstance(op.kind, ops.Call)]


@pytest.mark.parametrize("line", KNOWN_SHAPES.strip().splitlines())
def test_shapes_are_known_and_right(line):
    function, build = with_scipy(line)
    calls = routines_in(trace(function, build(), {}, SizeHistory(True)).function)
    assert calls and all(isinstance(op.kind, ops.Routine) for op in calls)
    for op in calls:
        shapes = [x.array.shape for x in op.results if isinstance(x.type, ArrayType)][op.attrs["name"] == "unique" :]
        assert not any(n in op.results for shape in shapes for n in shape), op.attrs
    assert_same_call(interpreted(function), function, build, Tolerance.TIGHT)


@pytest.mark.parametrize("line", CORNERS.strip().splitlines())
def test_errors_and_corners_are_the_librarys_even_where_the_result_is_unused(line):
    function, build = with_scipy(line)
    with warnings.catch_warnings(action="ignore"):
        assert_same_call(interpreted(function, SIMPLIFY), function, build, Tolerance.TIGHT)


def runs(function, *args):
    """The name of each call that is left after simplifying, and whether it is in a loop."""
    traced = trace(function, args, {}, SizeHistory(True)).function
    for step in SIMPLIFY:
        traced = step(traced)
    repeated = {inner for op in traced.body.walk() if op.kind.is_loop for inner in op.walk()}
    return [op.attrs["name"] + "*" * (op in repeated) for op in routines_in(traced)]


X = np.array([3.0, -1.0, 2.0, 0.5])


def test_equal_calls_run_once_and_unused_ones_not_at_all():
    def repeated(x, h):
        np.argsort(x), np.fft.rfft(x), scipy.special.jv(h, x)
        return np.sort(x * 2)[0] + np.sort(x * 2)[1] + np.unique(x).sum() * np.unique(x).size

    assert runs(repeated, X, 0.5) == ["sort", "unique"]
    assert_matches(repeated, X, 0.5)


def test_calls_that_differ_stay_apart():
    def several(m, h, s):
        first = np.sort(m, axis=0)[0, 0] + np.sort(m, axis=1)[0, 0]
        m[0, 0] = -9
        narrow = m.astype("f4")
        weak, strong = scipy.special.jv(h, narrow), scipy.special.jv(np.float64(h), narrow)
        return first + np.sort(m, axis=0)[0, 0], weak * 1, strong * 1, np.sort(s), np.sort(s)

    args = X.reshape(2, 2), 0.5, X
    assert runs(several, args[0].copy(), *args[1:]) == ["sort"] * 2 + ["jv"] * 2 + ["sort"] * 3
    assert_matches(several, *args)


def invariant(x, steps):
    total = np.zeros_like(x)
    for i in range(steps):
        total = total + i * np.sort(x * 2) + np.sort(total) + np.linalg.inv(x.reshape(2, 2))[0, 0]
    return total


@pytest.mark.parametrize("steps", [0, 1, 30])
@pytest.mark.parametrize("x", [X, X * 0], ids=["regular", "singular"])
def test_a_loop_calls_what_does_not_change_once_and_only_if_it_runs(x, steps):
    assert_same_call(interpreted(invariant, SIMPLIFY), invariant, lambda: (x.copy(), steps))


def test_only_what_changes_stays_in_the_loop():
    assert runs(invariant, X, 30).count("sort*") == 1


def invariant_while(x, steps):
    total = np.zeros_like(x)
    while (steps := steps - 1) >= 0:
        total = total + steps * np.sort(x * 2) + np.linalg.inv(x.reshape(2, 2))[0, 0]
        if total[0] < -50:
            break
    else:
        total += 1
    while True:
        total = total + np.argsort(x)
        if total[0] > 3:
            return total


@pytest.mark.parametrize("steps", [0, 1, 3, 30])
@pytest.mark.parametrize("x", [X, X * 0 + [2, 1, 2, 1]], ids=["regular", "singular"])
def test_so_does_a_while_loop(x, steps):
    assert_same_call(interpreted(invariant_while, SIMPLIFY), invariant_while, lambda: (x.copy(), steps))
    assert {"sort*", "argsort*"}.isdisjoint(runs(invariant_while, x, steps))


def test_a_call_whose_error_is_caught_is_made():
    def inverts(m):
        with contextlib.suppress(np.linalg.LinAlgError):
            np.linalg.inv(m)
            return True
        return False

    assert_matches(inverts, np.zeros((2, 2)))


def test_a_mode_that_raises_keeps_an_unused_call():
    def unused(x):
        np.ldexp(x, 5000)

    with np.errstate(over="raise"):
        assert runs(unused, X) == ["ldexp"]


SHARED = """
    np.fft.rfft(wide), scipy.fft.ifftn(tall, axes=[0])
    scipy.special.jv(wide[0], wide[:9, :1]), scipy.special.sici(tall), scipy.special.yn(n, abs(long))
"""


@pytest.mark.parametrize("line", SHARED.strip().splitlines())
def test_threads_share_a_large_call(line, monkeypatch):
    (function, build), started, start = with_scipy(line), [], pieces._start
    monkeypatch.setattr(pieces, "PIECE_TIME", 20_000)
    monkeypatch.setattr(pieces, "_start", lambda *args: started.append(args) or start(*args))
    monkeypatch.setitem(ARGUMENTS, "long", lambda: np.arange(9000.0))
    with thread_count(3):
        assert_same_call(jitcore.jit(function, strict=True), function, build, Tolerance.EXACT)
    assert len(started) >= 2


def test_an_error_in_one_piece_is_raised():
    def fails(x):
        return 1 / int(x[0]) * x

    with thread_count(3), pytest.raises(ZeroDivisionError):
        pieces.in_pieces(Apply(fails, [Payload(0)]), 0, 1, pieces.PIECE_TIME, np.arange(-5, 9))
