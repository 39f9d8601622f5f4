"""Functions that cannot be compiled whole: what is left to Python, what is compiled around it, and at what cost."""

import abc
import fractions
import functools
import gc
import inspect
import io
import sys
import warnings
import weakref

import numpy as np
import pytest

import jitcore
from jitcore.driver import programs
from jitcore.driver.mixed import family, plan
from jitcore.trace import tracer
from tests.support.cloning import clone
from tests.support.compare import Tolerance, assert_same_call

LARGE = np.linspace(0, 1, 50_000)


def opaque(x=None):
    """No tracer can follow this."""
    return eval("x")


def left_to_python(fn, *args, programs):
    """The source lines, after two calls that behave as the plain function does and compile so many programs."""
    compiled = jitcore.jit(fn)
    for _ in range(2):
        assert_same_call(compiled, fn, functools.partial(clone, args), Tolerance.LOOSE)
    assert compiled.compilations == programs
    lines, first = inspect.getsourcelines(fn)
    found = [x.line - first for x in compiled.explain(*args).interpreted if x.file == __file__]
    return [lines[k].strip() for k in found if 0 <= k < len(lines)]


def python_calls_in(fn, *args):
    """The names of the Python functions that one call enters."""
    names = []
    sys.setprofile(lambda frame, event, _: names.append(frame.f_code.co_name) if event == "call" else None)
    try:
        fn(*args)
    finally:
        sys.setprofile(None)
    return names


def test_statements_before_and_after_an_obstacle():
    def fn(x):
        y = np.exp(x) * x + 1
        scale = opaque(2.0)
        return (y * scale - x).sum()

    assert left_to_python(fn, LARGE, programs=2) == ["scale = opaque(2.0)"]


def test_an_operand_of_an_interpreted_statement():
    def fn(x):
        return opaque(x * np.exp(x) + 1)

    assert left_to_python(fn, LARGE, programs=1) == ["return opaque(x * np.exp(x) + 1)"]


def test_the_body_of_a_loop_that_python_runs():
    def fn(x):
        for step in opaque(iter(range(5))):
            x += 0.1 * np.sin(x) * x + step
        return x

    assert left_to_python(fn, LARGE, programs=1) == ["for step in opaque(iter(range(5))):"]


def test_the_bodies_of_with_and_try():
    def fn(x):
        with io.StringIO() as log:
            try:
                y = np.sqrt(x * x + 1) - x
                log.write(opaque("done"))
            finally:
                text = log.getvalue()
        return y, text

    assert "y = np.sqrt(x * x + 1) - x" not in left_to_python(fn, LARGE, programs=1)


def test_a_generator_between_its_yields():
    def steps(x):
        for _ in range(3):
            x = np.tanh(x) * 2 + x
            yield x.sum()

    compiled = jitcore.jit(steps)
    np.testing.assert_allclose(list(compiled(LARGE)), list(steps(LARGE)))
    assert compiled.compilations >= 1


def validated(function):
    @functools.wraps(function)
    def wrapper(*args):
        opaque(args)
        return opaque(function)(*args) if not args else function(*args)

    return wrapper


class Model:
    @validated
    def predict(self, x):
        opaque()
        return np.exp(-x * x) * x + 1


def test_a_method_behind_a_decorator():
    def fn(x):
        return Model().predict(x)

    left_to_python(fn, LARGE, programs=1)


class Curve:
    def __init__(self, x, scale=2.0, *, stop=False):
        self.tag = opaque("curve")
        self.y = np.exp(-x * x) * x + scale
        if stop:
            return
        self.top = opaque(self.y)[-1]


class ShiftedCurve(Curve):
    def __init__(self, x):
        opaque()
        super().__init__(x, 3.0)
        self.__hidden = lambda: self


class InternedCurve(Curve):
    def __new__(cls, x):
        return opaque(len(x))


class AbstractCurve(Curve, abc.ABC):
    @abc.abstractmethod
    def area(self): ...


class CurveWithResult:
    def __init__(self, x):
        opaque()
        return np.exp(-x * x) * x + 1


@pytest.mark.parametrize(
    ("cls", "keywords", "programs"),
    [(Curve, {}, 1), (Curve, {"stop": True}, 1), (ShiftedCurve, {}, 1), (InternedCurve, {}, 0)],
)
def test_the_work_in_a_constructor(cls, keywords, programs):
    def fn(x):
        return cls(x, **keywords)

    compiled, expected = jitcore.jit(fn), fn(LARGE)
    with warnings.catch_warnings(action="ignore", category=jitcore.FallbackWarning):
        first, second = compiled(LARGE), compiled(LARGE)
    assert type(first) is type(second) is type(expected) and compiled.compilations == programs
    if programs:
        assert first is not second and list(vars(second)) == list(vars(expected))
        np.testing.assert_allclose(second.y, expected.y, rtol=1e-14)


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize(
    ("cls", "more"), [(AbstractCurve, ()), (CurveWithResult, ()), (Curve, (1.0, 2.0)), (Curve, (None,))]
)
def test_a_constructor_fails_as_in_python(cls, more):
    def fn(x):
        return cls(x, *more)

    outcomes = []
    for function in (fn, jitcore.jit(fn)):
        with pytest.raises(TypeError) as caught:
            function(LARGE)
        outcomes.append([(x.name, x.lineno) for x in caught.traceback])
    assert outcomes[0] == outcomes[1]


