"""Monte Carlo, histograms, interpolation and optimisation."""

import math
from typing import NamedTuple

import numpy as np

from bench.cases.registry import registrar, size

PROGRAMS = []
program = registrar(PROGRAMS)


class Estimate(NamedTuple):
    value: float
    error: float


@program(lambda rng, scale: (rng, size(40_000, scale), 50))
def barrier_option_monte_carlo(rng, paths, steps, spot=100.0, strike=100.0, barrier=85.0, rate=0.03, vol=0.2):
    """Price a one-year down-and-out Asian call by simulation."""
    dt = 1 / steps
    S = np.full(paths, spot)
    average = np.zeros(paths)
    alive = np.ones(paths, dtype=bool)
    for _ in range(steps):
        S *= np.exp((rate - vol**2 / 2) * dt + vol * math.sqrt(dt) * rng.standard_normal(paths))
        alive &= barrier < S
        average += S / steps
    payoff = math.exp(-rate) * np.maximum(average - strike, 0) * alive
    return Estimate(payoff.mean(), payoff.std(ddof=1) / math.sqrt(paths))


def ising_args(rng, scale):
    n = size(64, scale, 2)
    return rng.choice(np.array([-1, 1], np.int8), (n, n)), 0.4, 12, rng


@program(ising_args)
def ising_metropolis(spins, beta, sweeps, rng):
    """Flip spins at random sites, in place, and return the magnetisation after each sweep."""
    n = spins.shape[0]
    magnetisation = []
    for _ in range(sweeps):
        sites = rng.integers(0, n, size=(n * n, 2))
        draws = rng.random(n * n)
        for (i, j), draw in zip(sites, draws, strict=True):
            field = spins[i - 1, j] + spins[(i + 1) % n, j] + spins[i, j - 1] + spins[i, (j + 1) % n]
            cost = 2 * spins[i, j] * field
            if cost <= 0 or draw < math.exp(-beta * cost):
                spins[i, j] *= -1
        magnetisation.append(spins.mean())
    return np.array(magnetisation)


@program(lambda rng, scale: (rng.uniform(0, 10, (size(1500, scale, 2), 3)), 10.0, 64))
def radial_distribution(positions, box, bins):
    """Histogram the distances between particles in a periodic box, normalised by an ideal gas."""
    n = len(positions)
    width = box / 2 / bins
    counts = np.zeros(bins, dtype=np.int64)
    for i in range(1, n):
        d = np.abs(positions[:i] - positions[i])
        d = np.minimum(d, box - d)
        r = np.sqrt((d**2).sum(axis=1))
        shell = (r / width).astype(int)
        counts += np.bincount(shell[shell < bins], minlength=bins)
    edges = width * np.arange(bins + 1)
    ideal = 4 / 3 * np.pi * np.diff(edges**3) * n * (n - 1) / (2 * box**3)
    return 0.5 * (edges[1:] + edges[:-1]), counts / ideal


def spline_args(rng, scale):
    knots = np.cumsum(rng.uniform(0.5, 1.5, size(3000, scale)))
    return knots, np.sin(knots / 3), rng.uniform(knots[0], knots[-1], size(300_000, scale))


def natural_spline(x, y):
    h = np.diff(x)
    slope = np.diff(y) / h
    diagonal = 2 * (h[:-1] + h[1:])
    rhs = 6 * np.diff(slope)
    for i in range(1, len(rhs)):
        factor = h[i] / diagonal[i - 1]
        diagonal[i] -= factor * h[i]
        rhs[i] -= factor * rhs[i - 1]
    curvature = np.zeros(len(x))
    for i in range(len(rhs), 0, -1):
        curvature[i] = (rhs[i - 1] - h[i] * curvature[i + 1]) / diagonal[i - 1]

    def evaluate(points):
        k = np.clip(np.searchsorted(x, points) - 1, 0, len(h) - 1)
        t = points - x[k]
        left, right = curvature[k], curvature[k + 1]
        return y[k] + t * (slope[k] - h[k] * (2 * left + right) / 6 + t * (left / 2 + t * (right - left) / (6 * h[k])))

    return evaluate


@program(spline_args)
def cubic_spline(x, y, points):
    """Interpolate with a natural cubic spline, and return its largest departure from straight lines."""
    values = natural_spline(x, y)(points)
    return values, np.max(np.abs(values - np.interp(points, x, y)))


def fit_args(rng, scale):
    t = np.linspace(0, 5, size(150_000, scale))
    return t, 2.5 * np.exp(-1.3 * t) + 0.5 + 0.02 * rng.standard_normal(t.size), (1.0, 1.0, 0.0)


@program(fit_args)
def gauss_newton_fit(t, y, guess, tol=1e-6, max_iter=50):
    """Fit a * exp(-k t) + c by damped Gauss-Newton steps with backtracking."""

    def residual(params):
        a, k, c = params
        return y - (a * np.exp(-k * t) + c)

    params = np.array(guess)
    for iteration in range(max_iter):
        r = residual(params)
        decay = np.exp(-params[1] * t)
        J = np.column_stack([decay, -params[0] * t * decay, np.ones_like(t)])
        step = np.linalg.solve(J.T @ J, J.T @ r)
        if np.linalg.norm(step) < tol:
            return {"params": params, "iterations": iteration, "converged": True}
        length = 1.0
        while length > 1e-3 and np.sum(residual(params + length * step) ** 2) > 1.001 * (r @ r):
            length /= 2
        params = params + length * step
    return {"params": params, "iterations": max_iter, "converged": False}


def knapsack_args(rng, scale):
    n = size(600, scale, 2)
    return rng.integers(1, 100, n), rng.integers(1, 1000, n), 25 * n


@program(knapsack_args)
def knapsack(weights, values, capacity):
    """Solve the 0/1 knapsack problem and return the best value and the items chosen."""
    best = np.zeros(capacity + 1, dtype=np.int64)
    taken = np.zeros((len(weights), capacity + 1), dtype=bool)
    for item, (w, v) in enumerate(zip(weights, values, strict=True)):
        with_item = best[:-w] + v
        taken[item, w:] = with_item > best[w:]
        best[w:] = np.maximum(best[w:], with_item)
    chosen = []
    room = capacity
    for item in reversed(range(len(weights))):
        if taken[item, room]:
            chosen.append(item)
            room -= weights[item]
    return best[-1], chosen[::-1]
