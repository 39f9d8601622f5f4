"""A report as both renderers show it: the user's source, and the work that each line went into."""

from __future__ import annotations

import ast
import itertools
import linecache
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from jitcore.ir.location import Origin
from jitcore.utils.formatting import count

if TYPE_CHECKING:
    from jitcore.explain.report import Report

Place = tuple[str, int]  # a file and a line


class Work(NamedTuple):
    """A kernel, a library call, or the statements that are left to Python for one reason."""

    label: str  # such as K1, L2 and P3
    name: str
    origins: tuple[Origin, ...]
    notes: tuple[str, ...]


class Line(NamedTuple):
    number: int
    text: str
    labels: list[str]


class Excerpt(NamedTuple):
    """Consecutive lines of one file."""

    file: str
    lines: list[Line]


def summary(report: Report) -> str:
    parts = [count(len(report.kernels), "kernel"), count(len(report.library_calls), "library call")]
    return ", ".join(parts + [f"{count(len(report.interpreted), 'statement')} in Python"] * bool(report.interpreted))


def work_of(report: Report) -> list[Work]:
    calls = zip(report.library_calls, report._call_origins, strict=True)
    reasons: dict[tuple[str, str], list[Origin]] = {}
    for statement in report.interpreted:
        reasons.setdefault((statement.reason, statement.fix), []).append(Origin("", statement.file, statement.line))
    return [
        *(
            Work(f"P{n}", f"in Python: {reason}", tuple(origins), (f"fix: {fix}",) * bool(fix))
            for n, ((reason, fix), origins) in enumerate(reasons.items(), 1)
        ),
        *(Work(f"K{n}", kernel.name, kernel.origins, kernel.notes) for n, kernel in enumerate(report.kernels, 1)),
        *(Work(f"L{n}", f"library call: {name}", origins, ()) for n, (name, origins) in enumerate(calls, 1)),
    ]


def remarks(report: Report) -> list[str]:
    """What belongs to no kernel."""
    is_idle = not (report.kernels or report.library_calls or report.interpreted or report._remarks)
    why = ["it is compiled, and needs no kernel: it has only views and arithmetic on single numbers"] * is_idle
    return [*why, *report._remarks, *(f"recompiled because {reason}" for reason in report.recompilations)]


def places(origins: Iterable[Origin]) -> dict[Place, None]:
    """A line that calls a helper has a part in whatever the helper does."""
    return dict.fromkeys((frame.file, frame.line) for origin in origins for frame in origin.stack() if frame.line)


def excerpts(report: Report) -> list[Excerpt]:
    """The whole of every function that was traced, the outermost one's file first."""
    labels: dict[Place, list[str]] = {}
    for work in work_of(report):
        for place in places(work.origins):
            labels.setdefault(place, []).append(work.label)
    used: dict[str, set[int]] = {}
    for file, line in [*places(report._traced), *labels]:
        used.setdefault(file, set()).add(line)
    return [
        Excerpt(file, [Line(n, linecache.getline(file, n).rstrip(), labels.get((file, n), [])) for _, n in run])
        for file, lines in used.items()
        for _, run in itertools.groupby(enumerate(_with_functions(file, lines)), lambda pair: pair[1] - pair[0])
    ]


def _with_functions(file: str, lines: set[int]) -> list[int]:
    """The lines, and the rest of the innermost function around each."""
    try:
        nodes = ast.walk(ast.parse("".join(linecache.getlines(file))))
    except (SyntaxError, ValueError):  # the file has been edited since, or is a notebook's cell
        return sorted(lines)
    functions = [
        range(node.lineno, (node.end_lineno or 0) + 1)
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.Lambda)
    ]
    around = (min((span for span in functions if line in span), key=len, default=range(0)) for line in lines)
    return sorted(lines.union(*around))
