"""Dates and durations behave as in NumPy."""

from tests.trace.dtypes.lines import compiles, raises, refused, with_calls

test_arguments_and_results = compiles("""
    days
    days[1], days[::-2], days[idx], days[ints > 0], days[None, n], grid[1], grid.T
    day, instant, span, nat
    days.dtype, days.shape, days.size, days.nbytes, grid.ndim, len(grid), type(days), type(day),
        isinstance(span, np.timedelta64), np.shape(grid)
""")

test_ufuncs = compiles("""
    days + hours, hours + days, days - hours, days - times, hours - gaps, days + 1, n + days, days - ints,
        months + np.timedelta64(1, "Y"), months + hours
    day + span, day - instant, span + n, -span, abs(span), +span, span + nat, day - days
    far + far, far - far[::-1], -far, abs(far), far * 3, far * -1.5, far / 7, far // -7, far / 0.3, far % far[::-1],
        far // far[::-1], far / far[::-1]
    hours * ints, ints * hours, hours * floats, floats * hours, hours / ints, hours // ints, hours / floats,
        hours // floats, h * span, span / n, span * True
    hours / gaps, hours // gaps, hours % gaps, gaps / np.timedelta64(1, "m"), span / nat, divmod(gaps, hours)
    days < times, days <= days, days == days, days != days, days > day, instant >= times, hours < 3, 0 == hours,
        span < nat, nat != nat, months < days
    np.maximum(days, times), np.minimum(hours, gaps), np.fmax(days, day), np.fmin(hours, nat), np.isnat(days),
        np.isnat(nat), np.isfinite(hours), np.isinf(days), np.isnan(days)
    days += 1; hours *= 1.5; gaps -= hours; hours += gaps; times[1:] += span; days
    np.add(days, hours, out=times), np.less(days, day, out=ints), np.divide(hours, gaps, out=floats)
""")

test_conversions = compiles("""
    [edges.astype(unit) for unit in
        ("M8[us]", "M8[s]", "M8[15m]", "M8[D]", "M8[W]", "M8[M]", "M8[Y]", "M8[3M]", "M8[ps]")]
    [months.astype(unit) for unit in ("M8[Y]", "M8[W]", "M8[D]", "M8[7h]", "M8[ns]", "M8[2M]", "M8")]
    [far.astype(unit) for unit in ("m8[ns]", "m8[m]", "m8[D]", "m8[M]", "m8[Y]", "m8[7s]")]
    [far[:-4].view(old).astype(new) for old in ("M8[Y]", "M8[M]", "M8[W]", "M8[D]") for new in ("M8[M]", "M8[h]")]
    far.view("m8[3s]").astype("m8[2s]")
    days.astype("M8[Y]").astype("M8[D]"), days.astype("M8[W]").astype("M8[M]"), instant.astype("M8[s]"),
        day.astype("M8[M]")
    days.astype(int), hours.astype(float), hours.astype("i4"), hours.astype(bool), span.astype(np.int64),
        ints.astype("M8[D]"), floats.astype("m8[s]"), ints[0].astype("m8[h]")
    days.view("i8"), ints.view("M8[s]"), hours.view("M8[D]"), days.view(), span.view(np.int64),
        days.astype("M8[D]", copy=False)
    np.timedelta64(1, "D"), np.datetime64("2020-01-01T12"), np.datetime64("NaT"), np.timedelta64(3),
        np.timedelta64("NaT"), np.datetime64(5, "10s")
    np.timedelta64(n, "h"), np.datetime64(n, "D"), np.timedelta64(ints[0], "s"), np.datetime64(instant, "s"),
        np.datetime64(instant, "M"), np.timedelta64(span, "h"), np.datetime64(day)
    days[0] = instant; days[1] = "2011-01-02"; days[3] = np.datetime64("NaT"); days[4] = n; times[:3] = days[:3];
        hours[ints > 0] = span; gaps[idx] = hours[:4]; days[5] = "NaT"
""")

