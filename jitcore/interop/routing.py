"""Recognises the calls whose arrays belong to another library. No guard accepts those, so they all come here."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jitcore.interop import tensors, trees, unaligned

if TYPE_CHECKING:
    from jitcore.dispatch import Dispatcher


def route(dispatcher: Dispatcher, args: tuple[Any, ...], keywords: dict[str, Any]) -> Callable[[], Any] | None:
    """What serves the call, or None if it is an ordinary one."""
    dask_array = getattr(sys.modules.get("dask.array"), "Array", ())
    if not sys.modules.keys().isdisjoint(("dask", "jax", "torch")):
        for x in trees.leaves((args, keywords)):
            if isinstance(x, dask_array):
                chunks = importlib.import_module("jitcore.interop.chunks")  # it is built on the dispatcher
                return functools.partial(chunks.call, dispatcher, args, keywords)
            if tensors.is_cpu_tensor(x):
                return functools.partial(tensors.call, dispatcher.entry.call, x, args, keywords)
            if unaligned.is_unaligned(x):
                return unaligned.on_copies(dispatcher, args, keywords)
    return None
