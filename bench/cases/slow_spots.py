"""Programs that compile whole and are hard to speed up: time loops, scatters, recurrences and odd products."""

import numpy as np

from bench.cases.registry import Case, registrar, size

PROGRAMS: list[Case] = []
program = registrar(PROGRAMS)


@program(lambda r, k: (np.zeros((121, 121)), r.random((121, 121)), size(1500, k)))
def pressure_on_a_small_grid(p, source, sweeps):
    for _ in range(sweeps):
        old = p.copy()
        p[1:-1, 1:-1] = (old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1]) / 4.01 - source[1:-1, 1:-1]
        p[:, -1] = p[:, -2]
        p[0] = p[1]
        p[:, 0] = p[:, 1]
        p[-1] = 0
    return p


@program(lambda r, k: (r.random((120, 120)), size(1000, k)))
def relax_until_still(u, limit):
    change, steps = 1.0, 0
    while change > 1e-12 and steps < limit:
        old = u.copy()
        u[1:-1, 1:-1] = 0.25 * (old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1])
        u[1:-1, 0] = 0.25 * (old[1:-1, 1] + old[1:-1, -1] + old[2:, 0] + old[:-2, 0])
        change, steps = np.abs(u - old).sum() / u.sum(), steps + 1
    return u, steps


@program(lambda r, k: (r.random(12_000), size(3000, k)))
def smooth_a_line(u, steps):
    v = u.copy()
    for _ in range(steps):
        v[1:-1] = 0.3 * (u[:-2] + u[2:]) + 0.4 * u[1:-1]
        u[1:-1] = 0.3 * (v[:-2] + v[2:]) + 0.4 * v[1:-1]
    return u


@program(lambda r, k: (r.random((size(3000, k, 2),) * 2), 12))
def smooth_a_large_plate(u, steps):
    v = u.copy()
    for _ in range(steps):
        v[1:-1, 1:-1] = 0.25 * (u[1:-1, 2:] + u[1:-1, :-2] + u[2:, 1:-1] + u[:-2, 1:-1])
        u, v = v, u
    return u


@program(lambda r, k: (r.standard_normal((size(1200, k, 3), size(900, k, 3))),))
def scatter_matrix_by_rows(samples):
    n = samples.shape[1]
    out = np.zeros((n, n))
    for i in range(n):
        out[i, i:] = samples[:, i] @ samples[:, i:]
        out[i:, i] = out[i, i:]
    return out


@program(lambda r, k: (r.random((size(100, k), 110, 250)), r.random((250, 250))))
def change_of_basis(field, basis):
    return (field[:, :, None, :] @ basis)[:, :, 0]


@program(lambda r, k: (r.integers(0, 256, size(20_000, k), dtype=np.uint8),))
def checksum_bit_by_bit(data):
    register = 0xFFFF
    for byte in data:
        rest = int(byte)
        for _ in range(8):
            if (register ^ rest) & 1:
                register = (register >> 1) ^ 0xA001
            else:
                register >>= 1
            rest >>= 1
    return register


@program(lambda r, k: tuple(r.random((2, size(4_000_000, k)))))
def radial_profile(radius, brightness):
    return np.histogram(radius, 1000, weights=brightness)[0] / (1 + np.histogram(radius, 1000)[0])


@program(lambda r, k: tuple(r.random((2, size(300_000, k) + 2000))))
def mean_in_each_ring(radius, brightness):
    out = np.zeros(100)
    for i in range(100):
        out[i] = brightness[(radius >= i / 100) & (radius < (i + 1) / 100)].mean()
    return out


@program(lambda r, k: (r.uniform(-1.5, 1.5, size(300_000, k)) + 1j * r.uniform(-1, 1, size(300_000, k)),))
def drop_those_that_escape(z):
    age, alive = np.zeros(len(z), np.int64), np.arange(len(z))
    for step in range(1, 100):
        z = z * z + (-0.8 + 0.156j)
        stays = np.abs(z) <= 2
        age[alive[~stays]] = step
        z, alive = z[stays], alive[stays]
    return age


@program(lambda r, k: (r.standard_normal(2 ** size(19, k, 20)) + 0j,))
def butterflies(state):
    turn = np.array([[0.6, 0.8j], [0.8j, 0.6]])
    width = 1
    while width < len(state):
        state = (turn @ state.reshape(width, 2, -1).transpose(1, 0, 2).reshape(2, -1)).ravel()
        width *= 2
    return state


@program(lambda r, k: (r.random((size(1500, k, 2), size(1000, k, 2))),))
def blur_along_both_axes(image):
    out = image.copy()
    for j in range(1, out.shape[1]):
        out[:, j] = 0.3 * image[:, j] + 0.7 * out[:, j - 1]
    for j in range(out.shape[1] - 2, -1, -1):
        out[:, j] = 0.3 * out[:, j] + 0.7 * out[:, j + 1]
    for i in range(1, len(out)):
        out[i] = 0.3 * out[i] + 0.7 * out[i - 1]
    return out


@program(lambda r, k: (r.random((size(3000, k, 2),) * 2),))
def shift_by_the_diagonal(m):
    total = 0.0
    for i in range(len(m)):
        total += np.sqrt(m[i, i])
    return m - total


@program(lambda r, k: tuple(r.standard_normal(s, np.float32) for s in [(size(2048, k), 1024), (1024, 1024), 1024]))
def wide_layer(x, weights, bias):
    h = x @ weights / 32 + bias
    return h / (1 + np.exp(-h))


@program(lambda r, k: (r.standard_normal((size(16, k), 512, 64), np.float32),))
def long_attention(x):
    scores = x @ x.transpose(0, 2, 1) / 8
    e = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True) @ x
