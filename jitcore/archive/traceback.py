"""The text of an error in a loaded program: where it is in the saved IR, then where it was in the source."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from jitcore.archive.file_format import IR
from jitcore.ir.location import Origin
from jitcore.ir.text.printer import format_function, op_lines

if TYPE_CHECKING:
    from jitcore.archive.loading import Archive

_HERE = " <--- HERE"


class _Text(str):
    """KeyError shows the `repr` of its argument, which would put all this on one line."""

    def __repr__(self) -> str:
        return str(self)


def with_both_tracebacks(error: Exception, archive: Archive, site: int) -> Exception:
    """An error of the same type, whose text ends with the message."""
    frames = list(archive.sites[site].origin.stack())
    lines = [
        f"the saved program {archive.name} failed",
        "Traceback of serialized code (most recent call last):",
        *_serialized(archive, site, frames),
        "Traceback of original code (most recent call last):",
        *(line for frame in frames for line in _original(archive, frame)),
    ]
    text = "\n".join([*lines, f"{type(error).__name__}: {error}"])
    with contextlib.suppress(TypeError, ValueError):
        if str(described := type(error)(_Text(text) if isinstance(error, KeyError) else text)) == text:
            return described
    error.add_note("\n".join(lines))  # its class words the message itself
    return error


def _heading(file: str, line: int, function: str) -> str:
    return f'  File "{file}", line {line}, in {function}'


def _serialized(archive: Archive, site: int, frames: list[Origin]) -> Iterator[str]:
    """The IR has no calls left in it, so a caller's frame shows the op with which its inlined callee starts."""
    function = archive.function()
    text, numbers = format_function(function, locations=False).splitlines(), op_lines(function)
    for frame in frames:
        if frame is frames[-1]:
            found = (op for op in numbers if op.attrs.get("site") == site)
        else:
            found = (op for op in numbers if any(frame in origin.stack() for origin in op.loc))
        number = numbers[op] if (op := next(found, None)) else 1
        code = text[number - 1].strip()
        yield from (_heading(f"{archive.path}/{IR}", number, frame.function), f"    {code}")
        yield f"    {'~' * len(code)}{_HERE}"


def _original(archive: Archive, frame: Origin) -> Iterator[str]:
    yield _heading(frame.file, frame.line, frame.function)
    if not (line := archive.sources.get((frame.file, frame.line), "")):
        return
    encoded = line.encode(errors="replace")  # columns count bytes
    column, last_line, end_column = frame.span or (0, frame.line, len(encoded))
    indent = len(line) - len(line.lstrip())
    start = max(len(encoded[:column].decode(errors="replace")), indent)
    end = len(encoded[:end_column].decode(errors="replace")) if last_line == frame.line else len(line)
    yield f"    {line[indent:]}"
    yield f"    {' ' * (start - indent)}{'~' * max(end - start, 1)}{_HERE}"
    for number in range(frame.line + 1, min(last_line, frame.line + 4) + 1):
        yield f"    {archive.sources.get((frame.file, number), '').removeprefix(line[:indent])}"
