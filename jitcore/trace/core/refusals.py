"""Words the refusal of an operation on values that the tracer does not model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.trace.core.operator_names import SYMBOLS
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Opaque, Symbolic, Traced, class_of


def describe(*operands: Traced) -> str:
    return " and ".join(repr(class_of(x).__name__) for x in operands)


def refuse(action: str, *operands: Traced) -> Unsupported:
    for x in operands:
        if isinstance(x, Opaque) and isinstance(x.example, np.ndarray):
            return _refuse_array(x.example)
        if isinstance(x, Opaque) and x.cls is int:
            return Unsupported("a Python int that needs more than 64 bits", "use np.uint64 or a float")
    return Unsupported(f"{action} {' and '.join(map(_name, operands))}")


def refuse_operator(name: str, *operands: Traced) -> Unsupported:
    return refuse(f"the operator {SYMBOLS[name]} on" if name in SYMBOLS else f"{name}() on", *operands)


def _name(x: Traced) -> str:
    if isinstance(x, Symbolic):
        return getattr(x, "description", describe(x))
    return f"the class {x.__name__}" if type(x) is type else describe(x)


def _refuse_array(array: NDArray[Any]) -> Unsupported:
    """A conversion is advised only where it keeps the meaning."""
    if type(array) is not np.ndarray:
        fixes = {"MaskedArray": "work on its data and its mask", "matrix": "use a plain array, with @ for products"}
        name = type(array).__name__
        return Unsupported(f"an array of class {name}", fixes.get(name, "pass np.asarray of it, if that would do"))
    if not array.flags.aligned:
        return Unsupported("an array that is not aligned", "pass a copy")
    if not array.dtype.isnative:
        return Unsupported("an array in a foreign byte order", 'pass `x.astype(x.dtype.newbyteorder("="))`')
    return Unsupported(f"an array of dtype {array.dtype}")
