"""Give SciPy's solvers exact Jacobians: a fit by `least_squares`, and Robertson's stiff reactions by `solve_ivp`."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import jitcore


def residuals(p, t, observed):
    amplitude, decay, frequency, phase = p
    return amplitude * np.exp(-decay * t) * np.cos(frequency * t + phase) - observed


def rates(t, y):
    slow, medium, fast = 0.04 * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return np.array([medium - slow, slow - medium - fast, fast])


if __name__ == "__main__":
    t, truth = np.linspace(0, 5, 2000), [2.0, 0.5, 3.0, 0.4]
    observed = residuals(truth, t, np.random.default_rng(0).normal(0, 0.01, len(t)))
    fit = least_squares(residuals, [1.0, 1.0, 2.5, 0.0], jitcore.jacobian(residuals), args=(t, observed))
    print("parameters", fit.x.round(3))
    np.testing.assert_allclose(fit.x, truth, atol=0.01)

    run = solve_ivp(rates, (0, 40), [1.0, 0, 0], "BDF", jac=jitcore.jacobian(rates, argnums=1), rtol=1e-6, atol=1e-10)
    print(f"concentrations {run.y[:, -1]}, after {len(run.t)} steps")
    np.testing.assert_allclose(run.y[:, -1], [0.7158, 9.186e-6, 0.2842], rtol=1e-3)
