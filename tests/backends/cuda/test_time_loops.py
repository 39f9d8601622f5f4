"""Loops that run on the device: short ones on the simulated driver, and long ones in many blocks on a GPU."""

import functools
import os
import signal
import threading
import traceback

import numpy as np
import pytest

import jitcore
from tests.backends.cuda import time_loops
from tests.backends.cuda.time_loops import LOOPS, attributes, gathers, in_place, state, until_still, vector
from tests.support.compare import assert_matches

each_loop = pytest.mark.parametrize("fn", LOOPS, ids=lambda fn: fn.__name__)


def check(fn, *calls, **options):
    assert_matches(fn, *calls, device="cuda", cache=False, **options)


@each_loop
def test_a_loop_runs_in_rounds(fn, short_rounds):
    check(fn, lambda: (vector(12), 9), lambda: (vector(12), 0))
    assert "persistent" in short_rounds.log


def test_a_loop_of_unknown_size_chooses_at_run_time(short_rounds, monkeypatch):
    monkeypatch.setattr("jitcore.passes.gpu.persistence._work._SMALL", 20_000.0)
    compiled = jitcore.jit(time_loops.swapped, device="cuda", size_optimizations=False, strict=True, cache=False)
    for length, persists in ((12, True), (1500, False)):
        short_rounds.log.clear()
        np.testing.assert_array_equal(compiled(vector(length), 3), time_loops.swapped(vector(length), 3))
        assert ("persistent" in short_rounds.log) == persists
    assert compiled.compilations == 1


def test_attributes_are_set_also_before_an_error(short_rounds):
    check(attributes, lambda: (vector(12), 7, state(1)), lambda: (vector(12), 7, state(2)))
    assert "persistent" in short_rounds.log


def test_a_failed_check_stops_the_loop(short_rounds):
    check(gathers, lambda: (vector(12), 9, np.arange(12) // 2))
    assert "persistent" in short_rounds.log


def test_explain_says_where_a_loop_runs():
    def explain(fn, length):
        return str(jitcore.jit(fn, device="cuda").explain(np.empty(length), 100))

    assert "runs on the GPU in one launch, with 3 barriers" in explain(in_place, 5000)
    assert "the host launches it in each iteration: the kernels take longer" in explain(in_place, 10**7)


def test_a_profile_has_the_loop_as_one_kernel(short_rounds):
    compiled = jitcore.jit(time_loops.leapfrog, device="cuda", strict=True, cache=False)
    with jitcore.profile() as profile:
        compiled(vector(12), 9)
    assert [row.calls for row in profile.kernels] == [1]


@each_loop
@pytest.mark.filterwarnings("ignore:a library call runs on the host")  # as a list of arrays is returned
@pytest.mark.parametrize("sized", [True, False], ids=["sized", "unsized"])
def test_long_loops(fn, sized, gpu):
    calls = [lambda size=size: (vector(size[0]), size[1]) for size in ((20_011, 2500), (20_011, 3), (150_000, 30))]
    check(fn, *calls, size_optimizations=sized)


@pytest.mark.parametrize("stride", [1, 20])
def test_attributes_in_a_long_loop(stride, gpu):
    check(attributes, lambda: (vector(20_000), 2500, state(stride)))


def test_an_error_in_a_long_loop_has_the_users_line_and_the_first_bad_index(gpu):
    compiled, index = jitcore.jit(gathers, device="cuda", strict=True), np.arange(90_000) // 2
    index[[50_000, 80_000]] = 89_000, 89_000
    for _ in range(3):
        check(gathers, lambda: (vector(90_000), 1100, index.copy()))
        with pytest.raises(IndexError, match="index 90000 is out of bounds") as caught:
            compiled(vector(90_000), 1100, index.copy())
        assert traceback.extract_tb(caught.value.__traceback__)[-1].line == "u[:] = u[index]"
    check(in_place, lambda: (vector(90_000), 50))


def every_layout(a, steps):
    for _ in range(steps):
        e = np.exp(a - a.max(axis=1, keepdims=True))
        a = e / e.sum(axis=1, keepdims=True) + a.T
        a = a - a.mean(axis=0) + a.cumsum(axis=1) / 1e4
        a /= np.abs(a).max() + (a.argmax() >= 0)
    return a


@pytest.mark.parametrize("side", [40, 333])
def test_kernels_of_every_layout_share_a_launch(side, gpu):
    compiled, a = jitcore.jit(every_layout, device="cuda", strict=True), vector((side, side))
    assert "in one launch" in str(compiled.explain(a, 12))
    np.testing.assert_allclose(compiled(a, 12), every_layout(a, 12), atol=1e-9)
    assert len({compiled(a, 700).tobytes() for _ in range(4)}) == 1


def groups_of_two_sizes(a, b, steps):
    for _ in range(steps):
        a /= a.sum(axis=1, keepdims=True)
        b /= b.sum(axis=1, keepdims=True)
        a += 1


def test_independent_kernels_with_barriers_of_their_own(gpu):
    check(groups_of_two_sizes, lambda: (vector((7, 60)), vector((9, 250)), 500), loose=True)


def forever(u):
    while u.max() > 0:
        u[1:] = (u[1:] + u[:-1]) / 2


@pytest.mark.parametrize("call", [forever, functools.partial(in_place, steps=10**12)], ids=["while", "for"])
def test_ctrl_c_stops_a_loop(call, gpu):
    compiled = jitcore.jit(call, device="cuda", strict=True)
    compiled.explain(vector(9000))
    threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        compiled(vector(9000))
    check(until_still, lambda: (vector(9000), 20))
