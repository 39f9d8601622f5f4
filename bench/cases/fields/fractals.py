"""Escape-time fractals, with masks and with scalar loops."""

import numpy as np

from bench.cases.registry import registrar, size

PROGRAMS = []
program = registrar(PROGRAMS)


@program(lambda rng, scale: (-2.0, 0.6, -1.2, 1.2, size(400, scale, 2), size(300, scale, 2), 60))
def mandelbrot_masked(xmin, xmax, ymin, ymax, width, height, max_iter):
    """Count the iterations before escape, updating only the points that are still inside."""
    c = np.linspace(xmin, xmax, width) + 1j * np.linspace(ymin, ymax, height)[:, None]
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=np.int32)
    active = np.ones(c.shape, dtype=bool)
    for _ in range(max_iter):
        z[active] = z[active] ** 2 + c[active]
        active &= z.real**2 + z.imag**2 <= 4
        counts[active] += 1
        if not active.any():
            break
    return counts


def escape_time(x, y, cx, cy, limit):
    for n in range(limit):
        if x * x + y * y > 4.0:
            return n
        x, y = x * x - y * y + cx, 2 * x * y + cy
    return limit


@program(lambda rng, scale: (np.zeros((size(160, scale, 2), size(240, scale, 2)), np.uint8), -0.8, 0.156, 200))
def julia_scalar(image, cx, cy, limit):
    """Draw a Julia set into an image, pixel by pixel."""
    height, width = image.shape
    for row in range(height):
        y = -1.0 + 2.0 * row / height
        for col in range(width):
            image[row, col] = escape_time(-1.5 + 3.0 * col / width, y, cx, cy, limit)
    return image
