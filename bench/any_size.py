"""What one program for all sizes costs: its time and its first call, as multiples of those for constant sizes.

python -m bench.any_size [NAME ...]     by default, all of the kernels and the programs
"""

import argparse
import statistics
import time

import jitcore
from bench.cases.registry import Case
from bench.harness.suites import CASES, SUITES

CALLS = 6


def measure(case: Case, *, size_optimizations: bool) -> tuple[float, float]:
    """The seconds of the fastest call, and of the first."""
    compiled, times = jitcore.jit(case.fn, strict=True, cache=False, size_optimizations=size_optimizations), []
    for _ in range(CALLS):
        args = case.arguments()
        start = time.perf_counter()
        compiled(*args)
        times.append(time.perf_counter() - start)
    return min(times), times[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=[*SUITES["kernels"], *SUITES["programs"]])
    names, rows = set(parser.parse_args().names), []
    if unknown := names.difference(CASES, (case.name for case in CASES.values())):
        parser.error(f"there is no case called {', '.join(sorted(unknown))}")
    jitcore.jit(lambda x: x + 1)(1)  # so that no case pays for the imports
    print(f"{'':36}{'time':>8}{'first':>8}")
    for key, case in CASES.items():
        if names & {key, case.name}:
            general, special = (measure(case, size_optimizations=setting) for setting in (False, True))
            rows.append([ours / theirs for ours, theirs in zip(general, special, strict=True)])
            print(f"{key:36}" + "".join(f"{ratio:8.2f}" for ratio in rows[-1]), flush=True)
    means = map(statistics.geometric_mean, zip(*rows, strict=True))
    print(f"{'geometric mean':36}" + "".join(f"{ratio:8.2f}" for ratio in means))


if __name__ == "__main__":
    main()
