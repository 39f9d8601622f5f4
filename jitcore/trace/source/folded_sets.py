"""Finds the frozen set that CPython has made of a display of literals, since its order is not that of the source."""

from __future__ import annotations

import ast
import dis
import itertools
import types
from typing import NamedTuple

from jitcore.trace.source import syntax
from jitcore.trace.source.definitions import Definition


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


def with_ordered_loops(definition: Definition, code: types.CodeType) -> Definition:
    """For source that will be rewritten and compiled again: each frozen set that a loop takes becomes a tuple."""
    displays = {x: folded_set(code, x) for x in ast.walk(definition.node) if isinstance(x, ast.Set)}
    orders: dict[ast.AST, tuple[object, ...]] = {
        x: tuple(folded.items) for x, folded in displays.items() if folded and not folded.is_copied
    }
    if not orders:
        return definition

    def ordered(x: ast.AST) -> ast.AST:
        return ast.copy_location(syntax.constant(orders[x]), x) if x in orders else syntax.rebuilt(x, ordered)

    return Definition(syntax.rebuilt(definition.node, ordered), definition.file, definition.class_name)
