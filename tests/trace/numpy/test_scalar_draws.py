"""Draws of one random number or a few, which compiled code makes with NumPy's generators and without Python."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jitcore
from jitcore.runtime.random import samplers
from jitcore.runtime.random.distributions import BY_EXTENTS, DISTRIBUTIONS, LONG
from tests.support.compare import Tolerance, assert_same_call, assert_same_value
from tests.support.python_calls import calls_of
from tests.trace.numpy.tables import program

GENERATOR = """
    random(), uniform(), uniform(-x, high=k), integers(k), integers(-k, 2**40), integers(k, k + 1), choice(k)
    standard_normal(), normal(), normal(k, x), exponential(scale=x), poisson(x), poisson(k * 40), binomial(k, 0.3)
    binomial(k * 100, 0.7), geometric(1 / k), gamma(x, k), standard_gamma(1 / k), beta(x, 0.5), lognormal(sigma=x)
    standard_exponential(), standard_cauchy(), laplace(x), logistic(), gumbel(0, x), rayleigh(x), chisquare(k)
    binomial(k, _ % 2), binomial(0, 0.5), standard_t(x), pareto(x), weibull(np.float64(k))
    choice([-1, 1]), choice(p), choice(3, p=p), choice([x, k, 0], p=[0.5, 0.0, 0.5])
    random(3), normal(x, size=(2, 3)), integers(k, size=3), integers(0, 2**40, [2]), choice(k, 5), poisson(x, 1)
