"""Walks the tuples, lists and dicts in which arrays are passed and returned."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

Replacements = dict[int, tuple[Any, Any]]  # by identity: an object, and what took its place

PLAIN = frozenset({bool, int, float, complex, str})


def is_container(x: object) -> bool:
    return type(x) in (tuple, list, dict) or (issubclass(type(x), tuple) and hasattr(type(x), "_fields"))


def _children(x: Any) -> list[Any] | None:
    return list(x.values() if type(x) is dict else x) if is_container(x) else None


def leaves(tree: object) -> Iterator[Any]:
    """The leaves that may be arrays, in order. Each container is entered once, so it may contain itself."""
    pending, seen = [tree], set()
    while pending:
        x = pending.pop()
        if (children := _children(x)) is None:
            if type(x) not in PLAIN:
                yield x
        elif id(x) not in seen:
            seen.add(id(x))
            if not PLAIN.issuperset(map(type, children)):  # a long list of numbers takes no time
                pending += reversed(children)


def replace(tree: object, convert: Callable[[Any], Any], done: Replacements) -> Any:
    """The tree with each leaf converted. Only containers in which something changes are copied."""
    if id(tree) not in done:
        children = _children(tree)
        if children is None:
            done[id(tree)] = tree, convert(tree)
        else:
            done[id(tree)] = tree, tree  # in case it contains itself
            new = [replace(child, convert, done) for child in children]
            if any(a is not b for a, b in zip(new, children, strict=True)):
                done[id(tree)] = tree, _like(tree, new)
    return done[id(tree)][1]


def _like(container: Any, children: list[Any]) -> Any:
    if isinstance(container, dict):
        return dict(zip(container, children, strict=True))
    return children if isinstance(container, list) else tuple.__new__(type(container), children)
