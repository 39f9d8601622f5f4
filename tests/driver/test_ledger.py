"""Calls go to Python while a program's latest ones have lost, but only where no bit can tell."""

import collections
import heapq
import json
import math

import numpy as np
import pytest

import jitcore
from jitcore.driver import exactness, ledger
from jitcore.driver.cost_model.metering import metered
from jitcore.ir import ops
from jitcore.ir.verifier import verify
from tests.driver.test_cost_model import GRAPH, TEXT, N, traced

pytestmark = pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")

TRIALS = ledger.GRACE + 1


@pytest.fixture(autouse=True)
def without_credit(monkeypatch):
    monkeypatch.setattr(ledger, "FIRST_CREDIT", 0)


def native_runs(jitted, *args, calls=1):
    """How many of so many calls enter compiled code. All must give Python's result."""

    def served():
        return sum(x.tally.served for x in jitted._dispatcher.variants if not x.is_python)

    before, expected = served(), jitted.__wrapped__(*args)
    for _ in range(calls):
        assert jitted(*args) == expected
    return served() - before


def neighbourhood(graph, start, depth):
    seen, front = {start}, [start]
    for _ in range(depth):
        reached = []
        for node in front:
            for other in graph[node]:
                if other not in seen:
                    seen.add(other)
                    reached.append(other)
        front = reached
    return len(seen)


def next_mark(text, k):
    while text[k] != "!":
        k += 1
    return k


def cube(n):
    return n * n * n


@pytest.mark.parametrize(
    "fn, losing, gaining",
    [
        (neighbourhood, (GRAPH, 5, 2), (GRAPH, 5, N)),
        (next_mark, (TEXT + "!", len(TEXT) - 3), (TEXT + "!", 0)),
        (cube, (2**40,), (7,)),
    ],
    ids=["graph", "string", "overflow"],
)
def test_calls_that_keep_losing_go_to_python_until_a_trial_gains(fn, losing, gaining):
    jitted = jitcore.jit(fn)
    assert native_runs(jitted, *losing, calls=TRIALS) == TRIALS
    assert native_runs(jitted, *losing, calls=ledger.BACKOFF) == 0
    assert native_runs(jitted, *losing, calls=20) == 1
    assert any(native_runs(jitted, *gaining) for _ in range(ledger.BACKOFF**2))
    assert native_runs(jitted, *gaining, calls=5) == 5
    assert jitted.compilations == 1


def test_trials_become_so_rare_that_they_cost_each_call_next_to_nothing():
    jitted, text = jitcore.jit(next_mark), TEXT + "!"
    native_runs(jitted, text, len(TEXT), calls=100)
    assert native_runs(jitted, text, len(TEXT), calls=1000) in range(5, 9)  # each copy is priced at 10 microseconds


def test_deep_searches_pay_for_the_shallow_ones_between_them():
    jitted, text = jitcore.jit(next_mark), TEXT + "!"
    for _ in range(3):
        assert native_runs(jitted, text, 0) + native_runs(jitted, text, len(TEXT), calls=20) == 21


def test_a_program_for_a_short_string_is_judged_by_each_calls_length():
    jitted = jitcore.jit(next_mark)
    assert native_runs(jitted, "abc" * 20 + "!", 58, calls=10) == 10
    assert native_runs(jitted, "a!" + TEXT * 10, 0, calls=10) == TRIALS


def test_an_overflow_in_some_calls_does_not_drive_a_loop_from_compiled_code():
    @jitcore.jit
    def jitted(n):
        product = 1
        for k in range(1, n):
            product *= k
        return product

    for _ in range(2 * TRIALS):
        assert native_runs(jitted, 10) + native_runs(jitted, 30, calls=2) == 3


def test_a_call_that_python_always_has_to_finish_goes_to_it_from_the_start():
    def fn(out, n):
        out[0] += 1
        return n * n * n

    jitted, out = jitcore.jit(fn), np.zeros(1)
    assert native_runs(jitted, out, 2**40, calls=10) == TRIALS
    assert out[0] == 11


