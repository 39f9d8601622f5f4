"""Compressed sparse matrices, and the one product with them that has no form to suit both a CPU and a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jitcore.ir.ops.elementwise import CAST
from jitcore.ir.ops.routines import Total
from jitcore.ir.types import I64, scalar_type
from jitcore.ir.values import EXTENT, Value

if TYPE_CHECKING:
    from jitcore.ir.builder import Builder

_U64 = scalar_type("uint64")


class ScatteredProduct(Total):
    """`scattered_product data, indices, indptr, factor, ...`: a matrix of compressed columns times a dense one."""


SCATTERED_PRODUCT = ScatteredProduct("scattered_product")


class Compressed:
    """Reads the lines of a matrix, which are its rows or its columns, and have `length` elements each.

    Its arrays have been checked, but perhaps long before. So each position is clamped, and no write relies on that.
    A product that only reads, as SciPy's does, may go without: on short rows the clamps take a tenth of its time.
    """

    def __init__(self, b: Builder, arrays: Sequence[Value], length: Value, *, clamps: bool = True) -> None:
        self.b, self.length, self._clamps = b, length, clamps
        self.data, self.indices, self.indptr = arrays
        room = b.apply("minimum", self.data.array.shape[0], self.indices.array.shape[0])
        self.room = b.select(b.apply("greater", length, 0), room, 0)
        self.last = b.apply("maximum", length - 1, 0)

    def start(self, line: Value) -> Value:
        """The position of the line's first entry. The next line's start is where it ends."""
        return self._at_most(self.b.load(self.indptr, [line]), self.room)

    def position(self, entry: Value) -> Value:
        return self._at_most(self.b.load(self.indices, [entry]), self.last)

    def term(self, entry: Value, factor: Value) -> Value:
        return self.b.apply("multiply", self.b.cast(self.b.load(self.data, [entry]), factor.scalar), factor)

    def add_entry(self, entry: Value, factor: Value, line: Value, out: Value, *block: Value) -> None:
        """Add its product with the factor's row `line` to a row of `out`, or of `out[block]`."""
        b, row = self.b, self.position(entry)

        def add(*column: Value) -> None:
            term, at = self.term(entry, b.load(factor, [line, *column])), [*block, row, *column]
            b.store(b.apply("add", b.load(out, at), term), out, at)

        b.serial_nest(factor.array.shape[1:], add)

    def add_line(self, line: Value, factor: Value, out: Value, *block: Value) -> None:
        first = self.start(line)
        self.b.serial(0, self.start(line + 1) - first, lambda k: self.add_entry(first + k, factor, line, out, *block))

    def _at_most(self, x: Value, limit: Value) -> Value:
        """An upper bound, applied to the number as unsigned so that it catches a negative one too."""
        b = self.b
        if not self._clamps:
            return b.cast(x, I64)
        least = b.apply("minimum", b.cast(x, _U64), b.cast(limit, _U64))
        return b.pure(CAST, least, to=I64.dtype.name, declared=EXTENT)
