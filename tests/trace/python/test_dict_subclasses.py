"""The caller's objects of a subclass of `dict` are read as Python reads them, and never changed."""

import collections

import pytest

from tests.support.compare import assert_matches, assert_same_call
from tests.support.interpreted import interpreted
from tests.trace.python.checking import X, matches, refused


class Bunch(dict):
    unit = "m"

    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def doubled(self):
        return 2 * self["a"]


class OwnNamespace(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Borrowing(dict):
    __getattr__ = dict.get


class Scaled(dict):
    def __getitem__(self, key):
        return 10 * self.get(key)


def as_mapping(x, p):
    return x * p["a"], p.get("c", 7), "b" in p, len(p), bool(p), list(p), list(p.items()), isinstance(p, dict), p


@pytest.mark.parametrize("cls", [Bunch, OwnNamespace, Borrowing, Scaled, collections.OrderedDict])
def test_items(cls):
    assert_same_call(interpreted(as_mapping), as_mapping, lambda: (X, cls(b=1, a=2.5)))


@pytest.mark.parametrize("cls", [Bunch, OwnNamespace, Borrowing])
def test_attributes(cls):
    def fn(p):
        return p.a, getattr(p, "absent", 3), getattr(p, "unit", None), cls is Bunch and p.doubled()

    assert_same_call(interpreted(fn), fn, lambda: (cls(a=2.5),))


def test_a_changed_item_is_seen():
    constants = Bunch(a=2.0)

    def scale(x):
        return x * constants.a + getattr(constants, "b", 0.0)

    compiled = assert_matches(scale, X)
    for change in ({"a": 3.0}, {"b": 1.0}):
        constants.update(change)
        assert_same_call(compiled, scale, lambda: (X,))
    assert compiled.compilations == 2


@refused("assigning to an item", Bunch(a=1))
def test_it_is_not_changed_as_a_copy(p):
    p["a"] = 2


@matches(({"a": 1, "b": 2.0}, 1), ({"a": 1, "b": 2.0}, 5), ({"a": 1}, 1))
def test_plain_dicts_are_compared(given, n):
    return given == {"b": 2, "a": n}, given != {"a": n}
