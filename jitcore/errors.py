"""The exceptions and warnings that jitcore itself raises. Errors in the user's program keep NumPy's types."""

from __future__ import annotations

import linecache

from jitcore.ir.location import Origin
from jitcore.utils.source_files import cell_name, is_own, library_of


class CompileError(Exception):
    """The function cannot be compiled whole, as `strict=True`, `save` and `grad` need, or its schedule is illegal."""


class FallbackWarning(UserWarning):
    """A long loop, or nearly all of a function, runs as plain Python, or a large call leaves the GPU for the host."""


class LoadError(Exception):
    """A saved program cannot be loaded."""


def describe(what: str, where: Origin | None, fix: str = "") -> str:
    """A message that says what happened, at which line of the user's, and what to do."""
    lines = [what]
    for frame in frames_to_show(where) if where else ():
        lines.append(f"  {cell_name(frame.file) or frame.file}:{frame.line}, in {frame.function}")
        if source := linecache.getline(frame.file, frame.line).strip():
            lines.append(f"    {source}")
    return "\n".join(lines + [f"  fix: {fix}"] * bool(fix))


def frames_to_show(where: Origin) -> list[Origin]:
    """The last line in the jitted function's file, the last in any of the user's, and the cause, in that order."""
    stack = list(where.stack())
    own = [frame for frame in stack if is_own(frame.file, stack[0].file)]
    first = next((frame for frame in own if not library_of(frame.file)), stack[0])  # past a library's decorator
    nearest = [frame for frame in own if frame.file == first.file][-1]
    return list(dict.fromkeys([nearest, own[-1], where]))
