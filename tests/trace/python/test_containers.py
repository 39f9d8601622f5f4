"""Lists, tuples, dicts and strings."""

import copy
import itertools
import operator

import numpy as np
import pytest

import jitcore
from tests.trace.python.checking import K, M, X, matches, refused

TABLE = tuple(k * k % 17 for k in range(40))
PAIRS = {"A": "T", "T": "A", "C": "G", "G": "C"}
DNA = "GATTACACCGTAGGCTTAACGT"


@matches((K, K[::-1]), (K[:3], K[:2]), (K[:0], K))
def test_table_of_lists(a, b):
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            same = a[i - 1] == b[j - 1]
            table[i][j] = table[i - 1][j - 1] + 1 if same else max(table[i - 1][j], table[i][j - 1])
    return table[-1][-1], table, np.array(table)


@matches((X, 7))
def test_table_whose_items_change_type(x, n):
    cost = [[0 for _ in range(n)] for _ in range(n)]
    for i in range(1, n):
        row = cost[i]
        for j in range(n):
            row[j] += cost[i - 1][j - 1] + x[j]
    return cost, np.array(cost)


@matches((5,), (20,))
def test_rows_that_are_one_list(n):
    row = [0] * n
    rows = []
    for _ in range(n):
        rows.append(row)
    rows[n // 2][1] = 7
    row.append(3)
    return [sum(r) for r in rows]


@matches((K, K[::-1], 10))
def test_adjacency_lists(sources, targets, n):
    neighbours = [[] for _ in range(n)]
    for u, v in zip(sources, targets, strict=True):
        neighbours[u].append(int(v))
    distance, queue = [None] * n, [4]
    distance[4] = 0
    while queue:
        u = queue.pop(0)
        for v in neighbours[u]:
            if distance[v] is None:
                distance[v] = distance[u] + 1
                queue.append(v)
    return distance, neighbours


@matches((8,))
def test_triangle(n):
    rows = [[1]]
    for _ in range(n):
        last = rows[-1]
        rows.append([1] + [last[j] + last[j + 1] for j in range(len(last) - 1)] + [1])
    return rows


@matches((3,), (18,))
def test_three_levels(n):
    cube = [[[i + j + k for k in range(2)] for j in range(n)] for i in range(3)]
    cube[n % 3][n - 1][n % 2] = -1
    return cube


def edit_distance(a, b):
    previous = list(range(len(b) + 1))
    for i, p in enumerate(a, 1):
        current = [i]
        for j, q in enumerate(b, 1):
            current.append(min(previous[j] + 1, current[-1] + 1, previous[j - 1] + (p != q)))
        previous = current
    return previous[-1]


@matches(("kitten", "sitting"), ("flaw", "lawn"), ("", "ü𝄞"), (DNA * 4, DNA[::-1]), (b"abc", b"abd"), (K, K[3:]))
def test_edit_distance(a, b):
    return edit_distance(a, b)


@matches((DNA,), ("acgt",), (DNA + "X",))
def test_characters(sequence):
    sequence = sequence.upper()
    counts, code = {"A": 0, "C": 0, "G": 0, "T": 0}, 0
    for i in range(len(sequence)):
        counts[sequence[i]] += 1
        code = (code * 31 + ord(sequence[i]) - ord("A")) % 1000003
    mirror = "".join(PAIRS[letter] for letter in reversed(sequence))
    strong = sum(letter in "GC" for letter in sequence)
    return counts, code, mirror, strong, sequence[1:3], sequence[-1], chr(65 + code % 26), sequence.count("TA")


@matches((1234,))
def test_digits(n):
    return sum(int(digit) for digit in str(n)), "0123456789abcdef"[n % 16], str(n) == str(n)[::-1]


@matches((K,))
def test_swapped_lists(k):
    old, new = [0.0] * len(k), [1.0] * len(k)
    for v in k:
        for i in range(1, len(k)):
            new[i] = old[i - 1] + v
        old, new = new, old
    return old, new


@matches((K,), (K[:0],))
def test_list_methods(k):
    stack = []
    for v in k:
        while stack and stack[-1] > v:
            stack.pop()
        stack.append(v)
    other = [*[1, 2], 3]
    other += stack
    other.insert(1, 9)
    other.insert(-99, 8)
    other.remove(2)
    other.reverse()
    del other[0]
    ordered = other[:]
    ordered.sort(reverse=True)
    return stack, other, ordered, other.index(9), other.count(1), 7 in other, ordered == other, other[::2], stack.pop()


@matches((X,))
def test_sorted_tuples(x):
    ranked = sorted(((abs(v), i) for i, v in enumerate(x)), reverse=True)
    order = sorted(range(len(x)), key=lambda i: x[i])
    return ranked[:3], order, min(ranked, key=operator.itemgetter(1)), max(x, key=abs), sorted([x[1], 0, x[0]])


@matches((M,))
def test_records(m):
    history = []
    for i, row in enumerate(m):
        if row[0] > 0:
            history.append({"step": i, "row": row * 2, "ends": (row[0], row[-1])})
    rows = [[i, row.sum()] for i, row in enumerate(m)]
    return history, sum(record["step"] for record in history), rows, np.array(rows)


@matches((M,))
def test_dict_of_lists(m):
    history = {"low": [], "high": [], "n": 0}
    for row in m:
        history["low" if row[0] < 0 else "high"].append(row.max())
        history["n"] += 1
    return history, {name: 2 * value for name, value in history.items() if name == "n"}


@matches((X,))
def test_dict_views_are_live(x):
    d = {"a": x[0], "b": x[1]}
    values = d.values()
    for key, value in d.items():
        d["b"] = value + d[key]
    return sum(values), bool({}.keys()), d.get("c", 0), d.pop("a"), {**d, "z": 1}, list(d), "b" in d


@matches((K,))
def test_constant_tables(k):
    moves = [(0, 1), (1, 0), (0, -1), (-1, 0), (2, 2)]
    x = y = 0
    for v in k:
        dx, dy = moves[v % 5]
        x, y = x + dx * TABLE[v], y + dy
    return x, y, TABLE.index(k[0] * 0 + 4)


@matches(([3, 1, 2],), (K.tolist(),), (X.tolist(),), (X.tolist() * 60,), ([],), ([1.5, 2, True],))
def test_a_callers_list_is_changed(items):
    for i in range(1, min(len(items), 30)):
        j = i
        while j and items[j - 1] > items[j]:
            items[j - 1], items[j] = items[j], items[j - 1]
            j -= 1
    print(items[:40], f"{items}"[:50])
    items.append(items[0])
    return items, np.sum(items)


@matches(([[1, 2], [3, 4]], 1), ([[1.5], [2.5, 1.0]], 0))
def test_a_callers_nested_list(rows, k):
    rows[k][0] += 1
    return sum(v for row in rows for v in row)


@matches(([(float(k), k / 2) for k in range(50)],))
def test_a_callers_points(points):
    return sum(x * y for x, y in points)


@matches((X, []), (X, [1]), (X[:3], []))
def test_a_log(x, log):
    for i in range(5):
        log.append((i, x[i]))


@matches((X, []), (X, [1.0]))
def test_a_log_that_is_read(x, log):
    for v in x:
        log.append(v)
    return len(log)


def one_list_twice():
    shared = [1, 2]
    return shared, shared


@matches(([1, 2], [1, 2]), one_list_twice, ([1, 2], [1, 2]))
def test_one_list_passed_twice(a, b):
    a[0] = 5
    return b[0], a is b


@matches(({"w": X, "rate": 0.1}, 3), ({"w": K, "rate": 2, "n": 1}, 2))
def test_a_callers_dict_is_changed(state, n):
    state["trace"] = []
    for _ in range(n):
        state["w"] = state["w"] * state["rate"]
        state["n"] = state.get("n", 0) + 1
        state["trace"].append(state["w"][0])


@matches((X,))
def test_unpacking_and_star_arguments(x):
    def f(a, /, b=2, *rest, c, d=4, **more):
        return a + b + sum(rest) + c * d, more

    first, *middle, (p, q) = x[0], 1, 2, x[1:3]
    return f(first, *middle, p, c=q), f(1, c=2, **{"e": x}), (first, p) < (first, q), (1, p) == (1, p)


@matches((X,))
def test_lists_share_no_state_by_accident(x):
    a = [x[0]]
    b, c = a, a.copy()
    if x[0] > 0:
        b.append(1)
    return a, b, c, a is b, a is c


@refused("changes length", K)
def test_a_list_that_grows_while_it_is_iterated(k):
    items = [1]
    for v in items:
        if v < k[0]:
            items.append(v + 1)
    return items


@refused("keeping a changing dict", X, [])
def test_a_record_changed_after_it_was_logged(x, log):
    record = {"n": 0}
    for _ in x:
        record["n"] += 1
        log.append(record)


@refused("keeping a changing dict", X)
def test_a_record_changed_inside_a_growing_list(x):
    records = [{"v": v} for v in x]
    records[3]["v"] = 0
    return records


@matches((X,), (X[:0],))
def test_the_best_record_so_far(x):
    best = None
    for i, v in enumerate(x):
        candidate = {"i": i, "v": v}
        if best is None or candidate["v"] > best["v"]:
            best = candidate
    return best


@matches((X,))
def test_two_names_for_a_list_made_in_a_loop(x):
    longest, run, runs = [], [], []
    for v in x:
        if v > 0:
            run.append(v)
        elif run:
            runs.append(run)
            run = []
        if len(run) > len(longest):
            longest = run
    return longest, runs


@matches((X, 3), (X, -40), (X, 40))
def test_slice_assignment(x, n):
    a, b = [0.0] * len(x), list(x)
    a[2:n] = b[1:n]
    a[n:1] = (1, 2)
    a[:] = a[::-1]
    del b[:n]
    return a, b, copy.copy(b), copy.deepcopy(x)


@matches((X, 5))
def test_lists_of_arrays(x, n):
    weights, outputs = [np.full(len(x), float(i)) for i in range(n)], [x]
    for w in weights:
        outputs.append(np.tanh(outputs[-1] * w))
    for i in reversed(range(n)):
        weights[i] -= outputs[i]
    return weights, np.stack(outputs), np.mean(outputs, axis=0)


@matches((np.zeros(1, int),))
def test_a_run_time_index_into_a_list_of_one_record(k):
    return [(1, None)][k[0]]


@matches(({"a": 1}, 1), ({"a": 1}, 0))
def test_update_stores_each_pair_as_it_comes(table, n):
    table.update((new, table[old] + 1 // k) for old, new, k in [("a", "b", 1), ("b", "c", n)])


@matches((X, 2), (X, 5))
def test_unpacking_takes_one_item_too_many(x, n):
    def visit(k):
        x[k] = 0
        return k

    first, _ = map(visit, range(n))
    _, second = (visit(k) for k in itertools.count(10))
    return first, second


@matches((X, 2), (X, 3), (X, 4))
def test_zip_asks_the_earlier_iterables_for_one_more_item(x, n):
    def visit(k):
        x[k] = 0
        return k

    return list(zip(map(visit, range(3)), range(n), map(visit, range(10, 20))))  # noqa: B905


@matches((X,))
def test_what_is_not_a_sum_or_a_plain_bool(x):
    return x[0] == "a", sum(["b"], "a") if x[1] > 100 else list(np.ndindex(-1 if x[2] > 100 else 1))


@pytest.mark.filterwarnings("ignore::jitcore.errors.FallbackWarning")
def test_searches_find_nans_and_arrays_by_identity():
    def count(item, n):
        return item in [np.nan, 1.0], [np.nan, 1.0].count(item)

    def is_listed(item, n):
        return item in [item for _ in range(int(item[0]) + n)]

    assert [jitcore.jit(count)(x, 0) for x in (np.nan, float("nan"), 1.0)] == [(True, 1), (False, 0), (True, 1)]
    assert jitcore.jit(is_listed)(np.ones(3), 2)
