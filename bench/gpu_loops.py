"""Times loops of small steps on a GPU, beside CuPy, and beside JAX on the same loops written with its own control flow.

python -m bench.gpu_loops
"""

import numpy as np

from bench import gpu
from bench.cases import gpu_loops


def _cupy() -> gpu.Runner:
    import cupy

    gpu_loops.np = cupy
    return gpu.with_cupy(lambda fn: fn)


def _jax() -> gpu.Runner:
    runner = gpu.CONTESTANTS["JAX"]()
    import jax
    from jax import lax
    from jax import numpy as jnp

    def channel_flow(start, sweeps, tolerance):
        def step(state):
            u, v, p, _, steps = state
            source = gpu_loops.divergence(u, v) / gpu_loops.TIME_STEP
            p = lax.fori_loop(0, sweeps, lambda _, p: jnp.pad(gpu_loops.relaxed(p, source), WALLS, "edge"), p)
            new_u, new_v = (jnp.pad(f, WALLS) for f in gpu_loops.velocities(u, v, p))
            return new_u, new_v, p, abs(1 - u.sum() / new_u.sum()), steps + 1

        zeros = jnp.zeros_like(start)
        u, *_, steps = lax.while_loop(lambda state: state[3] > tolerance, step, (start, zeros, zeros, 1.0, 0))
        return u, steps

    def diffuse_until_still(u, tolerance):
        def step(state):
            u, _ = state
            new = u + 0.2 * (jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) + jnp.roll(u, 1, 1) + jnp.roll(u, -1, 1) - 4 * u)
            return new, jnp.abs(new - u).max()

        return lax.while_loop(lambda state: state[1] > tolerance, step, (u, 1.0))[0]

    def wave_on_a_ring(u, steps):
        def step(_, state):
            old, u = state
            return u, 2 * u - old + 0.5 * (jnp.roll(u, 1) - 2 * u + jnp.roll(u, -1))

        return lax.fori_loop(0, steps, step, (u, u))[1]

    def recurrent_layer(state, weights, steps):
        return lax.fori_loop(0, steps, lambda _, state: jnp.tanh(state @ weights + 0.1), state)

    def discount_the_diagonal(m):
        return lax.fori_loop(0, len(m), lambda i, total: 0.99 * total + m[i, i], 0.0)

    counted = [jax.jit(fn, static_argnums=1) for fn in (channel_flow, wave_on_a_ring)]
    counted.append(jax.jit(recurrent_layer, static_argnums=2))
    versions = {fn.__name__: fn for fn in (*counted, jax.jit(diffuse_until_still), jax.jit(discount_the_diagonal))}
    gpu_loops.np = jnp
    return runner._replace(compile=lambda fn: versions[fn.__name__])


WALLS = ((1, 1), (0, 0))

if __name__ == "__main__":
    gpu.CONTESTANTS |= {"CuPy": _cupy, "JAX, rewritten": _jax}
    problems = [gpu.Problem.solved(case.fn, case.arguments()) for case in gpu_loops.PROGRAMS]
    timings = gpu.race(["jitcore", "CuPy", "JAX, rewritten"], problems)
    print(f"{'ms per call':22}", *(f"{name:>14}" for name in timings))
    for case in gpu_loops.PROGRAMS:
        print(f"{case.name:22}", *(f"{row.get(case.name, [np.nan])[0] * 1e3:14.3f}" for row in timings.values()))
