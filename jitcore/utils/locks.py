"""Locks that a fork waits for. A child has only the forking thread, so nobody would release what another one held."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

T = TypeVar("T")

COMPILING = threading.RLock()  # the compiler and LLVM serve one thread at a time
IMPORTING = threading.RLock()  # around an import on first use, which holds Python's lock on that module
RECORDING = threading.RLock()  # the profiler's recorders and their totals

# Whoever holds one of these may take a later one, and never an earlier one.
_locks: list[AbstractContextManager[Any]] = [COMPILING, IMPORTING, RECORDING]


def at_fork(**hooks: Callable[[], object]) -> None:
    """As `os.register_at_fork`, which exists only on systems that fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def await_at_fork(lock: AbstractContextManager[Any]) -> None:
    """Add a library's lock, which comes after all the others."""
    _locks.append(lock)


def _take_all() -> None:
    for lock in _locks:  # an import that this waits for may append more
        lock.__enter__()


def _release_all() -> None:
    for lock in _locks[::-1]:
        lock.__exit__(None, None, None)


# These modules hold locks of their own across a fork, which an import that we wait for may need. The latest hook runs
# first, so they must have registered theirs by now.
for _name in ("logging", "concurrent.futures.thread"):
    with contextlib.suppress(RuntimeError):  # the second cannot be imported once the main thread has ended
        importlib.import_module(_name)
at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)


class cached_property(functools.cached_property[T]):
    """A `cached_property` with no lock. In Python 3.11 the standard one holds its own, which a fork may orphan."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        super().__init__(compute)
        self.lock = contextlib.nullcontext()
