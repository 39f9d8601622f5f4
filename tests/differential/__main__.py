"""Compare jitcore with NumPy and CPython on many random programs, and print a reproducer for each kind of failure."""

import argparse
import functools
import os
import sys
from pathlib import Path

from tests.differential import executors
from tests.differential.aliases import generate as aliases
from tests.differential.arrays import generate as arrays
from tests.differential.campaign import Campaign
from tests.differential.dtypes import generate as dtypes
from tests.differential.flow import generate as flow
from tests.differential.python import generate as python
from tests.differential.series import generate as series

SORTS = {
    "arrays": arrays.from_seed,
    "dtypes": dtypes.from_seed,
    "python": python.from_seed,
    "flow": flow.from_seed,
    "aliases": aliases.from_seed,
    "series": series.from_seed,
}
WAYS = executors.PYTHON_SAMPLES
REFUSALS_SHOWN = 10


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("sort", nargs="?", choices=SORTS, default="arrays", help="of program")
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first program; the others count up from it")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=float, default=60, help="seconds after which a program counts as hung")
    parser.add_argument("--examples", type=int, default=2, help="failures of each kind to shrink and print")
    parser.add_argument("--output", type=Path, help="a folder to write the reproducers to as well")
    parser.add_argument("--short", action="store_true", help="array programs of a few statements, with one call each")
    parser.add_argument("--forced", action="store_true", help="array programs get only threaded native code")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=[*WAYS], help="of running the other sorts")
    parser.add_argument("--native", type=int, default=10, help="of the other sorts, one program in so many is compiled")
    options = parser.parse_args()

    seeds = range(options.seed, options.seed + options.programs)
    if options.sort in ("arrays", "dtypes"):
        generate = functools.partial(arrays.from_seed, short=True) if options.short else SORTS[options.sort]
        sample = executors.only_forced if options.forced else executors.one_of_each
    else:
        generate, sample = SORTS[options.sort], functools.partial(executors.python_sample, options.ways, options.native)
    campaign = Campaign(generate, sample, seeds, options.timeout, options.examples)
    campaign.run(options.jobs)

    kinds = sorted(campaign.seeds_by_kind.items(), key=lambda item: -len(item[1]))
    for kind, _ in kinds:
        for finding in campaign.findings[kind]:
            print(f"# ======== {kind} ========\n{finding.reproducer()}")
            if options.output:
                options.output.mkdir(parents=True, exist_ok=True)
                (options.output / f"seed_{finding.seed}.py").write_text(finding.reproducer())
    for reason, count in campaign.refusals.most_common(REFUSALS_SHOWN):
        print(f"{count:6}  not whole: {reason}")
    for kind, seeds in kinds:
        print(f"{len(seeds):6}  {kind}  (seeds {' '.join(map(str, sorted(seeds)[:6]))})")
    failed = sum(len(seeds) for _, seeds in kinds)
    refused = campaign.refusals.total()
    print(f"{campaign.checked - failed} of {campaign.checked} programs match, and strict=True refused {refused}")
    return int(failed > 0 or campaign.checked < options.programs)


if __name__ == "__main__":
    sys.exit(main())
