"""A thread's turn with the compiler, and the state of the interpreter that goes with it."""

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

_in_turn = False


def takes_turn(work: Callable[P, R]) -> Callable[P, R]:
    """Run `work` while no other thread compiles, with room on Python's stack and with no garbage collection.

    The compiler's objects stay alive until it is done, so collecting meanwhile only costs time. This is not a context
    manager, because Ctrl-C can stop an `__exit__` that is written in Python before it has restored anything.
    """

    @functools.wraps(work)
    def in_turn(*args: P.args, **keywords: P.kwargs) -> R:
        global _in_turn
        with COMPILING:
            if _in_turn:
                return work(*args, **keywords)
            collecting, limit = gc.isenabled(), sys.getrecursionlimit()
            raised = min(limit + _EXTRA_FRAMES, 2**31 - 1)
            try:
                _in_turn = True
                gc.disable()
                sys.setrecursionlimit(raised)
                return work(*args, **keywords)
            finally:
                _in_turn = False
                try:
                    (gc.enable if collecting else gc.disable)()  # a Ctrl-C that is waiting is raised after this call
                finally:
                    if sys.getrecursionlimit() == raised:  # or else another thread has set its own
                        sys.setrecursionlimit(limit)

    return in_turn
