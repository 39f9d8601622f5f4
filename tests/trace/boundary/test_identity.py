"""One object stays one object, wherever it is stored or returned, and two stay two."""

import collections
import contextlib
import dataclasses
import math
import types

import numpy as np
import pytest

import jitcore
from tests.support.interpreted import interpreted
from tests.trace.interpreter.outcomes import compiles


@dataclasses.dataclass
class Record:
    step: int


def shape_of(x, seen):
    """A value, with each list, dict, object and array replaced by a number where it appears again."""
    if isinstance(x, int | float | str | np.generic | None):
        return x
    if not isinstance(x, tuple) and seen.setdefault(id(x), (len(seen), x))[0] < len(seen) - 1:
        return "again", seen[id(x)][0]
    seen[object()] = None
    if isinstance(x, np.ndarray):
        return x.tolist()
    parts = x.items() if isinstance(x, dict) else vars(x).items() if hasattr(x, "__dict__") else x
    return type(x), [shape_of(part, seen) for part in parts]


def stored_and_returned(self, log, x, n):
    self.a = self.b = {"loss": float(x.sum()), "steps": [n]}
    self.a["steps"].append(0)
    self.twin = {"loss": float(x.sum())}
    self.record, self.queue = Record(n), collections.deque([n])
    log.append(self.record)
    return self.a, self.b["steps"], self.record, self.queue


def made_in_a_loop(self, log, x, n):
    for i in range(n):
        self.last = {"step": i}
        log.append(self.last)
        log.append({"step": i})
    return self.last


def made_in_a_branch(self, log, x, n):
    self.items = [n] if n > 2 else [n, n]
    return self.items


def logged_again_and_again(self, log, x, n):
    record = Record(n)
    for _ in range(n):
        log.append(record)


def shared_when_it_fails(self, log, x, n):
    self.a = self.b = [n]
    self.a.append(x[n * 100])


def rows_twice(self, log, x, n):
    rows, last = [], [0]
    for i in range(n):
        rows.append(last)
        if i % 2:
            last = [i]
    return rows, rows[0], last


def records_twice(self, log, x, n):
    records, same = [], {"k": -1}
    for i in range(n):
        records.append(same)
        records.append({"k": i})
    return records


def views_twice(self, log, x, n):
    self.view, self.equal, self.made = x[1:], x[1:], x * 2
    self.chosen = x[:2] if n > 2 else x[::2]
    log.append(self.view)
    return self.view, self.made, self.chosen, x


def a_view_and_a_choice_of_it(self, log, x, n):
    first = x[1:]
    return first if n > 0 else x[:-1], first if n < 0 else x[1:], first


def views_in_a_growing_list(self, log, x, n):
    views = []
    for i in range(n):
        view = x[i:]
        views += [view, view]
    return views


TRACED = [stored_and_returned, made_in_a_loop, made_in_a_branch, logged_again_and_again, records_twice]
NATIVE = [shared_when_it_fails, rows_twice, views_twice, a_view_and_a_choice_of_it, views_in_a_growing_list]


@pytest.mark.parametrize("fn", TRACED + NATIVE)
def test_objects_are_shared_as_in_python(fn):
    def outcome(function):
        state, log, x, result = types.SimpleNamespace(), [], np.arange(6.0), None
        with contextlib.suppress(IndexError):
            result = function(state, log, x, 5)
        return shape_of((x, state, log, result), {})

    assert outcome(jitcore.jit(fn, strict=True) if fn in NATIVE else interpreted(fn)) == outcome(fn)


def test_a_jitted_function_is_handed_out_as_itself():
    inner = jitcore.jit(lambda x: x)
    assert interpreted(lambda f: f)(inner) is inner


class Point:
    def __init__(self, x):
        self.x = x


def found_in_a_growing_list(n):
    first, points = Point(1.0), []
    for i in range(n):
        points.append(Point(1.0) if i % 3 else first)
    rows = [[i] for i in range(n)]
    others = points[0] is points[3], points[1] is points[2], rows[1] is rows[n - 39], rows[1] is rows[2]
    return points[n - 1] is first, points[n - 2] is first, first in points, points.count(first), others


def under_two_names_in_a_loop(n):
    point, path = Point(0.0), []
    for _ in range(n):
        point = Point(point.x + 1)
        path.append(point)
    return point.x, path[-1] is point, path[0] is point, [p.x for p in path]


