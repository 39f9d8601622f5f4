"""Finds the Python numbers among the arguments for which NumPy's scalars may be passed, since nothing would change.

That is not so where a float32 array is scaled, or the number is returned. So the function is traced both ways.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from jitcore.archive.json_values import Encoder, Unsavable
from jitcore.archive.signature import NUMPY_SCALARS
from jitcore.errors import CompileError
from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.text.printer import format_function
from jitcore.ir.values import Value
from jitcore.passes.options import Options
from jitcore.passes.simplify.dce import dce
from jitcore.runtime.calling import abi
from jitcore.runtime.calling import guards as g
from jitcore.trace.tracer import TraceResult
from jitcore.utils.compile_lock import holds_compile_lock

_MOST_TRIALS = 8  # of single numbers, where they cannot all be replaced
_ONLY_PYTHON_RAISES = ("ZeroDivisionError", "OverflowError", "NeedsPython")


@holds_compile_lock
def interchangeable(traced: TraceResult, args: Sequence[Any], trace: Callable[..., TraceResult]) -> list[int]:
    """The words that those numbers are read into. `trace` takes the flat arguments."""
    numbers = [x for x in traced.guards if isinstance(x, g.Read) and _is_python_number(x) and _is_passed(x.path)]
    expected = _meaning(traced) if numbers else None

    def agree(chosen: list[g.Read]) -> bool:
        changed = list(args)
        try:
            for read in chosen:
                number = g.follow(read.path, args)
                changed = _replaced(changed, read.path, NUMPY_SCALARS[type(number)](number))
            return not chosen or _meaning(trace(changed)) == expected
        except (CompileError, Unsavable, TypeError, copy.Error):
            return False

    if not agree(numbers):
        numbers = [x for x in numbers[:_MOST_TRIALS] if len(numbers) > 1 and agree([x])]
        numbers = numbers if len(numbers) < 2 or agree(numbers) else []
    return [x.word for x in numbers]


def _is_python_number(read: g.Read) -> bool:
    return isinstance(read.leaf, abi.PythonScalar) and read.leaf.type in NUMPY_SCALARS


def _is_passed(path: g.Path) -> bool:
    return _is_passed(path.of) if isinstance(path, g.Attribute | g.Item) else isinstance(path, g.Argument)


def _replaced(args: list[Any], path: g.Path, new: Any) -> list[Any]:
    """The arguments with another value at the path. What lies on the way there is copied."""
    match path:
        case g.Item(g.Attribute(of, "__dict__"), name) | g.Attribute(of, name):
            owner = copy.copy(g.follow(of, args))
            if isinstance(path, g.Item):
                vars(owner)[name] = new
            else:
                object.__setattr__(owner, str(name), new)
            return _replaced(args, of, owner)
        case g.Item(of, key):
            old = g.follow(of, args)
            items: Any = dict(old) if isinstance(old, dict) else list(old)
            items[key] = new
            return _replaced(args, of, tuple.__new__(type(old), items) if isinstance(old, tuple) else items)
    assert isinstance(path, g.Argument)
    return [new if k == path.index else x for k, x in enumerate(args)]


class _WithoutPythonsChecks(Rewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        return [] if op.kind is ops.CHECK and op.attrs["error"] in _ONLY_PYTHON_RAISES else self.copy(op)


def _meaning(traced: TraceResult) -> object:
    """Equal for programs that do the same, short of the errors where Python's arithmetic stops and NumPy's goes on."""
    function, encoder, used = dce(_WithoutPythonsChecks().run(traced.function), Options()), Encoder(), []
    for op in function.body.walk():
        if "site" in op.attrs:
            site = traced.sites[op.attrs["site"]]
            used.append(encoder.encode((site.leaves, site.template, site.guards)))
            op.attrs = op.attrs | {"site": 0}
    return format_function(function, locations=False), used, encoder.table
