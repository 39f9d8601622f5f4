"""Runs a region for each index of a batch, and stacks what it yields.

What is the same for every index is done once. If the rest only computes new values, each op is given an axis for the
batch, so that many small products become one large one. Otherwise it is a loop, which the passes may run in parallel.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Sequence

from jitcore.autodiff import buffers, statements
from jitcore.autodiff.pruning import hoist_sizes, prune
from jitcore.autodiff.refusal import NotDifferentiable, refuse_side_effects
from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Function, Op, Region, producer
from jitcore.ir.ops.elementwise import Pure, implied_by
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import ArrayType, ScalarType, scalar_type
from jitcore.ir.values import ONE, ZERO, Value, Var, const, dense, static

_BLAS = [scalar_type(code) for code in "fdFD"]
_SHORT = 8  # a product with an axis no longer than this is faster in loops that fuse than in BLAS


def batch(b: Builder, count: Value, region: Region, *, repeats_effects: bool) -> list[Value]:
    """The region takes the index. Each result is a new array whose first axis is the batch.

    Without `repeats_effects`, a random draw is made once for the whole batch. Raises `NotDifferentiable`.
    """
    hoist_sizes(region)
    prune(region)
    varying = _varying_ops(region, repeats_effects)
    variables = {*region.args, *(result for op in varying for result in op.results)}
    for value in region.yields:
        if buffers.is_array(value) and any(not variables.isdisjoint(n.variables()) for n in value.array.shape):
            assert isinstance(value, Var) and value.owner is not None
            raise NotDifferentiable(value.owner, "a result whose shape depends on the data", "pad it to a fixed shape")
    if count == ONE:
        return _Single(b, count, region).build(region.ops)
    is_distributable = all(_is_distributable(op, variables) for op in varying)
    batcher = (_Distribution if is_distributable else _Loop)(b, count, region)
    batcher.rewrite(op for op in region.ops if op not in varying)
    return batcher.build([op for op in region.ops if op in varying])


def unbatched(b: Builder, region: Region, value: Value) -> Value | None:
    """A value of the region's, built once, if it is the same for every index. An array is new."""
    varying, asked = _varying_ops(region, True), Region([], [], [value])
    variables = {*region.args, *(result for op in varying for result in op.results)}
    written = {buffer for op in varying for buffer in buffers.written(op)}
    uses = value.variables()
    if not variables.isdisjoint(uses) or _overlap(Aliases(Function("", Region())), _arrays(uses), written):
        return None
    asked.ops = [op for op in region.ops if op not in varying]
    return statements.copies(b, Rewriter(b).inline(asked))[0]


def _arrays(variables: Iterable[Var]) -> set[Var]:
    return {buffers.base(x) for x in variables if buffers.is_array(x)}


def _overlap(aliases: Aliases, these: Collection[Var], those: Collection[Var]) -> bool:
    return any(aliases.may_alias(x, y) for y in those for x in these)


def has_effects(region: Region) -> bool:
    """Whether anything outside the region can tell how often it has run."""
    written = {buffers.base(access.array) for access in accesses_in(region.ops) if access.writes}
    writes_outside = _overlap(Aliases(Function("", Region())), _arrays(buffers.free_in(region)), written)
    return writes_outside or any(op.kind.is_observable(op) for op in region.walk())


def _varying_ops(region: Region, repeats_effects: bool) -> set[Op]:
    """Those that must run for each index. The others can all run before them."""
    aliases = Aliases(Function("", Region()))
    uses = {op: op.free_variables() for op in region.ops}
    writes = {op: set(buffers.written(op)) for op in region.ops}

    overlap, is_ordered = functools.partial(_overlap, aliases), repeats_effects and has_effects(region)
    varying, known = {op for op in region.ops if is_ordered and not _is_constant(op)}, -1
    while known < len(varying):
        known, variables, touched, is_guarded = len(varying), set(region.args), set[Var](), False
        written = {buffer for op in varying for buffer in writes[op]}
        for op in region.ops:
            arrays = _arrays([*uses[op], *op.results])
            if (
                op in varying
                or not variables.isdisjoint(uses[op])
                or overlap(arrays, written)
                or overlap(writes[op], touched)
                or (is_guarded and not _is_constant(op))
            ):
                varying.add(op)
                variables.update(op.results)
                touched |= arrays
                is_guarded = is_guarded or _proves_something(op, variables)
    if not repeats_effects:
        repeated = (inner for op in region.ops if op in varying for inner in op.walk())
        refuse_side_effects(repeated, "that depends on the argument or is in a loop")
    return varying


