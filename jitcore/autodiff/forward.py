"""Forward mode: each active variable gets a tangent, which is computed, stored and carried beside it."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from jitcore.autodiff import buffers, derivatives, statements
from jitcore.autodiff.activity import Activity
from jitcore.autodiff.custom import CUSTOM
from jitcore.autodiff.gradient import pull_back
from jitcore.autodiff.normalize.pipeline import normalize
from jitcore.autodiff.pruning import prune
from jitcore.autodiff.refusal import NotDifferentiable
from jitcore.autodiff.rules.maps import picked
from jitcore.autodiff.rules.products import gated_product
from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops.control import Flow
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import Value, Var, const


def push_forward(
    b: Builder, region: Region, args: Sequence[Value], tangents: Sequence[Value]
) -> tuple[list[Value], list[Value]]:
    """Build the region's yields for these arguments, and their tangents.

    Whatever else the region uses is held constant. Each tangent that is an array is new. Raises `NotDifferentiable`.
    """
    region = normalize(region, for_tapes=False)
    dual = _Dual(b, Activity(region))
    dual.tangents.update(zip(region.args, tangents, strict=True))
    values = dual.inline(region, args)
    return values, statements.copies(b, map(dual.tangent, region.yields))


class _Dual(Rewriter):
    """Tangents are keyed by the original variables. Only a number may be active and have none, which means zero."""

    def __init__(self, b: Builder, activity: Activity) -> None:
        super().__init__(b)
        self.activity, self.tangents = activity, dict[Value, Value | None]()
        self.primal = Rewriter(b)
        self.primal.mapping = self.mapping

    def known(self, value: Value) -> Value | None:
        return self.tangents.get(value) if value in self.activity else None

    def tangent(self, value: Value) -> Value:
        return self.known(value) or statements.zeros_like(self.b, self.value(value))

    def visit(self, op: Op) -> Sequence[Value]:
        is_active_view = op.kind is ops.VIEW and op.result in self.activity
        if not (is_active_view or self.activity.affects(op)):
            return self.primal.copy(op)
        if op.kind is ops.ASSIGN:  # first, since its values may be computed from what the op overwrites
            self._assign(op)
        if isinstance(op.kind, Flow) and op.kind is not ops.FORALL:
            return self._flow(op)
        results = self.primal.copy(op)
        self.bind(op.results, results)
        tangents = self._tangents_of(op)
        for k, result in enumerate(op.results):
            is_needed = buffers.is_array(result) and result in self.activity
            self.tangents[result] = (
                tangents[k] if tangents else statements.zeros_like(self.b, results[k]) if is_needed else None
            )
        return results

    def _tangents_of(self, op: Op) -> Sequence[Value | None]:
        """For an op that has been built. Nothing, if all of them are zero."""
        b = self.b
        if isinstance(op.kind, Pure):
            return [self._by_formula(op)]
        match op.kind:
            case ops.LOAD | ops.VIEW if tangent := self.known(op.operands[0]):
                return self.primal.copy(op, [tangent, *self.values(op.operands[1:])])
            case ops.REINTERPRET:
                return self.primal.copy(op, [self._passed(op.operands[0])])
            case ops.STORE:
                b.store(self.tangent(op.operands[0]), self.tangent(op.operands[1]), self.values(op.operands[2:]))
            case ops.MAP if op.body.yields[0] in self.activity:
                return [b.map(self.value(op.result).array, functools.partial(self._element, op))]
            case ops.FORALL:
                return [self._reduced(op, k) if x in self.activity else None for k, x in enumerate(op.results)]
            case ops.MATMUL:
                return self._product(op)
        return self._transposed_pullback(op) if op.kind is CUSTOM else []

    def _by_formula(self, op: Op) -> Value | None:
        formulas = derivatives.formulas_of(op, forward=True)
        given = {k: tangent for k, f in enumerate(formulas) if f and (tangent := self.known(op.operands[k]))}
        result, operands = self.value(op.result), self.values(op.operands)
        terms = [
            derivatives.contribution(self.b, op, k, tangent, result, operands, is_alone=len(given) == 1, forward=True)
            for k, tangent in given.items()
        ]
        return functools.reduce(functools.partial(self.b.apply, "add"), terms) if terms else None

    def _element(self, op: Op, *at: Value) -> Value:
        """Formulas such as that of `exp` use the result, which is there already."""
        *leading, last = op.body.ops or [op]
        if not (isinstance(last.kind, Pure) and last.results == op.body.yields):
            self.inline(op.body, at)
            return self.tangent(op.body.yields[0])
        self.inline(Region(op.body.args, leading), at)
        self.mapping[last.result] = self.b.load(self.value(op.result), at)
        return self._by_formula(last) or const(0, last.result.scalar)

    def _assign(self, op: Op) -> None:
        def item(*point: Value) -> list[Value]:
            _, *index = self.inline(op.body, point)
            return [self.tangent(op.body.yields[0]), *index]

        target, extents = self.tangent(op.operands[0]), self.values(op.operands[1:])
        statements.scatter(self.b, target, extents, item, distinct=bool(op.attrs.get("distinct")))

    def _reduced(self, op: Op, position: int) -> Value:
        """The sum of the elements' tangents, or for an extreme the mean over those that tie for it."""
        b, best, (start, stop) = self.b, self.value(op.results[position]), self.values(op.operands)

        def term(i: Value) -> list[Value]:
            self.inline(op.body, [i])
            return [self.tangent(op.body.yields[position])]

        def if_tied(i: Value) -> list[Value]:
            (tangent,) = term(i)
            is_tied = b.apply("equal", self.value(op.body.yields[position]), best)
            return [b.select(is_tied, tangent, 0), b.cast(is_tied, I64)]

        if position not in picked(op):
            return b.forall(start, stop, term, ["add"])[0]
        total, ties = b.forall(start, stop, if_tied, ["add", "add"])
        return b.apply("gate", total, b.apply("divide", total, b.cast(ties, best.scalar)))

    def _product(self, op: Op) -> list[Value]:
        b, type, terms = self.b, self.value(op.result).array, []
        for k, operand in enumerate(op.operands):
            if tangent := self.known(operand):
                factors = self.values(op.operands)
                factors[k] = tangent
                terms.append(gated_product(b, type, factors, k))
        if len(terms) < 2:
            return terms
        return [b.map(type, lambda *at: b.apply("add", *(b.load(term, at) for term in terms)))]

    def _passed(self, value: Value) -> Value:
        """The tangent, with the strides of its value."""
        tangent, type = self.tangent(value), self.value(value).type
        return tangent if tangent.type == type else statements.copy(self.b, tangent, self.value(value).array)

    def _flow(self, op: Op) -> Sequence[Value]:
        """The loop or branch passes on the tangents after its own values."""
        b, carried, count = self.b, op.kind.carried(op), len(op.results)
        active = [k for k in range(count) if any(x in self.activity for x in (op.results[k], *carried[k : k + 1]))]
        initial = [self._passed(op.operands[k - count]) for k in active if carried]
        new = b.create(op.kind, [*self.values(op.operands), *initial], **op.attrs)

        def define_tangents(variables: Sequence[Var]) -> list[Var]:
            tangents = {variables[k]: Var(self.value(variables[k]).type, new) for k in active if variables}
            self.tangents.update(tangents.items())
            return list(tangents.values())

        def body(region: Region) -> list[Value]:
            self.rewrite(region.ops)
            yields = self.values(region.yields)
            return [*yields[:count], *(self._passed(region.yields[k]) for k in active), *yields[count:]]

        for region in op.regions:
            new.regions.append(Region(self.define(region.args, new) + define_tangents(carried)))
            b.fill(new, new.regions[-1], lambda *_, region=region: body(region))
        new.results = self.define(op.results, new) + define_tangents(op.results)
        return b.append(new).results[:count]

    def _transposed_pullback(self, op: Op) -> list[Value]:
        """A pullback is linear in the adjoints, so its own pullback, taken at any point, is the pushforward."""
        b, results, seeds = self.b, self.values(op.results), list(map(self.known, CUSTOM.inputs(op)))
        if not any(seeds):
            return []
        linear, built = Region(Var(result.type) for result in results), Region()
        with b.inside(linear):
            linear.yields = self.primal.inline(op.body, [*results, *linear.args])
        _require_linear(linear)
        with b.inside(built):
            _, built.yields = pull_back(b, linear, [statements.zeros_like(b, x) for x in results], lambda _: seeds)
        prune(built, routines_can_fail=False)
        b.region.ops += built.ops
        return built.yields


def _require_linear(pullback: Region) -> None:
    """One that clips its adjoint, say, has no transpose."""
    activity = Activity(pullback)
    for op in pullback.walk():
        if isinstance(op.kind, Pure):
            varying = [k for k, x in enumerate(op.operands) if x in activity.varied]
            is_needed = op.result in activity or not any(derivatives.formulas_of(op))
            if varying and is_needed and not derivatives.is_linear(op, varying):
                what = "a `backward` rule that is not linear in its cotangent, in forward mode"
                raise NotDifferentiable(op, what, "use `grad`, `vjp` or `jacobian`")
