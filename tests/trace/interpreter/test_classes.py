"""Making instances, the methods that the standard library generates, and questions about classes."""

import abc
import collections
import dataclasses
import enum
import functools
import numbers
import types
import typing
import weakref

import numpy as np

from tests.trace.interpreter.outcomes import compiles, follows, never_wrong, table


@dataclasses.dataclass
class Base:
    a: float
    items: list = dataclasses.field(default_factory=list)
    hidden: int = dataclasses.field(default=3, init=False)
    _: dataclasses.KW_ONLY
    unit: typing.ClassVar[str] = "m"
    scale: dataclasses.InitVar[float] = 2.0

    def __post_init__(self, scale):
        self.a *= scale


class Undecorated(Base):
    extra: int = 1

    def __init__(self, a):
        super().__init__(a + 1, scale=3.0)


@dataclasses.dataclass(slots=True, frozen=True)
class Packed:
    a: float
    made: list = dataclasses.field(default_factory=list, init=False)
    hidden: int = dataclasses.field(default=3, init=False)

    def __post_init__(self):
        object.__setattr__(self, "a", -self.a)


@dataclasses.dataclass
class Plain:
    a: float = 0.0

    def __eq__(self, other):
        return abs(self.a - other.a) < 1


class Late(Plain):
    def __post_init__(self):
        self.a = "the generated __init__ does not know of this"


class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...


class Returning:
    def __init__(self):
        return 1


Pair = collections.namedtuple("Pair", "x y", defaults=[(1, 2)])


class Polar(Pair):
    @property
    def x(self):
        return -self[0]

    def __getitem__(self, key):
        return self.y if key == "y" else 0.5


@table(
    lambda v: (Base(v), Base(v, [1], scale=v), Undecorated(v), Packed(v), Late(v)),
    lambda v: (Plain(v) == Plain(v + 0.5), Plain(v) != Plain(v + 0.5), Plain(v) in [Plain(), Plain(v)]),
    lambda v: (dataclasses.replace(Packed(v)), dataclasses.replace(Base(v), scale=1.0)),
    lambda v: Base(),
    lambda v: Base(v, [], 1.0),
    lambda v: Base(v, hidden=1),
    lambda v: Base(v, a=1),
    lambda v: Shape(),
    lambda v: Returning(),
    lambda v: object(v),
    lambda v: (Pair(v), Pair(y=v, x=1), Pair._make([v, 2]), Pair._fields, Pair(v, 1).count(v)),
    lambda v: (Polar(v, 2).x, Polar(v, 2).y, Polar(v, 2)["y"], Polar(v, 2)._asdict()),
    lambda v: Pair(),
    lambda v: Pair._make([v]),
    lambda v: Pair(v)._replace(z=1),
)
def test_construction(fn):
    compiles(fn, 1.5)


class Single:
    def __new__(cls, value):
        return value


class Scaled(Pair):
    def __new__(cls, x):
        return super().__new__(cls, 2 * x)


class Backwards(Pair):
    def __iter__(self):
        return iter((self.y, self.x))


class Celsius(float):
    def __add__(self, other):
        return 0


class Defaulting(dict):
    def __missing__(self, key):
        return 7


NOTED = Polar(1.0, 2.0)
NOTED.note = 3


@table(
    lambda v: Single(v),
    lambda v: Scaled(v),
    lambda v: list(Backwards(v, 2)),
    lambda v, t=Backwards(1, 2): (t.x, list(t)),  # noqa: B008
    lambda v: NOTED.note,
    lambda v: Celsius(v) + 1,
    lambda v, c=Celsius(1): (c + v, v + c, abs(c)),  # noqa: B008
    lambda v, d=Defaulting(): d[v],  # noqa: B008
    lambda v: dataclasses.replace(Packed(v), hidden=1),
    lambda v: Packed(v) == Packed(v),
)
def test_classes_that_are_not_modelled(fn):
    never_wrong(fn, 1.5)


def test_changes_to_construction_are_seen():
    @dataclasses.dataclass
    class Point:
        x: float = 1.0

    class Empty:
        x = 0

    Row = collections.namedtuple("Row", "x", defaults=[1])
    follows(
        lambda: (Point().x, Empty().x, Row().x),
        lambda: setattr(Point.__init__, "__defaults__", (2.0,)),
        lambda: setattr(Point, "__init__", lambda self: None),
        lambda: setattr(Empty, "__init__", lambda self: setattr(self, "x", 3)),
        lambda: setattr(Row.__new__, "__defaults__", (4,)),
        lambda: setattr(Row, "x", 5),
    )


