"""Recover the initial state of Burgers' equation from a later one, by differentiating a spectral solver."""

import numpy as np
from scipy.optimize import minimize

import jitcore


def evolve(u, steps, viscosity=0.02, dt=0.005):
    k = np.arange(len(u) // 2 + 1)
    spectrum, damping = np.fft.rfft(u), np.exp(-viscosity * dt * k**2)
    for _ in range(steps):
        flux = np.fft.rfft(np.fft.irfft(spectrum) ** 2 / 2)
        spectrum = damping * (spectrum - dt * 1j * k * flux)
    return np.fft.irfft(spectrum)


def misfit(initial, observed):
    return np.sum((evolve(initial, 60) - observed) ** 2)


if __name__ == "__main__":
    x = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    truth = np.sin(x) + 0.3 * np.cos(2 * x)
    fit = minimize(jitcore.value_and_grad(misfit), 0 * x, args=(evolve(truth, 60),), jac=True, method="L-BFGS-B")
    print(f"the largest error is {np.abs(fit.x - truth).max():.1e}, after {fit.nfev} evaluations")
    np.testing.assert_allclose(fit.x, truth, atol=0.01)
