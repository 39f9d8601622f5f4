"""Loops over the rows of a DataFrame, and assignments to its cells, compared with pandas."""

import math

import numpy as np
import pytest

import jitcore
from tests.support.compare import assert_matches
from tests.trace.interpreter.outcomes import table
from tests.trace.labelled.test_series import assert_left_to_pandas, assert_traces

pd = pytest.importorskip("pandas", minversion="3", reason="rows are compiled only under copy-on-write")

NUMBERS = pd.DataFrame({"x": [0.5, -1.0, np.nan, 4.0], "k": [3, 1, 4, 1], "an f4": np.float32([1, 2, 3, 4.5])})
TRADES = NUMBERS.assign(ok=[True, False, True, True], side=["buy", "sell", None, "buy"]).set_axis(list("pqrs"))
DATED = NUMBERS.fillna(2.0).assign(day=pd.date_range("2024-01-01", periods=4))


@table(
    lambda f: [(f.at[r.Index, "k"], r.x, r.k, r._3, r[2], len(r)) for r in f.itertuples()],
    lambda f: [r[0] * r[1] for r in f.itertuples(False, None)],
    lambda f: [(r["x"], r.k, r["an f4"]) for _, r in f.iterrows()],
    lambda f: [(f.iloc[i]["k"], f.iloc[i - 1].x, f.iloc[i, 1], f.iat[-i, 0]) for i in range(len(f))],
    lambda f: [f.at[i, "k"] + f["x"][i] for i in f.index] + [f.loc[r.name, "k"] for _, r in f.iterrows()],
    lambda f: (f.apply(lambda r: r.x * r["k"], axis=1), f.apply(lambda r, t: r.k > t, axis="columns", args=(2,))),
    lambda f: f.apply(lambda r: 1 if r.k < 2 else 0.5, axis=1),
    lambda f: (f.x.apply(lambda v: v * v if v > 0 else 0), f.k.map(math.sqrt), f["an f4"].map(lambda v: v > 2)),
    lambda f: f.iloc[len(f)].x,
)
@pytest.mark.parametrize("frame", [NUMBERS, TRADES, DATED], ids=["numbers", "trades", "dated"])
def test_rows(fn, frame):
    assert_traces(fn, frame)


def balance(trades):
    total = 0.0
    for _, _, k, _, ok, side in trades.itertuples():
        total += k if side == "buy" and ok else -k
    return total, sum(row.side == "sell" for _, row in trades.iterrows())


def test_strings_in_rows():
    assert_matches(balance, (TRADES,), (pd.concat([TRADES] * 30),))


def running_total(f):
    f.iloc[0, 0] = 0.25
    for i in range(1, len(f)):
        f.iat[i, 0] = f["x"].iloc[i - 1] + f.iloc[i]["k"]
    for label, row in f.iterrows():
        f.at[label, "an f4"] = 0 if row.k > 1 else 0.5
        f.loc[label, "x"] += 1


@pytest.mark.parametrize("frame", [NUMBERS, TRADES], ids=["numbers", "trades"])
def test_assigning_to_cells(frame):
    got, want = frame.copy(), frame.copy()
    jitcore.jit(running_total, strict=True)(got)
    running_total(want)
    pd.testing.assert_frame_equal(got, want)


def kept_column(f):
    before = f["x"]
    f.at[0, "x"] = 9.0
    return before.iloc[0]


def read_from_an_old_row(f):
    total = 0.0
    for i, row in f.iterrows():
        f.at[3, "x"] = i
        total += row.k if i < 3 else row.x
    return total


def new_column(f):
    f.loc[1, "new"] = 1.0


def new_row(f):
    f.at[len(f), "x"] = 1.0


@pytest.mark.parametrize(
    "fn, frame",
    [
        (kept_column, NUMBERS),
        (read_from_an_old_row, NUMBERS),
        (new_column, NUMBERS),
        (new_row, NUMBERS),
        (lambda f: [str(r.x) for _, r in f.iterrows()], DATED[["x", "day"]].assign(x=[1, np.nan, 2, 3])),
        (lambda f: [r.day.year for r in f.itertuples()], DATED),
        (lambda f: [isinstance(i, str) for i in f.index], TRADES),
        (lambda f: [f.loc[i, "k"].sum() for i in f.index], TRADES.set_axis(list("ppqq"))),
        (lambda f: f.apply(lambda r: r.k > 2 or 0.5, axis=1), NUMBERS),
        (lambda f: f.apply(lambda r: 1 if r.k < 9 else 0.5, axis=1), NUMBERS),
        (lambda f: f.apply(lambda r: r.k, axis=1), NUMBERS[:0]),
        (lambda f: f.apply(lambda column: column.max()), NUMBERS),
    ],
)
def test_what_is_left_to_pandas(fn, frame):
    assert_left_to_pandas(fn, frame)


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_an_assignment_does_not_reach_a_frame_that_shares_the_values():
    def double(f):
        for i in range(len(f)):
            f.at[i, "k"] *= 2

    compiled, frame = jitcore.jit(double), NUMBERS.copy()
    compiled(frame)
    shared = frame[:]
    compiled(frame)
    assert frame.k.tolist() == [12, 4, 16, 4] and shared.k.tolist() == [6, 2, 8, 2]
