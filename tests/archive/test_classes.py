"""For an object of another class than the example, a loaded program gives the plain result or a TypeError."""

import collections
import dataclasses
import types

import numpy as np
import pytest


class Steel:
    density, table = 7.8, np.arange(3.0)

    def __init__(self):
        self.volume = 2.0

    def mass(self):
        return self.density * self.volume + self.table[1]

    @property
    def cost(self):
        return 3 * self.volume


def steel_with(**members):
    return type("Alloy", (Steel,), members)()


def test_a_class_must_agree_on_what_the_program_looks_up(reloaded):
    loaded = reloaded(lambda m: m.mass() + m.cost, Steel())
    for same in (Steel(), steel_with(colour="grey"), steel_with(density=7.8, table=np.arange(3.0))):
        assert loaded(same) == Steel().mass() + 6
    changes = {"density": 11.3, "table": np.ones(3) * 5, "mass": lambda m: 1.0, "cost": 0.0}
    for name, value in changes.items():
        with pytest.raises(TypeError, match="Alloy differs from the saved class Steel"):
            loaded(steel_with(**{name: value}))
    changed_later = steel_with()
    loaded(changed_later)
    type(changed_later).density = 1.0
    with pytest.raises(TypeError):
        loaded(changed_later)


def test_an_object_without_methods_gets_the_saved_ones(reloaded):
    loaded = reloaded(lambda m: m.cost, Steel())
    slotted = dataclasses.make_dataclass("Slotted", ["volume"], slots=True)
    for bare in (types.SimpleNamespace, slotted, collections.namedtuple("Part", "volume")):
        assert loaded(bare(volume=5.0)) == 15.0
    with pytest.raises(TypeError):
        loaded(types.SimpleNamespace(volume=5.0, cost=1.0))


@pytest.mark.parametrize(
    ("function", "other"),
    [
        (lambda m: m is None, None),
        (lambda m: bool(m), steel_with(__len__=lambda m: 0)),
        (lambda m: getattr(m, "scale", 1.0), steel_with(scale=2.0)),
        (lambda m: getattr(m, "scale", 1.0), steel_with(__getattr__=lambda m, name: 2.0)),
        (lambda m: type(m) is Steel, steel_with()),
        (lambda m: isinstance(m, Steel), types.SimpleNamespace()),
        (lambda m: setattr(m, "volume", 400.0) or m.volume, steel_with(volume=property(lambda m: 0.0, lambda m, x: 0))),
    ],
)
def test_what_a_class_lacks_or_is_counts_too(reloaded, function, other):
    loaded = reloaded(function, Steel())
    assert loaded(Steel()) == function(Steel())
    with pytest.raises(TypeError):
        loaded(other)


def test_a_named_tuple_needs_its_fields_in_order(reloaded):
    loaded = reloaded(lambda p: p.x - p.y, collections.namedtuple("Point", "x y")(1.0, 2.0))
    assert loaded((5.0, 1.0)) == loaded(collections.namedtuple("Place", "x y")(5.0, 1.0)) == 4.0
    with pytest.raises(TypeError):
        loaded(collections.namedtuple("Point", "y x")(5.0, 1.0))
