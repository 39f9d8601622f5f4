"""Loop-invariant code motion."""

from __future__ import annotations

import functools

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import Facts
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import Effects
from jitcore.ir.ops.array import Nest
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import renew
from jitcore.ir.types import I64
from jitcore.ir.values import Var
from jitcore.passes.analysis.dependence import provably_in_range, read_by, written_by
from jitcore.passes.options import Options


def licm(function: Function, options: Options) -> Function:
    """Move scalar ops, loads and reductions out of the loops that do not change them."""
    return renew(function, _hoist_within(function.body, Aliases(function)))


def _hoist_within(region: Region, aliases: Aliases) -> list[Op]:
    """Gives the loops that an integer has left. It must become older than their counters, to come first in an index."""
    result, left = list[Op](), list[Op]()
    for op in region.ops:
        for inner in op.regions:
            left += _hoist_within(inner, aliases)
        if op.kind.is_loop and not isinstance(op.kind, Nest):  # those must stay whole until they are fused
            hoisted = _Hoister(op, aliases).hoisted
            result += hoisted
            if any(x.type is I64 for moved in hoisted for x in moved.results):
                left.append(op)
        result.append(op)
    region.ops = result
    return left


def hoist_from(loop: Op, region: Region, aliases: Aliases) -> None:
    """The same for one loop of a region."""
    at = region.ops.index(loop)
    region.ops[at:at] = _Hoister(loop, aliases).hoisted


class _Hoister:
    def __init__(self, loop: Op, aliases: Aliases) -> None:
        self.loop, self.aliases = loop, aliases
        self.inside: set[Var] = set(loop.body.args)
        self.hoisted: list[Op] = []
        self.take_from(loop.body, all(Facts().nonnegative(count - 1) for _, count in loop.kind.trip_counts(loop)))

    @functools.cached_property
    def written(self) -> set[Var]:
        return written_by([self.loop])

    def take_from(self, region: Region, certain: bool) -> None:
        """`certain` says that the region's first op would have run at least once."""
        kept = []
        for op in region.ops:
            if self.can_move(op, certain):
                self.hoisted.append(op)
                continue
            if op.kind is ops.IF:
                for arm in op.regions:
                    self.take_from(arm, False)
            certain = certain and not ops.may_raise(op)
            self.inside.update(op.results)
            kept.append(op)
        region.ops = kept

    def can_move(self, op: Op, certain: bool) -> bool:
        if not self.inside.isdisjoint(op.uses()):
            return False
        if isinstance(op.kind, Pure) or op.kind is ops.REINTERPRET:
            return True  # inside, a reinterpreted array would pass for another in each iteration
        if ops.effects_of(op) > Effects.READS or not op.gives_scalars:
            return False
        if not self.inside.isdisjoint(op.free_variables()) or self.aliases.may_any_alias(read_by([op]), self.written):
            return False
        return certain or (op.kind is ops.LOAD and provably_in_range(op.kind.accesses(op)[0]))
