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
    v.put(indices=[1], values=[h]); np.searchsorted(rising[::-1], v, sorter=[4, 3, 2, 1, 0])
    """,
    symbolic=False,
)

test_arguments_that_numpy_rejects = table(
    """
    np.array(v, "f4", copy=np._CopyMode.NEVER)
    np.array(fo, order="C", copy=0)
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
"""


@pytest.mark.parametrize("line", [line.strip() for line in LEFT_TO_NUMPY.strip().splitlines()])
def test_arguments_that_are_left_to_numpy(line):
    function, build = program(line)
    with warnings.catch_warnings(action="ignore"):
        assert_same_call(jitcore.jit(function, cache=False), function, build)
