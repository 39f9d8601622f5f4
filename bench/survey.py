"""Put `jit`, at default settings, on code that was not written for it, and see what its users would gain.

Each function has its own process, one thread and an empty cache. Its results are checked on two inputs. Times are CPU
times: the fastest of several rounds, plain and jitted in turn. It needs `pip install '.[survey]'`.
"""

import argparse
import copy
import functools
import gc
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import jitcore
from bench.cases import everyday, libraries
from tests.support.cloning import walk
from tests.support.compare import Tolerance, assert_same_value

SUITES = {"libraries": libraries.FUNCTIONS, "everyday": everyday.PROGRAMS}
WORTHWHILE = 1.5  # a speed-up that a user would notice
ROUNDS = 7
BRIEF = 5e-4  # seconds. A call that takes less is timed a hundred times over.


class Timing(NamedTuple):
    plain: float
    jitted: float
    first: float  # the longer of the two calls that may compile

    @property
    def speed_up(self) -> float:
        return self.plain / self.jitted


def seconds_for(fn, args, repeats=1):
    start = time.process_time()
    for _ in range(repeats):
        result = fn(*args)
    return (time.process_time() - start) / repeats, result


def observe(fn, args):
    """The time of a call, and what can be seen afterwards: its result, its arrays and the global random state."""
    np.random.seed(0)
    seconds, result = seconds_for(fn, args)
    seen = result, [x for x in args if isinstance(x, np.ndarray)], np.random.random()
    return seconds, dict(walk(seen, "outcome"))


def measure(suite: str, position: int) -> Timing:
    case = SUITES[suite][position]
    keywords = getattr(case, "keywords", {})
    pair = [functools.partial(fn, **keywords) for fn in (case.fn, jitcore.jit(case.fn))]
    firsts = []
    for seed in (0, 1):
        (estimate, want), (first, got) = (observe(fn, case.arguments(seed=seed)) for fn in pair)
        for path, expected in want.items():
            assert_same_value(got[path], expected, Tolerance.LOOSE, path)
        firsts.append(first)
    args, repeats = case.arguments(), 100 if estimate < BRIEF else 1
    rounds = [[seconds_for(fn, copy.deepcopy(args), repeats)[0] for fn in pair] for _ in range(ROUNDS)]
    return Timing(*np.min(rounds, axis=0), max(firsts))


def measure_apart(suite: str, position: int, timeout: float) -> Timing:
    """The child inherits the imports, and so its first call does not pay for them."""
    assert callable(SUITES[suite][position].fn)
    gc.freeze()
    with threadpool_limits(1), multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(measure, (suite, position)).get(timeout)


def summary(timings: list[Timing], total: int) -> str:
    ratios = [timing.speed_up for timing in timings]
    share = sum(ratio >= WORTHWHILE for ratio in ratios) / total
    return (
        f"{len(timings)} of {total} match; {statistics.geometric_mean(ratios):.2f}x in geometric mean; "
        f"{share:.0%} at {WORTHWHILE}x or more; worst {min(ratios):.2f}x; "
        f"longest first call {max(timing.first for timing in timings):.1f} s"
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.survey", description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="time the functions whose names hold one of these")
    parser.add_argument("--suite", choices=SUITES, default="libraries")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one function")
    options = parser.parse_args()
    cases = {k: x for k, x in enumerate(SUITES[options.suite]) if any(word in x.name for word in options.words)}
    if not cases:
        parser.error("no function has such a name")

    warnings.simplefilter("ignore")
    timings = []
    with tempfile.TemporaryDirectory() as os.environ["JITCORE_CACHE_DIR"]:
        jitcore.set_num_threads(1)
        jitcore.jit(lambda x: np.exp(x).sum())(np.ones(100))  # loads what any first call needs
        for position, case in cases.items():
            try:
                timings.append(timing := measure_apart(options.suite, position, options.timeout))
                outcome = f"{timing.plain * 1e3:9.3f} ms {timing.speed_up:7.2f}x  first call {timing.first:.2f} s"
            except Exception as error:
                outcome = f"{type(error).__name__}: {error}"
            print(f"{case.name:66}{outcome}", flush=True)
    if timings:
        print(summary(timings, len(cases)))
    return int(len(timings) < len(cases))


if __name__ == "__main__":
    sys.exit(main())
