"""What libraries put around their arithmetic compiles as one program, which can be differentiated and saved."""

import contextlib
import contextvars
import functools
import importlib
import inspect
import sys
import threading
import warnings

import numpy as np
import pytest

import jitcore
from tests.support.compare import assert_matches, assert_same_call

X = np.array([0.5, -1.5, 2.0])
SETTINGS = threading.local()
SCALE = contextvars.ContextVar("scale", default=2.0)


def handlers(x):
    try:
        y = {"a": 1}["b"] * x
    except KeyError:
        y = x**2
    else:
        y = x
    finally:
        z = np.sin(x)
    try:
        if y.max() > 100:
            raise ValueError("too large")
    except ValueError as error:
        raise RuntimeError("cannot go on") from error
    return (y * z).sum()


@contextlib.contextmanager
def doubled(x):
    try:
        yield x * 2
    finally:
        pass


class Squaring:
    def __enter__(self):
        return np.square

    def __exit__(self, *details):
        return False


def managers(x):
    with doubled(x) as y, Squaring() as square, np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with contextlib.suppress(IndexError):
            y = y * x.shape[1]
        return square(y).sum()


@functools.lru_cache
def weights(n):
    return np.arange(1.0, n + 1)


@functools.cache
def is_float(dtype):
    return dtype.kind == "f"


def caches(x):
    return (x * x * weights(3)).sum() if is_float(x.dtype) else 0.0


def environment(x):
    xp = importlib.import_module("numpy")
    if "no_such_module" in sys.modules or sys.version_info < (3, 9):
        return 0.0
    try:
        import no_such_module  # noqa: F401
    except ImportError:
        x = x * getattr(SETTINGS, "gain", 3.0)
    return xp.sum(xp.exp(x) * SCALE.get())


def namespace(x):
    xp = x.__array_namespace__()
    real = xp.__array_namespace_info__().default_dtypes()["real floating"]
    return xp.sum(xp.pow(xp.astype(x, real), 2)) if xp.isdtype(x.dtype, "real floating") else 0.0


def validated(function):
    @functools.wraps(function)
    def check(*args, **keywords):
        given = inspect.signature(function).bind(*args, **keywords)
        given.apply_defaults()
        if given.arguments["kind"] not in {"cube", "square"}:
            raise ValueError("no such kind")
        return function(*args, **keywords)

    return check


@validated
def decorated(x, kind="cube"):
    return (x**3).sum()


EACH = [handlers, managers, caches, environment, namespace, decorated]


@pytest.mark.parametrize("fn", EACH)
def test_it_compiles_whole(fn):
    assert_matches(fn, lambda: (X,), lambda: (X * 20,))


@pytest.mark.parametrize("fn", EACH)
def test_it_has_a_gradient(fn):
    slopes = [(fn(X + step) - fn(X - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(jitcore.grad(fn)(X), slopes, rtol=1e-6)


@pytest.mark.parametrize("fn", EACH)
def test_it_can_be_saved(fn, tmp_path):
    jitcore.save(jitcore.jit(fn), tmp_path / "program", X)
    loaded = jitcore.load(tmp_path / "program")
    for x in (X, X * 20):
        assert_same_call(loaded, fn, lambda x=x: (x,))


def test_the_signature_of_a_method():
    class Model:
        def fitness(self, counts, widths=1):
            return counts / widths

    def describe(model):
        method = model.fitness
        return list(inspect.signature(method).parameters), method.__name__, method.__func__(method.__self__, 3)

    assert_matches(describe, Model())


def test_a_cleared_cache_and_a_new_setting_are_seen():
    gains = [2.0]

    @functools.cache
    def gain():
        return gains[0]

    def scale(x):
        return x * gain() * getattr(SETTINGS, "offset", 1) * SCALE.get()

    compiled = assert_matches(scale, X)
    gains[0] = 5.0
    assert_same_call(compiled, scale, lambda: (X,))
    gain.cache_clear()
    SETTINGS.offset, token = 7, SCALE.set(0.5)
    assert_same_call(compiled, scale, lambda: (X,))
    SCALE.reset(token)
    del SETTINGS.offset
