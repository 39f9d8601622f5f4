"""Words the refusal of an operation on values that the tracer does not model."""

import numpy as np

from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Opaque, Traced, class_of


def describe(*operands: Traced) -> str:
    return " and ".join(repr(class_of(x).__name__) for x in operands)


def refuse(action: str, *operands: Traced) -> Unsupported:
    for x in operands:
        if isinstance(x, Opaque) and isinstance(x.example, np.ndarray):
            array = x.example
            if type(array) is not np.ndarray:
                return Unsupported(f"an array of class {type(array).__name__}", "convert it with np.asarray first")
            kind = f"an array of dtype {array.dtype}" if array.flags.aligned else "an array that is not aligned"
            return Unsupported(kind, "convert it to an aligned array of a native numeric dtype first")
        if isinstance(x, Opaque) and x.cls is int:
            return Unsupported("a Python int that needs more than 64 bits", "use np.uint64 or a float")
    return Unsupported(f"{action} {describe(*operands)}")
