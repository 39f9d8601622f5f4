"""`jacobian`, on traced values."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from jitcore.autodiff import buffers
from jitcore.autodiff.batching import has_effects
from jitcore.autodiff.forward import push_forward
from jitcore.autodiff.gradient import pull_back
from jitcore.ir.graph import Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import EXTENT, ZERO, Value, Var, dense, dot, product, static
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import fail
from jitcore.trace.core.signals import NoDerivative
from jitcore.trace.core.values import Operand, Traced, element_type, is_operand
from jitcore.trace.numpy.core import arrays
from jitcore.trace.transforms import batches, regions, trees
from jitcore.trace.transforms.gradients import Call, by_argnums
from jitcore.trace.transforms.regions import FORWARD, Subject


def jacobian(function: Traced, argnums: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    def run(call: Call, parameters: Traced) -> Traced:
        subject = regions.trace_subject(call, parameters, FORWARD, "a Jacobian", [*args, *keywords.values()])
        for x in trees.inexact(subject.parameters):
            if arrays.dtype_of(x).kind == "c":
                fail(TypeError, f"a Jacobian is taken by real numbers and arrays, not by {trees.describe(x)}")
        if not (outputs := trees.operands(subject.result)):
            fail(TypeError, f"a Jacobian needs a function that gives numbers, not {trees.describe(subject.result)}")
        for x in outputs:
            if not trees.is_inexact(x):
                fail(TypeError, f"a Jacobian needs floating-point results, not {trees.describe(x)}")
        return _Jacobian(subject).blocks()

    return by_argnums("a Jacobian", function, argnums, args, keywords, run)


class _Jacobian:
    """One pass for each element of the smaller side, the `basis`. Each pass gives a part of every block."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.inputs, self.outputs = trees.inexact(subject.parameters), trees.inexact(subject.result)
        try:
            self._build(self._has_fewer_outputs())
        except NoDerivative:
            if self.is_reverse or not self._can_reverse() or has_effects(subject.region):
                raise
            # A `backward` rule may have no transpose. Only a run shows how many passes reverse mode takes instead.
            values = regions.build("the Jacobian", lambda: Rewriter(builder()).inline(subject.region, subject.args))
            self.outputs = trees.inexact(trees.refilled(subject.result, values))
            self._build(True)

    def _can_reverse(self) -> bool:
        return all(arrays.dtype_of(x).kind != "c" for x in self.outputs)

    def _build(self, is_reverse: bool) -> None:
        self.is_reverse, self.basis = is_reverse, self.outputs if is_reverse else self.inputs
        self.starts = list(itertools.accumulate(map(_size, self.basis), initial=ZERO))
        self.stacks = regions.build("the Jacobian", self._all_passes)

    def _has_fewer_outputs(self) -> bool:
        """A size that varies between calls is taken to be larger than one that does not."""
        inputs, outputs = (sum(map(_size, side), ZERO) for side in (self.inputs, self.outputs))
        if static(outputs) is None or not self._can_reverse():
            return False
        return static(inputs) is None or builder().facts.at_most(outputs + 1, inputs)

    def _all_passes(self) -> list[Value]:
        b, subject, one = builder(), self.subject, Region([Var(I64, None, EXTENT)])
        with b.inside(one):
            units = functools.partial(self._units, one.args[0])
            if self.is_reverse:
                _, one.yields = pull_back(b, subject.region, subject.args, units)
            else:
                _, one.yields = push_forward(b, subject.region, subject.args, units(subject.args))
        return batches.stacked(self.starts[-1], one, repeats_effects=False)

    def _place(self, k: int, at: Sequence[Value]) -> Value:
        return self.starts[k] + dot(at, dense(I64, arrays.extents_of(self.basis[k])).strides)

    def _units(self, place: Value, values: Sequence[Value]) -> list[Value]:
        """Like the values of the basis, with a 1 in this place."""
        b = builder()

        def element(k: int, *at: Value) -> Value:
            return b.cast(b.apply("equal", self._place(k, at), place), element_type(arrays.dtype_of(self.basis[k])))

        return [
            b.map(buffers.packed(x.array), functools.partial(element, k)) if buffers.is_array(x) else element(k)
            for k, x in enumerate(values)
        ]

    def _block(self, row: int, column: int) -> Operand:
        k, stack = (row, self.stacks[column]) if self.is_reverse else (column, self.stacks[row])
        b, own, other = builder(), arrays.extents_of(self.basis[k]), stack.array.shape[1:]
        type = element_type(np.promote_types(*map(arrays.dtype_of, (self.outputs[row], self.inputs[column]))))

        def element(*at: Value) -> Value:
            split = len(own if self.is_reverse else other)
            mine, rest = (at[:split], at[split:]) if self.is_reverse else (at[split:], at[:split])
            return b.cast(b.load(stack, [self._place(k, mine), *rest]), type)

        return arrays.result(type.dtype, [*own, *other] if self.is_reverse else [*other, *own], element)

    def blocks(self) -> Traced:
        """Laid out as the result is, with a tree like the parameters in place of each of its leaves."""
        rows = itertools.count()

        def row_of(output: Traced) -> Traced:
            if not is_operand(output):
                return None
            row, columns = next(rows), itertools.count()
            return trees.map_leaves(
                lambda x: self._block(row, next(columns)) if trees.is_inexact(x) else None, self.subject.parameters
            )

        return trees.map_leaves(row_of, self.subject.result)


def _size(x: Operand) -> Value:
    return product(arrays.extents_of(x))
