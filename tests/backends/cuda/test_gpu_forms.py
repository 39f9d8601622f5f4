"""Routines that a GPU gets in terms of others. Without one, the lowered IR is interpreted."""

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.special

import jitcore
from jitcore.driver import host_trips
from jitcore.passes.routines import merge_sort
from tests.backends.cuda.test_linear_algebra import N, every_size_counts, general, lower, positive  # noqa: F401
from tests.support.compare import Tolerance, assert_same_call
from tests.support.interpreted import SiteHost
from tests.trace.numpy.tables import ARGUMENTS, program

pytestmark = pytest.mark.usefixtures("device")

NAN = np.nan
OWN_ARGUMENTS = ARGUMENTS | {
    "zn": lambda: np.array([2 + 1j, complex(NAN, 1), complex(3, NAN), 2, complex(NAN, NAN), complex(1, NAN), 2, -1j]),
    "ties": lambda: np.array([[1, 0, 1], [0, 2, 0], [1, 0, 1], [0, 1, 0]], "i2"),
    "tied": lambda: np.array([2, NAN, 1, 2, NAN]),
    "narrow": lambda: general(5, 3),
    "pos": lambda: positive(3),
    "zpos": lambda: positive(3, dtype="D"),
    "stack": lambda: general(2, 1, 3, 3),
    "positives": lambda: positive(4, 3, dtype="D"),
}

