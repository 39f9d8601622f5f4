"""Short transforms on a CPU that have no butterflies of ours. They go to the inner loops beneath `numpy.fft`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.terms import Term
from jitcore.ir.types import F64, ScalarType, scalar_type
from jitcore.ir.values import ZERO, Value, dense, product
from jitcore.passes.routines.lowering import Lowering
from jitcore.utils.gufuncs import POCKETFFT

# With longer rows the library call's own time is nothing, and SciPy's keeps its plans. Threads share one on more rows.
_LONGEST, _MOST_ELEMENTS = 256, 1 << 16


def lengths_of(low: Lowering) -> dict[int, Value]:
    """Those of the transforms, by axis, in the order that they run: a real axis goes forward first, and back last."""
    attrs, shape = low.op.attrs, low.result_type().shape
    lengths = {axis: shape[axis] for axis in attrs["axes"]}
    if attrs.get("real") == "input":
        known = low.rewriter.value(low.op.operands[attrs["samples"]]) if "samples" in attrs else attrs["lengths"][-1]
        lengths[attrs["axes"][-1]] = low.term(known).value
    return lengths if attrs.get("real") == "output" else dict(reversed(lengths.items()))


def scale_of(low: Lowering) -> Term | None:
    """The factor of the whole result, if there is one."""
    norm, total = low.op.attrs.get("norm", "backward"), low.term(product(lengths_of(low).values())).cast(F64)
    if norm == "ortho":
        return total.sqrt().reciprocal()
    return total.reciprocal() if (norm == "forward") != low.op.attrs.get("inverse", False) else None


def lower_by_pocketfft(low: Lowering) -> Sequence[Value]:
    if low.result_type().element.name == "f16":
        return low.library()
    sizes = [low.term(product(type.shape)) for type in (low.arrays[0].array, low.result_type())]
    conditions = [low.term(n) <= _LONGEST for n in lengths_of(low).values()]
    conditions += [(size > 0) & (size <= _MOST_ELEMENTS) for size in sizes]
    return low.either(low.b.all(x.value for x in conditions), lambda: [_transform(low)])


def _transform(low: Lowering) -> Value:
    b, (x,), result, real = low.b, low.arrays, low.result_type(), low.op.attrs.get("real")
    size = result.element.dtype.itemsize // (1 if real == "output" else 2)
    part, whole, lengths = scalar_type(f"f{size}"), scalar_type(f"c{2 * size}"), lengths_of(low)
    x, scale = _converted(low, x, part if real == "input" else whole), scale_of(low)
    for step, (axis, n) in enumerate(lengths.items(), 1):
        is_real, is_last = real and axis == low.op.attrs["axes"][-1], step == len(lengths)
        factor = low.alloc(part, 1)
        low.store((scale if is_last and scale is not None else low.term(1)).cast(part), factor, 0)
        shape = [*x.array.shape[:axis], result.shape[axis], *x.array.shape[axis + 1 :]]
        out = b.alloc(result if is_last else dense(whole, shape, result.order))
        along = functools.partial(_along, low, axis, x, factor, out)
        if is_real and real == "input":
            is_even = low.term(n).remainder(2).equal(0).value
            b.branch(is_even, functools.partial(along, "rfft_n_even"), functools.partial(along, "rfft_n_odd"))
        else:
            along("irfft" if is_real else "ifft" if low.op.attrs.get("inverse") else "fft")
        x = out
    return x


def _converted(low: Lowering, x: Value, element: ScalarType) -> Value:
    if x.array.element is element:
        return x
    return low.b.map(dense(element, x.array.shape, x.array.order), lambda *at: low.load(x, *at).cast(element).value)


def _along(low: Lowering, axis: int, x: Value, factor: Value, out: Value, name: str) -> None:
    """The loop pads or cuts each row. It runs along one other axis itself, and makes its plan once for all of that."""
    b, others = low.b, [k for k in out.array.order if k != axis]
    outer, inner = others[:-1], others[-1:]
    stack = [out.array.shape[k] for k in inner]

    def rows(array: Value, at: Sequence[Value]) -> Value:
        def index(*rest: Value) -> list[Value]:
            return [i for _, i in sorted(zip([*others, axis], [*at, *rest], strict=True), key=lambda pair: pair[0])]

        return b.view(array, [*stack, array.array.shape[axis]], range(len(stack) + 1), index)

    def call(*at: Value) -> None:
        arrays = [rows(x, at), b.view(factor, stack, range(len(stack)), lambda *_: [ZERO]), rows(out, at)]
        lengths = [array.array.shape[axis] for array in (x, out)]
        b.emit(ops.LAPACK, [*arrays, *lengths], name=POCKETFFT + name, stack=len(stack), writes=(2,))

    b.serial_nest([out.array.shape[k] for k in outer], call)
