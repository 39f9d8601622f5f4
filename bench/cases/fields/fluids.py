"""Stencils from heat flow, weather, fluid and electromagnetic codes."""

from dataclasses import dataclass

import numpy as np

from bench.cases.registry import registrar, size

PROGRAMS = []
program = registrar(PROGRAMS)


@program(lambda rng, scale: (rng.random((size(80, scale, 3),) * 3), 0.1, 20))
def heat_3d(T, fourier, steps):
    """Diffuse heat through a cube whose faces are held fixed."""
    inner = (slice(1, -1),) * 3
    T_new = T.copy()
    for _ in range(steps):
        T_new[inner] = T[inner] + fourier * (
            (T[2:, 1:-1, 1:-1] - 2 * T[inner] + T[:-2, 1:-1, 1:-1])
            + (T[1:-1, 2:, 1:-1] - 2 * T[inner] + T[1:-1, :-2, 1:-1])
            + (T[1:-1, 1:-1, 2:] - 2 * T[inner] + T[1:-1, 1:-1, :-2])
        )
        T, T_new = T_new, T
    return T


def diffusion_args(rng, scale):
    n = size(192, scale, 2)
    return rng.random((n + 4, n + 4, 60)), np.empty((n, n, 60)), rng.uniform(0.01, 0.03, (n, n, 60))


def laplacian(f):
    return 4 * f[1:-1, 1:-1] - f[2:, 1:-1] - f[:-2, 1:-1] - f[1:-1, 2:] - f[1:-1, :-2]


@program(diffusion_args)
def horizontal_diffusion(field, out, coeff):
    """Apply flux-limited fourth-order diffusion to every model level."""

    def limited(flux, slope):
        return np.where(flux * slope > 0, 0, flux)

    lap = laplacian(field)
    fx = limited(lap[1:, 1:-1] - lap[:-1, 1:-1], field[2:-1, 2:-2] - field[1:-2, 2:-2])
    fy = limited(lap[1:-1, 1:] - lap[1:-1, :-1], field[2:-2, 2:-1] - field[2:-2, 1:-2])
    out[...] = field[2:-2, 2:-2] - coeff * (np.diff(fx, axis=0) + np.diff(fy, axis=1))


def advection_args(rng, scale):
    n = size(128, scale, 2)
    return rng.random((n, n, 60)), rng.uniform(-1, 1, (n + 1, n, 60)), 20.0, np.linspace(50, 400, 60)


@program(advection_args)
def vertical_advection(q, w, dt, dz):
    """Advect a tracer implicitly along each column with the Thomas algorithm, and return the tendency."""
    nz = q.shape[2]
    upper, rhs = np.empty_like(q), np.empty_like(q)
    for k in range(nz):
        courant = 0.25 * dt / dz[k] * (w[1:, :, k] + w[:-1, :, k])
        if k == 0:
            upper[:, :, k] = courant / (1 - courant)
            rhs[:, :, k] = q[:, :, k] / (1 - courant)
        else:
            pivot = 1 / (1 + courant * upper[:, :, k - 1])
            upper[:, :, k] = courant * pivot if k < nz - 1 else 0.0
            rhs[:, :, k] = (q[:, :, k] + courant * rhs[:, :, k - 1]) * pivot
    for k in reversed(range(nz - 1)):
        rhs[:, :, k] -= upper[:, :, k] * rhs[:, :, k + 1]
    return (rhs - q) / dt


def cavity_args(rng, scale):
    n = size(100, scale, 2)
    config = {"h": 2 / (n - 1), "dt": 2e-4, "nu": rng.uniform(0.08, 0.1), "rho": 1.0, "sweeps": 40}
    return np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n)), 30, config


def ddx(f, h):
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)


