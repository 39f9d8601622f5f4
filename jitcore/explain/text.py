"""A report for the terminal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from jitcore.explain import listing
from jitcore.utils.source_files import cell_name, short_name

if TYPE_CHECKING:
    from jitcore.explain.report import Report

_MAX_LABELS = 4  # beside one line


def render(report: Report) -> str:
    blocks = [
        [f"{report.name}: {listing.summary(report)}"],
        *_source(listing.excerpts(report)),
        *map(_work, listing.work_of(report)),
        ["# schedule", *report.schedule.splitlines()] * bool(report.schedule),
        listing.remarks(report),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _source(excerpts: list[listing.Excerpt]) -> Iterator[list[str]]:
    width = max((len(_labels(line)) for excerpt in excerpts for line in excerpt.lines), default=0)
    shown = None
    for file, lines in excerpts:
        heading, shown = [cell_name(file) or file] * (file != shown), file
        yield heading + [f"  {_labels(line):{width}} {line.number:4} | {line.text}".rstrip() for line in lines]


def _labels(line: listing.Line) -> str:
    if len(line.labels) <= _MAX_LABELS:
        return " ".join(line.labels)
    return " ".join([*line.labels[: _MAX_LABELS - 1], f"+{len(line.labels) - _MAX_LABELS + 1}"])


def _work(work: listing.Work) -> list[str]:
    operations: dict[listing.Place, dict[str, None]] = {}
    for origin in work.origins:
        operations.setdefault((origin.file, origin.line), {})[origin.op] = None
    places = [
        f"{short_name(file)}:{line}: {', '.join(ops)}".removesuffix(": ")
        for (file, line), ops in sorted(operations.items())
    ]
    return [f"{work.label}  {work.name}", *(f"    {text}" for text in (*work.notes, *places))]
