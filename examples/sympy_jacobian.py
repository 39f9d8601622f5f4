"""The Jacobian of spherical coordinates, from SymPy, at many points."""

import numpy as np
import sympy as sp

import jitcore

r, theta, phi = coordinates = sp.symbols("r theta phi")
position = r * sp.Matrix([sp.sin(theta) * sp.cos(phi), sp.sin(theta) * sp.sin(phi), sp.cos(theta)])
jacobian = jitcore.lambdify(coordinates, position.jacobian(coordinates))

if __name__ == "__main__":
    points = np.random.default_rng(0).random((3, 10_000))
    matrices = jacobian(*points)  # of shape (3, 3, 10000), although one entry is the constant 0
    np.testing.assert_allclose(np.linalg.det(matrices.T), points[0] ** 2 * np.sin(points[1]))
    print(matrices[..., 0])
