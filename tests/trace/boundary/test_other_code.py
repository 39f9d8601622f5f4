"""Callbacks and other threads see what the function has written, and it sees what they write."""

import contextlib
import dataclasses
import heapq
import io
import logging
import threading
import time
import types
import warnings

import numpy as np
import pytest

import jitcore
from jitcore.ir import ops
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import Refused, trace
from tests.support.interpreted import interpreted

LIMIT = 10**18


def strict(fn):
    return jitcore.jit(fn, strict=True)


def traced(fn, *args):
    return trace(fn, args, {}, SizeHistory(True)).function


def kinds_in(fn, *args):
    return {op.kind for op in traced(fn, *args).body.walk()}


# Callbacks


class Stream:
    def __init__(self, x):
        self.count, self.step, self.stop, self.seen, self.x = 0, -1, False, [], x

    def write(self, text):
        self.count += 1
        self.stop = self.count > 5
        self.seen.append(self.step)
        self.x[0] += 1


def reports(stream, x):
    total = 0.0
    for i in range(100):
        stream.step = i
        print(i)
        total += stream.count * x[0]
        if stream.stop:
            break
    return total


def test_a_replaced_stdout_reads_and_changes_what_the_function_uses():
    def outcome(function):
        with contextlib.redirect_stdout(io.StringIO()):
            first = function(Stream(np.ones(1)), np.ones(1))
        with contextlib.redirect_stdout(stream := Stream(np.ones(1))):
            return first, function(stream, stream.x), stream.seen

    assert outcome(strict(reports)) == outcome(reports)


def test_a_plain_print_costs_no_write_back():
    with contextlib.redirect_stdout(io.StringIO()):
        assert ops.FLUSH not in kinds_in(reports, Stream(None), np.ones(1))


def logger_that_appends_to(lines):
    class Keep(logging.Handler):
        def emit(self, record):
            lines.append(f"{record.getMessage()} after {len(lines)}")

    parent, child = logging.Logger("parent"), logging.Logger("child")
    parent.addHandler(Keep())
    child.parent = parent
    return child


def logs_last(log, lines):
    lines.insert(0, f"step {len(lines)}")
    log.warning("diverged")


def logs_in_a_loop(log, lines):
    for i in range(20):
        lines.append("step")
        log.warning("%d", i)


def logs_and_looks(log, lines):
    log.warning("diverged")
    return lines[-1]


@pytest.mark.parametrize("fn", [logs_last, logs_in_a_loop])
def test_a_handler_appends_to_the_same_list(fn):
    got, expected = [], []
    interpreted(fn)(logger_that_appends_to(got), got)
    fn(logger_that_appends_to(expected), expected)
    assert got == expected


def test_a_list_that_a_handler_changes_is_not_read_from_a_copy():
    lines = ["old"]
    with pytest.raises(Refused):
        interpreted(logs_and_looks)(logger_that_appends_to(lines), lines)
    assert interpreted(logs_and_looks)(logger_that_appends_to([]), lines) == "old"


def test_a_warning_hook_counts_in_a_cell_and_a_dict(monkeypatch):
    count, totals = 0, {"warnings": 0}

    def hook(*details):
        nonlocal count
        count += 1
        totals["warnings"] += count

    def fn():
        nonlocal count
        count += 10
        warnings.warn("slow", stacklevel=1)
        return count, totals["warnings"]

    with warnings.catch_warnings(action="always"):
        monkeypatch.setattr(warnings, "showwarning", hook)
        assert interpreted(fn)() == (11, 11)


@dataclasses.dataclass
class Model:
    steps: int
    losses: list


def shows_itself(model):
    losses = model.losses = []
    for _ in range(2):
        model.steps += 1
        losses.append(0.5)
        print(model)
    return losses


def cleans_up(model):
    try:
        model.steps = 1
        print(model)
        return 1 // len(model.losses)
    finally:
        model.steps = 9


@pytest.mark.parametrize("fn", [shows_itself, cleans_up])
def test_an_object_is_shown_as_it_is_at_that_moment(fn):
    def outcome(function):
        model, result = Model(0, []), None
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(ZeroDivisionError):
            result = function(model)
        return text.getvalue(), model, result is model.losses

    assert outcome(interpreted(fn)) == outcome(fn)


def test_compiling_calls_no_function_that_has_an_effect():
    def sets_style(x):
        if x[0] > 100:
            np.polynomial.set_default_printstyle("ascii")

    def writes_a_file(x):
        np.lib.format.write_array(None, x)

    before = str(np.polynomial.Polynomial([1, 2, 3]))
    interpreted(sets_style)(np.ones(2))
    assert str(np.polynomial.Polynomial([1, 2, 3])) == before
    with pytest.raises(Refused) as caught:
        interpreted(writes_a_file)(np.ones(2))
    assert caught.value.reason.what == "a call to write_array"


