"""Loop interchange for recurrences along rows, which NumPy code writes as a loop over whole columns."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Access, Aliases, buffer_of
from jitcore.ir.graph import Function, Op, producer
from jitcore.ir.ops import Effects
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import ArrayType
from jitcore.ir.values import TRUE, ZERO, Value, Var
from jitcore.passes.analysis.cost import expected_trips
from jitcore.passes.analysis.dependence import (
    THROUGH_A_VARIABLE,
    conflicts_among,
    crosses_iterations,
    shared_accesses,
    written_by,
)
from jitcore.passes.analysis.loops import chain, counter, defined_in, has_loops, is_free_of
from jitcore.passes.options import Options

_FEW_ROWS = 32  # the cache lines of so few are still there when the next column wants them


def interchange_sweeps(function: Function, options: Options) -> Function:
    """`for j in ...: y[:, j] = f(y[:, j - 1])` finishes each row in turn, if no row needs another.

    Memory is then read in order, the recurrence can stay in a register, and threads share the rows just once. A column
    that the loop carries, as in `state = f(state, x[:, j])`, becomes one number for each row. A number that
    it carries, such as the time, is worked out again in each row.
    """
    aliases = Aliases(function)
    sweeps = (op for op in function.body.walk() if _is_sweep(op))
    plans = {op: rows for op in sweeps if (rows := _row_loops(op, aliases)) and _carries_columns(op, rows, aliases)}
    return _Interchanger(plans).run(function)


def _is_sweep(op: Op) -> bool:
    """Whether the op is a serial loop whose body is one perfect nest, after the scalars that the nest needs."""
    if op.kind is not ops.FOR or not op.body.ops:
        return False
    *scalars, nest = op.body.ops
    if nest.kind is not ops.FORALL or nest.results or has_loops(chain(nest)[-1].body):
        return False
    only_memory = not ops.effects_of(op) & (Effects.RAISES | Effects.OUTSIDE) and not ops.needs_calling_thread(op)
    return only_memory and all(isinstance(x.kind, Pure) or x.kind is ops.LOAD or _is_next(x, op) for x in scalars)


def _is_next(op: Op, sweep: Op) -> bool:
    """Whether the op allocates an array that the sweep carries into its next iteration."""
    return op.kind is ops.ALLOC and op.result in sweep.body.yields


def _columns(sweep: Op, values: Sequence[Value]) -> list[Value]:
    """Of one value for each that the sweep carries, those for the arrays."""
    return [x for x, result in zip(values, sweep.results, strict=True) if isinstance(result.type, ArrayType)]


def _carries_columns(sweep: Op, rows: list[Op], aliases: Aliases) -> bool:
    """Whether each row reads only its own element of each carried array, and writes only its own of the next."""
    olds, news = _columns(sweep, sweep.kind.carried(sweep)), _columns(sweep, sweep.body.yields)
    point = [counter(loop) for loop in rows]
    for old, new in zip(olds, news, strict=True):
        if not (made := producer(new, ops.ALLOC)) or made not in sweep.body.ops or new.type != old.type:
            return False
        type, users = new.array, [op for op in sweep.body.walk() if old in op.operands or new in op.operands]
        index = [point[type.order.index(axis)] for axis in range(type.rank)] if type.rank == len(rows) else []
        stores = [op for op in rows[-1].body.ops if op.kind is ops.STORE and op.operands[1:] == [new, *index]]
        loads = [op for op in users if op.kind is ops.LOAD and op.operands == [old, *index]]
        is_whole = [loop.operands for loop in rows] == [[ZERO, type.shape[axis]] for axis in type.order]
        if not is_whole or len(stores) != 1 or len(users) != len(loads) + 1:
            return False
    initial, written = map(buffer_of, _columns(sweep, sweep.operands[2:])), written_by([sweep]).difference(news)
    return len(set(news)) == len(news) and not aliases.may_any_alias(list(initial), written)


def _row_loops(sweep: Op, aliases: Aliases) -> list[Op]:
    """The outer loops of the nest that may go around the sweep, and that take longer strides than it does."""
    varying, rows, count = defined_in(sweep), [], 1
    accesses = shared_accesses([sweep], varying)
    for loop in chain(sweep.body.ops[-1]):
        verdicts = {_is_slower(counter(loop), counter(sweep), access) for access in accesses} - {None}
        if verdicts != {True} or not all(is_free_of(x, varying) for x in loop.operands):
            break
        pairs = conflicts_among(accesses, aliases)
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
    def __init__(self, plans: dict[Op, list[Op]]) -> None:
        super().__init__(plans)
        self.elements: dict[Value, Value] = {}  # of the carried columns, in the row that is being built

    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.LOAD and op.operands[0] in self.elements:
            return [self.elements[op.operands[0]]]
        if op.kind is ops.STORE and op.operands[1] in self.elements:
            self.elements[op.operands[1]] = self.value(op.operands[0])
            return []
        return super().visit(op)

    def replace(self, sweep: Op, rows: list[Op]) -> Sequence[Value]:
        b, (start, stop, *initial) = self.b, self.values(sweep.operands)
        has_steps = b.decide(b.apply("less", start, stop))
        if not _columns(sweep, initial) or has_steps == TRUE:
            return self.interchanged(sweep, rows)
        # With no steps, the results must be the initial arrays themselves, and not copies of them.
        return self.if_else(has_steps, (lambda: self.interchanged(sweep, rows), lambda: initial), sweep.results)

    def interchanged(self, sweep: Op, rows: list[Op]) -> list[Value]:
        b, (start, stop, *initial), yields = self.b, self.values(sweep.operands), sweep.body.yields
        carried, scalars = sweep.kind.carried(sweep), [op for op in sweep.body.ops[:-1] if not _is_next(op, sweep)]
        finals = {k: b.alloc(x.array.map(self.value)) for k, x in enumerate(yields) if isinstance(x.type, ArrayType)}
        numbers = [k for k in range(len(carried)) if k not in finals]

        def run(positions: Sequence[int], first: Sequence[Value], body: Sequence[Op]) -> dict[int, Value]:
            """The steps, with a number for each of these positions among the carried values."""

            def step(t: Value, *state: Value) -> list[Value]:
                held = dict(zip(positions, state, strict=True))
                self.bind([counter(sweep), *(carried[k] for k in numbers)], [t, *(held[k] for k in numbers)])
                self.elements = {x: held[k] for k in held if k in finals for x in (carried[k], yields[k])}
                self.rewrite(body)
                return [self.elements[yields[k]] if k in finals else self.value(yields[k]) for k in positions]

            last = b.serial(start, stop, step, first)
            b.region.ops[-1].attrs |= sweep.attrs | ({"serial": THROUGH_A_VARIABLE} if positions else {})
            return dict(zip(positions, last, strict=True))

        def nest(*point: Value) -> None:
            if len(point) < len(rows):
                first, end = self.values(rows[len(point)].operands)
                b.forall(first, end, lambda i: nest(*point, i))
                return
            self.bind(map(counter, rows), point)
            at = {k: [point[x.array.order.index(axis)] for axis in range(len(rows))] for k, x in finals.items()}
            firsts = [b.load(x, at[k]) if k in finals else x for k, x in enumerate(initial)]
            last = run(range(len(carried)), firsts, [*scalars, *rows[-1].body.ops])
            for k, array in finals.items():
                b.store(last[k], array, at[k])

        results: dict[int, Value] = run(numbers, [initial[k] for k in numbers], scalars) if numbers else {}
        nest()
        return [finals[k] if k in finals else results[k] for k in range(len(carried))]
