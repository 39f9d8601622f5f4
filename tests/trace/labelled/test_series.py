"""pandas' Series and the columns of frames, compared with pandas."""

import warnings

import numpy as np
import pytest

import jitcore
from tests.support.cloning import clone
from tests.support.compare import assert_matches, assert_same_call
from tests.support.interpreted import interpreted

pd = pytest.importorskip("pandas", reason="pip install pandas")

HOURS = pd.date_range("2020-01-01", periods=6, freq="h", name="time")
S = pd.Series([0.5, np.nan, -2.0, 0.0, 7.25, 3.0], HOURS, name="s")
T = pd.Series([1.5, 2.0, np.nan, 0.0, -1.0, np.inf], HOURS.copy(deep=True), name="t")
K = pd.Series([3, -1, 4, 2, 9, -6], HOURS, name="s")
PLAIN = pd.Series([2.0, 4.0, 1.0, np.nan])
WEATHER = pd.DataFrame({"heat": [0.1, 0.9, np.nan], "wind": [3, 4, 5], "dry": [True, False, True], 7: 0.5})
WEATHER["place"] = list("abc")


def assert_traces(fn, *args):
    assert_same_call(interpreted(fn), fn, lambda: clone(args))


def assert_left_to_pandas(fn, *args):
    with pytest.raises((jitcore.CompileError, OverflowError), match=r"needs Python|cannot follow"):
        jitcore.jit(fn, strict=True)(*clone(args))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert_same_call(jitcore.jit(fn), fn, lambda: clone(args))


