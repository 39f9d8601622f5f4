"""Schemas: which attributes an op or a function may have, and of what types."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple


class Attribute(NamedTuple):
    expected: str  # what a valid value is, for an error message
    accepts: Callable[[object], bool]
    is_required: bool = False


# Exact types, since the text form reads back nothing else: True is no integer here, and nor is a NumPy scalar.
BOOLEAN = Attribute("true or false", lambda value: type(value) is bool)
INTEGER = Attribute("an integer", lambda value: type(value) is int)
STRING = Attribute("a string", lambda value: isinstance(value, str))
MARK = Attribute("true", lambda value: value is True)  # passes test only whether it is there


def one_of(*choices: str) -> Attribute:
    return Attribute(f"one of {', '.join(choices)}", lambda value: value in choices)


def tuple_of(item: Attribute) -> Attribute:
    """The text form writes a tuple as a list."""
    expected = f"a list whose items are each {item.expected}"
    return Attribute(expected, lambda value: isinstance(value, tuple) and all(map(item.accepts, value)))


def required(attribute: Attribute) -> Attribute:
    return attribute._replace(is_required=True)


class Schema:
    def __init__(self, **attributes: Attribute) -> None:
        self._attributes = attributes
        self._required = [name for name, attribute in attributes.items() if attribute.is_required]

    def extended(self, **attributes: Attribute) -> Schema:
        return Schema(**self._attributes | attributes)

    def problem(self, attrs: Mapping[str, object]) -> str | None:
        """What is wrong with these attributes, if anything."""
        for name, value in attrs.items():
            if name not in self._attributes:
                return f"has the unknown attribute {name}; it takes {', '.join(self._attributes) or 'none'}"
            if not self._attributes[name].accepts(value):
                return f"has {name}={value!r:.60}, which must be {self._attributes[name].expected}"
        for name in self._required:
            if name not in attrs:
                return f"lacks the attribute {name}"
        return None
