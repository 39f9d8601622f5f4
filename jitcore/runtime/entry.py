"""The way into compiled code: a builtin that checks guards, runs a variant and boxes its result, all natively."""

from __future__ import annotations

import ctypes
import enum
import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, NamedTuple

from jitcore.runtime import threads
from jitcore.runtime.calling.abi import Leaf
from jitcore.runtime.calling.guards import Guard
from jitcore.runtime.native import loader
from jitcore.runtime.native.guard_encoding import Arena, GuardProgram, encode_leaves
from jitcore.runtime.native.state import STATE
from jitcore.runtime.native.variant_records import SiteRecord, Tally, VariantRecord
from jitcore.runtime.platform.cpython_layout import python_function
from jitcore.utils import locks
from jitcore.utils.records import Record

MISS: Final = object()  # what `Variant.call` returns when the guards fail

# Given the site's index (-1 if there is none), the exception and the call's arguments, it raises or gives a result.
Recover = Callable[[int, BaseException, tuple[Any, ...], dict[str, Any]], Any]

# Given an entry's owner and a call's arguments, it serves the call.
Diversion = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]

_new_builtin = python_function(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)


class Shortcut(enum.Enum):
    """Handlers that need no Python call."""

    NONE = enum.auto()
    SINGLE = enum.auto()  # the one leaf
    TUPLE = enum.auto()  # of all the leaves


class NativeCall(NamedTuple):
    """`Verdict code(ctx, data, payload, result_words, made)` stands in for a library call, unless it rejects it.

    It fills the result words itself, or else stores at `made` a new reference to what the handler would give.
    """

    code: int
    data: bytes


class Site(Record):
    """A place where native code talks to Python: `handler` is called with the payload, boxed by `leaves`.

    In a library call, `guards` see the handler's result as `Argument(0)`, and their `Read`s fill the result words.
    """

    leaves: tuple[Leaf, ...]
    handler: Callable[..., Any] | Shortcut
    guards: tuple[Guard, ...] = ()
    native: NativeCall | None = None

    def __post_init__(self) -> None:
        if self.handler is Shortcut.SINGLE and len(self.leaves) != 1:
            raise ValueError(f"Shortcut.SINGLE needs exactly one leaf, not {len(self.leaves)}")


class PackedVariant(NamedTuple):
    """All that a running call needs, so that one reference to it outlasts the removal of its variant."""

    record: bytes
    arena: Arena


class Variant:
    """A program, and the conditions under which it serves a call.

    `call_shape` is the number of positional arguments and the names of the keywords, in order. `code` is the
    address of `void host(ptr ctx, ptr input_words)`, and `keep` is whatever keeps it loaded. With `python` in
    place of `code`, a matching call is forwarded to that callable. Its `tally` counts the calls, and may limit them.
    While that `is_watched`, `watcher` gets the arguments of each call that `code` has finished.
    """

    def __init__(
        self,
        call_shape: tuple[int, tuple[str, ...]],
        guards: Iterable[Guard],
        *,
        code: int | None = None,
        sites: Sequence[Site] = (),
        recover: Recover | None = None,
        keep: object = None,
        python: Callable[..., Any] | None = None,
        watcher: Callable[..., None] | None = None,
    ) -> None:
        if (code is None) == (python is None):
            raise ValueError("a variant needs either `code` or `python`")
        self.is_python = python is not None
        self.call_shape, self.guards = call_shape, tuple(guards)
        positional, keywords = call_shape
        arena = Arena()
        self.tally = Tally(limit=sys.maxsize)
        arena.keep((keep, self.tally))
        program = GuardProgram(self.guards, positional + len(keywords), arena)
        record = VariantRecord(
            positional=positional,
            keywords=arena.keep(tuple(keywords)),
            guards=program.address,
            slot_count=program.slot_count,
            word_count=program.word_count,
            code=code,
            python=None if python is None else arena.keep(python),
            sites=arena.array(_site_record(site, arena) for site in sites),
            recover=arena.keep(_reraise if recover is None else recover),
            tally=ctypes.addressof(self.tally),
            watcher=watcher and arena.keep(watcher),
        )
        self.packed = PackedVariant(bytes(record), arena)

    @locks.cached_property
    def call(self) -> Callable[..., Any]:
        """Runs just this variant, and returns `MISS` if its guards fail."""
        return _builtin([self.packed], _give_miss)


