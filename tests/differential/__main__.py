"""Compare jitcore with NumPy and CPython on many random programs, and print a reproducer for each kind of failure."""

import argparse
import functools
import os
import sys
from pathlib import Path

from tests.differential import executors
from tests.differential.arrays import generate as arrays
from tests.differential.campaign import Campaign
from tests.differential.python import generate as python

REFUSALS_SHOWN = 25


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("sort", nargs="?", choices=("arrays", "python"), default="arrays", help="of program")
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first program; the others count up from it")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=float, default=60, help="seconds after which a program counts as hung")
    parser.add_argument("--examples", type=int, default=2, help="failures of each kind to shrink and print")
    parser.add_argument("--output", type=Path, help="a folder to write the reproducers to as well")
    parser.add_argument("--short", action="store_true", help="array programs of a few statements, with one call each")
    samples = parser.add_mutually_exclusive_group()
    for flag, sample, meaning in (
        ("--forced", executors.only_forced, "for array programs: skip the interpreter and the ordinary build"),
        ("--native", executors.only_native, "for Python programs: skip the interpreter"),
    ):
        samples.add_argument(flag, dest="sample", action="store_const", const=sample, help=meaning)
    options = parser.parse_args()

    seeds = range(options.seed, options.seed + options.programs)
    if options.sort == "arrays":
        generate, usual = functools.partial(arrays.from_seed, short=options.short), executors.one_of_each
    else:
        generate, usual = python.from_seed, executors.mostly_interpreted
    campaign = Campaign(generate, options.sample or usual, seeds, options.timeout, options.examples)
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
    whole = campaign.checked - campaign.refusals.total()
    print(f"{campaign.checked - failed} of {campaign.checked} programs match, and {whole} compiled whole")
    return int(failed > 0 or campaign.checked < options.programs)


if __name__ == "__main__":
    sys.exit(main())
