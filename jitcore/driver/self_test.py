"""Tries compiled code in a child process, on a system where no release is tested on real hardware.

A fault in generated code crashes the process, so the user's own must not be the first to run it. The verdict is kept
in the disk cache, where it lasts until jitcore, Python, NumPy, llvmlite or the processor changes.
"""

from __future__ import annotations

import functools
import os
import sys

from jitcore.driver.disk_cache import DiskCache
from jitcore.runtime.platform import selfcheck, systems
from jitcore.utils.locks import IMPORTING

_VARIABLE = "JITCORE_SELF_TEST"
_PROGRAM = "jitcore.api.self_test_cases"
_PATIENCE = 300  # seconds. It takes about one, or thirty in an emulator.


def problems() -> str:
    """Why compiled code must not run in this process. Normally it is empty."""
    return "; ".join(selfcheck.problems()) or failure()


def is_needed() -> bool:
    setting = os.environ.get(_VARIABLE, "")
    return setting != "0" if setting else not systems.HOST.is_tested_on_hardware


@functools.cache
def failure() -> str:
    if not is_needed():
        return ""
    with IMPORTING:
        from jitcore.toolchain import target  # not above, since `problems` must work where LLVM does not

    cache, key = DiskCache(), f"self-test {sys.executable} {target.host()}"
    if (verdict := cache.get(key)) is None:
        try:
            verdict = _run().encode()
        except OSError as error:
            return f"the self-test could not be started ({error}); {_VARIABLE}=0 compiles without it"
        cache.put(key, verdict, "(jitcore's self-test)")
    return f"the self-test failed ({verdict.decode()}); `jitcore cache clear` has it run again" if verdict else ""


def _run() -> str:
    """What went wrong, if anything."""
    with IMPORTING:
        import subprocess

    # In a frozen or an embedded Python, it is the application itself that would start again.
    if hasattr(sys, "frozen") or not os.path.basename(sys.executable or "").lower().startswith("python"):
        raise FileNotFoundError("this program has no Python interpreter to run it with")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JITCORE_")}
    environment |= {_VARIABLE: "0", "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    try:
        command = [sys.executable, "-P", "-m", _PROGRAM]
        child = subprocess.run(command, input=b"", capture_output=True, env=environment, timeout=_PATIENCE)
    except subprocess.TimeoutExpired:
        return f"it did not end in {_PATIENCE} s"
    if child.returncode == 0:
        return ""
    last_line = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return last_line if child.returncode == 1 and last_line else f"it crashed with status {child.returncode}"