STATE = types.SimpleNamespace(prefix="a", level=1)


class Color(enum.Enum):
    RED = 1
    name = 2

    def __str__(self):
        return STATE.prefix

    def __bool__(self):
        return STATE.level > 1

    def __lt__(self, other):
        return self.value * STATE.level < other.value

    @classmethod
    def _missing_(cls, value):
        return cls.RED if STATE.level > 1 else None

    @property
    def double(self):
        return 2 * self.value


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Kind(enum.StrEnum):
    FAST = "fast"


@table(
    lambda n: (Color(1), Color["RED"].double, Color.name.name, Color.name.value, len(Color), list(Color)),
    lambda n: (Level.LOW + n, n * Level.HIGH, Level.LOW < Level.HIGH, int(Level.HIGH), f"{Level.LOW}", -Level.LOW),
    lambda n: (Access.READ | Access.WRITE, Access.READ in Access(3), bool(Access(0)), ~Access.READ),
    lambda n: (Kind.FAST == "fast", Kind("fast").upper(), Kind.FAST + "er", Color.name == Color.RED),
    lambda n: Level(5),
    lambda n: Level.OTHER,
    lambda n: Color.RED + 1,
)
def test_enums(fn):
    compiles(fn, 3)


def test_the_methods_of_an_enum_run_on_each_call(monkeypatch):
    follows(
        lambda: (f"{Color.RED}", "%s" % Color.RED, bool(Color.RED), (Color.name,) > (Color.RED,)),  # noqa: UP031
        lambda: monkeypatch.setattr(STATE, "prefix", "b"),
        lambda: monkeypatch.setattr(STATE, "level", 2),
    )
    never_wrong(lambda: Color(9))


@typing.runtime_checkable
class Scaler(typing.Protocol):
    def scale(self, x): ...


@typing.runtime_checkable
class Sized(typing.Protocol):
    size: int


class Positive(type):
    def __instancecheck__(cls, x):
        return x > 0

    def __subclasscheck__(cls, other):
        return other is int


class Natural(metaclass=Positive):
    pass


class Proxy:
    __class__ = property(lambda self: Base)


@table(
    lambda x: (isinstance(x, Scaler), isinstance(Plain(), Scaler), isinstance(1.0, Scaler)),
    lambda x: (isinstance(x.size, typing.SupportsIndex), isinstance(x.size, numbers.Real), isinstance(x, Shape)),
    lambda x: (isinstance(x.size, Natural), isinstance(-x.size, (str, (Natural,))), issubclass(int, Natural)),
    lambda x: (isinstance(x.size, int | None), issubclass(Late, (int, Plain)), isinstance(Level.LOW, int)),
    lambda x: (isinstance(functools.partial(abs), functools.partial), isinstance(set(), collections.abc.Set)),
    lambda x: (callable(x), callable(x.scale), callable(Plain), callable(Plain())),
    lambda x: isinstance(x, 3),
)
def test_type_tests(fn):
    compiles(fn, types.SimpleNamespace(scale=np.sin, size=2))


KEPT = Plain()


@table(
    lambda x: isinstance(x, Sized),
    lambda x: isinstance(Proxy(), Base),
    lambda x, proxy=weakref.proxy(KEPT): isinstance(proxy, Plain),  # noqa: B008
    lambda x: isinstance(iter([x]), collections.abc.Iterator),
)
def test_type_tests_that_are_not_modelled(fn):
    never_wrong(fn, types.SimpleNamespace(size=2))


def test_changes_to_type_tests_are_seen():
    class Parent:
        pass

    class Thing(Parent):
        pass

    thing = Thing()
    follows(
        lambda: (isinstance(thing, Shape), isinstance(thing, Scaler), isinstance(thing, Plain), callable(thing)),
        lambda: Shape.register(Thing),
        lambda: setattr(thing, "scale", abs),
        lambda: setattr(Parent, "__call__", abs),
        lambda: setattr(Thing, "__bases__", (Plain,)),
    )


def test_an_imitation_of_a_named_tuple_is_not_taken_for_one():
    namespace = {"__name__": "namedtuple_Bunch"}
    exec("def __new__(cls, a, **extra): return tuple.__new__(cls, (a + 1,))", namespace)
    bunch = type("Bunch", (tuple,), {"_fields": ("a",), "__new__": namespace["__new__"]})
    never_wrong(lambda: bunch(1))