def test_compiling_draws_no_random_numbers():
    linalg = pytest.importorskip("scipy.linalg")
    with pytest.raises(Refused) as caught:
        interpreted(lambda a: linalg.clarkson_woodruff_transform(a, 2))(np.ones((4, 2)))
    assert "no seed" in caught.value.reason.what


# Other threads


class Solver:
    cancelled = False

    def __init__(self):
        self.running, self.limit, self.mode, self.steps, self.answer = False, 10**18, "run", 0, 0

    def should_stop(self):
        return self.mode != "run"


def solve(self, options, flags, x, stop):
    """Ends only through another thread: `x[0]` stays positive."""
    self.running = True
    while self.running and x[0] > -1 and self.steps < self.limit and self.steps < LIMIT and not flags[0]:
        x[:] = np.sin(x)
        self.steps += 1
        is_off = options["off"]
        if stop[0] or self.cancelled or self.should_stop():
            break
        if is_off:
            return -self.answer
    return self.answer


STOPS = {
    "a flag": lambda self, options, flags, x, stop: setattr(self, "running", False),
    "a number": lambda self, options, flags, x, stop: setattr(self, "limit", 0),
    "a default of the class": lambda self, options, flags, x, stop: setattr(self, "cancelled", True),
    "a string": lambda self, options, flags, x, stop: setattr(self, "mode", "stop"),
    "a global": lambda self, options, flags, x, stop: globals().update(LIMIT=0),
    "a key": lambda self, options, flags, x, stop: options.update(off=True),
    "an item": lambda self, options, flags, x, stop: flags.__setitem__(0, 1),
    "an element": lambda self, options, flags, x, stop: stop.fill(1),
}
compiled_solve = strict(solve)


@pytest.mark.parametrize("how", STOPS)
def test_another_thread_ends_a_loop(how, monkeypatch):
    monkeypatch.setitem(globals(), "LIMIT", LIMIT)
    args, results = (solver := Solver(), {"off": False}, [0], np.ones(4), np.zeros(1)), []
    worker = threading.Thread(target=lambda: results.append(compiled_solve(*args)), daemon=True)
    worker.start()
    while worker.is_alive() and not solver.steps:  # which the loop writes back as it goes
        worker.join(0.005)
    solver.answer = 7
    STOPS[how](*args)
    worker.join(30)
    assert results == [-7 if how == "a key" else 7]


def searches(job, done):
    while 1 not in done:
        job.steps += 1


def tallies(job, done):
    while True:
        job.steps += 1
        count = 0
        for flag in done:
            count += flag
        if count > 0:
            break


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize("length", [8, 40])
@pytest.mark.parametrize("fn", [searches, tallies])
def test_another_thread_ends_a_loop_by_changing_one_of_many_items(fn, length):
    job, done = types.SimpleNamespace(steps=0), [0] * length
    worker = threading.Thread(target=jitcore.jit(fn), args=(job, done), daemon=True)
    worker.start()
    while worker.is_alive() and not job.steps:
        worker.join(0.005)
    done[7] = 1
    worker.join(30)
    assert not worker.is_alive()


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")  # Python takes over once the list has changed
def test_another_thread_ends_a_loop_by_filling_a_list():
    def counts(job, requests):
        while job.steps < 10**12 and not requests:
            job.steps += 1

    job, requests = types.SimpleNamespace(steps=0), []
    worker = threading.Thread(target=jitcore.jit(counts), args=(job, requests), daemon=True)
    worker.start()
    while worker.is_alive() and not job.steps:
        worker.join(0.005)
    requests.append("stop")
    worker.join(30)
    assert not worker.is_alive() and 0 < job.steps < 10**12


def escape_times(points, state):
    counts = np.zeros(len(points), np.int64)
    for k in range(len(points)):
        z, n = points[k], 0
        while n < LIMIT and abs(z) < state.radius:
            z, n = z * z + 1, n + 1
        counts[k] = n
    return counts


def test_a_loop_within_a_numerical_nest_calls_no_python():
    assert ops.CALL not in kinds_in(escape_times, np.ones(100), types.SimpleNamespace(radius=2.0))


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_another_thread_may_leave_values_of_other_types():
    def waits(job, x):
        while job.running:
            x[:] = np.sin(x)
            job.steps += 1
        return job.answer

    job, results = types.SimpleNamespace(running=True, steps=0, answer=None), []
    worker = threading.Thread(target=lambda: results.append(jitcore.jit(waits)(job, np.ones(4))), daemon=True)
    worker.start()
    while worker.is_alive() and not job.steps:
        worker.join(0.005)
    job.answer, job.running = [1.5], None
    worker.join(30)
    assert results == [[1.5]]


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_a_callback_may_change_the_type_of_a_value():
    class Writer:
        def write(self, text):
            state.x = [1]

    state = types.SimpleNamespace(x=0.5)
    assert jitcore.jit(lambda state, out: print(file=out) or state.x)(state, Writer()) == [1]


