"""Traces into a SciPy function that is written in Python, and leaves it a library call unless that pays."""

from __future__ import annotations

import types
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace

from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.types import I64, ArrayType
from jitcore.runtime.calling.guards import Known, Path
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import OuterFunction
from jitcore.trace.core.context import Hints, current
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.values import Traced

MAX_OPS = 2000  # beyond these, compiling takes longer than fusion is likely to save

_is_inside = ContextVar("is_inside", default=False)


def call(
    function: types.FunctionType, args: Sequence[Traced], keywords: Mapping[str, Traced], leave: Callable[[], Traced]
) -> Traced:
    """A failed attempt starts the trace again, so that it leaves behind neither guards nor specialised inputs."""
    trace, source = current(), OuterFunction(function, Known(function))
    if _is_inside.get():
        return abstract.call(source, args, keywords)
    hints = trace.hints
    if function not in hints.library_only:
        hints.library_only[function] = _copy(hints)
    if (before := hints.library_only[function]) is None:
        return leave()
    built, fixed, token = trace.b.region.ops, set(hints.fixed), _is_inside.set(True)
    start = len(built)
    try:
        result = abstract.call(source, args, keywords)
        if _pays(built[start:]):
            return result
    except Retrace:
        integers = {key for x, key in trace.inputs.fixable.items() if x.type is I64 and isinstance(key, Path)}
        if hints.fixed - fixed <= integers:  # such as an axis, which takes few values
            raise
    except (Unsupported, RecursionError):
        pass
    finally:
        _is_inside.reset(token)
    vars(hints).update(vars(replace(before, library_only=hints.library_only | {function: None})))
    raise Retrace


def _copy(hints: Hints) -> Hints:
    return replace(hints, **{name: x.copy() for name, x in vars(hints).items() if hasattr(x, "copy")})


def _pays(built: Sequence[Op]) -> bool:
    """Around a routine of the library's own there is little left to fuse."""
    inner = [op for outer in built for op in outer.walk()]
    results = [x for op in inner if isinstance(op.kind, ops.Call) for x in op.results]
    return not any(isinstance(x.type, ArrayType) for x in results) and len(inner) <= MAX_OPS
