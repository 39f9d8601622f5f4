"""Calls whose arrays are on the GPU already. Each gets a device view, and the call follows its library's stream."""

from __future__ import annotations

import dataclasses
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.fallback import Fallback
from jitcore.driver.routes.gpu_adapter import DeviceAdapter
from jitcore.ir.ops.gpu import PACK_BYTES
from jitcore.runtime.calling import abi, entry
from jitcore.runtime.cuda.array_protocols import Library, library_of
from jitcore.runtime.cuda.device_array import download, upload, write_back
from jitcore.runtime.cuda.device_views import is_device_view
from jitcore.runtime.cuda.driver import DEFAULT_STREAMS, gpu
from jitcore.utils import pytrees

R = TypeVar("R")

RUN_PLAINLY = object()  # what a dispatcher on device views gives in place of running the function as plain Python
_NESTED = (tuple, list, dict)
_SCALARS = (int, float, complex, str, type(None), np.generic)


class _Arguments:
    """One call's arguments, with a device view for each array that is on the GPU."""

    __slots__ = ("addresses", "args", "has_host_array", "keywords", "libraries", "passed")

    def __init__(self, args: tuple[Any, ...], keywords: dict[str, Any], library: Library | None) -> None:
        self.libraries = [library] if library else []
        self.addresses, self.has_host_array = 0, False
        self.passed: pytrees.Replacements = {}
        self.args = [*map(self.convert, args)]
        self.keywords = {name: self.convert(x) for name, x in keywords.items()} if keywords else keywords

    def convert(self, x: Any) -> Any:
        if isinstance(x, _NESTED):
            return pytrees.replace(x, self.convert_leaf, self.passed)
        pair = self.passed.get(key := id(x))
        if pair is None:
            pair = self.passed[key] = x, self.convert_leaf(x)
        return pair[1]

    def convert_leaf(self, x: Any) -> Any:
        cls: type = type(x)
        library = library_of(cls)
        if library is None or (made := library.read(x)) is None:
            self.has_host_array |= library is not None or (cls is np.ndarray and x.ndim > 0)
            return x
        if library not in self.libraries:
            self.libraries.append(library)
        self.addresses |= made.base.address  # type: ignore[union-attr]
        return made


class _Shortcut(NamedTuple):
    """For the usual kind of call: positional numbers, and distinct, aligned arrays of one library at `positions`."""

    library: Library
    positions: list[int]
    call: Callable[..., Any]

    def arguments(self, args: tuple[Any, ...]) -> list[Any] | None:
        """With their device views, unless this call is not so simple after all."""
        library, positions, _ = self
        if library.stream() not in DEFAULT_STREAMS or len({*map(id, args)}) < len(args):
            return None
        converted = [*args]
        for k in positions:
            made: Any = library.read(args[k])
            if made is None or made.base.address % PACK_BYTES:
                return None
            converted[k] = made
        return converted


