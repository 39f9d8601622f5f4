"""A report as one self-contained web page.

The user's text reaches the page only as JSON, which `page.js` puts into text nodes, so none of it is ever markup.
"""

from __future__ import annotations

import html
import itertools
import json
import re
import string
from collections.abc import Iterable, Iterator
from importlib import resources
from typing import TYPE_CHECKING, Any

from jitcore.explain import listing
from jitcore.ir import ops
from jitcore.ir.graph import Function
from jitcore.ir.text.parser import parse_function
from jitcore.ir.text.printer import format_function, op_lines
from jitcore.utils.source_files import cell_name

if TYPE_CHECKING:
    from jitcore.explain.report import PassOutput, Report


def render(report: Report) -> str:
    def asset(name: str) -> str:
        return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")

    data = json.dumps(_data(report), separators=(",", ":")).replace("<", "\\u003c")
    return string.Template(asset("page.html")).substitute(style=asset("page.css"), script=asset("page.js"), data=data)


def render_inline(report: Report) -> str:
    """In a frame, so that the page and the notebook see nothing of each other."""
    style = "width: 100%; height: 640px; border: 0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(render(report))}"></iframe>'


def _data(report: Report) -> dict[str, Any]:
    """Source lines are numbered through all excerpts, and everything else refers to them by those numbers."""
    excerpts = listing.excerpts(report)
    places = ((file, line.number) for file, lines in excerpts for line in lines)
    numbers = {place: number for number, place in enumerate(places)}
    texts: dict[str, int] = {}  # small kernels all show the host function, which is then stored once
    kernels = {f"K{number}": kernel for number, kernel in enumerate(report.kernels, 1)}
    work = [
        {
            "label": work.label,
            "name": work.name,
            "notes": work.notes,
            "lines": [numbers[place] for place in listing.places(work.origins) if place in numbers],
            "code": (kernel := kernels.get(work.label))
            and {key: texts.setdefault(getattr(kernel, key), len(texts)) for key in ("assembly", "llvm")},
        }
        for work in listing.work_of(report)
    ]
    return {
        "name": report.name,
        "summary": listing.summary(report),
        "schedule": report.schedule,
        "remarks": listing.remarks(report),
        "source": [
            {"file": cell_name(file) or file, "lines": [line._asdict() for line in lines]} for file, lines in excerpts
        ],
        "work": work,
        "texts": list(texts),
        "stages": [_stage(stage, numbers) for stage in _worth_showing(report.stages)],
    }


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("//")


def _worth_showing(stages: Iterable[PassOutput]) -> Iterator[PassOutput]:
    """Those that change the IR, or comment on it."""
    before = None
    for stage in stages:
        lines = stage.ir.splitlines()
        if lines != before:
            yield stage
        before = [line for line in lines if not _is_comment(line)]


def _stage(stage: PassOutput, numbers: dict[listing.Place, int]) -> dict[str, Any]:
    """For each line of IR: its text, its source lines with the innermost first, and the label of its kernel."""
    labels = (f"K{number}" for number in itertools.count(1))
    texts = re.split(r"^(?=func )", stage.ir, flags=re.MULTILINE)[1:]
    code = (row for text in texts for row in _rows(parse_function(text), numbers, labels))
    rows = [[line, [], None] if _is_comment(line) else next(code) for line in stage.ir.splitlines() if line]
    return {"name": stage.name, "rows": rows}


def _rows(function: Function, numbers: dict[listing.Place, int], labels: Iterator[str]) -> list[list[Any]]:
    rows: list[list[Any]] = [[text, [], None] for text in format_function(function, locations=False).splitlines()]
    starts = op_lines(function)
    for op, line in starts.items():
        places = [(origin.file, origin.line) for origin in op.loc] + list(listing.places(op.loc))
        rows[line - 1][1] = [numbers[place] for place in dict.fromkeys(places) if place in numbers]
    for kernel, label in zip((op for op in starts if op.kind is ops.KERNEL), labels, strict=False):
        for op in kernel.walk():
            rows[starts[op] - 1][2] = label
    return rows
