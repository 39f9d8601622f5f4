"""The derivatives of the library's routines, in both modes, against finite differences."""

import numpy as np
import pytest
import scipy.fft
import scipy.linalg as sl
import scipy.sparse
from scipy import ndimage, signal, special, stats
from scipy.sparse.linalg import spsolve
from scipy.spatial import distance

import jitcore
from jitcore.ir import ops
from jitcore.passes.options import Options
from jitcore.passes.simplify.cse import cse
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace
from tests.autodiff.differences import check_both_modes, check_gradient, compiled, sample, symbolic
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


def phaseless(a):
    """What does not depend on the phases of the columns that a factorisation gives."""
    values, vectors = la.eigh(a[:, 1:])
    u, s, vh = la.svd(a)
    thin = la.svd(a.T, full_matrices=False)
    return values, abs(vectors), la.eigvalsh(a[:, 1:], "U"), s, u @ vh[:3], abs(vh), thin[0] @ thin[2], la.svdvals(a)


def spectra(a):
    values, vectors = la.eig(a)
    return values, abs(vectors), la.eigvals(a + a.T).real


def banded(ab, b):
    return sl.solve_banded((1, 1), ab[::-1] + 5 * np.eye(3)[1, :, None], b), sl.solve_banded((0, 1), ab[:2], b[:, 0])


def real_transforms(x):
    return (
        *(scipy.fft.dct(x, 1), scipy.fft.dct(x, n=5), scipy.fft.dct(x, 3, axis=0), scipy.fft.idctn(x, norm="ortho")),
        *(scipy.fft.dst(x, 1), scipy.fft.idst(x), scipy.fft.dstn(x, norm="forward"), scipy.fft.idctn(x, 4)),
    )


def slopes(names, *leading):
    functions = [getattr(special, name, None) or getattr(np, name) for name in names.split()]
    return lambda x: tuple([function(*leading, x) for function in functions])


def generalised(a, h):
    values, vectors = sl.eigh(a, h)
    return values, abs(vectors), sl.eigvalsh(h, a, lower=False)


def draws(v):
    rng, legacy = np.random.default_rng(0), np.random.RandomState(0)
    for _ in range(2):
        v = rng.lognormal(0, v / 4) + rng.exponential(v[0]) + rng.gamma(2, v[1], 3)
    return np.sum(rng.normal(v, v[0], (2, 3)) * rng.uniform(-v[0], v[1]) * legacy.uniform(v, 0))


def log_density(name):
    distribution = getattr(stats, name)
    shapes = SHAPE_PARAMETERS[: distribution.numargs]
    return lambda x, scale, *shapes: distribution.logpdf(x, *shapes, loc=0.1, scale=scale), V, 1.6, *shapes


def other_distributions(p, mean, cov):
    k = np.arange(3)
    masses = stats.poisson.logpmf(k, p), stats.binom.logpmf(k, 4, p), stats.bernoulli.logpmf(k % 2, p)
    heavy = stats.multivariate_t.logpdf(B.T, mean, cov, df=p)
    return (
        *masses,
        heavy,
        stats.multivariate_normal.logpdf(B.T, mean, cov),
        stats.multivariate_normal.logpdf(V, cov=cov),
    )


def frozen_distributions_and_other_methods(p, v):
    frozen = stats.norm(p, scale=v).logpdf(V), stats.multivariate_normal(v, v).pdf(B.T), PRIOR.logpdf(v)
    masses = stats.poisson(v).pmf(2), stats.nbinom.logpmf(2, v, p), stats.multivariate_normal.logpdf(v, p, p)
    counts = stats.multinomial.logpmf([[1, 0, 2], [3, 0, 0]], 3, v / v.sum())
    return *frozen, *masses, counts, stats.pareto.logpdf(v + 1, p), stats.norm.cdf(v, p)


def likelihood(x):
    k = np.exp(-(np.subtract.outer(x, x) ** 2)) + np.eye(len(x))
    low = la.cholesky(k)
    spectral = np.abs(fft.rfft(np.sort(x))).sum() + la.eigh(k)[1][0, 0] ** 2
    return x @ la.solve(k, x) + np.log(np.diag(low)).sum() + la.slogdet(k)[1] + spectral


def with_a_handler(a):
    try:
        return la.cholesky(a).sum()
    except la.LinAlgError:
        return a[0, 0]


def diffusion(k, f):
    slopes = scipy.sparse.eye_array(3, 4) - scipy.sparse.diags([1.0], [1], (3, 4))
    matrix = slopes.T @ scipy.sparse.diags_array(k) @ slopes / 2
    matrix += scipy.sparse.identity(4, format="csc")
    return spsolve(matrix.tocsc(), f[0]), spsolve(matrix.tocsr(), f.T), f.real @ matrix


