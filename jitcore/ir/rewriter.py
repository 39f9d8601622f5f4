"""Copies IR through a builder. A pass overrides `visit` to build something else in place of an op."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from jitcore.ir import ops
from jitcore.ir.builder import Body, Builder
from jitcore.ir.graph import Function, Op, Region, producer
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.types import ArrayType
from jitcore.ir.values import ONE, Const, Index, Value, Var

Plan = TypeVar("Plan")


class Rewriter:
    """Whatever `visit` builds is located at the op that it replaces, so a pass cannot lose a location.

    Values that the rewriter has not seen defined stand for themselves, so it can also copy part of a function.
    """

    # Proofs that fail are slow, so most passes fold only the ops whose operands they have changed in kind.
    proves_again = False

    def __init__(self, b: Builder | None = None, mapping: Mapping[Var, Value] | None = None) -> None:
        self.b = b or Builder(Region())
        self.mapping: dict[Var, Value] = dict(mapping) if mapping else {}

    def fork(self) -> Rewriter:
        """A plain copier that goes on from here, and whose bindings this one does not see."""
        return Rewriter(self.b, self.mapping)

    def run(self, function: Function) -> Function:
        body = self.b.region
        body.args = self.define(function.body.args, None)
        body.yields = self.inline(function.body, body.args)
        return Function(function.name, body, function.attrs)

    def visit(self, op: Op) -> Sequence[Value]:
        """Build the op's replacement and return its results."""
        return self.copy(op)

    def value(self, value: Value) -> Value:
        return value.substitute(self.mapping)

    def values(self, values: Iterable[Value]) -> list[Value]:
        mapping, new = self.mapping, []
        for value in values:
            new.append(mapping.get(value, value) if type(value) is Var else value.substitute(mapping))
        return new

    def bind(self, variables: Iterable[Var], values: Iterable[Value]) -> None:
        for variable, value in zip(variables, values, strict=True):
            self.mapping[variable] = value

    def define(self, variables: Sequence[Var], owner: Op | None) -> list[Var]:
        """New variables for old ones, whose types may name each other."""
        if not variables:
            return []
        new = [Var(variable.type, owner, variable.declared) for variable in variables]
        self.bind(variables, new)
        for variable in new:
            if variable.type.variables and isinstance(variable.type, ArrayType):
                variable.type = variable.type.map(self.value)
        return new

    def inline(self, region: Region, args: Iterable[Value] = ()) -> list[Value]:
        """Build a region's ops here, and return what it yields."""
        self.bind(region.args, args)
        self.rewrite(region.ops)
        return self.values(region.yields)

    def rewrite(self, sequence: Iterable[Op]) -> None:
        outer = self.b.loc
        for op in sequence:
            self.b.loc = op.loc
            results = self.visit(op)
            if len(results) == len(op.results) == 1:  # most ops, for which `bind` is a tenth of a copy
                self.mapping[op.results[0]] = results[0]
            elif results or op.results:
                self.bind(op.results, results)
        self.b.loc = outer

    def copy(self, op: Op, operands: Sequence[Value] | None = None) -> Sequence[Value]:
        """Build the op again, on `operands` if they are given, folding what its new operands decide."""
        b, kind = self.b, op.kind
        operands = self.values(op.operands) if operands is None else operands
        if isinstance(kind, Pure):
            return [b.pure_like(op, operands, fold=self.proves_again or not all(map(_alike, op.operands, operands)))]
        if kind is ops.LOAD:
            is_view = producer(operands[0], ops.VIEW)
            return [b.load(operands[0], operands[1:]) if is_view else b.load_directly(operands)]
        if kind is ops.STORE:
            b.store(operands[0], operands[1], operands[2:])
            return []
        if kind is ops.CHECK:
            b.check(*operands, **op.attrs)
            return []
        if kind is ops.VIEW:
            type = op.result.array.map(self.value)
            return [b.view(operands[0], type.shape, type.order, lambda *index: self.inline(op.body, index))]
        if op.regions and (results := self._without_regions(op, operands)) is not None:
            return results
        new = Op(kind, operands, dict(op.attrs), b.loc)
        # A map's counters are bounded by its result's type. Other results are younger than the regions' contents.
        if kind is ops.MAP:
            new.results = self.define(op.results, new)
        for region in op.regions:
            new.regions.append(Region(self.define(region.args, new)))
            b.fill(new, new.regions[-1], lambda *args, region=region: self.inline(region, args))
        if kind is not ops.MAP:
            new.results = self.define(op.results, new)
        if kind is ops.ASSIGN and producer(operands[0], ops.VIEW):
            new.operands[0], new.body.yields[1:] = b.resolve(operands[0], new.body.yields[1:])
        return b.append(new).results

    def if_else(self, condition: Value, arms: Iterable[Body], like: Sequence[Var], **attrs: Any) -> Sequence[Value]:
        """Build an `if` whose results stand for the variables `like`. Unlike `Builder.branch`, it may give arrays."""
        op = self.b.create(ops.IF, [condition], **attrs)
        for arm in arms:
            self.b.fill(op, self.b.add_region(op), arm)
        op.results = self.define(like, op)
        return self.b.append(op).results

    def _without_regions(self, op: Op, operands: Sequence[Value]) -> Sequence[Value] | None:
        """The results of a branch that is decided, or of a loop that runs once or never."""
        if op.kind is ops.IF and isinstance(condition := self.b.decide(operands[0]), Const):
            return self.inline(op.regions[0 if condition.value else 1])
        if op.kind is ops.FORALL or op.kind is ops.FOR:
            count = operands[1] - operands[0]
            if isinstance(count, Const) and count.value <= 0:
                return operands[2:] if op.kind is ops.FOR else ops.FORALL.identities(op)
            if count == ONE and (op.kind is ops.FOR or not (op.results or "wants" in op.attrs)):
                return self.inline(op.body, [operands[0], *operands[2:]] if op.kind is ops.FOR else operands[:1])
        return None


