"""The algorithms that RandomState keeps from before Generator, and that NumPy does not export.

Each public function is the method of its name. Its stream is frozen, which fixes the order of its draws and of its
roundings. The authors named are those of the published algorithm.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from jitcore.runtime.native.variant_records import Verdict
from jitcore.runtime.platform import libc
from jitcore.runtime.random.generators import LegacyState
from jitcore.toolchain.builder import Function, Val, Variable
from jitcore.toolchain.routines import Ref, return_if
from jitcore.toolchain.types import F64, I32, I64, Type

_BINOMIAL_BYTES = 256  # room for NumPy's `binomial_t`, which only saves it work between like draws
_EXPORTS_OLD_BTPE = np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0"  # which corrected it, for Generator alone

Candidate = tuple[Val, Val]  # a number, and whether it is accepted


def bit_generator(state: Val) -> Val:
    return Ref(LegacyState, state)["bits"]


def binomial_scratch(fn: Function) -> Val:
    scratch = fn.stack(f"[{_BINOMIAL_BYTES} x i8]", align=8)
    libc.memset(fn, scratch, 0, _BINOMIAL_BYTES)
    return scratch


def _numpy(name: str, result: Type, state: Val, *args: Val) -> Val:
    return state.fn.call(f"random_{name}", result, bit_generator(state), *args)


def _fraction(state: Val) -> Val:
    return _numpy("standard_uniform", F64, state)


def _libm(name: str) -> Callable[..., Val]:
    """The C library's function, as in NumPy, and not whatever LLVM would make of it."""
    return lambda *args: args[0].fn.call(name, F64, *args, attributes="nobuiltin")


_log, _log1p, _exp, _pow, _cos, _acos, _fmod = map(_libm, ["log", "log1p", "exp", "pow", "cos", "acos", "fmod"])


def _sqrt(x: Val) -> Val:
    return x.intrinsic("sqrt")


def _floor(x: Val) -> Val:
    return x.intrinsic("floor")


def _either(condition: Val, yes: Callable[[], Val], no: Callable[[], Val], type: Type = F64) -> Val:
    result = Variable(condition.fn, type)
    condition.fn.either(condition, lambda: result.set(yes()), lambda: result.set(no()))
    return result.get()


def _first_accepted(state: Val, propose: Callable[[], Candidate]) -> Val:
    result = Variable(state.fn, F64)
    with state.fn.loop() as continue_if:
        candidate, is_accepted = propose()
        result.set(candidate)
        continue_if(~is_accepted)
    return result.get()


# From the normal distribution


def standard_normal(pointer: Val) -> Val:
    """Marsaglia's polar method makes two numbers of a point in the unit disc. One waits for the next draw."""
    fn, state = pointer.fn, Ref(LegacyState, pointer)
    result = fn.variable(state["spare"])
    state["spare"], state["has_spare"] = 0, state["has_spare"].eq(0).to(I32)
    with fn.when(state["has_spare"].ne(0)), fn.loop() as continue_if:
        x, y = (2 * _fraction(pointer) - 1 for _ in range(2))
        square = x * x + y * y
        is_inside = (square > 0) & (square < 1)
        with fn.when(is_inside):
            scale = _sqrt(-2 * _log(square) / square)
            state["spare"] = scale * x
            result.set(scale * y)
        continue_if(~is_inside)
    return result.get()


def normal(state: Val, loc: Val, scale: Val) -> Val:
    return loc + scale * standard_normal(state)


def lognormal(state: Val, mean: Val, sigma: Val) -> Val:
    return _exp(normal(state, mean, sigma))


def standard_cauchy(state: Val) -> Val:
    return standard_normal(state) / standard_normal(state)


def wald(state: Val, mean: Val, scale: Val) -> Val:
    """Michael, Schucany and Haas: one of the two roots of a quadratic."""
    z = standard_normal(state)
    y = mean * z * z
    root = mean + mean / (2 * scale) * (y - _sqrt(4 * scale * y + y * y))
    return (_fraction(state) <= mean / (mean + root)).select(root, mean * mean / root)


# By inversion


def standard_exponential(state: Val) -> Val:
    return -_log(1 - _fraction(state))


def exponential(state: Val, scale: Val) -> Val:
    return scale * standard_exponential(state)


def pareto(state: Val, a: Val) -> Val:
    return _exp(standard_exponential(state) / a) - 1


def weibull(state: Val, a: Val) -> Val:
    return _pow(standard_exponential(state), 1 / a)


def power(state: Val, a: Val) -> Val:
    return _pow(1 - _exp(-standard_exponential(state)), 1 / a)


def rayleigh(state: Val, scale: Val) -> Val:
    return scale * _sqrt(-2 * _log1p(-_fraction(state)))


