"""Tiles a nest that starts with a sum of products: factors pass through shared memory, and sums stay in registers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.ops import gpu
from jitcore.ir.ops.scalar import MULTIPLY_ADD
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import F32
from jitcore.ir.values import TRUE, ZERO, Value, const, dense, is_multiple, product, static
from jitcore.passes.analysis.loops import counter, static_trips
from jitcore.passes.gpu.mapping._access_patterns import Memory, is_straight, runs_along
from jitcore.passes.gpu.mapping._jam import Jam
from jitcore.passes.gpu.mapping._launches import Space, launch, quotient, rounded_up, shared, unravel

SIDE = 128  # of a block's tile of the result
_SLAB = 16  # terms of the sums whose factors a multiprocessor has in shared memory at once
_PACK = 4
_LANES = (4, 8)  # of a warp, down and across: each of its reads of a slab is then 64 or 128 bytes in all
# With enough tiles, a multiprocessor takes two at once, and each thread has 4 x 2 packs and so reads shared memory less
# often. Otherwise one block must hide its own latencies, with twice the threads and 2 x 2 packs for each.
_MANY_TILES = 133


class Product(NamedTuple):
    """`factors` are the two loads. The first is the same along a row of the result, and the second down a column."""

    sum: Op
    factors: tuple[Op, Op]


def find_product(memory: Memory, loops: Sequence[Op]) -> Product | None:
    if len(loops) < 2 or not loops[-1].body.ops:
        return None
    total, *rest = loops[-1].body.ops
    if total.kind is not ops.FORALL or total.attrs.get("combine") != ("add",):
        return None
    if not (static_trips(total) or 0) > 0 or total.operands[0] != ZERO or not is_straight(Region(ops=rest)):
        return None
    term = producer(total.body.yields[0], ops.UFUNCS["multiply"])
    loads = [load for x in (term.operands if term else ()) if (load := producer(x, ops.LOAD))]
    if len(loads) < 2 or {*total.body.ops} != {term, *loads} or total.result.type is not F32:
        return None
    if not all(memory.is_constant(load.operands[0]) for load in loads):
        return None
    for left, right in itertools.permutations(loads):
        if not (_varies(left, loops[-1]) or _varies(right, loops[-2])):
            return Product(total, (left, right))
    return None


def _varies(load: Op, loop: Op) -> bool:
    return any(counter(loop) in index.variables() for index in load.operands[1:])


class _Tiles:
    """Axis 0 runs down the result and along the first factor, and axis 1 across and along the second."""

    def __init__(self, parent: Rewriter, memory: Memory, loops: Sequence[Op], found: Product) -> None:
        self.parent, self.b, self.memory, self.loops, self.found = parent, parent.b, memory, loops, found
        self.space, self.depth = Space(parent, loops), static_trips(found.sum) or 0
        *batch, rows, columns = self.space.extents
        self.counts = [*batch, rounded_up(self.b, rows, SIDE), rounded_up(self.b, columns, SIDE)]
        self.resident = 2 if (static(product(self.counts)) or _MANY_TILES) >= _MANY_TILES else 1
        self.held, self.slab = (2 * self.resident, 2), _SLAB // self.resident
        self.warps = [SIDE // (_PACK * packs * lanes) for packs, lanes in zip(self.held, _LANES, strict=True)]
        self.threads = self.warps[0] * self.warps[1] * gpu.WARP

    def block(self, number: Value, thread: Value) -> None:
        b, slabs = self.b, -(-self.depth // self.slab)
        *self.batch, down, across = unravel(b, number, self.counts)
        self.corner, self.thread = (down * SIDE, across * SIDE), thread
        # Two of each, so that one barrier for each slab is enough. The padding spreads stores over the banks.
        self.tables = [shared(b, dense(F32, [const(2), const(self.slab), const(SIDE + _PACK)])) for _ in range(2)]
        warp_down, warp_across, *lanes = unravel(b, thread, [const(n) for n in (*self.warps, *_LANES)])
        self.packs = [
            [((warp * packs + k) * count + lane) * _PACK for k in range(packs)]
            for warp, lane, packs, count in zip((warp_down, warp_across), lanes, self.held, _LANES, strict=True)
        ]

        def step(k: Value, *carried: Value) -> list[Value]:
            """It carries the sums and the next slab, which the driver would otherwise load at the last moment."""
            sums = self.multiply(b.apply("bitwise_and", k, 1), carried[: len(zeros)])
            self.stash(b.apply("bitwise_and", k + 1, 1), carried[len(zeros) :])
            fetched = self.fetch(b.apply("minimum", k + 2, slabs - 1))
            b.emit(gpu.BARRIER, width=self.threads)
            return [*sums, *fetched]

        zeros = [const(0, F32)] * (math.prod(self.held) * _PACK**2)
        first, second = self.fetch(ZERO), self.fetch(const(min(1, slabs - 1)))
        self.stash(ZERO, first)
        b.emit(gpu.BARRIER, width=self.threads)
        self.finish(b.serial(0, const(slabs), step, [*zeros, *second])[: len(zeros)])

    def shares(self, axis: int) -> list[tuple[Value, Value, bool]]:
        """The packs of a slab that this thread copies: each one's term, its place, and whether it runs along terms."""
        (access,) = ops.LOAD.accesses(self.found.factors[axis])
        along_terms = runs_along(access, self.found.sum)
        shape = [const(SIDE), const(self.slab // _PACK)] if along_terms else [const(self.slab), const(SIDE // _PACK)]
        packs = (unravel(self.b, self.thread + k, shape) for k in range(0, SIDE * self.slab // _PACK, self.threads))
        return [(fast * _PACK, slow, True) if along_terms else (slow, fast * _PACK, False) for slow, fast in packs]

    def fetch(self, number: Value) -> list[Value]:
        b, fetched = self.b, list[Value]()
        for axis, load in enumerate(self.found.factors):
            for term, place, along_terms in self.shares(axis):
                terms = _clamped(
                    b, number * self.slab + term, const(self.depth), self.slab, _PACK if along_terms else 1
                )
                places = _clamped(
                    b, self.corner[axis] + place, self.space.extents[axis - 2], SIDE, 1 if along_terms else _PACK
                )
                pairs = list(itertools.product(terms, places))
                points = [
                    self.space.at([*self.batch, at, at]) | {counter(self.found.sum): k} for (k, _), (at, _) in pairs
                ]
                values = Jam(self.parent, self.memory, points).load(load)
                fetched += [b.select(exists, x, 0.0) for x, ((_, exists), _) in zip(values, pairs, strict=True)]
        return fetched

    def stash(self, side: Value, fetched: Sequence[Value]) -> None:
        shares = [(table, *share) for axis, table in enumerate(self.tables) for share in self.shares(axis)]
        for number, (table, term, place, along_terms) in enumerate(shares):
            values = fetched[number * _PACK : (number + 1) * _PACK]
            if along_terms:
                for k, value in enumerate(values):
                    self.b.store(value, table, [side, term + k, place])
            else:
                self.b.emit(gpu.STORE_PACK, [table, side, term, place, *values])

    def multiply(self, side: Value, sums: Sequence[Value]) -> list[Value]:
        b, totals = self.b, list(sums)
        for k in map(const, range(self.slab)):
            left, right = (
                [x for pack in packs for x in b.emit(gpu.LOAD_PACK, [table, side, k, pack], [F32] * _PACK).results]
                for table, packs in zip(self.tables, self.packs, strict=True)
            )
            terms = zip(itertools.product(left, right), totals, strict=True)
            totals = [b.pure(MULTIPLY_ADD, x, y, total) for (x, y), total in terms]
        return totals

    def finish(self, sums: Sequence[Value]) -> None:
        """A row at a time, so that the epilogue needs few registers of its own."""
        b = self.b
        rows, columns = (
            [x for pack in packs for x in _clamped(b, start + pack, extent, SIDE, _PACK)]
            for packs, start, extent in zip(self.packs, self.corner, self.space.extents[-2:], strict=True)
        )
        for number, (i, row_exists) in enumerate(rows):
            points = [self.space.at([*self.batch, i, j]) for j, _ in columns]
            jam = Jam(self.parent, self.memory, points, [b.all([row_exists, exists]) for _, exists in columns])
            jam.bind(self.found.sum.results, sums[number * len(columns) : (number + 1) * len(columns)])
            jam.run(self.loops[-1].body.ops[1:])


def _clamped(b: Builder, first: Value, extent: Value, tile: int, width: int) -> list[tuple[Value, Value]]:
    """Neighbouring positions, each with whether it exists. One past the end repeats an earlier one, in whole packs."""
    if is_multiple(extent, tile):
        return [(first + k, TRUE) for k in range(width)]
    if not is_multiple(extent, width):
        return [x for k in range(width) for x in _clamped(b, first + k, extent, tile, 1)]
    pack = b.apply("minimum", quotient(b, first, width), quotient(b, extent, width) - 1)
    return [(pack * width + k, b.apply("less", first, extent)) for k in range(width)]


def map_product(parent: Rewriter, memory: Memory, loops: Sequence[Op], found: Product) -> None:
    tiles = _Tiles(parent, memory, loops, found)
    launch(parent.b, product(tiles.counts), tiles.threads, tiles.block, f"a product in tiles of {SIDE} x {SIDE}")
    parent.b.region.ops[-1].attrs["resident"] = tiles.resident
