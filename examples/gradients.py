"""Fit a damped oscillator with SciPy's `minimize`. The loss is plain NumPy, loop and all."""

import numpy as np
from scipy.optimize import minimize

import jitcore


def simulate(stiffness, damping, steps, dt=0.02):
    path = np.empty(steps)
    position, velocity = 1.0, 0.0
    for t in range(steps):
        velocity -= dt * (stiffness * position + damping * velocity)
        position += dt * velocity
        path[t] = position
    return path


def loss(parameters, observed):
    path = simulate(parameters[0], parameters[1], len(observed))
    return np.mean((path - observed) ** 2)


if __name__ == "__main__":
    observed = simulate(4.0, 0.3, 500) + np.random.default_rng(0).normal(0, 0.01, 500)
    fit = minimize(jitcore.value_and_grad(loss), [3.0, 0.5], args=(observed,), jac=True, method="L-BFGS-B")
    print(f"stiffness {fit.x[0]:.3f} and damping {fit.x[1]:.3f}, after {fit.nfev} evaluations")
    np.testing.assert_allclose(fit.x, [4.0, 0.3], atol=0.01)
