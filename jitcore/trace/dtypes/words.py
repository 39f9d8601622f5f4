"""The memory of records: an array of unsigned words, whose last axis runs through one record.

A field that is aligned is a view of it. Any other is read and written in pieces, each of which is aligned, so the
IR needs neither strides in bytes nor unaligned accesses.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import ArrayType, DType, ScalarType, scalar_type
from jitcore.ir.values import ONE, ZERO, Value, const, static
from jitcore.trace.core.context import builder
from jitcore.trace.core.values import Array, Traced
from jitcore.trace.core.wrappers import as_arrays
from jitcore.trace.numpy.core import arrays, subscripts
from jitcore.trace.numpy.core.index_helpers import ravel_index
from jitcore.trace.numpy.core.subscripts import Selection

MAX_WORD = 8  # bytes
_MAX_UNROLLED = 96  # pieces of one record


def unsigned(size: int) -> ScalarType:
    return scalar_type(f"u{size}")


def word_for(dtype: DType, alignment: int = MAX_WORD) -> DType:
    """The widest unsigned dtype whose size divides that of a record."""
    return unsigned(math.gcd(dtype.itemsize, alignment)).dtype


def piece_size(words: Array, *byte_counts: int) -> int:
    """The widest piece that is aligned in every record, and divides these offsets and lengths."""
    return math.gcd(words.dtype.itemsize, *byte_counts)


def width(words: Array) -> int:
    count = static(words.extents[-1])
    assert count is not None
    return count


def record_order(words: Array) -> list[int]:
    """The memory order of the records."""
    return [axis for axis in words.type.order if axis < words.ndim - 1]


def part(words: Array, offset: int, element: ScalarType, shape: Sequence[int]) -> Array:
    """A view of an array of this shape at a byte offset in each record. Its elements are no wider than a word."""
    b, size, rank = builder(), element.dtype.itemsize, words.ndim - 1
    base, ratio = b.resolve(words.value, [0] * words.ndim)[0], words.dtype.itemsize // size

    def reinterpret() -> Value:
        *extents, count = base.array.shape
        strides = (*(stride * ratio for stride in base.array.strides[:-1]), ONE)
        type = ArrayType(element, (*extents, count * ratio), strides, base.array.order)
        return b.emit(ops.REINTERPRET, [base], [type], rows=True).result

    def index(*at: Value) -> list[Value]:
        record = b.resolve(words.value, [*at[:rank], ZERO])[1][:-1]
        return [*record, ravel_index(at[rank:], inner) + offset // size]

    # All the records are reinterpreted, and not just those in view, so that the passes can compare indices.
    source = base if element is words.type.element else b.remember((part, base, element), reinterpret)
    inner, order = [const(n) for n in shape], [*record_order(words), *range(rank, rank + len(shape))]
    return words.viewed(b.view(source, [*words.extents[:-1], *inner], order, index))


# Indexing all axes but the last


def firsts(words: Array) -> Array:
    """The first word of each record, which an index selects as it would the records."""
    return arrays.view(words, words.extents[:-1], lambda *at: [*at, ZERO], record_order(words))


def select(words: Array, key: Traced) -> Selection:
    return subscripts.select(firsts(words), as_arrays(key))


def view_of(words: Array, selection: Selection) -> Array:
    source, shape = selection.source(), [*selection.shape, words.extents[-1]]
    order = [*selection.order(firsts(words)), len(shape) - 1]
    return arrays.view(words, shape, lambda *at: [*source(*at[:-1]), at[-1]], order)


def row_of(words: Array, i: Value) -> Array:
    return arrays.as_ndarray(subscripts.along_first_axis(words, i))


def scatter(target: Array, selection: Selection, values: Array) -> None:
    """Assign to the selected records from others of the same width, which broadcast."""
    shape, source = selection.shape, selection.source()
    if not shape and width(target) <= _MAX_UNROLLED:
        _copy_row(view_of(target, selection), values)
        return
    order = selection.order(firsts(target), advanced_in_c_order=True)
    read = arrays.reader(values, [*shape, target.extents[-1]])

    def item(*point: Value) -> list[Value]:
        at = [point[order.index(axis)] for axis in range(len(shape))]
        return [read(*at, point[-1]), *source(*at), point[-1]]

    arrays.scatter(target, [*(shape[axis] for axis in order), target.extents[-1]], item, distinct=selection.distinct)


def _copy_row(target: Array, source: Array) -> None:
    """Copy one record, joining its pieces into whole words so that scalar code moves each at once."""
    b, step, count = builder(), MAX_WORD // target.dtype.itemsize, width(target)
    pieces = [arrays.load(source, [k]) for k in range(count)]
    for start in range(0, count - step + 1, step) if step > 1 else ():
        word = _joined(pieces[start : start + step], unsigned(MAX_WORD))
        pieces[start : start + step] = _split(word, target.type.element)
    for k, piece in enumerate(pieces):
        b.store(piece, target.value, [k])


# Numbers in pieces, the least significant first


def load(pieces: Array, index: Sequence[Value], type: ScalarType) -> Value:
    return _joined([arrays.load(pieces, [*index, k]) for k in range(width(pieces))], type)


def store(value: Value, pieces: Array, index: Sequence[Value]) -> None:
    for k, piece in enumerate(_split(value, pieces.type.element)):
        builder().store(piece, pieces.value, [*index, k])


def _joined(pieces: Sequence[Value], type: ScalarType) -> Value:
    if type.kind != "c":
        return builder().pure(ops.BITCAST, *pieces, to=type.dtype.name, part=0)
    half, real = len(pieces) // 2, scalar_type(np.finfo(type.dtype).dtype)
    return builder().pure(ops.COMPLEX, _joined(pieces[:half], real), _joined(pieces[half:], real))


def _split(value: Value, piece: ScalarType) -> list[Value]:
    b, count = builder(), value.scalar.dtype.itemsize // piece.dtype.itemsize
    if value.scalar.kind == "c":
        return [*_split(b.pure(ops.REAL, value), piece), *_split(b.pure(ops.IMAG, value), piece)]
    return [b.pure(ops.BITCAST, value, to=piece.dtype.name, part=k) for k in range(count)]
