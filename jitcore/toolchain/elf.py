"""Reads the symbols of an object file in ELF, the format of our code on Linux and on Windows."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_SECTION = struct.Struct("<4xI16xQQI20x")  # type, offset, size and linked section
_SYMBOL = struct.Struct("<IBxH8xQ")  # name, binding with type, section and size
_SYMBOL_TABLE, _GLOBAL, _FUNCTION = 2, 1, 2


class Symbol(NamedTuple):
    name: str
    is_defined: bool
    is_function: bool
    size: int


def global_symbols(code: bytes) -> Iterator[Symbol]:
    """Those that it exports and those that it needs. Code in another format gives none."""
    if not code.startswith(_MAGIC):
        return
    start, count = struct.unpack_from("<40xQ12xH", code)
    sections = [_SECTION.unpack_from(code, start + k * _SECTION.size) for k in range(count)]
    for _, offset, length, link in (section for section in sections if section[0] == _SYMBOL_TABLE):
        for name, kind, section, size in _SYMBOL.iter_unpack(code[offset : offset + length]):
            if kind >> 4 == _GLOBAL:
                text = sections[link][1] + name
                yield Symbol(code[text : code.index(0, text)].decode(), section != 0, kind & 15 == _FUNCTION, size)