def shows_a_holder(holder, lines):
    for _ in range(20):
        print(holder)
        holder.data[0] += 1


def changes_what_was_flushed(holder, lines):
    lines.append([1])
    holder.log.warning("diverged")
    lines[-1].append(2)


def adds_keys_around_a_cleanup(holder, lines):
    try:
        holder.first = [lines]
    finally:
        holder.second = 1


@pytest.mark.parametrize("fn", [shows_a_holder, changes_what_was_flushed, adds_keys_around_a_cleanup])
def test_writes_arrive_in_time_and_in_order(fn, capsys):
    def outcome(function):
        holder, lines = types.SimpleNamespace(data=[0.5] * 30, log=logger_that_appends_to([])), []
        function(holder, lines)
        return lines, list(vars(holder)), capsys.readouterr().out

    assert outcome(interpreted(fn)) == outcome(fn)


def test_a_callback_may_write_through_a_descriptor():
    def reads_after_printing():
        reads = 0

        class Counted:
            def __get__(self, instance, owner):
                nonlocal reads
                reads += 1

        class Writer:
            size = Counted()

            def write(self, text):
                return self.size

        def report(out):
            before = reads
            print(before, file=out)
            return reads

        return report, Writer()

    plain, compiled = reads_after_printing(), reads_after_printing()
    assert interpreted(compiled[0])(compiled[1]) == plain[0](plain[1]) == 2


# Other threads, and the items of copied collections. Each function counts in `job`, and ends once item 7 is set.


def goes_round(job, done):
    i = 0
    while not done[i]:
        i = (i + 1) % len(done)
        job[0] += 1
    return i


def goes_round_for_each(job, done):
    for i in range(3):
        while not done[i]:
            i = (i + 1) % len(done)
            job[0] += 1
    return i


def looks_at_all(job, done):
    while True:
        job[0] += 1
        for flag in done:
            if flag:
                return 7


def puts_back(job, done):
    pending = [7]
    while pending:
        job[0] += 1
        i = pending.pop()
        if not done[i]:
            pending.append(i)
    return 7


def is_done(done, i):
    return done[i]


def asks_a_helper(job, done):
    for i in range(3):
        while not is_done(done, i):
            i = (i + 1) % len(done)
            job[0] += 1
    return i