def geometric(state: Val, p: Val) -> Val:
    def inverted() -> Val:
        return (_log1p(-_fraction(state)) / _log(1 - p)).intrinsic("ceil").to(I64)

    return _either(p >= 1 / 3, lambda: _numpy("geometric_search", I64, state, p), inverted, I64)


# From the gamma distribution


def standard_gamma(state: Val, shape: Val) -> Val:
    def small() -> Candidate:
        u, bound = _fraction(state), standard_exponential(state)
        is_tail = u > 1 - shape
        excess = _either(is_tail, lambda: -_log((1 - u) / shape), lambda: u.coerce(0))
        x = _pow(is_tail.select(1 - shape + shape * excess, u), 1 / shape)
        return x, x <= bound + excess

    def large() -> Candidate:
        """Marsaglia and Tsang: the cube of a shifted normal number, with a squeeze."""
        d = shape - 1 / 3
        c = 1 / _sqrt(9 * d)
        z = _first_accepted(state, lambda: (x := standard_normal(state), 1 + c * x > 0))
        cube, u = (1 + c * z) * (1 + c * z) * (1 + c * z), _fraction(state)
        is_accepted = state.fn.variable(u < 1 - 0.0331 * (z * z) * (z * z))
        with state.fn.when(~is_accepted.get()):
            is_accepted.set(_log(u) < 0.5 * z * z + d * (1 - cube + _log(cube)))
        return d * cube, is_accepted.get()

    def by_rejection() -> Val:
        return _either(shape < 1, lambda: _first_accepted(state, small), lambda: _first_accepted(state, large))

    return _either(shape.eq(1), lambda: standard_exponential(state), by_rejection)


def gamma(state: Val, shape: Val, scale: Val) -> Val:
    return scale * standard_gamma(state, shape)


def chisquare(state: Val, df: Val) -> Val:
    return 2 * standard_gamma(state, df / 2)


def noncentral_chisquare(state: Val, df: Val, nonc: Val) -> Val:
    def by_normal() -> Val:
        central, shifted = chisquare(state, df - 1), standard_normal(state) + _sqrt(nonc)
        return central + shifted * shifted

    return _either(
        df > 1, by_normal, lambda: chisquare(state, df + 2 * _numpy("poisson", I64, state, nonc / 2).to(F64))
    )


def f(state: Val, dfnum: Val, dfden: Val) -> Val:
    return chisquare(state, dfnum) * dfden / (chisquare(state, dfden) * dfnum)


def noncentral_f(state: Val, dfnum: Val, dfden: Val, nonc: Val) -> Val:
    return noncentral_chisquare(state, dfnum, nonc) * dfden / (chisquare(state, dfden) * dfnum)


def standard_t(state: Val, df: Val) -> Val:
    return _sqrt(df / 2) * standard_normal(state) / _sqrt(standard_gamma(state, df / 2))


def negative_binomial(state: Val, n: Val, p: Val) -> Val:
    return _numpy("poisson", I64, state, gamma(state, n, (1 - p) / p))


def beta(state: Val, a: Val, b: Val) -> Val:
    def of_powers() -> Candidate:
        """Jöhnk's method."""
        u, v = _fraction(state), _fraction(state)
        x, y = _pow(u, 1 / a), _pow(v, 1 / b)

        def after_underflow() -> Val:
            first, second = _log(u) / a, _log(v) / b
            larger = (first > second).select(first, second)
            return _exp(first - larger - _log(_exp(first - larger) + _exp(second - larger)))

        return _either(x + y > 0, lambda: x / (x + y), after_underflow), x + y <= 1

    def of_gammas() -> Val:
        x, y = standard_gamma(state, a), standard_gamma(state, b)
        return x / (x + y)

    return _either((a <= 1) & (b <= 1), lambda: _first_accepted(state, of_powers), of_gammas)


# By rejection or by search


def vonmises(state: Val, mu: Val, kappa: Val) -> Val:
    """Best and Fisher, from a wrapped Cauchy distribution. NumPy has other formulas for a tiny `kappa`."""
    return_if(kappa < 1e-5, Verdict.REJECTED)
    tau = 1 + _sqrt(1 + 4 * kappa * kappa)
    rho = (tau - _sqrt(2 * tau)) / (2 * kappa)
    r = (1 + rho * rho) / (2 * rho)

    def cosine() -> Candidate:
        z = _cos(math.pi * _fraction(state))
        w = (1 + r * z) / (r + z)
        c, u = kappa * (r - w), _fraction(state)
        return w, (c * (2 - c) - u >= 0) | (_log(c / u) + 1 - c >= 0)

    distance = _acos(_first_accepted(state, cosine))
    angle = (_fraction(state) < 0.5).select(-distance, distance) + mu
    wrapped = _fmod(angle.intrinsic("fabs") + math.pi, angle.coerce(2 * math.pi)) - math.pi
    return (angle < 0).select(-wrapped, wrapped)


