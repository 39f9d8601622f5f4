"""Arguments of unusual kinds: a handler does as NumPy does, or leaves the call to it."""

import warnings

import pytest

import jitcore
from tests.support.compare import assert_same_call
from tests.trace.numpy.tables import program, table

test_unusual_arguments_that_compile = table(
    """
    [np.array(v, copy=np._CopyMode.IF_NEEDED), np.array(w, copy=np._CopyMode.NEVER), np.array(m, copy=0)]
    np.asarray(v, copy=np._CopyMode.ALWAYS), np.full_like(i8, 2 + 1j), np.ix_((), idx), np.arange(stop=n)
    np.tri(neg), np.tri(3, neg), np.tril_indices(n - 3), np.triu_indices(3, m=neg), (i8 % 2).choose(m, fo)
    np.average(m, [0]), np.average(m, range(2))
    i1.clip(-big, big), u1.clip(neg, 1000), m.clip(), fo.copy(order=None), np.take(flat, [7], 1), m[range(n - 2)]
    np.pad(i8, 1, constant_values=(2**60 + 1, 0.5)), np.nanvar(idx, ddof=9), np.power(idx, idx, idx * 0, where=idx > 0)
    np.arange(i1.min(), i1.max(), 50), np.arange(u1.max(), u1.min()), np.arange(bins[0], bins[1])
    np.concatenate([v[3:], v[:3]], out=v)
    v.put(indices=[1], values=[h]); np.searchsorted(rising[::-1], v, sorter=[4, 3, 2, 1, 0])
    """,
    symbolic=False,
)

test_arguments_that_newer_versions_reject = table(
    """
    np.digitize(v, odd[1, :2])
    np.digitize(v, np.append(rising, np.nan))
    np.add.at(i1, idx, big)
    """,
    raises=None,
)

test_arguments_that_numpy_rejects = table(
    """
    np.array(v, "f4", copy=np._CopyMode.NEVER)
    np.array(fo, order="C", copy=0)
    i1.clip(big, None)
    u1.clip(None, -3)
    np.add(v, 1, v, out=v)
    np.pad(v, True)
    m.sum(where=mask[None])
    np.digitize(v, odd[2, 1:])
    m.sum(range(2))
    m.mean([0])
    row.squeeze([0])
    m.cumsum([0])
    np.moveaxis(t, None, None)
    np.expand_dims(v, None)
    np.stack([m, m], None)
    np.cross(sq, v3, axisb=None)
    np.vecdot(m, fo, axis=[0])
    np.arange(start=n)
    np.indices(n)
    np.einsum(v, [-1])
    np.searchsorted(rising, v, 1)
    np.searchsorted(rising, v, sorter=[0, 1])
    np.searchsorted(rising, v, sorter=[-5, -4, -3, -2, -1])
    """,
    raises=True,
    symbolic=False,
)

LEFT_TO_NUMPY = """
    m.sum(True)
    m.sum(keepdims=None)
    m.sum(where=idx)
    m.sum(out=[0])
    m.sum(initial=w)
    m.mean(where=h)
    m.var(ddof=idx)
    np.var(m, ddof=1, correction=1)
    m.argmax(out=d0)
    np.ptp(i1, 0, out=idx)
    np.zeros(True)
    m.reshape(True, -1)
    np.tril(m, 0.5)
    np.tri(2.5)
    np.diff(v, 1000)
    np.array(v, ndmin=2**70)
    np.split(v, (k for k in (1, 2)))
    np.diff(v, 1.0)
    np.diff(v, prepend=None)
    np.pad(v, 1, constant_values=None)
    np.pad(v, 1, ["edge"])
    np.rot90(m, 1.0)
    np.split(v, np.array(2))
    np.split([1, 2], 2)
    np.dstack([v, v], dtype="f4")
    np.interp(v, rising, rising, left=w)
    np.linalg.vector_norm(v, ord="2")
    np.fft.fftfreq(n, [1])
    t.swapaxes(axis1=0, axis2=1)
    m.fill(value=h)
    np.array(range(n - 2)), np.diff([h, h], 0), np.logspace(s4, 1, 3), np.squeeze(v[0], 0)
    np.choose(mask, [u1, big]), np.nan_to_num(odd[0, 1, ...], copy=False)
    np.select([mask], [3], u1)
    np.nan_to_num(one, nan=v)
    np.add(v, 1, out=(v, v))
    np.add(n, 2**63)
    np.zeros(3, order="K")
    mask[0, 0] = one; v[0] = one; float(one)
"""


@pytest.mark.parametrize("line", [line.strip() for line in LEFT_TO_NUMPY.strip().splitlines()])
def test_arguments_that_are_left_to_numpy(line):
    function, build = program(line)
    with warnings.catch_warnings(action="ignore"):
        assert_same_call(jitcore.jit(function, cache=False), function, build)
