"""Recognises the calls whose arrays belong to another library, and sends each its way."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.routes import cpu_tensors, dask_alignment
from jitcore.runtime import entry, tensors
from jitcore.runtime.cuda.driver import DLPACK_GPUS
from jitcore.settings import Settings
from jitcore.utils import pytrees
from jitcore.utils.locks import IMPORTING

if TYPE_CHECKING:
    from jitcore.driver.routes.autograd import Autograd
    from jitcore.driver.routes.gpu_arrays import ResidentCalls

Jit = Callable[[Callable[..., Any], Settings], Any]  # makes a jitted function, which can be pickled


class Routes:
    """The `Router` of one function. Only the calls that need Dask or the GPU's runtime wait for their import."""

    def __init__(self, dispatcher: Dispatcher, jit: Jit) -> None:
        self._dispatcher, self._jit = dispatcher, jit
        self._calls: ResidentCalls | None = None
        self._autograd: Autograd | None = None

    def serve(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        try:
            return self._serve(args, keywords)
        except tensors.RequiresGrad:
            with IMPORTING:
                from jitcore.driver.routes import autograd

            if not autograd.takes_part((args, keywords)):
                raise
        self._autograd = self._autograd or autograd.Autograd(self._dispatcher, self._jit)
        return self._autograd.call(args, keywords)

    def _serve(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        calls = self.for_arguments(args, keywords)
        if calls and (result := calls.call(args, keywords)) is not entry.MISS:
            return result
        if sys.modules.keys().isdisjoint(("dask", "jax", "torch")):  # unaligned arrays are copied for Dask alone
            return entry.MISS
        dask_array = getattr(sys.modules.get("dask.array"), "Array", ())
        for x in pytrees.leaves((args, keywords)):
            if isinstance(x, dask_array):
                with IMPORTING:
                    from jitcore.driver.routes import dask_arrays

                return dask_arrays.call(self._dispatcher, self._jit, args, keywords)
            if cpu_tensors.is_cpu_tensor(x):
                return cpu_tensors.Call(x, args, keywords).run(self._dispatcher)
            if dask_alignment.is_unaligned(x):
                on_copies = dask_alignment.on_copies(self._dispatcher, args, keywords)
                return on_copies() if on_copies else entry.MISS
        return entry.MISS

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
            from jitcore.driver.routes.gpu_arrays import ResidentCalls

        return ResidentCalls(self._dispatcher, state)


def _is_on_gpu(x: Any) -> bool:
    if issubclass(type(x), getattr(sys.modules.get("torch"), "Tensor", ())):
        return bool(x.is_cuda)  # DLPack's question would run an operator, which a subclass may not have
    if hasattr(type(x), "__dlpack_device__"):
        with suppress(BufferError, TypeError, ValueError):  # DLPack cannot describe it, as with a sharded array
            return x.__dlpack_device__()[0] in DLPACK_GPUS
    return hasattr(type(x), "__cuda_array_interface__") and not hasattr(type(x), "__dlpack_device__")
