"""The base of the classes that restate a built-in one, such as `deque`, in Python that the tracer compiles."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from jitcore.trace.core.signals import Unsupported


class Export(NamedTuple):
    """What makes the real object when a model leaves compiled code, and from which of its attributes."""

    function: Callable[..., Any]
    attributes: tuple[str, ...]


class Model:
    stands_for: ClassVar[type]  # the class that the user's code sees
    export: ClassVar[Export | None] = None


class Unknown:
    """The class of a value whose real class only a run can show."""


class UnknownError(Unknown, BaseException):
    """The class of an exception whose real class only a run can show."""


def visible_class(cls: type) -> type:
    if issubclass(cls, Unknown):
        raise Unsupported(
            f"the class of {'a value' if cls is Unknown else 'an exception'} that is known only at run time"
        )
    return cls.stands_for if issubclass(cls, Model) else cls
