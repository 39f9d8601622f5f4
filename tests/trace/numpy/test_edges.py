"""Functions that treat the ends of an axis specially."""

from tests.trace.numpy.tables import table

test_roll = table(
    """
    np.roll(v, 1), np.roll(v, neg), np.roll(v, big + 4), np.roll(v, -13), np.roll(fo, 5), np.roll(none, n)
    np.roll(d0, 1), np.roll(one, 1), np.roll(fo, 1, 0), np.roll(last, (1, n), (0, 2)), np.roll(m, 1, (0, 1))
    np.roll(m, (1, 2), 1), np.roll(m, idx[0], -1), np.roll(v, (1, 2)), np.fft.fftshift(m), np.fft.ifftshift(fo, 0)
    np.roll(m, (2**62 + n, 2**62, 2**62), (0, 0, 0)), np.roll(none, (n, big))
    """
)

test_pad = table(
    """
    np.pad(v, 2), np.pad(fo, (1, n)), np.pad(last, 1), np.pad(i1, ((0, 1), (n, 0)), constant_values=h + 4)
    np.pad(none, 1), np.pad(mask, [[1], [2]]), np.pad(m, 1, constant_values=((1, 2), (3, 4)))
    np.pad(v, (1,), constant_values=(h, np.nan)), np.pad([n, 1], 1), np.pad(m, 0), np.pad(u1, 1, constant_values=-1)
    np.pad(m, n, "edge"), np.pad(v3, 8, "wrap"), np.pad(v3, (7, 9), "reflect"), np.pad(v3, (9, 4), mode="symmetric")
    np.pad(row, 2, "reflect")
    """
)

test_differences = table(
    """
    np.diff(v), np.diff(fo, axis=0), np.diff(u1, 2), np.diff(mask), np.diff(v, 0), np.diff(v3, 5), np.diff(none)
    np.ediff1d(fo), np.diff(v, prepend=0), np.diff(i1, append=h), np.diff(fo, 1, 0, row, m), np.diff(f4, prepend=0.0)
    np.diff(none, prepend=w), np.diff(fo, append=0)
    np.gradient(v), np.gradient(fo, h), np.gradient(f4, h, 2), np.gradient(i1, axis=1), np.gradient(m, h, edge_order=2)
    np.gradient(f4, v[0], axis=0)
    """
)

test_sliding_sums = table(
    """
    np.convolve(v, v3), np.convolve(v, w, "same"), np.convolve(v, w, "valid"), np.convolve(w, v, "same")
    np.convolve(v3, v, "valid"), np.correlate(v, v3), np.correlate(v, w, "same"), np.correlate(w, v, "same")
    np.correlate(v3, v, "same"), np.correlate(v3, v, "full"), np.convolve(bins, [1, n]), np.convolve(v, h)
    np.correlate(z[0], z[1, :2], "full"), np.convolve(mask[0], mask[1]), np.correlate(v3, v)
    """,
    exact=False,
)

test_errors = table(
    """
    np.roll(m, 1, 2)
    np.roll(m, (1, 2, 3), (0, 1))
    np.pad(v, neg)
    np.pad(v, h)
    np.pad(m, (1, 2, 3))
    np.pad(none, 1, "edge")
    np.diff(d0)
    np.diff(m, prepend=row)
    np.gradient(one)
    np.convolve(v, none)
    """,
    raises=True,
)
