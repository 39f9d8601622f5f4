"""Calls whose arrays are on the GPU already. They are compiled and run on stand-ins, and their results stay there."""

from __future__ import annotations

import dataclasses
import functools
import operator
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

import numpy as np

from jitcore.dispatch import Declined, Dispatcher
from jitcore.errors import describe
from jitcore.explain import Report
from jitcore.interop import trees
from jitcore.ir.ops.gpu import PACK_BYTES
from jitcore.ir.types import OBJECT
from jitcore.runtime import abi, adapters, entry, sites
from jitcore.runtime.cuda.arrays import download, upload, write_back
from jitcore.runtime.cuda.driver import DEFAULT_STREAMS, gpu
from jitcore.runtime.cuda.libraries import Library, library_of
from jitcore.runtime.cuda.standins import DeviceMemory, address_of, is_stand_in
from jitcore.trace import tracer
from jitcore.trace.sizes import SizeHistory

_RUN_PLAINLY = object()  # what a dispatcher on stand-ins gives in place of running the function as plain Python
_NESTED = (tuple, list, dict)
_SCALARS = (int, float, complex, str, type(None), np.generic)
# The templates that only put their arguments into a result or an object, and do not look inside them.
_CONTAINERS = {
    sites.make_tuple,
    sites.make_list,
    sites.make_dict,
    sites.make_named_tuple,
    sites.make_instance,
    sites.choose,
    setattr,
    operator.setitem,
    adapters.overwrite,
}


