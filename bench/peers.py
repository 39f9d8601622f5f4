"""Compare jitcore with the installed peers, print a Markdown table and draw a chart.

Each figure is the fastest of several calls on fresh arguments, in a fresh process with empty caches.
All but "Numba loops", which are rewrites, get the function unchanged; JAX gets jax.numpy for np and
its arrays already converted. A contestant that refuses a function or gets it wrong has no figure.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.chart import Bar, bar_charts
from bench.harness.contestants import CONTESTANTS, Timing
from bench.harness.suites import SUITES

ROOT = Path(__file__).parent.parent
CACHE_VARIABLES = ("JITCORE_CACHE_DIR", "NUMBA_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")

Results = dict[str, dict[str, Timing]]  # by contestant, then by case


def time_in_fresh_process(name: str, identifier: str, timeout: float) -> Timing | None:
    command = [sys.executable, "-m", "bench.harness.contestants", name, identifier]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | dict.fromkeys(CACHE_VARIABLES, cache)
        try:
            child = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, timeout=timeout, check=True)
        except subprocess.SubprocessError:
            return None
    return Timing(*json.loads(child.stdout.splitlines()[-1]))


def speed_up(timings: dict[str, Timing], reference: dict[str, Timing]) -> float | None:
    """The geometric mean over the cases that both ran."""
    ratios = [reference[case].steady / timing.steady for case, timing in timings.items() if case in reference]
    return statistics.geometric_mean(ratios) if ratios else None


def median_first_call(timings: dict[str, Timing]) -> float | None:
    return statistics.median(timing.first for timing in timings.values()) if timings else None


def markdown_table(results: Results, identifiers: list[str]) -> str:
    def row(heading: str, values: list[float | None], form: str) -> list[str]:
        return [heading, *("-" if value is None else form.format(value) for value in values)]

    columns = list(results.values())
    rows = [["ms per call", *(CONTESTANTS[name].label for name in results)], ["---", *["---:"] * len(results)]]
    for case in identifiers:
        milliseconds = [1e3 * column[case].steady if case in column else None for column in columns]
        rows.append(row(case.partition("/")[2], milliseconds, "{:.2f}"))
    rows += [
        row("**Functions run**", [len(column) for column in columns], f"{{}} of {len(identifiers)}"),
        row("**Speed-up over NumPy**", [speed_up(column, results["numpy"]) for column in columns], "{:.2f}x"),
        row("**jitcore's speed-up over it**", [speed_up(results["jitcore"], column) for column in columns], "{:.2f}x"),
        row("**Median first call**", [median_first_call(column) for column in columns], "{:.2f} s"),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def chart(results: Results, total: int) -> str:
    speeds, first_calls = [], []
    for name, timings in results.items():
        if (factor := speed_up(timings, results["numpy"])) is None:
            continue
        label, ours, first = CONTESTANTS[name].label, name == "jitcore", median_first_call(timings)
        speeds.append(Bar(label, factor, f"{factor:.1f}x on {len(timings)} of {total}", ours))
        if name != "numpy":
            first_calls.append(Bar(label, first, f"{first:.2f} s", ours))
    panels = {
        "Speed-up over NumPy, geometric mean (higher is better)": sorted(speeds, key=lambda bar: -bar.value),
        "First call with empty caches, median (lower is better)": sorted(first_calls, key=lambda bar: bar.value),
    }
    return bar_charts({title: bars for title, bars in panels.items() if bars})


def main() -> int:
    peers = [name for name in CONTESTANTS if name not in ("numpy", "jitcore")]
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    parser.add_argument("names", nargs="*", help="the functions to time (default: the whole suite)")
    parser.add_argument("--suite", choices=SUITES, default="kernels")
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--chart", type=Path, default=ROOT / ".benchmarks" / "peers.svg", help="where to draw it")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for one contestant on one function")
    options = parser.parse_args()
    identifiers = [f"{options.suite}/{name}" for name in options.names] or list(SUITES[options.suite])
    if unknown := set(identifiers) - SUITES[options.suite].keys():
        parser.error(f"no such function: {', '.join(sorted(unknown))}")

    installed = [name for name in options.peers if importlib.util.find_spec(CONTESTANTS[name].requires)]
    results = {name: {} for name in ("numpy", "jitcore", *installed)}
    for identifier in identifiers:
        print(f"timing {identifier}", file=sys.stderr)
        for name, timings in results.items():
            if timing := time_in_fresh_process(name, identifier, options.timeout):
                timings[identifier] = timing

    print(markdown_table(results, identifiers))
    options.chart.parent.mkdir(parents=True, exist_ok=True)
    options.chart.write_text(chart(results, len(identifiers)))
    print(f"drew {options.chart}", file=sys.stderr)
    missing = [identifier for identifier in identifiers if identifier not in results["jitcore"]]
    for identifier in missing:
        print(f"jitcore failed; to see why: python -m bench.harness.contestants jitcore {identifier}", file=sys.stderr)
    return int(bool(missing))


if __name__ == "__main__":
    sys.exit(main())
