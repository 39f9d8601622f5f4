"""Loops in which a GPU's launches, waits and copies could take longer than its work. None writes to an argument."""

import numpy as np

from bench.cases.registry import Case, registrar, size

PROGRAMS: list[Case] = []
program = registrar(PROGRAMS)

STEP, TIME_STEP, VISCOSITY, PUSH = 0.05, 0.004, 0.1, 1.0


def around(f):
    """East, west, north and south of each interior row, in a channel whose ends are joined."""
    return np.roll(f, -1, axis=1)[1:-1], np.roll(f, 1, axis=1)[1:-1], f[2:], f[:-2]


def divergence(u, v):
    (east, west, _, _), (_, _, north, south) = around(u), around(v)
    return (east - west + north - south) / (2 * STEP)


def relaxed(p, source):
    east, west, north, south = around(p)
    return (east + west + north + south - STEP**2 * source) / 4


def advanced(f, u, v, force):
    east, west, north, south = around(f)
    carried = (u[1:-1] * (east - west) + v[1:-1] * (north - south)) / (2 * STEP)
    spread = VISCOSITY * (east + west + north + south - 4 * f[1:-1]) / STEP**2
    return f[1:-1] + TIME_STEP * (force + spread - carried)


def velocities(u, v, p):
    east, west, north, south = around(p)
    return advanced(u, u, v, PUSH - (east - west) / (2 * STEP)), advanced(v, u, v, (south - north) / (2 * STEP))


@program(lambda r, k: (np.pad(r.random((size(100, k, 2), size(128, k, 2))) / 100, ((1, 1), (0, 0))), 20, 4e-3))
def channel_flow(start, sweeps, tolerance):
    """Push a fluid between two walls until its flow rate settles, with sweeps for the pressure in each step."""
    u, v, p = start.copy(), np.zeros_like(start), np.zeros_like(start)
    change, steps = 1.0, 0
    while change > tolerance:
        source = divergence(u, v) / TIME_STEP
        for _ in range(sweeps):
            p[1:-1] = relaxed(p, source)
            p[0], p[-1] = p[1], p[-2]
        before = u.sum()
        u[1:-1], v[1:-1] = velocities(u, v, p)
        change, steps = abs(1 - before / u.sum()), steps + 1
    return u, steps


@program(lambda r, k: (r.random((size(128, k, 2),) * 2), 1e-4))
def diffuse_until_still(u, tolerance):
    change = 1.0
    while change > tolerance:
        new = u + 0.2 * (np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u)
        u, change = new, np.abs(new - u).max()
    return u


@program(lambda r, k: (r.random(size(10_000, k)), 2000))
def wave_on_a_ring(u, steps):
    old = u
    for _ in range(steps):
        old, u = u, 2 * u - old + 0.5 * (np.roll(u, 1) - 2 * u + np.roll(u, -1))
    return u


@program(lambda r, k: (r.random((size(64, k), 256), np.float32), r.random((256, 256), np.float32) / 100, 200))
def recurrent_layer(state, weights, steps):
    for _ in range(steps):
        state = np.tanh(state @ weights + 0.1)
    return state


@program(lambda r, k: (r.random((size(3000, k, 2),) * 2),))
def discount_the_diagonal(m):
    """A scalar loop that reads a few elements of a large array."""
    total = 0.0
    for i in range(len(m)):
        total = 0.99 * total + m[i, i]
    return total
