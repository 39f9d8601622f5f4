"""Dates and records in loops, across calls, in archives and on the GPU."""

import itertools
import types

import numpy as np
import pytest

import jitcore
from jitcore.trace.numpy.core import versions
from tests.support.compare import Tolerance, assert_matches, assert_same_call
from tests.support.forced import assert_forced_matches
from tests.trace.dtypes.lines import ALIGNED, ARGUMENTS, PACKED, PLAIN, records

LAYOUTS = pytest.mark.parametrize("dtype", [PACKED, ALIGNED], ids=["packed", "aligned"])


def times(count, unit="s"):
    made = (np.arange(count) ** 2 * 700 - 10**6).astype(f"M8[{unit}]")
    made[count // 2 :: 50] = np.datetime64("NaT")
    return made


def longest_gap(t):
    best, since = np.timedelta64(0, "D"), None  # the loop changes the unit of one, and the class of the other
    for before, now in itertools.pairwise(t):
        if now - before > best:
            best, since = now - before, before
    return best, since


def into_month(t):
    elapsed = t - t.astype("M8[M]")
    return np.where(np.isnat(t), np.timedelta64(0, "h"), elapsed), elapsed / np.timedelta64(1, "D"), t[:3].max()


def advance(p, dt):
    for i in range(len(p)):
        if p[i]["ok"]:
            p[i]["x"] += dt * p[i]["v"][1]
            p[i]["when"] = np.datetime64("2020-02-29T12")
    p["id"] += p["ok"]
    p["z"] = dt


def smooth(p):
    nearest = p[0]
    for i in range(1, len(p)):
        p["x"][i] = 0.5 * p["x"][i - 1] + p["id"][i]
        if abs(p[i]["x"]) < abs(nearest["x"]):
            nearest = p[i]
    nearest["ok"] = False
    return nearest


def selected(p):
    out = np.zeros(len(p), p.dtype)
    out["x"] = p["x"] * 2
    out[0] = p[-1]
    return out, p[p["id"] > 3]


def test_a_loop_carries_dates():
    assert_matches(
        longest_gap, *(lambda n=n, unit=unit: (times(n, unit),) for n, unit in [(40, "s"), (1, "s"), (41, "W")])
    )


def test_each_day_of_four_centuries_is_in_its_month():
    days = np.arange("1799-12-01", "2200-03-01", dtype="M8[D]")
    assert_matches(lambda t: (t.astype("M8[M]"), t.astype("M8[M]").astype("M8[D]"), t.astype("M8[Y]")), days)


def test_dates_in_vectors_and_threads():
    assert_forced_matches(into_month, times(131), tolerance=Tolerance.EXACT)


def test_overflow_raises_under_a_numpy_that_does(monkeypatch):
    monkeypatch.setattr(versions, "DATES_WRAP", False)
    doubled = assert_matches(lambda x: x + x, ARGUMENTS["hours"]())
    with pytest.raises(OverflowError, match="more than 64 bits"):
        doubled(np.full(6, 2**62 + 1, "m8[h]"))


def test_the_present_time_is_not_a_constant():
    report = jitcore.jit(lambda: np.datetime64("now"), strict=True).explain()
    assert len(report.library_calls) == 1


@LAYOUTS
def test_records_in_vectors_and_threads(dtype):
    compiled = assert_forced_matches(advance, records(dtype, 67), 0.5, tolerance=Tolerance.EXACT)
    assert "runs in order" not in str(compiled.explain(records(dtype, 67), 0.5))


@LAYOUTS
def test_a_loop_carries_a_row(dtype):
    assert_matches(smooth, lambda: (records(dtype, 40),), lambda: (records(dtype, 50)[::-2],), exact=True)


def test_one_program_serves_all_lengths():
    compiled = assert_matches(selected, *(lambda n=n: (records(PACKED, n),) for n in (40, 50, 60)), exact=True)
    assert len(compiled.explain(records(PACKED, 70)).recompilations) <= 1


def test_a_field_that_is_passed_beside_its_records():
    def shift(p, x):
        p["y"][1:] = x[:-1]
        return x[2]

    def overlapping():
        p = records(PLAIN, 30)
        return p, p["y"]

    assert_matches(shift, lambda: (records(PLAIN, 30), np.ones(90)[::3]), overlapping)


def test_renamed_fields_are_noticed():
    dtype = np.dtype([("x", "f8"), ("y", "f8")])
    p, read = np.array([(1, 2)], dtype), jitcore.jit(lambda p: p["x"][0], strict=True)
    make = jitcore.jit(lambda: np.zeros(1, dtype)["x"], strict=True)
    assert (read(p), make()) == (1, 0)
    dtype.names = "y", "z"
    for call in (lambda: read(p), make):
        with pytest.raises(ValueError, match="no field of name x"):
            call()


def test_new_arrays_own_their_memory_and_stay_one_object():
    def make(box, t):
        box.p, box.t = np.zeros(2, PACKED), t + 1
        box.x = box.p["x"]
        box.x[1] = 5
        return box.p, box.t, box.x

    box = types.SimpleNamespace()
    p, t, x = jitcore.jit(make, strict=True)(box, times(4))
    assert (p is box.p, t is box.t, x is box.x, x.base is p) == (True,) * 4
    assert (p.flags.owndata, t.flags.owndata, p["x"].tolist()) == (True, True, [0, 5])


def test_a_gradient_reads_records_and_refuses_to_pass_through_them():
    p = records(PACKED, 4)
    assert jitcore.grad(lambda w, p: (w * p["x"]).sum())(2.0, p) == p["x"].sum()

    def stored(w, p):
        p["x"] *= w
        return p["x"].sum()

    with pytest.raises(jitcore.CompileError, match="differentiated"):
        jitcore.grad(stored)(2.0, p)


@pytest.mark.parametrize("chunked", [times(9), records(PACKED, 9)], ids=["dates", "records"])
def test_dask_arrays_of_them_are_left_to_dask(chunked):
    array = pytest.importorskip("dask.array").from_array(chunked, 4)
    with pytest.warns(jitcore.FallbackWarning, match="dates or records"):
        result = jitcore.jit(lambda x: x.copy())(array)
    assert result.dtype == chunked.dtype
    assert result.compute(scheduler="sync").tobytes() == chunked.tobytes()


def test_an_archive_holds_dates(tmp_path):
    jitcore.save(jitcore.jit(into_month), tmp_path / "f.zip", times(30))
    loaded = jitcore.load(tmp_path / "f.zip")
    assert_same_call(loaded, into_month, lambda: (times(50),))
    with pytest.raises(TypeError, match=r"datetime64\[s\]"):
        loaded(times(50, "ms"))


def test_an_archive_refuses_records(tmp_path):
    with pytest.raises(jitcore.CompileError, match="dtype"):
        jitcore.save(smooth, tmp_path / "f.zip", records(PACKED, 30))