@pytest.mark.parametrize(
    "fn",
    [
        lambda s, t, k: (s + t, s - 1, 2 / s, s * k, k / 2, k**2, 2**s, s // t, s % t, k // 4, 7 % k, -s, abs(k), +s),
        lambda s, t, k: (s > t, np.zeros(6) <= s, k != 4, (s > 0) & (t > 0), ~(k > 2) | (s == 0), k ^ k, -(k > 0)),
        lambda s, t, k: (s + np.arange(6), np.ones(6) * s, np.float32(2) * k, s.astype("f4") * np.float64(3)),
        lambda s, t, k: (np.exp(s), np.hypot(s, t), np.maximum(0, k), np.add(s, k), np.isnan(t), np.power(s, 2)),
        lambda s, t, k: (s.where(t > 0), s.where(s > 0, t), s.mask(k > 2, 0), k.where(k > 0), k.where(k > 0, 2.0)),
        lambda s, t, k: (s.clip(0, 1), s.clip(1, 0), s.clip(upper=t), s.clip(t, 2), np.clip(k, 0, 3), s.clip(np.nan)),
        lambda s, t, k: (s.clip(t, t - 1), s.clip(1, t), s.clip(t, -1)),
        lambda s, t, k: (s.fillna(0), s.fillna(t), k.fillna(1), s.isna(), k.notna(), s.abs(), s.round(1), s.copy()),
        lambda s, t, k: (s.shift(), s.shift(-2), k.shift(1), k.shift(2, fill_value=0), s.shift(9), s.shift(0)),
        lambda s, t, k: (s.diff(), s.diff(-2), k.diff(3), s.diff(0), t.diff(9), s.astype("f4").diff()),
        lambda s, t, k: (s.cumsum(), s.cumprod(), t.cummax(), s.cummin(), k.cumsum(), s.cumsum(skipna=False)),
        lambda s, t, k: (s.sum(), s.mean(), s.min(), t.max(), s.std(), s.var(ddof=0), s.prod(), s.count(), t.std()),
        lambda s, t, k: (k.sum(), k.mean(), k.max(), k.std(), (s > 0).sum(), (s > 0).mean(), s.any(), s.all()),
        lambda s, t, k: (s.sum(skipna=False), s.max(skipna=False), s.std(skipna=False), s.astype("f4").var()),
        lambda s, t, k: (np.sum(s), np.mean(s), np.std(s), np.max(t), np.cumsum(s), np.round(s), np.any(k > 8)),
        lambda s, t, k: (np.where(s > 0, s, t), np.zeros_like(k), np.diff(k), np.stack([s, t]), np.arange(6)[k > 0]),
        lambda s, t, k: (len(s), s.shape, s.size, s.dtype, s.name, s.empty, s.index, len(s.index), np.isscalar(s)),
        lambda s, t, k: (s.values, k.to_numpy(), np.asarray(t), k.to_numpy(float), s.to_numpy(copy=True), k.tolist()),
        lambda s, t, k: (s.iloc[0], s.iloc[-1], k.iat[2], [x for x in k], sum(x for x in t if x > 0)),  # noqa: C416
        lambda s, t, k: (pd.Series(np.ones(6), s.index, name="ones") + s, pd.Series(s.values), pd.Series(1, s.index)),
        lambda s, t, k: (isinstance(s + 1, pd.Series), hasattr(s, "index"), hasattr(s, "rolling"), hasattr(s, "x")),
    ],
)
def test_operations(fn):
    assert_traces(fn, S, T, K)


def test_a_new_series_stays_one_object():
    def chosen(s, t, log):
        out, twin = s * 2, s * 2
        log.append(out)
        return out, out if t.iloc[0] > 0 else t * 2, twin

    out, either, twin = jitcore.jit(chosen, strict=True)(S, T, log := [])
    assert out is either is log[0] and twin is not out


def test_naming_a_new_series():
    def named(s):
        out = alias = s * 2
        try:
            out.name = "twice"
        except AttributeError:
            return None
        return alias, alias + 1, s.rename(None), pd.isna(s)

    def sometimes(s, flag):
        out = s * 2
        if flag:
            out.name = "twice"
        return out

    def listed(s, t):
        out = s * 2
        either = out if t.iloc[0] > 0 else t * 2
        out.name = "twice"
        return either

    assert_traces(named, S)
    assert_left_to_pandas(lambda s, t: sometimes(s, t.iloc[0] > 0), S, T)
    assert_left_to_pandas(listed, S, T)
    assert_left_to_pandas(lambda s: setattr(s, "name", "other"), S)


def test_new_frames():
    def f(s, t, k):
        numbered = pd.DataFrame({"a": np.arange(3), "b": 1.5})
        own = s * 1
        frame = pd.DataFrame({"flag": True, "own": own, "sum": s + t, "count": k.values})
        own[own > 0] = 0
        return frame, len(frame), own, numbered, pd.DataFrame({"t": t}, index=s.index)

    assert_traces(f, S, T, K)
    assert_left_to_pandas(lambda s, t: pd.DataFrame({"s": s, "t": t}), S, T[1:])


@pytest.mark.skipif(pd.__version__ < "3", reason="these are views in pandas 2, and are left to it")
def test_copies_of_series_and_of_new_columns():
    def f(s):
        frame = pd.DataFrame({"x": s})
        column = frame.x
        column.iloc[0] = 3
        return frame, column, pd.Series(s), pd.Series(s, s.index, name="other")

    assert_traces(f, S)


def test_dates():
    def f(start, end):
        gap = end - start
        return gap, gap > np.timedelta64(1, "h"), start.diff(), end.shift(), start < end, gap.isna(), start.values

    start = pd.Series(HOURS.as_unit("s"), name="start").where([True, True, False, True, True, True])
    assert_matches(f, start, pd.Series(HOURS.as_unit("s")[::-1]))


@pytest.mark.parametrize(
    "fn",
    [
        lambda s, t, k: s + t.sort_values(),
        lambda s, t, k: k // (k - 2),
        lambda s, t, k: k.where(k > 0, 0.5),
        lambda s, t, k: k.where(k > -9),
        lambda s, t, k: (s > 0).shift(),
        lambda s, t, k: (s > 0) / (t > 0),
        lambda s, t, k: (s * np.nan).mean(),
        lambda s, t, k: s.astype(int),
        lambda s, t, k: s[s > 0],
        lambda s, t, k: s + np.ones(4),
        lambda s, t, k: 1 if s else 0,
    ],
)
def test_what_is_left_to_pandas(fn):
    assert_left_to_pandas(fn, S, T, K)


@pytest.mark.parametrize(
    "other",
    [
        T[::-1],
        T[1:],
        T.rename_axis("other"),
        T.astype("Float64"),
        T.set_flags(allows_duplicate_labels=False),
        pd.Series(list("abcdef"), HOURS),
    ],
)
def test_other_operands_are_aligned_by_pandas(other):
    assert_left_to_pandas(lambda s, t: np.exp(s) + t, S, other)


def test_one_program_serves_all_names_and_indexes():
    def f(s, t):
        return s * 2 + t

    def pair(index, *names):
        return lambda: tuple(pd.Series(np.arange(6.0), index.copy(), name=name) for name in names)

    compiled = assert_matches(f, pair(HOURS, "a", "a"), pair(HOURS + pd.Timedelta("1D"), 1, 2), pair(HOURS, (1,), (1,)))
    assert len(compiled._dispatcher.variants) == 1


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_guards_notice_what_later_calls_change():
    def f(s, t):
        return s + t

    compiled, with_attrs = jitcore.jit(f), T.copy()
    with_attrs.attrs["unit"] = "m"
    for other in (T, T.set_axis(HOURS[::-1]), with_attrs, T.astype("Float64"), T.astype("f4"), T):
        assert_same_call(compiled, f, lambda other=other: clone((other, S)))


def test_labels_of_the_default_index():
    def f(s, i):
        return s[i] + s.loc[i] + s.at[i]

    assert_matches(f, *(lambda i=i: (PLAIN.copy(), i) for i in (1, 3, -1, 4)))
    assert_left_to_pandas(f, PLAIN[1:], 1)
    assert_matches(lambda s, i: s.iloc[i], PLAIN, 4)


def test_series_in_loops_and_branches():
    def relax(s, t, steps):
        for step in range(steps):
            s = 0.5 * (s + t.shift(step)) if step % 2 else s.fillna(0)
        return s

    assert_matches(relax, *(lambda n=n: clone((S, T, n)) for n in (0, 1, 5)))
    assert jitcore.jit(relax, strict=True)(S, T, 0) is S


def test_assignments():
    def smoothed(s):
        out = s.copy()
        for i in range(1, len(s)):
            out[i] = 0.5 * out.iloc[i - 1] + s[i]
        alias = out
        out *= 2
        s.iloc[0] = 9
        return alias

    assert_matches(smoothed, PLAIN)


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_copy_on_write_is_respected():
    def reset(s):
        s.iloc[0] = 0.0
        s[len(s)] = 1.0

    def with_twin():
        s = PLAIN.copy()
        return s, s[:]

    compiled = jitcore.jit(lambda s, twin: reset(s))
    for build in (lambda: (PLAIN.copy(), None), with_twin):
        assert_same_call(compiled, compiled.__wrapped__, build)
    assert_matches(lambda s: s.values.fill(0), PLAIN)
    frame = WEATHER.copy()
    column = jitcore.jit(lambda frame: frame["heat"], strict=True)(frame)
    column.iloc[0] = 5
    assert (frame.heat[0] == 5) == (pd.__version__ < "3")


def test_columns():
    def f(frame):
        felt = frame["heat"] * frame.wind + frame[7]
        facts = len(frame), frame.shape, "wind" in frame, "rain" in frame, hasattr(frame, "rain")
        return felt.where(frame.dry), frame[7] * 2, frame["wind"], frame.at[1, "wind"], frame.index, facts

    assert_matches(f, WEATHER)
    assert_matches(lambda frame: frame["rain"], WEATHER)
    assert_matches(lambda frame: frame.rain, WEATHER)
    assert_left_to_pandas(lambda frame: frame["place"] * 2, WEATHER)
    assert_left_to_pandas(lambda frame: frame["heat"] * 2, pd.concat([WEATHER[["heat"]]] * 2, axis=1))


def test_columns_are_found_by_name_on_each_call():
    frames = [WEATHER, WEATHER.iloc[:, ::-1], WEATHER.drop(columns="heat"), WEATHER.astype({"heat": "f4"})]
    assert_matches(lambda frame: frame["heat"] - frame["wind"], *(lambda x=x: (x.copy(),) for x in frames))


def test_an_expression_is_one_kernel():
    def f(frame):
        return (np.exp(frame.heat) + frame.wind.shift()).where(frame.dry, 0).clip(0, 9)

    assert len(jitcore.jit(f, strict=True).explain(WEATHER).kernels) == 1


def test_a_statement_that_needs_pandas_does_not_stop_the_rest():
    def f(s):
        peak = np.zeros(len(s))
        for i, x in enumerate(s):
            peak[i] = max(x, peak[i - 1])
        return pd.Series(peak, s.index).resample("D").min()

    compiled, s = jitcore.jit(f), pd.Series(np.arange(500.0), pd.date_range("2020", periods=500, freq="h"))
    assert_same_call(compiled, f, lambda: (s,))
    assert [x.line - f.__code__.co_firstlineno for x in compiled.explain(s).interpreted] == [4]


@pytest.mark.parametrize("fn", [lambda s: s + 1, lambda s: s.sum()])
def test_saving_is_refused(fn, tmp_path):
    with pytest.raises(jitcore.CompileError, match="Series in a program that is saved"):
        jitcore.save(fn, tmp_path / "f.jit", S)
