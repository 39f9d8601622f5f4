"""Pickles jitted functions. Only the function and its settings travel: the other side compiles for its own CPU."""

from __future__ import annotations

import contextlib
import io
import linecache
import marshal
import pickle
import pkgutil
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import cloudpickle

from jitcore.settings import Settings

if TYPE_CHECKING:
    from jitcore.api.jitted import Jitted

Sources = dict[str, list[str]]  # the lines of each file
Reduction = str | tuple[Any, ...]


def reduce(jitted: Jitted[..., Any]) -> Reduction:
    """What has a name pickles as a plain function would. What has none, such as a lambda, pickles by value."""
    function = jitted.__wrapped__
    if _is_found_by_name(jitted):
        return jitted.__qualname__ if jitted.__module__ != "__main__" else (jitted._pickle_handle, ())
    if isinstance(function, types.FunctionType) and not _is_found_by_name(function):
        return _from_bytes, _by_value(jitted)
    spare = None
    if isinstance(function, types.FunctionType) and function.__module__ == "__main__":
        with contextlib.suppress(pickle.PicklingError, TypeError):  # only a pickler that goes by value needs it
            spare = _by_value(jitted)
    return _from_function, (function, jitted._settings, spare)


def handle(jitted: Jitted[..., Any]) -> Callable[[], Jitted[..., Any]]:
    """A plain function that returns `jitted`, and that can be looked up as its attribute.

    `pickle` sends the functions of `__main__` by name, so that they see the globals of the other process.
    cloudpickle sends them by value, since a notebook cannot be imported. Each does the same with this one.
    """
    held = _Held(jitted)

    def get() -> Jitted[..., Any]:
        return held.jitted

    get.__module__, get.__qualname__ = jitted.__module__, f"{jitted.__qualname__}._pickle_handle"
    return get


class _Held:
    """A jitted function that pickles by value."""

    def __init__(self, jitted: Jitted[..., Any]) -> None:
        self.jitted = jitted

    def __reduce__(self) -> Reduction:
        return _held_from_bytes, _by_value(self.jitted)


def _is_found_by_name(function: Any) -> bool:
    found: Any = sys.modules.get(function.__module__)
    for part in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found is function


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also collects the source of the code that it sends, because that is what the compiler reads."""

    def __init__(self, file: io.BytesIO, jitted_class: type[Jitted[..., Any]]) -> None:
        super().__init__(file)
        self.jitted_class = jitted_class
        self.sources: Sources = {}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, types.CodeType):
            if lines := linecache.getlines(obj.co_filename):
                self.sources[obj.co_filename] = lines
            return marshal.loads, (marshal.dumps(obj),)  # cloudpickle would drop the name of the file
        if isinstance(obj, self.jitted_class) and (obj.__module__ == "__main__" or not _is_found_by_name(obj)):
            # It is made empty and filled afterwards, so that a function may refer to itself.
            return object.__new__, (self.jitted_class,), (obj.__wrapped__, obj._settings), None, None, _fill
        return super().reducer_override(obj)


def _by_value(jitted: Jitted[..., Any]) -> tuple[bytes, Sources]:
    file = io.BytesIO()
    pickler = _Pickler(file, type(jitted))
    pickler.dump(jitted)
    return file.getvalue(), pickler.sources


def _fill(jitted: Jitted[..., Any], state: tuple[Callable[..., Any], Settings]) -> None:
    type(jitted).__init__(jitted, *state)


def _from_bytes(data: bytes, sources: Sources) -> Jitted[..., Any]:
    for file, lines in sources.items():
        if not linecache.getlines(file):
            linecache.cache[file] = (sum(map(len, lines)), None, lines, file)  # with no date it is never checked
    jitted: Jitted[..., Any] = pickle.loads(data)
    return jitted


def _held_from_bytes(data: bytes, sources: Sources) -> _Held:
    return _Held(_from_bytes(data, sources))


def _from_function(
    function: Callable[..., object], settings: Settings, spare: tuple[bytes, Sources] | None
) -> Jitted[..., Any]:
    """A function that did not come by name has lost its source on the way, which the spare copy has kept."""
    if spare is not None and not _is_found_by_name(function):
        return _from_bytes(*spare)
    cls: type[Jitted[..., Any]] = pkgutil.resolve_name("jitcore.api:Jitted")  # by name, as a pickle finds any class
    return cls(function, settings)
