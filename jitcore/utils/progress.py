"""A sign of life during long compilations."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator

PATIENCE = 3.0  # seconds


@contextlib.contextmanager
def announced_if_slow(work: str) -> Iterator[None]:
    """Print a notice if the work takes long, but only to a terminal or a notebook, never to a log or a pipe."""
    stream = sys.stderr
    timer = threading.Timer(PATIENCE, print, [f"jitcore is still {work} ..."], {"file": stream, "flush": True})
    with contextlib.suppress(AttributeError, ValueError, RuntimeError):  # no stream, a closed one, or no more threads
        if type(stream).__module__.startswith("ipykernel.") or stream.isatty():
            timer.start()
    try:
        yield
    finally:
        timer.cancel()
