"""Builds ops, folding each as it goes, so that whatever can be known now is a constant."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import Facts
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.location import Location
from jitcore.ir.ops.elementwise import Pure, implied_by
from jitcore.ir.types import BOOL, I64, ArrayType, ScalarType, Type
from jitcore.ir.values import FALSE, TRUE, ZERO, Const, Interval, Value, Var, as_value, const, dot

Number = Value | bool | int | float
Body = Callable[..., Sequence[Value] | None]


class Builder:
    """Appends to `region`, at `loc`."""

    def __init__(self, region: Region, loc: Location = ()) -> None:
        self.region, self.loc = region, loc
        self.facts = Facts()
        self._known: dict[Any, Value] = {}  # pure ops in scope by what they compute, and conditions by their truth

    # Scopes

    @contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        """Build in `region`. What is learnt there is forgotten afterwards."""
        outer = self._enter(region)
        try:
            yield
        finally:
            self._leave(*outer)

    def _enter(self, region: Region) -> tuple[Region, int, int]:
        outer, self.region = self.region, region
        return outer, len(self._known), self.facts.mark()

    def _leave(self, outer: Region, known: int, facts: int) -> None:
        self.region = outer
        self.facts.restore(facts)
        for _ in range(len(self._known) - known):
            self._known.popitem()

    def assume(self, condition: Value, truth: bool = True) -> None:
        """Rely on the condition for the rest of the current region."""
        if isinstance(condition, Var):
            self._known.setdefault(condition, TRUE if truth else FALSE)
            for fact in implied_by(condition, truth):
                self.facts.assume_nonnegative(fact)

    def assume_running(self, op: Op, region: Region) -> None:
        """Rely on what holds whenever this region of the op runs."""
        if op.kind is ops.IF:
            self.assume(op.operands[0], region is op.regions[0])
        for _, count in op.kind.trip_counts(op):
            if type(count) is not Const:
                self.facts.assume_nonnegative(count - 1)

    def decide(self, condition: Value) -> Value:
        """The condition, or the constant that it is known to be here."""
        return self._known.get(condition, condition)

    def remember(self, key: Any, build: Callable[[], Value]) -> Value:
        """`build()`, unless a value that is still in scope was built under this key."""
        if key not in self._known:
            self._known[key] = build()
        return self._known[key]

    # Any op

    def create(self, kind: ops.OpKind, operands: Sequence[Value] = (), types: Iterable[Type] = (), **attrs: Any) -> Op:
        """An op that is not yet in a region."""
        op = Op(kind, operands, attrs, self.loc)
        for type in types:
            op.results.append(Var(type, op))
        return op

    def append(self, op: Op) -> Op:
        """Every op comes through here, however hot its path: the tracer overrides this to hear of each effect."""
        self.region.ops.append(op)
        return op

    def keep(self, op: Op) -> None:
        """Append an op that was built earlier, and learn from it what building it would have taught."""
        self.append(op)
        if op.kind is ops.CHECK:
            self.assume(op.operands[0])
        elif isinstance(op.kind, Pure):
            self._known.setdefault((op.kind, tuple(op.operands), op.result.declared, *op.attrs.values()), op.result)

    def emit(self, kind: ops.OpKind, operands: Sequence[Value] = (), types: Iterable[Type] = (), **attrs: Any) -> Op:
        return self.append(self.create(kind, operands, types, **attrs))

    def pure(self, kind: ops.OpKind, *operands: Value, declared: Interval | None = None, **attrs: Any) -> Value:
        """A scalar op with no effects: folded if it can be, and shared with an equal one in scope."""
        return self._pure(kind, operands, attrs, declared, True)

    def pure_like(self, model: Op, operands: Sequence[Value], *, fold: bool) -> Value:
        """The model's operation, on other operands."""
        return self._pure(model.kind, tuple(operands), model.attrs.copy(), model.results[0].declared, fold)

    def _pure(
        self, kind: ops.OpKind, operands: Sequence[Value], attrs: dict[str, Any], declared: Interval | None, fold: bool
    ) -> Value:
        key = (kind, operands, declared, *attrs.values())  # a declared range holds only where the op first stood
        result = self._known.get(key)
        if result is None and fold:
            result = kind.fold(self, operands, attrs)
        if result is None:
            type = kind.result_type(operands, attrs)
            assert type is not None
            op = Op(kind, operands, attrs, self.loc)
            result = self._known[key] = Var(type, op, declared)
            op.results = [result]
            self.append(op)
        return self.decide(result) if result.type is BOOL else result

    @staticmethod
    def add_region(op: Op, types: Iterable[Type] = ()) -> Region:
        op.regions.append(Region(Var(type, op) for type in types))
        return op.regions[-1]

    def fill(self, op: Op, region: Region, body: Body) -> None:
        """Build a region of `op` by calling `body` with its arguments."""
        outer = self._enter(region)
        try:
            self.assume_running(op, region)
            region.yields = list(body(*region.args) or ())
        finally:
            self._leave(*outer)

    # Scalars

    def apply(self, name: str, *operands: Number) -> Value:
        """A ufunc, or "select", by name. Python numbers take the type of the value beside them."""
        if name == "select":
            assert isinstance(operands[0], Value)
            return self.select(operands[0], *operands[1:])
        return self._pure(ops.UFUNCS[name], tuple(_coerce(operands)), {}, None, True)

    def select(self, condition: Value, yes: Number, no: Number) -> Value:
        return self.pure(ops.SELECT, self.decide(condition), *_coerce((yes, no)))

    def cast(self, value: Value, type: ScalarType) -> Value:
        return value if value.type is type else self.pure(ops.CAST, value, to=type.dtype.name)

    def all(self, conditions: Iterable[Value]) -> Value:
        result = TRUE
        for condition in conditions:
            result = self.apply("logical_and", result, condition)
        return result

    def ceil_divide(self, x: Value, divisor: Value | int) -> Value:
        return self.apply("floor_divide", x + divisor - 1, divisor)

    def unravel(self, position: Value, extents: Sequence[Value]) -> list[Value]:
        """The indices of a position in a box. In the address of a dense array the quotients cancel, so are free."""
        index = list[Value]()
        for extent in extents[:0:-1]:
            outer = self.apply("floor_divide", position, extent)
            index.insert(0, position - outer * extent)
            position = outer
        return [position, *index]

    def clamp(self, x: Value, low: Value | int, high: Value | int) -> Value:
        return self.apply("minimum", self.apply("maximum", x, low), high)

    def check(self, condition: Value, *details: Value, **attrs: Any) -> None:
        condition = self.decide(condition)
        if condition != TRUE:
            self.emit(ops.CHECK, [condition, *details], **attrs)
            self.assume(condition)

    # Memory

    def alloc(self, type: ArrayType) -> Var:
        return self.emit(ops.ALLOC, (), [type]).result

    @staticmethod
    def resolve(array: Value, index: Iterable[Value | int]) -> tuple[Value, list[Value]]:
        """An element of a view, as an element of the view's base."""
        values = [i if isinstance(i, Value) else const(i) for i in index]
        if view := producer(array, ops.VIEW):
            return view.operands[0], ops.VIEW.index(view, values)
        return array, values

    def load(self, array: Value, index: Iterable[Value | int]) -> Value:
        array, index = self.resolve(array, index)
        return self.load_directly([array, *index])

    def load_directly(self, operands: Sequence[Value]) -> Value:
        """A load whose operands are already resolved: an array that is not a view, then the indices."""
        op = Op(ops.LOAD, operands, {}, self.loc)
        op.results.append(result := Var(operands[0].array.element, op))
        self.append(op)
        return result

    def store(self, value: Value, array: Value, index: Iterable[Value | int]) -> None:
        array, index = self.resolve(array, index)
        self.append(Op(ops.STORE, [value, array, *index], {}, self.loc))

    def view(
        self, array: Value, shape: Sequence[Value], order: Sequence[int], index: Callable[..., Iterable[Value | int]]
    ) -> Var:
        """A view of this shape, whose element at some indices is the array's at `index(*indices)`."""
        op = self.create(ops.VIEW)
        region = self.add_region(op, [I64] * len(shape))
        base, region.yields = self.resolve(array, index(*region.args))
        offset = dot(region.yields, base.array.strides)
        strides = [parts[0] for arg in region.args if (parts := offset.split(arg))]
        op.operands = [base]
        op.results = [Var(ArrayType(base.array.element, tuple(shape), tuple(strides), tuple(order)), op)]
        return self.append(op).result

    # Ops with regions

    def map(self, type: ArrayType, element: Callable[..., Value]) -> Var:
        op = self.create(ops.MAP, (), [type])
        self.fill(op, self.add_region(op, [I64] * type.rank), lambda *index: [element(*index)])
        return self.append(op).result

    def branch(self, condition: Value, yes: Body, no: Body = lambda: (), **attrs: Any) -> Sequence[Value]:
        """An `if` whose branches give scalars."""
        condition = self.decide(condition)
        if isinstance(condition, Const):
            return (yes if condition.value else no)() or ()
        op = self.create(ops.IF, [condition], **attrs)
        for body in (yes, no):
            self.fill(op, self.add_region(op), body)
        return self._close(op, op.body.yields)

    def forall(self, start: Value | int, stop: Value, body: Body, combine: Sequence[str] = ()) -> Sequence[Value]:
        op = self.create(ops.FORALL, [as_value(start), stop])
        if combine:
            op.attrs["combine"] = tuple(combine)
        self.fill(op, self.add_region(op, [I64]), body)
        return self._close(op, op.body.yields)

    def serial(self, start: Value | int, stop: Value, body: Body, initial: Sequence[Value] = ()) -> Sequence[Value]:
        """A `for` that carries scalars."""
        op = self.create(ops.FOR, [as_value(start), stop, *initial])
        self.fill(op, self.add_region(op, [I64, *(value.type for value in initial)]), body)
        return self._close(op, initial)

    def loop(self, initial: Sequence[Value], body: Body) -> Sequence[Value]:
        """A `loop` that carries scalars. `body` gives the next ones, and last whether to run again."""
        op = self.create(ops.LOOP, initial)
        self.fill(op, self.add_region(op, [value.type for value in initial]), body)
        return self._close(op, initial)

    def nest(self, extents: Sequence[Value], body: Body, combine: Sequence[str] = ()) -> Sequence[Value]:
        """One `forall` for each extent, outermost first."""
        if not extents:
            return body() or ()
        return self.forall(ZERO, extents[0], lambda i: self.nest(extents[1:], lambda *r: body(i, *r), combine), combine)

    def serial_nest(self, extents: Sequence[Value], body: Body, initial: Sequence[Value] = ()) -> Sequence[Value]:
        """One `for` for each extent. `body` takes the counters and then the carried values."""
        if not extents:
            return body(*initial) or ()

        def inner(i: Value, *carried: Value) -> Sequence[Value]:
            return self.serial_nest(extents[1:], lambda *rest: body(i, *rest), carried)

        return self.serial(ZERO, extents[0], inner, initial)

    def kernel(self, body: Body, **attrs: Any) -> Sequence[Value]:
        op = self.create(ops.KERNEL, **attrs)
        self.fill(op, self.add_region(op), body)
        return self._close(op, op.body.yields)

    def _close(self, op: Op, models: Sequence[Value]) -> Sequence[Value]:
        op.results = [Var(value.scalar, op) for value in models]
        return self.append(op).results


def _coerce(operands: Sequence[Number]) -> list[Value]:
    values = [operand for operand in operands if isinstance(operand, Value)]
    if len(values) == len(operands):
        return values
    type = values[0].scalar if values else I64
    return [operand if isinstance(operand, Value) else const(operand, type) for operand in operands]
