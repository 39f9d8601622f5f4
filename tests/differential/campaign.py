"""Checks many programs in child processes and collects the failures by kind."""

import contextlib
import sys
import textwrap
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.differential.oracle import Failure, Sample, Verdict, judge
from tests.differential.program import Program
from tests.differential.sandbox import Died, Sandbox
from tests.differential.shrink import shrink

PROGRESS_INTERVAL = 500
SHRINKS_PER_HANG = 6  # each attempt that still hangs costs the whole timeout


class Finding(NamedTuple):
    seed: int
    program: Program
    failure: Failure

    def reproducer(self) -> str:
        """A script to run from the repository's root, headed by what went wrong."""
        heading = f"Seed {self.seed}: {self.failure.detail.strip()}"
        return textwrap.indent(heading, "# ", lambda line: True) + "\n" + self.program.source()


class Campaign:
    def __init__(
        self, generate: Callable[[int], Program], sample: Sample, seeds: range, timeout: float, examples: int
    ) -> None:
        self.checked = 0
        self.refusals: Counter[str] = Counter()  # of the programs that did not compile whole
        self.seeds_by_kind: dict[str, list[int]] = defaultdict(list)
        self.findings: dict[str, list[Finding]] = defaultdict(list)  # up to `examples` of each kind, shrunk
        self._pending = iter(seeds)
        self._generate, self._sample, self._timeout, self._examples = generate, sample, timeout, examples
        self._lock = threading.Lock()

    def run(self, jobs: int) -> None:
        """Check every seed. After Ctrl-C, finish only the programs that have been started."""
        with ThreadPoolExecutor(jobs) as pool:
            workers = [pool.submit(self._work) for _ in range(jobs)]
            with contextlib.suppress(KeyboardInterrupt):
                for worker in workers:
                    worker.result()
            self._pending = iter(())

    def _work(self) -> None:
        with contextlib.closing(Sandbox(self._timeout)) as sandbox:
            while (seed := next(self._pending, None)) is not None:
                self._check(seed, sandbox)

    def _check(self, seed: int, sandbox: Sandbox) -> None:
        try:
            program = sandbox.call(self._generate, seed)
        except Died:  # an earlier program damaged the process, or the machine is very slow
            program = self._generate(seed)
        failure, refusal = _verdict(program, sandbox, self._sample)
        with self._lock:
            self.checked += 1
            if refusal:
                self.refusals[refusal] += 1
            if self.checked % PROGRESS_INTERVAL == 0:
                print(f"{self.checked} programs checked", file=sys.stderr)
            if failure is None:
                return
            self.seeds_by_kind[failure.kind].append(seed)
            if len(self.seeds_by_kind[failure.kind]) > self._examples:
                return
            print(f"seed {seed}: {failure.kind}", file=sys.stderr)
        finding = _shrunk(Finding(seed, program, failure), sandbox, self._sample)
        with self._lock:
            self.findings[failure.kind].append(finding)


def _verdict(program: Program, sandbox: Sandbox, sample: Sample, only: str | None = None) -> Verdict:
    try:
        return sandbox.call(judge, program, sample, only)
    except Died as death:
        return Verdict(Failure(str(death), str(death)))


def _shrunk(finding: Finding, sandbox: Sandbox, sample: Sample) -> Finding:
    failures = {finding.program: finding.failure}

    def still_fails(candidate: Program) -> bool:
        failure = failures[candidate] = _verdict(candidate, sandbox, sample, finding.failure.executor).failure
        return failure is not None and failure.kind == finding.failure.kind

    limits = {"budget": SHRINKS_PER_HANG} if finding.failure.kind == "hang" else {}
    smallest = shrink(finding.program, still_fails, **limits)
    return Finding(finding.seed, smallest, failures[smallest])