"""
LEGACY = f"""
    rand(), random(), random_sample(), uniform(-x, k), randint(k), randint(-k, {LONG.max}), choice(k), poisson(x)
    randn(), normal(k, x), exponential(x), standard_normal(), randint(2)
    choice([-1, 1]), choice(p), choice(3, p=p)
    randn(3), rand(2, 2), randint(k, size=3), randint(1, 9, (1, 2)), normal(size=3), uniform(-x, x, 2), choice(k, 2)
    gamma(0.2 + _ / 50), beta(1e-3 + _ / 99, 1e-3), noncentral_chisquare(0.1 + _ / 50, x), geometric(0.01 + _ / 200)
    binomial(_ * k, 0.4), binomial(_ * 9, 0.9), binomial(k, _ % 2), hypergeometric(_, 90, 1 + _ // 2), vonmises(-k, x)
"""


def drawing(calls, source):
    """A function of `(source, x, k, p)` that makes the calls in a loop, and returns all that they drew."""
    draws = calls.strip().replace("), ", f"), {source}.")
    text = f"[({source}.{draws},) for _ in range(50 * k)]"
    return program(f"rng, x, k, p = v; {text}")[0]


def needs_numpy(calls):
    """From NumPy 2.5 on, only `RandomState` itself has its method for large binomials. On Windows it draws counts."""
    if LONG.bits == 32 and calls in LEGACY and any(name in calls for name in ("poisson", "geometric", "binomial")):
        return True
    return "binomial(_ * k" in calls and np.lib.NumpyVersion(np.__version__) >= "2.5.0"


def state_of(rng):
    return str(rng.bit_generator.state if isinstance(rng, np.random.Generator) else rng.get_state(legacy=False))


def arguments(rng, x=1.5):
    return rng, x, 3, np.array([0.2, 0.5, 0.3])


def assert_same_draws(function, rng, x=1.5):
    compiled, twin = jitcore.jit(function, strict=True), copy.deepcopy(rng)
    for _ in range(2):
        got, want = compiled(arguments(rng, x)), function(arguments(twin, x))
        for number, expected in zip(sum(got, ()), sum(want, ()), strict=True):
            assert_same_value(number, expected, Tolerance.EXACT)
        assert state_of(rng) == state_of(twin)
    return compiled


@pytest.mark.parametrize("method", DISTRIBUTIONS)
def test_every_sampler_agrees_with_this_numpy(method):
    assert samplers.sampler(method)


@pytest.mark.parametrize(
    ("calls", "make"),
    [(calls, np.random.default_rng) for calls in GENERATOR.strip().splitlines()]
    + [(calls, np.random.RandomState) for calls in LEGACY.strip().splitlines()],
)
def test_numbers_types_and_state_are_numpys(calls, make):
    compiled = assert_same_draws(drawing(calls, "rng"), make(1))
    assert "call_method" not in calls_of(compiled, arguments(make(1))) or needs_numpy(calls)


@pytest.mark.parametrize("calls", LEGACY.strip().splitlines())
def test_the_global_generator(calls):
    function = drawing(calls, "np.random")
    compiled, results = jitcore.jit(function, strict=True), []
    for run in (function, compiled):
        np.random.seed(4)
        np.random.randn()  # it leaves a spare
        results.append([np.asarray(x).tolist() for x in (*sum(run(arguments(None)), ()), np.random.randn(3))])
    assert results[0] == results[1]
    assert "call_global_random" not in calls_of(compiled, arguments(None)) or needs_numpy(calls)


def test_a_random_states_integers_end_where_a_long_does():
    compiled = jitcore.jit(lambda rng, high: [rng.randint(0, high + k) for k in range(3)], strict=True)
    for high in (2**31 - 2, 2**31):
        if high + 1 > LONG.max:
            with pytest.raises(ValueError, match="out of bounds"):
                compiled(np.random.RandomState(0), high)
        else:
            assert compiled(np.random.RandomState(0), high) == compiled.__wrapped__(np.random.RandomState(0), high)


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.Philox, np.random.SFC64, np.random.PCG64DXSM])
def test_other_bit_generators(bits):
    assert_same_draws(drawing("random(), integers(k), normal()", "rng"), np.random.Generator(bits(0)))


def test_draws_by_numpy_in_between_keep_their_place():
    calls = "randn(), gamma(np.float32(x)), randint(k), normal(0, 0 * x), normal(np.float32(x)), gamma(x, size=2)"
    assert_same_draws(drawing(calls, "rng"), np.random.RandomState(0))


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_short_array_of_every_distribution(make):
    """In a loop it is made number by number, and elsewhere whole."""
    offered = {name: d for name, d in DISTRIBUTIONS.items() if type(make()) in d.by_class() and name not in BY_EXTENTS}
    calls = [f"{name}({''.join(f'{x.example}, ' for x in d.parameters)}size=3)" for name, d in offered.items()]
    assert_same_draws(drawing(", ".join(calls), "rng"), make(2))
    assert_same_draws(program(f"rng, x, k, p = v; [(rng.{', rng.'.join(calls)})]")[0], make(2))


@pytest.mark.parametrize("size_optimizations", [True, False])
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_markov_chain(make, size_optimizations):
    def walk(rng, transitions, labels):
        state, path = 0, []
        for _ in range(200):
            state = rng.choice(len(transitions), p=transitions[state])
            path.append((state, rng.choice(labels[state:]), rng.choice(labels, p=transitions[state])))
            rest = transitions[0, state:] / transitions[0, state:].sum()
            path.append((rng.choice(len(rest), p=rest), rng.choice(labels[state:], p=rest), labels[0]))
        return path

    weights, labels = np.random.default_rng(0).random((40, 40)), np.arange(40, dtype=np.int8)
    args = weights / weights.sum(1, keepdims=True), labels
    compiled = jitcore.jit(walk, strict=True, size_optimizations=size_optimizations)
    assert repr(compiled(make(0), *args)) == repr(walk(make(0), *args))
    assert "call_method" not in calls_of(compiled, make(0), *args)


def test_generators_in_turn_and_new_ones():
    def function(first, second, count):
        total = 0.0
        for seed in range(count):
            total = total / 2 + first.random() - second.randn() + np.random.default_rng(seed).random()
        return total

    compiled = jitcore.jit(function, strict=True)
    got, want = (f(np.random.default_rng(0), np.random.RandomState(1), 40) for f in (compiled, function))
    assert_same_value(got, want)


@pytest.mark.parametrize(
    "call",
    [
        "normal(0, x - 2)",
        "normal(0, x - 2, 3)",
        "uniform(x, -x)",
        "uniform(0, x * np.inf)",
        "integers(_, k)",
        "choice(k - 3)",
        "choice(p[k:])",
        "choice(k, p=p * x)",
        "choice(k - _, p=p)",
        "choice(k, p=p + np.array([-x, x, 0]))",
        "poisson(x * np.nan)",
        "binomial(-k, 0.5)",
        "binomial(k, _)",
        "triangular(0, _, k)",
        "hypergeometric(k, k, _)",
        "zipf(x - _)",
        "logseries(_ / 2)",
    ],
)
def test_bad_arguments_raise_numpys_error_and_draw_nothing(call):
    function, outcomes = drawing(f"random(), {call}", "rng"), []
    for run in (function, jitcore.jit(function, strict=True)):
        with pytest.raises((ValueError, OverflowError)) as caught:
            run(arguments(rng := np.random.default_rng(0)))
        outcomes.append((caught.type, state_of(rng)))
    assert outcomes[0] == outcomes[1]


def draws(rng, count):
    out = np.empty(count)
    for k in range(count):
        out[k] = rng.random()
    return out


def test_threads_that_share_a_generator_never_get_the_same_number():
    compiled, rng, count = jitcore.jit(draws, strict=True), np.random.Generator(np.random.MT19937(0)), 300_000
    compiled(copy.deepcopy(rng), count)
    expected = copy.deepcopy(rng).random(8 * count)
    with ThreadPoolExecutor(4) as pool:  # NumPy fills an array without the GIL
        parts = pool.map(lambda k: compiled(rng, count) if k % 2 else rng.random(count), range(8))
        np.testing.assert_array_equal(np.sort(np.concatenate(list(parts))), np.sort(expected))


def test_a_draw_waits_for_the_generators_lock():
    compiled, rng, done = jitcore.jit(draws, strict=True), np.random.default_rng(0), threading.Event()
    compiled(rng, 50)
    thread = threading.Thread(target=lambda: (compiled(rng, 50), done.set()))
    with rng.bit_generator.lock:
        thread.start()
        assert not done.wait(0.05)
    thread.join()
    assert done.is_set()


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_an_array_of_moderate_size_runs_no_python(make):
    def arrays(rng, n, scale):
        return rng.normal(1, scale, (n, 2)), rng.random(n), rng.choice(9, size=[n]), np.random.randn(1, n).shape

    compiled = jitcore.jit(arrays, strict=True, size_optimizations=False)
    for n, scale in [(1, 2.0), (1000, 2.0), (1025, 2.0), (0, 2.0), (-1, 2.0), (5, 0.0), (5, -1.0), (0, -1.0)]:
        assert_same_call(compiled, arrays, lambda args=(n, scale): (make(0), *args), Tolerance.EXACT)
    assert "packed" not in calls_of(compiled, make(1), 1000, 2.0) or LONG.bits == 32
