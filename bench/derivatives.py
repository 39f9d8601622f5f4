"""Times gradients, Jacobians, Hessians and batches of whole models, each beside `jax.jit` of the same source.

python -m bench.derivatives [NAME...]    on the CPU
python -m bench.derivatives --gpu        with 16 times the elements, and all data on the device
python -m bench.derivatives --memory     the peak memory of a process that differentiates a long simulation
"""

import argparse
import os
import resource
import statistics
import time
import types
from collections.abc import Callable
from unittest import mock

import numpy as np

import jitcore
from bench.cases import derivatives
from bench.cases.derivatives import DERIVATIVES

GPU_SCALE = 16
BATCHES, CALLS = 5, 8
STEPS, GRID = 10_000, (512, 512)


def seconds(call: Callable[[], object], wait: Callable[[object], object]) -> float:
    """The best mean of a batch of calls."""

    def batch() -> float:
        start = time.perf_counter()
        for _ in range(CALLS):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / CALLS

    return min(batch() for _ in range(BATCHES))


def race(name: str, on_gpu: bool) -> tuple[float, float]:
    """Our time and JAX's, once the results agree."""
    os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_PLATFORMS": "cuda" if on_gpu else "cpu"}
    import jax

    jax.config.update("jax_enable_x64", True)
    case = DERIVATIVES[name]
    args = case.arguments(GPU_SCALE if on_gpu else 1)
    own_args, their_args = (
        jax.tree.map(f, args) for f in (jitcore.to_device if on_gpu else np.asarray, jax.numpy.array)
    )
    own = jitcore.jit(case.transform(jitcore), strict=True)
    # No Jacobian here is wide, and for the others JAX's own choice, reverse mode, is the slower.
    theirs = jax.jit(case.transform(types.SimpleNamespace(**vars(jax) | {"jacobian": jax.jacfwd})))
    with mock.patch.object(derivatives, "np", jax.numpy):
        expected = jax.tree.leaves(theirs(*their_args))
    for found, exact in zip(jax.tree.leaves(own(*own_args)), expected, strict=True):
        np.testing.assert_allclose(np.asarray(found), exact, rtol=1e-6, atol=1e-8 * np.abs(exact).max())
    return seconds(lambda: own(*own_args), wait_for_gpu if on_gpu else id), seconds(
        lambda: theirs(*their_args), jax.block_until_ready
    )


def wait_for_gpu(result: object) -> None:
    import cupy

    cupy.cuda.runtime.deviceSynchronize()


def measure_memory() -> None:
    start = time.perf_counter()
    jitcore.grad(derivatives.nonlinear_steps)(derivatives.normal(*GRID), STEPS)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print(f"{STEPS} steps on {GRID}: {peak:.0f} MiB, {time.perf_counter() - start:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(DERIVATIVES))
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--memory", action="store_true")
    options, ratios = parser.parse_args(), []
    if options.memory:
        return measure_memory()
    print(f"{'ms per call':18}{'jitcore':>9}{'JAX':>9}{'speed-up':>10}")
    for name in options.names:
        own, theirs = race(name, options.gpu)
        ratios.append(theirs / own)
        print(f"{name:18}{own * 1e3:9.3g}{theirs * 1e3:9.3g}{theirs / own:10.2f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
