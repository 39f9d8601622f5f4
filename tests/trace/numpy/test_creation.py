"""New arrays: constants, conversions, ranges, grids and special matrices."""

from tests.trace.numpy.tables import table

test_constants = table(
    """
    np.zeros((n, 3)), np.ones(n, int), np.full((2, n), h), np.full(3, n), np.zeros((2, 3), order="F"), np.zeros(())
    np.ones(m.shape, bool), np.full((2, 4), w), np.full(2, h, int), np.full(2, s4), np.full(n, True), np.full(2, 1j)
    np.zeros([n, n], "f4"), np.zeros_like(fo), np.ones_like(last, "i1"), np.full_like(i8, h), np.zeros_like(h)
    np.zeros_like(m, shape=n), np.ones_like(fo, order="C"), np.zeros_like(gaps)
    np.zeros_like(np.broadcast_to(w, (3, 4))), np.zeros_like([1, n]), np.zeros_like(fo, order="A")
    """
)

test_conversions = table(
    """
    np.array(fo), np.asarray(fo), np.array(fo, order="C"), np.asarray(m, "f4"), np.array(v, ndmin=3)
    np.asarray(m, order="F"), np.array([1, n]), np.array([h, n]), np.array([[s4, 1], [2, 3]]), np.array([w, w])
    np.array(h), np.array([]), np.array([True, n]), np.array([fo, fo]), np.array((1j, h)), np.array(range(n))
    np.array([h, 2.9], int), np.array([d0, h]), np.array([[], []])
    np.ascontiguousarray(m), np.ascontiguousarray(fo), np.asfortranarray(m), np.ascontiguousarray(crop)
    np.ascontiguousarray(h), np.ascontiguousarray(crop[: n - 1]), np.asfortranarray(fo, "f4"), np.array(m, copy=False)
    fo.copy(), np.copy(fo), fo.copy("K"), m.copy(order="F"), s4.copy(), np.copy(h)
    np.broadcast_to(w, (3, 4)).astype(int)
    fo.astype(int), m.astype(bool), i1.astype("u1"), m.astype(float, copy=False), z.astype("c8"), s4.astype(int)
    fo.astype("f2", "C"), np.float32(h), np.int8(n), np.float64(v), np.int32(h), np.bool_(n), np.complex64(h)
    np.uint8(i1[0, 0]), np.float32([n, h])
    """
)

test_ranges = table(
    """
    np.arange(5), np.arange(0, h, np.inf), np.arange(127, 128, dtype="i1"), np.fft.fftfreq(n + 3, h), np.fft.rfftfreq(6)
    np.fft.rfftfreq(neg), np.fft.rfftfreq(n + 3, h), np.fromiter(v, float, neg - 1), np.fromiter(v, float, neg)
    np.arange(n), np.arange(neg), np.arange(1, big, 70), np.arange(n, -7, neg * 2), np.arange(stop=n)
    np.arange(n, dtype="f4"), np.arange(h, 3), np.arange(0, 2, h), np.arange(0.1, 1.7, h, dtype="f4"), np.arange(s4)
    np.arange(3.0, h, -0.7), np.arange(bins[1]), np.arange(0.5, 5, 1.5, dtype=int), np.arange(250, big, 3, dtype="u1")
    np.arange(0, 3, h, dtype="f2"), np.arange(1, 6, dtype=float)
    np.linspace(0, 1, 7), np.linspace(h, 5, n + 5), np.linspace(h, 1, 4, endpoint=False), np.linspace(s4, 3, 5)
    np.linspace(h, 2, n - 1), np.linspace(-3, n, 7, dtype=int), np.linspace(h, 1, n, retstep=True), np.linspace(0, h, 0)
    np.linspace(0, 5e-324, 5), np.linspace(h, h, 3)
    """
)

test_powers = table(
    """
    np.logspace(0, n, 5), np.logspace(h, 1, 4, base=2), np.logspace(s4, 2, 3, dtype="f4")
    """,
    exact=False,
)

test_grids = table(
    """
    np.meshgrid(v, idx), np.meshgrid(v, w, v3, indexing="ij"), np.meshgrid(v, w, sparse=True), np.meshgrid(v)
    np.meshgrid(fo, v3), np.indices((n, 3)), np.indices(m.shape, float), np.indices((2, n), sparse=True)
    m[np.ix_([0, n], idx)], np.ix_(mask[0], idx)
    np.mgrid[:n, 1:4], np.mgrid[0:1:4j, h:2:0.5], np.mgrid[:n], np.mgrid[0:h:3j], np.ogrid[-n:n, :3]
    np.ogrid[0:1:3j, :n], np.fromfunction(lambda i, j: i * h + j, (n, 3))
    """
)

test_matrices = table(
    """
    np.eye(3), np.eye(n, 4, 1, int), np.eye(3, k=neg, order="F"), np.identity(n), np.tri(3, 4, neg)
    np.tri(n, dtype=bool)
    np.tril(m), np.triu(i1, 1), np.tril(t, neg), np.triu(w), np.triu(mask), np.tril(odd, n), np.tril(fo)
    np.diag(w), np.diag(idx, n), np.diag(v3, neg), np.diagflat(fo[:2, :2]), m.trace(), np.trace(i1, 1)
    np.trace(t, 0, 1, 2), np.triu_indices(4, 1), np.tril_indices(n, m=3)
    np.fill_diagonal(m, h); np.fill_diagonal(fo.T, v3); np.fill_diagonal(sq, [1, 2]); np.fill_diagonal(i8, none)
    """
)

test_errors = table(
    """
    np.zeros(neg)
    np.zeros(h)
    np.zeros((2**32, 2**32))
    np.array([v, w])
    np.array([big], "i1")
    np.int8(big)
    np.full(3, w)
    np.array(fo, order="C", copy=False)
    m.astype(int, casting="safe")
    np.arange(0, 5, n - 2)
    np.arange(0, np.inf * h)
    np.linspace(0, 1, neg)
    np.diag(t)
    np.fill_diagonal(ro, 1)
    """,
    raises=True,
)
