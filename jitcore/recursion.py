"""Room on Python's stack for the compiler, which recurses about 20 frames for each level of the user's nesting."""

from __future__ import annotations

import sys
import threading
from contextlib import suppress

_EXTRA_FRAMES = 5000


class _DeepRecursion:
    """The limit belongs to the process, so the first thread to enter raises it and the last to leave restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = self._original = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._original = sys.getrecursionlimit()
                sys.setrecursionlimit(min(self._original + _EXTRA_FRAMES, 2**31 - 1))
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users and sys.getrecursionlimit() == self._original + _EXTRA_FRAMES:
                with suppress(RecursionError):  # this thread is itself deeper than the old limit
                    sys.setrecursionlimit(self._original)


deep_recursion = _DeepRecursion()
