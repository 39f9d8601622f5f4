"""What is left to Python because copying or boxing would take longer than the work, and what is still compiled."""

import collections
import dataclasses
import json
import math
import statistics

import numpy as np
import pytest

import jitcore
from jitcore.driver.adapter import Adapter
from jitcore.driver.cost_model import estimates
from jitcore.driver.mixed import region
from jitcore.ir import ops
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.core.budget import MAX_APART
from jitcore.trace.tracer import Refused, TraceResult

N = 2000
FLOATS = [k / N for k in range(N)]
INTS = [k % 50 for k in range(N)]
WORDS = [f"word {k % 50}" for k in range(N)]
LINES = [word * 40 for word in WORDS]
TEXT = "abcd" * 25_000
ROWS = [{"id": k, "city": WORDS[k], "amount": FLOATS[k]} for k in range(N)]
GRAPH = [[(k + step) % N for step in (1, 7, 30)] for k in range(N)]


@dataclasses.dataclass
class Point:
    x: float
    y: float


def sums_by_city(rows):
    totals = {}
    for row in rows:
        totals[row["city"]] = totals.get(row["city"], 0.0) + row["amount"]
    return totals


def counts(items):
    found = collections.defaultdict(int)
    for item in items:
        found[item] += 1
    return found


def first_match(rows, wanted):
    for row in rows:
        if row["id"] == wanted:
            return row["amount"]
    return -1.0


def first_above(items, limit):
    i = 0
    while items[i] < limit:
        i += 1
    return i


def first_few(items):
    out = []
    for x in items:
        if x > 0:
            out.append(x)
            if len(out) == 10:
                break
    return out


def scales_in_place(items):
    for i in range(len(items)):
        items[i] *= 2.0


def collects_odd(items, out):
    for item in items:
        if item % 2:
            out.append(item)


