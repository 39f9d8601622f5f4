"""einsum, and the products that are special cases of it."""

from __future__ import annotations

import itertools
import math
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.types import ScalarType
from jitcore.ir.values import ONE, Value, is_dense, product, static
from jitcore.trace.control import iteration
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate, fail, require
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Operand, Traced, element_type
from jitcore.trace.numpy.core import arrays, memory_order
from jitcore.trace.numpy.core.index_helpers import order_without
from jitcore.trace.numpy.core.options import as_int
from jitcore.trace.numpy.elementwise import ufuncs
from jitcore.trace.numpy.linalg import products
from jitcore.trace.numpy.shape import reshape, shapes

Labels = Sequence[Hashable]
Lengths = dict[Hashable, Value]

_USUAL_EXTENT = 256  # for one that is not known while compiling
_LEAST_ROW = 8  # elements, for a product to fill its vectors


class Factor(NamedTuple):
    """An operand with a distinct label for each axis."""

    array: Array
    labels: Labels

    def over(self, labels: Labels, lengths: Lengths) -> Array:
        """A view with these axes, which include all of its own."""
        x, places = self.array, [labels.index(label) for label in self.labels]
        source = arrays.broadcast_index(x.extents, [lengths[label] for label in self.labels])
        order = [k for k in range(len(labels)) if k not in places] + [places[axis] for axis in x.type.order]
        return arrays.view(x, [lengths[k] for k in labels], lambda *at: source(*(at[k] for k in places)), order)

    @property
    def in_memory_order(self) -> Labels:
        return [self.labels[axis] for axis in self.array.type.order]

    def matrices(self, batch: Labels, rows: Labels, columns: Labels, lengths: Lengths) -> Array:
        """A stack of matrices. If it must be a copy, that keeps the fastest axis, since BLAS transposes for nothing."""
        is_transposed = self.in_memory_order[-1] in rows
        sides = (columns, rows) if is_transposed else (rows, columns)
        shape = [*(lengths[k] for k in batch), *(product(lengths[k] for k in side) for side in sides)]
        stack = reshape.for_reading(self.over([*batch, *sides[0], *sides[1]], lengths), shape)
        return shapes.matrix_transpose(stack) if is_transposed else stack


def _factor(x: Array, labels: Labels) -> Factor:
    """A label that repeats takes a diagonal."""
    distinct = list(dict.fromkeys(labels))
    shape = [x.extents[labels.index(label)] for label in distinct]
    for label, n in zip(labels, x.extents, strict=True):
        same = builder().apply("equal", n, shape[distinct.index(label)])
        require(same, ValueError, f"dimensions in an operand for collapsing index {label!r} don't match")
    order = list(dict.fromkeys(distinct.index(labels[axis]) for axis in x.type.order))
    return Factor(arrays.view(x, shape, lambda *at: [at[distinct.index(k)] for k in labels], order), distinct)


def _outer_axes(factor: Factor, summed: Labels, lengths: Lengths) -> Labels:
    """The axes before those that are summed, if it would take a copy to join them with the long ones that follow."""
    labels = factor.in_memory_order
    first = min(map(labels.index, summed))
    inner = labels[first + len(summed) :]
    is_between = set(summed).isdisjoint(inner) and interval(product(lengths[k] for k in inner))[0] >= _LEAST_ROW
    return labels[:first] if is_between else []


def _by_matmul(factors: Sequence[Factor], output: Labels, lengths: Lengths, type: ScalarType) -> Factor | None:
    """The contraction as a stack of matrix products, if it is one that BLAS should do.

    `output` is in the order that the result should have in memory.
    """
    if len(factors) != 2 or not output:
        return None
    left, right = factors if output[-1] in factors[1].labels else factors[::-1]
    batch = [k for k in output if k in left.labels and k in right.labels]
    rows, columns = ([k for k in output if k in factor.labels and k not in batch] for factor in (left, right))
    summed = [k for k in left.labels if k not in output]
    if set(summed) != set(right.labels) - set(output):
        return None
    height, depth, width = (product(lengths[k] for k in group) for group in (rows, summed, columns))
    if not products.uses_blas(type, height, depth, width, stacked=bool(batch)):
        return None
    larger = right if interval(width)[1] > interval(height)[1] else left  # the other is copied, if one must be
    summed = [k for k in larger.in_memory_order if k in summed]
    if not batch and (outer := _outer_axes(larger, summed, lengths)):  # one matrix then meets a whole stack
        batch = [k for k in output if k in outer]
        rows, columns = ([k for k in side if k not in outer] for side in (rows, columns))
    x = left.matrices([k for k in batch if k in left.labels], rows, summed, lengths)
    y = right.matrices([k for k in batch if k in right.labels], summed, columns, lengths)
    labels = [*batch, *rows, *columns]
    result = arrays.asarray(products.matmul(arrays.asarray(x, type.dtype), arrays.asarray(y, type.dtype)))
    return Factor(reshape.for_reading(result, [lengths[k] for k in labels]), labels)


