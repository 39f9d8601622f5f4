"""Tables of lines on dates and records, in the form of `tests.trace.numpy.tables`."""

import re
import warnings

import numpy as np
import pytest

import jitcore
from jitcore.ir import ops
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.numpy.core import versions
from jitcore.trace.tracer import Refused, trace
from tests.support.compare import Tolerance, assert_same_call, observe
from tests.trace.numpy.tables import program

PACKED = np.dtype([("id", "i4"), ("x", "f8"), ("ok", "?"), ("v", "f4", (2,)), ("when", "M8[s]"), ("z", "c8")])
ALIGNED = np.dtype(PACKED.descr, align=True)
NESTED = np.dtype([("tag", "u2"), ("name", "S3"), ("at", [("x", "f8"), ("y", "i2")]), ("w", "c16"), ("big", ">i4")])
PLAIN = np.dtype([("x", "f8"), ("y", "f8"), ("id", "i8")])
EXTREMES = [0, 1, -1, 7, -7, 86_399, -86_401, 2**40 + 3, -(2**41) - 5, 2**62 + 9, 2**63 - 1, 1 - 2**63, -(2**63)]


def records(dtype, *shape):
    """Every field has distinct values, in no order."""
    array, rng = np.zeros(shape, dtype), np.random.default_rng(0)

    def fill(view):
        for name in view.dtype.names or ():
            fill(view[name])
        if not view.dtype.names:
            values = rng.permutation(view.size).reshape(view.shape) - 2
            view[...] = values * {"c": 0.75 + 1j, "f": 0.75}.get(view.dtype.kind, 1)

    fill(array)
    return array


def _read_only(array):
    array.flags.writeable = False
    return array


ARGUMENTS = {
    "days": lambda: np.array(["2020-02-29", "1969-12-31", "NaT", "1900-03-01", "2020-02-29", "-0001-01-01"], "M8[D]"),
    "times": lambda: np.array([1_600_000_000, -1, 86_400, -86_401, 951_782_400, 5], "M8[s]"),
    "rising": lambda: np.array([-3, 4, 4, 11_017, 18_321, "NaT"], "M8[D]"),
    "months": lambda: np.array(["2000-02", "1969-12", "NaT", "1600-03", "2100-02", "-0400-01"], "M8[M]"),
    "hours": lambda: np.array([-7, 5, 0, "NaT", 49, -24], "m8[h]"),
    "gaps": lambda: np.array([90, -61, 3600, 1, 0, -7], "m8[s]"),
    "far": lambda: np.array(EXTREMES, "m8[s]"),
    "edges": lambda: np.array(EXTREMES, "M8[ns]"),
    "grid": lambda: np.array([[5, "NaT", -2], [3, 9, 9]], "m8[m]").T,
    "none": lambda: np.zeros(0, "m8[s]"),
    "frozen": lambda: _read_only(np.zeros(3, "M8[D]")),
    "day": lambda: np.datetime64("2001-09-09"),
    "instant": lambda: np.datetime64(-1500, "ms"),
    "span": lambda: np.timedelta64(-90, "m"),
    "nat": lambda: np.timedelta64("NaT", "s"),
    "p": lambda: records(PACKED, 6),
    "q": lambda: records(ALIGNED, 6),
    "r": lambda: records(PACKED, 6).view(np.recarray),
    "s": lambda: records(PLAIN, 6),
    "nest": lambda: records(NESTED, 6),
    "rnest": lambda: records(NESTED, 6).view(np.recarray),
    "table": lambda: records(ALIGNED, 3, 4).T,
    "apart": lambda: records(PACKED, 12)[::-2],
    "odd": lambda: records([("pad", "u1"), ("inner", PLAIN)], 6)["inner"],
    "row": lambda: records(PACKED, 3)[1],
    "locked": lambda: _read_only(records(PACKED, 3)),
    "ints": lambda: np.array([3, -2, 0, 1, 7, -1]),
    "floats": lambda: np.array([2.5, -0.5, 0.0, np.nan, np.inf, 1e300]),
    "idx": lambda: np.array([2, 0, -1, 2]),
    "n": lambda: 2,
    "h": lambda: 0.3,
}


def _table(text, check):
    """A line that is indented further continues the one before."""

    @pytest.mark.parametrize("line", re.sub(r"\n {8}", " ", text).strip().split("\n    "))
    def test(line):
        function, build = program(line, ARGUMENTS)
        with warnings.catch_warnings(action="ignore"):
            check(function, build, observe(function, build()).error)

    return test


def _assert_compiles(function, build):
    assert_same_call(jitcore.jit(function, strict=True, cache=False), function, build, Tolerance.EXACT)


def compiles(text):
    """A test that each line behaves as in NumPy, and leaves nothing to it but making arrays of records."""

    def check(function, build, error):
        traced = trace(function, build(), {}, SizeHistory(True)).function
        calls = {op.attrs["name"] for op in traced.body.walk() if isinstance(op.kind, ops.Call)}
        if versions.DATES_WRAP:  # later versions raise where a line overflows, and get the calls that they warn about
            assert error is None
            assert calls <= {"empty", "zeros"}
        _assert_compiles(function, build)

    return _table(text, check)


def with_calls(text):
    """The same for lines that call NumPy or Python."""

    def check(function, build, error):
        assert error is None
        _assert_compiles(function, build)

    return _table(text, check)


def raises(text):
    def check(function, build, error):
        assert error is not None
        _assert_compiles(function, build)

    return _table(text, check)


def refused(text):
    """A test that no line is compiled, as it would be if its dates or records were taken for integers."""

    def check(function, build, error):
        with pytest.raises(Refused):
            trace(function, build(), {}, SizeHistory(True))

    return _table(text, check)
