"""Copies the arrays that a sweep must see unchanged, and puts loops in the forms that it can reverse."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from jitcore.autodiff import buffers, statements
from jitcore.autodiff.activity import Activity
from jitcore.autodiff.normalize.rehearsal import Silent, rehearse
from jitcore.autodiff.ownership import Ownership
from jitcore.autodiff.refusal import NotDifferentiable
from jitcore.ir import combiners, ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops.control import Flow
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64, ArrayType
from jitcore.ir.values import EXTENT, ZERO, Value, Var, dense


class Separator(Rewriter):
    """A reverse sweep reads each array as it was, so one that is written after a change of name must be a copy."""

    def __init__(self, ownership: Ownership, activity: Activity, for_tapes: bool, b: Builder | None = None) -> None:
        super().__init__(b)
        self.ownership, self.activity, self.for_tapes = ownership, activity, for_tapes
        self.unread: set[Var] = set()  # those of the loop or branch around, if no sweep will look inside it

    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.REINTERPRET:
            return [self.reinterpret(op)]
        if op.kind is ops.FORALL:
            # A product's derivative needs the partial products: dividing by a factor fails where that is zero.
            multiplies = "multiply" in op.attrs.get("combine", ()) and self.activity.affects(op)
            return self.serial(op) if multiplies or buffers.written(op) else self.copy(op)
        if op.kind is ops.LOOP and self.for_tapes and self.activity.affects(op):
            return self.flow(op, ops.FOR, [ZERO, self.count_iterations(op)])
        if isinstance(op.kind, Flow):
            return self.flow(op, op.kind, self.values(op.operands[: len(op.operands) - len(op.kind.carried(op))]))
        if op.kind is ops.PIN or op.attrs.get("views"):
            return self.copy(op, [self.kept(op, x) for x in op.operands])
        return self.copy(op)

    def kept(self, op: Op, operand: Value) -> Value:
        """An operand that stays reachable through the op, in memory that nothing overwrites."""
        is_read = buffers.is_array(operand) and buffers.base(operand) not in buffers.written(op)
        if is_read and self.ownership.is_overwritten(operand):
            return statements.copy(self.b, self.value(operand))
        return self.value(operand)

    def reinterpret(self, op: Op) -> Value:
        """Between arrays of one dtype it is a reshape in C order, whatever their strides."""
        source, type = self.value(op.operands[0]), op.result.array.map(self.value)
        is_shared = self.ownership.is_overwritten(op.result)
        if "parts" in op.attrs and not is_shared:
            return self.b.map(
                buffers.packed(type), lambda *at: statements.part(self.b, self.b.load(source, at[:-1]), at[-1])
            )
        if type.element is not source.array.element:
            if is_shared or source.array != op.operands[0].array.map(self.value):
                raise NotDifferentiable(op, "a view as another dtype of an array that changes", "view a copy of it")
            return self.copy(op)[0]
        source = self.conformed(source, dense(type.element, source.array.shape), separate=is_shared)
        return self.b.emit(ops.REINTERPRET, [source], [dense(type.element, type.shape)]).result

    def conformed(self, array: Value, type: ArrayType, *, separate: bool) -> Value:
        return array if array.type == type and not separate else statements.copy(self.b, array, type)

    def passed(self, value: Value, receiver: Var, local: Collection[Var]) -> Value:
        """The value on its way to a result or carried argument. What ends with its region needs no copy."""
        new = self.value(value)
        if not buffers.is_array(value):
            return new
        type = dense(new.array.element, new.array.shape, receiver.array.order)
        is_read_later = self.for_tapes and buffers.base(value) not in local
        return self.conformed(new, type, separate=is_read_later and self.ownership.is_overwritten(receiver))

    def contiguous(self, variables: Sequence[Var], owner: Op) -> list[Var]:
        """As `define`, with the strides of contiguous arrays."""
        new = self.define(variables, owner)
        for variable in new:
            if isinstance(variable.type, ArrayType):
                variable.type = buffers.packed(variable.type)
        return new

    def flow(self, op: Op, kind: ops.OpKind, control: Sequence[Value]) -> Sequence[Value]:
        """Copy a loop or branch as one of this kind. `control` is its bounds or its condition."""
        assert isinstance(op.kind, Flow)
        b, outer, count = self.b, self.unread, len(op.results)
        local = outer or buffers.local_to(op)
        initial = op.operands[len(op.operands) - len(op.kind.carried(op)) :]
        passed = [self.passed(x, result, outer) for x, result in zip(initial, op.results, strict=False)]
        new, counter = b.create(kind, [*control, *passed], **op.attrs), kind is not op.kind

        def body(region: Region) -> list[Value]:
            self.rewrite(region.ops)
            yields = [self.passed(x, result, local) for x, result in zip(region.yields, op.results, strict=False)]
            return yields if counter else yields + self.values(region.yields[count:])

        self.unread = outer if self.activity.affects(op) else local
        for region in op.regions:
            inner = b.add_region(new, [I64] * counter)
            inner.args += self.contiguous(region.args, new)
            b.fill(new, inner, lambda *_, region=region: body(region))
        self.unread = outer
        new.results = self.contiguous(op.results, new)
        return b.append(new).results

    def serial(self, op: Op) -> Sequence[Value]:
        b, names = self.b, op.attrs.get("combine", ())

        def step(i: Value, *totals: Value) -> list[Value]:
            return combiners.combine(names, b.apply, totals, self.inline(op.body, [i]), in_order=True)

        start, stop = self.values(op.operands)
        return b.serial(start, stop, step, ops.FORALL.identities(op))

    def count_iterations(self, op: Op) -> Value:
        """Rehearse a `while` loop, since its tape is allocated beforehand."""
        rehearse(op, self, _Rehearsal(self.ownership, self.activity, False, self.b))
        loop = self.b.region.ops[-1]
        loop.operands.append(ZERO)
        loop.body.args.append(Var(I64, loop, EXTENT))
        loop.body.yields.insert(-1, loop.body.args[-1] + 1)
        loop.results.append(Var(I64, loop, EXTENT))
        return loop.results[-1]


class _Rehearsal(Separator):
    def visit(self, op: Op) -> Sequence[Value]:
        return Silent(self.b).visit(op) if op.attrs.get("outside") else super().visit(op)
