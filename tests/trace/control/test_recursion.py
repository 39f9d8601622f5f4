"""Recursion on run-time values. Most programs run in the interpreter; a few, with each kind of frame, natively."""

import functools
import sys
import threading

import numpy as np
import pytest

import jitcore
from jitcore.ir import ops
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace
from tests.support.cloning import clone
from tests.support.compare import Tolerance, assert_matches, assert_same_call
from tests.support.interpreted import interpreted
from tests.trace.python.checking import K, X, refused

LEFT, RIGHT = np.array([1, 3, -1, -1, 5, -1]), np.array([2, 4, -1, -1, -1, -1])
IMAGE = (np.random.default_rng(3).random((5, 6)) < 0.3).astype(np.uint8)


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def ackermann(m, n):
    if m == 0:
        return n + 1
    return ackermann(m - 1, 1 if n == 0 else ackermann(m, n - 1))


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def female(n):
    return n - male(female(n - 1)) if n else 1


def male(n):
    return n - female(male(n - 1)) if n else 0


def quicksort(a, lo, hi):
    if hi <= lo:
        return
    pivot, i, j = a[(lo + hi) // 2], lo, hi
    while i <= j:
        while a[i] < pivot:
            i += 1
        while pivot < a[j]:
            j -= 1
        if i <= j:
            a[i], a[j] = a[j], a[i]
            i, j = i + 1, j - 1
    quicksort(a, lo, j)
    quicksort(a, i, hi)


def merge_sort(a):
    if len(a) < 2:
        return a
    left, right = merge_sort(a[: len(a) // 2]), merge_sort(a[len(a) // 2 :])
    out, i, j = np.empty_like(a), 0, 0
    while i < len(left) and j < len(right):
        if left[i] <= right[j]:
            out[i + j], i = left[i], i + 1
        else:
            out[i + j], j = right[j], j + 1
    out[i + j :] = left[i:] if i < len(left) else right[j:]
    return out


def sorted_list(items):
    if len(items) < 2:
        return items
    pivot, rest = items[0], items[1:]
    low, high = sorted_list([x for x in rest if x < pivot]), sorted_list([x for x in rest if x >= pivot])
    return low + [pivot] + high  # noqa: RUF005


def height_and_total(left, right, values, node):
    if node < 0:
        return 0, 0.0
    (a, x), (b, y) = (height_and_total(left, right, values, child[node]) for child in (left, right))
    return max(a, b) + 1, x + y + values[node]


def queens(n):
    columns, count = np.zeros(n, np.int64), 0

    def place(row):
        nonlocal count
        if row == n:
            count += 1
            return
        for column in range(n):
            if all(columns[r] != column and abs(columns[r] - column) != row - r for r in range(row)):
                columns[row] = column
                place(row + 1)

    place(0)
    return count


def permutations(n):
    found, path, used = [], [], [False] * n

    def extend():
        if len(path) == n:
            found.append(path[:])
        for i in range(n):
            if not used[i]:
                used[i] = True
                path.append(i)
                extend()
                path.pop()
                used[i] = False

    extend()
    return found


def subsets(a, k, chosen, found):
    if k == len(a):
        found.append(sum(chosen))
    else:
        subsets(a, k + 1, chosen, found)
        subsets(a, k + 1, chosen + [a[k]], found)  # noqa: RUF005


def fill(image, i, j):
    if not (0 <= i < image.shape[0] and 0 <= j < image.shape[1]) or image[i, j]:
        return 0
    image[i, j] = 2
    return 1 + sum(fill(image, i + di, j + dj) for di, dj in ((1, 0), (0, 1), (-1, 0), (0, -1)))


def has_sum(a, start, target):
    for i in range(start, len(a)):  # noqa: SIM110
        if a[i] == target or (a[i] < target and has_sum(a, i + 1, target - a[i])):
            return True
    return False


def hanoi(n, source, spare, target):
    if n:
        hanoi(n - 1, source, target, spare)
        target.append(source.pop())
        hanoi(n - 1, spare, source, target)


def memoized(n):
    known = {}

    def ways(k):
        if k not in known:
            known[k] = 1 if k < 2 else ways(k - 1) + ways(k - 2)
        return known[k]

    return ways(n)


def fft(x):
    if len(x) == 1:
        return x.astype(complex)
    even, odd = fft(x[::2]), fft(x[1::2]) * np.exp(-2j * np.pi * np.arange(len(x) // 2) / len(x))
    return np.concatenate([even + odd, even - odd])


def filled_by_callee(n, out):
    """The callee appends to a list that its caller has made, and reads afterwards."""
    own = []
    if n > 0:
        filled_by_callee(n - 1, own)
    out.append(len(own) + sum(own) + n)


def first_negative(a, i=0):
    if i == len(a):
        return None
    return a[i] if a[i] < 0 else first_negative(a, i=i + 1)


def nested_sums(a, depth):
    """Each frame keeps an array of its own across the call, through several moves of the stack."""
    own = a + depth
    return own if depth == 0 else nested_sums(own[::-1], depth - 1) * 0.5 + own


def caught_outside(a, i):
    def chase(k, steps):
        return steps if a[k] == 0 else chase(k + a[k], steps + 1)

    try:
        return chase(i, 0)
    except IndexError:
        return -1


class Walker:
    def __init__(self):
        self.visits, self.order = 0, []

    def visit(self, node):
        self.visits += 1
        if node >= 0:
            self.visit(LEFT[node])
            self.order.append(int(node))
            self.visit(RIGHT[node])


def walk(walker):
    walker.visit(0)
    return walker.visits, walker.order


def descend(n):
    return 0 if n == 0 else descend(n - 1) + 1


PROGRAMS = [
    (fib, 7), (ackermann, 2, 2), (is_even, 7), (female, 6), (quicksort, X, 0, 23), (merge_sort, X[:9]),
    (sorted_list, K.tolist()), (height_and_total, LEFT, RIGHT, X, 0), (queens, 4), (permutations, 3),
    (subsets, K[:3], 0, [], []), (fill, IMAGE, 2, 1), (has_sum, K[:5], 0, 12), (hanoi, 3, [3, 2, 1], [], []),
    (memoized, 12), (fft, X[:8]), (filled_by_callee, 3, []), (first_negative, X), (first_negative, abs(X)),
    (caught_outside, K, 0), (caught_outside, K + 1, 0), (walk, Walker()), (quicksort, X, 0, 24),
]  # fmt: skip


@pytest.mark.parametrize("row", PROGRAMS, ids=lambda row: row[0].__name__)
def test_programs(row):
    fn, *args = row
    assert_same_call(interpreted(fn, size_optimizations=False), fn, functools.partial(clone, args), Tolerance.LOOSE)


@pytest.mark.parametrize(
    "row", [(merge_sort, np.tile(X, 9)), (nested_sums, X, 150), (permutations, 4)], ids=["sort", "deep", "lists"]
)
def test_natively(row):
    assert_matches(*row)


def test_a_jitted_function_that_calls_itself():
    @jitcore.jit(strict=True)
    def gcd(a, b):
        return a if b == 0 else gcd(b, a % b)

    assert [gcd(12, 18), gcd(832040, 514229)] == [6, 1]


def test_depth_is_bounded_by_pythons_limit_and_not_by_the_threads_stack():
    compiled, limit, results = jitcore.jit(descend, strict=True), sys.getrecursionlimit(), []
    assert compiled(limit - 1) == limit - 1
    with pytest.raises(RecursionError):
        compiled(limit)
    size = threading.stack_size(256 << 10)
    sys.setrecursionlimit(10**9)
    try:
        thread = threading.Thread(target=lambda: results.append(compiled(10**6)))
        thread.start()
        thread.join()
    finally:
        sys.setrecursionlimit(limit)
        threading.stack_size(size)
    assert results == [10**6]


def test_an_int_that_outgrows_64_bits_is_left_to_python():
    def factorial(n):
        return n * factorial(n - 1) if n else 1

    with pytest.warns(jitcore.FallbackWarning):
        assert jitcore.jit(factorial)(25) == factorial(25)


def hashed(a, i, code, log):
    if i == len(a):
        return code
    a[i] += 1
    own = [i]
    for k in range(2):
        own.append(k)
        if k:
            code = hashed(a, i + 1, code * 1000003, log)
    log.append(len(own))
    a[i] += code % 7
    return code + sum(own)


def ping(a, n, code):
    a[0] += 1
    return code if n == 0 else pong(a, n - 1, 2, code * 100003) + n


def pong(a, n, k, code):
    a[1] += 1
    return (ping(a, n, code) if k == 0 else pong(a, n, k - 1, code * 7)) + k


@pytest.mark.parametrize("fn", [lambda a: (hashed(a, 0, 1, log := []), log), lambda a: ping(a, 6, 1)])
def test_python_takes_over_all_the_calls_after_a_write(fn):
    compiled, ours, theirs = jitcore.jit(fn), np.zeros(9, int), np.zeros(9, int)
    assert compiled(ours) == fn(theirs)
    assert not compiled.explain(ours).interpreted
    np.testing.assert_array_equal(ours, theirs)


def test_changing_its_own_lists_does_not_keep_a_call_from_starting_again():
    def subset_sums(weights):
        chosen, sums = [], []

        def choose(k):
            if k == len(weights):
                sums.append(sum(chosen))
                return
            choose(k + 1)
            chosen.append(int(weights[k]))
            choose(k + 1)
            chosen.pop()

        choose(0)
        return sums

    compiled = jitcore.jit(subset_sums)
    assert compiled(K[:5]) == subset_sums(K[:5])
    assert not compiled.explain(K[:5]).interpreted


def test_many_static_calls_are_compiled_once():
    body = trace(lambda: fib(25), (), {}, SizeHistory(True)).function.body
    assert ops.LOOP in {op.kind for op in body.ops}
    assert len(list(body.walk())) < 200


def test_a_list_that_a_deeper_call_changes_while_it_is_iterated():
    def grow(n):
        items = list(range(n))

        def visit(depth):
            total = 0
            if depth < 1:
                for item in items:
                    total += item + visit(depth + n - 2)
            if len(items) < 5:
                items.append(10)
            return total

        return visit(0)

    with pytest.warns(jitcore.FallbackWarning):
        assert jitcore.jit(grow)(3) == grow(3)


def guarded(n):
    try:
        return 1 // n + guarded(n - 1)
    except ZeroDivisionError:
        return 0


def tree(n):
    return (tree(n - 1), tree(n - 2)) if n > 0 else n


def countdown(n):
    if n > 0:
        yield n
        yield from countdown(n - 1)


test_a_call_inside_try = refused("inside `try`", 3)(guarded)
test_a_recursive_type = refused("keep changing", 3)(tree)
test_a_generator = refused("in a generator", 3)(lambda n: sum(countdown(n)))


def scaled(tree):
    if isinstance(tree, dict):
        return {name: scaled(tree[name]) for name in tree}
    if isinstance(tree, list):
        return [scaled(item) for item in tree]
    return tree * 2


def test_a_long_walk_over_nested_arrays_is_inlined_without_a_second_trace(monkeypatch):
    monkeypatch.delattr("jitcore.trace.control.recursion.call")
    weights = [{name: np.full(2, k) for name in "abcdefgh"} for k in range(6)]
    result = interpreted(scaled)(weights)
    assert [layer["h"].tolist() for layer in result] == [[2 * k] * 2 for k in range(6)]
