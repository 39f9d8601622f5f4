"""Statements that are left to pandas, on frames that are large enough for their callees to be looked into."""

import numpy as np
import pytest

import jitcore
from jitcore.driver.mixed import scopes

pd = pytest.importorskip("pandas", reason="pip install pandas")


def trips():
    km = np.linspace(1, 2, 50_000)
    return pd.DataFrame({"driver": np.arange(len(km)) % 3, "km": km[::-1], "hours": km / 40})


def distance(frame):
    total = 0.0
    for km in frame["km"].values:
        total += km * km
    return total


def grouped(frame):
    frame["speed"] = np.sqrt(frame.km * frame.km + 1) / frame.hours
    return frame.sort_values("km").groupby("driver")["speed"].max().tolist()


def piped(frame):
    return frame.pipe(distance)


@pytest.mark.parametrize("fn", [grouped, piped])
def test_only_the_users_own_work_is_compiled(fn):
    compiled = jitcore.jit(fn)
    assert compiled(trips()) == compiled(trips()) == fn(trips())
    assert compiled.compilations == 1


def test_a_frame_that_is_still_being_made_is_not_large():
    assert scopes.holds_large_array([trips()])
    assert not scopes.holds_large_array([pd.DataFrame.__new__(pd.DataFrame)])


def test_a_report_has_only_the_users_words():
    compiled = jitcore.jit(lambda frame: [pd.Series(frame.km.values * 2, frame.index), "hours" in frame])
    for frame in trips(), trips().drop(columns="hours"), trips().iloc[1:]:
        compiled(frame)
    report = compiled.explain(trips())
    assert report.library_calls == []
    assert report.recompilations == [
        "frame has changed in a way that the compiled code depends on",
        "frame.shape[0] was 50000, and is now 49999",
    ]
