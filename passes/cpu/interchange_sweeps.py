"""Loop interchange for recurrences along rows, which NumPy code writes as a loop over whole columns."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Access, Aliases, buffer_of
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import Effects
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value, Var
from jitcore.passes.analysis.cost import expected_trips
from jitcore.passes.analysis.dependence import conflicts, crosses_iterations, distinct_accesses
from jitcore.passes.analysis.loops import chain, counter, defined_in, has_loops, is_free_of
from jitcore.passes.options import Options

_FEW_ROWS = 32  # the cache lines of so few are still there when the next column wants them


def interchange_sweeps(function: Function, options: Options) -> Function:
    """`for j in ...: y[:, j] = f(y[:, j - 1])` finishes each row in turn, if no row needs another.

    Memory is then read in order, the recurrence can stay in a register, and threads share the rows just once.
    """
    aliases = Aliases(function)
    sweeps = (op for op in function.body.walk() if _is_sweep(op))
    return _Interchanger({op: rows for op in sweeps if (rows := _row_loops(op, aliases))}).run(function)


def _is_sweep(op: Op) -> bool:
    """A serial loop around one perfect nest and the scalars that it needs."""
    if op.kind is not ops.FOR or op.results or not op.body.ops:
        return False
    *scalars, nest = op.body.ops
    if nest.kind is not ops.FORALL or nest.results or has_loops(chain(nest)[-1].body):
        return False
    only_memory = not ops.effects_of(op) & (Effects.RAISES | Effects.OUTSIDE) and not ops.needs_calling_thread(op)
    return only_memory and all(isinstance(x.kind, Pure) or x.kind is ops.LOAD for x in scalars)


def _row_loops(sweep: Op, aliases: Aliases) -> list[Op]:
    """The outer loops of the nest that may go around the sweep, and that take longer strides than it does."""
    varying, rows, count = defined_in(sweep), [], 1
    accesses = [access for access in distinct_accesses([sweep]) if buffer_of(access.array) not in varying]
    for loop in chain(sweep.body.ops[-1]):
        verdicts = {_is_slower(counter(loop), counter(sweep), access) for access in accesses} - {None}
        if verdicts != {True} or not all(is_free_of(x, varying) for x in loop.operands):
            break
        pairs = conflicts([access for access in accesses if access.writes], accesses, aliases)
        if any(crosses_iterations(a, b, counter(loop), varying) for a, b in pairs):
            break
        rows.append(loop)
        count *= expected_trips(loop)
    return rows if count > _FEW_ROWS else []


def _is_slower(first: Var, second: Var, access: Access) -> bool | None:
    """Whether the first counter runs along a slower axis of the array than the second, if both run along one."""
    index = [access.at[axis] for axis in access.array.array.order] if access.at else []
    ours, theirs = ([k for k, i in enumerate(index) if x in i.variables()] for x in (first, second))
    return ours[0] < theirs[0] if ours and theirs else None


class _Interchanger(Replacer[list[Op]]):
    def replace(self, sweep: Op, rows: list[Op]) -> Sequence[Value]:
        def step(t: Value) -> None:
            self.bind([counter(sweep)], [t])
            self.rewrite([*sweep.body.ops[:-1], *rows[-1].body.ops])

        def nest(level: int) -> None:
            if level == len(rows):
                start, stop = self.values(sweep.operands)
                self.b.serial(start, stop, step)
                self.b.region.ops[-1].attrs |= sweep.attrs
                return

            def row(i: Value) -> None:
                self.bind([counter(rows[level])], [i])
                nest(level + 1)

            start, stop = self.values(rows[level].operands)
            self.b.forall(start, stop, row)

        nest(0)
        return []
