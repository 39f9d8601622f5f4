"""Loop interchange for recurrences along rows, which NumPy code writes as a loop over whole columns."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Access, Aliases, buffer_of, origins
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import Effects
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.ops.scalar import UNDEFINED
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import ArrayType
from jitcore.ir.values import TRUE, ZERO, Value, Var, const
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
    found = {op: rows for op in function.body.walk() if _is_sweep(op) and (rows := _row_loops(op, aliases))}
    if not found:
        return function
    needed = {x for op in function.body.walk() for x in op.uses()}
    needed.update(x for value in function.body.yields for x in value.variables())
    plans = {op: rows for op, rows in found.items() if _carries_columns(op, rows, aliases, needed)}
    return _Interchanger(plans, needed).run(function)


def _is_sweep(op: Op) -> bool:
    """Whether the op is a serial loop whose body is one perfect nest, after the scalars that the nest needs."""
    if op.kind is not ops.FOR or not op.body.ops:
        return False
    *scalars, nest = op.body.ops
    if nest.kind is not ops.FORALL or nest.results or has_loops(chain(nest)[-1].body):
        return False
    others = (x for x in scalars if not isinstance(x.kind, Pure) and not _is_next(x, op))
    only_memory = not ops.effects_of(op) & (Effects.RAISES | Effects.OUTSIDE) and not ops.needs_calling_thread(op)
    return only_memory and all(x.kind in (ops.LOAD, ops.VIEW) for x in others)


def _is_next(op: Op, sweep: Op) -> bool:
    """Whether the op allocates an array that the sweep carries into its next iteration."""
    return op.kind is ops.ALLOC and op.result in sweep.body.yields


def _columns(sweep: Op, values: Sequence[Value]) -> list[Value]:
    """Of one value for each that the sweep carries, those for the arrays."""
    return [x for x, result in zip(values, sweep.results, strict=True) if isinstance(result.type, ArrayType)]


def _carries_columns(sweep: Op, rows: list[Op], aliases: Aliases, needed: set[Var]) -> bool:
    """Whether each row reads only its own element of each carried array, and writes only its own of the next.

    A delay line hands on a column that it already has. Nothing may need that one after the loop, as an array.
    """
    olds, news = _columns(sweep, sweep.kind.carried(sweep)), _columns(sweep, sweep.body.yields)
    point, body, inside = [counter(loop) for loop in rows], list(sweep.body.walk()), defined_in(sweep)
    made = {op.result for op in sweep.body.ops if _is_next(op, sweep)}
    unchanged = [buffer_of(x) for x in _read_columns(sweep).values()]
    if any(x.owner is not None and x.owner.kind.is_undefined for x in origins(unchanged)):
        return False  # on some path there is no array to take a row's first number from
    for old, new, result in zip(olds, news, _columns(sweep, sweep.results), strict=True):
        type = old.array
        if type.rank != len(rows) or [x.operands for x in rows] != [[ZERO, type.shape[axis]] for axis in type.order]:
            return False
        own = _element(old, point)
        if any(op.kind is not ops.LOAD or op.operands[1:] != own for op in body if old in op.uses()):
            return False
        if new in made:
            users = [op for op in body if new in op.uses()]
            is_stored = len(users) == 1 and users[0] in rows[-1].body.ops and users[0].operands[1:] == [new, *own]
            if not is_stored or new.array.shape != type.shape or (result in needed and new.type != type):
                return False
        elif result in needed or (new not in olds and buffer_of(new) in inside):
            return False
        elif new not in olds:
            unchanged.append(buffer_of(new))
    return len(set(news)) == len(news) and not aliases.may_any_alias(unchanged, written_by([sweep]).difference(made))


def _read_columns(sweep: Op) -> dict[int, Value]:
    """By position, the initial arrays that a step reads or hands on. Any other is only replaced."""
    used = {*sweep.body.yields, *(x for op in sweep.body.walk() for x in op.uses())}
    pairs = enumerate(zip(sweep.kind.carried(sweep), sweep.operands[2:], strict=True))
    return {k: initial for k, (old, initial) in pairs if isinstance(old.type, ArrayType) and old in used}


def _element(column: Value, point: Sequence[Value]) -> list[Value]:
    """The index that belongs to one iteration of the loops over rows."""
    return [point[column.array.order.index(axis)] for axis in range(len(point))]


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
    def __init__(self, plans: dict[Op, list[Op]], needed: set[Var]) -> None:
        super().__init__(plans)
        self.needed = needed
        self.made = {op.result for sweep in plans for op in sweep.body.ops if _is_next(op, sweep)}
        self.elements: dict[Value, Value] = {}  # of the carried columns, in the row that is being built

    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.LOAD and op.operands[0] in self.elements:
            return [self.elements[op.operands[0]]]
        if op.kind is ops.STORE and op.operands[1] in self.made:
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
        numbers = [k for k, x in enumerate(carried) if not isinstance(x.type, ArrayType)]
        kept = (k for k, x in enumerate(sweep.results) if k not in numbers and x in self.needed)
        finals = {k: b.alloc(yields[k].array.map(self.value)) for k in kept}

        def run(first: dict[int, Value], body: Sequence[Op], point: Sequence[Value]) -> dict[int, Value]:
            """The steps, with a number for each of some positions among the carried values."""

            def following(k: int) -> Value:
                if k in numbers:
                    return self.value(yields[k])
                if yields[k] in self.elements:
                    return self.elements[yields[k]]
                return b.load(self.value(yields[k]), _element(yields[k], point))

            def step(t: Value, *state: Value) -> list[Value]:
                held = dict(zip(first, state, strict=True))
                self.bind([counter(sweep), *(carried[k] for k in numbers)], [t, *(held[k] for k in numbers)])
                self.elements = {carried[k]: x for k, x in held.items() if k not in numbers}
                self.rewrite(body)
                return [following(k) for k in first]

            last = b.serial(start, stop, step, list(first.values()))
            b.region.ops[-1].attrs |= sweep.attrs | ({"serial": THROUGH_A_VARIABLE} if first else {})
            return dict(zip(first, last, strict=True))

        def nest(*point: Value) -> None:
            if len(point) < len(rows):
                first, end = self.values(rows[len(point)].operands)
                b.forall(first, end, lambda i: nest(*point, i))
                return
            self.bind(map(counter, rows), point)
            firsts = {k: x if k in numbers else const(0, x.array.element) for k, x in enumerate(initial)}
            firsts |= {k: b.load(initial[k], _element(initial[k], point)) for k in _read_columns(sweep)}
            last = run(firsts, [*scalars, *rows[-1].body.ops], point)
            for k, array in finals.items():
                b.store(last[k], array, _element(array, point))

        results = finals | (run({k: initial[k] for k in numbers}, scalars, ()) if numbers else {})
        nest()
        self.bind((sweep.results[k] for k in results), results.values())
        return [
            results[k] if k in results else b.emit(UNDEFINED, types=[x.array.map(self.value)]).result
            for k, x in enumerate(sweep.results)
        ]
