"""Dense linear algebra, written out in loops as in a first course."""

import numpy as np

from bench.cases.registry import registrar, size

PROGRAMS = []
program = registrar(PROGRAMS)


def positive_definite(rng, n):
    noise = rng.uniform(-1, 1, (n, n))
    return noise + noise.T + 2 * n * np.eye(n)


def lu_args(rng, scale):
    n = size(400, scale, 3)
    return (rng.permutation(positive_definite(rng, n)),)


@program(lu_args)
def lu_partial_pivoting(A):
    """Factor A in place and return the row permutation and its sign."""
    n = A.shape[0]
    perm = np.arange(n)
    sign = 1
    for k in range(n - 1):
        p = k + np.argmax(np.abs(A[k:, k]))
        if A[p, k] == 0:
            raise ValueError(f"matrix is singular at column {k}")
        if p != k:
            A[[k, p]] = A[[p, k]]
            perm[k], perm[p] = perm[p], perm[k]
            sign = -sign
        A[k + 1 :, k] /= A[k, k]
        A[k + 1 :, k + 1 :] -= np.outer(A[k + 1 :, k], A[k, k + 1 :])
    return perm, sign


@program(lambda rng, scale: (positive_definite(rng, size(300, scale, 2)),))
def cholesky(A):
    """Return the lower Cholesky factor, row by row, and the log-determinant."""
    n = len(A)
    L = np.zeros_like(A)
    for i in range(n):
        for j in range(i):
            L[i, j] = (A[i, j] - L[i, :j] @ L[j, :j]) / L[j, j]
        L[i, i] = np.sqrt(A[i, i] - np.dot(L[i, :i], L[i, :i]))
    return L, 2 * np.log(np.diag(L)).sum()


@program(lambda rng, scale: (rng.standard_normal((3 * size(160, scale, 2), size(160, scale, 2))),))
def gram_schmidt(A):
    """QR factorisation by the modified Gram-Schmidt process."""
    V = A.copy()
    m, n = V.shape
    Q, R = np.zeros((m, n)), np.zeros((n, n))
    for k in range(n):
        R[k, k] = np.linalg.norm(V[:, k])
        Q[:, k] = V[:, k] / R[k, k]
        for j in range(k + 1, n):
            R[k, j] = Q[:, k] @ V[:, j]
            V[:, j] -= R[k, j] * Q[:, k]
    return Q, R


def triangular_args(rng, scale):
    n = size(900, scale, 2)
    return np.tril(positive_definite(rng, n)), rng.standard_normal((8, n))


def forward_substitution(L, b):
    y = np.empty_like(b)
    for i in range(b.size):
        y[i] = (b[i] - L[i, :i] @ y[:i]) / L[i, i]
    return y


def back_substitution(U, y):
    x = y.copy()
    for j in range(len(x) - 1, -1, -1):
        x[j] /= U[j, j]
        x[:j] -= x[j] * U[:j, j]
    return x


@program(triangular_args)
def triangular_solves(L, loads):
    """Solve L L^T x = b for each load case."""
    return np.array([back_substitution(L.T, forward_substitution(L, b)) for b in loads])


def rank_update_args(rng, scale):
    n = size(150, scale, 2)
    return 1.5, 1.2, rng.random((n, n)), rng.random((n, n - 1)), rng.random((n, n - 1))


@program(rank_update_args)
def symmetric_rank_update(alpha, beta, C, A, B):
    """Set the lower triangle of C to alpha (A B^T + B A^T) + beta C."""
    for i in range(A.shape[0]):
        C[i, : i + 1] *= beta
        for k in range(A.shape[1]):
            C[i, : i + 1] += alpha * (A[: i + 1, k] * B[i, k] + B[: i + 1, k] * A[i, k])


def durbin_args(rng, scale):
    lags = np.arange(size(5000, scale, 2))
    return (rng.uniform(0.5, 0.7) ** lags * np.cos(0.3 * lags) + 1 / (1 + lags),)


@program(durbin_args)
def levinson_durbin(acf):
    """Fit an autoregressive model to an autocovariance sequence."""
    order = len(acf) - 1
    phi = np.zeros(order)
    reflection = []
    variance = acf[0]
    for k in range(order):
        kappa = (acf[k + 1] - np.dot(phi[:k], acf[k:0:-1])) / variance
        phi[:k] -= kappa * np.flip(phi[:k])
        phi[k] = kappa
        variance *= 1 - kappa**2
        reflection.append(kappa)
    return phi, np.asarray(reflection), variance


@program(lambda rng, scale: (rng.gamma(2.0, size=(size(800, scale, 3), size(400, scale, 3))),))
def covariance(data):
    """Centre the data in place and return its covariance and correlation matrices."""
    samples, features = data.shape
    data -= np.mean(data, axis=0)
    cov = np.empty((features, features), dtype=data.dtype)
    for i in range(features):
        cov[i, i:] = cov[i:, i] = data[:, i] @ data[:, i:] / (samples - 1)
    std = np.sqrt(cov.diagonal())
    std[std < 1e-8] = 1.0
    return {"cov": cov, "corr": cov / std / std[:, np.newaxis]}
