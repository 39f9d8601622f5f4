"""Recognises the calls whose arrays belong to another library. No guard accepts those, so they all come here."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from jitcore.driver.routes import cpu_tensors, dask_alignment
from jitcore.runtime.cuda.driver import DLPACK_GPUS
from jitcore.utils import pytrees
from jitcore.utils.locks import IMPORTING

if TYPE_CHECKING:
    from jitcore.driver.dispatcher import Dispatcher
    from jitcore.driver.routes.gpu_arrays import ResidentCalls


def route(dispatcher: Dispatcher, args: tuple[Any, ...], keywords: dict[str, Any]) -> Callable[[], Any] | None:
    """What serves the call, or None if it is an ordinary one."""
    dask_array = getattr(sys.modules.get("dask.array"), "Array", ())
    if not sys.modules.keys().isdisjoint(("dask", "jax", "torch")):  # unaligned arrays are copied for Dask alone
        for x in pytrees.leaves((args, keywords)):
            if isinstance(x, dask_array):
                with IMPORTING:
                    chunks = importlib.import_module(
                        "jitcore.driver.routes.dask_arrays"
                    )  # it is built on the dispatcher
                return functools.partial(chunks.call, dispatcher, args, keywords)
            if cpu_tensors.is_cpu_tensor(x):
                return functools.partial(cpu_tensors.call, dispatcher.entry.call, x, args, keywords)
            if dask_alignment.is_unaligned(x):
                return dask_alignment.on_copies(dispatcher, args, keywords)
    return None


class GpuRoute:
    """Finds the calls of one function that lead to arrays on the GPU. Only those wait for the GPU runtime's import."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._calls: ResidentCalls | None = None

    def for_arguments(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> ResidentCalls | None:
        """What serves GPU arguments. Once there have been any, it is asked first about every call that misses."""
        if self._calls is None and any(map(_is_on_gpu, pytrees.leaves((args, keywords)))):
            self._calls = self._new_calls(None)
        return self._calls

    def for_state(self, read: Iterable[Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> ResidentCalls | None:
        """What serves a call whose only GPU arrays are in attributes, cells or globals that the tracer has `read`."""
        array = next(filter(_is_on_gpu, read), None)
        if array is None or self._dispatcher.settings.device == "cpu":
            return None
        calls = self._new_calls(array)
        return calls if calls.accepts(args, keywords) else None

    def _new_calls(self, state: object) -> ResidentCalls:
        with IMPORTING:
            from jitcore.driver.routes.gpu_arrays import ResidentCalls  # it is built on the dispatcher

        return ResidentCalls(self._dispatcher, state)


def _is_on_gpu(x: Any) -> bool:
    if hasattr(type(x), "__dlpack_device__"):
        with suppress(BufferError, TypeError, ValueError):  # DLPack cannot describe it, as with a sharded array
            return x.__dlpack_device__()[0] in DLPACK_GPUS
    return hasattr(type(x), "__cuda_array_interface__") and not hasattr(type(x), "__dlpack_device__")
