"""The ways in which people write a time loop over a grid, at sizes from one core's cache to beyond all caches."""

import numpy as np

from bench.cases.registry import Case, registrar, size

PROGRAMS: list[Case] = []
program = registrar(PROGRAMS)


def line(n, steps):
    return lambda rng, scale: (rng.random(size(n, scale)), steps)


def square(n, steps):
    return lambda rng, scale: (rng.random((size(n, scale, 2),) * 2), steps)


def neighbours(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]


def periodic_laplacian(u):
    return sum(np.roll(u, shift, axis) for axis in range(u.ndim) for shift in (1, -1)) - 2 * u.ndim * u


@program(line(30_000, 100))
def runge_kutta_on_a_ring(u, steps):
    for _ in range(steps):
        k1 = periodic_laplacian(u)
        k2 = periodic_laplacian(u + 0.05 * k1)
        k3 = periodic_laplacian(u + 0.05 * k2)
        k4 = periodic_laplacian(u + 0.1 * k3)
        u = u + (k1 + 2 * k2 + 2 * k3 + k4) / 60
    return u


@program(line(40_000, 500))
def cool_until_the_end(u, steps):
    time = 0.0
    while time < 0.5 * steps:
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
        time += 0.5
    return time


@program(line(50_000, 300))
def plucked_string_with_frames(u, steps):
    old, new, frames = u.copy(), np.zeros_like(u), np.zeros((steps // 50 + 1, len(u)))
    for step in range(steps):
        new[1:-1] = 2 * u[1:-1] - old[1:-1] + 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
        new[0] = new[1]
        old[:] = u
        u[:] = new
        if step % 50 == 0:
            frames[step // 50] = u
    return frames


@program(line(20_000, 100))
def shock_tube(noise, steps):
    state = np.stack([1 + noise, 0 * noise, 2.5 + noise])
    for _ in range(steps):
        density, momentum, energy = state
        pressure = 0.4 * (energy - 0.5 * momentum**2 / density)
        flux = np.array([momentum, momentum**2 / density + pressure, (energy + pressure) * momentum / density])
        state[:, 1:-1] = 0.5 * (state[:, 2:] + state[:, :-2]) - 0.1 * (flux[:, 2:] - flux[:, :-2])
        state[:, 0], state[:, -1] = state[:, 1], state[:, -2]
    return state


@program(square(1000, 12))
def reaction_and_diffusion(u, steps):
    v = 0.5 * (1 - u)
    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * periodic_laplacian(u) - reaction + 0.035 * (1 - u)
        v += 0.08 * periodic_laplacian(v) + reaction - 0.095 * v
    return u, v


@program(square(200, 200))
def convect_two_fields(u, steps):
    v, inner = u.T.copy(), np.s_[1:-1, 1:-1]
    for _ in range(steps):
        un, vn = u.copy(), v.copy()
        for new, old in ((u, un), (v, vn)):
            slopes = old[inner] - old[1:-1, :-2], old[inner] - old[:-2, 1:-1]
            new[inner] = old[inner] - 0.1 * (un[inner] * slopes[0] + vn[inner] * slopes[1])
            new[0, :] = new[-1, :] = new[:, 0] = new[:, -1] = 1
    return u, v


@program(square(1200, 12))
def blur_with_padding(u, steps):
    for _ in range(steps):
        u = 0.25 * neighbours(np.pad(u, 1, mode="edge"))
    return u


@program(square(1500, 12))
def relax_alternate_rows(u, steps):
    for _ in range(steps):
        u[1:-1:2, 1:-1] = 0.5 * (u[:-2:2, 1:-1] + u[2::2, 1:-1])
        u[2:-1:2, 1:-1] = 0.5 * (u[1:-2:2, 1:-1] + u[3::2, 1:-1])
    return u


@program(square(300, 200))
def jacobi_with_a_tolerance(u, steps):
    for step in range(steps):
        old = u.copy()
        u[1:-1, 1:-1] = 0.25 * neighbours(old)
        u[0], u[:, 0] = u[1], u[:, 1]
        if np.abs(u - old).max() < 1e-9:
            return step
    return steps
