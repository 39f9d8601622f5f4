"""Builds syntax trees from templates, and changed copies of the user's."""

from __future__ import annotations

import ast
import functools
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

Node = TypeVar("Node", bound=ast.AST)


def rebuilt(node: Node, change: Callable[[ast.AST], Any]) -> Node:
    """A copy with each child changed. Where a child in a list changes to a list, that is spliced in."""
    result = with_fields(node)
    for name, value in ast.iter_fields(node):
        if isinstance(value, ast.AST):
            setattr(result, name, change(value))
        elif isinstance(value, list):
            changed = (change(item) if isinstance(item, ast.AST) else item for item in value)
            setattr(result, name, [x for item in changed for x in (item if isinstance(item, list) else [item])])
    return result


def with_fields(node: Node, **fields: Any) -> Node:
    result = type(node).__new__(type(node))  # `copy.copy` takes several times as long
    vars(result).update(vars(node), **fields)
    return result


def located(node: Node, at: ast.stmt | ast.expr) -> Node:
    """Gives the nodes that have no place the start of `at`."""
    pending: list[ast.AST] = [node]
    while pending:
        if not hasattr(inner := pending.pop(), "lineno"):
            _place(inner, at)
            pending += ast.iter_child_nodes(inner)
    return node


def _place(node: ast.AST, at: ast.stmt | ast.expr) -> None:
    if isinstance(node, ast.stmt | ast.expr | ast.arg | ast.keyword | ast.excepthandler):
        node.lineno = node.end_lineno = at.lineno
        node.col_offset = node.end_col_offset = at.col_offset


@functools.cache
def _parsed(template: str) -> ast.Module:
    return ast.parse(textwrap.dedent(template))


def statements(template: str, at: ast.stmt | ast.expr, **holes: Any) -> list[ast.stmt]:
    """The template, placed at `at`. A name with a leading underscore becomes a hidden one, with a dot.

    A hole is a name that is replaced by a variable's name, a number, a node, or on its own by a list of statements.
    """

    def fill(node: ast.AST) -> Any:
        name = node.value if isinstance(node, ast.Expr) else node
        hole = holes.get(name.id) if isinstance(name, ast.Name) else None
        if isinstance(hole, list) or (isinstance(hole, ast.AST) and name is node):
            return hole
        made: ast.AST
        if not isinstance(node, ast.Name):
            made = rebuilt(node, fill)
        elif isinstance(hole, int):
            made = ast.Constant(hole)
        else:
            made = ast.Name(hole or node.id.replace("_", ".", 1), node.ctx)
        _place(made, at)
        return made

    return rebuilt(_parsed(template), fill).body


def expression(template: str, at: ast.expr, **holes: Any) -> ast.expr:
    (statement,) = statements(template, at, **holes)
    assert isinstance(statement, ast.Expr)
    return ast.copy_location(statement.value, at)


def constant(value: Any) -> ast.Constant:
    """Any object, though CPython compiles only literals."""
    return ast.Constant(value)


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assignment(name: str, value: ast.expr, at: ast.stmt | ast.expr) -> ast.Assign:
    return located(ast.Assign([ast.Name(name, ast.Store())], value), at)


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])
