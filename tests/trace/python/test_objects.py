"""Classes, closures and globals, and the guards on them."""

import dataclasses
import enum
import functools
import sys
import types
from typing import NamedTuple

import numpy as np
import pytest

import jitcore
from tests.trace.python.checking import K, M, X, matches, refused


class Filter:
    gain = 2.0

    def __init__(self, rate):
        self.rate, self.state, self.__count = rate, None, 0

    @property
    def count(self):
        return self.__count

    @count.setter
    def count(self, value):
        self.__count = max(value, 0)

    @functools.cached_property
    def decay(self):
        return 1 - self.rate

    @staticmethod
    def clip(v):
        return min(v, 1.0)

    @classmethod
    def slow(cls):
        return cls(cls.gain / 100)

    def __call__(self, v):
        self.count += 1
        self.state = v if self.state is None else self.decay * self.state + self.rate * self.clip(v)
        return self.state * self.gain


class Checked:
    def check(self, v):
        if v < -2:
            raise ValueError(v)


class Strict(Checked, Filter):
    gain = 3.0

    def __call__(self, v):
        self.check(v)
        return super().__call__(v) + 1


@matches((Filter(0.1), X), (Strict(0.5), X), (Strict(0.5), X[:5]), (Filter(0.1), X[:0]))
def test_attributes_are_written_back_also_on_error(f, x):
    return [f(v) for v in x], f.count


@matches((X[:9],))
def test_objects_made_inside(x):
    f, g = Strict.slow(), Filter(0.3)
    for v in x:
        g(f(v))
    return f, g.state, isinstance(f, Filter), hasattr(g, "missing"), getattr(g, "rate", 0)


@matches((Filter(0.1), X))
def test_a_list_stored_outside_and_then_changed(f, x):
    f.history = []
    f.inner = types.SimpleNamespace(n=0)
    for v in x:
        if v > 0:
            f.history.append(v)
        f.inner.n += 1


def one_object_twice():
    f = Filter(0.5)
    return f, f


@matches((Filter(0.5), Filter(0.5)), one_object_twice, (Filter(0.5), Filter(0.5)))
def test_one_object_passed_twice(f, g):
    f.rate = 0.25
    return g.rate


class Vector(NamedTuple):
    x: float
    y: float = 0.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __neg__(self):
        return Vector(-self.x, -self.y)

    @property
    def length(self):
        return (self.x**2 + self.y**2) ** 0.5


@matches((Vector(1.0, 2.0), M))
def test_named_tuples(v, m):
    path = []
    for row in m:
        v = v + Vector(row[0], y=row[1])
        path.append(v)
    return (-v).length, v._replace(x=1), path, Vector(1) + Vector(2), v._asdict()


@dataclasses.dataclass
class Body:
    position: np.ndarray
    mass: float = 1.0
    visits: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.weight = self.mass * 9.8


@dataclasses.dataclass(frozen=True, slots=True)
class Dual:
    value: float
    slope: float

    def __mul__(self, other):
        if not isinstance(other, Dual):
            return Dual(self.value * other, self.slope * other)
        return Dual(self.value * other.value, self.value * other.slope + self.slope * other.value)

    __rmul__ = __mul__


@matches(([Body(X), Body(-X, 2.0)], 20))
def test_dataclasses(bodies, steps):
    d = Dual(1.01, 1.0)
    for step in range(steps):
        d = 0.5 * d * d
        for body in bodies:
            body.position += body.mass
            body.visits.append(step)
    return Body(bodies[0].position * 2, mass=3), dataclasses.replace(d, value=0).slope


class Mode(enum.Enum):
    UP = 1
    DOWN = -1

    def flipped(self):
        return Mode.UP if self is Mode.DOWN else Mode.DOWN


class Cell(enum.IntEnum):
    EMPTY = 0
    FULL = 4


@matches((K, Mode.UP), (K, Mode.DOWN))
def test_enums(k, mode):
    total = 0
    for v in k:
        if v == Cell.FULL:
            mode = mode.flipped()
        total += mode.value if mode == Mode.UP else 0
    return total, mode, k == Cell.FULL


class Grid:
    def __init__(self, cells):
        self.cells = cells

    def __len__(self):
        return len(self.cells)

    def __getitem__(self, i):
        return self.cells[i % len(self)]

    def __setitem__(self, i, v):
        self.cells[i % len(self)] = v

    def __iter__(self):
        for i in range(len(self)):
            yield self[i]


