"""The built-in functions and methods that the tracer restates, against CPython's own: calls, results and errors."""

import bisect
import collections
import copy
import functools
import heapq
import itertools
import math
import operator

import numpy as np
import pytest

from jitcore.trace.python.models import deques, dicts, heapq_bisect, sets
from tests.support.interpreted import interpreted
from tests.trace.interpreter.outcomes import compiles, never_wrong, outcome, table

ITEMS = [3, 1, 2, 1]
PAIRS = [(3, 4), (1, 2)]
NAMES = ("x", "item", "iterable", "key", "default")  # what a handler is likely to call a parameter


def variations(args):
    """The call itself, with an argument fewer or more, and with the last one given under each plausible name."""
    yield from ((given, {}) for given in (args, args[:-1], (*args, 1)))
    yield from ((args[:-1], {name: args[-1]}) for name in NAMES if args)


def assert_agrees(program, args, *leading):
    """The first variation is the valid call, which must compile."""
    for k, call in enumerate(variations(args)):
        got, want = (outcome(fn, copy.deepcopy((*leading, *call))) for fn in (interpreted(program), program))
        assert got == want or (k and isinstance(got, tuple)), (call, got, want)


def as_list(function):
    return lambda args, keywords: list(function(*args, **keywords))


def as_is(function):
    return lambda args, keywords: (function(*args, **keywords), args)


FUNCTIONS = [
    (abs, -2), (all, ITEMS), (any, ITEMS), (bool, 2), (callable, 2), (chr, 97), (complex, 1, 2.5), (dict, [("a", 1)]),
    (divmod, 7, -2), (float, 2), (format, 2.5, "5.2f"), (getattr, 2, "real", 0), (hasattr, 2, "real"), (int, 2.5),
    (isinstance, 2, int), (len, ITEMS), (list, ITEMS), (max, ITEMS), (min, 2, 1), (ord, "a"), (pow, 2, 3),
    (repr, 2.5), (round, 2.5), (round, 2.567, 1), (slice, 1, 2), (sorted, ITEMS), (str, 2), (sum, ITEMS),
    (tuple, ITEMS), (range, 1, 5), (type, 2), (copy.copy, ITEMS), (math.prod, ITEMS),
    (functools.reduce, operator.sub, ITEMS),
    (operator.add, 1, 2), (operator.neg, 1), (operator.index, 1), (operator.truth, 1), (operator.not_, 1),
    (operator.contains, ITEMS, 1), (operator.getitem, ITEMS, 1),
]  # fmt: skip
ITERATORS = [
    (enumerate, ITEMS, 1), (filter, None, ITEMS), (iter, ITEMS), (map, abs, ITEMS), (reversed, ITEMS),
    (itertools.accumulate, ITEMS, None), (itertools.chain, ITEMS, ITEMS), (itertools.combinations, ITEMS, 2),
    (itertools.islice, ITEMS, 1, 3), (itertools.pairwise, ITEMS), (itertools.permutations, [1, 2], 2),
    (itertools.product, [1, 2], [3]), (zip, ITEMS, PAIRS),
]  # fmt: skip


@pytest.mark.parametrize("row", FUNCTIONS + ITERATORS, ids=lambda row: row[0].__name__)
def test_functions(row):
    assert_agrees((as_is if row in FUNCTIONS else as_list)(row[0]), row[1:])


def methods(rows):
    cases = [pytest.param(cls, name, args, id=f"{cls.__name__}.{name}") for cls in rows for name, *args in rows[cls]]
    return pytest.mark.parametrize(("cls", "name", "args"), cases)


DICT_METHODS = [("copy",), ("get", "b", 0), ("pop", "b", 0), ("setdefault", "b", 0), ("update", [("b", 2)])]


@methods({
    list: [
        ("append", 1), ("clear",), ("copy",), ("count", 1), ("extend", [1]), ("index", 1), ("insert", 1, 7), ("pop", 1),
        ("remove", 1), ("reverse",), ("sort",),
    ],
    tuple: [("count", 1), ("index", 1)],
    dict: DICT_METHODS,
})  # fmt: skip
def test_methods(cls, name, args):
    def program(args, keywords):
        owner = {"a": 1} if cls is dict else cls((3, 1, 2, 1))
        return getattr(owner, name)(*args, **keywords), owner

    assert_agrees(program, args)


def seen(x):
    """A model or the real thing, as plain data."""
    cls = getattr(x, "stands_for", type(x))
    if issubclass(cls, dict):
        return cls, list(x.items())
    if cls is set:
        return cls, sorted(x if type(x) is set else x._members())
    return (cls, list(x), x.maxlen) if cls is collections.deque else x