class Replacer(Rewriter, Generic[Plan]):
    """The base of a pass that first chooses some ops, each with a plan, and then replaces just those."""

    def __init__(self, chosen: Mapping[Op, Plan]) -> None:
        super().__init__()
        self.chosen = chosen

    def run(self, function: Function) -> Function:
        return super().run(function) if self.chosen else function

    def visit(self, op: Op) -> Sequence[Value]:
        return self.replace(op, self.chosen[op]) if op in self.chosen else self.copy(op)

    def replace(self, op: Op, plan: Plan, /) -> Sequence[Value]:
        raise NotImplementedError


class LocalReplacer(Replacer[Plan]):
    """A `Replacer` that changes the function in place, and copies no more of it than it must.

    Variables must stay in order of age, so once a region has got a new one, the rest of that region is copied.
    """

    def run(self, function: Function) -> Function:
        if self.chosen:
            self.around: set[Op] = set()
            self._find_chosen(function.body)
            self._edit(function.body)
        return function

    def _find_chosen(self, region: Region) -> bool:
        """Whether the region holds a chosen op, at any depth. The ops that do are added to `around`."""
        holders = [op for op in region.ops for inner in op.regions if self._find_chosen(inner)]
        self.around.update(holders)
        return bool(holders) or not self.chosen.keys().isdisjoint(region.ops)

    def _edit(self, region: Region) -> bool:
        """Whether the region has got new variables. It stays as it is until the end, for `replace` to look at."""
        edited, rest, is_renewed = Region(), iter(region.ops), False
        with self.b.inside(edited):
            for op in rest:
                if self._can_keep(op):
                    self.b.keep(op)
                    continue
                kept = len(edited.ops)
                self.rewrite([op])
                if is_renewed := any(x.results for x in (op, *edited.ops[kept:])):
                    self.rewrite(rest)
        region.ops, region.yields = edited.ops, self.values(region.yields)
        return is_renewed

    def _can_keep(self, op: Op) -> bool:
        """Edit what is inside the op. An array result must then still be younger than those that flow into it."""
        if op in self.chosen:
            return False
        is_renewed = False
        for region in op.regions if op in self.around else ():
            with self.b.inside(region):
                self.b.assume_running(op, region)
                is_renewed |= self._edit(region)
        return not (is_renewed and any(isinstance(result.type, ArrayType) for result in op.results))


class _Renewer(LocalReplacer[None]):
    def replace(self, op: Op, plan: None) -> Sequence[Value]:
        return self.copy(op)


def renew(function: Function, chosen: Iterable[Op]) -> Function:
    """Copy these ops where they stand, so that their variables are younger than whatever has been moved before them."""
    return _Renewer(dict.fromkeys(chosen)).run(function)


def _alike(old: Value, new: Value) -> bool:
    return type(old) is type(new) and (type(old) is not Index or len(old.variables()) == len(new.variables()))
