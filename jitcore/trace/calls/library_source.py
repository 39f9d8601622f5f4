"""Traces into a function of SciPy's or NumPy's that is written in Python. It stays a library call unless that pays."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.types import I64, ArrayType
from jitcore.ir.values import Value
from jitcore.runtime.calling.guards import Known, Path
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Bound, LocalFunction, OuterFunction
from jitcore.trace.core.context import current
from jitcore.trace.core.hints import Hints
from jitcore.trace.core.libraries import belongs_to_numpy, is_scipy_function
from jitcore.trace.core.registry import FUNCTIONS
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import Instance
from jitcore.trace.core.values import Opaque, Traced
from jitcore.trace.numpy.library_calls import tables
from jitcore.trace.numpy.linalg import scipy_routines

MAX_OPS = 800  # in one program. Beyond these, compiling takes longer than fusion is likely to save
OPERATIONS_PER_CALL = 2  # on whole arrays, that must be fused for each library call that remains

_NATIVE_PACKAGES = ("scipy.fft", "scipy.linalg")  # their functions end in a call to pocketfft or LAPACK
_SERIES = ("poly", "cheb", "leg", "herm", "herme", "lag")
# NumPy's functions that only combine others.
FORMULAS = {
    *("asarray_chkfinite", "corrcoef", "cov", "geomspace", "unwrap", "vander"),
    *("require", "bartlett", "blackman", "hamming", "hanning"),
    *("diag_indices", "diag_indices_from", "tril_indices_from", "triu_indices_from"),
    *(f"linalg.{name}" for name in ("cross", "matrix_power", "outer")),
    *(f"polynomial.{series}{name}" for series in _SERIES for name in ("val", "val2d", "val3d", "vander")),
}
_DISPATCHER = type(np.cov)  # asks the arguments for an `__array_function__`, and otherwise calls the function


def source_of(function: Any, given: Sequence[Traced]) -> types.FunctionType | None:
    """What to trace for a call to a library's function, if there is anything."""
    takes_function = any(isinstance(x, OuterFunction | LocalFunction | Bound) for x in given)  # such as a metric
    if id(function) in FUNCTIONS or (scipy_routines.handler_of(function) and not takes_function):
        return None
    if type(function) is types.FunctionType and is_scipy_function(function):
        home = function.__module__
        return None if home.startswith(_NATIVE_PACKAGES) and not home.endswith("._special_matrices") else function
    source = inspect.unwrap(function) if type(function) is _DISPATCHER else function
    if not inspect.isfunction(source) or not belongs_to_numpy(source):
        return None
    name = tables.qualified_name(function)
    # A public function names its package. Before NumPy 2.2, the source beneath its dispatcher does not.
    is_private = source.__name__.startswith("_") or function.__module__.endswith("_impl")
    is_helper = is_private and current().inputs.in_library
    is_formula = name in FORMULAS or is_helper or _asks_for_a_mask(source)
    return source if is_formula and not any(isinstance(x, Instance | Opaque) for x in given) else None


def _asks_for_a_mask(function: types.FunctionType) -> bool:
    """Code that also serves masked arrays puts these questions to plain ones."""
    names = ("filled", "getdata", "getmask", "isMaskedArray", "is_masked")
    return function.__module__.startswith("numpy.ma") and function.__name__ in names


def call(
    function: types.FunctionType,
    args: Sequence[Traced],
    keywords: Mapping[str, Traced],
    leave: Callable[[], Traced],
    *,
    at_any_cost: bool = False,
) -> Traced:
    """A failed attempt starts the trace again, so that it leaves behind neither guards nor specialised inputs."""
    trace, source = current(), OuterFunction(function, Known(function))
    hints = trace.hints
    if function not in hints.library_only:
        hints.library_only[function] = _copy(hints)
    if (before := hints.library_only[function]) is None:
        return leave()
    built, fixed = trace.b.region.ops, set(hints.fixed)
    was_inside, trace.inputs.in_library = trace.inputs.in_library, True
    start = len(built)
    try:
        result = abstract.call(source, args, keywords)
        inner = [op for outer in built[start:] for op in outer.walk()]
        if at_any_cost or (_pays(inner) and (was_inside or _total_with(len(inner)) <= MAX_OPS)):
            return result
    except Retrace:
        integers = {key for x, key in trace.inputs.fixable.items() if x.type is I64 and isinstance(key, Path)}
        if hints.fixed - fixed <= integers:  # such as an axis, which takes few values
            raise
    except (Unsupported, RecursionError):
        if trace.budget and function is trace.function:
            raise  # as the whole program, a library call gains nothing, and splitting the function may
    finally:
        trace.inputs.in_library = was_inside
    vars(hints).update(vars(replace(before, library_only=hints.library_only | {function: None})))
    raise Retrace


def _copy(hints: Hints) -> Hints:
    return replace(hints, **{name: x.copy() for name, x in vars(hints).items() if hasattr(x, "copy")})


def _total_with(size: int) -> int:
    """The ops from libraries' source so far. A loop's body that is traced again, in a new region, counts once."""
    trace = current()
    sizes, origin = trace.inputs.library_sizes, trace.position.origin("")
    region, earlier = sizes.get(origin, (None, 0))
    sizes[origin] = trace.b.region, size + (earlier if region is trace.b.region else 0)
    return sum(count for _, count in sizes.values())


def _pays(inner: Sequence[Op]) -> bool:
    """Whether the traced body has enough array operations to fuse, for the library calls that remain in it."""
    calls = [op for op in inner if _is_library_call(op) and any(map(_is_array, op.operands))]
    routines = [op for op in calls if op.attrs.get("writes") or any(map(_is_array, op.results))]
    operations = {op.loc[0] for op in inner if op.kind in (ops.MAP, ops.ASSIGN, ops.FORALL)}
    return len(operations) >= OPERATIONS_PER_CALL * len(routines) + bool(routines)


def _is_library_call(op: Op) -> bool:
    """On a GPU, the routines that have ops of their own have kernels too."""
    if current().inputs.sizes.on_device:
        return op.kind in (ops.CALL, ops.ROUTINE, ops.TOTAL_ROUTINE)
    return isinstance(op.kind, ops.Call)


def _is_array(x: Value) -> bool:
    return isinstance(x.type, ArrayType)
