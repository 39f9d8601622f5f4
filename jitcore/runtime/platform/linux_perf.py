"""Tells Linux's `perf` the names of generated functions, through the map file that it looks for."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Iterable

_SECTION = struct.Struct("<4xI16xQQI20x")  # of ELF64: type, offset, size and linked section
_SYMBOL = struct.Struct("<IBxH8xQ")  # name, binding with type, section and size
_SYMBOL_TABLE, _GLOBAL_FUNCTION = 2, 0x12


def is_wanted() -> bool:
    return os.environ.get("JITCORE_PERF", "") not in ("", "0")


def function_sizes(code: bytes) -> dict[str, int]:
    """The functions that an object file exports, if it is ELF."""
    if not code.startswith(b"\x7fELF\x02\x01"):
        return {}
    start, count = struct.unpack_from("<40xQ12xH", code)
    sections = [_SECTION.unpack_from(code, start + k * _SECTION.size) for k in range(count)]
    sizes = {}
    for type, offset, length, link in sections:
        for name, kind, section, size in _SYMBOL.iter_unpack(code[offset : offset + length] * (type == _SYMBOL_TABLE)):
            if kind == _GLOBAL_FUNCTION and section:
                text = sections[link][1] + name
                sizes[code[text : code.index(0, text)].decode()] = size
    return sizes


def announce(functions: Iterable[tuple[int, int, str]]) -> None:
    """Each function is its address, its size and its name."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW  # anyone can leave a link in that directory
    with contextlib.suppress(OSError), os.fdopen(os.open(f"/tmp/perf-{os.getpid()}.map", flags, 0o600), "w") as file:
        file.writelines(f"{address:x} {size:x} {name}\n" for address, size, name in functions)
