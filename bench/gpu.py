"""Times the kernels on a GPU beside CuPy, JAX and torch.compile, with data on the device and results validated.

python -m bench.gpu                            everything
python -m bench.gpu softmax --only jitcore     some of it
python -m bench.gpu --routines                 sorts, transforms, draws and linear algebra instead

Each contestant has a process. All compile at once, and then take turns at the GPU.
"""

import argparse
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from bench.cases import kernels, routines
from bench.harness.validation import assert_same_numbers

SCALE = 16
BATCHES, CALLS = 5, 20


class Runner(NamedTuple):
    compile: Callable
    upload: Callable
    download: Callable
    wait: Callable


def with_cupy(compile: Callable) -> Runner:
    import cupy

    def upload(array):
        order = np.argsort(array.strides)[::-1]
        return cupy.asarray(array.transpose(order)).transpose(*np.argsort(order).tolist())

    return Runner(compile, upload, cupy.asnumpy, lambda result: cupy.cuda.runtime.deviceSynchronize())


def _jitcore() -> Runner:
    import jitcore

    return with_cupy(lambda fn: jitcore.jit(fn, strict=True, cache=False))


def _cupy() -> Runner:
    import cupy
    import cupyx.scipy.special

    kernels.np = routines.np = cupy
    routines.special = cupyx.scipy.special
    return with_cupy(lambda fn: fn)


def _jax() -> Runner:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    def heat_steps(u, steps):
        """JAX has no assignment to slices."""

        def step(_, u):
            around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
            return u.at[1:-1, 1:-1].add(0.1 * (around - 4 * u[1:-1, 1:-1]))

        return jax.lax.fori_loop(0, steps, step, u)

    def compile(fn):
        return jax.jit(heat_steps, static_argnums=1) if fn.__name__ == "heat_steps" else jax.jit(fn)

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")  # no TF32, like the other contestants
    kernels.np = jax.numpy
    return Runner(compile, jax.numpy.asarray, np.asarray, jax.block_until_ready)


def _torch() -> Runner:
    import torch

    def download(x):
        return x.cpu().numpy() if isinstance(x, torch.Tensor) else x

    torch._dynamo.config.recompile_limit = 64  # it counts all the kernels as one function, their wrapper
    return Runner(
        lambda fn: torch.compile(torch.compiler.wrap_numpy(fn), dynamic=False),
        lambda array: torch.from_numpy(array).cuda(),
        download,
        lambda result: torch.cuda.synchronize(),
    )


CONTESTANTS = {"jitcore": _jitcore, "CuPy": _cupy, "JAX": _jax, "torch": _torch}


class Problem(NamedTuple):
    fn: Callable
    args: tuple
    expected: object

    @staticmethod
    def solved(fn: Callable, args: tuple) -> "Problem":
        return Problem(fn, args, fn(*(x.copy("K") if isinstance(x, np.ndarray) else x for x in args)))


class Entry:
    """A problem that has been compiled, and whose first result was right."""

    def __init__(self, runner: Runner, problem: Problem) -> None:
        self.runner, self.compiled = runner, runner.compile(problem.fn)
        self.args = [runner.upload(x) if isinstance(x, np.ndarray) else x for x in problem.args]
        runner.wait(self.args)
        start = time.perf_counter()
        runner.wait(result := self.compiled(*self.args))
        self.first = time.perf_counter() - start
        found = tuple(map(runner.download, result)) if isinstance(result, tuple) else runner.download(result)
        if routines.np is np or "default_rng" not in problem.fn.__code__.co_names:  # CuPy has its own numbers
            assert_same_numbers(found, problem.expected)

    def seconds(self) -> float:
        """The best mean of a batch of calls, each batch ending when the device has finished."""
        start = time.perf_counter()
        self.runner.wait(self.compiled(*self.args))
        batches, calls = [], CALLS if time.perf_counter() - start < 0.01 else 1
        for _ in range(BATCHES):
            start = time.perf_counter()
            for _ in range(calls):
                result = self.compiled(*self.args)
            self.runner.wait(result)
            batches.append((time.perf_counter() - start) / calls)
        return min(batches)


def compete(name: str, problems: list[Problem], compiled, turn, answers) -> None:
    runner, entries = CONTESTANTS[name](), {}
    for problem in problems:
        try:
            entries[problem.fn.__name__] = Entry(runner, problem)
        except Exception as error:
            print(f"{name} fails {problem.fn.__name__}: {' '.join(repr(error).split())[:300]}", flush=True)
    compiled.wait()
    with turn:
        answers.put((name, {kernel: (entry.seconds(), entry.first) for kernel, entry in entries.items()}))


def race(names: list[str], problems: list[Problem]) -> dict[str, dict[str, tuple[float, float]]]:
    fork = multiprocessing.get_context("fork")
    shared = fork.Barrier(len(names)), fork.Lock(), (answers := fork.SimpleQueue())
    for name in names:
        fork.Process(target=compete, args=(name, problems, *shared)).start()
    timings = dict(answers.get() for _ in names)
    return {name: timings[name] for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kernels", nargs="*")
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--routines", action="store_true")
    options = parser.parse_args()
    suite, scale = (routines.PROGRAMS, 4) if options.routines else (kernels.KERNELS, SCALE)
    cases = [case for case in suite if case.name in (options.kernels or [case.name])]
    with ThreadPoolExecutor() as pool:
        problems = list(pool.map(lambda case: Problem.solved(case.fn, case.arguments(scale)), cases))
    timings, ratios = race(options.only, problems), []
    print(f"{'ms per call':22}", *(f"{name:>8}" for name in timings), "  best peer / jitcore")
    for case in cases:
        row = {name: found[case.name][0] * 1e3 for name, found in timings.items() if case.name in found}
        peers = [ms for name, ms in row.items() if name != "jitcore"]
        ratio = [min(peers) / row["jitcore"]] if peers and "jitcore" in row else []
        ratios += ratio
        print(f"{case.name:22}", *(f"{row.get(name, np.nan):8.3f}" for name in timings), *(f"{x:8.2f}" for x in ratio))
    firsts = (statistics.median([first for _, first in found.values()] or [np.nan]) for found in timings.values())
    print(f"{'median first call, s':22}", *(f"{seconds:8.2f}" for seconds in firsts))
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
