"""`with`, against plain Python."""

import contextlib
import signal
import threading
import types
import warnings

import numpy as np
import pytest

import jitcore
from tests.support.interpreted import interpreted
from tests.trace.python.checking import X, matches, refused

MODE = 1


class Mode:
    def __init__(self, mode):
        self.mode = mode

    def __enter__(self):
        global MODE
        self.previous, MODE = MODE, self.mode
        return self

    def __exit__(self, *details):
        global MODE
        MODE = self.previous


@contextlib.contextmanager
def scaled(settings, scale):
    previous, settings.scale = settings.scale, scale
    try:
        yield previous
    finally:
        settings.scale = previous


class Tolerant:
    def __enter__(self):
        print("enter")

    def __exit__(self, cls, error, traceback):
        print("exit", cls)
        return cls is ZeroDivisionError


@contextlib.contextmanager
def counting_failures(counts):
    try:
        yield
    except IndexError:
        counts[0] += 1
    counts[1] += 1


def settings():
    return types.SimpleNamespace(scale=1.0)


@matches(lambda: (X, np.array([3]), settings()), lambda: (X, np.array([99]), settings()))
def test_settings_are_restored_on_every_way_out(x, index, settings):
    assert MODE == 1
    with Mode(2) as outer, scaled(settings, 3.0) as previous:
        for i in range(len(x)):
            with Mode(i):
                if x[i] > 1:
                    break
                x = x + MODE
        with scaled(settings, 5.0):
            y = x[index] * settings.scale
        return y * MODE * settings.scale + previous + outer.previous


@matches((X, 1), (X, 0), (X, 99))
def test_a_manager_sees_the_error_and_may_end_it(x, k):
    y = -1.0
    with Tolerant():
        y = x[k]
        y = y + 1 // k
    return y


@matches((X, np.zeros(2, int)))
def test_errors_are_ended_in_a_loop(x, counts):
    last, total = 0.0, 0.0
    for i in range(40):
        with counting_failures(counts), contextlib.nullcontext(2) as two:
            last = x[i * two]
        with contextlib.suppress(KeyError, ZeroDivisionError):
            last = 1 / (i % 3)
            if i == 35:
                continue
        total += last
    return total


SHARED = settings()


@scaled(SHARED, 7.0)
@np.errstate(divide="ignore")
def decorated(x):
    return SHARED.scale / x


@matches((X,))
def test_managers_as_decorators(x):
    quiet = np.errstate(all="ignore")
    with quiet:
        return decorated(x) + SHARED.scale


def test_an_interrupt_restores_settings():
    def spin(settings, x):
        with Mode(2), scaled(settings, 3.0):
            while x != 0.5:
                x = (x * 1.5) % 7 + 1

    compiled, state = jitcore.jit(spin, strict=True), settings()
    compiled(state, 0.5)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            compiled(state, 1.0)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (MODE, state.scale) == (1, 1.0)


def test_filters_apply_inside_their_statement_only():
    def noisy(x):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            warnings.filterwarnings("ignore", "Polyfit")
            warnings.warn("hidden", stacklevel=1)
            warnings.warn("inside", FutureWarning, stacklevel=1)
            fit = np.polyfit(x[:3], x[:3], 5)
        warnings.warn("outside", stacklevel=1)
        return fit

    with warnings.catch_warnings(record=True, action="always") as caught:
        jitcore.jit(noisy, strict=True)(X)
    assert [str(warning.message) for warning in caught] == ["inside", "outside"]


@refused("filter", X)
def test_warnings_as_errors(x):
    with warnings.catch_warnings(action="error"):
        return np.log(x)


@refused("`yield` with a cleanup", X)
def test_a_generator_with_a_cleanup(x):
    def items():
        try:
            yield from x
        finally:
            print("closed")

    return next(items())


def test_an_error_that_a_generator_replaces_keeps_the_line_that_raised_it():
    @contextlib.contextmanager
    def converting():
        try:
            yield
        except ZeroDivisionError:
            raise KeyError  # noqa: B904

    def invert(n):
        with converting():
            return 1 // n

    with pytest.raises(KeyError) as raised:
        interpreted(invert)(0)
    assert raised.value.__context__.__traceback__.tb_lineno == invert.__code__.co_firstlineno + 2
