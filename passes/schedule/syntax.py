"""Schedules as text: what `explain` prints, and what `jit` reads back."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from jitcore.errors import CompileError
from jitcore.ir.graph import Op
from jitcore.passes.analysis.loops import is_counted, static_trips
from jitcore.passes.schedule.names import loops_in
from jitcore.passes.schedule.steps import Schedule, Step
from jitcore.passes.schedule.transform import Verbs
from jitcore.utils.formatting import count


def parse_steps(text: str, verbs: Verbs) -> Schedule:
    """A kernel's label and a colon, then its steps, each on a line or after a semicolon. `#` starts a comment."""
    kernels: dict[str, list[Step]] = {}
    steps = None
    for number, line in enumerate(text.splitlines(), 1):
        for statement in line.partition("#")[0].split(";"):
            label, colon, rest = (part.strip() for part in statement.rpartition(":"))
            if colon:
                if label in kernels or not re.fullmatch(r"[\w.]+", label):
                    raise _malformed(statement, number, "each kernel must be named once, by its label")
                steps = kernels[label] = []
            if rest:
                if steps is None:
                    raise _malformed(statement, number, "a kernel's label and a colon must come first")
                steps.append(_parse_step(rest, number, steps, verbs))
    return Schedule(tuple((label, tuple(steps)) for label, steps in kernels.items()))


def _parse_step(text: str, line: int, earlier: list[Step], verbs: Verbs) -> Step:
    verb, *words = text.split()
    step = Step(verb, tuple(int(word) if re.fullmatch(r"-?[0-9]{1,30}", word) else word for word in words), line)
    if verb not in verbs:
        raise _malformed(text, line, f"the steps are {', '.join(verbs)}")
    if verbs[verb].roles(step) is None:
        raise _malformed(text, line, f"it is written `{verbs[verb].usage}`")
    if verbs[verb].reshapes and earlier and not verbs[earlier[-1].verb].reshapes:
        raise _malformed(text, line, f"it reshapes loops, so it must come before `{earlier[-1]}`")
    return step


def _malformed(text: str, line: int, reason: str) -> CompileError:
    return CompileError(f"cannot read `{text.strip()}`, on line {line} of the schedule: {reason}")


def format_kernel(kernel: Op, comments: Iterable[str]) -> str:
    """The steps that a kernel has taken."""
    lines = [*(f"# {comment}" for comment in comments), *kernel.attrs.get("steps", ())]
    return f"{kernel.attrs['label']}:\n" + "".join(f"    {line}\n" for line in lines)


def outline(kernel: Op) -> Iterator[str]:
    """A line for each loop, indented by depth: what one needs to know to write steps for it."""
    for loop, depth in loops_in(kernel.body):
        facts = [f"line {loop.loc[0].line}"]
        if is_counted(loop):
            trips = static_trips(loop)
            facts.append("any length" if trips is None else count(trips, "iteration"))
            facts += ["in order"] * loop.kind.is_sequential + ["reduces"] * ("combine" in loop.attrs)
        name = loop.attrs.get("loop", "(unnamed)" if is_counted(loop) else "(while)")
        yield f"{'  ' * depth}{name}: {', '.join(facts)}"
