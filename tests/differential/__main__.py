"""Compare jitcore with NumPy on many random programs, and print a reproducer for each kind of failure."""

import argparse
import os
import sys
from pathlib import Path

from tests.differential.campaign import Campaign
from tests.differential.oracle import find_failure_quickly, find_failure_when_forced


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first program; the others count up from it")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=float, default=60, help="seconds after which a program counts as hung")
    parser.add_argument("--examples", type=int, default=2, help="failures of each kind to shrink and print")
    parser.add_argument("--output", type=Path, help="a folder to write the reproducers to as well")
    parser.add_argument("--short", action="store_true", help="programs of a few statements, with one call each")
    parser.add_argument("--forced", action="store_true", help="skip the interpreter and the ordinary build")
    options = parser.parse_args()

    seeds = range(options.seed, options.seed + options.programs)
    judge = find_failure_when_forced if options.forced else find_failure_quickly
    campaign = Campaign(seeds, options.timeout, options.examples, options.short, judge)
    campaign.run(options.jobs)

    kinds = sorted(campaign.seeds_by_kind.items(), key=lambda item: -len(item[1]))
    for kind, _ in kinds:
        for finding in campaign.findings[kind]:
            print(f"# ======== {kind} ========\n{finding.reproducer()}")
            if options.output:
                options.output.mkdir(parents=True, exist_ok=True)
                (options.output / f"seed_{finding.seed}.py").write_text(finding.reproducer())
    for kind, seeds in kinds:
        print(f"{len(seeds):6}  {kind}  (seeds {' '.join(map(str, sorted(seeds)[:6]))})")
    failed = sum(len(seeds) for _, seeds in kinds)
    print(f"{campaign.checked - failed} of {campaign.checked} programs match NumPy")
    return int(failed > 0 or campaign.checked < options.programs)


if __name__ == "__main__":
    sys.exit(main())