@matches(lambda: (Grid(X.copy()),))
def test_container_protocols(grid):
    grid[30] += grid[-1]
    return sum(grid), bool(grid), [v for v in grid if v > 1]


@matches((X,))
def test_closures(x):
    def counter():
        n = 0

        def add(k=1):
            nonlocal n
            n += k
            return n

        return add

    first, second, scale = counter(), counter(), 1
    scaled = lambda v: v * scale  # noqa: E731
    for v in x:
        if v > 0:
            first()
        scale = second(2)
    late = [lambda: k for k in range(3)]  # noqa: B023
    return first(0), scaled(x), [f() for f in late], functools.reduce(lambda a, b: a * 0.5 + b, x)


def timed(fn):
    @functools.wraps(fn)
    def wrapper(*args, **keywords):
        return fn(*args, **keywords) + 1

    return wrapper


@timed
@timed
def shifted(x, by=1.0):
    return x + by


@matches((X, shifted), (X, np.sin), (X, functools.partial(shifted, by=3)), (X, abs), (X, lambda v: -v))
def test_functions_as_arguments(x, f):
    return f(x), f(x[0])


@matches((X, X), (X, None), lambda: (X, X))
def test_identity_of_arrays(x, out):
    return out is x, sys.float_info.epsilon


@matches((2**31 + 5, 2**32), (7, 2**40))
def test_hashes_may_overflow_before_their_mask(h, modulus):
    for k in range(20):
        h = ((h ^ k) * 0x9E3779B97F4A7C15 + (h << 40)) & 0xFFFFFFFF
        h = (h * 25214903917 + 11) % modulus
    return h


@pytest.mark.parametrize("fn", [lambda n: n * n % 7, lambda n: (n * n) & -2, lambda n: n**3, lambda n: n << 40])
def test_ints_never_wrap(fn):
    with pytest.raises(OverflowError):
        jitcore.jit(fn, strict=True)(2**40)


CALLS, SCALE = 0, 2.0


def helper(x, offset=1.0, *, power=1):
    return (x * SCALE + offset) ** power


def test_every_change_outside_is_seen(monkeypatch):
    bias, settings, f = 1, {"n": [1, 2]}, Filter(0.5)

    def fn(x):
        return abs(helper(x)) + bias + settings["n"][-1] + f.gain * f.clip(x[0]) + f.count

    module, compiled = sys.modules[__name__], jitcore.jit(fn, strict=True)
    changes = [
        lambda: None,
        lambda: monkeypatch.setattr(module, "SCALE", 3.0),
        lambda: monkeypatch.setattr(module, "SCALE", X),
        lambda: monkeypatch.setattr(helper, "__defaults__", (5.0,)),
        lambda: monkeypatch.setitem(helper.__kwdefaults__, "power", 2),
        lambda: monkeypatch.setattr(helper, "__code__", (lambda x, offset, *, power: x - offset).__code__),
        lambda: monkeypatch.setattr(module, "helper", np.cos),
        lambda: monkeypatch.setattr(module, "abs", np.exp, raising=False),
        lambda: setattr(fn.__closure__[0], "cell_contents", 2.5),
        lambda: settings["n"].append(7),
        lambda: monkeypatch.setattr(Filter, "gain", 7.0),
        lambda: setattr(f, "gain", 8.0),
        lambda: monkeypatch.setattr(Filter, "clip", staticmethod(np.tanh)),
        lambda: monkeypatch.setattr(Filter, "count", property(lambda self: 4)),
    ]
    for change in changes:
        change()
        np.testing.assert_allclose(compiled(X), fn(X))


def test_globals_and_cells_are_written_once_per_call(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "CALLS", 0)
    total = 0.0

    def fn(x):
        global CALLS
        nonlocal total
        for v in x:
            CALLS += 1
            total += 1 / float(v)

    compiled = jitcore.jit(fn, strict=True)
    compiled(np.ones(3))
    with pytest.raises(ZeroDivisionError):
        compiled(np.array([2.0, 0.0, 1.0]))
    assert (CALLS, total) == (5, 3.5)


@matches((Body(X),))
def test_showing_a_changed_object(body):
    body.mass = 2.0
    return f"{body}"


@matches((X,))
def test_functions_defined_in_a_loop(x):
    total = 0
    for v in x:

        def term():
            return v + total  # noqa: B023

        def twice():
            return 2 * term()

        total = twice() / 3
    return total


@refused("outlives", X)
def test_a_bound_method_that_leaves_its_branch(x):
    total = (x * 2).sum if x[0] > 0 else (x * 3).sum
    return total()
