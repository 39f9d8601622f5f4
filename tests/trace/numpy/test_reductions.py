"""Reductions, scans and updates in order."""

import numpy as np
import pytest

import jitcore
from tests.support.compare import assert_same_call
from tests.trace.numpy.tables import table

test_reductions = table(
    """
    m.sum(), t.sum(1), last.sum(0), t.sum((0, 2), keepdims=True), i1.sum(), u1.sum(0), mask.sum(-1), f2.sum(), z.sum(1)
    flat.sum(0), np.sum(h), m.sum(dtype="f4"), m.sum(where=mask), m.sum(0, out=w), m.sum(initial=h), np.sum([h, n])
    t.sum(()), i1.prod(1), np.prod(m.shape), d0.sum(0), d0.argmax(0), np.subtract.reduce(v)
    np.logaddexp.reduce(t, 1, keepdims=True), np.gcd.reduce(i8), np.hypot.reduce(flat)
    odd.max(0), fo.min(), i1.max(1, keepdims=True), mask.max(), flat.max(1), none.max(initial=h)
    m.min(where=mask, initial=9), np.ptp(i1, 0), mask.any(), mask.all(0), np.any(odd, 1), flat.all()
    np.all(i8, keepdims=True), np.bitwise_xor.reduce(i1), np.add.reduce(t, (0, 1))
    m.argmax(), fo.argmin(), odd.argmax(1), last.argmin(0), mask.argmax(0), t.argmax(-1, keepdims=True)
    fo.argmax(keepdims=True), np.argmax(h)
    m.mean(), i1.mean(0), f4.mean(1, keepdims=True), f2.mean(), z.mean(0), flat.mean(0), mask.mean(), last.mean(0)
    m.mean(1, where=mask), m.var(), f4.std(0), i8.var(1, ddof=1), z.var(), t.std((0, 2), keepdims=True), one.var(ddof=n)
    f2.var(), m.std(where=mask), last.var(0)
    np.nansum(odd, 0), np.nanprod(odd[2]), np.nanmax(odd, 0), np.nanmin(odd), np.nanmean(odd, 0), np.nanmean(i8)
    np.nanmax(i1, 1), np.nanvar(odd[:, :2], 0), np.nanstd(odd[:, :2], 1, ddof=1), np.nanargmax(odd, 1)
    np.nanargmin(odd), np.nanvar(f4, 1, keepdims=True)
    np.average(m), np.average(m, 1, w), np.average(i8, weights=u1), np.average(f4, 0, f4[:, 0], keepdims=True)
    np.average(t, (1, 2), m), np.trapezoid(v), np.trapezoid(m, w), np.trapezoid(i8, dx=h, axis=0), np.trapezoid(m, fo)
    np.trapezoid(t, v3, axis=1), np.trapezoid(one)
    """,
    exact=False,
)

test_norms = table(
    """
    np.linalg.norm(v), np.linalg.norm(t), np.linalg.norm(f4, axis=1), np.linalg.norm(i8, 1, 0), np.linalg.norm(z)
    np.linalg.norm(m, "fro"), np.linalg.norm(v, np.inf), np.linalg.norm(v, -np.inf), np.linalg.norm(v, 0)
    np.linalg.norm(f4, 3, 1, True), np.linalg.norm(none), np.linalg.norm(m, 1), np.linalg.norm(t, np.inf, (2, 0), True)
    np.linalg.norm(m, -1), np.linalg.vector_norm(t), np.linalg.matrix_norm(t)
    """,
    exact=False,
)

test_scans = table(
    """
    v.cumsum(), fo.cumsum(), m.cumsum(0), fo.cumsum(0), last.cumsum(1), t.cumsum(1), i1.cumsum(1), mask.cumsum()
    f2.cumsum(), np.cumsum(h), m.cumprod(1), u1.cumprod(0), z.cumsum(1), np.cumsum(-0.0 * abs(v)), flat.cumsum(0)
    i1.cumsum(dtype="i1"), w.cumsum(out=w), np.cumsum([n, 1])
    np.maximum.accumulate(odd, 1), np.minimum.accumulate(i8), np.subtract.accumulate(v), np.logical_or.accumulate(mask)
    np.divide.accumulate(m), np.nancumsum(odd, 0), np.nancumprod(odd), np.cumulative_sum(v)
    np.cumulative_prod(fo, axis=1, include_initial=True)
    np.add.at(v, idx, w); np.add.at(m, idx, 1)
    np.subtract.at(fo, (idx, idx), h); np.maximum.at(t, (slice(None), idx), 3.0)
    np.add.at(f4, idx, h); np.add.at(i1, idx, n); np.negative.at(v, idx)
    np.multiply.at(m, mask, 2); np.add.at(w, n, 1); np.add.at(i8, 0, h)
    np.add.at(w, idx, w); np.add.at(bins, bins, 1)
    np.bincount(bins), np.bincount(bins, v), np.bincount(bins, minlength=n + 6), np.bincount(mask[0])
    np.bincount(bins[:0], minlength=n)
    """
)

test_errors = table(
    """
    m.sum(2)
    m.sum((0, 0))
    m.sum([0])
    d0.sum(1)
    flat.max(0)
    none.argmin()
    m.sum(0, out=v)
    np.nanargmax(odd, 0)
    np.average(m, weights=w)
    np.average(w, weights=w * 0)
    np.linalg.norm(t, 1)
    np.add.accumulate(d0)
    m.cumsum(2)
    np.add.at(v, idx * 3, 1)
    np.add.at(v, idx, v)
    np.bincount(idx)
    np.bincount(bins, w)
    """,
    raises=True,
)


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_bincount_of_nothing_ignores_its_weights():
    def counts(bins, weights):
        return np.bincount(bins[bins > 9], weights, 3)

    assert_same_call(jitcore.jit(counts), counts, lambda: (np.arange(4), np.ones(2)))