test_making_and_moving = compiles("""
    np.zeros(n, "M8[s]"), np.ones((2, n), dtype="m8[D]"), np.zeros_like(grid), np.zeros_like(days, dtype=float),
        np.zeros_like(ints, "m8[s]"), np.empty(0, days.dtype)
    np.full(n, day), np.full(3, instant, "M8[s]"), np.full(2, "NaT", "M8[D]"), np.full_like(hours, span),
        np.full_like(days, 4), np.full(2, np.datetime64("NaT"), dtype="M8[ns]")
    np.asarray(days), np.array(days), np.asarray(days, "M8[s]"), np.array(ints, dtype="m8[s]"),
        np.array([day, days[0]]), np.asarray(day), np.asarray(hours, dtype=int)
    grid.copy(), grid.ravel(), grid.reshape(2, 3), np.roll(days, 2), np.flip(grid), np.repeat(days, 2),
        np.tile(day, 2), days.take(idx), np.split(days, 2), np.broadcast_to(span, (2, 2))
    np.where(ints > 0, days, times), np.where(np.isnat(days), day, days), np.where(ints > 0, hours, 0),
        np.where(ints > 0, days, np.datetime64("NaT"))
    np.concatenate([days, times]), np.stack((hours, gaps), axis=1), np.append(days, instant)
    days.fill(day)
""")

test_reductions_and_searches = compiles("""
    np.diff(times), np.diff(days, 2), np.diff(grid, axis=0), np.diff(none)
    days.min(), days.max(), times.min(), np.max(times), grid.max(axis=0), grid.min(1, keepdims=True), np.ptp(times),
        days.argmin(), days.argmax(), times.argmax(), np.argmin(grid, axis=0)
    gaps.sum(), hours.sum(), grid.sum(axis=0), none.sum(), gaps.mean(), grid.mean(axis=0), hours.cumsum(),
        np.cumsum(grid, axis=0), sum(gaps)
    np.searchsorted(rising, days), rising.searchsorted(times, side="right"), np.searchsorted(rising, day),
        np.searchsorted(none, span), np.searchsorted(rising, rising, "right")
""")

test_python_values = compiles("""
    bool(span), not nat, bool(gaps[4]), max(times), min(day, days[0]), span if n else nat,
        [t for t in times if t > instant]
    np.array([t - day for t in times if t > instant])
""")

test_library_calls = with_calls("""
    np.sort(days), np.sort(grid, axis=0), np.sort(far), np.argsort(days, kind="stable")
    days.sort()
    np.unique(days), np.argsort(days), np.median(gaps), np.clip(days, day, days[0]), np.maximum.accumulate(times),
        np.isin(days, rising), np.nanmax(days), np.sign(gaps)
    np.arange(day, day + 3), np.arange("2020-01", "2020-04", dtype="M8[M]"), np.array(["2020-01-01", "NaT"], "M8[D]"),
        np.diff(times, prepend=day), np.int64(span)
    np.busday_count(day, days[0]), np.is_busday(days)
    first = times[1]; np.maximum.at(times, idx + 1, day); first, times[1]
    f"{day} {span}", str(days)
    print(day, days)
    sorted(times)
""")

test_errors = raises("""
    days + days
    days + h
    days + np.timedelta64(1, "M")
    hours < np.timedelta64(1, "Y")
    days + np.timedelta64(1, "as")
    days.astype("M8[as]")
    hours.astype("m8[as]")
    hours * 2**70
    np.datetime64("2020-13-01")
    np.timedelta64(1, "week")
    days.sum()
    none.max()
    frozen[0] = day
    frozen += span
    days[6]
    days + hours[:2]
    days.missing
    ints += hours
    np.sqrt(hours)
    np.zeros(span)
""")

test_what_is_not_modelled = refused("""
    days == 1.5
    days == hours
    days == None
    int(span)
    float(span)
    ints[0] = span
    floats[:] = hours
    hours[0] = 2.5
    ints[span]
    range(span)
    day.item()
    days.tolist()
    day in days
    {day: 1}
    len(day)
    round(span)
    [1, 2] * span
""")