ON_THE_DEVICE = """
    np.sort(zn), np.argsort(z.T, 0, stable=True), np.sort(f2), np.argsort(f2[0]), np.sort_complex(w)
    np.sort(fo, None), last.argsort(None, "stable"), np.partition(m, idx, None)[2], np.sort(m.argpartition(1)[:, :1])
    fo.sort(0); v.partition(kth=(0, 1, 2, 3, -2)); gaps[1:].sort()
    np.lexsort(ties.T), np.lexsort((ties, ties.T.ravel().reshape(4, 3)), axis=0), np.lexsort(ties[:1])
    np.unique(ties, True, True, True, 0), np.unique(ties, axis=-1, return_counts=True), np.unique(tied, axis=0)
    np.unique(zn[[0, 3, 6, 2, 7]], return_inverse=True), np.unique_all(tied), np.unique_counts(ties), np.unique(f2[0])
    np.intersect1d(bins, ties), np.union1d(idx, bins), np.setdiff1d(bins, idx), np.setxor1d(bins, idx)
    np.nanmedian(tied), np.nanpercentile(odd[:, :2], 30), np.quantile(np.tile(m, 3), h, method="nearest")
    np.isin(ties, [1, 2]), np.isin(t, t, True), np.isin(test_elements=t, element=v), np.median(-m, overwrite_input=1)
    np.linalg.solve(b=v3, a=pos), scipy.fft.fft(x=z * 2, overwrite_x=True), np.linalg.multi_dot([pos, sq, m])
    np.fft.hfft(z[0]), np.fft.ihfft(w, norm="ortho"), scipy.fft.rfft(w, workers=-1)
    np.fft.fft(z[:, :n], axis=1), np.fft.ifft(f4, big % 7, 0), np.fft.rfft(v, big % 7 + 1), np.fft.rfft(v[n:])
    np.fft.irfft(z, big % 7, 1, "ortho")
    np.fft.irfft(z, big % 7 + 5, 0), np.fft.rfftn(t[:, :, n - 1 :]), np.fft.irfft2(z[n - 1 :])
    np.linalg.pinv(z), np.linalg.matrix_rank(m), np.linalg.svdvals(narrow)
    np.linalg.lstsq(narrow, v[:5]), scipy.linalg.det(sq), np.linalg.norm(m, 2), np.linalg.norm(z, "nuc")
    np.linalg.lstsq(z, m), np.linalg.lstsq(ties, i8.T, 1e-9), np.linalg.lstsq(f4.T, f4[0] ** 2)
    np.linalg.solve(pos, t), np.linalg.solve(stack, t), np.linalg.solve(stack, z)
    scipy.linalg.solve(sq, m), scipy.linalg.solve(zpos, v3, assume_a="pos"), scipy.linalg.inv(stack)
    scipy.linalg.solve(pos, v3, True, assume_a="sym"), scipy.linalg.eigvalsh(zpos), scipy.linalg.svdvals(f4)
    scipy.linalg.qr(narrow), scipy.linalg.eigh(pos, lower=False)[0], scipy.linalg.svd(narrow, False)[1]
    np.sort(m, -1, "heapsort", None), np.isin(m, v, kind="sort"), np.sort(np.unique_values(ties))
    np.median(t.T, 1), np.nanmedian(last, 0, keepdims=True), np.median(mask, 0), np.median(m, 0, w)
    np.quantile(f4, h, 1), np.nanpercentile(f4, [5, 95], 1, keepdims=True), np.nanpercentile(v[v > 0], 5)
    np.quantile(v, [0, 0.5, 1], method="inverted_cdf", weights=bins), np.percentile(-m, 40, 1, None, True, "lower")
    np.nanpercentile(odd, [30, 80], 1, method="inverted_cdf", weights=m * m, keepdims=True)
    np.quantile(odd, h, 0, method="inverted_cdf", weights=v3 * v3)
    np.fft.fft2(m, (n, -1), out=None), scipy.fft.irfftn(z, m.shape), scipy.fft.fftn(t, 4, 0), np.fft.ifft(z, out=z)
    scipy.fft.hfft(z), scipy.fft.ihfft2(m, norm="forward"), scipy.fft.fftshift(m), scipy.fft.rfftfreq(8, h)
    scipy.fft.dct(m), scipy.fft.idct(f4, 2, 5, 0, "ortho"), scipy.fft.dst(i8.T, 4), scipy.fft.dst(v, 3, n)
    scipy.fft.dctn(z, 1, norm="ortho"), scipy.fft.idstn(fo, 1, (2, -1), workers=2)
    np.linalg.cond(narrow), np.linalg.cond(stack, 1), np.linalg.cond(f4, -2), np.linalg.cond(zpos, "nuc")
    np.linalg.pinv(zpos, hermitian=True), np.linalg.matrix_rank(pos, hermitian=True), np.linalg.pinv(m, rtol=None)
    np.linalg.norm(t, 2, (2, 0), True), np.linalg.matrix_norm(t, ord="nuc"), np.linalg.matrix_power(sq, -2)
    scipy.linalg.solve_triangular(positives, m, "C"), scipy.linalg.solve_triangular(stack, v3, 0, True, True)
    scipy.linalg.solve_triangular(sq, t), scipy.linalg.cho_solve([pos, True], t), scipy.linalg.solve(stack, t)
    scipy.linalg.cho_solve(scipy.linalg.cho_factor(positives), m), scipy.linalg.cholesky(positives, True)
    scipy.linalg.cho_solve((positives, True), v3), scipy.linalg.det(stack), scipy.linalg.svdvals(t), scipy.linalg.qr(t)
    scipy.linalg.eigh(positives, driver="evd")[0], scipy.special.gammaln(m, out=m), scipy.special.xlogy(w, 2, m)
    np.packbits(mask), np.packbits(ties.T, 0, bitorder="little"), np.packbits(t > 0, axis=-2), np.packbits(flat > 0, 1)
    np.packbits(np.tile(i8, 5)[:, n:], 1), np.unpackbits(i8.astype("B")[n:]), np.unpackbits(none.astype("B"))
    np.unpackbits(i8.astype("B").T, 0, bitorder="little"), np.unpackbits(i8.astype("B")[:, ::2], axis=-1)
"""
BAD_INPUT = """
    np.partition(m, 12, None)
    np.partition(v, idx - 6)
    m.sort(None)
    np.lexsort((v, w))
    np.lexsort(flat)
    np.unique(flat, axis=0), np.unique(flat, axis=1), np.unique_counts(none), np.sort(flat + 1j)
    np.fft.rfft(v, big - 300)
    np.linalg.lstsq(odd, v3)
    np.linalg.lstsq(m, w)
    np.linalg.lstsq(flat, none), np.linalg.pinv(flat), np.linalg.pinv(m * 0), np.linalg.lstsq(m * 0, v3)
    np.linalg.pinv(odd)
    np.linalg.solve(stack * 0, t)
    np.linalg.solve(t[..., :3], stack[:, 0].repeat(2, 0))
    scipy.linalg.solve(-pos, v3, assume_a="pos")
    scipy.linalg.inv(odd[:, :3])
    np.quantile(v, h, method="inverted_cdf", weights=v)
    np.quantile(v, h, method="inverted_cdf", weights=w)
    np.quantile(np.arange(10.0), np.arange(11) / 10, method="inverted_cdf", weights=np.full(10, 0.1))
    np.fft.fft(m, out=m.astype("F"))
    scipy.fft.dct(v, 1, big - 299)
    scipy.fft.dst(v, 2, neg)
    scipy.fft.fftn(m, (big - 300, 2))
    np.linalg.cond(stack * 0), np.linalg.cond(stack * 0, 1), np.linalg.cond(odd[:, :3], "fro")
    np.linalg.cond(m, 1)
    scipy.linalg.solve_triangular(stack * 0, v3)
    scipy.linalg.cho_factor(stack)
    np.packbits(m)
    np.packbits(mask, 2)
    np.unpackbits(ties)
    np.unpackbits(i8.astype("B"), 1, 11), np.unpackbits(i8.astype("B"), count=-3), np.packbits(np.array(True))
"""


