"""The derivatives of the library's routines, in both modes, against finite differences."""

import numpy as np
import pytest
import scipy.fft
import scipy.linalg as sl
import scipy.sparse
from scipy import special, stats

import jitcore
from tests.autodiff.differences import check_both_modes, compiled, sample
from tests.support.interpreted import interpreted

la, fft = np.linalg, np.fft
A, B, V = sample(3, 3) + np.diag([2, 3, 5]), sample(3, 2), sample(3)
STACK, Z = sample(2, 3, 3) + np.diag([2, 3, 5]), sample(3, 4) + 1j * sample(3, 4, seed=1)


def sorted_in_place(x):
    y = x * 2
    y[1:].sort()
    return y


def small_solves(a, b):
    for _ in range(2):
        b = la.solve(a, b) * la.det(a)
    return b


CASES = {
    "solve": (lambda a, b, v: (la.solve(a, b), la.solve(a, v)), A, B, V),
    "solve stacks": (lambda a, b, v: (la.solve(a, b), la.solve(a, v), la.solve(a[:1], a)), STACK, B, V),
    "solve complex": (lambda z, v: (la.solve(z[:, 1:], v), la.solve(A, z), la.inv(z[:, 1:])), Z, V),
    "small solves": (small_solves, A, V),
    "determinants": (lambda a: (la.det(a), la.slogdet(a)[1], la.det(a[0]), la.inv(a)), STACK),
    "complex determinants": (lambda z: (la.det(z), *la.slogdet(z)), Z[:, 1:]),
    "cholesky": (lambda a: (la.cholesky(a), la.cholesky(a[0], upper=True)), STACK),
    "eigh": (lambda a: (*la.eigh(a), la.eigvalsh(a[0], "U")), STACK),
    "svd": (lambda a, b: (*la.svd(a), *la.svd(b, False), *la.svd(b.T, full_matrices=False)), A, B),
    "singular values": (lambda b: (la.svd(b, compute_uv=False), la.svdvals(b.T)), B),
    "qr": (lambda b: (*la.qr(b), *la.qr(b.T)), B),
    "pinv": (lambda b: (la.pinv(b), la.pinv(b.T)), B),
    "scipy solve": (lambda a, b: (sl.solve(a, b), sl.solve(a, b, assume_a="pos"), sl.inv(a), sl.expm(a / 4)), A, B),
    "triangular": (
        lambda a, b: (sl.solve_triangular(a, b, lower=True), sl.solve_triangular(a, b[:, 0], "T", unit_diagonal=True)),
        A,
        B,
    ),
    "cho_solve": (
        lambda a, b: (sl.cho_solve(sl.cho_factor(a), b), sl.cho_solve((sl.cholesky(a, lower=True), True), b[:, 0])),
        A,
        B,
    ),
    "fft": (lambda z: (fft.fft(z), fft.ifft(z.real, 5, 0), fft.fft2(z, (2, 5), norm="ortho"), fft.ifftn(z)), Z),
    "rfft": (lambda x: (fft.rfft(x), fft.rfft(x, axis=0), fft.rfft(x, 7, norm="forward"), fft.rfft2(x)), Z.real),
    "irfft": (lambda z: (fft.irfft(z), fft.irfft(z, 9), fft.irfft(z, 2, 0), scipy.fft.irfftn(z, norm="ortho")), Z),
    "scipy spectra": (lambda a: (sl.eigh(a)[1] ** 2, sl.eigh(a, lower=False, eigvals_only=True), sl.svd(a)[1]), A),
    "complex trigonometry": (lambda z: (np.sin(z) * np.cos(z) + np.tan(z), np.sinh(z) * np.cosh(z) + np.tanh(z)), Z[0]),
    "bessel": (lambda x: (special.jv(B, x), special.yv(2, x), special.iv(0.5, x), special.kv(1.5, x[0])), V[1:]),
    "gamma": (
        lambda x: (special.gammainc(2.5, x), special.gammaincc(2, x), special.beta(x, x[0])),
        V,
    ),
    "shifts": (lambda x: (fft.fftshift(x), fft.ifftshift(x, 0)), B),
    "sort": (lambda x: (np.sort(x), np.sort(x, 0), np.sort(x, None), sorted_in_place(x)), A),
    "quantiles": (lambda x: (np.median(x), np.quantile(x, 0.3), np.partition(x, 9)[9], np.median(x[:5])), sample(40)),
}