def smoothed(x):
    out = opaque(np.zeros(len(x)))
    for i in range(1, len(x)):
        out[i] = 0.9 * out[i - 1] + 0.1 * x[i]
    return out


def checked_and_smoothed(x):
    return smoothed(opaque(x))


class Smoother:
    def __init__(self, x):
        self.y = self.run(opaque(x))

    def run(self, x):
        y = opaque(x.copy())
        for i in range(1, len(x)):
            y[i] += 0.5 * y[i - 1]
        return y


@pytest.mark.parametrize("fn", [lambda x: checked_and_smoothed(x), lambda x: Smoother(x).y])
def test_a_loop_over_a_small_array_two_calls_down(fn):
    left_to_python(fn, LARGE[:2000], programs=1)


def wrapped(inner):
    return lambda x: opaque(inner)(x)


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize("price, compilations", [(0, 1), (10**6, 0)])
def test_a_region_has_to_pay_for_the_drivers_that_lead_to_it(monkeypatch, price, compilations):
    monkeypatch.setattr(plan, "PER_CALLER", price)
    jitted = jitcore.jit(wrapped(lambda x: (x * x + 1) * (x - 2)))
    np.testing.assert_array_equal(jitted(LARGE), jitted.__wrapped__(LARGE))
    assert jitted.compilations == compilations


def test_a_large_array_in_an_objects_slots():
    def fn(x):
        bound = opaque(inspect.signature(Model.predict).bind)(Model(), x)
        return Model.predict(*bound.args)

    left_to_python(fn, LARGE, programs=1)


def with_a_rare_step(n):
    total, log = 0.0, []
    for i in range(n):
        for j in range(3):
            total += (i * j) % 7 / 3
            if i % 1000 == 999 and j == 1:
                log.append(opaque((i, total)))
    return total, log


def test_a_cold_statement_is_a_side_exit():
    compiled = jitcore.jit(with_a_rare_step)
    assert compiled(5000) == with_a_rare_step(5000)
    before = compiled.compilations
    assert compiled(50_000) == with_a_rare_step(50_000)
    assert compiled.compilations <= before + 2
    assert len(python_calls_in(compiled, 50_000)) < 10 * 50


def test_a_loop_that_mostly_calls_python_stays_there():
    def fn(n):
        total = 0
        for i in range(n):
            total += opaque(i)
        return total

    compiled = jitcore.jit(fn)
    with pytest.warns(jitcore.FallbackWarning, match="opaque"):
        assert compiled(1000) == fn(1000)
    assert compiled.compilations == 0
    assert python_calls_in(compiled, 100) == python_calls_in(fn, 100)


def test_a_loop_up_to_an_outside_bound_is_compiled_whole():
    def counts(limits):
        i = 0
        while i < limits["steps"]:
            i += 1
        return i

    compiled = jitcore.jit(counts)
    assert compiled({"steps": 1000}) == 1000
    assert not compiled.explain({"steps": 1000}).interpreted


def test_a_short_loop_that_is_entered_often_is_given_up():
    def fn(lengths):
        total = 0
        for n in opaque(iter(lengths)):
            while n > 0:
                n, total = n - 2, total + n
        return total

    compiled, lengths = jitcore.jit(fn), [1] * 2000
    with pytest.warns(jitcore.FallbackWarning):
        assert compiled(lengths) == fn(lengths)
    assert python_calls_in(compiled, lengths).count("hand_back") == 0
    compiled, lengths = jitcore.jit(fn), [2000] * 300
    assert compiled(lengths) == fn(lengths)
    assert python_calls_in(compiled, lengths).count("hand_back") == 300


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_a_recursion_pays_for_jit_only_once():
    @jitcore.jit
    def harmonic(n):
        return fractions.Fraction(1, n) + harmonic(n - 1) if n else 0

    assert harmonic(3) == fractions.Fraction(11, 6)
    entered, enter = [], harmonic.__call__
    object.__setattr__(harmonic, "__call__", lambda n: entered.append(n) or enter(n))
    assert (harmonic(4), entered) == (fractions.Fraction(25, 12), [4])


