"""A caller's `np.errstate` is honoured, and discarding casts give ComplexWarning."""

import io
import math
import warnings

import numpy as np
import pytest

import jitcore
from tests.support.cloning import clone
from tests.support.compare import assert_same_value

X = np.array([1000.0, 0.0, -1.0, 1e-200])
Z = np.array([1 + 2j, 3 + 0j])


def trapped(fn, *args):
    """What NumPy's callback hears, then the error that is raised instead, and the arguments after each."""
    heard, first, second, error = [], clone(args), clone(args), None
    with np.errstate(all="call", call=lambda kind, flags: heard.append(kind)):
        fn(*first)
    try:
        with np.errstate(all="raise"):
            fn(*second)
    except FloatingPointError as raised:
        error = str(raised).split()[0]
    return heard, error, repr(first), repr(second)


def divide_in_place(x):
    x /= x[1]
    x[0] = 5


def store_narrowly(x):
    np.empty(4, np.float32)[:] = x * 1e300


def scalar_loop(x):
    total = 0.0
    for value in x:
        total += np.sqrt(value) * value * value + 1 / value
    return total


def ignore_some(x):
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(x), np.arctanh(x + 0j), np.exp(x)


PROGRAMS = [
    lambda x: 1 / (1 + np.exp(x)),
    lambda x: (np.log(x), x * x, None)[2],
    lambda x: (x * 1e305).sum() + x.prod() + (x * 1e200) @ (x * 1e200),
    lambda x: (np.nanmean(x / x), np.where(x > 0, np.sqrt(x), 0).astype(np.float16)),
    lambda x: (x.astype(int) // 0, x.astype(int)[0] * 2**62, (x * 1e300).astype(int)),
    lambda x: (np.float64(1) / 0, np.log(-1.0), float(x[0]) * 1e308, math.exp(-x[0])),
    lambda x: x + 1,
    divide_in_place,
    store_narrowly,
    scalar_loop,
    ignore_some,
]


@pytest.mark.parametrize("fn", PROGRAMS)
def test_a_strict_program_reacts_as_numpy_does(fn):
    assert trapped(jitcore.jit(fn, strict=True), X) == trapped(fn, X)


@pytest.mark.parametrize("strict", [False, True])
def test_the_modes_are_read_on_each_call(strict, capfd):
    f, log = jitcore.jit(lambda x: np.exp(x), strict=strict), io.StringIO()
    for _ in range(2):
        assert f(X)[0] == np.inf
        with np.errstate(over="raise"):
            assert_same_value(f(X[1:]), np.exp(X[1:]))
            with pytest.raises(FloatingPointError):
                f(X)
            assert isinstance(f.submit(X).exception(), FloatingPointError)
            with np.errstate(all="ignore"):
                assert f(X)[0] == np.inf
    with np.errstate(over="log", call=log):
        f(X)
    with np.errstate(over="print"):
        f(X)
    assert "overflow" in log.getvalue()
    assert "overflow" in capfd.readouterr().err


def test_modes_that_trap_nothing_share_the_default_program():
    f = jitcore.jit(lambda x: x / x, strict=True)
    f(X)
    with np.errstate(all="ignore"):
        f(X)
    assert f.explain(X).recompilations == []


def test_python_numbers_stay_compiled():
    f = jitcore.jit(lambda n: sum(k / 2 for k in range(n)))
    with np.errstate(all="raise"):
        assert f(100) == 2475
    assert f.compilations == 1


def test_a_gradient_reports_the_errors_of_its_function_once():
    def loss(x):
        for _ in range(len(x) * 5):
            x = np.minimum(np.exp(x), 800)
        return x.sum()

    assert trapped(jitcore.grad(loss), X) == trapped(loss, X)


def test_a_loaded_program_refuses(tmp_path):
    with np.errstate(all="raise"):
        jitcore.save(ignore_some, tmp_path / "f.jit", X)
        loaded = jitcore.load(tmp_path / "f.jit")
        with pytest.raises(TypeError, match="errstate"):
            loaded(X)
    with warnings.catch_warnings(action="error"):  # the library call sees the function's own modes
        assert loaded(-X)[1][2] == np.inf


def warned(fn, *args):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = fn(*clone(args))
    return repr(result), [(w.category, w.filename, w.lineno) for w in caught]


def assign_in_every_way(out, z):
    out[:] = z
    out[0] = z[1]
    out[[1, 0]] = z
    out[out > 0] = z[0]
    out.fill(z[0])
    np.copyto(out, z, casting="unsafe")
    np.add(z, z, out=out, casting="unsafe")
    return out


def convert_in_every_way(out, z):
    return [
        z.astype(np.float32),
        z[:0].astype(int),
        np.array(z, float),
        np.asarray([z[0], 1.0], float),
        z.sum(dtype=float),
        z.cumsum(dtype=float),
        np.full(2, z[0], float),
        float(z[0]),
        np.float64(z[0]),
        math.sin(z[0]),
        np.float64(np.complex128(1j)),
    ]


def convert_where_reached(out, z):
    for k in range(len(z) * 20):
        if k % 15 == 0:
            out[0] = z[0]
    return z.astype(float) if out[0] > 5 else out


def convert_under_handlers(out, z):
    with warnings.catch_warnings(action="ignore"):
        quiet = z.astype(float)
    try:
        out[:] = z * 2
    except Exception:
        quiet += 1
    return quiet + out


def discard_nothing(out, z):
    total = 1j if out[0] > 0 else out[1]
    return z.real, abs(z), z.astype(bool), z.var(), np.linalg.norm(z), z.mean(), z.round(1), np.angle(z), total


@pytest.mark.parametrize(
    "fn", [assign_in_every_way, convert_in_every_way, convert_where_reached, convert_under_handlers, discard_nothing]
)
def test_complex_warning_is_given_wherever_numpy_gives_it(fn):
    compiled, (result, expected) = jitcore.jit(fn, strict=True), warned(fn, np.ones(2), Z)
    for _ in range(2):
        got, given = warned(compiled, np.ones(2), Z)
        assert got == result
        assert [category for category, *_ in given] == [category for category, *_ in expected]
        assert {place for place in expected if place[1] == __file__} <= set(given)


def test_complex_warning_obeys_the_filters():
    f, out = jitcore.jit(assign_in_every_way, strict=True), np.zeros(2)
    with warnings.catch_warnings(action="error"), pytest.raises(np.exceptions.ComplexWarning):
        f(out, Z)
    assert not out.any()
    with warnings.catch_warnings(action="error"):
        assert jitcore.jit(convert_under_handlers, strict=True)(out, Z).tolist() == [2, 4]
    with warnings.catch_warnings(record=True, action="default") as caught:
        f(out, Z)
        f(out, Z)
    assert len(caught) == 7