def contract(
    factors: Sequence[Factor], output: Labels, type: ScalarType, order: Sequence[int] | None = None
) -> Operand:
    """Sum the factors' product over the labels that are not in `output`. By default it has their memory order."""
    labels = list(dict.fromkeys([*output, *sorted({k for f in factors for k in f.labels}, key=str)]))
    placed = [[f.array.extents[f.labels.index(k)] if k in f.labels else ONE for k in labels] for f in factors]
    shape = arrays.broadcast_shapes(*placed)
    lengths = dict(zip(labels, shape, strict=True))
    views = [factor.over(labels, lengths) for factor in factors]
    nesting = memory_order.result_order(views, len(labels))
    order = [k for k in nesting if k < len(output)] if order is None else order
    nested = [output[k] for k in order]
    if (by_products := _by_matmul(factors, nested, lengths, type)) is not None:
        result = by_products.over(output, lengths)
        return result if list(result.type.order) == list(order) else arrays.copy(result, order=order)
    summed = [k for k in nesting if k >= len(output)]

    def element(*outer: Value) -> Value:
        def terms(*inner: Value) -> list[Value]:
            at = [*outer, *(inner[summed.index(k)] for k in range(len(output), len(labels)))]
            return [arrays.load(x, at) for x in views]

        return products.sum_of_products(type, [shape[k] for k in summed], terms)

    return arrays.result(type.dtype, shape[: len(output)], element, order)


def _with_a_pair_contracted(factors: Sequence[Factor], output: Labels, type: ScalarType) -> list[Factor]:
    """The greedy choice: of the pairs that have a label in common, the one with the smallest result."""
    sizes = {
        k: static(n) or _USUAL_EXTENT
        for factor in factors
        for k, n in zip(factor.labels, factor.array.extents, strict=True)
    }

    def kept(pair: Sequence[int]) -> Labels:
        needed = {*output, *(k for i, factor in enumerate(factors) if i not in pair for k in factor.labels)}
        return list(dict.fromkeys(k for i in pair for k in factors[i].labels if k in needed))

    def cost(pair: Sequence[int]) -> tuple[bool, int]:
        return set(factors[pair[0]].labels).isdisjoint(factors[pair[1]].labels), math.prod(
            map(sizes.__getitem__, kept(pair))
        )

    pair = min(itertools.combinations(range(len(factors)), 2), key=cost)
    joined = arrays.asarray(contract([factors[i] for i in pair], kept(pair), type))
    return [*(factor for i, factor in enumerate(factors) if i not in pair), Factor(joined, kept(pair))]


def _labels(term: str, rank: int) -> list[Hashable]:
    """The axes that an ellipsis stands for are numbered from the last, so that they line up as in broadcasting."""
    head, _, tail = term.partition("...")
    return [*head, *range(len(head) + len(tail) - rank, 0), *tail]


def _letter(subscript: Traced) -> str:
    if subscript is ...:
        return "..."
    letters, k = string.ascii_uppercase + string.ascii_lowercase, as_int(subscript, "subscript")
    return letters[k] if 0 <= k < len(letters) else fail(ValueError, "subscript is not within the valid range [0, 52)")