@pytest.mark.parametrize("fn", [found_in_a_growing_list, under_two_names_in_a_loop])
def test_copies_of_one_object_are_that_object(fn):
    compiles(fn, 40)


def keywords(**given):
    return (given,)


def starred(i):
    _, *rest = 0, i, 2
    return (rest,)


MAKERS = {
    "a set": lambda i: {4} if i % 2 else {2},
    "a set of a comprehension": lambda i: {k + i for k in (1, 2)},
    "map of a class": lambda i: tuple(map(Point, [i])),
    "map of list": lambda i: tuple(map(list, [(i,)])),
    "keywords": lambda i: keywords(a=i),
    "a starred target": starred,
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_objects_keep_their_identity_however_they_are_made(make):
    def fn(n):
        one = make(n)
        return one, [one for _ in range(n)], [make(i) for i in range(n)]

    assert shape_of(interpreted(fn)(5), {}) == shape_of(fn(5), {})


def changed_through_either_of_two(n, make, change):
    items = [make(float(i)) for i in range(n)]
    change(make(0.5) if n < 7 else items[n - 1])
    return items


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize(
    "make, change",
    [(Record, lambda record: setattr(record, "step", -1.0)), (lambda x: {"x": x}, lambda row: row.update(x=-1.0))],
)
def test_a_change_reaches_an_item_that_was_joined_with_a_new_object(make, change):
    got = jitcore.jit(changed_through_either_of_two)(40, make, change)
    assert got == changed_through_either_of_two(40, make, change)


def test_python_makes_a_list_of_changing_objects_and_the_loop_is_compiled():
    def drift(n):
        points = [Point(float(i)) for i in range(n)]
        for _ in range(n):
            for point in points:
                point.x += 0.5 * point.x - 1
        return points[-1].x

    compiled = jitcore.jit(drift)
    assert compiled(40) == drift(40)
    assert [x.line - drift.__code__.co_firstlineno for x in compiled.explain(40).interpreted] == [1]


def moving_means(x, width):
    means = []
    for i in range(len(x)):
        means.append(np.nan if i < width else float(x[i - width : i].mean()))
    return means, np.array(means), sum(mean * 2 for mean in means[width:])


def fills_gaps(x, width):
    values = [math.nan] * len(x)
    for i in range(width, len(x)):
        values[i] = values[i - 1] + 1 if i % 2 else float(x[i])
    return values, [(i, np.nan if value > 9 else value) for i, value in enumerate(values)]


@pytest.mark.parametrize("fn", [moving_means, fills_gaps])
def test_a_nan_in_a_list_is_the_one_that_was_put_there(fn):
    def identities(result):
        items = [*result[0], *(x[1] for x in result[1] if isinstance(x, tuple))]
        return repr(result), [(x is np.nan, x is math.nan) for x in items]

    assert identities(jitcore.jit(fn, strict=True)(np.arange(40.0), 3)) == identities(fn(np.arange(40.0), 3))


def with_gaps(x):
    values = [np.nan] * len(x)
    for i in range(2, len(x)):
        values[i] = float(x[i])
    return values


def test_lists_with_the_same_nan_are_equal():
    assert jitcore.jit(lambda x: with_gaps(x) == with_gaps(x), strict=True)(np.arange(400.0)) is True


def searches_gaps(x, gap):
    values = with_gaps(x)
    return values.count(gap), np.nan in values, values.index(np.nan), (values[1], 1) == (np.nan, 1), values


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize("gap, count", [(5.0, 1), (np.nan, 2), (float("nan"), 0)])
def test_a_search_finds_the_nan_that_was_put_in_a_list(gap, count):
    assert jitcore.jit(searches_gaps)(np.arange(400.0), gap)[:4] == (count, True, 0, True)


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_longlong_stays_longlong():
    def classes(result):
        return [(type(x), x.dtype.char) for x in result]

    for fn in (lambda x, k: (x + 1, x.sum(), k * k), lambda x, k: (np.zeros(3, "q") + 1,)):
        compiled = jitcore.jit(fn)
        for char in "lqQl":
            args = np.arange(4).astype(char), np.dtype(char).type(2)
            assert classes(compiled(*args)) == classes(fn(*args))


def test_longlong_positions_compile():
    compiled, args = jitcore.jit(lambda x, at: x[at] * 2), (np.arange(4.0), np.arange(3, dtype="q"))
    assert compiled(*args).tolist() == [0, 2, 4] and not compiled.explain(*args).interpreted