LOSSES = {
    "grouping by a string": (sums_by_city, ROWS),
    "counting strings": (counts, WORDS),
    "a glance at long strings": (lambda lines: sum(1 for line in lines if line[0] == "w"), LINES),
    "a search that returns": (first_match, ROWS, 3),
    "a search by index": (first_above, FLOATS, 0.01),
    "any": (lambda items: any(x > 0.01 for x in items), FLOATS),
    "the first few matches": (first_few, FLOATS),
    "a slice": (lambda items: sum(x * x for x in items[-30:]), FLOATS),
    "long strides": (lambda items: sum(items[i] for i in range(0, len(items), 100)), FLOATS),
    "a list of zeros as the result": (lambda n: [0.0] * n, N),
    "one row": (lambda graph, k: sum(other * other + 1 for other in graph[k]), GRAPH, 5),
    "a dict as the result": (lambda rows: {row["id"]: row for row in rows}, ROWS),
    "records as the result": (lambda rows: [{"net": row["amount"] * 0.8} for row in rows], ROWS),
    "objects as the result": (lambda x: [Point(x[i], 2 * x[i]) for i in range(len(x))], np.ones(N)),
    "pairs as the result": (lambda a, b: [(x, y) for x, y in zip(a, b, strict=False)], FLOATS, FLOATS[:]),
    "lists as the result": (lambda items: [items[i : i + 10] for i in range(0, len(items), 10)], FLOATS),
    "sorted": (lambda items: sorted(items)[len(items) // 2], FLOATS),
    "one item of a long tuple": (lambda items, k: items[k], tuple(FLOATS[:200]), 5),
    "a part of a long string": (lambda text, k: sum(text[i] == "a" for i in range(k, k + 40)), TEXT, 5),
    "writing back": (scales_in_place, FLOATS),
    "appending to the caller's list": (collects_odd, INTS, []),
}


def smooths(items):
    out, mean = [], 0.0
    for x in items:
        mean = 0.9 * mean + 0.1 * x
        out.append(mean)
    return out


def sums_by_index(items):
    total, i = 0.0, 0
    while i < len(items):
        total += items[i]
        i += 1
    return total


def distances(graph, start):
    found, todo = {start: 0}, [start]
    while todo:
        for other in graph[node := todo.pop()]:
            if other not in found:
                found[other] = found[node] + 1
                todo.append(other)
    return found


GAINS = {
    "counting ints": (counts, INTS),
    "counting an array": (counts, np.array(INTS)),
    "a list of numbers as the result": (smooths, FLOATS),
    "a while loop to the end": (sums_by_index, FLOATS),
    "many searches": (lambda items, limits: sum(first_above(items, x) for x in limits), FLOATS, np.zeros(100)),
    "every character": (lambda lines: sum(1 for line in lines for c in line if c == "w"), LINES),
    "a walk through a graph": (distances, GRAPH, 5),
}


def traced(fn, *args) -> TraceResult:
    return Adapter(fn, thrifty=True).trace(args, {}, SizeHistory(True)).traced


@pytest.mark.parametrize("name", LOSSES)
def test_what_python_does_faster_is_left_to_it(name):
    with pytest.raises(Refused, match="takes longer to"):
        traced(*LOSSES[name])


@pytest.mark.parametrize("name", GAINS)
def test_what_repays_its_copies_is_compiled(name):
    fn, first, *rest = GAINS[name]
    assert [x.length for x in traced(fn, first, *rest).copied] == [N] * isinstance(first, list)


def test_a_compilation_makes_one_estimate_which_leaves_the_trace_alone(monkeypatch):
    made, estimate = [], estimates.estimate

    def spy(trace):
        before = dict(vars(trace))
        made.append(estimate(trace))
        assert vars(trace) == before
        return made[-1]

    monkeypatch.setattr(estimates, "estimate", spy)
    assert jitcore.jit(lambda items, k: items[k])(FLOATS[:20], 7) == FLOATS[7]
    assert [len(x.guards) for x in made] == [1]


def test_a_library_call_does_not_unbox_long_lists_item_by_item():
    with pytest.raises(Refused, match="list"):
        traced(lambda x: x.tolist(), np.ones((40, 20)))


def test_a_long_tuple_that_repays_its_reading_is_compiled():
    assert len(traced(lambda p, x: np.polyval(p, x), tuple(FLOATS[:200]), np.ones(1000)).examples) > 200


ITEM_BY_ITEM = {
    "unpacking an array": lambda x, parts: max(*x),
    "joining": lambda x, parts: np.concatenate(parts),
    "an array of arrays": lambda x, parts: np.array(parts),
    "a library call": lambda x, parts: np.linalg.lstsq(parts, x)[0],
    "splitting evenly": lambda x, parts: np.array_split(x, len(parts)),
    "splitting at positions": lambda x, parts: np.split(x, range(len(parts))),
}


@pytest.mark.parametrize("fn", ITEM_BY_ITEM.values(), ids=ITEM_BY_ITEM)
def test_code_for_each_item_is_made_only_for_a_few(fn):
    def arguments(count):
        return np.ones(count), tuple(np.ones(2) for _ in range(count))

    assert traced(fn, *arguments(8)).statements
    with pytest.raises(Refused, match="code for each item"):
        traced(fn, *arguments(MAX_APART + 1))


@pytest.mark.parametrize("fn", [lambda x: sum((1, 2) * 5000), lambda x: np.array([x, 2.0] * 5000)])
def test_a_sequence_is_not_repeated_item_by_item_thousands_of_times(fn):
    with pytest.raises(Refused, match="code for each item"):
        traced(fn, 1.0)


def test_a_table_of_thousands_of_cells_is_not_filled_cell_by_cell():
    def fn(table, n):
        return sum(table[i % 20][i % 7] for i in range(n))

    assert traced(fn, (tuple(FLOATS[:20]),) * 20, N).statements
    with pytest.raises(Refused, match="code for each item"):
        traced(fn, (tuple(FLOATS[:60]),) * 60, N)


@pytest.mark.parametrize("total", [math.fsum, statistics.fmean])
def test_an_exact_sum_of_the_callers_list_does_not_copy_it(total):
    def fn(items):
        items.append(0.1)
        return total(items)

    assert not traced(lambda items: total(items), FLOATS).copied
    assert jitcore.jit(fn)(FLOATS[:]) == fn(FLOATS[:])


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_a_loop_over_a_long_string_is_compiled_once_a_call_goes_through_enough_of_it():
    def fn(text, n):
        count = 0
        for i in range(n):
            count += text[i] == "a"
        return count

    jitted = jitcore.jit(fn)
    for n, compilations in (10, 0), (30, 0), (5000, 1):
        assert jitted(TEXT, n) == fn(TEXT, n)
        assert jitted.compilations == compilations


def test_a_glance_at_a_long_string_does_not_encode_it():
    def fn(text, k):
        return len(text), text[k], text[-1] == "\N{SNAKE}"

    text, jitted = "ab\ud800" * N + "\N{SNAKE}", jitcore.jit(fn)
    assert "encode" not in [op.attrs.get("name") for op in traced(fn, text, 0).function.body.walk()]
    for args in (text, 2), (text, -2), ("short", 1):
        assert jitted(*args) == fn(*args)
    with pytest.raises(IndexError, match="string index out of range"):
        jitted(text, len(text))


def test_a_long_string_that_a_loop_goes_through_is_asked_for_nothing_else():
    body = traced(lambda text: sum(text[i] == "a" for i in range(len(text))), "abc" * N).function.body
    assert [op.attrs["name"] for op in body.walk() if isinstance(op.kind, ops.Call)] == ["encode"]


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_a_loop_that_copies_a_list_after_each_side_exit_goes_back_to_python(monkeypatch):
    def fn(items):
        total = 0.0
        for i in range(len(items)):
            total += items[i] * items[i] + 1
            if i % 100 == 0:
                json.dumps(i)
        return total

    entries, enter = [], region.Metered.__call__
    monkeypatch.setattr(region.Metered, "__call__", lambda *args: entries.append(None) or enter(*args))
    items = FLOATS * 25
    assert jitcore.jit(fn)(items) == fn(items)
    assert 0 < len(entries) <= 2 * region.COSTLY_ENTRIES
