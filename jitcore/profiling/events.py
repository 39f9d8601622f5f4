"""Events, and the recorders that receive them."""

from __future__ import annotations

import contextlib
import dataclasses
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Literal, NamedTuple

from jitcore.utils.locks import RECORDING

MAX_EVENTS = 100_000  # kept for the trace. The totals count every event.

Kind = Literal["scope", "call", "compile", "kernel", "library"]


class Share(NamedTuple):
    """The fraction of a kernel's instructions that come from one line."""

    file: str
    line: int
    fraction: float


@dataclasses.dataclass(eq=False, slots=True)
class Event:
    """A stretch of time on one thread. Until it ends, `seconds` and `bytes` are zero."""

    kind: Kind
    name: str
    scopes: tuple[str, ...]  # the names of the scopes and calls around it, outermost first
    thread: int
    start: float  # as `time.perf_counter` counts
    seconds: float = 0.0
    bytes: int = 0


Callback = Callable[[Event], object]


class Key(NamedTuple):
    """What makes two events the same row of a table."""

    kind: Kind
    name: str
    scopes: tuple[str, ...]
    shares: tuple[Share, ...]


@dataclasses.dataclass
class Total:
    calls: int = 0
    seconds: float = 0.0
    bytes: int = 0


class Recorder:
    def __init__(self, on_start: Callback | None, on_end: Callback | None, sample_rate: float) -> None:
        self.on_start, self.on_end, self._rate = on_start, on_end, sample_rate
        self._random = random.Random()  # its own, since the user's program may rely on the global one's sequence
        self._totals: dict[Key, Total] = {}
        self.events: list[Event] = []
        self.thread_names: dict[int, str] = {}

    def samples(self) -> bool:
        return bool(self.on_start or self.on_end) and self._random.random() < self._rate

    def record(self, event: Event, key: Key, compiling: float) -> None:
        with RECORDING:
            total = self._totals.get(key) or self._totals.setdefault(key, Total())
            total.calls += 1
            total.seconds += event.seconds - compiling
            total.bytes += event.bytes
            # A scope ends after what it holds, and must not lose its place to that.
            if len(self.events) < MAX_EVENTS * (2 if event.kind in ("scope", "call") else 1):
                self.events.append(event)
            if event.thread not in self.thread_names:
                self.thread_names[event.thread] = threading.current_thread().name

    def totals(self) -> dict[Key, Total]:
        with RECORDING:
            return {key: dataclasses.replace(total) for key, total in self._totals.items()}


@dataclasses.dataclass(slots=True)
class _Open:
    """An event that has not ended. Whoever sees its start sees its end."""

    event: Event
    shares: tuple[Share, ...]
    recorders: tuple[Recorder, ...]
    sampled: list[Recorder]
    outer: _Open | None
    compiling: float = 0.0  # the seconds of it that went into builds with probes, which the tables leave out


recorders: tuple[Recorder, ...] = ()  # those of the open profiles; replaced, never changed
_innermost: ContextVar[_Open | None] = ContextVar("innermost", default=None)  # each thread and task has its own
_in_callback = ContextVar("in_callback", default=False)


def begin(kind: Kind, name: str, shares: tuple[Share, ...] = ()) -> None:
    outer, listening = _innermost.get(), () if _in_callback.get() else recorders
    scopes = (*outer.event.scopes, outer.event.name) if outer else ()
    event = Event(kind, name, scopes, threading.get_native_id(), time.perf_counter())
    sampled = [recorder for recorder in listening if recorder.samples()]
    _innermost.set(_Open(event, shares, listening, sampled, outer))
    for recorder in sampled:
        _notify(recorder.on_start, event)


def end(start_ns: int | None = None, end_ns: int = 0, size: int = 0) -> None:
    """End the innermost event. Native code passes its own times, which leave out any wait for the GIL."""
    current = _innermost.get()
    assert current is not None
    event = current.event
    if start_ns is None:
        event.seconds = time.perf_counter() - event.start
    else:
        event.start, event.seconds, event.bytes = start_ns / 1e9, (end_ns - start_ns) / 1e9, size
    _innermost.set(current.outer)
    if current.outer:
        current.outer.compiling += event.seconds if event.kind == "compile" else current.compiling
    key = Key(event.kind, event.name, () if event.kind == "compile" else event.scopes, current.shares)
    for recorder in current.recorders:
        recorder.record(event, key, current.compiling)
    for recorder in current.sampled:
        _notify(recorder.on_end, event)


@contextlib.contextmanager
def span(kind: Kind, name: str) -> Iterator[None]:
    outer = _innermost.get()
    try:
        begin(kind, name)
        yield
    finally:
        # A kernel that raised has not ended its own event. Each one is ended even if a callback raises too.
        with contextlib.ExitStack() as endings:
            inner = _innermost.get()
            while inner is not None and inner is not outer:
                endings.callback(end)
                inner = inner.outer


def _notify(callback: Callback | None, event: Event) -> None:
    """What a callback itself runs is not recorded, or one that calls a jitted function would never return."""
    if callback is not None:
        token = _in_callback.set(True)
        try:
            callback(event)
        finally:
            _in_callback.reset(token)
