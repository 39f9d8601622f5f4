"""Programs whose time goes into sorting, FFTs, random draws, linear algebra and special functions."""

import numpy as np
from scipy import special

from bench.cases.registry import Case, registrar, size

PROGRAMS: list[Case] = []
program = registrar(PROGRAMS)


def symmetric(rng, *shape):
    a = rng.standard_normal((*shape, shape[-1]))
    return a @ a.swapaxes(-1, -2) / shape[-1] + np.eye(shape[-1])


@program(lambda r, k: (r.random((size(8000, k), 1000), np.float32),))
def mean_of_the_largest(x):
    return np.sort(x, axis=1)[:, -10:].mean(axis=1)


@program(lambda r, k: tuple(r.random((2, size(20_000, k), 50))))
def rank_correlation(a, b):
    gap = np.argsort(np.argsort(a, axis=1), axis=1) - np.argsort(np.argsort(b, axis=1), axis=1)
    return 1 - 6 * (gap**2).sum(axis=1) / (50**3 - 50)


@program(lambda r, k: (r.random(size(1_000_000, k)), r.random(size(1_000_000, k)) < 0.3))
def area_under_the_curve(score, hit):
    hit = hit[np.argsort(-score, kind="stable")]
    return np.cumsum(hit)[~hit].sum() / (hit.sum() * (~hit).sum())


@program(lambda r, k: (r.integers(0, 1000, size(1_500_000, k)) * 7919, r.random(size(1_500_000, k))))
def group_means(keys, values):
    groups, where = np.unique(keys, return_inverse=True)
    return groups, np.bincount(where, values) / np.bincount(where)


@program(lambda r, k: (r.standard_normal((201, size(10_000, k))),))
def robust_scores(x):
    centre = np.median(x, axis=0)
    return (x - centre) / np.median(np.abs(x - centre), axis=0)


@program(lambda r, k: (r.random((size(512, k, 2) // 2 * 2,) * 2), 10))
def phase_field(u, steps):
    n = len(u)
    damping = np.exp(-8 * (np.fft.fftfreq(n)[:, None] ** 2 + np.fft.rfftfreq(n) ** 2))
    for _ in range(steps):
        u = np.fft.irfft2(damping * np.fft.rfft2(u + 0.1 * (u - u**3)), s=u.shape)
    return u


@program(lambda r, k: (r.standard_normal(size(1_000_000, k) + 400, np.float32),))
def spectrogram(sound):
    frames = np.lib.stride_tricks.sliding_window_view(sound, 400)[::160]
    return np.log1p(np.abs(np.fft.rfft(frames * np.hanning(400).astype(np.float32), axis=1)) ** 2)


@program(lambda r, k: (r.standard_normal(256) + 0j, size(3000, k)))
def split_step(wave, steps):
    phase = np.exp(-0.5j * np.fft.fftfreq(len(wave)) ** 2)
    for _ in range(steps):
        wave = np.fft.ifft(phase * np.fft.fft(wave))
        wave = wave * np.exp(1e-5j * np.abs(wave) ** 2)
    return wave


@program(lambda r, k: (r.random(size(60_000, k)) + 0.5, 7))
def option_by_simulation(spot, seed):
    shocks = np.random.default_rng(seed).standard_normal((len(spot), 64))
    return np.maximum(spot * np.exp((0.01 * shocks).sum(axis=1)) - 1, 0).mean()


@program(lambda r, k: (r.random(2000), size(2500, k), 7))
def bootstrap_means(x, rounds, seed):
    return x[np.random.default_rng(seed).integers(0, len(x), (rounds, len(x)))].mean(axis=1)


@program(lambda r, k: (r.random((size(1000, k, 3), 3)), r.random(size(1000, k, 3))))
def process_likelihood(points, y):
    covariance = np.exp(-((points[:, None] - points) ** 2).sum(axis=2)) + 0.1 * np.eye(len(y))
    lower = np.linalg.cholesky(covariance)
    white = np.linalg.solve(lower, y)
    return white @ white + 2 * np.log(np.diag(lower)).sum()


@program(lambda r, k: (symmetric(r, size(40_000, k), 3),))
def principal_stresses(stress):
    return np.linalg.eigvalsh(stress), np.linalg.slogdet(stress)[1]


@program(lambda r, k: (r.poisson(9, size(1_000_000, k)), r.random(size(1_000_000, k)) + 8, 2.5))
def count_likelihood(counts, mean, spread):
    ways = special.gammaln(counts + spread) - special.gammaln(counts + 1) - special.gammaln(spread)
    return (ways + special.xlogy(counts, mean / (mean + spread))).sum()


@program(lambda r, k: (r.standard_normal((size(100_000, k), 16)), np.log(r.dirichlet(np.ones(16)))))
def mixture_weights(log_density, log_prior):
    joint = log_density + log_prior
    return np.exp(joint - special.logsumexp(joint, axis=1, keepdims=True)).mean(axis=0)
