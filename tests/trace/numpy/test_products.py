"""Products of vectors, matrices and tensors."""

from tests.trace.numpy.tables import table

test_matrix_products = table(
    """
    m @ fo.T, m @ w, v3 @ m, w @ w, t @ m.T, sq @ t, i8 @ i1.T, mask @ mask.T, f4 @ m.T, z @ z.T, f2 @ f2.T
    flat.T @ flat, t @ w, v3 @ t, np.stack([t, t]).swapaxes(0, 1) @ m.T, np.dot(m, w), m.dot(m.T), np.dot(h, m)
    np.dot(t, w), np.dot(sq, t), np.dot(t, last.mT), np.dot(v3, t), np.dot([1, n], [h, 2]), np.dot(f4, h)
    np.matmul(sq, sq, out=sq); np.dot(m, w, out=v3); fo @= m.T @ m
    np.inner(w, w), np.inner(t, m), np.inner(h, w), np.vdot(z, z), np.vdot(m, fo.T), np.vecdot(z, w)
    np.vecdot(m, fo, axis=0), np.vecdot(t, row), np.tensordot(t, m), np.tensordot(m, t, ([0], [1]))
    np.tensordot(v, w, 0), np.tensordot(m, fo), np.tensordot(t, last, ((2, 0), (2, 0)))
    """,
    exact=False,
)

test_outer_products = table(
    """
    np.outer(v, w), np.outer(fo, bins), np.outer(h, w), np.subtract.outer(v, w), np.multiply.outer(fo, v3)
    np.add.outer(f4, h), np.less.outer(h, n), np.kron(m, sq), np.kron(v3, w), np.kron(i1, idx), np.kron(h, m)
    np.kron(fo, fo)
    np.kron(t.transpose(1, 0, 2), w)
    np.kron(sq, t.transpose(2, 0, 1))
    np.cross(v3, v[:3]), np.cross(sq, v3), np.cross(m, fo, axis=0), np.cross([1, 0, n], i8[:, 0])
    np.cross(m, v3, axisa=0)
    """
)

test_einsum = table(
    """
    np.einsum("ij,kj->ik", m, fo), np.einsum("ij,kj", m, m), np.einsum("ij,kj->ki", m, m), np.einsum("i,i", v, v)
    np.einsum("i,j", v, w), np.einsum("ii", sq), np.einsum("ii->i", sq), np.einsum("ji", m), np.einsum("ij->", i1)
    np.einsum("ijk->kj", t), np.einsum("ij->ij", ro), np.einsum("...j,j", t, w), np.einsum("b...,b...->...", t, last)
    np.einsum("ij,ij->ij", fo, fo), np.einsum("ij,ij->i", m, row), np.einsum(",i", h, v)
    np.einsum("bij,bkj->bik", t, last), np.einsum("bij,kj->bik", t, m), np.einsum("ijk,jk,k->ij", t, m, w)
    np.einsum("aij,bij->ab", t, t), np.einsum("ij,kj->ik", i8, i1), np.einsum("ij,j->i", mask, mask[0])
    np.einsum("ij,j", f4, w, out=v3), np.einsum("ij->j", i1, dtype=float), np.einsum(m, [0, 1], w, [1])
    np.einsum(t, [..., 0], [...]), np.einsum("ij,ik->jk", m, m, order="F"), np.einsum("ij,ik->jk", fo, fo)
    """,
    exact=False,
)

test_errors = table(
    """
    m @ m
    v @ h
    np.dot(t, t)
    np.vdot(v, w)
    np.vecdot(w, one)
    np.tensordot(m, m, 1)
    np.cross(w, w)
    np.einsum("ij,jk", m, m)
    np.einsum("ii", m)
    np.einsum("i", m)
    np.einsum("ij->k", m)
    """,
    raises=True,
)
