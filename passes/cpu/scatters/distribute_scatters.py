"""Loop distribution for scatters: the arithmetic before an update, such as finding a bin, runs in vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import fits_int64, interval
from jitcore.ir.graph import Function, Op, producer
from jitcore.ir.ops import Effects
from jitcore.ir.ops.elementwise import Libm
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import I64
from jitcore.ir.values import Value, Var, const, dense
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import backward_slice, counter, trip_count
from jitcore.passes.analysis.scatters import stores_indirectly
from jitcore.passes.options import Options

_BLOCK = 256  # iterations, whose values wait in the nearest cache
_REPEATED = 3  # the cost up to which the second loop computes a value again
_COST_PER_VALUE = 12  # of the arithmetic that must move, for each value that is passed on


class _Plan(NamedTuple):
    passed: list[Var]  # from the first loop to the second
    moved: list[Op]  # what computes them


def distribute_scatters(function: Function, options: Options) -> Function:
    """For each block of iterations, a `forall` computes what does not depend on the updates, and a `for` makes them.

    The updates keep their order.
    """
    aliases, block = Aliases(function), max(options.at_scale(_BLOCK), 4)
    loops = (op for op in function.body.walk() if op.kind is ops.FOR and _is_long_scatter(op, block))
    return _Distributor({op: plan for op in loops if (plan := _plan(op, aliases))}, block).run(function)


def _is_long_scatter(loop: Op, block: int) -> bool:
    count = trip_count(loop)
    if loop.attrs.get("checked") or interval(count)[1] < 2 * block or not fits_int64(count + block):
        return False
    if any(producer(x, ops.LOAD) for x in count.variables()):
        return False  # a row of a sparse matrix, say, which is seldom long
    return loop.gives_scalars and not ops.effects_of(loop) & Effects.OUTSIDE and stores_indirectly(loop)


def _plan(loop: Op, aliases: Aliases) -> _Plan | None:
    written, ordered, movable = written_by([loop]), set(loop.body.args[1:]), set[Op]()
    if any(ops.effects_of(op) & Effects.WRITES for op in loop.body.walk() if op.kind.is_loop):
        return None  # the time goes into that inner loop
    for op in loop.body.ops:
        if ops.may_raise(op):
            break  # a check guards all that follows it
        is_free = ordered.isdisjoint(op.free_variables()) and _can_move(op)
        if is_free and not aliases.may_any_alias(read_by([op]), written):
            movable.add(op)
        else:
            ordered.update(op.results)
    needed = [x for op in loop.body.ops if op not in movable for x in op.free_variables()]
    needed += [x for value in loop.body.yields for x in value.variables()]
    passed: dict[Var, None] = {}
    while needed:
        if (source := (variable := needed.pop()).owner) in movable and source is not None:
            if _is_widening(source) or _cost(backward_slice(loop.body, [variable])) <= _REPEATED:
                needed += source.free_variables()
            else:
                passed[variable] = None
    moved = backward_slice(loop.body, passed)
    return _Plan(list(passed), moved) if passed and _cost(moved) >= _COST_PER_VALUE * len(passed) else None


def _can_move(op: Op) -> bool:
    """The C library's functions stay, since in vectors they would round otherwise."""
    is_plain = ops.effects_of(op) <= Effects.READS and not any(isinstance(inner.kind, Libm) for inner in op.walk())
    return is_plain and all(inner.gives_scalars for inner in op.walk())


def _cost(sequence: Sequence[Op]) -> int:
    return sum(inner.kind.cost for op in sequence for inner in op.walk())


def _is_widening(op: Op) -> bool:
    """A load of the narrower number does that for nothing."""
    return op.kind is ops.CAST and op.result.type is I64 and op.operands[0].scalar.kind != "f"


class _Distributor(Replacer[_Plan]):
    def __init__(self, plans: dict[Op, _Plan], block: int) -> None:
        super().__init__(plans)
        self.block = block

    def replace(self, loop: Op, plan: _Plan) -> Sequence[Value]:
        b, (start, stop, *initial) = self.b, self.values(loop.operands)
        buffers = {x: b.alloc(dense(x.scalar, [const(self.block)])) for x in plan.passed}

        def run_block(number: Value, *carried: Value) -> Sequence[Value]:
            first = start + number * self.block

            def compute(k: Value) -> None:
                self.bind([counter(loop)], [first + k])
                self.rewrite(plan.moved)
                for variable, buffer in buffers.items():
                    b.store(self.value(variable), buffer, [k])

            def update(k: Value, *carried: Value) -> list[Value]:
                self.bind(loop.body.args, [first + k, *carried])
                for op in loop.body.ops:
                    self.rewrite([op])
                    self.mapping |= {x: b.load(buffers[x], [k]) for x in op.results if x in buffers}
                return self.values(loop.body.yields)

            length = b.apply("minimum", stop - first, self.block)
            b.forall(0, length, compute)
            results = b.serial(0, length, update, carried)
            b.region.ops[-1].attrs |= loop.attrs
            return results

        return b.kernel(lambda: b.serial(0, b.ceil_divide(stop - start, self.block), run_block, initial))
