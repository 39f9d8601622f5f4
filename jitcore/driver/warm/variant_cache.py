"""Keeps the guards and sites of a function's variants on disk, beside their programs."""

from __future__ import annotations

import hashlib
import os
import types
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jitcore.driver.disk_cache import DiskCache
from jitcore.driver.tuning import tuned_for
from jitcore.driver.warm import portable
from jitcore.runtime.calling.guards import Guard
from jitcore.runtime.calling.sites import SiteInfo
from jitcore.settings import Settings
from jitcore.toolchain import target

if TYPE_CHECKING:
    from jitcore.trace.boundary import size_policy


class Stored(NamedTuple):
    """A variant, and what the dispatcher knew once it had made it."""

    guards: tuple[Guard, ...]
    sites: tuple[SiteInfo, ...]
    repeatable: tuple[int, ...]  # the sites at which the call can start again
    terms: tuple[int, float, int | None] | None  # of its ledger
    program: str  # its key
    sizes: size_policy.State
    recompilations: tuple[str, ...]


class VariantCache:
    """The variants of one function, in order.

    A trace depends on those before it, through the sizes that they have seen. So an entry's key covers all earlier
    entries, and a process gets the programs, and the bits, that it would have got by tracing.
    The key only proposes an entry: the guards decide.
    """

    def __init__(self, function: types.FunctionType, settings: Settings) -> None:
        code = function.__code__
        self.count = 0  # of the variants that have been taken or put
        self._function, self._disk, self._file = function, DiskCache(), f"file {code.co_filename}"
        place = code.co_filename, code.co_firstlineno, code.co_qualname, function.__name__
        here = replace(settings, target=target.host(), options=tuned_for(target.host(), settings.options))
        self._history = f"variant {place} {here}"

    @classmethod
    def of(cls, function: Callable[..., Any], settings: Settings) -> VariantCache | None:
        is_wanted = settings.cache and settings.device != "cuda" and settings.target is None
        return cls(function, settings) if is_wanted and type(function) is types.FunctionType else None

    def is_promising(self) -> bool:
        """Whether variants have been stored for any function in the same file."""
        return not os.environ.get("JITCORE_DUMP") and self._disk.get(self._file) is not None

    def take(self, args: Sequence[Any], keywords: Mapping[str, Any], accepts: Callable[[Stored], bool]) -> bool:
        """Offer the next variant for such a call, if there is one and this process has all that it refers to."""
        if (data := self._disk.get(key := self._key(args, keywords))) is None:
            return False
        try:
            stored = Stored(*portable.loads(data, self._function, [*args, *keywords.values()]))
        except portable.NotPortable:
            return False
        if is_accepted := accepts(stored):
            self._advance(key, data)
        return is_accepted

    def put(self, args: Sequence[Any], keywords: Mapping[str, Any], stored: Stored) -> None:
        with suppress(portable.NotPortable, RecursionError):
            key, data = self._key(args, keywords), portable.dumps(tuple(stored), self._function, stored.guards)
            for entry, contents, name in ((key, data, "guards"), (self._file, b"", "file")):
                if self._disk.get(entry) != contents:
                    self._disk.put(entry, contents, f"({name} of {self._function.__name__})")
            self._advance(key, data)

    def _key(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> str:
        arrays = [(x.dtype.char, x.shape) if type(x) is np.ndarray else None for x in (*args, *keywords.values())]
        return f"{self._history} {tuple(keywords)} {arrays}"

    def _advance(self, key: str, data: bytes) -> None:
        self._history = hashlib.sha256(key.encode(errors="surrogatepass") + data).hexdigest()
        self.count += 1