@pytest.fixture
def check(lower, monkeypatch):  # noqa: F811
    def run(line):
        function, build = program(line.strip(), OWN_ARGUMENTS)
        function.__globals__["scipy"] = scipy
        assert_same_call(lower(function), function, build, Tolerance.LOOSE)

    if N == 7:
        monkeypatch.setattr(merge_sort, "TILE_BITS", 3)
    return run


@pytest.mark.filterwarnings("error::jitcore.FallbackWarning")
@pytest.mark.parametrize("line", ON_THE_DEVICE.strip().splitlines())
def test_nothing_goes_to_the_host(line, check, monkeypatch):
    monkeypatch.setattr(SiteHost, "call", lambda self, op, operands: pytest.fail(f"{op.attrs['name']} is on the host"))
    check(line)


@pytest.mark.filterwarnings("error::jitcore.FallbackWarning")
@pytest.mark.parametrize("type", [1, 2, 3, 4])
@pytest.mark.parametrize("name", ["dct", "dst"])
def test_cosine_and_sine_transforms_of_even_and_odd_lengths(name, type, check):
    check(f"scipy.fft.{name}(v, {type}, norm='ortho'), scipy.fft.i{name}(v3, {type}, orthogonalize=True)")


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize("line", BAD_INPUT.strip().splitlines())
def test_bad_input_gets_the_librarys_answer(line, check):
    check(line)


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_scipy_warns_of_an_ill_conditioned_matrix_that_has_no_small_pivot(lower):  # noqa: F811
    steep = np.eye(7) - 1000 * np.eye(7, k=1) + np.eye(7, k=-6) * 1e-30
    with pytest.warns(scipy.linalg.LinAlgWarning):
        lower(lambda a, b: scipy.linalg.solve(a, b))(steep, np.ones(7))


def test_cufft_serves_lengths_that_vary():
    def spectrum(x):
        return np.fft.rfft(x)

    compiled = jitcore.jit(spectrum, device="cuda", strict=True, size_optimizations=False, cache=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(host_trips._HostTrip, "__call__", None)
        for n in (5, 6, 5):
            assert_same_call(compiled, spectrum, lambda n=n: [general(2, n, dtype="f")], Tolerance.LOOSE)


def test_a_large_draw_on_the_host_warns(monkeypatch):
    monkeypatch.setattr(host_trips, "LARGE", 800)
    with pytest.warns(jitcore.FallbackWarning, match=r"(?s)runs on the host.*rng\.gamma"):
        jitcore.jit(lambda rng: rng.gamma(2, size=100), device="cuda")(np.random.default_rng(0))
