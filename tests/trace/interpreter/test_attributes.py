"""Attribute look-up and assignment, rule by rule, and the guards that keep each answer true."""

import dataclasses
import enum
import functools
import types
import warnings

import numpy as np
import pytest

import jitcore
from tests.trace.interpreter.outcomes import compiles, follows, never_wrong, outcome, table


class Percent:
    """A data descriptor that keeps its value under another name."""

    def __set_name__(self, owner, name):
        self.name = f"_{name}"

    def __get__(self, obj, cls):
        return -1 if obj is None else getattr(obj, self.name) / 100

    def __set__(self, obj, value):
        setattr(obj, self.name, value)


class InDict:
    """One that keeps it in the instance's dict, under its own name."""

    def __get__(self, obj, cls):
        return obj.__dict__["fee"] / 100

    def __set__(self, obj, value):
        obj.__dict__["fee"] = value


class Fallback:
    def __get__(self, obj, cls):
        return 7


class OnlySet:
    def __set__(self, obj, value):
        obj.seen = value


class Doubling(property):
    def __get__(self, obj, cls=None):
        return 2 * self.fget(obj)


class Loan:
    rate, fee, term, other, sink = Percent(), InDict(), Fallback(), Fallback(), OnlySet()
    twice, unreadable, helper = Doubling(lambda self: self.term), property(), abs

    def __init__(self):
        self.rate, self.term, self.method = 5.0, 3, -4

    @property
    def shadowed(self):
        return 1

    def method(self):
        return 0


def loan():
    made = Loan()
    made.fee = 5.0
    vars(made).update(shadowed=2, sink=9)
    return made


@table(
    lambda x: (x.rate, Loan.rate, Loan().rate),
    lambda x: (x.term, x.other, Loan.term),
    lambda x: (x.shadowed, x.sink, x.method, x.helper(-2)),
    lambda x: (setattr(x, "rate", 8.0), x.rate, x._rate),
    lambda x: (setattr(x, "sink", 1), x.seen, x.sink),
    lambda x: x.unreadable,
    lambda x: setattr(x, "shadowed", 3),
    lambda x: (getattr(x, "unreadable", 1), hasattr(x, "unreadable"), hasattr(x, "rate")),
    lambda x: (x.__class__.__name__, type(x).__qualname__, x.__doc__, x.__module__),
    lambda x: getattr(x, 3),
)
def test_descriptors(fn):
    compiles(fn, loan())


@table(lambda x: x.fee, lambda x: (setattr(x, "fee", 7.0), x.fee), lambda x: sorted(vars(x)), lambda x: x.twice)
def test_descriptors_that_may_not_be_modelled(fn):
    never_wrong(fn, loan())


class Slotted:
    __slots__ = ("a", "b")

    def __init__(self):
        self.a = 1


class Renamed(Slotted):
    __slots__ = ()
    alias = Slotted.a


@table(
    lambda x: setattr(x, "c", 1),
    lambda x: setattr(Slotted(), "c", 1),
    lambda x: setattr(object(), "c", 1),
    lambda x: Slotted().b,
    lambda x: (getattr(Slotted(), "b", 2), getattr(x, "c", 3)),
    lambda x: (setattr(x, "alias", 4), x.a, Renamed().alias),
)
def test_slots(fn):
    compiles(fn, Renamed())


@dataclasses.dataclass
class Heading:
    angle: float

    def __setattr__(self, name, value):
        object.__setattr__(self, name, value % 360)


class Counting:
    def __setattr__(self, name, value):
        super().__setattr__(name, value + 1)


def test_setattr_runs_once_for_each_assignment():
    def fn(counting, angle):
        counting.n, made = 1, Counting()
        made.n = 5
        return Heading(angle).angle, made

    counting = Counting()
    angle, made = jitcore.jit(fn, strict=True)(counting, 400.0)
    assert (angle, counting.n, made.n) == (40.0, 2, 6)


@dataclasses.dataclass(frozen=True)
class Grid:
    n: int

    @functools.cached_property
    def x(self):
        return np.linspace(0, 1, self.n)


def test_a_cached_property_of_a_frozen_dataclass():
    grid = Grid(5)
    assert jitcore.jit(lambda grid: grid.x.sum(), strict=True)(grid) == 2.5
    assert vars(grid)["x"].tolist() == Grid(5).x.tolist()
    never_wrong(lambda grid: setattr(grid, "n", 1), grid)


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    @property
    def size(self):
        return self.inner.length

    def __getattr__(self, name):
        if name == "size":
            return -1
        return getattr(object.__getattribute__(self, "inner"), name)