def _subscripts(args: Sequence[Traced]) -> tuple[str, list[Array]]:
    if isinstance(args[0], str):
        return args[0].replace(" ", ""), [arrays.asarray(x) for x in args[1:]]
    lists = [*args[1::2], *args[len(args) // 2 * 2 :]]
    terms = ["".join(map(_letter, iteration.unpack(term))) for term in lists]
    text = ",".join(terms[: len(args) // 2]) + ("->" + terms[-1] if len(args) % 2 else "")
    return text, [arrays.asarray(x) for x in args[:-1:2]]


@implements(np.einsum)
def einsum(
    first: Traced,
    /,
    *rest: Traced,
    out: Traced = None,
    dtype: Traced = None,
    order: Traced = "K",
    optimize: Traced = False,
) -> Operand:
    text, operands = _subscripts([first, *rest])
    is_optimized = static_value(optimize, "`optimize`") and len(operands) > 1
    if is_optimized and not current().differentiating:  # NumPy's own order decides the result's memory order
        raise Unsupported("the search for an order of contraction")
    wanted = None if dtype is None else arrays.as_dtype(dtype)
    model = evaluate(np.einsum, text, *(np.ones([1] * x.ndim, x.dtype) for x in operands), dtype=wanted)
    inputs, arrow, result = text.partition("->")
    terms = [_labels(term, x.ndim) for term, x in zip(inputs.split(","), operands, strict=True)]
    if not arrow:
        result = "..." + "".join(sorted(k for k, count in Counter(inputs).items() if count == 1 and k.isalpha()))
    output, factors = _labels(result, model.ndim), list(map(_factor, operands, terms))
    if len(factors) == 1 and len(factors[0].labels) == len(output) and output and out is None:
        return shapes.permuted(factors[0].array, [factors[0].labels.index(k) for k in output])
    while is_optimized and len(factors) > 2:
        factors = _with_a_pair_contracted(factors, output, element_type(model.dtype))
    axes = None if static_value(order, "a memory order") == "K" else memory_order.as_order(order, len(output))
    return ufuncs.deliver(contract(factors, output, element_type(model.dtype), axes), out, "safe")


def _paired(x: Array, y: Array, left: Sequence[int], right: Sequence[int]) -> Operand:
    """Sum over pairs of axes, which do not broadcast. The other axes of `x` and then of `y` remain, in C order."""
    for i, j in zip(left, right, strict=True):
        n, m = x.extents[i], y.extents[j]
        require(builder().apply("equal", n, m), ValueError, "shape mismatch for a sum of products: {} and {}", n, m)
    y = arrays.view(
        y,
        [x.extents[left[right.index(j)]] if j in right else n for j, n in enumerate(y.extents)],
        lambda *at: at,
        y.type.order,
    )
    theirs = [left[right.index(j)] if j in right else x.ndim + j for j in range(y.ndim)]
    output = [i for i in range(x.ndim) if i not in left] + [k for k in theirs if k >= x.ndim]
    type = element_type(arrays.result_type(x, y))
    return contract([Factor(x, range(x.ndim)), Factor(y, theirs)], output, type, range(len(output)))


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Traced, b: Traced, axes: Traced = 2) -> Array:
    x, y, pairs = arrays.asarray(a), arrays.asarray(b), static_value(axes, "an axis")
    evaluate(np.tensordot, np.ones([1] * x.ndim), np.ones([1] * y.ndim), pairs)
    if not isinstance(pairs, tuple):
        count = as_int(pairs, "axes")
        pairs = tuple(range(-count, 0)), tuple(range(count))
    left, right = pairs
    return arrays.asarray(_paired(x, y, arrays.as_axes(left, x.ndim), arrays.as_axes(right, y.ndim)))


@implements(np.dot, method="dot")
def dot(a: Traced, b: Traced, out: Traced = None) -> Operand:
    x, y = arrays.asarray(a), arrays.asarray(b)
    if x.ndim == 0 or y.ndim == 0:
        result = x * y
    else:
        result = products.matmul(x, y) if x.ndim <= 2 >= y.ndim else _paired(x, y, [x.ndim - 1], [max(y.ndim - 2, 0)])
    if isinstance(out, Array) and not is_dense(out.type, range(out.ndim)):
        raise Unsupported("an `out` that may not be contiguous")
    return ufuncs.deliver(result, out, "no")


@implements(np.inner)
def _inner(a: Traced, b: Traced, /) -> Operand:
    x, y = arrays.asarray(a), arrays.asarray(b)
    return x * y if x.ndim == 0 or y.ndim == 0 else _paired(x, y, [x.ndim - 1], [y.ndim - 1])


def _conjugate(x: Array) -> Array:
    return arrays.asarray(ufuncs.call_ufunc(np.conjugate, x)) if x.dtype.kind == "c" else x


@implements(np.vdot)
def _vdot(a: Traced, b: Traced, /) -> Operand:
    x, y = _conjugate(arrays.asarray(a)), arrays.asarray(b)
    if x.extents != y.extents:
        x, y = reshape.flattened(x), reshape.flattened(y)
    return _paired(x, y, range(x.ndim), range(x.ndim))


@implements(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Traced, x2: Traced, /, *, axis: Traced = -1) -> Operand:
    x, y = arrays.asarray(x1), arrays.asarray(x2)
    if x.ndim == 0 or y.ndim == 0:
        fail(ValueError, "vecdot: an input operand does not have enough dimensions")
    x, y = shapes.moveaxis(_conjugate(x), [axis], -1), shapes.moveaxis(y, [axis], -1)
    same = builder().apply("equal", x.extents[-1], y.extents[-1])
    require(same, ValueError, "vecdot: the operands have a mismatch in their core dimension")
    factors = [Factor(z, range(-z.ndim, 0)) for z in (x, y)]
    rank = max(x.ndim, y.ndim) - 1  # the summed axis has no say in the order of the others
    stacks = [
        arrays.view(z, z.extents[:-1], lambda *at: [*at, 0], order_without(z.type.order, [z.ndim - 1])) for z in (x, y)
    ]
    order = memory_order.result_order(stacks, rank)
    return contract(factors, range(-rank - 1, -1), element_type(arrays.result_type(x, y)), order)


def _matvec(x1: Traced, x2: Traced, /) -> Operand:
    x, y = arrays.asarray(x1), arrays.asarray(x2)
    if x.ndim < 2 or y.ndim < 1:
        fail(ValueError, "matvec: an input operand does not have enough dimensions")
    return products.matmul(x, y) if y.ndim == 1 else arrays.asarray(products.matmul(x, y[..., None]))[..., 0]


def _vecmat(x1: Traced, x2: Traced, /) -> Operand:
    return _matvec(shapes.matrix_transpose(x2), _conjugate(arrays.asarray(x1)))


if hasattr(np, "matvec"):  # since NumPy 2.2
    implements(np.matvec)(_matvec)
    implements(np.vecmat)(_vecmat)
