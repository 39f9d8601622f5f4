"""Speed-up over NumPy of single routines, at many sizes and on awkward inputs.

python -m bench.routine_sweep                          everything, which takes long
python -m bench.routine_sweep sort fft --sizes 10007   some of it

Each figure is that of the worst kind of input, which a letter names. It fails if any is below 0.9.
`fft2` races SciPy's, on as many workers as jitcore has threads.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable

import numpy as np
import scipy.fft
import scipy.signal
import scipy.special

import jitcore

SIZES = (1, 13, 1000, 10_007, 2**17, 1_000_003, 10_000_000)
LEAST, SECONDS, ROW = 0.9, 0.01, 50
SECTIONS = scipy.signal.butter(8, 0.1, output="sos")

INPUTS = {
    "random": lambda x: x,
    "sorted": np.sort,
    "constant": np.ones_like,
    "tied": lambda x: np.floor(x * 8),
    "later ties": lambda x: np.where(np.arange(len(x)) < ROW, x, np.floor(x * 8)),
}


def rows(x):
    return x[: len(x) // ROW * ROW].reshape(-1, ROW) if len(x) >= ROW else x[None]


def plane(x):
    side = scipy.fft.prev_fast_len(math.isqrt(len(x)), real=True)
    return x[: side * side].reshape(side, side) + 1j


def matrices(x):
    return np.resize(x, (max(len(x) // 16, 1), 4, 4)) + 4 * np.eye(4)


# Each has a function, and what makes its argument of a vector.
BY_ORDER = {
    "sort": (lambda x: np.sort(x), np.asarray),
    "argsort": (lambda x: np.argsort(x), np.asarray),
    "stable": (lambda x: np.argsort(x, stable=True), np.asarray),
    "partition": (lambda x: np.partition(x, len(x) // 2), np.asarray),
    "lexsort": (lambda x: np.lexsort((x[::-1], x)), np.asarray),
    "median": (lambda x: np.median(x), np.asarray),
    "quantile": (lambda x: np.nanquantile(x, [0.1, 0.9]), np.asarray),
    "unique": (lambda x: np.unique(x), np.asarray),
    "inverse": (lambda x: np.unique(x, return_inverse=True), lambda x: (x * 1e6).astype(int)),
    "isin": (lambda x: np.isin(x, x[:100]), lambda x: (x * 1e6).astype(int)),
    "row_sort": (lambda x: np.sort(x), rows),
    "row_argsort": (lambda x: np.argsort(x), rows),
    "row_stable": (lambda x: np.argsort(x, stable=True), rows),
    "row_median": (lambda x: np.median(x, axis=1), rows),
}
BY_SIZE = {  # the numbers do not matter to these
    "fft": (lambda x: np.fft.fft(x), lambda x: x + 1j),
    "rfft": (lambda x: np.fft.rfft(x), np.asarray),
    "row_fft": (lambda x: np.fft.rfft(x), rows),
    "fft2": (lambda x: np.fft.fft2(x), plane),
    "randn": (lambda x: np.random.randn(len(x)), np.asarray),
    "inv": (lambda x: np.linalg.inv(x), matrices),
    "svd": (lambda x: np.linalg.svd(x), lambda x: matrices(x[: len(x) // 10 + 1])),
    "cov": (lambda x: np.cov(x), lambda x: np.resize(x, (4, len(x) // 4 + 2))),
    "gammaln": (lambda x: scipy.special.gammaln(x), lambda x: x * 20),
    "sosfilt": (lambda x: scipy.signal.sosfilt(SECTIONS, x), rows),
    "normal": (lambda x: np.random.default_rng(0).standard_normal(len(x)), np.asarray),
    "integers": (lambda x: np.random.default_rng(0).integers(0, 1000, len(x)), np.asarray),
}
PEERS = {"fft2": lambda x: scipy.fft.fft2(x, workers=jitcore.get_num_threads())}


def speed_up(fn: Callable, compiled: Callable, x: np.ndarray) -> float:
    """The two take turns, so that a busy moment slows both."""
    best, rounds, deadline = {fn: np.inf, compiled: np.inf}, 0, time.perf_counter() + SECONDS
    while rounds < 2 or time.perf_counter() < deadline:
        for contestant, seconds in best.items():
            start = time.perf_counter()
            contestant(x)
            best[contestant] = min(seconds, time.perf_counter() - start)
        rounds += 1
    return best[fn] / best[compiled]


def worst(name: str, n: int) -> tuple[float, str]:
    (fn, shaped), x = (BY_ORDER | BY_SIZE)[name], np.random.default_rng(0).random(n)
    compiled = jitcore.jit(fn, strict=True)
    compiled(shaped(x))
    kinds = INPUTS if name in BY_ORDER else ["random"]
    return min((speed_up(PEERS.get(name, fn), compiled, shaped(INPUTS[kind](x))), kind) for kind in kinds)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=[*BY_ORDER, *BY_SIZE])
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    options, least = parser.parse_args(), np.inf
    print(" " * 12, *(f"{n:>9}" for n in options.sizes))
    for name in options.names:
        row = [worst(name, n) for n in options.sizes]
        least = min(least, min(row)[0])
        print(f"{name:12}", *(f"{ratio:7.2f} {kind[0]}" for ratio, kind in row), flush=True)
    return least < LEAST


if __name__ == "__main__":
    sys.exit(main())
