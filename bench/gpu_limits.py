"""How close memory-bound kernels come to the GPU's copy rate, and what a small call costs. It needs CuPy.

python -m bench.gpu_limits

A kernel's floor is its inputs and outputs over the rate of a device-to-device copy, measured in the same run.
"""

import functools
import importlib.util
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import jitcore
from bench.cases import kernels
from bench.gpu import CONTESTANTS, SCALE, Entry, Problem, with_cupy

ROWS, COLUMNS = 65521, 1021
SMALL_CALLS = 2000
ODD_SHAPES = {
    "bias_gelu": [(ROWS, COLUMNS), (COLUMNS,)],
    "lstm_cell": [(ROWS // 2, 4 * 509), (ROWS // 2, 509)],
    "softmax": [(ROWS, COLUMNS)],
    "residual_layer_norm": [(ROWS, COLUMNS)] * 2 + [(COLUMNS,)] * 2,
    "cosine_similarity": [(ROWS * COLUMNS,)] * 2,
    "concat_channels_last": [(251, 127, 29, 27)] * 2,
    "transpose_add": [(COLUMNS, ROWS), (ROWS, COLUMNS)],
}


def problem(name: str, odd: bool) -> Problem:
    (case,) = (case for case in kernels.KERNELS if case.name == name)
    if not odd:
        return Problem.solved(case.fn, case.arguments(SCALE))
    rng = np.random.default_rng(0)
    arrays = [kernels.normal(rng, *shape) for shape in ODD_SHAPES[name]]
    return Problem.solved(case.fn, tuple(kernels.channels_last(x) if x.ndim == 4 else x for x in arrays))


def bytes_moved(problem: Problem) -> int:
    results = problem.expected if isinstance(problem.expected, tuple) else [problem.expected]
    return sum(x.nbytes for x in (*problem.args, *results))


def copy_on_device(x):
    """By the driver. CuPy's own `copy` is a kernel that reaches little more than half its rate."""
    result = type(x)(x.shape, x.dtype)
    result.data.copy_from_device_async(x.data, x.nbytes)
    return result


def small_call(upload, wait) -> float:
    """Seconds for each of many calls in a row, the wait for the last included."""
    compiled, x, batches = jitcore.jit(lambda a: a * 2 + 1, strict=True), upload(np.ones(16, np.float32)), []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(SMALL_CALLS):
            compiled(x)
        wait(x)
        batches.append((time.perf_counter() - start) / SMALL_CALLS)
    return min(batches)


def main() -> None:
    with ThreadPoolExecutor() as pool:
        problems = [pool.map(functools.partial(problem, odd=odd), ODD_SHAPES) for odd in (False, True)]
    runner, copy = CONTESTANTS["jitcore"](), Problem.solved(lambda x: x.copy(), (np.ones(1 << 26, np.float32),))
    rate = bytes_moved(copy) / Entry(with_cupy(lambda fn: copy_on_device), copy).seconds()
    print(f"copy rate {rate / 1e12:.2f} TB/s\n{'':22} {'ms':>7} {'/ floor':>7} {'odd, ms':>7} {'/ floor':>7}")
    for name, *pair in zip(ODD_SHAPES, *problems, strict=True):
        timings = [(Entry(runner, x).seconds(), bytes_moved(x) / rate) for x in pair]
        print(f"{name:22}", *(f"{seconds * 1e3:7.3f} {seconds / floor:7.2f}" for seconds, floor in timings))
    uploads = {"to_device": jitcore.to_device, "CuPy": runner.upload}
    uploads |= {name: CONTESTANTS[name]().upload for name in ("torch", "JAX") if importlib.util.find_spec(name.lower())}
    for name, upload in uploads.items():
        print(f"a small call on {name} arrays: {small_call(upload, runner.wait) * 1e6:.1f} µs")


if __name__ == "__main__":
    main()
