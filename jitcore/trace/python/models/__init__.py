"""Parts of the standard library that are written in C, restated in the Python that the tracer compiles.

A model is inlined like a helper of the user's, except that its ops and errors belong to the user's line. Whatever it
lacks is refused, so it need only be right in what it has.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple


class Export(NamedTuple):
    """What makes the real object when a model leaves compiled code, and from which of its attributes."""

    function: Callable[..., Any]
    attributes: tuple[str, ...]


class Model:
    stands_for: ClassVar[type]  # the class that the user's code sees
    export: ClassVar[Export | None] = None


def visible_class(cls: type) -> type:
    return cls.stands_for if issubclass(cls, Model) else cls
