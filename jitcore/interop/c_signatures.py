"""Reads the signature of a C function, written as C or Numba would write it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitcore.ir.types import DType

# The names that NumPy lacks, or takes for another type.
_C_NAMES = {
    "float": "float32",
    "int": "intc",
    "unsigned": "uintc",
    "unsigned int": "uintc",
    "unsigned long": "ulong",
    "long long": "longlong",
    "unsigned long long": "ulonglong",
    "size_t": "uintp",
    "ssize_t": "intp",
    "intptr_t": "intp",
    "npy_intp": "intp",
    "boolean": "bool",
    "b1": "bool",
}
_ADDRESSES = ("void *", "voidptr")
_EXAMPLES = '"double (double, int)", "float64(float64, int32)" or "double (int n, double x[n])"'
_PARAMETER = re.compile(r"(?P<words>[\w *]+?) ?(\[ ?(?P<length>\w+) ?\])?")


@dataclass(frozen=True)
class Number:
    dtype: DType


@dataclass(frozen=True)
class Address:
    """A `void *`."""


@dataclass(frozen=True)
class Vector:
    """A pointer to `length` numbers, or to as many as the parameter of that name says."""

    dtype: DType
    length: int | str
    readonly: bool


Parameter = Number | Address | Vector


@dataclass(frozen=True)
class Signature:
    result: DType | None
    parameters: tuple[Parameter, ...]
    names: tuple[str, ...]  # empty for a parameter that has none


def parse(signature: Any) -> Signature:
    """`signature` is a string, or an object of Numba's such as `float64(float64)`."""
    if hasattr(signature, "return_type"):
        signature = f"{signature.return_type}({', '.join(map(str, signature.args))})"
    if not isinstance(signature, str):
        raise TypeError(f"a signature is a string such as {_EXAMPLES}, not a {type(signature).__name__}")
    if not (match := re.fullmatch(r"([\w ]+?) ?\((.*)\)", " ".join(signature.replace("*", " * ").split()))):
        raise ValueError(f"cannot read the signature {signature!r}; write it like {_EXAMPLES}")
    result, texts = match[1], [] if match[2].strip() in ("", "void") else match[2].split(",")
    declared = [_parameter(text.strip()) for text in texts]
    integers = {name for name, x in declared if isinstance(x, Number) and x.dtype.kind in "iu"}
    for _, parameter in declared:
        if isinstance(parameter, Vector) and isinstance(parameter.length, str) and parameter.length not in integers:
            raise ValueError(f"the length {parameter.length!r} is not an integer parameter of {signature!r}")
    return Signature(
        None if result in ("void", "none") else _dtype(result),
        tuple(parameter for _, parameter in declared),
        tuple(name for name, _ in declared),
    )


def _parameter(text: str) -> tuple[str, Parameter]:
    if not (match := _PARAMETER.fullmatch(text)):
        raise ValueError(f"cannot read the parameter {text!r}; write signatures like {_EXAMPLES}")
    type, name, length = match["words"].removeprefix("const "), "", match["length"]
    if type not in (*_C_NAMES, *_ADDRESSES) and " " in type and not type.endswith("*"):
        type, _, name = type.rpartition(" ")
    if type in _ADDRESSES and length is None:
        return name, Address()
    if "*" in type:
        raise ValueError(f"{text!r} needs a length, so that indices can be checked: write 'double x[n]' or 'double[3]'")
    if length is None:
        return name, Number(_dtype(type))
    return name, Vector(_dtype(type), int(length) if length.isdecimal() else length, text.startswith("const "))


def _dtype(name: str) -> DType:
    try:
        dtype = np.dtype(_C_NAMES.get(name, name.removesuffix("_t")))
    except TypeError:
        dtype = None
    if dtype is None or not (dtype.kind in "biu" or dtype in (np.float32, np.float64)):
        raise ValueError(f"a C function takes and returns bools, integers, floats and doubles, not {name!r}")
    return dtype