def accepts(
    call_shape: tuple[int, tuple[str, ...]], guards: Iterable[Guard], args: Sequence[Any], keywords: dict[str, Any]
) -> bool:
    """Whether the call passes the guards."""
    return Variant(call_shape, guards, python=lambda *args, **keywords: None).call(*args, **keywords) is not MISS


class Entry:
    """`call` tries the variants, newest first, and passes on to `miss` a call that none of them accepts.

    Variants may be added and removed while other threads are in calls: each change is one step of a list.
    While there is a `diversion`, every call misses, and `miss` must hand it on. So other calls never test for one.
    """

    def __init__(self, miss: Callable[..., Any]) -> None:
        self._variants: list[PackedVariant] = []
        self._tried: list[PackedVariant] = []
        self.call = _builtin(self._tried, miss)
        _divertible[id(self)] = self
        self.diversion = _diversion

    def add(self, variant: Variant, *, last_resort: bool = False) -> None:
        self._variants.insert(0 if last_resort else len(self._variants), variant.packed)
        self._show_variants()

    def add_before(self, other: Variant, variant: Variant) -> None:
        """So that it is tried just before the other."""
        self._variants.insert(self._variants.index(other.packed) + 1, variant.packed)
        self._show_variants()

    def remove(self, variant: Variant) -> None:
        self._variants.remove(variant.packed)
        self._show_variants()

    def divert(self, diversion: Diversion | None) -> None:
        self.diversion = diversion
        self._show_variants()

    def never_divert(self) -> None:
        del _divertible[id(self)]
        self.divert(None)

    def _show_variants(self) -> None:
        self._tried[:] = () if self.diversion else self._variants


_divertible: weakref.WeakValueDictionary[int, Entry] = weakref.WeakValueDictionary()
_diversion: Diversion | None = None


def divert_all(diversion: Diversion | None) -> None:
    """Divert the entries that exist and those to come, or with None stop doing so."""
    global _diversion
    _diversion = diversion
    for reference in _divertible.valuerefs():
        if (entry := reference()) is not None:
            entry.divert(diversion)


def load_support(cache: loader.Cache | None = None) -> None:
    """Load the support module, unless it is loaded. That happens on first use: call this before to give a `cache`."""
    threads.get_num_threads()  # settles the default, which native code cannot work out
    loader.load(cache)


def imports() -> dict[str, int]:
    """The addresses of the support functions, for generated code to call."""
    load_support()
    return dict(loader.load())


def _builtin(variants: list[PackedVariant], miss: Callable[..., Any]) -> Callable[..., Any]:
    load_support()
    builtin: Callable[..., Any] = _new_builtin(ctypes.addressof(STATE.entry_method), (variants, miss), None)
    return builtin


def _site_record(site: Site, arena: Arena) -> SiteRecord:
    leaves = () if site.handler is Shortcut.NONE else site.leaves
    program = GuardProgram(site.guards, 1, arena)
    return SiteRecord(
        leaves=encode_leaves(leaves, arena),
        leaf_count=len(leaves),
        handler=None if isinstance(site.handler, Shortcut) else arena.keep(site.handler),
        as_tuple=site.handler is not Shortcut.NONE and site.handler is not Shortcut.SINGLE,
        guards=program.address,
        slot_count=program.slot_count,
        owner_words=arena.array(map(ctypes.c_int64, program.owner_words)),
        owner_count=len(program.owner_words),
        native=site.native and site.native.code,
        native_data=site.native and arena.array([site.native.data]),
    )


def _give_miss(*args: Any, **kwargs: Any) -> object:
    return MISS


def _reraise(site: int, exception: BaseException, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    raise exception
