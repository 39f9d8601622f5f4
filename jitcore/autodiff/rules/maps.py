"""The derivatives of `map`, `assign` and reductions.

Where every active index is linear, each load becomes a map or a sum of its own, which the later passes fuse.
Any other nest, such as a gather, is replayed point by point and adds to its inputs' adjoints in place.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

from jitcore.autodiff import buffers, statements
from jitcore.autodiff.reverse.sweep import Reversal, Seeds
from jitcore.autodiff.reverse.transpose import Read
from jitcore.ir import combiners, ops
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.types import I64, ScalarType
from jitcore.ir.values import ZERO, Value, Var, const, dense

Box = dict[Var, Value]  # each counter's extent, outermost first, in the original's variables

_SUMS = ("add", "compensated")  # the other combiners of floats pick one of their elements


def _element_ops(region: Region, conditional: bool = False) -> Iterator[tuple[Op, bool]]:
    """The ops that run at most once for each point, and whether they are in a branch."""
    for op in region.ops:
        yield op, conditional
        if op.kind is ops.IF:
            for arm in op.regions:
                yield from _element_ops(arm, True)


def picked(reduction: Op) -> list[int]:
    """The positions of the results that are one of the elements, such as a maximum."""
    return [at.start for combiner, at in combiners.groups(reduction.attrs["combine"]) if combiner.name not in _SUMS]


class _Nest(Reversal):
    def reverse(self, seeds: Seeds) -> None:
        """`seeds` reads the adjoints of the region's yields at the point that the counters are bound to."""
        op, box = self.op, dict(self.op.kind.trip_counts(self.op))
        self.local, self.reads = buffers.local_to(op), dict[Op, Read]()
        if (op.kind is not ops.FORALL or op.operands[0] == ZERO) and self._plan(op.body, box):
            self._transpose([op.body], box, seeds)
        else:
            self.primal.known = {}
            self._replay_each_point(box, seeds)
        self.primal.known = {}

    def _plan(self, region: Region, box: Box) -> bool:
        """Find out how to transpose each active load. False if one cannot be."""
        sweep = self.sweep
        for op, conditional in _element_ops(region):
            if isinstance(op.kind, Pure) or op.kind is ops.IF or not sweep.activity.affects(op):
                if buffers.written(op):
                    return False
            elif op.kind is ops.LOAD:
                if not self.local.intersection(op.uses()) <= box.keys():
                    return False
                self.reads[op] = sweep.read(op.operands[0], op.operands[1:], box, conditional)
                if not self.reads[op].is_transposable():
                    return False
            elif op.kind is ops.FORALL and not conditional and op.operands[0] == ZERO:
                is_separable = self.local.isdisjoint([*op.operands[1].variables(), *sweep.inputs_of(op)[0]])
                if not (is_separable and self._plan(op.body, box | dict(op.kind.trip_counts(op)))):
                    return False
            else:
                return False
        return True

    def _transpose(self, regions: Sequence[Region], box: Box, seeds: Seeds) -> None:
        """Differentiate the last of these nested regions, and then the reductions in it."""
        sweep, primal, region = self.sweep, self.primal, regions[-1]

        def enter(point: Sequence[Value], depth: int | None) -> None:
            primal.bind(box, point)
            for outer in regions[:depth]:
                primal.rewrite(outer.ops)

        def value_of(variable: Var, *point: Value) -> Value:
            enter(point, None)
            return primal.value(variable)

        def adjoint_of(variable: Var, *point: Value) -> Value:
            enter(point, -1)
            outer, sweep.leaf = sweep.leaf, variable
            (adjoint,) = sweep.replay(region, seeds, [variable])
            sweep.leaf = outer
            return adjoint

        def share_of(reduction: Op, position: int, *point: Value) -> Value:
            return self._share(reduction, position, adjoint_of(reduction.results[position], *point))

        # A reduction's result and adjoint are stored, or each of its elements would compute them again.
        reductions = [op for op in region.ops if op.kind is ops.FORALL]
        for op in reductions:
            if op not in primal.known:
                tables = [self._table(box, x.scalar, functools.partial(value_of, x)) for x in op.results]
                primal.known[op] = lambda tables=tables: [load() for load in tables]  # type: ignore[misc]
        for op, _ in _element_ops(region):
            if op in self.reads:
                self.reads[op].transpose(sweep.adjoint(op.operands[0]), functools.partial(adjoint_of, op.result))
        for number in self._outer_numbers(region):
            extents = primal.values(box.values())
            sweep.add(
                number, statements.sum_over(self.b, number.scalar, extents, functools.partial(adjoint_of, number))
            )
        for op in filter(sweep.activity.affects, reductions):
            shares = {
                k: self._table(box, result.scalar, functools.partial(share_of, op, k))
                for k, result in enumerate(op.results)
                if result in sweep.activity
            }
            inner = box | dict(op.kind.trip_counts(op))
            self._transpose([*regions, op.body], inner, functools.partial(self._element_seeds, op, shares))

    def _outer_numbers(self, region: Region) -> list[Var]:
        used = [x for op, _ in _element_ops(region) if op.kind is not ops.FORALL for x in op.uses()]
        used += [x for value in region.yields for x in value.variables()]
        return [number for number in self.sweep.inputs_of(self.op)[0] if number in used]

    def _table(self, box: Box, type: ScalarType, element: statements.Element) -> Callable[[], Value]:
        """An array over the box, as a function that loads the element for the current point."""
        table = self.b.map(dense(type, self.primal.values(box.values())), element)
        return lambda: self.b.load(table, self.primal.values(box))

    def _share(self, reduction: Op, position: int, adjoint: Value) -> Value:
        """The adjoint of each element that counts. Those that tie for an extreme share the result's evenly."""
        if position not in picked(reduction):
            return adjoint
        b, primal, best = self.b, self.primal, self.primal.value(reduction.results[position])

        def is_tied(i: Value) -> list[Value]:
            return [b.cast(b.apply("equal", primal.inline(reduction.body, [i])[position], best), I64)]

        start, stop = primal.values(reduction.operands)
        ties = b.cast(b.forall(start, stop, is_tied, ["add"])[0], adjoint.scalar)
        return b.apply("gate", adjoint, b.apply("divide", adjoint, ties))

    def _element_seeds(self, reduction: Op, shares: dict[int, Callable[[], Value]]) -> list[Value | None]:
        b, seeds = self.b, list[Value | None]([None] * len(reduction.results))
        for k, share in shares.items():
            seeds[k] = seed = share()
            if k in picked(reduction):
                item, best = self.primal.values([reduction.body.yields[k], reduction.results[k]])
                # A NaN equals no element. It makes the gradient NaN, unless its own adjoint is zero.
                otherwise = b.select(b.apply("isnan", best), b.apply("multiply", seed, 0), 0)
                seeds[k] = b.select(b.apply("equal", item, best), seed, otherwise)
        return seeds

    def _replay_each_point(self, box: Box, seeds: Seeds) -> None:
        sweep, op, b = self.sweep, self.op, self.b
        numbers, arrays = sweep.inputs_of(op)
        first = self.primal.value(op.operands[0]) if op.kind is ops.FORALL else ZERO

        def visit(*state: Value) -> list[Value]:
            self.primal.bind(box, [first + i for i in state[: len(box)]])
            gains = sweep.replay(op.body, seeds, numbers, arrays)
            return [b.apply("add", total, gain) for total, gain in zip(state[len(box) :], gains, strict=True)]

        sweep.settle(arrays)
        totals = b.serial_nest(self.primal.values(box.values()), visit, [const(0, x.scalar) for x in numbers])
        if box:
            b.region.ops[-1].attrs["reduces"] = True  # no order of these sums is the user's, so threads may share them
        for number, total in zip(numbers, totals, strict=True):
            sweep.add(number, total)