@table(
    lambda w: (w.rate, getattr(w, "rate", 0), hasattr(w, "rate")),
    lambda w: w.scale,
    lambda w: getattr(w, "scale", 2.0),
    lambda w: hasattr(w, "scale"),
    lambda w: w.size,
)
def test_getattr_hooks(fn):
    never_wrong(fn, Wrapper(types.SimpleNamespace(rate=3.0)))


def test_compiling_runs_no_hook():
    asked = []

    class Spy:
        def __getattr__(self, name):
            asked.append(name)
            raise AttributeError(name)

        def __call__(self):
            return 1

    class Nosy:
        def __getattribute__(self, name):
            asked.append(name)
            return object.__getattribute__(self, name)

    nosy = Nosy()
    assert jitcore.jit(lambda spy: spy() + (nosy is None), strict=True)(Spy()) == 1
    assert asked == []


def test_changes_to_classes_are_seen():
    class Base:
        pass

    class Other:
        scale = 9.0

    class Config(Base):
        pass

    config = Config()
    follows(
        lambda: (getattr(Config, "scale", 1.0), getattr(config, "scale", 1.0)),
        lambda: setattr(Base, "scale", 3.0),
        lambda: setattr(Config, "scale", 4.0),
        lambda: setattr(config, "scale", 5.0),
        lambda: setattr(Config, "scale", Fallback()),
        lambda: setattr(Fallback, "__delete__", None),
        lambda: (delattr(Fallback, "__delete__"), delattr(Config, "scale"), delattr(Base, "scale")),
        lambda: delattr(config, "scale"),
        lambda: setattr(Base, "__getattr__", lambda self, name: 6.0),
        lambda: setattr(config, "__class__", Other),
        lambda: setattr(Config, "__bases__", (Other,)),
    )


def test_a_method_that_changes_its_kind_is_seen():
    def count(*args):
        return len(args), isinstance(args[0], type)

    class Holder:
        method = count

    follows(
        lambda holder: holder.method(1),
        lambda: setattr(Holder, "method", staticmethod(count)),
        lambda: setattr(Holder, "method", classmethod(count)),
        args=(Holder(),),
    )


@pytest.mark.parametrize("hook", ["__getattribute__", "__setattr__"])
def test_a_hook_that_is_added_later_is_seen(hook):
    class Point:
        pass

    def fn(point):
        point.x = 1.0
        return point.x

    hooks = {"__getattribute__": lambda self, name: 2.0, "__setattr__": lambda self, name, value: None}
    compiled, points = jitcore.jit(fn), [Point(), Point()]
    points[0].x = points[1].x = 2.0
    assert compiled(points[0]) == 1.0
    setattr(Point, hook, hooks[hook])
    with warnings.catch_warnings(action="ignore", category=jitcore.FallbackWarning):
        assert compiled(points[1]) == 2.0


class Meta(type):
    scale = 5

    @property
    def z(cls):
        return cls.__name__

    def describe(cls):
        return cls.scale + 1

    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return len(name)

    def __len__(cls):
        return 0

    def __getitem__(cls, key):
        return key + 1

    def __call__(cls, value):
        return super().__call__(value + 1)


class Tagged(metaclass=Meta):
    def __init__(self, value):
        self.value = value

    @property
    def z(self):
        return self.value


def test_metaclasses():
    def fn(x):
        on_class = Tagged.z, Tagged.scale, Tagged.describe(), Tagged.other, len(Tagged), bool(Tagged), Tagged[1]
        return on_class, x.z, hasattr(x, "scale"), Tagged(1).value

    follows(fn, lambda: setattr(Meta, "scale", 6), args=(Tagged(3),))


class Root:
    factor = 2

    def area(self):
        return 1

    @classmethod
    def make(cls):
        return cls.__name__

    @property
    def size(self):
        return 3


class Left(Root):
    def area(self):
        return 10 + super().area()

    def later(self):
        return list(super().area() for _ in range(1))  # noqa: C400


class Right(Root):
    def area(self):
        return 100 + super().area()


class Diamond(Left, Right):
    factor = 4

    @classmethod
    def make(cls):
        return super().make()

    @property
    def size(self):
        return super().size * super().factor


@table(
    lambda x: (x.area(), x.make(), Diamond.make(), x.size),
    lambda x: (super(Left, x).area(), super(Diamond, Diamond).area(x)),
    lambda x: super(Root, x).area,
)
def test_super(fn):
    compiles(fn, Diamond())


