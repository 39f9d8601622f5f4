"""Calls whose arrays are on the GPU already. Each gets a device view, and the call follows its library's stream."""

from __future__ import annotations

import dataclasses
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np

from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.routes.gpu_adapter import DeviceAdapter
from jitcore.driver.routes.gpu_mixed import CopyingLender, GpuMixed, InPython
from jitcore.driver.routes.host_copies import COPIES, HostCopies
from jitcore.ir.ops.gpu import PACK_BYTES
from jitcore.runtime import entry
from jitcore.runtime.cuda.array_protocols import Library, library_of
from jitcore.runtime.cuda.driver import DEFAULT_STREAMS, gpu
from jitcore.utils import pytrees

R = TypeVar("R")


class _Arguments:
    """One call's arguments, with a device view for each array that is on the GPU. Every call pays for making it."""

    __slots__ = ("addresses", "args", "has_host_array", "keywords", "libraries", "passed")

    def __init__(self, args: tuple[Any, ...], keywords: dict[str, Any], library: Library | None) -> None:
        self.libraries = [library] if library else []
        self.addresses, self.has_host_array = 0, False
        self.passed: pytrees.Replacements = {}
        self.args = self.converted(args)
        self.keywords = dict(zip(keywords, self.converted(keywords.values()), strict=True)) if keywords else keywords

    def converted(self, values: Iterable[Any]) -> list[Any]:
        results, passed = [], self.passed
        for x in values:
            cls: type = type(x)
            made: Any = x
            if (library := library_of(cls)) is None:
                if cls is np.ndarray:
                    self.has_host_array |= x.ndim > 0
                elif cls not in pytrees.PLAIN and pytrees.is_container(x):
                    made = pytrees.replace(x, lambda leaf: self.converted([leaf])[0], passed)
            elif (key := id(x)) in passed:
                made = passed[key][1]
            elif (view := library.read(x)) is None:
                self.has_host_array = True
            else:
                passed[key], made = (x, view), view
                memory: Any = view.base
                self.addresses |= memory.address
                if library not in self.libraries:
                    self.libraries.append(library)
            results.append(made)
        return results


class ResidentCalls:
    """Serves one function. There is a dispatcher for each library of results, and for whether all data is aligned."""

    def __init__(self, owner: Dispatcher, state: object = None) -> None:
        """`state` is a GPU array that the function reaches, where its arguments hold none."""
        self.owner, self.library = owner, library_of(cast(type, type(state)))
        self.dispatchers: dict[tuple[Library, bool], Dispatcher] = {}

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self.call(args, keywords)

    def accepts(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        return self.owner.settings.device == "cuda" or not _Arguments(args, keywords, None).has_host_array

    def _dispatcher(self, arguments: _Arguments) -> Dispatcher:
        if arguments.has_host_array and self.owner.settings.device is None:
            raise ValueError(
                f"the arguments of {self.owner.name} are on different devices, some on the GPU and some on the CPU: "
                "move them to one, or jit with device='cuda' to have NumPy arrays copied over"
            )
        key = arguments.libraries[0], arguments.addresses % PACK_BYTES == 0
        return self.dispatchers.get(key) or self.dispatchers.setdefault(key, self._new_dispatcher(*key))

    def _new_dispatcher(self, library: Library, aligned: bool) -> Dispatcher:
        owner = self.owner
        if owner.settings.device == "cpu":
            raise ValueError(f"{owner.name} is jitted with device='cpu', but an argument is on the GPU")
        settings = dataclasses.replace(owner.settings, device="cuda")
        adapter = DeviceAdapter(owner.function, library, aligned, thrifty=not settings.strict)
        lender = None if self.library else CopyingLender()
        fallback = GpuMixed(adapter, settings, owner.programs, owner.fallback.warner, lender)
        return Dispatcher(adapter, settings, owner.programs, fallback)

    def call(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """The result, or `entry.MISS` if no argument is on the GPU."""
        streams, must_wait = [], False
        try:
            arguments = _Arguments(args, keywords, self.library)
            if not arguments.libraries:
                return entry.MISS
            dispatcher = self._dispatcher(arguments)
            for library in arguments.libraries:
                if (stream := library.stream()) not in DEFAULT_STREAMS:
                    gpu().order(stream, 0)
                    streams.append(stream)
                must_wait |= library.frees_at_once
            result = dispatcher.entry.call(*arguments.args, **arguments.keywords)
            if type(result) is not InPython:
                return result
            if self.library:
                return result.run(*args, **keywords)
            return _with_copies(HostCopies(arguments.libraries[0]), result.run, args, keywords)
        except BaseException as error:
            _forget_device_views(error)
            raise
        finally:
            for stream in streams:
                gpu().order(0, stream)
            if must_wait:
                gpu().synchronize()

    def inspect(self, look: Callable[..., R], args: tuple[Any, ...], keywords: dict[str, Any]) -> R | None:
        """`look(dispatcher, args, keywords)` for the call on device views, or None if no argument is on the GPU."""
        arguments = _Arguments(args, keywords, self.library)
        try:
            return (
                look(self._dispatcher(arguments), tuple(arguments.args), arguments.keywords)
                if arguments.libraries
                else None
            )
        except BaseException as error:
            _forget_device_views(error)
            raise


def _with_copies(copies: HostCopies, run: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    token, result = COPIES.set(copies), None
    try:
        result = run(*args, **keywords)
    finally:
        COPIES.reset(token)
        result = copies.finish(result)
    return result


def _forget_device_views(error: BaseException | None) -> None:
    """A debugger or a test runner prints the variables of the frames in a traceback."""
    while error is not None:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__", "").startswith("jitcore."):
                with suppress(RuntimeError):  # it is still running
                    frame.clear()
        error = error.__cause__ or error.__context__