def _is_constant(op: Op) -> bool:
    return isinstance(op.kind, Pure) or op.kind is ops.VIEW


def _proves_something(op: Op, varying: set[Var]) -> bool:
    """Whether a later op that is the same for every index may have lost a check of its own to this one."""
    if op.kind not in (ops.CHECK, ops.IF) or not ops.effects_of(op) & ops.Effects.RAISES:
        return False
    facts = (fact for truth in (True, False) for fact in implied_by(op.operands[0], truth))
    return any(not varying.issuperset(fact.variables()) for fact in facts)


def _is_distributable(op: Op, varying: set[Var]) -> bool:
    if any(not varying.isdisjoint(result.type.variables) for result in op.results):
        return False
    if op.kind is ops.REINTERPRET:
        (source,) = op.operands
        is_reshape = source.array.element is op.result.array.element and all(map(_is_row_major, (source, op.result)))
        return is_reshape and source in varying and producer(source, ops.MAP) is not None
    if op.kind in (ops.MAP, ops.MATMUL, ops.VIEW, ops.CHECK):
        return True
    is_number = len(op.results) == 1 and isinstance(op.result.type, ScalarType)
    return is_number and not ops.effects_of(op) & ~ops.Effects.READS and not ops.needs_calling_thread(op)


def _is_row_major(array: Value) -> bool:
    return array.array == dense(array.array.element, array.array.shape)


class _Batcher(Rewriter):
    def __init__(self, b: Builder, count: Value, region: Region) -> None:
        super().__init__(b)
        self.count, self.region = count, region
        (self.index,) = region.args

    def stacked(self, value: Value) -> ArrayType:
        if not isinstance(type := value.type, ArrayType):
            return dense(value.scalar, [self.count])
        return dense(type.element, [self.count, *self.values(type.shape)], [0, *(k + 1 for k in type.order)])

    def element(self, value: Value, at: Sequence[Value]) -> Value:
        return self.b.load(self.value(value), at) if buffers.is_array(value) else self.value(value)

    def build(self, sequence: Sequence[Op]) -> list[Value]:
        raise NotImplementedError


class _Single(_Batcher):
    def build(self, sequence: Sequence[Op]) -> list[Value]:
        self.inline(Region([self.index], sequence), [ZERO])
        return [self.b.map(self.stacked(x), lambda _, *at, x=x: self.element(x, at)) for x in self.region.yields]


class _Loop(_Batcher):
    def build(self, sequence: Sequence[Op]) -> list[Value]:
        results: list[Value] = [self.b.alloc(self.stacked(value)) for value in self.region.yields]

        def iteration(i: Value) -> None:
            self.inline(Region([self.index], sequence), [i])
            for result, value in zip(results, self.region.yields, strict=True):
                statements.fill(self.b, result, lambda *at, value=value: self.element(value, at), [i])

        self.b.serial(ZERO, self.count, iteration)
        return results


