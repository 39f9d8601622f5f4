"""Cuts a module down to one definition, since parsing all of it can take longer than the trace does."""

from __future__ import annotations

import re

# Most likely a top-level statement, with its decorators. It may also be text inside a string or brackets.
_STATEMENT = re.compile(r"(?:@.*\n(?:[\s)\]}].*\n)*)*.*\n?(?:(?:[ \t#)\]}].*)?\n)*")


def excerpt(text: str, line: int) -> str:
    """The text with only the statement around this line, and the imports, which affect its bytecode.

    Every line keeps its number. The result is a guess, which the caller must check against the loaded code.
    """
    parts, first = [], 1
    for statement in _STATEMENT.findall(text + "\n"):
        count = statement.count("\n")
        keeps = first <= line < first + count or statement.startswith(("import ", "from "))
        parts.append(statement if keeps else "\n" * count)
        first += count
        if first > line:
            break
    return "".join(parts)
