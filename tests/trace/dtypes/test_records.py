"""Structured and record arrays behave as in NumPy."""

from tests.trace.dtypes.lines import compiles, raises, refused, with_calls

test_views = compiles("""
    p
    p[1], p[n:], p[::-2], p[idx], p[p["id"] > 0], p[...], table[1], table[1, 2], table[:, ::2], table[idx[:2]], p[None]
    p["id"], p["x"], p["ok"], p["v"], p["when"], p["z"], p["when"].view(np.int64)
    q["id"], q["x"], q["ok"], q["v"], q["when"], q["z"]
    p[n]["id"], p[n]["x"], p[n]["ok"], p[n]["v"], p[n]["when"], p[n]["z"], p[-1][1], p["v"][n, 1], p["x"][idx],
        p["v"][1:, 0]
    q[n]["id"], q[n]["x"], q[n]["ok"], q[n]["v"], q[n]["when"], q[n]["z"], q[-1][1], q["v"][n, 1], q["x"][idx],
        q["v"][1:, 0]
    r, r[1], r[1:], r[idx], r.x, r.x[n], r[n].x, r[n].v, r["id"], r.size, r.when - day, r.copy(), np.asarray(r)
    nest["at"], nest["at"]["y"], nest[n]["at"], nest[n]["at"]["x"], nest["w"], nest[n]["w"], nest["at"][idx],
        nest[["tag", "w"]], nest[["at"]][n]
    rnest.at, rnest.at.y, rnest[n].at, rnest[n].at.x, rnest["at"], rnest[n]["at"], rnest[["tag"]]
    apart, apart["x"], apart[1:], apart[n]["z"], odd, odd["y"], odd[idx], odd[n]["id"], table["x"], table["v"]
    row, row["x"], row["v"], len(row), tuple(row), row.copy(), row.dtype.names, type(row)
    p.dtype, p.shape, p.itemsize, p.nbytes, len(p), table.ndim, np.size(table), p["x"].dtype, p["v"].shape, type(r),
        isinstance(p, np.ndarray), hasattr(r, "x"), hasattr(p, "x")
""")

test_fields_as_operands = compiles("""
    p["x"] * 2 + p["id"], -p["x"], np.sqrt(abs(p["x"])), p["v"].sum(axis=1), p["x"].mean(), p["when"] - day,
        np.where(p["ok"], p["z"], 0), p["x"] @ p["x"], ints[p["id"]]
""")

test_writes = compiles("""
    p["x"] += h * p["id"]; p["v"] *= 2; p["when"] += span; p["ok"] = p["x"] > 0; p["z"] = 1j;
        p["id"][1:] = p["id"][:-1]; p["x"][::-1] = p["x"]
    q["x"] += h * q["id"]; q["v"] *= 2; q["when"] += span; q["ok"] = q["x"] > 0; q["z"] = 1j;
        q["id"][1:] = q["id"][:-1]; q["x"][::-1] = q["x"]
    p[n]["x"] = h; p[0]["id"] += 2; p[1]["v"] = [1, 2]; p[1]["v"][0] -= h; p[3]["when"] = day; p[4][0] = 9;
        p["x"][idx] = floats[:4]; p["id"][p["ok"]] = 7
    r.x = 2; r[n].id = 5; r.v[1] = h; r[0].when = day; r.x[1] += 1; rnest.at.y = ints; rnest[1].at.x = h;
        nest["w"] *= 1j; row["x"] = h; floats[:] = p["x"]
    p[0] = p[n]; p[3:] = p[2:-1]; q[idx] = q[:4]; p[1] = (1, h, True, [1, 2], day, 2j); q[:] = p; nest[::2] = nest[1];
        table[0] = q[:3]; s[1:] = odd[1:]
    s[["x", "y"]] = s[["y", "x"]]; s[0], s[1] = s[1], s[0]; nest[0]["at"] = (h, n); nest["at"] = nest["at"][::-1]
""")

test_library_calls = with_calls("""
    np.sort(p["x"]), p[np.argsort(p["x"])], np.diff(p["when"]), np.concatenate([p["x"], q["x"]]), p["x"].copy(),
        np.asarray(p["x"]), p["x"].astype(int), float(p["x"][0])
    np.multiply(p["x"], 2, out=p["x"]); p["id"].sort(); np.add.at(p["v"], idx, 1); p["z"].fill(2);
        np.copyto(apart["x"], floats)
    [item["x"] for item in p], [item for item in q if item["ok"]], [x + k for x, y, k in s],
        sum(item.x for item in r), [x for x in p["x"]], [v for v in p["v"]]
    max(p, key=lambda item: item["x"]), p[1] if n else p[2], p if n else p[1:], p["x"] if n > 2 else floats
""")

test_new_arrays = compiles("""
    np.zeros(n, p.dtype), np.zeros((2, 3), dtype=[("a", "i1"), ("b", "f8", 2)]), np.zeros(2, "i4,f4"),
        np.zeros_like(table), np.zeros_like(r), np.empty(0, q.dtype), np.zeros((2, 3), s.dtype, "F")
    a = np.zeros(6, np.dtype([("k", "u1"), ("t", "m8[s]")], align=True)); a["k"] = ints > 0; a["t"] = hours;
        a, a[1:], a["t"]
    a = np.empty(6, np.dtype({"names": ["k", "x"], "formats": ["i2", "f8"]})); a["k"] = ints; a["x"] = floats;
        a.view(np.recarray)
    p.copy(), table.copy(), np.copy(table), np.array(r), nest["at"].copy(), p.view(np.recarray), r.view(np.ndarray),
        p.view()
""")

test_errors = raises("""
    p["q"]
    p[0]["q"]
    p["q"] = 1
    r.q
    r[0].q
    p.x
    p[["x", "q"]]
    p[0][6]
    p[6]
    p[0, 0]
    p[0] = (1, 2)
    p[0] = (1, h, True, [1, 2, 3], day, 2j)
    p[0]["id"] = 2**40
    p["x"] = ints[:2]
    p["id"] += h
    locked["x"] = 0
    locked[0]["x"] = 0
    locked[0] = p[0]
    p[:2] = p[:3]
""")

test_what_is_not_modelled = refused("""
    p + 1
    p == p
    p.sum()
    np.sort(s, order="x")
    np.concatenate([s, s])
    nest["name"]
    nest["big"]
    p["x"].reshape(2, 3)
    p["v"].T
    np.ascontiguousarray(p["x"])
    np.shares_memory(p["x"], p)
    p[:] = 0
    s.view("f8")
    floats[0] = s[0]
    bool(p[0])
    np.array([(1.0, 2.0, 3)], s.dtype)
    p["x"].ravel()
    p["x"].real
    np.real(p["z"])
""")
