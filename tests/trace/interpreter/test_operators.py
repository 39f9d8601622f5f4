"""Whose special method an operator calls, and in which order expressions are evaluated."""

import collections
import enum
import itertools
import operator
import types

import numpy as np
import pytest

import jitcore
from tests.support.interpreted import interpreted
from tests.trace.interpreter.outcomes import compiles, follows, never_wrong, outcome, table


class Bare:
    def __repr__(self):
        return type(self).__name__


class Full(Bare):
    def __add__(self, other):
        return "add", type(self).__name__

    def __radd__(self, other):
        return "radd", type(other).__name__

    def __lt__(self, other):
        return "lt"

    def __gt__(self, other):
        return "gt"

    def __eq__(self, other):
        return "eq"

    __mul__ = __mod__ = __add__
    __rmul__ = __rmod__ = __radd__


class Inheriting(Full):
    pass


class Overriding(Full):
    def __radd__(self, other):
        return "overriding"


class Declining(Bare):
    def __add__(self, other):
        return NotImplemented

    def __radd__(self, other):
        return "never for its own class"

    __eq__ = __lt__ = __iadd__ = __add__


class OptingOut(Full):
    __array_ufunc__ = None


class Outranking(Full):
    __array_priority__ = 1.0


class Vector(collections.namedtuple("Vector", "x y")):
    __radd__ = __rmul__ = Full.__radd__
    __gt__ = Full.__gt__


class Level(enum.IntEnum):
    ONE = 1

    __radd__, __gt__ = Full.__radd__, Full.__gt__


OURS = [Bare(), Full(), Inheriting(), Overriding(), Declining(), OptingOut(), Outranking(), Vector(1.0, 2.0), Level.ONE]
BUILT_IN = [2, 2.5, np.float64(2), np.int64(2), np.ones(2), (1.0, 2.0), [1.0], "%s", None]


@pytest.mark.parametrize("name", ["add", "mul", "mod", "lt", "eq", "ne"])
def test_every_pair_of_operands(name):
    function = getattr(operator, name)
    pairs = [*itertools.product(OURS + BUILT_IN, OURS), *itertools.product(OURS, BUILT_IN)]
    program = interpreted(lambda x, y: function(x, y))
    outcomes = [(pair, outcome(program, pair), outcome(function, pair)) for pair in pairs]
    compiled = [row for row in outcomes if not isinstance(row[1], tuple)]
    assert [row for row in compiled if row[1] != row[2]] == []
    assert len(compiled) > 0.8 * len(pairs)


def add_in_place(x, y):
    alias = x
    x += y
    return x, alias


class Accumulating(Bare):
    def __iadd__(self, other):
        return NotImplemented if other > 0 else "iadd"

    __add__ = Full.__add__


@table(
    lambda v: add_in_place([v], np.ones(2)),
    lambda v: add_in_place([v], np.float64(v)),
    lambda v: add_in_place([v], Full()),
    lambda v: add_in_place([v], (v,)),
    lambda v: add_in_place(Declining(), Full()),
    lambda v: (add_in_place(Accumulating(), v), add_in_place(Accumulating(), -v)),
    lambda v: (np.ones(2) * OptingOut(), np.ones(2) * Outranking(), np.float64(v) * Full(), [v] * Full()),
    lambda v: (Bare() == Bare(), (x := Bare()) == x, x != x, x in [x], Full() != v),
)
def test_operators(fn):
    compiles(fn, 1.5)


class Giving(Bare):
    """Each special method gives the same value."""

    def __init__(self, value):
        self.value = value

    def give(self):
        return self.value

    __len__ = __iter__ = __index__ = __float__ = __round__ = give


class Truthy(Giving):
    __bool__ = Giving.give


class Disabled(Giving):
    __iter__ = __contains__ = None


def with_own_len():
    x = Bare()
    x.__len__ = lambda: 0
    return bool(x), len(x)


