"""The functions of `scipy.special` that are compiled."""

import math

import numpy as np
import pytest
from scipy import special

import jitcore
from jitcore.trace.numpy.elementwise import scipy_special
from tests.support.compare import Tolerance, assert_matches, assert_same_call
from tests.support.forced import assert_forced_matches
from tests.support.interpreted import interpreted

FUNCTIONS = [special.erf, special.erfc, special.expit, special.ndtr]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i8", "f2"])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_it_fuses_and_matches_scipy(function, dtype):
    x = np.linspace(-9, 9, 301).astype(dtype)
    if x.dtype.kind == "f":
        x[:7] = np.nan, np.inf, -np.inf, -0.0, 1000, -1000, 1e-30
    report = assert_forced_matches(lambda x: function(x) * 2, x).explain(x)
    assert (len(report.kernels), report.library_calls) == (1, [])


@pytest.mark.parametrize("function", FUNCTIONS)
def test_numbers_and_other_forms(function):
    def forms(x, h, n):
        return function(h), function(n), function(0.5), function(x[0]), function([h, n]), function(x, out=x)

    assert_matches(forms, np.linspace(-2, 2, 5, dtype="f4"), 0.3, 2)


def test_complex_numbers_are_left_to_scipy():
    z = np.array([1 + 2j, -0.5j])
    assert assert_matches(lambda z: special.erf(z), z, exact=True).explain(z).library_calls == ["erf"]


def test_gradient():
    x = np.linspace(-3, 3, 7)
    gradient = jitcore.grad(lambda x: (special.ndtr(x) + special.expit(x)).sum())(x)
    np.testing.assert_allclose(gradient, np.exp(-x * x / 2) / np.sqrt(2 * np.pi) + special.expit(x) * special.expit(-x))


EDGES = np.array(
    [np.nan, np.inf, -np.inf, 0, 1e-310, 1e-20, 0.1, 0.5, 0.5 + 1e-9, 1, 1.5, -0.5, -1, -2.5, 30, 800, 1e300]
)
ONE = "gamma gammaln digamma logit log_expit log_ndtr ndtri erfinv entr exprel log1p expm1 j1"
TWO = "xlogy xlog1py rel_entr kl_div boxcox huber"


def test_formulas_match_scipy_at_the_edges():
    unary, binary = ([getattr(special, name) for name in names.split()] for names in (ONE, TWO))

    def everything(x, y):
        return [f(x) for f in unary] + [f(x[:, None], y) for f in binary] + [np.i0(y[3:-1])]

    x = np.delete(EDGES, [4, -1])
    compiled = jitcore.jit(everything, strict=True)
    with np.errstate(all="ignore"):
        for name, *results in zip(f"{ONE} {TWO} i0".split(), compiled(x, EDGES), everything(x, EDGES), strict=True):
            np.testing.assert_allclose(*results, rtol=1e-13, err_msg=name)
    assert compiled.explain(x, EDGES).library_calls == []


def test_two_operands_promote_as_in_scipy():
    def mixed(f4, i8, i1, h):
        return special.xlogy(f4, h), special.xlogy(i8, f4), special.xlogy(i1, i1), special.betaln(2, f4), np.i0(i8)

    ramp = np.arange(1, 5)
    assert_same_call(
        interpreted(mixed), mixed, lambda: (ramp.astype("f4"), ramp, ramp.astype("i1"), 0.3), Tolerance.TIGHT
    )


def test_a_weight_of_zero_has_a_slope_and_stops_an_infinite_one():
    slopes = jitcore.grad(lambda x, y: special.xlogy(x, y).sum(), (0, 1))
    by_x, by_y = interpreted(slopes)(np.zeros(2), np.array([3.0, 0.0]))
    assert (by_x.tolist(), by_y.tolist()) == ([np.log(3), -np.inf], [0, 0])


@pytest.mark.parametrize("function", [math.gamma, math.lgamma])
def test_the_math_modules_raise_as_cpython(function):
    compiled = jitcore.jit(lambda x: function(x), strict=True)
    for x in [0.3, 0.0, -2.0, -2.5, 200.0, 1e308, 1e-320, -300.5, math.inf, -math.inf, math.nan]:
        assert_same_call(compiled, function, lambda x=x: (x,))
    assert compiled.explain(0.3).library_calls == []


def test_a_mode_of_scipys_that_raises_is_honoured():
    def poles(x):
        special.jv(0.5, x - 1)
        return special.gammaln(x)

    compiled = jitcore.jit(poles, strict=True)
    assert compiled(np.zeros(2)).tolist() == [np.inf] * 2
    for mode in ("singular", "domain"):
        with special.errstate(**{mode: "raise"}), pytest.raises(special.SpecialFunctionError):
            compiled(np.zeros(2))


@pytest.mark.parametrize("name", scipy_special._QUIET)
def test_scipy_has_nothing_to_report_where_it_is_not_asked(name):
    least, most = scipy_special._QUIET[name]
    sizes = np.geomspace(scipy_special._TINY, most, 2000)
    x = np.concatenate([sizes, -sizes, np.linspace(least, most, 2001), np.arange(40)])
    for numbers in (x, x.astype("f4")):
        with special.errstate(all="raise"):
            assert np.isfinite(getattr(special, name)(numbers[(least <= numbers) & (numbers <= most)])).all()


def test_a_few_numbers_are_looked_at_in_place_of_the_modes():
    compiled = jitcore.jit(lambda x: special.gammaln(x), strict=True)
    assert compiled(np.array([1.0, 0])).tolist() == [0, np.inf]
    with special.errstate(singular="warn"):
        assert compiled(np.array([1.0, 2])).tolist() == [0, 0]
        with pytest.warns(special.SpecialFunctionWarning) as caught:
            compiled(np.array([1.0, 0]))
    assert (len(caught), compiled.compilations) == (1, 1)
