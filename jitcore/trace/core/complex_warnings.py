"""ComplexWarning, which NumPy gives whenever a cast discards imaginary parts, whatever their values."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Region
from jitcore.ir.location import Location
from jitcore.ir.types import ScalarType
from jitcore.ir.values import Value
from jitcore.runtime.calling import library_helpers
from jitcore.runtime.calling.sites import Apply, Constant

if TYPE_CHECKING:
    from jitcore.trace.core.context import Trace

_MESSAGE = "Casting complex values to real discards the imaginary part"


class WarningBuilder(Builder):
    """All of NumPy is written with `cast`, so no function can forget the warning."""

    def __init__(self, region: Region, loc: Location, trace: Callable[[], Trace]) -> None:
        super().__init__(region, loc)
        self._trace = trace

    def cast(self, value: Value, type: ScalarType) -> Value:
        if value.scalar.kind == "c" and type.kind not in "bc":
            _warn(self._trace())
        return super().cast(value, type)


@contextmanager
def postponed(trace: Callable[[], Trace]) -> Iterator[None]:
    """Turn a ComplexWarning from folding constants into one that the program gives when it runs."""
    with warnings.catch_warnings(record=True, action="always", category=np.exceptions.ComplexWarning) as caught:
        yield
    if any(warning.category is np.exceptions.ComplexWarning for warning in caught):
        _warn(trace())


def _warn(trace: Trace) -> None:
    """Emit the warning once for the user's operation, ahead of the element loop that is still being built."""
    b, built = trace.b, trace.statements.ops
    if any(op.attrs.get("name") == "warn" for op in itertools.takewhile(lambda op: op.loc is b.loc, reversed(built))):
        return
    args = (_MESSAGE, np.exceptions.ComplexWarning, b.loc[0].file, b.loc[0].line)
    site = trace.add_site((), Apply(library_helpers.warn, [Constant(arg) for arg in args]))
    call = b.create(ops.CALL, name="warn", site=site, words=(), outside=True)
    if trace.handlers:
        trace.b = WarningBuilder(trace.statements, b.loc, lambda: trace)
        try:
            trace.handlers.catch_call(call)
        finally:
            trace.b = b
    built.append(call)
