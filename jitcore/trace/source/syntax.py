"""Builds syntax trees from templates, and changed copies of the user's."""

from __future__ import annotations

import ast
import functools
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

Node = TypeVar("Node", bound=ast.AST)
Holes = dict[str, Any]
Place = dict[str, int]
Filler = Callable[[Holes, Place], Any]


def rebuilt(node: Node, change: Callable[[ast.AST], Any]) -> Node:
    """A copy with each child changed. Where a child in a list changes to a list, that is spliced in."""
    result = with_fields(node)
    values = vars(result)
    for name in node._fields:
        if isinstance(value := values.get(name), ast.AST):
            values[name] = change(value)
        elif isinstance(value, list):
            items = values[name] = []
            for item in value:
                changed = change(item) if isinstance(item, ast.AST) else item
                items += changed if isinstance(changed, list) else (changed,)
    return result


def with_fields(node: Node, **fields: object) -> Node:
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


def statements(template: str, at: ast.stmt | ast.expr, **holes: object) -> list[ast.stmt]:
    """The template, placed at `at`. A name with a leading underscore becomes a hidden one, with a dot.

    A hole is a name that is replaced by a variable's name, a number, a node, or on its own by a list of statements.
    """
    place = {"lineno": at.lineno, "end_lineno": at.lineno, "col_offset": at.col_offset, "end_col_offset": at.col_offset}
    return _filled(_compiled(template), holes, place)


@functools.cache
def _compiled(template: str) -> list[Filler]:
    """A driver fills several templates for each statement, so all that does not depend on the holes is done once."""
    return list(map(_filler, ast.parse(textwrap.dedent(template)).body))


def _filled(fillers: list[Filler], holes: Holes, place: Place) -> list[Any]:
    items: list[Any] = []
    for filler in fillers:
        item = filler(holes, place)
        items += item if isinstance(item, list) else (item,)
    return items


def _filler(node: Any) -> Filler:
    if not isinstance(node, ast.AST) or not node._fields + node._attributes:  # a literal, an operator or a context
        return lambda holes, place: node
    if isinstance(node, ast.Name):
        return functools.partial(_fill_name, node)
    fields = dict(ast.iter_fields(node))
    lists = {name: list(map(_filler, value)) for name, value in fields.items() if isinstance(value, list)}
    children = {name: _filler(value) for name, value in fields.items() if isinstance(value, ast.AST)}

    def fill(holes: Holes, place: Place) -> Any:
        made = type(node).__new__(type(node))
        values = vars(made)
        values.update(fields)
        for name, child in children.items():
            values[name] = child(holes, place)
        for name, items in lists.items():
            values[name] = _filled(items, holes, place)
        if isinstance(node, ast.Expr) and isinstance(values["value"], list):
            return values["value"]
        values.update(place if node._attributes else ())
        return made

    return fill


def _fill_name(node: ast.Name, holes: Holes, place: Place) -> Any:
    if isinstance(hole := holes.get(node.id), (list, ast.AST)):
        return hole
    made = ast.Constant(hole) if isinstance(hole, int) else ast.Name(hole or node.id.replace("_", ".", 1), node.ctx)
    vars(made).update(place)
    return made


def expression(template: str, at: ast.expr, **holes: object) -> ast.expr:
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