def products(items, rounds):
    totals = {}
    for k in range(rounds):
        totals[k % 3] = items[k % 7] * items[k % 5] + k
    return totals


def test_a_much_larger_call_than_those_that_lost_takes_no_detour():
    jitted = jitcore.jit(products, size_optimizations=False)
    assert native_runs(jitted, np.arange(10), 2, calls=TRIALS + 1) == TRIALS
    assert native_runs(jitted, np.arange(20), 3) == 0
    assert native_runs(jitted, np.arange(10), 1000) == native_runs(jitted, np.arange(100), 1000) == 1
    assert jitted.compilations == 1


def test_a_detour_comes_to_fit_calls_that_empty_their_arguments():
    def fn(items):
        counts = {}
        while items:
            counts[items.pop()] = 1
        return counts

    jitted = jitcore.jit(fn)
    assert all(jitted([3] * 17) == {3: 1} for _ in range(30))
    assert sum(x.tally.served for x in jitted._dispatcher.variants if not x.is_python) in range(TRIALS, 10)


def test_the_first_small_losses_are_overlooked(monkeypatch):
    monkeypatch.undo()
    assert native_runs(jitcore.jit(cube), 2**40, calls=48) == ledger.FIRST_CREDIT // ledger.RESTART + TRIALS


def test_other_kinds_of_call_take_no_detour():
    jitted = jitcore.jit(cube)
    assert native_runs(jitted, 2**40, calls=TRIALS + 1) == TRIALS
    assert native_runs(jitted, 2.5, calls=3) == 3


def test_a_program_that_rounds_otherwise_keeps_its_calls():
    jitted = jitcore.jit(lambda x, n: np.exp(x).sum() * (n * n * n))
    assert native_runs(jitted, np.zeros(3), 2**40, calls=10) == 10


def exact_for_ints(items, k):
    total = 0
    while k:
        k -= 1
        total += items[k] if isinstance(items[k], int) else np.exp(items[k])
    return total


def test_a_detour_never_takes_the_lists_of_a_program_that_rounds_otherwise():
    jitted = jitcore.jit(exact_for_ints)
    assert native_runs(jitted, [0.0] * N, 2) == 1
    assert native_runs(jitted, [1] * N, 2, calls=10) == 10


def test_lists_that_a_detour_has_taken_get_no_program_that_rounds_otherwise():
    jitted = jitcore.jit(exact_for_ints)
    assert native_runs(jitted, [1] * N, 2, calls=TRIALS) == TRIALS
    assert native_runs(jitted, [0.0] * N, 2, calls=2 * ledger.BACKOFF) == 0
    assert jitted.compilations == 1
    assert native_runs(jitted, np.zeros(N), 2) == native_runs(jitted, [1] * N, N) == 1


def shortest(edges, goal):
    heap, done = [(0.0, 0)], collections.defaultdict(float)
    while heap:
        length, node = heapq.heappop(heap)
        if node == goal:
            return length
        for other in edges[node]:
            if other not in done:
                done[other] = length
                heapq.heappush(heap, (length + math.hypot(node, other) / 2, other))
    return math.inf


X = np.ones(50)
EXACTNESS = {
    "ints": (True, lambda x, y: (x.astype(int) ** 2).sum()),
    "arithmetic": (True, lambda x, y: np.sqrt(abs(x * y - 1)) / (x + y)),
    "math on a number": (True, lambda x, y: math.exp(y) + y**2),
    "math in a search": (True, lambda x, y: shortest(GRAPH, int(y))),
    "a library call": (True, lambda x, y: float(repr(y))),
    "math in lanes": (False, lambda x, y: max(math.exp(v) for v in x)),
    "our own function": (False, lambda x, y: np.exp(y)),
    "a sum": (False, lambda x, y: x.sum()),
    "a sum of a few": (False, lambda x, y: np.sum([y, y * y, 0.1])),
    "a product": (False, lambda x, y: np.outer(x, x) @ np.outer(x, x)),
    "a formula": (False, lambda x, y: np.interp(y, x, x)),
    "complex numbers": (False, lambda x, y: (x + 1j) * (y + 1j)),
}


