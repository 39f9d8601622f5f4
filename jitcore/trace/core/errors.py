"""The errors of the user's program: checks that raise them when it runs, even where tracing can foresee them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any, NoReturn

import numpy as np

from jitcore.ir.types import I64
from jitcore.ir.values import FALSE, TRUE, Value
from jitcore.runtime.calling import abi, sites
from jitcore.trace.core import complex_warnings
from jitcore.trace.core.context import current
from jitcore.trace.core.signals import Unreachable


def check(
    condition: Value, error: type, leaves: Iterable[abi.Leaf], template: sites.Template, payload: Sequence[Value] = ()
) -> None:
    """Unless the condition holds, the program raises what the template builds."""
    trace = current()
    condition = trace.b.decide(condition)
    if condition != TRUE:
        is_surprise = error is sites.NeedsPython and trace.budget is not None
        if is_surprise and trace.checkpoints and trace.needs_exit() and trace.checkpoints.exit_unless(condition):
            return
        site = trace.add_site(leaves, template)
        trace.surprises |= {site} if is_surprise else set()
        if trace.handlers is None or not trace.handlers.catch_check(condition, error, trace.sites[site], payload):
            trace.b.check(condition, *payload, site=site, error=error.__name__)
        if condition == FALSE and trace.b.region is trace.statements:
            raise Unreachable


def require(condition: Value, error: type[BaseException], message: str, *details: Value) -> None:
    """Unless the condition holds, the program raises `error(message.format(*details))`."""
    if condition != TRUE:
        leaves = [abi.PythonScalar(int) if x.type is I64 else abi.NumpyScalar(x.scalar.dtype) for x in details]
        args = [sites.Constant(error), sites.Constant(message), *map(sites.Payload, range(len(details)))]
        check(condition, error, leaves, sites.Apply(sites.make_error, args), details)


def fail(error: type[BaseException], message: str) -> NoReturn:
    """The program raises here, whenever it gets here."""
    check(FALSE, error, (), sites.Apply(error, [sites.Constant(message)]))
    raise Unreachable


def require_machine_number(condition: Value, what: str = "a Python int needs more than 64 bits") -> None:
    require(condition, sites.NeedsPython, what)


def evaluate(function: Callable[..., object], /, *args: object, **keywords: object) -> Any:
    """Call a pure function at compile time. If it raises, the program raises the same error when it gets here."""
    has_complex = any(isinstance(x, np.generic | np.ndarray) and x.dtype.kind == "c" for x in args)
    try:
        with np.errstate(all="ignore"), complex_warnings.postponed(current) if has_complex else nullcontext():
            result = function(*args, **keywords)
        if type(result) in (set, frozenset) or getattr(function, "__name__", None) == "__hash__":
            current().uses_hashes = True
        return result
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        kind = type(error)
        if (kind.__module__ != "builtins" and kind is not np.exceptions.AxisError) or isinstance(error, UnicodeError):
            # NumPy's private exception classes are rebuilt from their own arguments, whatever those are.
            check(FALSE, kind, (), sites.Apply(kind, [sites.Constant(arg) for arg in error.args]))
            raise Unreachable from None
        fail(kind, error.args[0] if kind is KeyError else str(error))


def shape_text(rank: int) -> str:
    """A format for a shape, to be filled with its extents."""
    return "({},)" if rank == 1 else "(" + ", ".join(["{}"] * rank) + ")"
