"""What a call on converted arguments has written, and how that reaches the caller's own."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from jitcore.runtime.calling import guards
from jitcore.utils import pytrees


def written_paths(conditions: Iterable[guards.Guard]) -> list[guards.Path]:
    """The arrays that a program may write. They are the ones whose elements it needs to be distinct."""
    conditions = list(conditions)
    words = {x.word for x in conditions if isinstance(x, guards.SelfOverlap)}
    return [x.path for x in conditions if isinstance(x, guards.Read) and x.word in words]


class CopiedContainers:
    """The lists and dicts that a function is given in place of the caller's, since they hold converted arrays."""

    def __init__(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        """Each pair is one of the caller's objects, and what takes its place."""
        self._copies = [(old, new, new.copy()) for old, new in pairs if new is not old and type(old) in (list, dict)]

    def write_back(self, convert: Callable[[Any], Any], done: pytrees.Replacements) -> None:
        """Only what the function has changed, since other threads may be using the rest."""
        for old, new, before in self._copies:
            if type(old) is dict:
                for key in before.keys() - new.keys():
                    old.pop(key, None)
                for key in [key for key, x in new.items() if key not in before or before[key] is not x]:
                    old[key] = pytrees.replace(new[key], convert, done)
            else:
                for k in (k for k in range(min(len(before), len(new))) if before[k] is not new[k]):
                    old[k] = pytrees.replace(new[k], convert, done)
                del old[len(new) : len(before)]
                old.extend(pytrees.replace(x, convert, done) for x in new[len(before) :])
