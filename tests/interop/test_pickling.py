"""Jitted functions pickle, and compile on the other side."""

import copy
import os
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import jitcore
from tests.support.compare import assert_same_value

X = np.arange(4.0)


@jitcore.jit(strict=True)
def double(x):
    return x * 2


def triple(x):
    return x * 3


class Scaler:
    factor = 5

    @jitcore.jit(strict=True)
    def apply(self, x):
        return x * self.factor


def closure(offset):
    inner = jitcore.jit(lambda x: x + offset)

    @jitcore.jit(strict=True)
    def repeated(x, again=True):
        return repeated(inner(x), False) if again else double(x)

    return repeated


def test_a_decorated_function_goes_by_name():
    assert pickle.loads(pickle.dumps(double)) is double


@pytest.mark.parametrize(
    "f", [jitcore.jit(triple, strict=True), jitcore.jit(lambda x: x - 1, strict=True), closure(X), Scaler().apply]
)
def test_round_trip(f):
    loaded = pickle.loads(pickle.dumps(f))
    assert_same_value(loaded(X), f(X))
    assert loaded.compilations == 1


def test_settings_are_kept():
    loaded = pickle.loads(pickle.dumps(jitcore.jit(lambda: os.getcwd(), strict=True)))
    with pytest.raises(jitcore.CompileError):
        loaded()


@pytest.mark.parametrize(("name", "args"), [("closure", (X,)), ("function", (X, X))])
def test_pickles_of_the_first_release_load(name, args):
    if name == "closure" and sys.version_info[:2] != (3, 11):
        pytest.skip("a function that is pickled by value holds the bytecode of one version of Python")
    loaded = pickle.loads((Path(__file__).parent / "fixtures" / f"{name}.pickle").read_bytes())
    assert_same_value(loaded(*args), X * X + 1)
    assert loaded._settings.strict and loaded._settings.options.fastmath
    assert ("unroll i 2" in loaded.explain(*args).schedule) == (name == "closure")


def test_a_copy_is_the_function_itself():
    f = closure(1)
    assert copy.copy(f) is copy.deepcopy(f) is f


def test_functions_of_a_script(tmp_path):
    """By name they see the receiver's globals, as plain functions do. By value they bring their source along."""
    script = """
        import pickle, cloudpickle, jitcore

        def count(n):
            while n % 7:
                n += STEP
            return n

        @jitcore.jit(strict=True)
        def f(n):
            return count(n)

        STEP = 1
        assert pickle.loads(pickle.dumps(f)) is f and b"STEP" not in pickle.dumps(f)
        open("f.pickle", "wb").write(cloudpickle.dumps([f, jitcore.jit(count, strict=True)]))
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    (tmp_path / "script.py").unlink()
    assert [f(8) for f in pickle.loads((tmp_path / "f.pickle").read_bytes())] == [14, 14]
