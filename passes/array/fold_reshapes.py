"""Lets fusion see through a reshape that merges axes, by splitting the loops that read it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, buffer_of
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region, producer
from jitcore.ir.ops import Effects
from jitcore.ir.ops.memory import address
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import ArrayType
from jitcore.ir.values import ONE, ZERO, Value, Var, dense, dot, exact_quotient, polynomial, static
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import contains, regions_of
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

_LEAST_RUN = 16  # a shorter innermost loop would cost the reader its vectors, which is more than fusion saves


def fold_reshapes(function: Function, options: Options) -> Function:
    """Turn a load from a reshaped `map` into a load from the map, by splitting the reader's loops at the map's axes.

    A reader that is itself a `map` gains axes, and is reshaped for its own readers, so the reshape sinks towards the
    result. Where a reshape chooses at run time between a view and a copy, the copy is taken if it can be fused away.
    """
    if not contains(function, ops.REINTERPRET):
        return function
    usage = Usage(function)
    copies = set(_optional_copies(function, usage))
    while True:
        folder = _Folder(usage, copies)
        result = folder.run(function)
        if not folder.stored:
            return result
        copies -= folder.stored


def _is_only_loaded(array: Var, usage: Usage) -> bool:
    return array not in usage.escaping and all(user.kind is ops.LOAD for user in usage.users[array])


def _optional_copies(function: Function, usage: Usage) -> Iterator[Op]:
    """The `if`s between a copying reshape and a view whose readers cannot tell the two apart."""
    aliases = Aliases(function)
    for region in regions_of(function.body):
        for position, op in enumerate(region.ops):
            arrays = [x for x in op.results if isinstance(x.type, ArrayType)] if "copies" in op.attrs else []
            if len(arrays) != 1 or not _is_only_loaded(arrays[0], usage) or ops.effects_of(op) > Effects.READS:
                continue
            following = Region(ops=region.ops[position + 1 :], yields=region.yields)
            values = [x for inner in following.walk() for x in inner.operands]
            values += [x for inner in regions_of(following) for x in inner.yields]
            strides = set(op.results).difference(arrays)
            shows_strides = any(not strides.isdisjoint(x.variables()) for x in values)
            if not shows_strides and not aliases.may_any_alias(read_by([op]), written_by(following.ops)):
                yield op


def _flat_position(array: Value, index: Sequence[Value]) -> Value | None:
    """Of an element of a view, in its buffer. None if the two do not have the same elements."""
    position, element = address(array, index), array.array.element
    while op := producer(array, ops.VIEW) or producer(array, ops.REINTERPRET):
        position += ops.VIEW.offset(op) if op.kind is ops.VIEW else ZERO
        array = op.operands[0]
        if array.array.element is not element:
            return None
    return position


def _cut_at(stride: Value, step: Value, extent: Value) -> Value | None:
    """After how many of its steps a loop has gone one stride, if that divides it evenly."""
    cut = exact_quotient(stride, step)
    if cut is None or cut in (ZERO, ONE, extent) or exact_quotient(extent, cut) is None:
        return None
    return cut if step == ONE or interval(cut)[0] >= 0 else None


class _Folder(Rewriter):
    def __init__(self, usage: Usage, copies: set[Op]) -> None:
        super().__init__()
        self.usage, self.copies = usage, copies
        self.sources: dict[Var, Op] = {}  # the new arrays that could be fused away, each with the op that it comes from
        self.stored: set[Op] = set()  # of the copies, those that have a reader which cannot be cut

    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.LOAD:
            return self.load(op)
        if op.kind is ops.ASSIGN:
            return self.assign(op)
        if op.kind is not ops.MAP and op not in self.copies:
            return self.reduction(op) if op.kind is ops.FORALL else self.copy(op)
        results = self.map(op) if op.kind is ops.MAP else self.inline(op.regions[0])
        for old, new in zip(op.results, results, strict=True):
            if isinstance(old.type, ArrayType) and _is_only_loaded(old, self.usage):
                self.sources[buffer_of(new)] = op
        return results

    def reshaped_source(self, load: Op) -> tuple[Var, Value] | None:
        """The array that the load reads through a reshape, and the position in it."""
        source = buffer_of(array := self.value(load.operands[0]))
        if source is array or source not in self.sources or not producer(source, ops.MAP):
            return None
        array, index = self.b.resolve(array, self.values(load.operands[1:]))
        position = None if source is array else _flat_position(array, index)
        return None if position is None else (source, position)

    def load(self, op: Op) -> Sequence[Value]:
        if (found := self.reshaped_source(op)) is None:
            return self.copy(op)
        (source, position), facts = found, self.b.facts
        type, index = source.array, [ZERO] * source.array.rank
        for monomial, coefficient in position.terms().items():
            term = polynomial({monomial: coefficient})
            for axis in type.order:
                if (steps := exact_quotient(term, type.strides[axis])) is not None:
                    index[axis] += steps
                    break
        inner = ((index[axis], type.shape[axis]) for axis in type.order[1:])
        if address(source, index) == position and all(
            facts.nonnegative(i) and facts.at_most(i + 1, n) for i, n in inner
        ):
            return [self.b.load(source, index)]
        self.stored |= {self.sources[source]} & self.copies
        return self.copy(op)

    @staticmethod
    def pieces(reads: Sequence[tuple[Var, Value]], counter: Var, extent: Value) -> list[Value]:
        """The extents of the loops that should replace one, outermost first, given its reads through reshapes."""
        cuts: dict[Value, None] = {}  # for each piece but the innermost, how many iterations one of its own stands for
        for source, position in reads:
            if parts := position.split(counter):
                ours = [cut for stride in source.array.strides if (cut := _cut_at(stride, parts[0], extent))]
                if parts[0] == ONE and any((static(cut) or _LEAST_RUN) < _LEAST_RUN for cut in ours):
                    return [extent]
                cuts |= dict.fromkeys(ours)
        ranked = sorted(cuts, key=lambda cut: sum(exact_quotient(other, cut) is not None for other in cuts))
        pieces = [exact_quotient(outer, inner) for outer, inner in itertools.pairwise([extent, *ranked, ONE])]
        return [piece for piece in pieces if piece is not None] if None not in pieces else [extent]

    def cut(self, op: Op, extents: Sequence[Value]) -> list[list[Value]] | None:
        """The pieces of each of the op's counters, if any has several."""
        loads = (inner for inner in op.body.walk() if inner.kind is ops.LOAD)
        if not self.sources or not (reads := list(filter(None, map(self.reshaped_source, loads)))):
            return None
        pieces = [self.pieces(reads, i, n) for i, n in zip(op.body.args, self.values(extents), strict=True)]
        return pieces if any(len(ours) > 1 for ours in pieces) else None

    def body(self, op: Op, pieces: Sequence[Sequence[Value]], counters: Sequence[Value]) -> list[Value]:
        rest = iter(counters)
        joined = [dot(itertools.islice(rest, len(ours)), dense(counters[0].scalar, ours).strides) for ours in pieces]
        return self.inline(op.body, joined)

    def map(self, op: Op) -> Sequence[Value]:
        b, type = self.b, op.result.array.map(self.value)
        # Stores and library calls would get a reshaped array, which the later passes understand less well.
        is_plain = all(user.kind in (ops.LOAD, ops.RETURN) for user in self.usage.users[op.result])
        if not is_plain or (pieces := self.cut(op, op.result.array.shape)) is None:
            return self.copy(op)
        firsts = [0, *itertools.accumulate(map(len, pieces))]
        order = [k for axis in type.order for k in range(firsts[axis], firsts[axis + 1])]
        finer = dense(type.element, list(itertools.chain(*pieces)), order)
        array = b.map(finer, lambda *counters: self.body(op, pieces, counters)[0])
        return b.emit(ops.REINTERPRET, [array], [type]).results

    def assign(self, op: Op) -> Sequence[Value]:
        b, target = self.b, self.value(op.operands[0])
        if producer(target, ops.VIEW) or (pieces := self.cut(op, op.operands[1:])) is None:
            return self.copy(op)
        new = b.create(ops.ASSIGN, [target, *itertools.chain(*pieces)], **op.attrs)
        region = b.add_region(new, [n.type for n in new.operands[1:]])
        b.fill(new, region, lambda *counters: self.body(op, pieces, counters))
        return b.append(new).results

    def reduction(self, op: Op) -> Sequence[Value]:
        is_plain = op.operands[0] == ZERO and list(op.attrs) == ["combine"]
        if not is_plain or (pieces := self.cut(op, op.operands[1:])) is None:
            return self.copy(op)
        results = self.b.nest(pieces[0], lambda *counters: self.body(op, pieces, counters), op.attrs["combine"])
        for new, old in zip(results, op.results, strict=True):
            assert isinstance(new, Var)
            new.declared = old.declared
        return results
