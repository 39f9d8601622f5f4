"""What a pass is, and the one place that runs a list of them. Each target's `pipeline` has its list."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from jitcore.ir.graph import Function
from jitcore.ir.text.printer import format_function
from jitcore.passes.array.alias_analysis import alias_analysis, format_aliases
from jitcore.passes.options import Options

# A pass may change its argument. It returns the function to go on with.
Pass = Callable[[Function, Options], Function]


def run_passes(
    function: Function, passes: Iterable[Pass], options: Options, observe: Callable[[str, Function], None] | None = None
) -> Function:
    """`observe` sees the function after each pass, and must not keep it: the next pass may change it."""
    for step in passes:
        function = step(function, options)
        if observe is not None:
            observe(step.__name__, function)
    return function


def format_stage(name: str, function: Function, *, locations: bool = True) -> str:
    """The text that dumps and reports show after the pass of this name."""
    return (format_aliases if name == alias_analysis.__name__ else format_function)(function, locations=locations)