class _Arguments:
    """One call's arguments, with a stand-in for each array that is on the GPU."""

    __slots__ = ("addresses", "args", "has_host_array", "keywords", "libraries", "passed")

    def __init__(self, args: tuple[Any, ...], keywords: dict[str, Any], library: Library | None) -> None:
        self.libraries = [library] if library else []
        self.addresses, self.has_host_array = 0, False
        self.passed: trees.Replacements = {}
        self.args = [*map(self.convert, args)]
        self.keywords = {name: self.convert(x) for name, x in keywords.items()} if keywords else keywords

    def convert(self, x: Any) -> Any:
        if isinstance(x, _NESTED):
            return trees.replace(x, self.convert_leaf, self.passed)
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
        """With their stand-ins, unless this call is not so simple after all."""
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
        self.dispatchers: dict[tuple[Library, bool], OnStandIns] = {}
        self.shortcuts: dict[tuple[type, ...], _Shortcut] = {}  # by the types of the arguments

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self.call(args, keywords)

    def accepts(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        return self.owner.settings.device == "cuda" or not _Arguments(args, keywords, None).has_host_array

    def _dispatcher(self, arguments: _Arguments) -> OnStandIns:
        device = self.owner.settings.device
        if device == "cpu":
            raise ValueError(f"{self.owner.name} is jitted with device='cpu', but an argument is on the GPU")
        if arguments.has_host_array and device is None:
            raise ValueError(
                f"the arguments of {self.owner.name} are on different devices, some on the GPU and some on the CPU: "
                "move them to one, or jit with device='cuda' to have NumPy arrays copied over"
            )
        key = arguments.libraries[0], arguments.addresses % PACK_BYTES == 0
        return self.dispatchers.get(key) or self.dispatchers.setdefault(key, OnStandIns(self.owner, *key))

    def call(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """The result, or `entry.MISS` if no argument is on the GPU."""
        shortcut = None if keywords else self.shortcuts.get(tuple(map(type, args)))
        try:
            converted = shortcut and shortcut.arguments(args)
            if shortcut and converted and (result := shortcut.call(*converted)) is not _RUN_PLAINLY:
                return result
            return self._call(args, keywords)
        except BaseException as error:
            converted = None  # this frame is still running, so it cannot be cleared
            _forget_stand_ins(error)
            raise

    def _add_shortcut(self, args: tuple[Any, ...], dispatcher: OnStandIns) -> None:
        library, types = dispatcher.library, tuple(map(type, args))
        positions = [k for k, cls in enumerate(types) if not issubclass(cls, _SCALARS)]
        if dispatcher.aligned and not library.frees_at_once and all(library_of(types[k]) is library for k in positions):
            self.shortcuts[types] = _Shortcut(library, positions, dispatcher.entry.call)

    def _call(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        arguments = _Arguments(args, keywords, self.library)
        if not arguments.libraries:
            return entry.MISS
        dispatcher = self._dispatcher(arguments)
        if not keywords:
            self._add_shortcut(args, dispatcher)
        streams = []
        for library in arguments.libraries:
            if (stream := library.stream()) not in DEFAULT_STREAMS:
                gpu().order(stream, 0)
                streams.append(stream)
        try:
            result = dispatcher.entry.call(*arguments.args, **arguments.keywords)
            if result is not _RUN_PLAINLY:
                return result
            return self.owner.function(*args, **keywords) if self.library else self._run_plainly(arguments)
        finally:
            for stream in streams:
                gpu().order(0, stream)
            for library in arguments.libraries:
                if library.frees_at_once:
                    gpu().synchronize()

    def explain(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Report | None:
        arguments = _Arguments(args, keywords, self.library)
        try:
            return (
                self._dispatcher(arguments).explain(tuple(arguments.args), arguments.keywords)
                if arguments.libraries
                else None
            )
        except BaseException as error:
            _forget_stand_ins(error)
            raise

    def _run_plainly(self, arguments: _Arguments) -> Any:
        """Run the function on copies on the host, and bring its writes and results to the device."""
        library, copies = arguments.libraries[0], trees.Replacements()

        def to_host(x: Any) -> Any:
            if not is_stand_in(x):
                return x
            copy = download(x)
            copy.flags.writeable = x.flags.writeable
            return copy

        def to_gpu(x: Any) -> Any:
            return library.make(upload(x)) if type(x) is np.ndarray and x.dtype in abi.DTYPES else x

        args, keywords = trees.replace((arguments.args, arguments.keywords), to_host, copies)
        pairs = [(old, copies[id(new)][1]) for old, new in arguments.passed.values() if id(new) in copies]
        originals = {id(copy): (copy, old) for old, copy in pairs}
        try:
            return trees.replace(self.owner.function(*args, **keywords), to_gpu, originals)
        finally:
            for array, copy in copies.values():
                if is_stand_in(array) and array.flags.writeable:
                    write_back(array, copy)
            for old, copy in pairs:
                if copy is not old and isinstance(old, list | dict):
                    contents = trees.replace(copy.copy(), to_gpu, originals)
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


class OnStandIns(Dispatcher):
    """Compiles for stand-ins, and gives results as arrays of one library."""

    def __init__(self, owner: Dispatcher, library: Library, aligned: bool) -> None:
        super().__init__(owner.function, dataclasses.replace(owner.settings, device="cuda"))
        self.library, self.aligned = library, aligned
        self.programs, self._warned = owner.programs, owner._warned
        self.plain = lambda *args, **keywords: _RUN_PLAINLY

    def _trace(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tracer.Traced:
        traced = super()._trace(args, keywords)
        for param, example in zip(traced.function.body.args, traced.examples, strict=True):
            if param.type is OBJECT and any(map(is_stand_in, trees.leaves(example))):
                what = (
                    "it changes or passes on a list or dict that holds GPU arrays, or has one that NumPy could not read"
                )
                raise Declined(describe(what, None, "pass the arrays themselves"), None, traced.guards)
        return traced

    def _run_tracer(self, args: Sequence[Any], keywords: dict[str, Any], sizes: SizeHistory) -> tracer.Traced:
        readers: list[Callable[[Any], object]] = []

        def adapter(x: Any) -> Callable[[Any], object] | None:
            """One call follows one library's stream, so arrays of any other stay unread."""
            if library_of(cast(type, type(x))) is self.library:
                with suppress(TypeError):
                    if self.library.read(x) is not None:
                        readers.append(self._read_aligned if self._read_aligned(x) is not None else self.library.read)
                        return readers[-1]
            return None

        traced = tracer.trace(self.function, args, keywords, sizes, adapter)
        if not self.aligned or self.library.read in readers:
            traced.function.attrs["misaligned"] = True
        return traced

    def _read_aligned(self, array: Any) -> object:
        made = self.library.read(array)
        return made if made is not None and address_of(made) % PACK_BYTES == 0 else None

    def _calls_for_state(self, refused: tracer.Refused, args: Any, keywords: Any) -> None:
        return None

    def _sites(self, table: Sequence[sites.SiteInfo]) -> list[entry.Site]:
        return [
            dataclasses.replace(native, handler=self._handler(site, native.handler))
            if any(isinstance(leaf, abi.Array) for leaf in site.leaves) and native.handler is not entry.Shortcut.NONE
            else native
            for site, native in zip(table, super()._sites(table), strict=True)
        ]

    def _handler(self, site: sites.SiteInfo, native: object) -> Callable[..., Any]:
        """A stand-in becomes an array of the caller's library, or one on the host if the site would look inside it."""
        export = functools.partial(_export, self.library)
        if native is entry.Shortcut.SINGLE:
            return export
        read = set(_payloads_read(site.template, inside=False))
        converters = [_fetch if position in read else export for position in range(len(site.leaves))]
        return lambda *payload: site(*[convert(x) for convert, x in zip(converters, payload, strict=True)])


def _export(library: Library, x: Any) -> Any:
    if not is_stand_in(x):
        return x
    return base.holder if type(base := x.base) is DeviceMemory else library.make(x)


def _fetch(x: Any) -> Any:
    return download(x) if is_stand_in(x) else x


def _payloads_read(template: sites.Template, *, inside: bool) -> Iterator[int]:
    if isinstance(template, sites.Payload) and inside:
        yield template.position
    elif isinstance(template, sites.Apply):
        looks = inside or not any(template.function is container for container in _CONTAINERS)
        for child in (*template.args, *template.keywords.values()):
            yield from _payloads_read(child, inside=looks)
