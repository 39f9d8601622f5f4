"""Finds the frozen set that CPython has made of a display of literals, since its order is not that of the source."""

from __future__ import annotations

import ast
import dis
import itertools
import types
from typing import NamedTuple


class FoldedSet(NamedTuple):
    items: frozenset[object]
    is_copied: bool  # into a set. A loop takes the frozen one as it is.


def folded_set(code: types.CodeType, node: ast.Set) -> FoldedSet | None:
    """`code` holds the display, or is around the code that does."""
    span = node.lineno, node.end_lineno, node.col_offset, node.end_col_offset
    has_any = any(type(x) is frozenset for x in code.co_consts)
    for load, use in itertools.pairwise(dis.get_instructions(code) if has_any else ()):
        is_here = load.positions and all(x in (y, None) for x, y in zip(load.positions, span, strict=True))
        if type(load.argval) is frozenset and is_here and use.opname != "CONTAINS_OP":
            return FoldedSet(load.argval, use.opname == "SET_UPDATE")
    inner = (folded_set(x, node) for x in code.co_consts if isinstance(x, types.CodeType))
    return next(filter(None, inner), None)
