"""Values that must be known while tracing. Where one is not, hints may make it so in the next attempt."""

from __future__ import annotations

from typing import cast, overload

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import sources
from jitcore.ir.ops import Effects
from jitcore.ir.values import Value, Var
from jitcore.trace.core.context import current
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.values import Opaque, Scalar, Static, Traced, is_static


def try_to_fix(value: Value, *, directly: bool = False) -> None:
    """Start again with the value as a constant, if guarding inputs by value and unrolling loops can make it one.

    With `directly` it must be a polynomial in them: `i` indexes a short list only in a short loop, but `i % 2` in any.
    """
    trace = current()
    fixed, unrolled, pending, seen = set(), set(), list(value.variables()), set[Var]()
    while pending:
        variable = pending.pop()
        if variable in seen:
            continue
        seen.add(variable)
        op = variable.owner
        if variable in trace.inputs.fixable:
            fixed.add(trace.inputs.fixable[variable])
        elif op in trace.loops and variable in op.body.args:
            key, count = trace.loops[op]
            unrolled.add(key)
            pending += count.variables()
        elif directly and variable in value.variables():
            return
        elif op is not None and op.kind.effects == Effects.NONE and not op.regions:
            pending += op.uses()
        elif op is not None and op.kind is ops.IF:
            pending += [x for value in (*op.operands, *sources(variable)) for x in value.variables()]
        else:
            return
    if not (fixed <= trace.hints.fixed and unrolled <= trace.hints.unrolled):
        trace.hints.fixed |= fixed
        trace.hints.unrolled |= unrolled
        raise Retrace


@overload
def static_value(x: tuple[Traced, ...], what: str) -> tuple[Static, ...]: ...
@overload
def static_value(x: Traced, what: str) -> Static: ...
def static_value(x: Traced, what: str) -> Static:
    """`x` as a real value, because it decides the program's structure. Lists become tuples."""
    if isinstance(x, tuple | list):
        return tuple(static_value(item, what) for item in x)
    if isinstance(x, Scalar | Opaque):
        try_to_fix(x.value)
    if not is_static(x):
        raise Unsupported(f"{what} that is computed at run time", "pass it in as a plain Python value")
    return cast(Static, x)
