"""The profile that users open, and its tables."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import linecache
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from jitcore.profiling import events, probed_builds
from jitcore.profiling.events import Callback, Event, Total
from jitcore.runtime import entry
from jitcore.utils.formatting import duration, size, table
from jitcore.utils.locks import RECORDING
from jitcore.utils.source_files import short_name

_SHOWN = 20  # rows of the tables of kernels and lines
_WIDTH = 56  # characters of a source line, so that a row fits in a notebook


@dataclasses.dataclass(frozen=True)
class Row:
    """Totals over a profile. A scope has no place, so its `file` is empty and its `line` is 0."""

    name: str
    file: str
    line: int
    calls: int
    seconds: float
    bytes: int


def profile(*, on_start: Callback | None = None, on_end: Callback | None = None, sample_rate: float = 1.0) -> Profile:
    """`with profile() as p:` records each call, kernel and library call of compiled code, on every thread.

    The callbacks get a random `sample_rate` of the events, on the thread of the event. The tables count them all.
    """
    if not 0 <= sample_rate <= 1:
        raise ValueError(f"sample_rate must be from 0 to 1, not {sample_rate!r}")
    if not all(callback is None or callable(callback) for callback in (on_start, on_end)):
        raise TypeError("on_start and on_end must be functions that take an event")
    return Profile(events.Recorder(on_start, on_end, sample_rate))


class Profile:
    """`str()` gives its tables, and so does a notebook. Entering it again adds to them."""

    def __init__(self, recorder: events.Recorder) -> None:
        self._recorder = recorder

    def __enter__(self) -> Self:
        with RECORDING:
            if self._recorder in events.recorders:
                raise RuntimeError("this profile is open already")
            events.recorders += (self._recorder,)
            entry.divert_all(probed_builds.serve)
        return self

    def __exit__(self, *error: object) -> None:
        with RECORDING:
            events.recorders = tuple(other for other in events.recorders if other is not self._recorder)
            if not events.recorders:
                entry.divert_all(None)

    def scope(self, name: str) -> contextlib.AbstractContextManager[None]:
        """Time a block under a name of your own. Scopes nest, on each thread separately."""
        return events.span("scope", str(name))

    @property
    def kernels(self) -> list[Row]:
        """Kernels and library calls, the slowest first. Each is placed at the line that has most of its work."""
        merged: dict[tuple[str, tuple[events.Share, ...]], list[Total]] = {}
        for key, total in self._recorder.totals().items():
            if key.shares:
                merged.setdefault((key.name, key.shares), []).append(total)
        return _slowest_first(
            _row(name, *max(shares, key=lambda share: share.fraction)[:2], totals)
            for (name, shares), totals in merged.items()
        )

    @property
    def lines(self) -> list[Row]:
        """Source lines, named by their text. A fused kernel's time and bytes are shared out among its lines."""
        parts: dict[tuple[str, int], list[Total]] = {}
        for key, total in self._recorder.totals().items():
            for file, line, fraction in key.shares:
                part = Total(total.calls, total.seconds * fraction, round(total.bytes * fraction))
                parts.setdefault((file, line), []).append(part)
        return _slowest_first(_row(linecache.getline(*place).strip(), *place, each) for place, each in parts.items())

    @property
    def scopes(self) -> list[Row]:
        """Scopes and calls, each after the one around it, under names such as "epoch/step". "compiling" is last."""
        return [dataclasses.replace(row, name="/".join(path)) for path, row in self._scopes()]

    def _scopes(self) -> list[tuple[tuple[str, ...], Row]]:
        own: dict[tuple[str, ...], list[Total]] = {}
        for key, total in self._recorder.totals().items():
            if not key.shares:
                own.setdefault((*key.scopes, key.name), []).append(total)
            for depth in range(len(key.scopes)):
                own.setdefault(key.scopes[: depth + 1], []).append(Total(bytes=total.bytes))
        rows = {path: _row(path[-1], "", 0, totals) for path, totals in own.items()}
        paths = sorted(rows, key=lambda path: (path == ("compiling",), path))
        return [(path, rows[path]) for path in paths if rows[path].calls]

    def __str__(self) -> str:
        scopes = [dataclasses.replace(row, name="  " * (len(path) - 1) + row.name) for path, row in self._scopes()]
        lines = [dataclasses.replace(row, name=_clipped(row.name)) for row in self.lines]
        parts = [_table("scope", scopes), _table("kernel", self.kernels, _SHOWN), _table("line", lines, _SHOWN)]
        return "\n\n".join(filter(None, parts)) or "no compiled function was called"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def save_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events as JSON, for Perfetto and chrome://tracing."""
        threads = [
            {"ph": "M", "name": "thread_name", "pid": os.getpid(), "tid": thread, "args": {"name": name}}
            for thread, name in dict(self._recorder.thread_names).items()
        ]
        spans = [_chrome_event(event) for event in sorted(self._recorder.events, key=lambda event: event.start)]
        Path(path).write_text(json.dumps({"traceEvents": threads + spans}), encoding="utf-8")


def _row(name: str, file: str, line: int, totals: list[Total]) -> Row:
    calls, seconds, moved = map(sum, zip(*map(dataclasses.astuple, totals), strict=True))
    return Row(name, file, line, calls, seconds, moved)


def _slowest_first(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -row.seconds)


def _table(title: str, rows: list[Row], limit: int | None = None) -> str:
    cells = [
        (
            duration(row.seconds),
            str(row.calls),
            duration(row.seconds / row.calls),
            size(row.bytes),
            f"{short_name(row.file)}:{row.line}  {row.name}" if row.file else row.name,
        )
        for row in rows[:limit]
    ]
    more = [("", "", "", "", f"and {len(rows) - len(cells)} more")] * (len(rows) > len(cells))
    return table([("time", "calls", "each", "bytes", title), *cells, *more], ">>>><") if rows else ""


def _clipped(text: str) -> str:
    return text if len(text) <= _WIDTH else text[: _WIDTH - 3] + "..."


def _chrome_event(event: Event) -> dict[str, object]:
    times = {"ts": event.start * 1e6, "dur": event.seconds * 1e6}
    details = {"args": {"bytes": event.bytes}} if event.bytes else {}
    return {"ph": "X", "name": event.name, "cat": event.kind, "pid": os.getpid(), "tid": event.thread} | times | details
