"""Sets, deques, heaps, and dicts whose keys are computed at run time."""

import bisect
import heapq
import traceback
from collections import Counter, defaultdict, deque

import numpy as np
import pytest

import jitcore
from tests.support.compare import assert_matches
from tests.trace.python.checking import K, X, matches, refused

RNG = np.random.default_rng(3)
KEYS = RNG.integers(-40, 40, 300)
GRID = RNG.random((9, 11))


@matches((GRID < 0.8,), (GRID < 0.5,))
def test_breadth_first_search(is_open):
    distance, queue = {(0, 0): 0}, deque([(0, 0)])
    while queue:
        i, j = queue.popleft()
        for di, dj in ((0, 1), (1, 0)):
            cell = i + di, j + dj
            if 0 <= cell[0] < 9 and 0 <= cell[1] < 11 and is_open[cell] and cell not in distance:
                distance[cell] = distance[i, j] + 1
                queue.append(cell)
    return distance


@matches((GRID[:, :9],))
def test_shortest_paths(weights):
    distance, done, heap = np.full(len(weights), np.inf), set(), [(0.0, 0)]
    while heap:
        d, node = heapq.heappop(heap)
        if node in done:
            continue
        done.add(node)
        distance[node] = d
        for other in range(len(weights)):
            heapq.heappush(heap, (d + float(weights[node, other]), other))
    return distance, done


@matches((K,), (K[:0],))
def test_a_heap_has_its_items_where_heapq_puts_them(keys):
    heap = [int(k) for k in keys]
    heapq.heapify(heap)
    return heap.copy(), heapq.heappushpop(heap, 4), heapq.heapreplace(heap, 7), heapq.heappop(heap), heap


@matches((K,))
def test_a_running_median(keys):
    ordered, medians = [], []
    for k in keys:
        bisect.insort(ordered, k)
        medians.append(ordered[len(ordered) // 2])
    return medians, bisect.bisect_left(ordered, 4), bisect.bisect(np.sort(keys), -4, 2, 9, key=lambda k: -k)


@matches((X, 5), (X, 0), (X, -1), (X[:3], 4))
def test_a_sliding_window(x, size):
    window, sums = deque(maxlen=size), []
    for v in x:
        window.append(v)
        sums.append(sum(window))
    return sums, window, window.maxlen, np.array(window), window[-1], isinstance(window, deque)


@matches((KEYS,), (KEYS[:1],))
def test_both_ends_of_a_deque(keys):
    items = deque([1, 2])
    for k in map(int, keys):
        if k > 20:
            items.appendleft(k)
        elif k > -10:
            items.append(k)
        elif k > -30:
            items.rotate(k)
            items[0] += 1
        elif items:
            items.pop()
    return items, 3 in items, list(reversed(items))


@matches((KEYS,), (KEYS[:0],))
def test_a_dict_keeps_its_order_through_removals(keys):
    seen = {}
    for position, k in enumerate(keys):
        if k in seen and position % 3:
            del seen[k]
        else:
            seen[k] = seen.get(k, 0.5) + position
    return seen, list(seen.items()), seen.pop(99, None), type(seen) is dict, max(seen, key=seen.get)


@matches((K,))
def test_equal_numbers_are_one_key(keys):
    table = {int(k): k for k in keys}
    return table[2.0], table[True], -0.0 in table, 0.5 in table, np.float32(3) in table, (1, 2) in table, table[77]


@matches((X.round(),), (X,))
def test_grouping(x):
    groups = defaultdict(list)
    for position, v in enumerate(x):
        groups[v].append(position)
    return groups, {key: len(group) for key, group in groups.items()}


@matches((K, "abracadabra" * 9))
def test_counting(keys, text):
    counts = Counter(keys)
    return counts, counts[-1], counts.most_common(3), counts.total(), Counter(text)


@matches((KEYS,))
def test_a_set_is_iterated_in_python_s_order(keys):
    return list({int(k) * 37 for k in keys})


@matches((KEYS[:30], KEYS[30:90]))
def test_operators_on_sets(first, second):
    a, b = set(first), set(second)
    alias = a
    a -= {first[0]}
    return sorted(a & b), a | b, min(a - b), a <= b, a == b, len(alias)


@matches((K,))
def test_a_change_during_iteration_raises(keys):
    table = dict.fromkeys(keys, 0)
    for key in table:
        table[key + 100] = 1


@matches((K,))
def test_a_loop_sees_the_values_that_it_changes(keys):
    table, seen = dict.fromkeys(keys, 0), []
    for position, value in enumerate(table.values()):
        table[keys[-1]] = position
        seen.append(value)
    return seen


@matches((3,), (4,))
def test_keys_become_constants_where_a_table_will_not_do(n):
    table = {k: {"k": k} for k in range(n)}
    table[1]["k"] += 1
    return table


@refused("the order of a set", K)
def test_the_order_of_a_set_that_lost_items_is_not_guessed(keys):
    items = set(keys)
    items.discard(3)
    return list(items)


@refused("the method set.pop", K)
def test_what_a_model_lacks_is_refused(keys):
    return set(keys).pop()


def test_a_key_that_is_nan_is_left_to_python():
    with pytest.warns(jitcore.FallbackWarning, match="NaN"):
        assert_matches(lambda x: len({v for v in x}), np.array([1, np.nan, np.nan]), strict=False)  # noqa: C416


def test_an_error_points_to_the_user_s_line():
    def drain(keys):
        queue = deque(keys)
        while True:
            queue.popleft()

    with pytest.raises(IndexError, match="empty deque") as caught:
        jitcore.jit(drain, strict=True)(K)
    assert traceback.extract_tb(caught.tb)[-1].line == "queue.popleft()"


@matches((K,))
def test_a_copy_of_one_dict_or_another(keys):
    first, second = {"a": 1}, dict.fromkeys(keys, 2)
    return dict(first if keys[0] > 99 else second), dict(second if keys[0] > 99 else first)


@matches((X,))
def test_columns_of_a_list_that_grew(x):
    positions, values = zip(*[(i, v) for i, v in enumerate(x) if v > 0])  # noqa: B905
    return positions, values[1:], np.array(positions) * np.array(values), max(values), isinstance(values, tuple)


@matches((X,), (X[:1],))
def test_a_starred_target_takes_any_number_of_items(x):
    first, *middle, last = x[x > -9]
    return first, middle, last


def loses_items(n):
    items = set()
    for i in range(n):
        items.add(i * 7 % 1000)
    for i in range(n - 5):
        items.discard(i * 7 % 1000)
    return items


def looks_at_what_is_left(n):
    items = loses_items(n)
    return list(items), sum(1 / (x + 1) for x in items), items.pop()


def combines_sets(n):
    first, second = {i * 37 for i in range(n)}, {i * 74 for i in range(9)}
    return first & second, second | first


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize("fn", [loses_items, looks_at_what_is_left, combines_sets])
def test_a_set_that_reaches_python_has_python_s_order(fn):
    assert repr(jitcore.jit(fn)(900)) == repr(fn(900))
