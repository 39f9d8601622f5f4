"""`longlong`, where `long` has 64 bits too. NumPy keeps the two apart, and compiled code knows only `long`.

They are equal as dtypes, so all that shows is the `char` of a result or the class of a scalar. A function that has met
a twin is left to Python if it hands on integers of that size.
"""

from __future__ import annotations

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import DType
from jitcore.runtime.calling import abi
from jitcore.trace.core.context import Trace, current
from jitcore.trace.core.signals import Unsupported

_TWINS = "qQ" if np.dtype("l") == np.dtype("q") else ""


def has_twin(dtype: DType) -> bool:
    return bool(_TWINS) and dtype.kind in "iu" and dtype.itemsize == np.dtype("q").itemsize


def note(dtype: DType) -> None:
    if dtype.char in _TWINS and current().budget:
        current().inputs.finishers.append(_refuse_integer_results)


def _refuse_integer_results(trace: Trace) -> None:
    handed_on = (trace.sites[op.attrs["site"]] for op in trace.body.walk() if op.kind in (ops.RETURN, ops.PUBLISH))
    for site in handed_on:
        if any(isinstance(leaf, abi.Array | abi.NumpyScalar) and has_twin(leaf.dtype) for leaf in site.leaves):
            reason = Unsupported(
                "integers that may have the dtype longlong", "convert them with `astype(np.int64)` first"
            )
            reason.origin = site.origin
            raise reason
