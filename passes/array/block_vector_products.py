"""for i: x[i] @ m  ->  one matrix product for each strip of iterations, which reads the matrix once for them all."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region, producer
from jitcore.ir.ops import Effects
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import ONE, ZERO, Value, Var, const, dense
from jitcore.passes.analysis.dependence import extremes, may_have_overflowed, read_by, written_by
from jitcore.passes.analysis.loops import backward_slice, counter, defined_in, is_free_of, trip_count
from jitcore.passes.options import Options
from jitcore.passes.simplify.licm import licm

_LEAST = 16  # iterations, and elements along either side of the matrix: with fewer, blocks of registers stay empty
_STRIP = (64, 2048)  # iterations: enough to repay packing the matrix, and at most enough for many threads
_TRIANGULAR_STRIP = 128  # iterations: a strip computes a rectangle, and so wastes half a square of this side


class VectorProduct(NamedTuple):
    """A `map` whose elements are sums over one axis of a matrix, times a vector."""

    op: Op
    total: Op  # the reduction
    element: Value  # of the vector
    matrix: Op  # the load
    along: int  # the axis of the matrix that the reduction walks
    across: int  # the one that the `map` walks
    axis: int  # of the `map`, whose others have one element

    @property
    def width(self) -> Value:
        return self.op.result.array.shape[self.axis]

    @property
    def corner(self) -> list[Value]:
        """The index in the matrix of the first element that is read."""
        origin = dict.fromkeys([counter(self.total), *self.op.body.args], ZERO)
        return [i.substitute(origin) for i in self.matrix.operands[1:]]


Plan = dict[VectorProduct, list[Op]]  # each with the ops of the loop's body that its vector needs


def block_vector_products(function: Function, options: Options) -> Function:
    """Strip-mine each such loop, and compute the products of a whole strip before its iterations run.

    The iterations keep their order, and each reads its row of the result. Their vectors are computed ahead, so
    they must not depend on what the loop changes. Must run before producer fusion, while a product is its own `map`.
    """
    if not _loops_with_products(function):
        return function
    function = licm(function, options)
    aliases, loops = Aliases(function), _loops_with_products(function)
    return _Blocker({loop: plan for loop in loops if (plan := _plan(loop, aliases, options))}, options).run(function)


def _loops_with_products(function: Function) -> list[Op]:
    return [loop for loop in _loops(function.body) if any(map(_as_product, loop.body.ops))]


def _loops(region: Region) -> Iterator[Op]:
    """The candidate `for` loops. Those inside a loop that may get threads are left out: BLAS would keep it serial."""
    for op in region.ops:
        if op.kind is ops.FOR:
            yield op
        if not op.kind.is_loop or (op.kind.is_sequential and op.results):
            for inner in op.regions:
                yield from _loops(inner)


def _as_product(op: Op) -> VectorProduct | None:
    if op.kind is not ops.MAP or len(op.body.ops) != 1 or op.result.array.element.kind not in "fc":
        return None
    (total,), axes = op.body.ops, [axis for axis, n in enumerate(op.result.array.shape) if n != ONE]
    is_sum = total.attrs.get("combine") == ("add",) and op.body.yields == total.results and total.operands[0] == ZERO
    if len(axes) != 1 or not is_sum or not (term := producer(total.body.yields[0], ops.UFUNCS["multiply"])):
        return None
    if term not in total.body.ops or term.result.scalar.name == "f16":
        return None
    j, k = op.body.args[axes[0]], counter(total)
    for element, other in (term.operands, term.operands[::-1]):
        load, needed = producer(other, ops.LOAD), backward_slice(total.body, element.variables())
        if load in total.body.ops and load and element is not j and not any(j in x.free_variables() for x in needed):
            along, across = _axis_of(load, k), _axis_of(load, j)
            if along is not None and across is not None and along != across:
                return VectorProduct(op, total, element, load, along, across, axes[0])
    return None


def _axis_of(load: Op, variable: Var) -> int | None:
    """The one axis whose index moves with the variable, if it does so in step."""
    slopes = [i.slope(variable) for i in load.operands[1:]]
    return slopes.index(ONE) if ONE in slopes and slopes.count(ZERO) == len(slopes) - 1 else None


def _plan(loop: Op, aliases: Aliases, options: Options) -> Plan:
    if interval(trip_count(loop))[1] < _LEAST or ops.effects_of(loop) & Effects.OUTSIDE:
        return {}
    inside, written, plan = defined_in(loop), written_by([loop]), Plan()
    for position, op in enumerate(loop.body.ops):
        if (found := _as_product(op)) and _has_one_matrix(found, inside, options):
            vector = backward_slice(found.total.body, found.element.variables())
            # What an iteration reads is in range only once its checks have passed.
            checks = [x for x in loop.body.ops[:position] if ops.may_raise(x)]
            wanted = [*found.element.variables(), *(v for x in (*vector, *checks) for v in x.free_variables())]
            needed = backward_slice(loop.body, wanted)
            used = {*wanted, *(v for x in needed for v in x.free_variables())}
            if (
                counter(loop) in used
                and used.isdisjoint(loop.body.args[1:])
                and all(x.kind is ops.CHECK for x in checks)
                and not (checks and may_have_overflowed([*found.corner, found.width, trip_count(found.total)]))
                and all(ops.effects_of(x) <= Effects.READS for x in (*needed, op))
                and not aliases.may_any_alias(read_by([*needed, op]), written)
            ):
                plan[found] = sorted([*needed, *checks], key=loop.body.ops.index)
    return plan


def _has_one_matrix(found: VectorProduct, inside: set[Var], options: Options) -> bool:
    """Whether all iterations read one large matrix, or parts of it that have an edge in common."""
    array, depth, corner = found.matrix.operands[0], trip_count(found.total), found.corner
    first = corner.pop(found.across)
    if not all(is_free_of(x, inside) for x in (array, depth, *corner)) or not is_free_of(first, defined_in(found.op)):
        return False
    most = interval(depth)[1], interval(found.width)[1]
    size = most[0] * most[1] * array.array.element.dtype.itemsize
    is_large = min(most) >= _LEAST and size >= options.at_scale(options.machine.l1_bytes)
    is_packed = ONE in (array.array.strides[found.along], array.array.strides[found.across])
    return is_large and is_packed and any(is_free_of(edge, inside) for edge in (first, first + found.width))


class _Blocker(Replacer[Plan]):
    def __init__(self, chosen: dict[Op, Plan], options: Options) -> None:
        super().__init__(chosen)
        self.strip_bytes = options.at_scale(options.machine.l3_bytes // 4)
        # For each product: the strip's matrix of results, the iteration's row in it, and the strip's first column.
        self.blocked: dict[Op, tuple[VectorProduct, Value, Value, Value]] = {}

    def visit(self, op: Op) -> Sequence[Value]:
        if op not in self.blocked:
            return super().visit(op)
        found, rows, row, column = self.blocked[op]
        at = self.values([row, found.corner[found.across] - column])
        return [
            self.b.map(op.result.array.map(self.value), lambda *j: self.b.load(rows, [at[0], at[1] + j[found.axis]]))
        ]

    def replace(self, loop: Op, plan: Plan) -> Sequence[Value]:
        b, (start, stop, *initial) = self.b, self.values(loop.operands)
        height = functools.reduce(functools.partial(b.apply, "minimum"), (self.height(x, loop) for x in plan))

        def strip(number: Value, *carried: Value) -> Sequence[Value]:
            first = start + number * height
            count = b.clamp(stop - first, 1, height)
            for found, needed in plan.items():
                b.loc = found.op.loc
                self.multiply(found, needed, loop, first, count)
            b.loc = loop.loc
            return self.copy(loop, [first, first + count, *carried])

        # Rounding up by addition would overflow for `range(sys.maxsize)`.
        strips = b.apply("floor_divide", b.apply("maximum", stop - start, 0) - 1, height) + 1
        outer = b.create(ops.FOR, [ZERO, strips, *initial])
        outer.regions.append(Region(self.define(loop.body.args, outer)))
        b.fill(outer, outer.body, strip)
        outer.results = self.define(loop.results, outer)
        return b.append(outer).results

    def height(self, found: VectorProduct, loop: Op) -> Value:
        b, type = self.b, found.matrix.operands[0].array
        if not is_free_of(found.width, defined_in(loop)):
            return const(_TRIANGULAR_STRIP)
        row = self.value(found.width + trip_count(found.total)) * type.element.dtype.itemsize
        return b.clamp(b.apply("floor_divide", self.strip_bytes, b.apply("maximum", row, 1)), *_STRIP)

    def multiply(self, found: VectorProduct, needed: list[Op], loop: Op, first: Value, count: Value) -> None:
        b, (matrix, column) = self.b, self.matrix(found, loop, first, count)
        (depth, width), element = matrix.array.shape, matrix.array.element
        vectors = b.alloc(dense(element, [count, depth]))

        def vector(r: Value, rest: Sequence[Op]) -> None:
            """The row of an iteration that is going to raise stays unset, and its product is never read."""
            for position, op in enumerate(rest):
                if op.kind is ops.CHECK:
                    b.branch(self.value(op.operands[0]), functools.partial(vector, r, rest[position + 1 :]))
                    return
                self.rewrite([op])
            b.forall(0, depth, lambda k: store(r, k))

        def store(r: Value, k: Value) -> None:
            self.bind([counter(found.total), *found.op.body.args], [k, *[ZERO] * len(found.op.body.args)])
            self.rewrite(backward_slice(found.total.body, found.element.variables()))
            b.store(self.value(found.element), vectors, [r, k])

        def row(r: Value) -> None:
            self.mapping[counter(loop)] = first + r
            vector(r, needed)

        b.forall(0, count, row)
        rows = b.emit(ops.MATMUL, [vectors, matrix], [dense(element, [count, width])]).result
        self.blocked[found.op] = found, rows, counter(loop) - first, column

    def matrix(self, found: VectorProduct, loop: Op, first: Value, count: Value) -> tuple[Value, Value]:
        """A view of all that the strip reads, and its first column. No check has run yet, so it is cut to the array."""
        b, array, corner = self.b, self.value(found.matrix.operands[0]), found.corner
        shape, i, inside = array.array.shape, counter(loop), defined_in(loop) - {counter(loop)}

        def edge(value: Value, *, upper: bool) -> Value:
            bounds, whole = extremes(value, inside, upper=upper), shape[found.across]
            if not bounds or not all(x.split(i) for x in bounds):
                return whole if upper else ZERO
            ends = (x.substitute(self.mapping | {i: at}) for x in bounds for at in (first, first + count - 1))
            return b.clamp(
                functools.reduce(functools.partial(b.apply, "maximum" if upper else "minimum"), ends), 0, whole
            )

        left, right = edge(corner[found.across], upper=False), edge(corner[found.across] + found.width, upper=True)
        corner[found.across] = ZERO
        corner, depth = self.values(corner), self.value(trip_count(found.total))
        last = [i + depth - 1 if axis == found.along else i for axis, i in enumerate(corner)]
        exists = b.all(b.pure(ops.WITHIN, i, n) for at in (corner, last) for i, n in zip(at, shape, strict=True))

        def index(k: Value, j: Value) -> list[Value]:
            return [i + {found.along: k, found.across: left + j}.get(axis, ZERO) for axis, i in enumerate(corner)]

        order = sorted((0, 1), key=lambda axis: array.array.order.index((found.along, found.across)[axis]))
        return b.view(array, [b.select(exists, depth, 0), b.apply("maximum", right - left, 0)], order, index), left
