"""NumPy writes the result of an operator over a large operand that nothing else refers to.

The result then has that operand's memory order: `a.T * 2 + b` is in C order if it is small, and else in Fortran order.
"""

from __future__ import annotations

import numpy as np

from jitcore.ir.analysis.aliasing import buffer_of
from jitcore.ir.values import ONE, TRUE
from jitcore.trace.core.context import current
from jitcore.trace.core.values import Array, Traced
from jitcore.trace.numpy.core import arrays, versions

_COMMUTATIVE = ("add", "mul", "and", "or", "xor")
_IN_PLACE = (*_COMMUTATIVE, "sub", "truediv", "floordiv", "lshift", "rshift")


def is_temporary(x: Traced, time: int) -> bool:
    """Whether it is an array with memory of its own, which was made after that time and not stored outside."""
    is_new = isinstance(x, Array) and x.whole == TRUE and not x.readonly and buffer_of(x.value).id > time
    return is_new and not any(slot.value is x for slot in current().inputs.assigned)


def laid_out(name: str, result: Traced, x: Traced, y: Traced, are_temporary: tuple[bool, bool]) -> Traced:
    """The result of `x <name> y`, in the order of the operand that NumPy would reuse."""
    if not (isinstance(result, Array) and isinstance(x, Array) and isinstance(y, Array) and name in _IN_PLACE):
        return result
    if [n == ONE for n in x.extents] != [n == ONE for n in y.extents]:
        return result
    candidates = [(x, y, are_temporary[0]), (y, x, are_temporary[1] and name in _COMMUTATIVE)]
    fits = (z for z, other, is_free in candidates if is_free and np.can_cast(other.dtype, z.dtype))
    reused = next((z for z in fits if z.dtype == result.dtype), None)
    if reused is None or _order(reused) == _order(result) or not versions.reuses_temporaries():
        return result
    is_large = current().inputs.decide_at_least(reused.extents, versions.LEAST_REUSED_BYTES // reused.dtype.itemsize)
    return arrays.copy(result, order=reused.type.order) if is_large else result


def _order(x: Array) -> list[int]:
    return [axis for axis in x.type.order if x.extents[axis] != ONE]