@pytest.mark.parametrize("name", CASES)
def test_both_modes(name):
    check_both_modes(*CASES[name])


DENSITIES = (
    "norm halfnorm lognorm cauchy halfcauchy t laplace logistic uniform expon gamma invgamma chi2 beta weibull_min"
)


@pytest.mark.parametrize("name", DENSITIES.split())
def test_log_densities(name):
    distribution = getattr(stats, name)
    shapes = (1.7, 2.4)[: distribution.numargs]
    check_both_modes(lambda x, scale, *shapes: distribution.logpdf(x, *shapes, loc=0.1, scale=scale), V, 1.6, *shapes)
    edges, scales = np.array([-1, 0, 1, 2, np.nan]), np.array([[1.0], [-1.0]])
    with np.errstate(all="ignore"):
        found = interpreted(lambda x: jitcore.vjp(lambda s: distribution.logpdf(x, *shapes, 0, s), scales)[0])(edges)
        np.testing.assert_allclose(found, distribution.logpdf(edges, *shapes, 0, scales))


def test_other_distributions():
    def fn(p, mean, cov):
        k = np.arange(3)
        masses = stats.poisson.logpmf(k, p), stats.binom.logpmf(k, 4, p), stats.bernoulli.logpmf(k % 2, p)
        return *masses, stats.multivariate_normal.logpdf(B.T, mean, cov), stats.multivariate_normal.logpdf(V, cov=cov)

    check_both_modes(fn, 0.3, V, A)


def test_sparse_products():
    matrix = scipy.sparse.csr_array(np.tril(A))
    check_both_modes(lambda v, b: (matrix @ v, matrix.T @ b), V, B)


def likelihood(x):
    k = np.exp(-(np.subtract.outer(x, x) ** 2)) + np.eye(len(x))
    low = la.cholesky(k)
    spectral = np.abs(fft.rfft(np.sort(x))).sum() + la.eigh(k)[1][0, 0] ** 2
    return x @ la.solve(k, x) + np.log(np.diag(low)).sum() + la.slogdet(k)[1] + spectral


def test_compiled_for_any_size():
    check_both_modes(likelihood, V * 3, run=lambda fn: compiled(fn, size_optimizations=False))


def test_second_derivatives():
    check_both_modes(jitcore.grad(likelihood), V * 3)


def test_an_unused_element_with_an_infinite_slope():
    gradient = interpreted(jitcore.grad(lambda x: special.kv(0.5, x)[1]))(np.array([0.0, 1.0]))
    np.testing.assert_allclose(gradient, [0, special.kvp(0.5, 1)])


def test_repeated_eigenvalues_matter_only_to_the_vectors():
    np.testing.assert_array_equal(interpreted(jitcore.grad(lambda a: la.eigh(a)[0].sum()))(np.eye(3)), np.eye(3))


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda b: la.svd(b)[1], "the full `svd`(?s:.*)fix: pass full_matrices=False"),
        (lambda b: la.svdvals(b * 1j), "a complex matrix"),
        (lambda b: special.kv(b, 2.0), "kv by this argument"),
    ],
)
def test_refusals_are_only_for_what_varies(fn, message):
    with pytest.raises(jitcore.CompileError, match=message):
        jitcore.grad(lambda b: fn(b).sum())(B)
    assert interpreted(jitcore.grad(lambda s: s * fn(B).sum()))(1.0) == pytest.approx(fn(B).sum())
