"""LLVM's first-class types, with the signedness that LLVM leaves to its instructions."""

from __future__ import annotations

import functools
import struct
from typing import Any, Literal

import numpy as np

Kind = Literal["b", "i", "u", "f", "p", "v"]


class Type:
    """A scalar or vector type. Instances are interned by `of`, so `is` compares them."""

    __slots__ = ("bits", "kind", "lanes", "suffix", "text")

    def __init__(self, kind: Kind, bits: int, lanes: int) -> None:
        self.kind, self.bits, self.lanes = kind, bits, lanes
        if kind == "f":
            name, suffix = {16: "half", 32: "float", 64: "double"}[bits], f"f{bits}"
        else:
            name, suffix = {"p": ("ptr", "p0"), "v": ("void", "")}.get(kind, (f"i{bits}", f"i{bits}"))
        self.text: str = name if lanes == 1 else f"<{lanes} x {name}>"
        self.suffix: str = suffix if lanes == 1 else f"v{lanes}{suffix}"  # as in overloaded intrinsics' names

    def __repr__(self) -> str:
        return self.text

    def with_lanes(self, lanes: int) -> Type:
        return of(self.kind, self.bits, lanes)

    def like(self, element: Type) -> Type:
        """`element`, with as many lanes as this type."""
        return of(element.kind, element.bits, self.lanes)

    @property
    def element(self) -> Type:
        return of(self.kind, self.bits, 1)

    def literal(self, value: float) -> str:
        """A constant with `value` in every lane."""
        if self.kind == "f":
            if self.bits < 64 and value:
                with np.errstate(over="ignore"):
                    value = float(np.dtype(f"f{self.bits // 8}").type(value))
            text = "0x" + struct.pack(">d", value).hex()  # LLVM spells every float as the equal double
        elif self.kind == "p":
            text = f"inttoptr (i64 {int(value)} to ptr)" if value else "null"
        elif self.kind == "b":
            text = "true" if value else "false"
        else:
            half = 1 << (self.bits - 1)
            text = str((int(value) + half) % (2 * half) - half)
        return text if self.lanes == 1 else f"splat ({self.element.text} {text})"


@functools.cache
def of(kind: Kind, bits: int, lanes: int, /) -> Type:
    return Type(kind, bits, lanes)


def from_dtype(dtype: np.dtype[Any], lanes: int = 1) -> Type:
    """The register type of a real dtype, or of one part of a complex one."""
    if dtype.kind == "b":
        return of("b", 1, lanes)
    if dtype.kind == "c":
        return of("f", dtype.itemsize * 4, lanes)
    return of(dtype.kind, dtype.itemsize * 8, lanes)


VOID, PTR, BOOL = of("v", 0, 1), of("p", 64, 1), of("b", 1, 1)
I8, I16, I32, I64 = (of("i", bits, 1) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (of("u", bits, 1) for bits in (8, 16, 32, 64))
F16, F32, F64 = (of("f", bits, 1) for bits in (16, 32, 64))
