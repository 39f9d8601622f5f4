"""Loops, branches, jumps and generators on run-time values."""

import importlib.util
import itertools
import math
import runpy
import sys
import time
import warnings

import numpy as np

import jitcore
from jitcore.runtime.calling import library_helpers
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace
from tests.trace.python.checking import K, M, X, matches, refused


def find(x, limit):
    for i, row in enumerate(x):
        for j in range(len(row)):
            if row[j] < 0:
                continue
            if row[j] > limit:
                return i, j
            if j > i + 2:
                break
        else:
            limit *= 0.99
    return None


@matches((M, 1.0), (M, 50.0), (M[:0], 1.0))
def test_early_return_from_nested_loops_in_a_helper(x, limit):
    found = find(x, limit)
    if found is None:
        return -1
    i, j = found
    return x[i, j]


@matches((1,), (2,), (60,))
def test_loop_else(n):
    primes = []
    for candidate in range(2, n):
        for p in primes:
            if candidate % p == 0:
                break
        else:
            primes.append(candidate)
    k = 0
    while k < len(primes):
        if primes[k] > 40:
            break
        k += 1
    else:
        k = -1
    return primes, k


@matches((X,), (X[:0],), (X.astype(np.float32),), (K,))
def test_accumulators_change_type(x):
    total, best, where = 0, -math.inf, None
    for i, v in enumerate(x):
        if v > 0:
            total += v
        if v > best:
            best, where = v, i
    return total, best, where, total / 2, isinstance(total, int)


@matches((M,), (M[:0],))
def test_none_then_array(m):
    acc = previous = None
    for row in m:
        acc = row.copy() if acc is None else acc + row
        if previous is not None:
            acc -= previous / 2
        previous = row
    return acc, previous


@matches((0,), (3,))
def test_unbound_after_a_loop(n):
    for i in range(n):
        last = i
    return last, i


@matches((X, 3), (X, 30), (X, -1))
def test_short_circuit_guards_an_index(x, i):
    return (0 <= i < len(x) and x[i] > 0), (i > 20 or x[i]), (i and x[0]) or None, not (i < 24 and x[i] < 9)


@matches((X, 9.0), (X, 0.5), (X, -1.0))
def test_raise_after_writes(x, limit):
    assert limit > 0, f"the limit is {limit:.2f}"
    for i in range(len(x)):
        if x[i] > limit:
            raise ArithmeticError("item %d is %s" % (i, x[i]))  # noqa: UP031
        x[i] = 0


@matches((27,), (1,))
def test_while_true(n):
    steps = 0
    while True:
        if n == 1:
            break
        steps += 1
        if n % 2:
            n = 3 * n + 1
            continue
        n //= 2
    return steps


@matches((X, 2, 20, 3), (X, 20, 2, -5), (X, 5, 5, 1), (X, 1, 2, 0))
def test_ranges(x, start, stop, step):
    r = range(start, stop, step)
    return [x[i] for i in r], [i for i in reversed(r)], len(r), bool(r), 5 in r, r  # noqa: C416


@matches((X, 50))
def test_alternating_buffers(x, steps):
    buffers = [x.copy(), np.zeros_like(x)]
    for step in range(steps):
        old, new = buffers[step % 2], buffers[1 - step % 2]
        new[1:-1] = (old[2:] + old[:-2]) / 2
    return buffers


@matches((X, 1e-3), (X, 1e-30))
def test_status_strings(x, tolerance):
    status, log = "running", ""
    for k in range(12):
        x = x / 3
        log += f"{k},"
        if abs(x).max() < tolerance:
            status = "converged"
            break
    if status == "running":
        status = f"gave up after {k + 1}"
    return {"x": x, "status": status, "log": log}


@matches((X,))
def test_walrus_and_chained_assignment(x):
    i = n = 0
    while (v := x[i]) < 1:
        x[i] = x[i + 1] = i = i + 1 if v > 99 else i
        i += 1
        n += v
    return [y for w in x if (y := w * 2) > 1], n, v


def windows(x, width):
    for i in range(len(x) - width + 1):
        if x[i] > 1.3:
            return
        yield x[i : i + width]


def fibonacci():
    a, b = 0, 1
    while True:
        yield a
        a, b = b, a + b


def both(x):
    yield -1.0
    yield from x
    yield from (v * 2 for v in x)


@matches((X, 3), (X, 30))
def test_generator_functions(x, width):
    means = [w.mean() for w in windows(x, width)]
    for n in fibonacci():
        if n > 50 * width:
            break
    pairs = [(i, f) for i, f in zip(range(width), fibonacci(), strict=False)]
    nested = sum(a[0] * b[1] for a in windows(x, 2) for b in windows(x, 2))
    return means, n, pairs, list(itertools.islice(fibonacci(), width)), max(both(x)), nested


def first_above(x, limit):
    for i, v in enumerate(both(x)):
        if v > limit:
            return i
    return -1


@matches((X, 1.0), (X, 2.0), (X, 99.0))
def test_return_from_a_loop_over_a_generator(x, limit):
    return first_above(x, limit)


@matches((X,))
def test_generators_are_lazy(x):
    for i, v in enumerate(w * 2 for w in x):
        x[(i + 1) % len(x)] += v
    for v, i in zip(map(abs, (w for w in x)), range(5), strict=False):
        x[i + 1] = v
    return any(x[i] > -99 for i in range(99)), next((i for i, v in enumerate(x) if v > 3), None)


