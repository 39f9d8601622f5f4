"""A surprise after a visible effect: Python goes on from there, and no effect is repeated or lost."""

import collections
import functools
import heapq
import math
import traceback

import numpy as np
import pytest

import jitcore
from jitcore.ir import ops
from jitcore.passes.cpu.pipeline import CPU_PIPELINE
from jitcore.passes.options import Options
from jitcore.passes.pipeline import run_passes
from jitcore.trace import tracer
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.core.budget import EFFORT, Budget
from tests.support.cloning import clone
from tests.support.compare import Tolerance, assert_same_call
from tests.support.forced import forced_splits

pytestmark = pytest.mark.filterwarnings("ignore:.*runs (in part )?as plain Python(?!.*bug):jitcore.FallbackWarning")


def traced(fn, *args):
    return tracer.trace(fn, args, {}, SizeHistory(True), budget=Budget(EFFORT)).function


def exits_in(fn, *args):
    return sum("deopt" in op.attrs for op in traced(fn, *args).body.walk())


def assert_resumes(fn, *args):
    assert_same_call(jitcore.jit(fn), fn, functools.partial(clone, args), Tolerance.EXACT)


def after_a_write(x, n):
    x[0] += 1
    return x, n * n * n


def generator_of_64_bits(x, n):
    for i in range(len(x)):
        n = (n * 6364136223846793005 + 1442695040888963407) % 2**64
        x[i] += (n >> 11) / 2**53
    return n


def nested_loops(x, n):
    found = []
    for k, (a, b) in enumerate(zip(x, reversed(range(len(x))), strict=True), 1):
        j = 0
        while j < 3:
            j += 1
            x[b] += a + j
            if j == 2:
                continue
            n *= 1000 + k
            print(k, j)
        else:
            found.append(k)
        if k == 5:
            break
    else:
        found.append(-1)
    return n, found, j


def in_the_test_of_a_loop(x, n):
    while bump(x, 1) and n * n % 7 + x[0] < 30:
        n *= 2
    return n


def bump(x, n):
    for i in range(len(x)):
        x[i] += 1
        n *= 7
    return n


def bump_twice(x, n):
    return x[0] + bump(x, 1) + bump(x, n) * x[1]


def through_helpers(x, n):
    total = 0
    for _ in range(6):
        total += bump_twice(x, n) % 1000
        n *= 31
    return total


def after_a_call_in_the_statement(x, n):
    x[1] += bump(x, 1) * n * n % 5
    return bump(x, 1) > 0 and n * n * n


def in_a_comprehension(x, n):
    for i in range(len(x)):
        x[i] += sum(n * n * n * k for k in range(i)) % 11
    return x


def inside_a_try(x, n):
    for i in range(len(x)):
        try:
            x[i] += 1
            n = n * n // (4 - i)
        except ZeroDivisionError:
            x[i] = -1
    return n


def unbound_later(x, n):
    x[0] += 1
    if x[0] > 100:
        y = 1
    return n * n * n + y


def library_result_of_another_type(x, n):
    x += 1
    return np.squeeze(np.argwhere(x > 6))


def int_from_a_library(x, n):
    x[0] += 1
    return math.comb(n, 3)


def empty_list(x, n):
    x[0] += 1
    return np.array([i for i in range(len(x)) if x[i] > n])


class Base:
    def step(self, n):
        return n + 1


class Account(Base):
    def __init__(self):
        self.__total, self.log = 1, []

    def step(self, n):
        self.log.append(n)
        self.__total *= n
        return super().step(self.__total)


def with_objects(x, n):
    account = Account()
    for i in range(len(x)):
        x[i] = account.step(n) % 7
    return account.log, account.step(2)


RESUMED = [
    after_a_write, generator_of_64_bits, nested_loops, in_the_test_of_a_loop, through_helpers,
    after_a_call_in_the_statement, in_a_comprehension, inside_a_try, unbound_later, library_result_of_another_type,
    int_from_a_library, empty_list, with_objects,
]  # fmt: skip


@pytest.mark.parametrize("fn", RESUMED)
def test_one_program_with_exits(fn):
    assert exits_in(fn, np.arange(7.0), 2**30)
    assert_resumes(fn, np.arange(7.0), 2**30)