@table(lambda x: x.later(), lambda x: super(Loan, x), lambda x: super().area(), lambda x: super(Left, x).__thisclass__)
def test_misuses_of_super(fn):
    never_wrong(fn, Diamond())


def test_super_sees_a_method_that_is_added_on_its_way():
    class Middle(Root):
        pass

    class Leaf(Middle):
        def area(self):
            return super().area()

    follows(
        lambda leaf: leaf.area(),
        lambda: setattr(Middle, "area", lambda self: 2),
        lambda: setattr(Leaf, "__bases__", (Right,)),
        args=(Leaf(),),
    )


class Moon(enum.Enum):
    LUNA = (7.3e22, 1.7e6)

    def __init__(self, mass, radius):
        self.mass, self.radius = mass, radius


class Name(str):
    def __eq__(self, other):
        return self.lower() == other.lower()

    __hash__ = str.__hash__


def test_constants_with_attributes(monkeypatch):
    class Table(enum.Enum):
        ROW = [1.0]  # noqa: RUF012

    name = Name("a")
    name.weight = 1
    follows(
        lambda moon: (moon.mass / moon.radius, moon.name, moon.value, Table.ROW.value[0], name.weight),
        lambda: monkeypatch.setattr(Moon.LUNA, "mass", 1.0),
        lambda: Table.ROW.value.insert(0, 2.0),
        lambda: setattr(name, "weight", 2),
        args=(Moon.LUNA,),
    )


@pytest.mark.parametrize(
    ("fn", "values"),
    [
        (lambda r: r.stop, [range(0, 10, 3), range(0, 12, 3)]),
        (lambda s: list(s), [frozenset([1]), frozenset([1.0]), frozenset([True])]),
        (lambda s: list(s), [frozenset([0, 8]), frozenset([8, 0])]),
        (lambda d: list(d), [{1: 0}, {1.0: 0}, {True: 0}, {0.0: 0}, {-0.0: 0}, {Name("a"): 0}, {Name("A"): 0}]),
        (lambda s: s.swapcase(), [Name("a"), Name("A")]),
        (lambda d: d.isalignedstruct, [np.dtype("i4,i4"), np.dtype("i4,i4", align=True)]),
        (lambda pair: pair[0] is pair[1], [("ab", "ab"), ("ab", "".join("ab")), (range(2),) * 2, (range(2), range(2))]),
    ],
)
def test_equal_values_that_can_be_told_apart(fn, values):
    compiled = jitcore.jit(fn, strict=True)
    assert [outcome(compiled, [x]) for x in values] == [outcome(fn, [x]) for x in values]


def test_a_dtype_keeps_its_metadata():
    never_wrong(lambda dtype: np.zeros(1, dtype).dtype.metadata, np.dtype(float, metadata={"unit": "m"}))


def test_attributes_of_functions():
    def plain():
        pass

    jitted = jitcore.jit(plain)
    jitted.scale = 1
    follows(
        lambda: (getattr(plain, "scale", 0), plain.__name__, jitted.scale, jitted is plain, type(jitted).__name__),
        lambda: setattr(plain, "scale", 2),
        lambda: setattr(plain, "__name__", "renamed"),
        lambda: setattr(jitted, "scale", 3),
    )


def test_a_wrapper_is_not_the_library_function_that_it_names():
    scale = types.SimpleNamespace(by=2)

    @functools.wraps(np.sum)
    def scaled_sum(x):
        return x.sum() * scale.by

    follows(lambda x: scaled_sum(x), lambda: setattr(scale, "by", 0.5), args=(np.ones(3),))


def test_attributes_of_modules():
    class WithProperty(types.ModuleType):
        scale = property(lambda self: 4)

    module = types.ModuleType("settings")
    follows(
        lambda: getattr(module, "scale", 1),
        lambda: setattr(module, "__getattr__", lambda name: len(name)),
        lambda: setattr(module, "scale", 3),
        lambda: setattr(module, "__class__", WithProperty),
    )


def test_the_copy_mode_that_scipy_passes():
    compiles(lambda x: 2 * np.array(x, copy=np._CopyMode.IF_NEEDED), np.ones(3))


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_a_guard_on_a_slot_that_has_been_emptied_runs_no_hook():
    class Lazy:
        __slots__ = ("x",)

        def __getattr__(self, name):
            asked.append(name)
            return 7

    asked, item, compiled = [], Lazy(), jitcore.jit(lambda item: item.x + 1)
    item.x = 1
    assert compiled(item) == 2
    del item.x
    assert (compiled(item), asked) == (8, ["x"])
