"""Moves the float64 literals of PTX into constant memory.

An instruction holds only the upper half of one. For any other, an H100 or H200 spends two more instructions at each
use, which comes to a sixth of a kernel that evaluates math functions. A load from constant memory takes one at most.
"""

from __future__ import annotations

import re

_ARITHMETIC = re.compile(r"\b(?:fma|mul|add|sub)\.rn\.f64\s[^;]+;")
_WIDE_LITERAL = re.compile(r"\b0d[0-9A-F]{8}(?!0{8})[0-9A-F]{8}\b")
_END_OF_HEADER = ".address_size 64\n"
_CAPACITY = 4096  # which is half of a module's constant memory


def pool_constants(ptx: str) -> str:
    literals = (x for instruction in _ARITHMETIC.findall(ptx) for x in _WIDE_LITERAL.findall(instruction))
    places = dict(zip(dict.fromkeys(literals), range(_CAPACITY), strict=False))

    def pooled(match: re.Match[str]) -> str:
        instruction, loads = match[0], ""
        for literal in dict.fromkeys(x for x in _WIDE_LITERAL.findall(instruction) if x in places):
            name = f"%constant{places[literal]}"
            loads += f".reg .f64 {name}; ld.const.f64 {name}, [$pool+{8 * places[literal]}]; "
            instruction = instruction.replace(literal, name)
        return f"{{ {loads}{instruction} }}" if loads else instruction

    pool = f".const .align 8 .f64 $pool[] = {{{', '.join(places)}}};\n" if places else ""
    return _ARITHMETIC.sub(pooled, ptx).replace(_END_OF_HEADER, _END_OF_HEADER + pool, 1)
