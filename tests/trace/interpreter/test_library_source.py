"""The Python functions of SciPy and NumPy that are traced into, and what libraries ask of their environment."""

import inspect

import numpy as np
import pytest
from numpy.polynomial import chebyshev, polynomial
from scipy import linalg, ndimage, signal, special

import jitcore
from jitcore.ir import ops
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace
from tests.support.compare import Tolerance, assert_matches, assert_same_call
from tests.support.interpreted import interpreted

M = np.random.default_rng(0).normal(size=(3, 6))

FORMULAS = {
    "logsumexp": lambda m: special.logsumexp(m, axis=1),
    "softmax": lambda m: special.softmax(m, axis=0),
    "cov": lambda m: (np.cov(m), np.cov(m[0], m[1], aweights=m[2] ** 2), np.corrcoef(m.T)),
    "unwrap": lambda m: np.unwrap(m * 4),
    "windows": lambda m: m * np.hanning(6) + np.blackman(6),
    "polyval": lambda m: polynomial.polyval(m, [1.0, 2, 3]),
    "chebval": lambda m: chebyshev.chebval(m, m[0]),
    "vander": lambda m: np.vander(m[0], 3),
    "average": lambda m: (np.average(m, 1, returned=True), np.average(m, 1, m[0] ** 2, True)),
    "flat": lambda m: np.interp(m.flat, [0.0, 1.0], [2.0, 3.0]),
    "ogrid": lambda m: np.ogrid[[slice(n) for n in m.shape]],
    "require": lambda m: (np.require(m, requirements="W"), np.require(m.T, "f4", ["C", "A"])),
    "masks": lambda m: (np.ma.isMaskedArray(m), np.ma.is_masked(m), np.ma.filled(m, 0)),
    "nomask": lambda m: (np.ma.getmask(m) is np.ma.nomask, np.ma.getdata(m)),
    "view": lambda m: m.view(type(m)),
    "none": lambda m: (m == None, m[0, 0] != None),  # noqa: E711
    "functions": lambda m: (calls_in == "mean", calls_in != None, calls_in == calls_in),  # noqa: E711
    "lone_bool": lambda m: (m[True], m[m[0, 0] > 9], clipped(m[0, 0]), clipped(m[0, 1])),
    "numpy_error": lambda m: throw(np.exceptions.AxisError(2, m.ndim)),
    "order": lambda m: (np.asarray(m.T, order="c"), np.array(m, order="f")),
    "device": lambda m: (np.zeros(2, device=m.device), np.asarray(m, device=None)),
    "broadcast": lambda m: (np.broadcast(m, m[:, :1], 2).shape, np.broadcast(m[0]).size),
    "signature": lambda m: "axis" in inspect.signature(np.sum).parameters,
    "code": lambda m: calls_in.__code__.co_varnames[: calls_in.__code__.co_argcount],
    "namespace": lambda m: m.astype(m.__array_namespace__().__array_namespace_info__().default_dtypes()["indexing"]),
}


def clipped(value):
    x = np.array(value)
    x[x < 0] = 0
    return x


def throw(error):
    raise error


def calls_in(fn, *args):
    body = trace(fn, args, {}, SizeHistory(True)).function.body
    return [op.attrs["name"] for op in body.walk() if isinstance(op.kind, ops.Call) and op.results]


@pytest.mark.parametrize("name", FORMULAS)
def test_no_library_call_remains(name):
    assert_same_call(interpreted(FORMULAS[name]), FORMULAS[name], lambda: (M.copy(),), Tolerance.LOOSE)
    is_in_c = name == "unwrap" and np.lib.NumpyVersion(np.__version__) >= "2.6.0"  # called inside a `try`
    assert set(calls_in(FORMULAS[name], M)) - {"format"} == ({"_unwrap", "is_error_of"} if is_in_c else set())


def test_a_thin_wrapper_around_a_routine_stays_a_call():
    assert calls_in(lambda m: linalg.svdvals(m), M) == ["svdvals"]


def test_a_jitted_function_of_scipys_is_split_where_it_cannot_be_traced():
    args = ([1.0], [1.0, 0.5, 0.1], 1.0), np.cos(np.arange(300.0))
    split, whole = jitcore.jit(signal.dlsim), jitcore.jit(signal.dlsim, strict=True)
    for fn in (split, whole):
        assert_same_call(fn, signal.dlsim, lambda: args, Tolerance.LOOSE)
    assert split.explain(*args).kernels
    assert not whole.explain(*args).kernels


def test_an_option_that_a_library_tests_is_guarded():
    calls = [lambda sigma=sigma: (M[0] + 9, sigma) for sigma in (1.0, 0.0, 2.0)]
    assert assert_matches(lambda x, sigma: ndimage.gaussian_filter(x, sigma), *calls).compilations == 2


def test_a_gradient_passes_through_scipys_source():
    gradient = jitcore.grad(lambda x: special.logsumexp(x))(M[0])
    np.testing.assert_allclose(gradient, special.softmax(M[0]))


def quotient(x, y, restores):
    saved = np.seterr(all="ignore")
    result = x / y
    if restores:
        np.seterr(**saved)
    return result, saved


@pytest.mark.parametrize("restores", [True, False])
def test_seterr_sets_the_callers_modes(restores):
    def modes_after(fn):
        with np.errstate(divide="warn", under="ignore"):
            return fn(M, M, restores)[1], np.geterr()

    assert modes_after(jitcore.jit(quotient, strict=True)) == modes_after(quotient)
