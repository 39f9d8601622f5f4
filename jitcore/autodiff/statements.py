"""The array statements that a derivative is built from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar

from jitcore.autodiff.buffers import base, is_array, packed
from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import producer
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import F32, I64, ArrayType, ScalarType
from jitcore.ir.values import Value, Var, const

Element = Callable[..., Value]  # from one integer for each axis to the value there

# Whether what is being built runs on a GPU, and will not be differentiated again.
is_final_on_device: ContextVar[bool] = ContextVar("is_final_on_device", default=False)


def copy(b: Builder, array: Value, type: ArrayType | None = None) -> Var:
    """A new array with the same values. It costs nothing unless something reads it after the original has changed."""
    return b.map(type or packed(array.array), lambda *at: b.load(array, at))


def copies(b: Builder, values: Iterable[Value]) -> list[Value]:
    """Numbers stay as they are."""
    return [copy(b, x) if is_array(x) else x for x in values]


def use_copies(rewriter: Rewriter, arrays: Sequence[Var], variables: Sequence[Var]) -> None:
    """Make the rewriter take a copy for each of these buffers, and views of that for their views among `variables`."""
    rewriter.bind(arrays, [copy(rewriter.b, x) for x in rewriter.values(arrays)])
    rewriter.rewrite(view for x in variables if (view := producer(x, ops.VIEW)) and base(x) in arrays)


def part(b: Builder, number: Value, which: Value) -> Value:
    """The real part for 0, and the imaginary one for 1."""
    return b.select(b.apply("equal", which, 0), b.pure(ops.REAL, number), b.pure(ops.IMAG, number))


def zeros_like(b: Builder, value: Value) -> Value:
    if isinstance(value.type, ArrayType):
        return b.map(packed(value.type), lambda *at: const(0, value.array.element))
    return const(0, value.scalar)


def scatter(
    b: Builder, target: Value, extents: Sequence[Value], item: Callable[..., Sequence[Value]], *, distinct: bool = True
) -> None:
    """For each point of the box, `item` gives a value and the index in the buffer `target` to store it at."""
    if not extents:
        value, *index = item()
        b.store(value, target, index)
        return
    op = b.create(ops.ASSIGN, [target, *extents], distinct=distinct)
    b.fill(op, b.add_region(op, [I64] * len(extents)), item)
    b.append(op)


def fill(b: Builder, target: Value, element: Element, leading: Sequence[Value] = ()) -> None:
    """Write every element of `target[*leading]`, in the order of memory."""
    type = target.array
    axes = [axis for axis in type.order if axis >= len(leading)]

    def item(*point: Value) -> list[Value]:
        at = [point[axes.index(axis)] for axis in sorted(axes)]
        return [element(*at), *leading, *at]

    scatter(b, target, [type.shape[axis] for axis in axes], item)


def has_nan(b: Builder, x: Value) -> Value:
    if not is_array(x):
        return b.apply("isnan", x)
    return b.nest(x.array.shape, lambda *at: [b.apply("isnan", b.load(x, at))], ["logical_or"])[0]


def redo_if_nan(b: Builder, product: Value, element: Element) -> Value:
    """BLAS makes NaN of zero times infinity, which a `gate` does not. So a product with one is redone by terms."""

    def checked(*at: Value) -> Value:
        found = b.load(product, at)
        return b.branch(b.apply("isnan", found), lambda: [element(*at)], lambda: [found])[0]

    # One test for the whole product would make a GPU's host wait. But the derivative of a sum in a branch is serial.
    if is_final_on_device.get():
        return b.map(product.array, checked)
    b.branch(has_nan(b, product), lambda: fill(b, product, element), rare=True)
    return product


def sum_over(b: Builder, type: ScalarType, extents: Sequence[Value], term: Element) -> Value:
    working = F32 if type.name == "f16" and extents else type
    return b.cast(b.nest(extents, lambda *point: [b.cast(term(*point), working)], ["add"])[0], type)
