"""Serves calls with stored variants, until one needs the compiler."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jitcore.driver.disk_cache import DiskCache
from jitcore.driver.ledger import Ledger, Terms
from jitcore.driver.warm.variant_cache import Stored, VariantCache
from jitcore.runtime import entry
from jitcore.runtime.calling import tracebacks
from jitcore.runtime.program import Program, native_sites
from jitcore.utils.compile_lock import holds_compile_lock

if TYPE_CHECKING:
    from jitcore.driver.dispatcher import Dispatcher


class WarmStart:
    """It owns the entry point until it hands that over, with all that it has loaded, to a dispatcher."""

    def __init__(self, function: Callable[..., Any], cache: VariantCache, make: Callable[[], Dispatcher]) -> None:
        self._cache, self._function, self._make = cache, function, make
        self.variants: list[entry.Variant] = []
        self.ledgers: list[Ledger] = []
        self.programs: dict[str, Program] = {}
        self.latest: Stored | None = None
        self._dispatcher: Dispatcher | None = None
        self._first_miss = self._miss  # kept, since it is still running when the next line's object lets go of it
        self._on_miss = functools.partial(self._first_miss)  # it can be pointed elsewhere, and has no frame of its own
        entry.load_support(DiskCache())
        self.entry = entry.Entry(self._on_miss)

    @property
    def compilations(self) -> int:
        return len(self.programs)

    def dispatcher(self) -> Dispatcher:
        return self._dispatcher or self._hand_over()

    @holds_compile_lock
    def _hand_over(self) -> Dispatcher:
        if self._dispatcher is None:
            dispatcher = self._make()
            self._on_miss.__setstate__((dispatcher.take_over(self), (), {}, None))  # type: ignore[attr-defined]
            self._dispatcher = dispatcher
        return self._dispatcher

    def _miss(self, /, *args: Any, **keywords: Any) -> Any:
        serve = self._function
        if not sys.is_finalizing():  # when imports fail
            self._prepare(len(self.variants), args, keywords)
            serve = self.entry.call
        try:
            return serve(*args, **keywords)
        except BaseException as error:
            tracebacks.drop_own_frames(error)
            raise

    @holds_compile_lock
    def _prepare(self, tried: int, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if self._dispatcher is not None or tried < len(self.variants):  # another thread has been quicker
            return
        if self.entry.diversion or not self._cache.take(args, keywords, functools.partial(self._add, args, keywords)):
            self._hand_over()

    def _add(self, args: tuple[Any, ...], keywords: dict[str, Any], stored: Stored) -> bool:
        shape = len(args), tuple(keywords)
        if not entry.accepts(shape, stored.guards, args, keywords):
            return False
        if stored.program not in self.programs:
            if (code := DiskCache().get(stored.program)) is None:
                return False
            self.programs[stored.program] = Program(code)
        ledger = Ledger(self.entry, lambda: self._function, stored.terms and Terms(*stored.terms))
        program, recover = self.programs[stored.program], functools.partial(self._recover, stored, ledger)
        variant = ledger.open(shape, stored.guards, program, native_sites(stored.sites), recover)
        self.variants.append(variant)
        self.ledgers.append(ledger)
        self.entry.add(variant)
        self.latest = stored
        return True

    def _recover(
        self, stored: Stored, ledger: Ledger, site: int, error: BaseException, args: Any, keywords: Any
    ) -> Any:
        try:
            if site < 0 or (self._dispatcher is None and sys.is_finalizing()):
                raise error
            return self.dispatcher().recover(stored.sites, stored.repeatable, ledger, site, error, args, keywords)
        except BaseException as raised:
            tracebacks.drop_own_frames(raised)
            raise
        finally:
            del error  # the traceback may hold this frame, which would otherwise hold the error and the arguments
