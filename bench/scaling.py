"""How the kernels fare at other sizes and on more threads.

python -m bench.scaling sizes       speed-up over NumPy from 1/100 to 10 times the usual size
python -m bench.scaling threads     speed-up over one thread

Both take names, such as `softmax` or `slow_spots/butterflies`, or a whole suite, such as `slow_spots/`.
"""

import argparse
import time
from collections.abc import Callable

import jitcore
from bench.cases.registry import Case
from bench.harness.suites import CASES

SCALES = (0.01, 0.1037, 1.0037, 10)  # the middle two give lengths that no vector width divides
THREAD_SCALE = 4
SECONDS, LEAST_CALLS = 0.15, 3  # for each figure


def fastest(fn: Callable, args: tuple) -> float:
    """On arguments that earlier calls have written to. That changes the time only of a loop that converges."""
    fn(*args)
    times = []
    while len(times) < LEAST_CALLS or sum(times) < SECONDS:
        start = time.perf_counter()
        fn(*args)
        times.append(time.perf_counter() - start)
    return min(times)


def by_size(case: Case) -> dict[str, float]:
    ratios = {}
    for scale in SCALES:
        args = case.arguments(scale)
        ratios[f"x{scale:g}"] = fastest(case.fn, args) / fastest(jitcore.jit(case.fn, strict=True), args)
    return ratios


def by_threads(case: Case) -> dict[str, float]:
    compiled, args, most = jitcore.jit(case.fn, strict=True), case.arguments(THREAD_SCALE), jitcore.get_num_threads()
    seconds = {}
    for threads in sorted({1, max(most // 4, 1), most}):
        jitcore.set_num_threads(threads)
        seconds[threads] = fastest(compiled, args)
    return {"ms on 1": seconds[1] * 1e3} | {f"on {n}": seconds[1] / x for n, x in seconds.items() if n > 1}


def main() -> None:
    measures = {"sizes": by_size, "threads": by_threads}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("names", nargs="*", default=["kernels/"])
    options = parser.parse_args()
    cases = [case for key, case in CASES.items() if {key, case.name, key.removesuffix(case.name)} & {*options.names}]
    for case in cases:
        row = measures[options.measure](case)
        if case is cases[0]:
            print(" " * 22, *(f"{heading:>8}" for heading in row))
        print(f"{case.name:22}", *(f"{value:8.2f}" for value in row.values()), flush=True)


if __name__ == "__main__":
    main()
