"""Functions that the program leaves to NumPy, which are learnt by probing."""

import logging

import numpy as np
import pytest
from scipy import linalg, special

import jitcore
from tests.support.compare import assert_matches
from tests.trace.python.checking import M, X, check

GLOBAL_GENERATOR = np.random.default_rng(0)


def arguments():
    rng = np.random.default_rng(1)
    a = rng.normal(size=(20, 20))
    return a @ a.T + np.eye(20), rng.normal(size=20), 3


PURE = {
    "sort": lambda a, x, k: np.sort(a.T, axis=0) + x,
    "partition": lambda a, x, k: np.partition(x, k)[k],
    "unique": lambda a, x, k: np.unique(x.round(), return_counts=True, return_inverse=True),
    "named tuple": lambda a, x, k: np.linalg.slogdet(a).logabsdet * np.linalg.eigh(a)[0],
    "solve": lambda a, x, k: np.linalg.solve(np.linalg.cholesky(a), x) * 2,
    "lstsq": lambda a, x, k: np.linalg.lstsq(a[:, :k], x),
    "svd": lambda a, x, k: np.linalg.svd(a[:5], full_matrices=False),
    "fft": lambda a, x, k: (np.fft.ifft(np.fft.fft(x) * 2), np.fft.fft(x, k), np.fft.rfft2(a.T), np.fft.fftfreq(k)),
    "percentile": lambda a, x, k: (np.percentile(a, [10, 50], axis=1), np.median(x), np.quantile(x, 1 / k)),
    "histogram": lambda a, x, k: (np.histogram(x, k), np.histogram2d(x, a[0], bins=(k, 4))),
    "list result": lambda a, x, k: np.array_split(x, k),
    "real eigenvalues": lambda a, x, k: np.linalg.eigvals(np.triu(a)) + 1,
    "complex eigenvalues": lambda a, x, k: np.linalg.eig(a - 2 * np.triu(a)),
    "roots": lambda a, x, k: (np.roots(x[:5]), np.emath.sqrt(x), np.emath.log(a[0, 0])),
    "polynomials": lambda a, x, k: np.polyval(np.polyfit(x, a[0], k), x),
    "view for some values": lambda a, x, k: np.linalg.matrix_power(a, k - 2),
    "view": lambda a, x, k: (np.trim_zeros(x), np.lib.stride_tricks.sliding_window_view(x, k), a.view(np.int64)),
    "about types": lambda a, x, k: np.zeros(2, np.result_type(a, k)) if np.isrealobj(a) else None,
    "python results": lambda a, x, k: (np.array_equal(a, a.T), np.linalg.matrix_rank(a), np.array2string(x)),
    "other ufuncs": lambda a, x, k: (special.erf(a) + special.jv(k, x), special.sici(x), special.gamma(k)),
    "scipy": lambda a, x, k: (special.logsumexp(a, axis=1), linalg.solve_triangular(a, x)),
    "ufunc method": lambda a, x, k: np.add.reduceat(x, [0, k, 9]),
    "methods": lambda a, x, k: (x.argsort()[:k], x.argpartition(k)[k], a.tobytes()),
    "growing list": lambda a, x, k: np.median([v for v in x if v > 0]),
    "singular": lambda a, x, k: np.linalg.inv(a * 0),
    "wrong shapes": lambda a, x, k: np.linalg.solve(a[:3, :3], x[:4]),
    "wrong type": lambda a, x, k: np.packbits(x),
}


@pytest.mark.parametrize("name", PURE)
def test_result_matches(name):
    check(PURE[name], arguments, loose=True)


def test_an_extent_of_one_can_change_the_rank():
    check(lambda m: np.cov(m), np.arange(20.0).reshape(1, 20))


def test_writes_to_arguments_are_seen():
    def fn(a, x, k):
        before = x * 2
        x.sort()
        np.put_along_axis(a, np.argsort(a, axis=1)[:, :k], 0.0, 1)
        same = special.erf(a[0], out=a[1])
        return before, x * 2, a.sum(), same

    check(fn, arguments)


def test_a_write_through_a_view_reaches_the_argument():
    def fn(a, x, k):
        before = a + 0
        np.linalg.matrix_power(a, k - 2)[0] = 7
        return before - a

    check(fn, arguments)


def test_draws_from_a_generator():
    def fn(rng, n):
        x = rng.normal(0, 2, (n, 3)) + rng.random(3)
        for i in range(n):
            x[i, rng.integers(3)] = rng.uniform()
        rng.shuffle(x)
        return x, rng.choice(n, size=4, p=np.full(n, 1 / n)), rng.multivariate_normal([0, 0], np.eye(2), n)

    check(fn, lambda: (np.random.default_rng(3), 30))


def test_draws_from_global_and_local_state():
    normal = GLOBAL_GENERATOR.normal

    def fn(seed):
        np.random.seed(seed)
        local = np.random.default_rng(seed)
        own = local.permutation(5), np.random.RandomState(seed).rand()
        return own, np.random.rand(2, seed), np.random.randint(100, 200), GLOBAL_GENERATOR.random(), normal(size=2)

    def build():
        GLOBAL_GENERATOR.bit_generator.state = np.random.default_rng(5).bit_generator.state
        return (4,)

    check(fn, build)


def test_probing_leaves_the_global_state_alone():
    def build():
        np.random.seed(1)
        return ()

    check(lambda: (np.random.normal(size=3), np.random.ranf()), build)


LOGGER = logging.getLogger(__name__)


def test_log_records_name_the_user_s_line(caplog):
    def halve(x):
        for step in range(6):
            x = x / 2
            LOGGER.debug("not shown")
            LOGGER.info("step %d: %.3f", step, x[0])
        logging.warning("done")

    def records(fn):
        caplog.clear()
        with caplog.at_level(logging.INFO):
            fn(X)
        return [(r.name, r.levelno, r.pathname, r.lineno, r.funcName, r.getMessage()) for r in caplog.records]

    assert records(jitcore.jit(halve, strict=True)) == records(halve) != []


def test_a_function_of_an_extension_module_is_not_taken_for_a_method():
    cdist_euclidean = pytest.importorskip("scipy.spatial._distance_pybind").cdist_euclidean
    with pytest.warns(jitcore.FallbackWarning):
        assert_matches(lambda m: cdist_euclidean(m, m), M, strict=False)


def test_distances():
    distance = pytest.importorskip("scipy.spatial.distance")
    check(lambda m: (distance.cdist(m, m[:7]).min(axis=1), distance.squareform(distance.pdist(m))), M, loose=True)