class _Distribution(_Batcher):
    """Each op becomes a nest of its own, in which the batch is the outermost axis."""

    def build(self, sequence: Sequence[Op]) -> list[Value]:
        self.stacks: dict[Value, Value] = {}
        self.views = {op.result for op in sequence if op.kind is ops.VIEW}
        loc = self.b.loc
        for op in sequence:
            self.b.loc = op.loc
            if op.kind is ops.CHECK:
                self.b.serial(ZERO, self.count, lambda i, op=op: self._at(i, op))
            elif op.kind is not ops.VIEW:
                self.stacks[op.result] = self._distributed(op)
        self.b.loc = loc
        return list(map(self._result, self.region.yields))

    def _enter(self, i: Value, variables: Iterable[Var]) -> None:
        """Bind the variables to what they are for this index."""
        self.mapping[self.index] = i
        for variable in variables:
            if variable in self.views:
                assert variable.owner is not None
                self._at(i, variable.owner)
            elif (stack := self.stacks.get(variable)) and buffers.is_array(variable):
                type = variable.array.map(self.value)
                self.mapping[variable] = self.b.view(stack, type.shape, type.order, lambda *at: [i, *at])
            elif stack:
                self.mapping[variable] = self.b.load(stack, [i])

    def _at(self, i: Value, op: Op) -> None:
        self._enter(i, op.free_variables())
        self.rewrite([op])

    def _result(self, value: Value) -> Value:
        def element(i: Value, *at: Value) -> Value:
            self._enter(i, value.variables())
            return self.element(value, at)

        return self.b.map(self.stacked(value), element)

    def _distributed(self, op: Op) -> Value:
        b, type = self.b, self.stacked(op.result)
        if op.kind is ops.REINTERPRET:
            return b.emit(ops.REINTERPRET, [self.stacks[op.operands[0]]], [type]).result
        if op.kind is ops.MATMUL:
            return b.emit(ops.MATMUL, list(map(self._factor, op.operands)), [type]).result

        def element(i: Value, *at: Value) -> Value:
            self._enter(i, op.free_variables())
            return self.inline(op.body, at)[0] if op.kind is ops.MAP else self.copy(op)[0]

        load = self._shared_matrix(op) if op.kind is ops.MAP else None
        return self._one_product(op, load, element) if load else b.map(type, element)

    def _varies(self, value: Value) -> bool:
        return any(x is self.index or x in self.stacks or x in self.views for x in value.variables())

    def _factor(self, matrix: Value) -> Value:
        if self._varies(matrix):
            return self.stacks.get(matrix) or self._result(matrix)
        type = self.stacked(matrix)
        return self.b.view(self.value(matrix), type.shape, type.order, lambda _, *at: at)

    def _shared_matrix(self, op: Op) -> Op | None:
        """If the map is the product of a matrix and a vector that is worth BLAS, the load from the matrix."""
        total = producer(op.body.yields[0], ops.FORALL)
        if total is None or op.body.ops != [total] or total.attrs["combine"] != ("add",) or total.operands[0] != ZERO:
            return None
        if op.result.array.rank != 1 or op.result.array.element not in _BLAS:
            return None
        (j,), (k,), depth = op.body.args, total.body.args, total.operands[1]
        users = [inner for inner in total.body.ops if j in inner.free_variables()]
        if len(users) != 1 or j in depth.variables() or self._varies(depth):
            return None
        (load,) = users
        if load.kind is not ops.LOAD or load.operands[1:] not in ([j, k], [k, j]) or self._varies(load.operands[0]):
            return None
        is_long = all(
            (static(n) or _SHORT + 1) > _SHORT for n in self.values([self.count, depth, *op.result.array.shape])
        )
        return load if is_long and _is_multiple(total.body, load.result) else None

    def _one_product(self, op: Op, load: Op, exactly: statements.Element) -> Value:
        """The vectors, as rows, times the matrix."""
        b, (total,), type = self.b, op.body.ops, self.stacked(op.result)
        shape, source = self.values([total.operands[1], *op.result.array.shape]), self.value(load.operands[0])
        axes = [int(i is op.body.args[0]) for i in load.operands[1:]]

        def coefficient(i: Value, k: Value) -> Value:
            self._enter(i, op.free_variables())
            self.mapping[load.result] = const(1, type.element)
            rest = [inner for inner in total.body.ops if inner is not load]
            return self.inline(Region(total.body.args, rest, total.body.yields), [k])[0]

        rows = _original(b.map(dense(type.element, [self.count, shape[0]]), coefficient))
        matrix = b.view(source, shape, [axes[k] for k in source.array.order], lambda *at: [at[k] for k in axes])
        product = b.emit(ops.MATMUL, [rows, matrix], [type]).result
        is_gated = any(inner.kind.name == "gate" for inner in total.body.ops)
        return statements.redo_if_nan(b, product, exactly) if is_gated else product


def _original(array: Var) -> Value:
    """The array that a map only copies or multiplies by 1, or else the map. BLAS would need that copy in memory."""
    assert array.owner is not None
    body, one = array.owner.body, const(1, array.array.element)
    product = producer(body.yields[0], ops.UFUNCS["multiply"])
    factors = [x for x in product.operands if x != one] if product else body.yields
    load = producer(factors[0], ops.LOAD) if len(factors) == 1 else None
    return (
        load.operands[0] if load and load.operands[1:] == body.args and load.operands[0].type == array.type else array
    )


def _is_multiple(region: Region, factor: Var) -> bool:
    """Whether the region yields the factor times something that does not depend on it, but for gates."""
    dependent = {factor}
    for op in region.ops:
        if not dependent.isdisjoint(op.free_variables()):
            is_product = op.kind.name == "multiply" and sum(x in dependent for x in op.operands) == 1
            if not (is_product or (op.kind.name == "gate" and op.operands[1] in dependent)):
                return False
            dependent.add(op.result)
    return region.yields[0] in dependent