def ddy(f, h):
    return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def relax_pressure(p, source, h, sweeps):
    for _ in range(sweeps):
        pn = p.copy()
        p[1:-1, 1:-1] = 0.25 * (pn[1:-1, 2:] + pn[1:-1, :-2] + pn[2:, 1:-1] + pn[:-2, 1:-1] - h**2 * source)
        p[:, -1] = p[:, -2]
        p[:, 0] = p[:, 1]
        p[0, :] = p[1, :]
        p[-1, :] = 0


@program(cavity_args)
def cavity_flow(u, v, p, steps, config):
    """Advance lid-driven incompressible flow in a square, in place."""
    h, dt, nu, rho = (config[key] for key in ("h", "dt", "nu", "rho"))
    for _ in range(steps):
        ux, uy, vx, vy = ddx(u, h), ddy(u, h), ddx(v, h), ddy(v, h)
        relax_pressure(p, rho * ((ux + vy) / dt - ux**2 - 2 * uy * vx - vy**2), h, config["sweeps"])
        uc, vc = u[1:-1, 1:-1].copy(), v[1:-1, 1:-1].copy()
        u[1:-1, 1:-1] -= dt * (uc * ux + vc * uy + ddx(p, h) / rho + nu * laplacian(u) / h**2)
        v[1:-1, 1:-1] -= dt * (uc * vx + vc * vy + ddy(p, h) / rho + nu * laplacian(v) / h**2)
        u[0, :] = u[:, 0] = u[:, -1] = 0
        u[-1, :] = 1


@dataclass
class Basin:
    h: np.ndarray
    u: np.ndarray
    v: np.ndarray
    dx: float = 1e4
    g: float = 9.81
    coriolis: float = 1e-4
    time: float = 0.0

    @property
    def wave_speed(self):
        return np.sqrt(self.g * self.h.max())

    def step(self, dt):
        self.u += dt * (self.coriolis * self.v - self.g * (np.roll(self.h, -1, axis=1) - self.h) / self.dx)
        self.v -= dt * (self.coriolis * self.u + self.g * (np.roll(self.h, -1, axis=0) - self.h) / self.dx)
        east, north = self.h * self.u, self.h * self.v
        self.h = self.h - dt * (east - np.roll(east, 1, axis=1) + north - np.roll(north, 1, axis=0)) / self.dx
        self.time += dt


def basin_args(rng, scale):
    n = size(250, scale, 2)
    return Basin(100 + 0.1 * rng.random((n, n)), np.zeros((n, n)), np.zeros((n, n))), 8000.0


@program(basin_args)
def shallow_water(basin, end_time, cfl=0.3):
    """Integrate the rotating shallow-water equations with a time step set by the CFL limit."""
    steps = 0
    while basin.time < end_time:
        basin.step(cfl * basin.dx / basin.wave_speed)
        steps += 1
    return steps, 0.5 * np.mean(basin.h * (basin.u**2 + basin.v**2))


def fdtd_args(rng, scale):
    n = size(300, scale, 2)
    return rng.uniform(1, 4, (n, n + 7)), 100


@program(fdtd_args)
def fdtd_2d(permittivity, steps, courant=0.5):
    """Propagate a TM pulse on a Yee grid and record it at a probe."""
    nx, ny = permittivity.shape
    Ez, Hx, Hy = np.zeros((nx, ny)), np.zeros((nx, ny - 1)), np.zeros((nx - 1, ny))
    gain = courant / permittivity[1:-1, 1:-1]
    probe = np.zeros(steps)
    for t in range(steps):
        Hx -= courant * (Ez[:, 1:] - Ez[:, :-1])
        Hy += courant * (Ez[1:, :] - Ez[:-1, :])
        Ez[1:-1, 1:-1] += gain * ((Hy[1:, 1:-1] - Hy[:-1, 1:-1]) - (Hx[1:-1, 1:] - Hx[1:-1, :-1]))
        Ez[nx // 2, ny // 2] += np.exp(-(((t - 30) / 10) ** 2))
        probe[t] = Ez[nx // 2 + 1, ny // 2 - 2]
    return Ez, probe
