"""Run the benchmarks, store the run under .benchmarks/, and fail if they are worse than the baseline.

Figures are ratios to NumPy in the same run. One that looks worse is measured again, and counts as a
regression only if its best attempt is still beyond the limit.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from bench.harness.regression import changes, families, regressions, suspects

ROOT = Path(__file__).parent.parent
TRACKED = ["bench/timings/test_speed.py", "bench/timings/test_latency.py", "bench/timings/test_memory.py"]
RETRIES = 2
# Left alone, glibc adapts these to what was freed before, and a case's page faults then depend on which ran earlier.
STEADY_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


class Run(NamedTuple):
    ratios: dict[str, float]
    tests: dict[str, list[str]]  # the pytest node ids that measure each figure
    machine: str


def measure(selection: list[str]) -> Run:
    """Run pytest on `selection`, and exit if a benchmark fails, as it does on a wrong result."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.json")
        options = ["-q", "--benchmark-quiet", "--benchmark-autosave", f"--benchmark-json={path}"]
        command = [sys.executable, "-m", "pytest", *options, *selection]
        if subprocess.run(command, cwd=ROOT, env=os.environ | STEADY_ALLOCATOR).returncode:
            sys.exit("The benchmarks did not all pass, so there is nothing to compare.")
        stored = json.loads(path.read_text())
    costs, tests = defaultdict(dict), defaultdict(list)
    for benchmark in stored["benchmarks"]:
        figure = benchmark["extra_info"]["figure"]
        costs[figure] |= benchmark["extra_info"]["costs"]
        tests[figure].append(benchmark["fullname"])
    ratios = {figure: cost["jitcore"] / cost["numpy"] for figure, cost in costs.items() if len(cost) == 2}
    cpu = stored["machine_info"]["cpu"]
    return Run(ratios, tests, f"{cpu.get('brand_raw', 'unknown CPU')}, {cpu.get('count')} cores")


def update(path: Path, runs: list[Run]) -> None:
    """Set the baseline of the figures that were measured to their median, and keep the others."""
    ratios = json.loads(path.read_text())["ratios"] if path.exists() else {}
    for figure in runs[0].ratios:
        ratios[figure] = float(f"{statistics.median(run.ratios[figure] for run in runs):.4g}")
    path.write_text(json.dumps({"machine": runs[0].machine, "ratios": ratios}, indent=2, sort_keys=True) + "\n")


def confirmed_ratios(run: Run, baseline: dict[str, float], flags: list[str]) -> dict[str, float]:
    ratios = dict(run.ratios)
    for _ in range(RETRIES):
        if again := suspects(ratios, baseline):
            print(f"Measuring {len(again)} figures again.", flush=True)
            repeat = measure([test for figure in again for test in run.tests[figure]] + flags)
            ratios |= {figure: min(ratio, ratios[figure]) for figure, ratio in repeat.ratios.items()}
    return ratios


def print_table(ratios: dict[str, float], baseline: dict[str, float]) -> None:
    changed = changes(ratios, baseline)
    print(f"\n{'cost relative to NumPy (lower is better)':48}{'now':>10}{'baseline':>10}{'change':>10}")
    for family, members in families(ratios).items():
        for figure, ratio in members.items():
            past = f"{baseline[figure]:10.3f}{changed[figure]:9.2f}x" if figure in changed else f"{'new':>10}"
            print(f"{figure:48}{ratio:10.3f}{past}")
        print(f"{family + ', geometric mean':48}{statistics.geometric_mean(members.values()):10.3f}\n")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.track", description=__doc__)
    parser.add_argument("-k", default="", metavar="EXPRESSION", help="run only the benchmarks that pytest -k selects")
    parser.add_argument("--baseline", type=Path, default=ROOT / "bench" / "baseline.json")
    parser.add_argument("--update", action="store_true", help="write the baseline instead of comparing with it")
    parser.add_argument("--runs", type=int, default=1, help="with --update, take the median of this many runs")
    parser.add_argument("--without", nargs="+", default=[], metavar="PASS", help="time with these passes left out")
    options = parser.parse_args()
    flags = [f"--without={name}" for name in options.without]
    selection = [*TRACKED, "-k", options.k, *flags]

    if options.update:
        update(options.baseline, [measure(selection) for _ in range(options.runs)])
        print(f"Wrote {options.baseline}.")
        return 0
    if not options.baseline.exists():
        parser.error(f"{options.baseline} does not exist; write it with --update")

    stored = json.loads(options.baseline.read_text())
    run = measure(selection)
    ratios = confirmed_ratios(run, stored["ratios"], flags)
    print_table(ratios, stored["ratios"])
    if run.machine != stored["machine"]:
        print(f"Note: the baseline is from {stored['machine']}, and this is {run.machine}.")
    found = regressions(ratios, stored["ratios"])
    for name, change in found.items():
        print(f"Regression: {name} costs {change:.2f}x its baseline.")
    if not found:
        print("No regression.")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