def inside_a_with(x, n):
    with np.errstate(all="ignore"):
        for i in range(len(x)):
            x[i] += 1
            n *= n
    return n


def with_a_closure(x, n):
    def scaled(k):
        return 3 * k

    for i in range(len(x)):
        x[i] += 1
        n *= scaled(n)
    return n


def counting(x):
    for i in range(len(x)):
        x[i] += 1
        yield i


def driven_by_a_generator(x, n):
    for i in counting(x):
        n *= n + i
    return n


def between_two_stores(x, n):
    x[0], x[n * n * n % 5] = x[0] + 1, 7
    return x


@pytest.mark.parametrize("fn", [inside_a_with, with_a_closure, driven_by_a_generator, between_two_stores])
def test_where_no_exit_can_be_the_function_is_split(fn):
    with pytest.raises(tracer.Refused):
        traced(fn, np.arange(7.0), 2**30)
    assert_resumes(fn, np.arange(7.0), 2**30)


@pytest.mark.parametrize("fn", [nested_loops, through_helpers])
def test_a_region_resumes_too(fn):
    with forced_splits(lambda file, line: line == fn.__code__.co_firstlineno + 1):
        assert_resumes(fn, np.arange(7.0), 2**30)


def test_an_error_after_resuming_has_the_users_frames():
    def fails(x, n):
        x[0] += 1
        return 1 // (n * n * n - 2**90)

    def calls(x, n):
        return fails(x, n) + 1

    def frames(fn):
        with pytest.raises(ZeroDivisionError) as caught:
            fn(np.zeros(1), 2**30)
        return [(x.name, x.lineno) for x in traceback.extract_tb(caught.tb)], caught.value.__context__

    assert frames(jitcore.jit(calls)) == frames(calls)


def test_strict_code_raises_instead():
    with pytest.raises(OverflowError, match="64 bits"):
        jitcore.jit(after_a_write, strict=True)(np.zeros(1), 2**30)


def test_a_counter_needs_neither_a_check_nor_an_exit():
    def count_steps(x, out):
        for i in range(len(x)):
            steps, left = 0, x[i]
            while left > 1:
                left, steps = left / 2, steps + 1 if left > 4 else steps - 2
            out[i] = steps

    function = traced(count_steps, np.ones(9), np.ones(9))
    assert not any("deopt" in op.attrs or op.attrs.get("error") == "NeedsPython" for op in function.body.walk())


def test_an_exit_is_hoisted_as_a_check_is():
    def fill(out, n):
        for i in range(len(out)):
            out[i] = i * n

    compiled = jitcore.jit(fill)
    for n in (3, 2**61):
        assert_same_call(compiled, fill, lambda n=n: (np.zeros(9), n))
    function = run_passes(traced(fill, np.zeros(9), 3), CPU_PIPELINE, Options())
    assert any(op.kind is ops.KERNEL for op in function.body.walk())


def test_the_positions_in_a_heap_or_a_deque_need_no_exits():
    def order(x):
        heap, queue = [], collections.deque()
        for i in range(len(x)):
            heapq.heappush(heap, x[i])
            queue.append(i)
            x[i] = 0
        while heap:
            x[queue.popleft()] = heapq.heappop(heap)

    assert exits_in(order, np.ones(40)) == 0


def test_only_a_list_with_the_callers_arrays_is_visible():
    def fill(x, n, shares):
        rows = [x if shares else np.zeros(3) for _ in range(n)]
        for i in range(n):
            rows[i][0] += 1
        return n * n * n

    assert exits_in(functools.partial(fill, shares=False), np.ones(3), 40) == 0
    assert exits_in(functools.partial(fill, shares=True), np.ones(3), 40) > 0


def test_an_object_that_is_called_resumes_as_a_function_does():
    class Cube:
        def __call__(self, x, n):
            return after_a_write(x, n)

    assert exits_in(Cube(), np.ones(3), 2**30)
    assert_resumes(Cube(), np.ones(3), 2**30)


def test_a_variable_that_a_closure_deletes_is_an_unbound_local_after_resuming():
    def fn(x, n):
        def forget():
            nonlocal kept
            del kept

        kept = 1
        x[0] += 1
        n = n * n * n
        forget()
        return kept + n

    with pytest.raises(UnboundLocalError):
        jitcore.jit(fn)(np.zeros(1), 2**30)
