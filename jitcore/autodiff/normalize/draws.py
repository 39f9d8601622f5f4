"""Takes random draws out of loops and branches, since a derivative runs those more than once.

A rehearsal has all the side effects, in their order, and logs what they give. The loop itself reads the log.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from jitcore.autodiff import buffers
from jitcore.autodiff.custom import CUSTOM
from jitcore.autodiff.normalize.rehearsal import rehearse
from jitcore.autodiff.normalize.stacks import Stack, StackRewriter, around, element_of, size_of
from jitcore.ir.graph import Op, Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import OBJECT
from jitcore.ir.values import ZERO, Value


def _can_log(op: Op, draws: Collection[Op]) -> bool:
    """Only the rehearsal moves a generator on, so nothing else may look at one, or get one from the op."""
    generators = {x for draw in draws for x in draw.operands if x.type is OBJECT}
    return not (
        any(draw.attrs.get("writes") for draw in draws)
        or any(x.type is OBJECT for maker in (op, *draws) for x in maker.results)
        or any(not inner.attrs.get("outside") and generators.intersection(inner.operands) for inner in op.walk())
    )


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
        draws = dict.fromkeys(filter(buffers.has_side_effect, op.walk()))
        if not (draws and _can_log(op, draws) and (through := around([op], draws))):
            return self.copy(op)
        recorder, player = _Recorder(self.b, through), _Player(self.b, through)
        recorder.open(element_of(x) for draw in draws for x in draw.results)
        rehearse(op, self, recorder)
        player.mapping = self.mapping
        player.stacks = {type: Stack(ZERO, stack.room) for type, stack in recorder.stacks.items()}
        return player.visit(op)
