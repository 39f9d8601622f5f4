"""Calls that run in the background."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from jitcore.utils.locks import at_fork

R = TypeVar("R")

_executor: ThreadPoolExecutor


def submit(function: Callable[..., R], args: Sequence[Any], keywords: Mapping[str, Any]) -> Future[R]:
    """The call runs in a copy of the caller's context, which holds the profiler's scopes and `np.errstate`."""
    return _executor.submit(contextvars.copy_context().run, function, *args, **keywords)


def _new_executor() -> None:
    """Its threads start on demand. A forked child needs its own, or it would wait for threads that it lacks."""
    global _executor
    _executor = ThreadPoolExecutor(thread_name_prefix="jitcore-submit")


_new_executor()
at_fork(after_in_child=_new_executor)
