"""The derivatives of loads, stores and reshapes."""

from __future__ import annotations

from jitcore.autodiff.reverse.sweep import Reversal
from jitcore.ir import ops
from jitcore.ir.values import dense


class Load(Reversal):
    def backward(self) -> None:
        array, *index = self.op.operands
        # Within an element of a nest, the nest itself transposes the load.
        if self.sweep.leaf is None and (adjoint := self.sweep.finished(self.op.result)):
            self.sweep.adjoint(array).add_at(self.primal.values(index), adjoint)


class Store(Reversal):
    def backward(self) -> None:
        value, array, *index = self.op.operands
        self.sweep.add(value, self.sweep.adjoint(array).take(self.primal.values(index)))


class Reshape(Reversal):
    """Both arrays are contiguous in C order."""

    def backward(self) -> None:
        if adjoint := self.sweep.finished(self.op.result):
            (source,) = self.op.operands
            type = dense(source.array.element, self.primal.values(source.array.shape))
            self.sweep.add(source, self.b.emit(ops.REINTERPRET, [adjoint], [type]).result)
