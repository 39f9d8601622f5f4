"""Finds every obstacle in a function that has not been run.

A trace stops at its first obstacle. So the function is traced again as a `Sketch` that leaves that statement to
CPython, and so on until a trace gets through.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jitcore.driver.mixed.outline import Statement
from jitcore.explain.sketch import Sketch, UnknownResult, yields
from jitcore.ir.graph import Function
from jitcore.ir.location import Origin
from jitcore.trace import tracer
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.core.budget import EFFORT, Budget
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.source.definitions import Definition
from jitcore.utils.source_files import is_own

MAX_TRACES = 100


class Preview:
    def __init__(self) -> None:
        self.obstacles: dict[Origin, Unsupported] = {}  # by statement, the user's callers included
        self.function: Function | None = None  # with about the kernels of the regions, if a trace got through
        self._sketches: dict[tuple[str, int, int], Sketch] = {}
        self._discarded: set[Origin] = set()

    def explore(
        self, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any], first: Unsupported
    ) -> None:
        """`first` is why the function as it stands was refused. If the cost model said so, no trace will."""
        for _ in range(MAX_TRACES):
            budget = Budget(EFFORT)
            try:
                traced = tracer.trace(function, args, keywords, SizeHistory(True), None, budget, self._sketch)
            except tracer.Refused as refused:
                if not self._leave_to_python(refused.reason) or budget.spent > EFFORT:  # the next would be as long
                    return
            else:
                is_known = any(reason.origin == first.origin for reason in self.obstacles.values())
                if is_known or not self._leave_to_python(first):
                    self.function = traced.function
                    return

    def unseen(self) -> list[Origin]:
        """The statements whose work could not be traced, since it starts from what CPython computes."""
        return [sketch.outline.origin_of(x) for sketch in self._sketches.values() for x in sketch.unseen()]

    def _sketch(self, definition: Definition) -> Definition:
        key = definition.file, definition.node.lineno, definition.node.col_offset
        if key not in self._sketches:
            root = next(iter(self._sketches), None)
            if root and (definition.is_generator or not is_own(definition.file, root[0])):
                return definition
            self._sketches[key] = Sketch(definition, self._discarded)
            self.obstacles |= yields(self._sketches[key].outline)
        return self._sketches[key].definition

    def _leave_to_python(self, reason: Unsupported) -> bool:
        """Change the innermost sketch in which the refusal is news. False if there is none."""
        frames = list(reason.origin.stack()) if reason.origin else []
        if isinstance(reason, UnknownResult):
            return any(sketch.discard(statement, at) for sketch, statement, at in self._statements(frames[-2:-1]))
        places = self._statements(frames)
        for sketch, statement, _ in places:
            self.obstacles.setdefault(sketch.outline.origin_of(statement), reason)
        return any(sketch.refuse(statement, at) for sketch, statement, at in reversed(places))

    def _statements(self, frames: Sequence[Origin]) -> list[tuple[Sketch, Statement, Origin]]:
        return [
            (sketch, statement, frame)
            for frame in frames
            for sketch in self._sketches.values()
            if (sketch.definition.file, sketch.definition.name) == (frame.file, frame.function)
            and (statement := sketch.outline.statement_at(frame))
        ]
