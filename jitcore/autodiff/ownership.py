"""Checks that each write can be seen under one name only, so that each buffer can have an adjoint of its own.

Loops, branches and reshapes give one piece of memory several names. That is harmless as long as the other names are
not used again after a write, as when a loop swaps two buffers.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from jitcore.autodiff.buffers import base, free_in, is_array
from jitcore.autodiff.refusal import NotDifferentiable
from jitcore.autodiff.statements import use_copies
from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in, buffer_of, sources
from jitcore.ir.graph import Function, Op, Region, producer
from jitcore.ir.location import Location
from jitcore.ir.ops.control import Flow
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value, Var


class Ownership:
    def __init__(self, region: Region) -> None:
        self._region = region
        self._aliases = Aliases(Function("", Region()))
        self._local = {variable for op in region.walk() for variable in op.definitions()}
        self._written = {x for access in accesses_in(region.ops) if access.writes for x in self.origins(access.array)}

    def require(self) -> None:
        """Raises if the region writes to an array that it did not make, or to one that is in use under another name."""
        if self._written:
            for op in self._region.walk():
                for target in _targets(op):
                    self._require_own(op, target)
            for op, _ in self.conflicts():
                what = "a write to an array that is also in use under another shape or name"
                raise NotDifferentiable(op, what, "make the other one a copy")
            self._require_settled_items()

    def conflicts(self) -> Iterator[tuple[Op, Var]]:
        """The writes that can be seen under another name, each with its target."""
        if self._written:
            yield from self._conflicts(self._region, set())

    def _require_own(self, write: Op, target: Var) -> None:
        if any(producer(origin, ops.UNPIN) for origin in self.origins(target)):
            what = "a write to an array or list that a growing list holds"
            raise NotDifferentiable(write, what, "keep the items in the rows of one array")
        if not self.is_own(target):
            raise NotDifferentiable(
                write, "a write to an array that the function did not make", "write to a copy of it"
            )

    def _require_settled_items(self) -> None:
        """A list gets a copy of an array that is ever written, so no write may follow."""
        found = list(self._region.walk())
        loops = [set(op.walk()) for op in found if op.kind.is_loop]
        writes = [(k, op, buffer_of(x)) for k, op in enumerate(found) for x in _targets(op)]
        for position, pin in ((k, op) for k, op in enumerate(found) if op.kind is ops.PIN):
            origins = set(self.origins(pin.operands[0]))
            for k, op, target in (write for write in writes if not origins.isdisjoint(self.origins(write[2]))):
                maker = None if target.owner is None or isinstance(target.owner.kind, Flow) else target.owner
                if k > position:
                    is_another = maker in found[position:]
                else:
                    is_another = all(maker in inside for inside in loops if {op, pin} <= inside)
                if not is_another:
                    raise NotDifferentiable(op, "a write to an array that a growing list holds", "append a copy of it")

    def is_overwritten(self, array: Value) -> bool:
        """Whether the array's memory may be written, at any time and under any name."""
        return not self._written.isdisjoint(self.origins(array))

    def origins(self, array: Value) -> list[Var]:
        """The arrays that may flow into this one, before any loop or branch."""
        seen, pending, found = set[Var](), [array], []
        while pending:
            if (buffer := buffer_of(pending.pop())) not in seen:
                seen.add(buffer)
                if buffer in self._local and buffer.owner and isinstance(buffer.owner.kind, Flow):
                    pending += sources(buffer)
                else:
                    found.append(buffer)
        return found

    def is_own(self, array: Value) -> bool:
        return all(
            origin in self._local and origin.owner and origin.owner.kind.alias_of(origin.owner) is ops.Alias.FRESH
            for origin in self.origins(array)
        )

    def _conflicts(self, region: Region, afterwards: set[Var]) -> Iterator[tuple[Op, Var]]:
        live = afterwards | {base(value) for value in region.yields if is_array(value)}
        for op in reversed(region.ops):
            live -= set(op.results)
            used = {base(variable) for variable in op.free_variables() if is_array(variable)}
            for target in _targets(op):
                others = (x for x in live | used if x is not target and self.is_overwritten(x))
                if any(self._aliases.may_alias(target, other) for other in others):
                    yield op, target
            for inner in op.regions if isinstance(op.kind, Flow) else ():
                # The next iteration needs again what the body takes from outside, but not the initial values.
                again = Op(op.kind, [], {}, op.loc)
                again.regions = [inner] * op.kind.is_loop
                yield from self._conflicts(inner, live | {base(x) for x in again.free_variables() if is_array(x)})
            live |= used


def copy_if_written(region: Region, others: Iterable[Var], loc: Location) -> Region:
    """The region, working on its own copy of each of its arguments and of the other buffers that it writes to.

    `others` is not looked at unless it writes to something else that it did not make.
    """
    ownership, copier = Ownership(region), Rewriter()
    foreign = [x for x in free_in(region) if is_array(x) and ownership.is_overwritten(x)]
    arrays = dict.fromkeys([*region.args, *(others if foreign else ())])
    if not (written := [x for x in arrays if is_array(x) and ownership.is_overwritten(x)]):
        return region
    new, copier.b.loc = copier.b.region, loc
    use_copies(copier, written, free_in(region))
    copier.rewrite(region.ops)
    return Region(region.args, new.ops, copier.values(region.yields))


def _targets(op: Op) -> list[Var]:
    return [base(access.array) for access in op.kind.accesses(op) if access.writes]