def assembled(v, a):
    entries = scipy.sparse.coo_matrix((v, ([0, 2, 0], [1, 0, 1])), shape=(3, 3))
    rows = scipy.sparse.csr_array((v, [2, 0, 1], [0, 1, 1, 3]))
    grid = scipy.sparse.kron(entries * entries.T, scipy.sparse.csc_array(a[:2] - a[0, 0]))
    return grid.toarray(), (rows - v[0] * SPARSE) @ a, (-SPARSE).dot(v), spsolve(SPARSE.T, a[:, :1])


def tridiagonal(d, e):
    values, vectors = sl.eigh_tridiagonal(d, e)
    return values, vectors**2, sl.eigvalsh_tridiagonal(d, e)


def resampled(a, at):
    modes = ("constant", "grid-constant", "nearest", "grid-wrap")
    return tuple([ndimage.map_coordinates(a, at, order=1, mode=mode, cval=2.0) for mode in modes])


DENSITIES = (
    *("norm", "halfnorm", "lognorm", "cauchy", "halfcauchy", "t", "laplace", "logistic"),
    *("uniform", "expon", "gamma", "invgamma", "chi2", "beta", "weibull_min"),
)
SHAPE_PARAMETERS, PRIOR, SPARSE = (1.7, 2.4), stats.gamma(2.5, scale=2), scipy.sparse.csr_array(np.tril(A))
SHAPES, GAPS = np.array([0.1, 3, 400]), np.diag([np.nan, 0, np.nan])
H = Z[:, 1:] / 2 + np.diag([2, 3, 5])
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
    "full factors": (lambda b: (la.svd(b)[0], la.svd(b.T)[2], *la.qr(b, "complete"), la.qr(b, "r"), *sl.qr(b)), B),
    "complex cholesky": (lambda h: (la.cholesky(h), sl.cholesky(h), sl.cho_solve(sl.cho_factor(h, True), h[0])), H),
    "complex systems": (
        lambda h: (sl.solve_triangular(h, h[0], "C"), sl.solve_triangular(h, V), sl.solve(h, B, assume_a="her")),
        H,
    ),
    "complex spectra": (phaseless, Z),
    "complex qr": (lambda z: (*la.qr(z), *la.qr(z.T), la.pinv(z), *la.lstsq(z.T, z[0])[:2]), Z),
    "eig": (spectra, A - 2 * np.triu(A, 1)),
    "lstsq": (lambda b, a: (*la.lstsq(b, a)[:2], *la.lstsq(b.T, a[0, 1:])[::3], sl.lstsq(b, a[0])[0]), B, A),
    "lu": (lambda a, b: (sl.lu_solve(sl.lu_factor(a[::-1]), b), sl.lu_solve(sl.lu_factor(a), b[:, 0], 1)), A, B),
    "banded": (banded, A, B),
    "singular determinants": (
        lambda a: (la.det(a), la.det(a[0, 1:, 1:]), la.det(a[0, 2:, 2:]), la.det(a[0] * 1j)),
        np.array([np.diag([2.0, 1, 1, 0]), np.ones((4, 4)), np.eye(4)]),
    ),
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
    "cosine and sine transforms": (real_transforms, Z.real),
    "lists of axes": (lambda x: fft.rfftn(x, s=[2, 3], axes=[0, 1]), B),
    "complex inverses": (slopes("arcsin arccos arctan arcsinh arccosh arctanh erf erfc gamma wofz loggamma"), Z[0, :1]),
    "complex near zero": (lambda z: (np.log1p(z), np.expm1(z)), Z[0, :1]),
    "special": (slopes("y0 y1 k0 k1 k0e k1e exp1 expi dawsn erfi cosm1 lambertw"), V[:1]),
    "special of an order": (slopes("ive kve expn zeta stdtr polygamma gammaincinv", 2), V[:1] / 2),
    "special of two": (slopes("betainc betaincinv hyp1f1", 1.5, 2.5), V[:1] / 2),
    "special of more": (lambda x: (special.hyp2f1(1.0, 2.0, 3.5, x / 2), special.poch(x, x[0])), V),
    "restated": (
        lambda a, b: (
            *(np.block([[a, b], [b.T, np.eye(2)]]), np.ldexp(b, 2), la.norm(b, 2), la.norm(b, "nuc"), sl.norm(b)),
            *(sl.toeplitz(a[0], b[0]), distance.cdist(b, b[:2] * 2), distance.pdist(a, "cityblock")),
        ),
        A,
        B,
    ),
    "from their source": (lambda a: (la.cond(a), la.multi_dot([a, a, a]), signal.fftconvolve(a[0], a[1])), A),
    "with leave to overwrite": (
        lambda a: sl.cho_solve(sl.cho_factor(a * 1, overwrite_a=True), V, check_finite=False),
        A,
    ),
    "generalised spectra": (generalised, A, H),
    "lu factors": (lambda a: sl.lu(a[::-1])[1:], A),
    "matrix equations": (lambda h, b: (sl.solve_sylvester(h, b[1:], b), sl.solve_continuous_lyapunov(h, h.real)), H, B),
    "filters": (lambda v, b: (signal.lfilter(v[:2], v, b, 0), signal.lfilter([1, v[0]], 2.0, b)), V, B),
    "gamma by its shape": (lambda a, x: np.log(special.gammaincc(a * SHAPES, x[:, None] * SHAPES * 1.2)), 1.1, V),
    "more special": (slopes("ellipk ellipe spence exp10"), V[:1] / 2),
    "tails": (slopes("pdtr pdtrc chdtr chdtrc gammainccinv yn kn pseudo_huber", 2), V[:1] / 2),
    "polynomials": (
        slopes("eval_legendre eval_chebyt eval_hermite eval_hermitenorm eval_laguerre", np.arange(3)),
        V[0] / 2,
    ),
    "several results": (lambda x: (*special.airy(x), *special.sici(x), *special.fresnel(x)), V[:1]),
    "several arguments": (
        lambda a, b: (
            *(special.voigt_profile(a, b, a * b), special.binom(a + 3, b)),
            *(special.betaincc(1.5, 2.0, a / 2), special.eval_genlaguerre(2, 0.5, a)),
        ),
        *V[:2],
    ),
    "rearranged": (
        lambda v: (
            *(np.frexp(v)[0], np.unique(v), np.polyder(v), sl.hankel(v, v)),
            *(distance.squareform(v), distance.squareform(np.outer(v, v), checks=False)),
        ),
        V,
    ),
    "skipping NaN": (lambda a: (np.nanmedian(a + GAPS, 0), np.nanpercentile(a + GAPS, 30)), A),
    "shifts": (lambda x: (fft.fftshift(x), fft.ifftshift(x, 0)), B),
    "sort": (lambda x: (np.sort(x), np.sort(x, 0), np.sort(x, None), sorted_in_place(x)), A),
    "quantiles": (lambda x: (np.median(x), np.quantile(x, 0.3), np.partition(x, 9)[9], np.median(x[:5])), sample(40)),
    "more inverses": (lambda z: (fft.ifft2(z), fft.irfft2(z), scipy.fft.idct(z.real), scipy.fft.idstn(z.real)), Z),
    "sparse products": (lambda v, b: (SPARSE @ v, SPARSE.T @ b), V, B),
    "sparse systems": (diffusion, V, Z),
    "assembled matrices": (assembled, V, A),
    "square roots": (lambda a: (sl.sqrtm(a).real, sl.sqrtm(a - 3 * np.eye(3)), sl.eigvals(a)), A),
    "tridiagonal": (tridiagonal, V, V[1:]),
    "resampling": (resampled, A, sample(2, 12, low=-1.2, high=3.2)),
    "moved": (lambda a: (np.delete(a, [0, 2], 1), np.insert(a, [1, 3], a[0, :2])), A),
    "segments": (lambda a: (np.add.reduceat(a.ravel(), [0, 4, 2]), np.maximum.reduceat(a, [0, 1], 1)), A),
    "optimised einsum": (lambda a, b: np.einsum("ij,kl,...jk,lm,m", a[0], a[1], a, b, b[0], optimize=True), STACK, B),
    "angles": (lambda a: (distance.pdist(a, "cosine"), special.owens_t(a[0], a[1])), A),
    "an error that is not raised": (with_a_handler, A),
    "an error that is handled": (with_a_handler, -A),
    "second derivatives": (jitcore.grad(likelihood), V * 3),
    "other distributions": (other_distributions, 0.3, V, A),
    "frozen distributions": (frozen_distributions_and_other_methods, 0.3, V),
    **{f"density of {name}": log_density(name) for name in DENSITIES},
}


