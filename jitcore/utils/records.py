"""Dataclasses that are quick to define, for the modules that every process imports.

A frozen `dataclass` compiles six methods, which for the guards alone takes as long as loading LLVM.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Record:
    """A subclass is a hashable dataclass, which only the type checker keeps frozen.

    With `eq=False` it has the equality that it defines or inherits.
    """

    __match_args__: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, *, eq: bool = True) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would work one out from the signature
        dataclasses.dataclass(cls, repr=False, eq=False)
        if eq:
            key = operator.attrgetter("__class__", *(x.name for x in _fields(cls) if x.compare))
            cls.__eq__ = lambda a, b: type(a) is type(b) and key(a) == key(b)  # type: ignore[method-assign]
            cls.__hash__ = lambda record: hash(key(record))  # type: ignore[method-assign, assignment]

    def __repr__(self) -> str:
        shown = (f"{x.name}={getattr(self, x.name)!r}" for x in _fields(self) if x.repr)
        return f"{type(self).__qualname__}({', '.join(shown)})"


_fields: Callable[[Any], tuple[dataclasses.Field[Any], ...]] = dataclasses.fields
