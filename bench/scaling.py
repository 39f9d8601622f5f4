"""How the cases fare at other sizes and on more threads.

python -m bench.scaling sizes       speed-up over NumPy from 1/100 to 10 times the usual size
python -m bench.scaling threads     speed-up over one thread. It fails if threads make any case slower.

Both take names, such as `softmax` or `slow_spots/butterflies`, or a whole suite, such as `slow_spots/`.
"""

import argparse
import copy
import itertools
import multiprocessing
import sys
import time
from collections.abc import Callable, Sequence

import jitcore
from bench.cases.registry import Case
from bench.harness.suites import CASES

SCALES = {
    "sizes": (0.01, 0.1037, 1.0037, 10),  # the middle two give lengths that no vector width divides
    "threads": (0.1, 1),
}
SECONDS, LEAST_CALLS = 0.03, 4  # for each figure
TOLERANCE = 1.1  # how many times slower than one thread more of them may be
ATTEMPTS = 3  # at a figure beyond that, since a busy machine gives some by chance


def fastest(fn: Callable, args: tuple) -> float:
    """Each call gets a copy of the arguments, so they start in the cache of the calling thread alone."""
    times, deadline = [], time.perf_counter() + SECONDS
    while len(times) < LEAST_CALLS or time.perf_counter() < deadline:
        fresh = copy.deepcopy(args)
        start = time.perf_counter()
        fn(*fresh)
        times.append(time.perf_counter() - start)
    return min(times)


def compiled(case: Case) -> Callable:
    return jitcore.jit(case.fn, strict=True)


def fill_cache(key: str, scale: float) -> None:
    jitcore.set_num_threads(1)
    compiled(CASES[key])(*CASES[key].arguments(scale))


def by_size(keys: Sequence[str], scales: Sequence[float]) -> None:
    print(" " * 26, *(f"{f'x{scale:g}':>8}" for scale in scales))
    for case in map(CASES.__getitem__, keys):
        ratios = (fastest(case.fn, args) / fastest(compiled(case), args) for args in map(case.arguments, scales))
        print(f"{case.name:26}", *(f"{ratio:8.2f}" for ratio in ratios), flush=True)


def seconds_on(counts: Sequence[int], fn: Callable, args: tuple) -> dict[int, float]:
    seconds = dict.fromkeys(counts, float("inf"))
    for _ in range(ATTEMPTS):
        for count in counts:
            jitcore.set_num_threads(count)
            seconds[count] = min(seconds[count], fastest(fn, args))
        if max(seconds.values()) <= TOLERANCE * seconds[1]:
            break
    return seconds


def by_threads(keys: Sequence[str], scales: Sequence[float]) -> None:
    most, losses = jitcore.get_num_threads(), []
    counts = sorted({min(count, most) for count in (1, 2, 4, most)})
    print(" " * 26, *(f"{heading:>8}" for heading in ("scale", "ms on 1", *(f"on {n}" for n in counts[1:]))))
    for key, scale in itertools.product(keys, scales):
        case = CASES[key]
        alone, *shared = seconds_on(counts, compiled(case), case.arguments(scale)).values()
        print(f"{case.name:26} {scale:8g} {alone * 1e3:8.3f}", *(f"{alone / x:8.2f}" for x in shared), flush=True)
        if any(x > TOLERANCE * alone for x in shared):
            losses.append(f"{key} at scale {scale:g}")
    if losses:
        sys.exit(f"more than {TOLERANCE} times slower than on one thread: {', '.join(losses)}")


def main() -> None:
    measures = {"sizes": by_size, "threads": by_threads}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("names", nargs="*", default=["kernels/"])
    parser.add_argument("--scales", nargs="+", type=float)
    options = parser.parse_args()
    keys = [key for key, case in CASES.items() if {key, case.name, key.removesuffix(case.name)} & {*options.names}]
    scales = options.scales or SCALES[options.measure]
    with multiprocessing.get_context("spawn").Pool(jitcore.get_num_threads()) as pool:
        pool.starmap(fill_cache, itertools.product(keys, scales), chunksize=1)
    measures[options.measure](keys, scales)


if __name__ == "__main__":
    main()