@pytest.mark.parametrize("name", CASES)
def test_both_modes(name):
    check_both_modes(*CASES[name])


@pytest.mark.parametrize("name", DENSITIES)
def test_log_densities_at_their_edges(name):
    distribution = getattr(stats, name)
    shapes = SHAPE_PARAMETERS[: distribution.numargs]
    edges, scales = np.array([-1, 0, 1, 2, np.nan]), np.array([[1.0], [-1.0]])
    with np.errstate(all="ignore"):
        found = interpreted(lambda x: jitcore.vjp(lambda s: distribution.logpdf(x, *shapes, 0, s), scales)[0])(edges)
        np.testing.assert_allclose(found, distribution.logpdf(edges, *shapes, 0, scales))


def test_draws_by_their_parameters():
    check_gradient(draws, V, run=interpreted)


@pytest.mark.parametrize(
    "build",
    [
        lambda v: scipy.sparse.csr_array((v, ([0, 1, 3], [0, 1, 2])), shape=(3, 3)).toarray(),
        lambda v: scipy.sparse.coo_array((v, ([0, 1, -1], [0, 1, 2]))).toarray(),
        lambda v: scipy.sparse.coo_array((v, ([0, 1], [0, 1]))).toarray(),
        lambda v: scipy.sparse.csc_array((v, [0, 1, 2], [0, 1, 3]), shape=(3, 3)).toarray(),
        lambda v: scipy.sparse.diags([v, v], [0, 0]).toarray(),
        lambda v: scipy.sparse.diags(v, shape=(4, 4)).toarray(),
        lambda v: (scipy.sparse.diags(v[1:]) + SPARSE).toarray(),
        lambda v: scipy.sparse.diags(v) @ v[1:],
        lambda v: spsolve(SPARSE, v[1:]),
    ],
)
def test_sparse_matrices_that_do_not_fit(build):
    for fn in (build, interpreted(jitcore.grad(lambda v: build(v).sum()))):
        with pytest.raises(ValueError):
            fn(V)