@matches((X[:6], 4))
def test_itertools(x, n):
    total = 0.0
    for (i, a), (j, b) in itertools.combinations(enumerate(x), 2):
        total += a * b * (i - j)
    for i, j in itertools.product(range(n), repeat=2):
        total += i * x[j]
    for k in itertools.count(1):
        if k * k > n * 9:
            break
    for index, v in np.ndenumerate(x):
        total += index[0] * v
    steps = [b - a for a, b in itertools.pairwise(x)]
    return total, k, steps, list(itertools.accumulate(x)), list(itertools.chain(x, [1.5], itertools.repeat(2, n)))


def power(x, n):
    return 1 if n == 0 else x * power(x, n - 1)


@matches((X,))
def test_static_recursion(x):
    return power(x, 4)


@matches((X, 3))
def test_print(x, n):
    start = time.perf_counter()
    for i in range(n):
        print("step", i, x[i], f"{x[i]:8.3f}|{x[:2]!r}", "=" * i, "{a}".format(a=i), sep="; ", end="!\n")  # noqa: UP032
    print([n, x[0]], {"n": n}, (n,), None, ", ".join(str(v) for v in x[:n]), hex(n))
    return time.perf_counter() >= start


def test_warnings_point_at_the_users_line():
    def fn(n):
        if n > 1:
            warnings.warn(f"{n} is large", RuntimeWarning, stacklevel=1)

    with warnings.catch_warnings(record=True, action="always") as caught:
        matches((2,), (0,))(fn)()
    assert {(str(w.message), w.filename, w.lineno) for w in caught} == {
        ("2 is large", __file__, fn.__code__.co_firstlineno + 2)
    }


def _large(n):
    warnings.warn(f"{n} is large", RuntimeWarning, stacklevel=1)


def test_a_warning_does_not_load_lazy_modules(monkeypatch, tmp_path):
    (tmp_path / "lazy.py").write_text("raise ImportError('loaded')")
    (tmp_path / "script.py").write_text("import warnings\ndef fn(n):\n    warnings.warn(f'{n} is large')")
    spec = importlib.util.spec_from_file_location("lazy", tmp_path / "lazy.py")
    lazy = importlib.util.module_from_spec(spec)
    importlib.util.LazyLoader(spec.loader).exec_module(lazy)
    fn = jitcore.jit(runpy.run_path(str(tmp_path / "script.py"))["fn"], strict=True)
    with warnings.catch_warnings(record=True, action="always") as caught:
        fn(2)
        monkeypatch.setitem(sys.modules, "lazy", lazy)
        fn(3)
    assert [str(w.message) for w in caught] == ["2 is large", "3 is large"]


def test_a_repeated_warning_searches_for_its_module_once(monkeypatch):
    fn, visited, namespace = jitcore.jit(_large, strict=True), set(), library_helpers._namespace
    with warnings.catch_warnings(record=True, action="ignore") as caught:
        warnings.filterwarnings("always", module=__name__)
        fn(2), fn(3)
        monkeypatch.setattr(library_helpers, "_namespace", lambda name: visited.add(name) or namespace(name))
        fn(4)
    assert len(caught) == 3
    assert visited == {__name__}


@matches((K,))
def test_match_on_values(k):
    total = 0
    for v in k:
        match v % 7:
            case 0 | 1:
                continue
            case 2 if total > 9:
                total -= 1
            case 3:
                total *= 2
            case other:
                total += other
    return total


@matches((np.arange(12),))
def test_match_on_several_values(k):
    total, last = 0, -1
    for v in k:
        match v % 3, int(v) > 5:
            case (0, True) | (2, False):
                total += 1
            case last, True if v > 9:  # bound even where the guard fails, but only once the pattern has matched
                total *= 2
            case [1 | 2, _]:
                total += 10 * last
    return total, last


@matches((X, 3))
def test_recursion_on_run_time_values(x, n):
    return power(x, int(x[0]) + n)


@refused("more than once", X)
def test_an_iterator_used_twice(x):
    items = (v for v in x)
    return sum(items), sum(items)


@matches((X,))
def test_a_generator_runs_only_as_far_as_it_is_asked(x):
    n = 0

    def counting():
        nonlocal n
        for v in x:
            n += 1
            yield v
            n += 100

    first = list(zip(counting(), range(3), strict=False)), n
    second = list(zip(range(3), counting(), strict=False)), n
    return first, second, any(v > 0.5 for v in counting()), n


@matches((X, 4))
def test_a_range_chosen_at_run_time(x, n):
    return sum(range(n + 1) if x[0] > 0 else range(n * 2))


def test_deep_nests_are_traced_in_polynomial_time(tmp_path):
    depth, lines = 18, ["def f(x, n):", " t0 = 0"]
    for k in range(1, depth):
        lines += [" " * k + f"for i{k} in range(n):", " " * k + f" t{k} = 0"]
    lines.append(" " * depth + f"t{depth - 1} += x[i1]")
    lines += [" " * k + f" t{k - 1} += t{k}" for k in reversed(range(1, depth))]
    (tmp_path / "nest.py").write_text("\n".join([*lines, " return t0"]))
    limit = sys.getrecursionlimit()
    traced = trace(runpy.run_path(str(tmp_path / "nest.py"))["f"], (X, 1), {}, SizeHistory(True))
    assert len(traced.sites) < depth**2  # each pass over the innermost body adds one
    assert sys.getrecursionlimit() == limit