class ResidentCalls:
    """Serves one function. There is a dispatcher for each library of results, and for whether all data is aligned."""

    def __init__(self, owner: Dispatcher, state: object = None) -> None:
        """`state` is a GPU array that the function reaches, where its arguments hold none."""
        self.owner, self.library = owner, library_of(cast(type, type(state)))
        self.dispatchers: dict[tuple[Library, bool], Dispatcher] = {}
        self.shortcuts: dict[tuple[type, ...], _Shortcut] = {}  # by the types of the arguments

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self.call(args, keywords)

    def accepts(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        return self.owner.settings.device == "cuda" or not _Arguments(args, keywords, None).has_host_array

    def _dispatcher(self, arguments: _Arguments) -> Dispatcher:
        device = self.owner.settings.device
        if device == "cpu":
            raise ValueError(f"{self.owner.name} is jitted with device='cpu', but an argument is on the GPU")
        if arguments.has_host_array and device is None:
            raise ValueError(
                f"the arguments of {self.owner.name} are on different devices, some on the GPU and some on the CPU: "
                "move them to one, or jit with device='cuda' to have NumPy arrays copied over"
            )
        key = arguments.libraries[0], arguments.addresses % PACK_BYTES == 0
        return self.dispatchers.get(key) or self.dispatchers.setdefault(key, self._new_dispatcher(*key))

    def _new_dispatcher(self, library: Library, aligned: bool) -> Dispatcher:
        owner = self.owner
        fallback = Fallback(lambda *args, **keywords: RUN_PLAINLY, owner.fallback.warner)
        settings = dataclasses.replace(owner.settings, device="cuda")
        return Dispatcher(DeviceAdapter(owner.function, library, aligned), settings, owner.programs, fallback)

    def call(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """The result, or `entry.MISS` if no argument is on the GPU."""
        shortcut = None if keywords else self.shortcuts.get(tuple(map(type, args)))
        try:
            converted = shortcut and shortcut.arguments(args)
            if shortcut and converted and (result := shortcut.call(*converted)) is not RUN_PLAINLY:
                return result
            return self._call(args, keywords)
        except BaseException as error:
            converted = None  # this frame is still running, so it cannot be cleared
            _forget_stand_ins(error)
            raise

    def _add_shortcut(self, args: tuple[Any, ...], arguments: _Arguments, dispatcher: Dispatcher) -> None:
        library, types = arguments.libraries[0], tuple(map(type, args))
        if types in self.shortcuts or library.frees_at_once or arguments.addresses % PACK_BYTES:
            return
        positions = [k for k, cls in enumerate(types) if not issubclass(cls, _SCALARS)]
        if all(library_of(types[k]) is library for k in positions):
            self.shortcuts[types] = _Shortcut(library, positions, dispatcher.entry.call)

    def _call(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        arguments = _Arguments(args, keywords, self.library)
        if not arguments.libraries:
            return entry.MISS
        dispatcher = self._dispatcher(arguments)
        if not keywords:
            self._add_shortcut(args, arguments, dispatcher)
        streams = []
        for library in arguments.libraries:
            if (stream := library.stream()) not in DEFAULT_STREAMS:
                gpu().order(stream, 0)
                streams.append(stream)
        try:
            result = dispatcher.entry.call(*arguments.args, **arguments.keywords)
            if result is not RUN_PLAINLY:
                return result
            return self.owner.function(*args, **keywords) if self.library else self._run_plainly(arguments)
        finally:
            for stream in streams:
                gpu().order(0, stream)
            for library in arguments.libraries:
                if library.frees_at_once:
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
            _forget_stand_ins(error)
            raise

    def _run_plainly(self, arguments: _Arguments) -> Any:
        """Run the function on copies on the host, and bring its writes and results to the device."""
        library, copies = arguments.libraries[0], pytrees.Replacements()

        def to_host(x: Any) -> Any:
            if not is_device_view(x):
                return x
            copy = download(x)
            copy.flags.writeable = x.flags.writeable
            return copy

        def to_gpu(x: Any) -> Any:
            return library.make(upload(x)) if type(x) is np.ndarray and x.dtype in abi.DTYPES else x

        args, keywords = pytrees.replace((arguments.args, arguments.keywords), to_host, copies)
        pairs = [(old, copies[id(new)][1]) for old, new in arguments.passed.values() if id(new) in copies]
        originals = {id(copy): (copy, old) for old, copy in pairs}
        try:
            return pytrees.replace(self.owner.function(*args, **keywords), to_gpu, originals)
        finally:
            for array, copy in copies.values():
                if is_device_view(array) and array.flags.writeable:
                    write_back(array, copy)
            for old, copy in pairs:
                if copy is not old and isinstance(old, list | dict):
                    contents = pytrees.replace(copy.copy(), to_gpu, originals)
                    old.clear()
                    (old.extend if isinstance(old, list) else old.update)(contents)


def _forget_stand_ins(error: BaseException | None) -> None:
    """A debugger or a test runner prints the variables of the frames in a traceback."""
    while error is not None:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__", "").startswith("jitcore."):
                with suppress(RuntimeError):  # it is still running
                    frame.clear()
        error = error.__cause__ or error.__context__