def test_quantiles_that_skip_nan_have_another_rule_for_unknown_sizes():
    check_both_modes(*CASES["skipping NaN"], run=symbolic)


def test_compiled_for_any_size():
    check_both_modes(likelihood, V * 3, run=lambda fn: compiled(fn, size_optimizations=False))


@pytest.mark.parametrize("diagonal", [[1.0, 1, 1, 0], [2.0, 3, 0, 0]])
def test_the_curvature_of_a_singular_determinant(diagonal):
    a, direction = np.diag(diagonal), sample(4, 4)
    found = interpreted(jitcore.grad(jitcore.grad(lambda t: la.det(a + t * direction))))(0.0)
    steps = np.arange(5.0) - 2
    assert found == pytest.approx(2 * np.polyfit(steps, [la.det(a + t * direction) for t in steps], 4)[2])


@pytest.mark.parametrize("right", [V, B])
def test_a_solve_shares_the_inverse_that_a_determinant_needs(right):
    def factorizations(fn):
        check_gradient(fn, A, right, run=interpreted)
        traced = trace(jitcore.grad(fn), (A, right), {}, SizeHistory(True)).function
        return sorted(op.attrs["name"] for op in cse(traced, Options()).body.ops if op.kind is ops.LINALG)

    assert factorizations(lambda a, b: la.slogdet(a)[1] + np.sum(la.solve(a, b) ** 2)) == ["inv", "slogdet", "solve"]
    assert factorizations(lambda a, b: (la.slogdet(a)[1] > 0) * la.solve(a, b).sum()).count("solve") == 2


def test_an_unused_element_with_an_infinite_slope():
    gradient = interpreted(jitcore.grad(lambda x: special.kv(0.5, x)[1]))(np.array([0.0, 1.0]))
    np.testing.assert_allclose(gradient, [0, special.kvp(0.5, 1)])


def test_repeated_eigenvalues_matter_only_to_the_vectors():
    np.testing.assert_array_equal(interpreted(jitcore.grad(lambda a: la.eigh(a)[0].sum()))(np.eye(3)), np.eye(3))


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda b: sl.solve(b[1:], b[0], assume_a="diagonal"), "this `assume_a`(?s:.*)fix: leave that argument out"),
        (lambda b: special.struve(0, b), "it needs the gradient of struve, which has no derivative rule"),
        (lambda b: special.kv(b, 2.0), "kv by this argument"),
    ],
)
def test_refusals_are_only_for_what_varies(fn, message):
    with pytest.raises(jitcore.CompileError, match=message):
        jitcore.grad(lambda b: fn(b).sum())(B)
    assert interpreted(jitcore.grad(lambda s: s * fn(B).sum()))(1.0) == pytest.approx(fn(B).sum())
