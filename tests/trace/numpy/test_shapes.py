"""Attributes, and the functions that give views."""

from tests.trace.numpy.tables import table

test_attributes = table(
    """
    m.shape, m.ndim, m.size, m.itemsize, m.nbytes, m.dtype, s4.shape, s4.nbytes, np.size(t, 1), np.ndim(h)
    np.shape([v, v])
    m.strides, fo.strides, gaps.strides, m[::-1].T.strides, (last + 1).strides, d0.strides
    m.T, t.mT, last.T, v.T, d0.T, s4.T
    z.real, z.imag, z.T[1:].real, (z * 2).imag + 1, z[1, 2].real, np.imag(z[0, 1])
    m.real, fo.imag, i1.imag, np.real(h), np.imag(n), s4.imag
    z.real[0] = w; z.imag *= 2; z.real + z.imag
    m.flags.c_contiguous, fo.flags["F"], row.flags.f_contiguous, gaps.flags["C_CONTIGUOUS"], ro.flags.writeable
    m.flat[5], fo.flat[neg], fo.flat[1::n], gaps.flat[idx], len(m.flat), sum(fo.flat), [2 * x for x in crop.flat]
    sq.flat[::4] = 1; fo.flat[n] = 9; gaps.flat[1:9] = v3
    fo.flat[m.ravel() > 0] = m.flat[m.ravel() > 0] / 2; gaps.flat[gaps.ravel() < 0] = v3; m.flat[mask.ravel()]
    m.item(5), fo.item(1, n), one.item(), i1.item((0, 1)), s4.item(), mask.item(3), z.item(0), d0.item()
    v.tolist(), bins.tolist(), d0.tolist(), s4.tolist(), mask[0].tolist()
    f4.view(np.int32), m.view(), m.view(np.uint8), z.view(float), m.view(complex), fo.view("i8"), s4.view(np.uint32)
    m.view(np.int64)[0] = 0
    np.result_type(f4, h), np.result_type(i1, u1, np.float16), np.isscalar(h), np.isscalar(d0), np.iscomplexobj(z)
    np.issubdtype(m.dtype, np.floating), np.can_cast(i1.dtype, float), np.isrealobj([h, n]), np.iterable(d0)
    [m[at] for at in np.ndindex(m.shape)], [x * i + j for (i, j), x in np.ndenumerate(fo)]
    """
)

test_axes = table(
    """
    t.transpose(1, 2, 0), t.transpose((2, 0, 1)), t.transpose(), np.transpose(last, [0, -1, 1]), v.transpose(0)
    t.swapaxes(0, -1), np.moveaxis(t, 0, -1), np.moveaxis(last, [0, 1], [-1, 0]), np.rollaxis(t, 2)
    np.rollaxis(t, 0, 2), np.expand_dims(fo, 1), np.expand_dims(fo, (0, -1)), np.expand_dims(h, 0), row.squeeze(0)
    np.squeeze(t[:1, :, 1:2], (0, 2))
    np.atleast_1d(h), np.atleast_1d(v), np.atleast_2d(v, d0), np.atleast_3d(v), np.atleast_3d(fo), np.atleast_3d(d0)
    np.broadcast_to(w, (n, 3, 4)), np.broadcast_to(row, m.shape), np.broadcast_to(h, 3)
    np.broadcast_shapes(m.shape, (n, 1, 1)), [x + 0 for x in np.broadcast_arrays(m, w, h)]
    np.flip(t), np.flip(last, (0, 2)), np.flipud(fo), np.fliplr(m), np.flip(d0), np.flip(none)
    np.rot90(m), np.rot90(m, 2), np.rot90(t, -1, (2, 1)), np.rot90(fo, 4)
    sliding_window_view(v, n), sliding_window_view(m, (2, 3)).sum((2, 3)), sliding_window_view(m, 3, axis=1).max(-1)
    m.diagonal(), m.diagonal(n), np.diagonal(fo, neg), t.diagonal(0, 2, 1), np.diag(m, 7), np.linalg.diagonal(t)
    """
)

test_reshape = table(
    """
    m.reshape(2, 6), m.reshape(-1), m.reshape((n, -1)), m.reshape(neg, n), np.reshape(t, (6, 2, 2))
    v.reshape(1, 2, 1, 3)
    fo.reshape(12), fo.reshape(3, 2, 2), fo.reshape(4, 3), fo.reshape(3, 1, 4), fo.reshape(fo.shape)
    crop.reshape(3, n, n), crop.reshape(6, 2), crop.reshape(-1), crop[:1].reshape(-1), crop[:, :1].reshape(1, 3)
    t[:, :, ::2].reshape(-1), t[:, ::2].reshape(2, -1), t[:, :, :3].reshape(6, 3), t[:, :, :3].reshape(3, 2, 3)
    last.reshape(2, 12), last.reshape(6, 4), last.reshape(2, 3, 2, 2), m[::-1, ::-1].reshape(2, 6)
    v[::-2].reshape(-1, 1)
    m.reshape(4, 3, order="F"), fo.reshape(2, 6, order="F"), m.reshape(6, 2, copy=True), m.reshape(6, 2, copy=False)
    flat.reshape(2, 0, 5), flat.T.reshape(-1), flat.reshape(-1, 2), one.reshape(()), d0.reshape(1, 1), s4.reshape(1)
    ro.reshape(2, 6), np.broadcast_to(w, (2, 3, 4)).reshape(6, 4), np.reshape([h, h], (2, 1))
    (m + 1).reshape(-1) * 2, np.arange(12).reshape(3, 4).reshape(2, 6), (v * 2).reshape(2, 3).sum(0)
    m.ravel(), fo.ravel(), fo.ravel("F"), last.ravel("K"), fo.ravel("A"), v[::2].ravel(), row.T.ravel(), d0.ravel()
    m.flatten(), fo.flatten(), m.flatten("F"), np.ravel(h), crop[:n].ravel(), crop[: n - 1].ravel()
    m.reshape(2, 6)[1] = v; fo.reshape(-1)[0] = 9; crop.reshape(3, 2, 2)[:, 1] = 0
    """
)

test_structure_from_lengths = table(
    """
    np.squeeze(row), m.squeeze(), one.squeeze(), np.unstack(m, axis=1)
    """
)

test_known_lengths = table(
    """
    m.tolist(), ro.T.reshape(-1), ro.T.ravel(), np.asfortranarray(row), np.concatenate([fo, row])
    """,
    symbolic=False,
)

test_errors = table(
    """
    m.reshape(5, -1)
    m.reshape(neg, -1)
    m.reshape(n, 5)
    flat.reshape(0, -1)
    flat.reshape(2**32, 2**32)
    fo.reshape(-1, copy=False)
    m.reshape(h)
    m.transpose(0, 0)
    m.swapaxes(0, 2)
    m.squeeze(0)
    v.mT
    np.broadcast_to(m, (3, 5))
    np.broadcast_to(w, (2, 4))[0] = 1
    m.diagonal()[0] = 1
    m.diagonal(big * 2**31)
    m.trace(-(2**31) - n)
    sliding_window_view(v, big)
    m.item()
    m.flat[big]
    fo.view(np.float32)
    """,
    raises=True,
)
