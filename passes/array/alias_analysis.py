"""Shows what each array views, what it may overlap, and whether the caller can see it.

The analysis itself is `ir.analysis.aliasing`, which each pass asks afresh, since its answers go stale when the IR
changes. This stage only marks the point at which dumps print those answers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, buffer_of
from jitcore.ir.graph import Function, Region
from jitcore.ir.text.printer import format_with_comments
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Var
from jitcore.passes.options import Options

_MAX_LISTED = 12


def alias_analysis(function: Function, options: Options) -> Function:
    """Change nothing. `format_stage` recognises this stage, and prints it with `format_aliases`."""
    return function


def format_aliases(function: Function, *, locations: bool = True) -> str:
    """The function's text, with a comment above each array's definition."""
    return format_with_comments(function, _Findings(function).describe, locations=locations)


def _is_fresh(buffer: Var) -> bool:
    return buffer.owner is not None and buffer.owner.kind.alias_of(buffer.owner) is ops.Alias.FRESH


class _Findings:
    def __init__(self, function: Function) -> None:
        self.aliases = Aliases(function)
        self.overlaps: dict[Var, list[Var]] = defaultdict(list)  # among buffers that are in scope together
        self.survey(function.body, [])
        returned = (x for op in function.body.walk() if op.kind is ops.RETURN for x in op.operands)
        self.returned = {buffer_of(x) for x in returned if isinstance(x.type, ArrayType)}

    def survey(self, region: Region, outer: Sequence[Var]) -> None:
        in_scope = list(outer)

        def define(variables: Sequence[Var]) -> None:
            for new in variables:
                if isinstance(new.type, ArrayType) and buffer_of(new) is new:
                    for old in () if _is_fresh(new) else in_scope:
                        if self.aliases.may_alias(old, new):
                            self.overlaps[old].append(new)
                            self.overlaps[new].append(old)
                    in_scope.append(new)

        define(region.args)
        for op in region.ops:
            for inner in op.regions:
                self.survey(inner, in_scope)
            define(op.results)

    def describe(self, array: Var, name: Callable[[Var], str]) -> str | None:
        if not isinstance(array.type, ArrayType):
            return None
        buffer = buffer_of(array)
        what = f"a view of {name(buffer)}" if buffer is not array else self.provenance(buffer)
        others = [name(other) for other in self.overlaps[buffer]]
        more = f" and {len(others) - _MAX_LISTED} more" * (len(others) > _MAX_LISTED)
        overlaps = f"may overlap {', '.join(others[:_MAX_LISTED])}{more}" if others else "overlaps no other buffer"
        return f"{what}; {overlaps}; {self.visibility(buffer)}"

    @staticmethod
    def provenance(buffer: Var) -> str:
        if buffer.owner is None:
            return "an input"
        return "a new buffer" if _is_fresh(buffer) else f"passed on by `{buffer.owner.kind.name}`"

    def visibility(self, buffer: Var) -> str:
        if self.aliases.is_visible(buffer):
            return "visible to the caller"
        is_returned = any(self.aliases.may_alias(buffer, other) for other in self.returned)
        return "private until it is returned" if is_returned else "private"
