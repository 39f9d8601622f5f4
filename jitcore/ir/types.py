"""The types of IR values. An array's type names its extents and strides, which are ordinary integer values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from jitcore.ir.values import Value, Var

DType = np.dtype[Any]


class ScalarType:
    """A machine number. There is one instance for each dtype."""

    __slots__ = ("dtype", "kind", "name")
    variables: tuple[Var, ...] = ()

    def __init__(self, code: str) -> None:
        self.dtype: DType = np.dtype(code)
        self.kind: str = self.dtype.kind
        self.name = "bool" if self.kind == "b" else f"{self.kind}{self.dtype.itemsize * 8}"

    def __repr__(self) -> str:
        return self.name


SCALAR_TYPES = {
    type.dtype: type
    for type in map(ScalarType, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"])
}


def scalar_type(dtype: DType | type | str) -> ScalarType:
    return SCALAR_TYPES[np.dtype(dtype)]


BOOL, I64, F32, F64, C128 = map(scalar_type, ["?", "i8", "f4", "f8", "c16"])


@dataclass(frozen=True, slots=True)
class ArrayType:
    """At run time an array is an owner and a pointer. Strides count elements."""

    element: ScalarType
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]
    order: tuple[int, ...]  # the axes, from the largest stride to the smallest
    variables: tuple[Var, ...] = field(init=False, repr=False, compare=False)  # those in its extents and strides

    def __post_init__(self) -> None:
        variables: tuple[Var, ...] = ()
        for value in self.shape + self.strides:
            variables += value.variables()
        object.__setattr__(self, "variables", variables)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def map(self, function: Callable[[Value], Value]) -> ArrayType:
        """The type with something else in place of its variables."""
        if not self.variables:
            return self
        shape, strides = tuple(map(function, self.shape)), tuple(map(function, self.strides))
        return ArrayType(self.element, shape, strides, self.order)


class ObjectType:
    """A Python object that compiled code passes along but never looks into."""

    variables: tuple[Var, ...] = ()

    def __repr__(self) -> str:
        return "object"


OBJECT = ObjectType()

Type = ScalarType | ArrayType | ObjectType