@pytest.mark.parametrize("expected, fn", EXACTNESS.values(), ids=EXACTNESS)
def test_what_is_known_to_give_pythons_bits(expected, fn):
    assert exactness.is_exact(traced(fn, X, 2.0).function, fastmath=False) is expected


def test_fastmath_spoils_only_floats():
    assert [exactness.is_exact(traced(cube, x).function, fastmath=True) for x in (2, 2.0)] == [True, False]


def test_a_loop_that_could_use_threads_is_counted_from_outside():
    def fn(graph, out):
        for i in range(len(graph)):
            total = 0
            for other in graph[i]:
                total += other & 3
            out[i] = total

    def size_of_loops(trace):
        return [len(list(op.walk())) for op in trace.function.body.ops if op.kind is ops.FOR]

    before = traced(fn, GRAPH, np.zeros(N, int))
    after, site = metered(before)
    verify(after.function)
    assert site == len(before.sites)
    assert size_of_loops(after) == size_of_loops(before) != []


def test_a_recursion_that_overflows_starts_again_only_once():
    @jitcore.jit
    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)

    assert [factorial(40) for _ in range(10)] == [math.factorial(40)] * 10
    assert sum(x.tally.served for x in factorial._dispatcher.variants) == TRIALS


def test_calls_that_keep_raising_go_to_python():
    @jitcore.jit
    def checked(x):
        if x < 0:
            raise ValueError("negative")
        return x

    for _ in range(10):
        with pytest.raises(ValueError, match="negative"):
            checked(-1.0)
    assert [x.tally.served for x in checked._dispatcher.variants] == [TRIALS]


def test_a_generator_with_nothing_to_compile_sheds_its_driver():
    @jitcore.jit
    def labels(items):
        for item in items:
            yield json.dumps(item)

    first = labels([1, 2])
    assert first.gi_code is not labels.__wrapped__.__code__ and list(first) == list(labels([1, 2])) == ["1", "2"]
    assert labels([1, 2]).gi_code is labels.__wrapped__.__code__


def widths(values, limit):
    total = 0
    for value in values:
        if value > limit:
            total += width(value)
    return total


def width(value):
    return len(f"{value:8.2f}") if value else 0


def test_a_loop_stays_compiled_only_while_it_seldom_calls_python():
    jitted, values = jitcore.jit(widths), np.arange(200.0)
    assert native_runs(jitted, values, 0.0, calls=10) == TRIALS
    assert any(native_runs(jitted, values, 197.0) for _ in range(ledger.BACKOFF))
    assert native_runs(jitted, values, 197.0, calls=10) == 10


def test_a_region_that_keeps_losing_is_given_up(monkeypatch):
    def fn(text, k):
        json.dumps(k)
        while text[k] != "!":
            k += 1
        return k

    reports, report = [], ledger.Ledger._report
    monkeypatch.setattr(ledger.Ledger, "_report", lambda *args: reports.append(None) or report(*args))
    jitted, text = jitcore.jit(fn), TEXT + "!"
    for calls in 100, 200:
        reports.clear()
        assert [jitted(text, len(TEXT) - 2) for _ in range(calls)] == [len(TEXT)] * calls
        assert bool(reports) is (calls == 100)


def test_a_time_loop_with_rare_output_gets_no_meter():
    def fn(u, steps):
        for step in range(steps):
            u[1:] += u[:-1]
            if step % 100 == 0:
                print(step)

    assert metered(traced(fn, np.ones(100), 5))[1] is None