class Particle:
    def __init__(self, k):
        self.position, self.name = float(k), opaque(str(k))

    def move(self, by):
        self.position += by * self.position


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize(
    ("fn", "make"),
    [
        (lambda x: np.array([v if v > 0 else 0 for v in x]), lambda n: np.linspace(-1, 1, n // 8)),
        (lambda items: [p.move(0.5) or p.name + "!" for p in items], lambda n: [*map(Particle, range(n))]),
    ],
)
def test_compiling_does_not_grow_with_the_data(fn, make, monkeypatch):
    work, attempt = [], tracer._attempt

    def counted(state, *args):
        try:
            return attempt(state, *args)
        finally:
            work.append(state.budget.spent)

    monkeypatch.setattr(tracer, "_attempt", counted)
    assert_same_call(jitcore.jit(fn), fn, lambda: (make(120),))
    assert 0 < max(work) < 8000


def test_our_own_bug_costs_one_region(monkeypatch):
    def fn(x):
        y = np.exp(x) * x + 1
        opaque()
        return np.sin(y) * y - x

    def get(self, traced, settings):
        if any(op.kind.name == "sin" for op in traced.function.body.walk()):
            raise KeyError("unforeseen")
        return original(self, traced, settings)

    original, compiled = programs.Programs.get, jitcore.jit(fn)
    monkeypatch.setattr(programs.Programs, "get", get)
    with pytest.warns(jitcore.FallbackWarning, match="bug in jitcore"):
        np.testing.assert_allclose(compiled(LARGE), fn(LARGE))
    assert compiled.compilations == 1


def test_a_driver_is_the_users_frame_to_warnings_and_closures():
    def fn(x):
        def scaled():
            return y[-1] * 2

        y = np.exp(x) * x + 1
        opaque(warnings.warn)("here", stacklevel=1)
        return opaque(scaled)()

    with pytest.warns(UserWarning, match="here") as caught:
        assert jitcore.jit(fn)(LARGE) == pytest.approx(2 * (np.e + 1))
    assert (caught[0].filename, caught[0].lineno) == (__file__, fn.__code__.co_firstlineno + 5)


def test_a_function_that_reads_its_frame_is_not_split():
    def fn(x):
        y = np.exp(x) * x + 1
        return sorted(locals())

    with pytest.warns(jitcore.FallbackWarning):
        assert jitcore.jit(fn)(LARGE) == ["x", "y"]


def test_a_string_grows_in_place_in_a_driver():
    def fn(x, words):
        y, text, places = np.exp(x) * x + 1, opaque(""), set()
        for word in opaque(iter(words)):
            text += word + ","
            places.add(id(text))
        return y.sum() > 0, text, len(places) < len(words) / 4

    words = ["a"] * 3000
    assert jitcore.jit(fn)(LARGE, words) == fn(LARGE, words)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: [x[i : i + 3] for i in range(len(x))],
        lambda x: [[0] * len(x) for _ in range(len(x))],
        lambda x: x.tolist(),
    ],
)
def test_a_list_that_python_builds_faster_is_left_to_it(fn):
    compiled = jitcore.jit(fn)
    with pytest.warns(jitcore.FallbackWarning, match="longer to hand to Python"):
        assert_same_call(compiled, fn, lambda: (np.arange(300.0),))
    assert compiled.compilations == 0


def test_objects_are_released_when_python_would():
    def fn(x):
        big = opaque(x * 2 + x)
        alive = weakref.ref(big)
        big = x * x + x
        total = big.sum()
        return opaque(alive)() is None, total > 0

    x, compiled = LARGE.copy(), jitcore.jit(fn)
    assert compiled(x) == fn(x) == (True, True)
    argument = weakref.ref(x)
    del x
    gc.collect()
    assert argument() is None


def test_after_wasted_traces_only_work_on_large_arrays_is_traced(monkeypatch):
    def checked(x):
        assert len(x.shape) == 1
        for extent in x.shape:
            assert extent > 0
        return opaque(x)

    def inner(x):
        x = checked(x)
        return np.exp(x) * x + x * x

    def fn(x):
        return inner(checked(x))

    traces, trace = [], tracer.trace
    monkeypatch.setattr(family, "WASTE", 0)
    monkeypatch.setattr(tracer, "trace", lambda *args, **named: traces.append(args) or trace(*args, **named))
    compiled = jitcore.jit(fn)
    assert_same_call(compiled, fn, lambda: (LARGE,))
    assert (compiled.compilations, len(traces)) == (1, 2)


def test_the_callees_of_one_site_each_get_a_driver():
    class Damping:
        def __call__(self, x):
            opaque()
            return x * np.exp(-x) + x

    def lift(x):
        opaque()
        return np.sqrt(x * x + 1) - x

    def fn(x):
        for step in opaque([Damping(), functools.partial(lift)]):
            x = step(x)
        return x

    left_to_python(fn, LARGE, programs=2)


def test_a_region_that_needs_a_program_for_each_value_is_given_up():
    table = functools.cache(lambda k: np.full(2, k))

    def fn(keys):
        out = np.zeros((len(keys), 2))
        for i, key in enumerate(opaque(keys)):
            out[i] = table(key) * 2 + 1
        return out

    compiled, keys = jitcore.jit(fn), [k % 40 for k in range(400)]
    with pytest.warns(jitcore.FallbackWarning):
        assert_same_call(compiled, fn, lambda: (keys,))
    assert len(python_calls_in(compiled, keys)) < 40


def test_a_loop_over_a_set_display_keeps_its_order_when_the_function_is_split():
    def scaled(x):
        opaque()
        for k in {7, 15}:
            x = x * k + 1
        return x

    assert left_to_python(scaled, LARGE, programs=1) == ["opaque()"]