@table(
    lambda n: (len(Giving(n)), bool(Giving(n)), bool(Giving(n - n)), len(Giving(True)), bool(Truthy(n < 0))),
    lambda n: (int(Giving(n)), operator.index(Giving(n)), float(Giving(n / 2)), round(Giving("any"))),
    lambda n: len(Giving(-n)),
    lambda n: len(Giving(n / 1)),
    lambda n: bool(Truthy(n)),
    lambda n: list(Giving([n])),
    lambda n: (list(Giving(iter([n]))), n in Giving(iter([n]))),
    lambda n: list(Disabled(n)),
    lambda n: n in Disabled(n),
    lambda n: with_own_len(),
    lambda n: (x for x in Disabled(n)),
)
def test_special_methods(fn):
    compiles(fn, 3)


class Dividing:
    def __floordiv__(self, other):
        return 1

    __mod__ = __floordiv__

    def __divmod__(self, other):
        return "divmod"


@table(
    lambda n: divmod(Dividing(), n),
    lambda n: float(Giving(n)),
    lambda n: [10, 20, 30, 40][Giving(n)],
    lambda n: list(range(Giving(n))),
    lambda n: [n] * Giving(2),
    lambda n: [n] in {1, 2},
    lambda n: np.array([n]) in {3, 4},
    lambda n: np.array([n]) in frozenset([3]),
    lambda n: Full() in {1, 2},
    lambda n: n in {3, [4]},
    lambda n: {n} == frozenset([3]),
    lambda n: n in Level,
)
def test_special_methods_that_may_not_be_modelled(fn):
    never_wrong(fn, 3)


def test_special_methods_that_are_added_later_are_seen():
    class Left:
        pass

    class Right:
        __radd__ = Full.__radd__

    follows(
        lambda x, y: (bool(x), x + y, x == y),
        lambda: setattr(Left, "__len__", lambda self: 0),
        lambda: setattr(Left, "__bool__", lambda self: True),
        lambda: setattr(Left, "__add__", Full.__add__),
        lambda: setattr(Right, "__eq__", Full.__eq__),
        args=(Left(), Right()),
    )


def order_of(program):
    log = []

    def note(value):
        log.append(value)
        return value

    return program(note), log


def assignments(note):
    grid = [[0, 0], [0, 0]]
    grid[note(0)][note(1)] = grid[note(1)][note(0)] = note(5)
    grid[note(1)][note(1)] += note(2)
    return grid


@table(
    lambda n: n in [3, 4] == [3, 4],
    lambda n: order_of(lambda note: note(1) < note(n) < note(2) < note(9)),
    lambda n: order_of(lambda note: (lambda a=note(1), b=note(2), *, c=note(3): a + b + c)()),  # noqa: B008
    lambda n: order_of(lambda note: {note(1): note(2), note(3): note(4)}),
    lambda n: order_of(lambda note: {note(k): note(-k) for k in (1, 2)}),
    lambda n: order_of(lambda note: max(key=note(None), *note((1, n)))),  # noqa: B026
    lambda n: order_of(assignments),
    lambda n: dict(**{1: n}),
)
def test_evaluation_order(fn):
    compiles(fn, 3)


_Private__scale, __scale = 2, 3


class _Private:
    def __init__(self):
        self.__value = 1

    def read(self, __offset=0):
        return self.__value * __scale + __offset


@table(lambda: _Private().read(), lambda: _Private().read(_Private__offset=1), lambda: _Private().read(__offset=1))
def test_private_names(fn):
    compiles(fn)


def test_a_dict_is_not_repeated_as_a_sequence_is():
    never_wrong(lambda table: (table * 2, 2 * table), {"x": 1})


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize(
    "fn", [lambda a, b: a == b, lambda a, b: a != b, lambda a, b: a in [b], lambda a, b: [a] == [b]]
)
def test_namespaces_are_equal_if_their_attributes_are(fn):
    compiled = jitcore.jit(fn)
    for x in (1, 2):
        args = types.SimpleNamespace(x=1), types.SimpleNamespace(x=x)
        assert compiled(*args) is fn(*args)
