"""How many threads compiled code uses."""

from __future__ import annotations

import operator
import os
import sys

from jitcore.runtime.native.state import STATE
from jitcore.runtime.platform import systems
from jitcore.utils.machine import MAX_THREADS

_VARIABLE = "JITCORE_NUM_THREADS"


def get_num_threads() -> int:
    """The most threads that a parallel kernel uses, the calling one included."""
    if not STATE.threads:
        chosen = _from_environment()
        STATE.follows_affinity = chosen is None
        STATE.threads = chosen or (1 if is_dask_worker() else min(systems.HOST.usable_cpus(), MAX_THREADS))
    return int(STATE.threads)


def set_num_threads(n: int) -> None:
    """Set the limit for the whole process, from the next kernel on."""
    if not 1 <= operator.index(n) <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {n}")
    STATE.follows_affinity, STATE.threads = False, n


def is_dask_worker() -> bool:
    """Such a process already runs a task on each of its cores."""
    worker = getattr(sys.modules.get("distributed.worker"), "Worker", None)
    return any(instance.status.name != "closed" for instance in list(getattr(worker, "_instances", ())))


def _from_environment() -> int | None:
    text = os.environ.get(_VARIABLE, "").strip()
    if not text:
        return None
    if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
        raise ValueError(
            f"{_VARIABLE} must be a whole number from 1 to {MAX_THREADS}, not {text!r}; unset it to use every CPU"
        )
    return int(text)
