"""Takes random draws out of loops and branches, since a derivative runs those more than once.

A rehearsal has all the side effects, in their order, and logs what they give. The loop itself reads the log.
The pullback of `vjp` likewise reads a log of the whole function's draws.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from jitcore.autodiff import buffers, statements
from jitcore.autodiff.custom import CUSTOM
from jitcore.autodiff.normalize.rehearsal import rehearse
from jitcore.autodiff.normalize.stacks import Stack, StackRewriter, around, element_of, size_of
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import OBJECT, ScalarType
from jitcore.ir.values import ZERO, Value, Var, dense

Require = Callable[[Value], None]


class Draws(NamedTuple):
    """What the side effects in some ops give, and the loops and branches around them."""

    types: list[ScalarType]  # of the logs, one for each
    through: set[Op]


def loggable_draws(sequence: Sequence[Op], results: Sequence[Value]) -> Draws | None:
    """Only the rehearsal moves a generator on, so nothing else may look at one, or get one among the results."""
    every = [inner for op in sequence for inner in op.walk()]
    draws = dict.fromkeys(filter(buffers.has_side_effect, every))
    generators = {x for draw in draws for x in draw.operands if x.type is OBJECT}
    drawn = [x for draw in draws for x in draw.results]
    if (
        not draws
        or any(draw.attrs.get("writes") for draw in draws)
        or any(x.type is OBJECT for x in (*results, *drawn))
        or any(not op.attrs.get("outside") and generators.intersection(op.operands) for op in every)
        or (through := around(sequence, draws)) is None
    ):
        return None
    return Draws(list(dict.fromkeys(map(element_of, drawn))), through)


class _Recorder(StackRewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        results = super().visit(op)
        for result in results if op.attrs.get("outside") else ():
            self.push(result)
        return results


class _Player(StackRewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is CUSTOM:  # a pullback has not been rehearsed
            return Rewriter(self.b).inline(Region(list(self.mapping), [op], op.results), self.mapping.values())
        if not op.attrs.get("outside"):
            return super().visit(op)
        for result in op.results:  # an array's extents come before it
            position, log = self.stacks[element_of(result)]
            self.mapping[result] = value = self.read(result, position)
            self.stacks[element_of(result)] = Stack(position + size_of(value.type), log)
        return self.values(op.results)


class HoistDraws(Rewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        if not (op.regions and (draws := loggable_draws([op], op.results))):
            return self.copy(op)
        recorder, player = _Recorder(self.b, draws.through), _Player(self.b, draws.through)
        recorder.open(draws.types)
        rehearse(op, self, recorder)
        player.mapping = self.mapping
        player.stacks = {type: Stack(ZERO, stack.room) for type, stack in recorder.stacks.items()}
        return player.visit(op)


def record(b: Builder, region: Region, args: Sequence[Value], draws: Draws) -> tuple[list[Value], list[Value]]:
    """Build the region's yields, and the logs of its draws."""
    recorder = _Recorder(b, draws.through)
    recorder.open(draws.types)
    values = recorder.inline(region, args)
    return values, [statements.copy(b, room, dense(type, [top])) for type, (top, room) in recorder.stacks.items()]


def replaying(b: Builder, region: Region, draws: Draws, logs: Sequence[Value], require: Require) -> Region:
    """The region with no side effects. The logs may be another program's, so `require` is told what must hold."""
    player, new = _CheckedPlayer(b, draws.through, require), Region(Var(x.type) for x in region.args)
    player.stacks = {type: Stack(ZERO, log) for type, log in zip(draws.types, logs, strict=True)}
    with b.inside(new):
        new.yields = player.inline(region, new.args)
    return new


class _CheckedPlayer(_Player):
    def __init__(self, b: Builder, through: Collection[Op], require: Require) -> None:
        super().__init__(b, through)
        self.require = require

    def read(self, model: Var, position: Value) -> Value:
        b, log = self.b, self.stacks[element_of(model)].room
        self.require(b.apply("less_equal", position + self.value(size_of(model.type)), log.array.shape[0]))
        if model.declared:
            number, (least, most) = b.load(log, [position]), model.declared
            self.require(b.all([b.apply("greater_equal", number, least), b.apply("less_equal", number, most)]))
        return super().read(model, position)
