"""Finds the `for` loops whose iterations are independent, and makes them `forall`s."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, sources
from jitcore.ir.combiners import COMBINERS
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.control import Flow
from jitcore.ir.rewriter import LocalReplacer
from jitcore.ir.types import ScalarType
from jitcore.ir.values import ONE, Index, Value, Var
from jitcore.passes.analysis.dependence import (
    THROUGH_A_VARIABLE,
    THROUGH_MEMORY,
    conflicts_among,
    crosses_iterations,
    shared_accesses,
)
from jitcore.passes.analysis.loops import counter, defined_in
from jitcore.passes.options import Options

_MAX_ACCESSES = 200  # the test compares pairs of them


def find_parallel(function: Function, options: Options) -> Function:
    """A loop that stays serial gets the attribute `serial`, with the reason."""
    aliases, found = Aliases(function), {}
    for op in function.body.walk():
        if op.kind is ops.FOR and not op.attrs.get("checked"):
            reason = _obstacle(op, aliases)
            names = [] if reason else [_reduction(op, arg, options) for arg in op.body.args[1:]]
            if reason or None in names:
                op.attrs["serial"] = reason or THROUGH_A_VARIABLE
            else:
                found[op] = [name for name in names if name]
    return _Parallelizer(found).run(function)


def _obstacle(loop: Op, aliases: Aliases) -> str | None:
    inner = list(loop.walk())
    if ops.needs_calling_thread(loop):
        return "it calls a library, keeps arrays in a list, or returns"
    if any(isinstance(op.kind, Flow) and not op.gives_scalars for op in inner):
        return "an array is passed on from one iteration or branch to the next"
    varying = defined_in(loop)
    accesses = shared_accesses([loop], varying)
    if len(accesses) > _MAX_ACCESSES:
        return "it is too large to analyse"
    if any(crosses_iterations(a, b, counter(loop), varying) for a, b in conflicts_among(accesses, aliases)):
        return THROUGH_MEMORY
    may_raise = any(op.kind is ops.CHECK and not op.attrs.get("unordered") for op in inner)
    if may_raise and any(aliases.is_visible(access.array) for access in accesses if access.writes):
        return "it may raise, and the caller would see which writes came before"
    return None


def _dependents(loop: Op, arg: Var) -> set[Var]:
    """The variables in the loop whose values are computed from `arg`."""
    found, known = {arg}, 0
    while known < len(found):
        known = len(found)
        for op in loop.body.walk():
            for variable in op.results + (op.kind.carried(op) if isinstance(op.kind, Flow) else []):
                inputs = sources(variable) if isinstance(op.kind, Flow) else op.operands
                if any(not found.isdisjoint(x.variables()) for x in inputs):
                    found.add(variable)
    return found


def _reduction(loop: Op, arg: Var, options: Options) -> str | None:
    """The combiner of a carried value that is only ever combined with others, if their order cannot matter."""
    if not isinstance(arg.type, ScalarType):
        return None
    position = loop.body.args.index(arg) - 1
    tainted, names, expected = _dependents(loop, arg), set[str](), Counter[Var]()

    def holds_total(value: Value) -> bool:
        """Whether the value is the total, combined with something. Counts the uses that this accounts for."""
        holders = [variable for variable in value.variables() if variable in tainted]
        if len(holders) != 1:
            return False
        expected[holders[0]] += 1
        if isinstance(value, Index):
            names.add("add")
            return value.slope(holders[0]) == ONE
        return True

    for op in loop.body.walk():
        for result in (result for result in op.results if result in tainted):
            if op.kind.name in COMBINERS:
                names.add(op.kind.name)
                valid = sum(map(holds_total, op.operands)) == 1
            else:
                joins = op.kind is ops.SELECT or (isinstance(op.kind, Flow) and op.kind is not ops.FORALL)
                valid = joins and all(map(holds_total, op.operands[1:] if op.kind is ops.SELECT else sources(result)))
            if not valid:
                return None
    if not holds_total(loop.body.yields[position]) or len(names) != 1:
        return None
    if Counter(variable for op in loop.walk() for variable in op.uses() if variable in tainted) != expected:
        return None
    name = names.pop()
    return name if arg.type.kind in "biu" or name not in ("add", "multiply") or options.fastmath else None


class _Parallelizer(LocalReplacer[list[str]]):
    def replace(self, op: Op, names: list[str]) -> Sequence[Value]:
        start, stop, *initial = self.values(op.operands)
        # Starting each iteration from the identity leaves just what that iteration adds.
        identities = [COMBINERS[name].identity(x.scalar)[0] for name, x in zip(names, initial, strict=True)]
        if names:
            for inner in op.body.walk():
                for variable in inner.definitions() if isinstance(inner.kind, Flow) or inner.kind is ops.SELECT else ():
                    variable.declared = None  # a range of the running total says nothing about one iteration's part
        totals = self.b.forall(start, stop, lambda i: self.inline(op.body, [i, *identities]), names)
        return [self.b.apply(name, x, total) for name, x, total in zip(names, initial, totals, strict=True)]
