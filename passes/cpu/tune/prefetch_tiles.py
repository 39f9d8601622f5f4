"""The rows of a tile are too short for the processor to foresee the next cache line: fetch the next tile meanwhile."""

from __future__ import annotations

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops.memory import address
from jitcore.ir.values import ONE, Value, byte_size
from jitcore.passes.analysis.loops import chain, counter, defined_in, has_loops, is_free_of, trip_count
from jitcore.passes.options import Options

_SHORT = 1024  # bytes of a row. The processor's prefetcher follows longer ones.


def prefetch_tiles(function: Function, options: Options) -> Function:
    """A tile is a nest that moves short pieces of rows which lie far apart. Each such load or store prefetches its
    place in the next tile, unless the array fits a core's cache, is prefetched already or is streamed to.
    """
    least = options.at_scale(options.machine.l2_bytes)
    for tiles in (op for op in function.body.walk() if op.kind is ops.FORALL and "lanes" not in op.attrs):
        for nest in [chain(op) for op in tiles.body.ops if op.kind is ops.FORALL]:
            if len(nest) == 2 and "lanes" in nest[1].attrs and not has_loops(nest[1].body):
                _prefetch(tiles, *nest, least_bytes=least)
    return function


def _prefetch(tiles: Op, rows: Op, columns: Op, *, least_bytes: int) -> None:
    tile, computed = counter(tiles), defined_in(columns) - {counter(columns)}
    fetched = {op.operands[0] for op in tiles.walk() if op.kind is ops.PREFETCH}
    for op in [op for op in columns.body.ops if op.kind in (ops.LOAD, ops.STORE) and "streams" not in op.attrs]:
        (access,) = op.kind.accesses(op)
        array, index = access.array, access.at or ()
        offset = address(array, index)
        is_wanted = array not in fetched and interval(byte_size(array.array))[1] >= least_bytes
        moves_on = tile in offset.variables() and all(is_free_of(x, computed) for x in (array, *index))
        if is_wanted and moves_on and _is_in_pieces(array, offset, rows, columns):
            fetched.add(array)
            following = [i.substitute({tile: tile + 1}) for i in index]
            columns.body.ops.insert(0, Op(ops.PREFETCH, [array, *following], {}, op.loc))


def _is_in_pieces(array: Value, offset: Value, rows: Op, columns: Op) -> bool:
    short, stride = _SHORT // array.array.element.dtype.itemsize, offset.slope(counter(rows))
    is_piece = offset.slope(counter(columns)) == ONE and interval(trip_count(columns))[1] <= short
    return is_piece and stride is not None and interval(stride)[1] > short
