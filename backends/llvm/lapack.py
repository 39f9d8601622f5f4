"""The call that a `lapack` op becomes on every target."""

from __future__ import annotations

from jitcore.backends.llvm.program import ProgramEmitter
from jitcore.ir.graph import Op
from jitcore.ir.types import ArrayType
from jitcore.ir.values import ZERO, product
from jitcore.runtime.program import lapack_symbol
from jitcore.toolchain.builder import Val
from jitcore.toolchain.types import VOID


def call_lapack(emitter: ProgramEmitter, op: Op, data: Val) -> None:
    """Call one of NumPy's gufunc loops. It takes each array's byte stride between matrices, then those within one."""
    arrays = [x for x in op.operands if isinstance(x.type, ArrayType)]
    first, rank = arrays[0].array, op.attrs["stack"]
    strides = [[stride * x.array.element.dtype.itemsize for stride in x.array.strides] for x in arrays]
    steps = [each[rank - 1] if rank else ZERO for each in strides] + [step for each in strides for step in each[rank:]]
    dimensions = [product(first.shape[:rank]), *op.operands[len(arrays) :]]
    emitter.spend(emitter.get(product(first.shape) * first.shape[-1]))
    words = [[emitter.get(x).pointer for x in arrays], [*map(emitter.get, dimensions)], [*map(emitter.get, steps)]]
    emitter.fn.call(lapack_symbol(op.attrs["name"], first.element.dtype), VOID, *map(emitter.words, words), data)