@methods({
    dicts.Dict: [*DICT_METHODS, ("__init__", PAIRS)],
    dicts.Counter: [("most_common", 1), ("total",), ("update", ITEMS), ("pop", 1, 0), ("get", 5)],
    deques.Deque: [
        ("append", 1), ("appendleft", 1), ("clear",), ("copy",), ("extend", [1]), ("extendleft", [1, 2]), ("pop",),
        ("popleft",), ("rotate", -1), ("__init__", ITEMS, 2),
    ],
    sets.Set: [
        ("add", 9), ("clear",), ("difference", [1], [2]), ("discard", 1), ("intersection", [1, 2], [2]),
        ("isdisjoint", [1]), ("remove", 1), ("update", [9]), ("__init__", ITEMS),
    ],
})  # fmt: skip
def test_models(cls, name, args):
    """They are plain Python, so they need not be traced for this."""

    def program(kind, args, keywords):
        if name == "__init__":
            return seen(kind(*args, **keywords))
        owner = kind(PAIRS if cls is dicts.Dict else ITEMS)
        return seen(getattr(owner, name)(*args, **keywords)), seen(owner)

    for call in variations(args):
        assert outcome(program, (cls, *call)) == outcome(program, (cls.stands_for, *call)), call


@methods({
    heapq: [("heapify",), ("heappop",), ("heappush", 0), ("heappushpop", 4), ("heapreplace", 4)],
    bisect: [("bisect_left", 2), ("bisect_right", 2, 1), ("insort_left", 2.0, 0, 3), ("insort_right", 2.0)],
})  # fmt: skip
def test_models_of_functions(cls, name, args):
    def program(module, args, keywords):
        items = [1, 2, 2, 5, 3]
        return getattr(module, name)(items, *args, **keywords), items

    for call in variations(args):
        assert outcome(program, (heapq_bisect, *call)) == outcome(program, (cls, *call)), call


def pairs_while_writing(x):
    for k, (a, b) in enumerate(itertools.pairwise(x)):
        x[k + 1] = a + b
        x[-1] = 0
    return x


def drained_while_read(n, direction):
    ring = collections.deque([n])
    for _ in direction(ring):
        ring.pop()
    return ring


@table(
    lambda n: {1, 2, n}.intersection([1, n], [n]),
    lambda n: [][:n],
    lambda n: range(0, n, n - n),
    lambda n: list(range(0, n, 0)),
    lambda n: max(1, n, default=0),
    lambda n: list(itertools.accumulate([1, n], initial=n)),
    lambda n: list(itertools.islice(itertools.count(np.int64(n)), 2)),
    lambda n: list(itertools.combinations([n], -1)),
    lambda n: list(itertools.product([n], repeat=-1)),
    lambda n: list(itertools.islice(itertools.pairwise(k * k for k in itertools.count(n)), 2)),
    lambda n: (
        pairs_while_writing(np.arange(n)),
        list(itertools.pairwise([])),
        list(itertools.pairwise(np.ones(n - n))),
    ),
    lambda n: drained_while_read(n, iter),
    lambda n: drained_while_read(n, reversed),
    lambda n: collections.deque().rotate(n / 2),
    lambda n: (n in collections.deque([n]), (n, 1) in collections.Counter([n]).items(), hasattr(set(), "_keys")),
    lambda n: collections.Counter({1: n > 0}),
    lambda n: functools.partial(n),
    lambda n: operator.itemgetter(1, 0)([n, 2]),
    lambda n: round(np.array(n / 2)),
    lambda n: n in {5: 2}.keys(),  # noqa: SIM118
)
def test_corners(fn):
    compiles(fn, 5)


@table(
    lambda n: complex(n * 1j, np.complex128(n * 1j)),
    lambda n: int(n, 10),
    lambda n: round(np.int64(n) > 0),
    lambda n: list(itertools.islice([n], n / 2)),
    lambda n: list(itertools.islice(itertools.count(n > 0), 2)),
    lambda n: list(reversed(frozenset([1]))),
    lambda n: setattr(collections.deque([n]), "maxlen", 0),
    lambda n: collections.deque([n]) == collections.deque([n]),
    lambda n: collections.Counter([n]) + collections.Counter([n]),
    lambda n: {n} < {n, 1},
    lambda n: [n] in {1: 2}.keys(),  # noqa: SIM118
    lambda n: [n] in {1: 2},
    lambda n: (range(0, 10, 3) if n < 0 else range(0, 12, 3)).stop,
)
def test_corners_that_may_not_be_modelled(fn):
    never_wrong(fn, 5)


@pytest.mark.parametrize(
    "call",
    [
        ("startswith", ("a", "b"), 1), ("count", "b", 2), ("find", "z"), ("index", "z"), ("rfind", "b"), ("isalpha",),
        ("join", ["x", "y"]), ("upper",), ("strip", "a"), ("replace", "b", "c", 1), ("center", 90, "*"), ("encode",),
    ],
    ids=operator.itemgetter(0),
)  # fmt: skip
def test_methods_of_text_that_is_known_only_at_run_time(call):
    name, *args = call
    assert_agrees(lambda n, args, keywords: getattr(f"ab{n}b", name)(*args, **keywords), tuple(args), 5)
