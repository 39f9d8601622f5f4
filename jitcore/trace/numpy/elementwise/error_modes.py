"""Honours a caller's `np.errstate` that raises, calls, prints or logs.

Compiled code notices no floating-point errors, so a guard keeps such calls from it. In a program that is traced for
them, NumPy repeats each operation, and reacts as the modes say.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TypeVar

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import DType
from jitcore.ir.values import FALSE, TRUE, Value
from jitcore.runtime.calling import float_errors, guards
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.control import flow
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.slots import ListValue
from jitcore.trace.core.values import Array, Scalar, Traced, is_operand, is_static
from jitcore.trace.numpy.core import arrays

T = TypeVar("T")

REPETITION = "errstate"  # the name of the calls that repeat an operation
REPORT = "report"  # that of the calls that only let SciPy warn or raise, for unusual arguments
_ARITHMETIC = (ops.MAP, ops.ASSIGN, ops.FORALL, ops.FOR, ops.MATMUL)
_is_repeated: ContextVar[bool] = ContextVar("is_repeated", default=False)  # inside an operation that NumPy will repeat


def checked(
    compute: Callable[[], T], function: Callable[..., object], args: Sequence[Traced], keywords: Mapping[str, Traced]
) -> T:
    """`compute()`, which compiles `function(*args, **keywords)`."""
    given = [*args, *keywords.values()]
    if not are_trapped() or _is_repeated.get() or not all(map(_is_data, given)):
        return compute()
    region, before = builder().region, [_copied(x) for x in given]
    start = len(region.ops)
    token = _is_repeated.set(True)
    try:
        result = compute()
    finally:
        _is_repeated.reset(token)
    built = region.ops[start:]
    kinds = {inner.kind for op in built for inner in op.walk() if inner.attrs.get("name") != "warn"}
    is_only_view = kinds.isdisjoint(_ARITHMETIC) and any(isinstance(x, Array) and x.ndim for x in given)
    if not any(isinstance(kind, ops.Call) for kind in kinds) and not is_only_view:
        passed = before if any(ops.effects_of(op) & ops.Effects.WRITES for op in built) else given
        named = dict(zip(keywords, passed[len(args) :], strict=True))
        flow.branch(
            _may_have_failed(result, given), lambda: _repeat(function, passed[: len(args)], named), lambda: None
        )
    return result


def checked_operator(compute: Callable[[], T], name: str, x: Traced, y: Traced) -> T:
    """`compute()`, which compiles what the `operator` module calls `name`."""
    is_numpy = any(isinstance(z, Array) or arrays.is_numpy_scalar(z) for z in (x, y))
    return checked(compute, float_errors.call_operator, [name, x, y], {}) if is_numpy else compute()


def check_store(dtype: DType, value: Traced) -> None:
    """The value has been assigned to elements of this dtype."""
    source = arrays.dtype_of(value) if is_operand(value) else dtype
    if source.kind in "fc" and not np.can_cast(source, dtype) and are_trapped() and not _is_repeated.get():
        _repeat(float_errors.store_as, [dtype, value], {})


def are_trapped() -> bool:
    trapped = float_errors.are_trapped()
    current().inputs.guard(guards.FloatErrors(trapped))
    return trapped


def scipy_reports() -> bool:
    """Whether a function of `scipy.special` must really be called, for the warning or error that it may give."""
    inputs, geterr = current().inputs, sys.modules["scipy.special"].geterr
    reports = float_errors.scipy_reports(geterr)
    if not inputs.sizes.only_program:  # which may be loaded where there is no SciPy
        inputs.guard(guards.Is(guards.Converted(guards.Known(geterr), float_errors.scipy_reports), reports))
    return reports


def repeat_unless(is_quiet: Value, function: Callable[..., object], args: Sequence[Traced]) -> None:
    """In place of a guard on SciPy's modes: where it may have something to report, it makes the call too."""

    def repeat() -> None:
        boxer = boxing.Boxer()
        python_calls.Result().emit(boxer, boxer.apply(function, *args), REPORT)

    flow.branch(is_quiet, lambda: None, repeat)


def _is_data(x: Traced) -> bool:
    if isinstance(x, tuple | list):
        return all(map(_is_data, x))
    return isinstance(x, Array | Scalar | ListValue) or is_static(x)


def _copied(x: Traced) -> Traced:
    """What NumPy can write to again. A copy that is not passed on is dead code."""
    return arrays.copy(x) if isinstance(x, Array) else tuple(map(_copied, x)) if type(x) is tuple else x


def _may_have_failed(result: object, given: Sequence[Traced]) -> Value:
    """Whether NumPy must repeat the operation. A normal scalar result rules it out, which keeps loops native."""
    if not isinstance(result, Scalar) or any(isinstance(x, Array | ListValue | list | tuple) for x in given):
        return TRUE
    if result.dtype.kind != "f":
        return FALSE if result.dtype.kind == "b" else TRUE
    b, limits = builder(), np.finfo(result.dtype)
    size = b.apply("absolute", result.value)
    is_normal = b.all([b.apply("greater", size, float(limits.tiny)), b.apply("isfinite", size)])
    return b.apply("logical_not", is_normal)


def _repeat(function: Callable[..., object], args: Sequence[Traced], keywords: Mapping[str, Traced]) -> None:
    boxer = boxing.Boxer()
    python_calls.Result().emit(boxer, boxer.apply(function, *args, keywords=keywords), REPETITION, outside=True)