def zipf(state: Val, a: Val) -> Val:
    """Devroye's rejection from a Pareto distribution."""
    b = _pow(a.coerce(2), a - 1)

    def propose() -> Candidate:
        x, v = _floor(_pow(1 - _fraction(state), -1 / (a - 1))), _fraction(state)
        t = _pow(1 + 1 / x, a - 1)
        return x, (x >= 1) & (x < 2.0**63) & (v * x * (t - 1) / (b - 1) <= t / b)

    return _first_accepted(state, propose).to(I64)


def logseries(state: Val, p: Val) -> Val:
    """Kemp's second accelerated generator."""

    def propose() -> Candidate:
        v = _fraction(state)

        def beyond_one() -> Val:
            q = 1 - _exp(_log(1 - p) * _fraction(state))
            return (v <= q * q).select(_floor(1 + _log(v) / _log(q)), (v >= q).select(q.coerce(1), 2))

        count = _either(v >= p, lambda: v.coerce(1), beyond_one)
        return count, (count >= 1) & v.ne(0)

    return _first_accepted(state, propose).to(I64)


def binomial(state: Val, n: Val, p: Val) -> Val:
    """It counts the rarer outcome: by a search from zero where few are expected, and otherwise by BTPE."""
    fn, rate, trials = state.fn, (p <= 0.5).select(p, 1 - p), n.to(F64)
    q, mean = 1 - rate, trials * rate

    def search() -> Candidate:
        last = trials.intrinsic("minnum", mean + 10 * _sqrt(mean * q + 1))
        count, mass, rest = map(fn.variable, (q.coerce(0), _exp(trials * _log(q)), _fraction(state)))
        with fn.loop() as continue_if:
            continue_if((rest.get() > mass.get()) & (count.get() <= last))
            count.set(count.get() + 1)
            rest.set(rest.get() - mass.get())
            mass.set((trials - count.get() + 1) * rate * mass.get() / (count.get() * q))
        return count.get(), count.get() <= last

    def btpe() -> Val:
        return _numpy("binomial_btpe", I64, state, n, rate, binomial_scratch(fn))

    if not _EXPORTS_OLD_BTPE:
        return_if(mean > 30, Verdict.REJECTED)
    rarer = _either(mean <= 30, lambda: _first_accepted(state, search).to(I64), btpe, I64)
    return (p <= 0.5).select(rarer, n - rarer)


def hypergeometric(state: Val, good: Val, bad: Val, sample: Val) -> Val:
    """It counts the rarer kind."""
    rare, total = good.intrinsic("smin", bad), good + bad

    def one_by_one() -> Val:
        left = state.fn.variable(rare.to(F64))
        with state.fn.count(0, sample) as taken, state.fn.when(left.get() > 0):
            left.set(left.get() - _floor(_fraction(state) + left.get() / (total - taken).to(F64)))
        count = rare - left.get().to(I64)
        return (good > bad).select(sample - count, count)

    def at_once() -> Val:
        drawn = sample.intrinsic("smin", total - sample)
        count = _ratio_of_uniforms(state, *(x.to(F64) for x in (rare, total, sample, drawn))).to(I64)
        count = (good > bad).select(drawn - count, count)
        return (drawn < sample).select(good - count, count)

    return _either(sample > 10, at_once, one_by_one, I64)


def _ratio_of_uniforms(state: Val, rare: Val, total: Val, sample: Val, drawn: Val) -> Val:
    """Stadlober's HRUA. `drawn` is the smaller of the sample and the rest."""
    share = rare / total
    centre, deviation = drawn * share + 0.5, _sqrt((total - drawn) * sample * share * (1 - share) / (total - 1) + 0.5)
    width = 2 * math.sqrt(2 / math.e) * deviation + (3 - 2 * math.sqrt(3 / math.e))
    limit = (drawn.intrinsic("minnum", rare) + 1).intrinsic("minnum", _floor(centre + 16 * deviation))

    def log_factorials(k: Val) -> Val:
        counts = k, rare - k, drawn - k, total - rare - drawn + k
        first, *others = (state.fn.call("random_loggam", F64, count + 1) for count in counts)
        return sum(others, first)

    at_mode = log_factorials(_floor((drawn + 1) * (rare + 1) / (total + 2)))

    def propose() -> Candidate:
        u = _fraction(state)
        point = centre + width * (_fraction(state) - 0.5) / u
        is_accepted = state.fn.variable((point >= 0) & (point < limit))
        with state.fn.when(is_accepted.get()):
            t = at_mode - log_factorials(_floor(point))
            is_accepted.set((u * (4 - u) - 3 <= t) | ((u * (u - t) < 1) & (2 * _log(u) <= t)))
        return _floor(point), is_accepted.get()

    return _first_accepted(state, propose)
