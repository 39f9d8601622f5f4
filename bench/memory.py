"""Measures how far one call raises the resident memory of a fresh process. Linux only."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import jitcore
from bench.harness.suites import CASES

ROOT = Path(__file__).parent.parent
PEAK_RESET = Path("/proc/self/clear_refs")
WARM_UP_SCALE = 0.01


def peak_bytes(identifier: str, contestant: str) -> int:
    # With a fixed threshold glibc returns large blocks at once, so a call cannot hide in memory freed earlier.
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": str(2**17)}
    command = [sys.executable, "-m", "bench.memory", identifier, contestant]
    with tempfile.TemporaryDirectory() as cache:
        environment["JITCORE_CACHE_DIR"] = cache
        # A first process fills the cache, so that the compiler's own memory is not counted.
        for _ in range(2 if contestant == "jitcore" else 1):
            child = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, check=True)
    return int(child.stdout)


def _status_bytes(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])


def _measure_here(identifier: str, contestant: str) -> int:
    case = CASES[identifier]
    fn, args = case.fn, case.arguments()
    if contestant == "jitcore":
        fn = jitcore.jit(fn, strict=True)
    fn(*case.arguments(WARM_UP_SCALE))
    PEAK_RESET.write_text("5")
    before = _status_bytes("VmRSS")
    fn(*args)
    return max(_status_bytes("VmHWM") - before, 0)


if __name__ == "__main__":
    print(_measure_here(*sys.argv[1:]))