class Map(_Nest):
    def backward(self) -> None:
        op, primal, b = self.op, self.primal, self.b
        if (adjoint := self.sweep.finished(op.result)) is None:
            return
        # Formulas such as that of `exp` use the result, which is there already.
        for last in op.body.ops[-1:]:
            if last.results == op.body.yields and last.kind is not ops.LOAD:
                primal.known[last] = lambda: [b.load(primal.value(op.result), primal.values(op.body.args))]
        self.reverse(lambda: [b.load(adjoint, primal.values(op.body.args))])


class Assign(_Nest):
    def backward(self) -> None:
        op, primal, b = self.op, self.primal, self.b
        adjoint, extents = self.sweep.adjoint(op.operands[0]), primal.values(op.operands[1:])
        memory, type = adjoint.in_memory(), dense(adjoint.type.element, extents)

        def index(*point: Value) -> list[Value]:
            return primal.inline(op.body, point)[1:]

        if op.attrs.get("distinct"):
            taken = b.map(type, lambda *point: b.load(memory, index(*point)))
            statements.scatter(b, memory, extents, lambda *point: [const(0, type.element), *index(*point)])
        else:
            taken = b.alloc(type)

            def take(*steps: Value) -> None:
                """Backwards, since of several values for one element the last is the one that counted."""
                point = [n - 1 - k for n, k in zip(extents, steps, strict=True)]
                b.store(adjoint.take(index(*point)), taken, point)

            b.serial_nest(extents, take)
        if op.body.yields[0] in self.sweep.activity:
            self.reverse(lambda: [b.load(taken, primal.values(op.body.args))])


class Reduction(_Nest):
    def backward(self) -> None:
        if self.sweep.leaf is not None:
            return  # within an element of a nest, the nest itself goes on into the reduction
        adjoints = {k: adjoint for k, x in enumerate(self.op.results) if (adjoint := self.sweep.finished(x))}
        shares = {k: _constant(self._share(self.op, k, adjoint)) for k, adjoint in adjoints.items()}
        if shares:
            self.reverse(functools.partial(self._element_seeds, self.op, shares))


def _constant(value: Value) -> Callable[[], Value]:
    return lambda: value