def goes_round_in_a_closure(job, done):
    def first_done(i):
        while not done[i]:
            i = (i + 1) % len(done)
            job[0] += 1
        return i

    for i in range(len(done) // 20):
        found = first_done(i)
    return found


def waits_for_each(job, done):
    for i in range(7, 8):
        while not done[i]:
            job[0] += 1
    return i


def stands_still(job, done):
    i = 7
    while i < 8:
        job[0] += 1
        if done[i]:
            i += 1
    return i - 1


def asks_and_waits(job, done):
    """The other thread answers in an item that the loop has assigned."""
    i = 0
    while True:
        if done[7] == 0:
            done[7] = -1
        state = done[7]
        done[i] += 1
        i = (i + 1) % 4
        job[0] += 1
        if state == 1:
            return 7


def reads_into_a_variable(job, options):
    for _ in range(2):
        while True:
            job[0] += 1
            state = options[7]
            if state == 1:
                break
    return 7


def asks_objects(job, workers):
    i = 0
    workers[7].done = -1
    while workers[i].done < 1:
        workers[0].done = 0
        i = (i + 1) % len(workers)
        job[0] += 1
    return i


def scans_rows(job, rows):
    i = 0
    while not rows[i][1]:
        i = (i + 1) % len(rows)
        job[0] += 1
    return i


def set_item(done):
    done[7] = 1


def answer(holder, key):
    deadline = time.monotonic() + 30
    while holder[key] != -1 and time.monotonic() < deadline:
        time.sleep(0.005)
    holder[key] = 1


WAITS = {
    "list": (goes_round, lambda: [0] * 40, set_item),
    "another class": (goes_round, lambda: [0] * 40, lambda done: done.__setitem__(7, "yes")),
    "dict": (goes_round, lambda: dict.fromkeys(range(40), 0), set_item),
    "nested": (goes_round_for_each, lambda: [0] * 40, set_item),
    "nested and short": (goes_round_for_each, lambda: [0] * 8, set_item),
    "helper": (asks_a_helper, lambda: [0] * 40, set_item),
    "inner loop": (looks_at_all, lambda: [0] * 40, set_item),
    "queue": (puts_back, lambda: [0] * 40, set_item),
    "closure": (goes_round_in_a_closure, lambda: [0] * 40, set_item),
    "nested flag": (waits_for_each, lambda: np.zeros(40), set_item),
    "no progress": (stands_still, lambda: [0] * 40, set_item),
    "assigned list": (asks_and_waits, lambda: [0] * 40, lambda done: answer(done, 7)),
    "assigned dict": (asks_and_waits, lambda: dict.fromkeys(range(40), 0), lambda done: answer(done, 7)),
    "variable": (reads_into_a_variable, lambda: {7: 0}, set_item),
    "objects": (
        asks_objects,
        lambda: [types.SimpleNamespace(done=0) for _ in range(40)],
        lambda workers: answer(vars(workers[7]), "done"),
    ),
    "rows": (scans_rows, lambda: [[0, 0] for _ in range(40)], lambda rows: rows[7].__setitem__(1, 1)),
}


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize("case", WAITS)
def test_another_thread_ends_a_loop_that_goes_through_items(case):
    fn, make, release = WAITS[case]
    job, items, results = np.zeros(1), make(), []
    worker = threading.Thread(target=lambda: results.append(jitcore.jit(fn)(job, items)), daemon=True)
    worker.start()
    while worker.is_alive() and not job[0]:
        worker.join(0.005)
    release(items)
    worker.join(30)
    assert results == [7]


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize("item", [7, 2.5, 2**70])
def test_a_loop_waits_on_a_list_that_it_has_emptied(item):
    def fn(job, inbox, count):
        total = 0
        for _ in range(count):
            while not inbox:
                job[0] += 1
            total += inbox.pop()
        return total

    job, inbox, results = np.zeros(1), [1], []
    worker = threading.Thread(target=lambda: results.append(jitcore.jit(fn)(job, inbox, 2)), daemon=True)
    worker.start()
    while worker.is_alive() and (inbox or not job[0]):
        worker.join(0.005)
    inbox.append(item)
    worker.join(30)
    assert results == [1 + item]


def flushes_in_outer_loop(fn, *args):
    nests = (op for op in traced(fn, *args).body.ops if op.kind is ops.FOR)
    (outer,) = (op for op in nests if ops.LOOP in {x.kind for x in op.walk()})
    return ops.FLUSH in {op.kind for op in outer.body.ops}


def rising_stack(stack, keys):
    for key in keys:
        while stack and stack[-1] > key:
            stack.pop()
        stack.append(key)


def recent_heap(heap, keys):
    for key in keys:
        while heap and heap[0] < key - 50:
            heapq.heappop(heap)
        heapq.heappush(heap, key)


def through_helpers(stack, keys):
    for key in keys:
        while not is_empty(stack) and stack[-1] > key:
            del stack[-1]
        stack.append(key)


def is_empty(stack):
    return len(stack) == 0


@pytest.mark.parametrize("fn", [rising_stack, recent_heap, through_helpers])
def test_an_inner_loop_that_pops_the_callers_list_does_not_write_it_back_on_entry(fn):
    keys, got, expected = [7 * (k % 30) for k in range(200)], [], []
    strict(fn)(got, keys), fn(expected, keys)
    assert got == expected and not flushes_in_outer_loop(fn, [], keys)


def test_a_search_in_a_closure_compiles_under_strict_and_writes_back_once():
    def fill(table, keys):
        def slot(key):
            at = key % len(table)
            while table[at] != -1 and table[at] != key:
                at = (at + 1) % len(table)
            return at

        for key in keys:
            table[slot(key)] = key

    keys, got, expected = [7 * (k % 30) for k in range(2000)], [-1] * 40, [-1] * 40
    strict(fill)(got, keys), fill(expected, keys)
    assert got == expected and not flushes_in_outer_loop(fill, got, keys)


def roots(parent, values):
    total = 0
    for x in range(len(parent)):
        while parent[x] != x:
            x = parent[x]
        while x < len(values) and values[x] < 5:
            x += 1
        while values[x % 40] > 9:
            x = parent[x] if x & 1 else parent[0]
        low, high = 0, len(values)
        while low < high:
            middle = (low + high) // 2
            if values[middle] == x:
                break
            low, high = (middle + 1, high) if values[middle] < x else (low, middle)
        total ^= low
    return total


def test_searches_and_a_walk_to_a_root_call_no_python():
    assert ops.CALL not in kinds_in(roots, [0] * 40, list(range(40)))
