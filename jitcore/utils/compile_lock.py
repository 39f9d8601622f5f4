"""The lock that lets one thread compile at a time, and the state of the interpreter that goes with it."""

from __future__ import annotations

import functools
import gc
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from jitcore.utils.locks import COMPILING

P = ParamSpec("P")
R = TypeVar("R")

_EXTRA_FRAMES = 5000  # the compiler recurses about 20 frames for each level of the user's nesting
_FRAME_WORDS = 1 << 15  # a frame of this size gets a chunk of Python's stack that is twice as large

_is_held = False


def holds_compile_lock(work: Callable[P, R]) -> Callable[P, R]:
    """Run `work` while no other thread compiles, with room on Python's stack and with no garbage collection.

    The compiler's objects stay alive until it is done, so collecting meanwhile only costs time. Afterwards they are
    collected at once: their cycles hold the user's objects, such as a file that is to close with its last reference.

    This is not a context manager, because Ctrl-C can stop an `__exit__` that is written in Python before it has
    restored anything.
    """

    @functools.wraps(work)
    def locked(*args: P.args, **keywords: P.kwargs) -> R:
        global _is_held
        with COMPILING:
            if _is_held:
                return work(*args, **keywords)
            collecting, limit = gc.isenabled(), sys.getrecursionlimit()
            raised = min(limit + _EXTRA_FRAMES, 2**31 - 1)
            try:
                _is_held = True
                gc.disable()
                sys.setrecursionlimit(raised)
                return work(*args, **keywords)
            finally:
                _is_held = False
                try:
                    (gc.enable if collecting else gc.disable)()  # a Ctrl-C that is waiting is raised after this call
                finally:
                    if sys.getrecursionlimit() == raised:  # or else another thread has set its own
                        sys.setrecursionlimit(limit)
                if collecting:
                    gc.collect(0)

    # CPython maps its stack in chunks of 16 KiB, and unmaps one as soon as it is empty. A deep recursion that goes back
    # and forth across the end of a chunk pays for that every time, which can be a quarter of a trace.
    locked.__code__ = locked.__code__.replace(co_stacksize=_FRAME_WORDS)  # type: ignore[attr-defined]
    return locked
