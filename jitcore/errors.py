"""The exceptions and warnings that jitcore itself raises. Errors in the user's program keep NumPy's types."""

from __future__ import annotations

import linecache

from jitcore.ir.location import Origin


class CompileError(Exception):
    """The function cannot be compiled. Raised under `strict=True`, by `explain`, and for a schedule that is illegal."""


class FallbackWarning(UserWarning):
    """The function runs as plain Python, for the reason given."""


class LoadError(Exception):
    """A saved program cannot be loaded."""


def describe(what: str, where: Origin | None, fix: str = "") -> str:
    """A message that says what happened, at which line of the user's, and what to do."""
    lines = [what]
    if where is not None:
        lines.append(f"  {where.file}:{where.line}, in {where.function}")
        if source := linecache.getline(where.file, where.line).strip():
            lines.append(f"    {source}")
    return "\n".join(lines + [f"  fix: {fix}"] * bool(fix))
