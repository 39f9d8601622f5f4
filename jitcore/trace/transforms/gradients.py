"""`grad`, `jvp`, `vjp` and `jacobian`, on traced values."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from jitcore.autodiff import buffers
from jitcore.autodiff.batching import has_effects
from jitcore.autodiff.forward import push_forward
from jitcore.autodiff.gradient import pull_back
from jitcore.autodiff.refusal import NotDifferentiable
from jitcore.ir.graph import Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import EXTENT, ZERO, Value, Var, const, dense, dot, product, static
from jitcore.trace.control import flow, iteration
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder, current, fail, static_value
from jitcore.trace.core.signals import NoDerivative, Retrace
from jitcore.trace.core.slots import ListValue
from jitcore.trace.core.values import Operand, Traced, element_type, is_operand, is_python_number
from jitcore.trace.interpreter import calls
from jitcore.trace.numpy.core import arrays
from jitcore.trace.transforms import batches, custom, regions, trees
from jitcore.trace.transforms.regions import FORWARD, REVERSE, Subject

Keywords = Mapping[str, Traced]
Call = Callable[[Traced], Traced]


def _by_argnums(
    function: Traced, argnums: Traced, args: Sequence[Traced], keywords: Keywords, run: Callable[[Call, Traced], Traced]
) -> Traced:
    """`run` takes the function as one of the chosen arguments alone, and those: a tuple if `argnums` is one."""
    chosen = static_value(argnums, "`argnums`")
    positions = [_position(k, len(args)) for k in (chosen if isinstance(chosen, tuple) else [chosen])]
    if len(set(positions)) < len(positions):
        fail(ValueError, f"argnums={chosen!r} names an argument twice")

    def call(given: Traced) -> Traced:
        replaced = dict(zip(positions, iteration.unpack(given) if isinstance(chosen, tuple) else [given], strict=True))
        return calls.call(function, [replaced.get(k, x) for k, x in enumerate(args)], keywords)

    return flow.split_all(
        [args[k] for k in positions], lambda *xs: run(call, xs if isinstance(chosen, tuple) else xs[0])
    )


def _position(k: Traced, count: int) -> int:
    if type(k) is not int:
        fail(TypeError, f"argnums must be an int or a tuple of ints, not {type(k).__name__!r}")
    if not -count <= k < count:
        fail(TypeError, f"argnums names argument {k}, but the call has {count} positional arguments")
    return k % count


def gradient(
    has_aux: bool, function: Traced, argnums: Traced, with_value: Traced, /, *args: Traced, **keywords: Traced
) -> Traced:
    def checked(result: Traced) -> Traced:
        if not has_aux:
            return _real_number(result)
        pair = list((trees.children(result) or {}).values()) if isinstance(result, tuple | ListValue) else []
        if len(pair) != 2:
            fail(TypeError, f"with has_aux the function must give a pair (value, aux), not {trees.describe(result)}")
        return _real_number(pair[0]), custom.stop_gradient(pair[1])

    def run(call: Call, parameters: Traced) -> Traced:
        others = [*args, *keywords.values()]
        subject = regions.trace_subject(lambda xs: checked(call(xs)), parameters, REVERSE, "a gradient", others)
        result, found = _reversed(subject, "the gradient", lambda values: [const(1, values[0].scalar)])
        if with_value:
            return result, found
        return (found, iteration.unpack(result)[1]) if has_aux else found

    return _by_argnums(function, argnums, args, keywords, run)


def _real_number(result: Traced) -> Traced:
    result = regions.promoted(result)
    if not is_operand(result) or arrays.dtype_of(result).kind != "f" or arrays.extents_of(result):
        fail(TypeError, f"a gradient needs a function that gives one real number, not {trees.describe(result)}")
    return arrays.scalar(result)


def _reversed(
    subject: Subject, what: str, seed: Callable[[list[Value]], Sequence[Value | None]]
) -> tuple[Traced, Traced]:
    """The result, and the adjoints of the parameters."""
    built = regions.build(what, lambda: [*itertools.chain(*pull_back(builder(), subject.region, subject.args, seed))])
    count = len(subject.region.yields)
    return trees.refilled(subject.result, built[:count]), trees.refilled(subject.parameters, built[count:])


def _applying(function: Traced) -> Call:
    return lambda primals: calls.call(function, iteration.unpack(primals), {})


def jvp(fn: Traced, primals: Traced, tangents: Traced) -> Traced:
    def run(primals: Traced, tangents: Traced) -> Traced:
        for name, given in (("primals", primals), ("tangents", tangents)):
            if not isinstance(given, tuple | ListValue):
                fail(TypeError, f"{name} must be a tuple with an item for each argument, not {trees.describe(given)}")
        directions = [x for x in trees.conforming(primals, tangents, "tangents") if x is not None]
        subject = regions.trace_subject(_applying(fn), primals, FORWARD, "a derivative")
        both = regions.build(
            "the derivative",
            lambda: [*itertools.chain(*push_forward(builder(), subject.region, subject.args, directions))],
        )
        count = len(subject.region.yields)
        return trees.refilled(subject.result, both[:count]), trees.refilled(subject.result, both[count:])

    return flow.split_all([primals, tangents], run)


def vjp(function: Traced, /, *primals: Traced) -> Traced:
    """The pullback runs the function again, on copies of all that it read. The passes merge the two runs."""
    b, what, outer = builder(), "the derivative", regions.order.get()
    origin, orders = b.loc[0], current().hints.pullback_orders
    subject = regions.trace_subject(_applying(function), primals, REVERSE + orders.get(origin, 0), "a derivative")
    values = regions.build(what, lambda: Rewriter(b).inline(subject.region, subject.args))
    value = trees.refilled(subject.result, [buffers.copy(b, x) if buffers.is_array(x) else x for x in values])
    region, args = _frozen(subject)

    def pullback(cotangent: Traced) -> Traced:
        def seed(_: list[Value]) -> list[Value | None]:
            _drop_reports(b.region)
            return seeds

        if regions.order.get() - outer > orders.get(origin, 0):  # under a transformation that began after `vjp` did
            orders[origin] = regions.order.get() - outer
            raise Retrace
        seeds = trees.conforming(value, cotangent, "the cotangent")
        return _reversed(subject._replace(region=region, args=args), what, seed)[1]

    value, kept = trees.map_leaves(lambda leaf: leaf, value), value
    return kept, Intrinsic("pullback", pullback)


def pull_back_chosen(function: Traced, arguments: Traced, chosen: Traced, cotangents: Traced) -> Traced:
    """`vjp` by the leaves of `(args, keywords)` for which the tree `chosen` has True, of the result's NumPy floats.

    It gives those floats, and the adjoints of the leaves.
    """
    primals: list[Traced] = []
    trees.map_pairs(lambda x, is_chosen, _: primals.append(x) if is_chosen is True else None, arguments, chosen, "")

    def call(*new: Traced) -> Traced:
        remaining = iter(new)
        given = trees.map_pairs(
            lambda x, is_chosen, _: next(remaining) if is_chosen is True else x, arguments, chosen, ""
        )
        args, keywords = (trees.children(part) or {} for part in iteration.unpack(given))
        result = calls.call(function, list(args.values()), {str(name): x for name, x in keywords.items()})
        leaves = trees.operands(trees.map_leaves(regions.promoted, result))
        return tuple(x for x in leaves if trees.is_inexact(x) and not is_python_number(x))

    value, pullback = iteration.unpack(vjp(Intrinsic("call", call), *primals))
    return value, calls.call(pullback, [cotangents], {})


def _frozen(subject: Subject) -> tuple[Region, list[Value]]:
    """The region and its arguments, safe from later writes."""
    b, copier = builder(), Rewriter(builder())
    outer = [x for x in buffers.free_in(subject.region) if buffers.is_array(x)]
    copier.bind(outer, [buffers.copy(b, x) for x in outer])
    args = [buffers.copy(b, x) if buffers.is_array(x) else x for x in subject.args]
    region = Region(Var(x.type) for x in args)
    with b.inside(region):
        region.yields = copier.inline(subject.region, region.args)
    return region, args


def _drop_reports(region: Region) -> None:
    """From a second run, which must have no other side effect."""
    for op in region.ops:
        if buffers.has_side_effect(op):
            what = f"{op.attrs['name']}, a call with side effects, under `vjp`"
            raise NotDifferentiable(op, what, "call it beforehand, and pass in what it gives")
        for inner in op.regions:
            _drop_reports(inner)
    region.ops[:] = [op for op in region.ops if not buffers.only_reports(op)]


def jacobian(function: Traced, argnums: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    def run(call: Call, parameters: Traced) -> Traced:
        subject = regions.trace_subject(call, parameters, FORWARD, "a Jacobian", [*args, *keywords.values()])
        for x in trees.operands(subject.parameters):
            if arrays.dtype_of(x).kind == "c":
                fail(TypeError, f"a Jacobian is taken by real numbers and arrays, not by {trees.describe(x)}")
        if not (outputs := trees.operands(subject.result)):
            fail(TypeError, f"a Jacobian needs a function that gives numbers, not {trees.describe(subject.result)}")
        for x in outputs:
            if not trees.is_inexact(x):
                fail(TypeError, f"a Jacobian needs floating-point results, not {trees.describe(x)}")
        return _Jacobian(subject).blocks()

    return _by_argnums(function, argnums, args, keywords, run)


class _Jacobian:
    """One pass for each element of the smaller side, the `basis`. Each pass gives a part of every block."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.inputs, self.outputs = subject, *map(trees.operands, (subject.parameters, subject.result))
        try:
            self._build(self._has_fewer_outputs())
        except NoDerivative:
            if self.is_reverse or not self._can_reverse() or has_effects(subject.region):
                raise
            # A `backward` rule that needs Python has no transpose. Only a run shows how many passes it takes instead.
            values = regions.build("the Jacobian", lambda: Rewriter(builder()).inline(subject.region, subject.args))
            self.outputs = trees.operands(trees.refilled(subject.result, values))
            self._build(True)

    def _can_reverse(self) -> bool:
        return all(arrays.dtype_of(x).kind != "c" for x in self.outputs)

    def _build(self, is_reverse: bool) -> None:
        self.is_reverse, self.basis = is_reverse, self.outputs if is_reverse else self.inputs
        self.starts = list(itertools.accumulate(map(_size, self.basis), initial=ZERO))
        self.stacks = regions.build("the Jacobian", self._all_passes)

    def _has_fewer_outputs(self) -> bool:
        """A size that varies between calls is taken to be larger than one that does not."""
        inputs, outputs = (sum(map(_size, side), ZERO) for side in (self.inputs, self.outputs))
        if static(outputs) is None or not self._can_reverse():
            return False
        return static(inputs) is None or builder().facts.at_most(outputs + 1, inputs)

    def _all_passes(self) -> list[Value]:
        b, subject, one = builder(), self.subject, Region([Var(I64, None, EXTENT)])
        with b.inside(one):
            units = functools.partial(self._units, one.args[0])
            if self.is_reverse:
                _, one.yields = pull_back(b, subject.region, subject.args, units)
            else:
                _, one.yields = push_forward(b, subject.region, subject.args, units(subject.args))
        return batches.stacked(self.starts[-1], one, repeats_effects=False)

    def _place(self, k: int, at: Sequence[Value]) -> Value:
        return self.starts[k] + dot(at, dense(I64, arrays.extents_of(self.basis[k])).strides)

    def _units(self, place: Value, values: Sequence[Value]) -> list[Value]:
        """Like the values of the basis, with a 1 in this place."""
        b = builder()

        def element(k: int, *at: Value) -> Value:
            return b.cast(b.apply("equal", self._place(k, at), place), element_type(arrays.dtype_of(self.basis[k])))

        return [
            b.map(buffers.packed(x.array), functools.partial(element, k)) if buffers.is_array(x) else element(k)
            for k, x in enumerate(values)
        ]

    def _block(self, row: int, column: int) -> Operand:
        k, stack = (row, self.stacks[column]) if self.is_reverse else (column, self.stacks[row])
        b, own, other = builder(), arrays.extents_of(self.basis[k]), stack.array.shape[1:]
        type = element_type(np.promote_types(*map(arrays.dtype_of, (self.outputs[row], self.inputs[column]))))

        def element(*at: Value) -> Value:
            split = len(own if self.is_reverse else other)
            mine, rest = (at[:split], at[split:]) if self.is_reverse else (at[split:], at[:split])
            return b.cast(b.load(stack, [self._place(k, mine), *rest]), type)

        return arrays.result(type.dtype, [*own, *other] if self.is_reverse else [*other, *own], element)

    def blocks(self) -> Traced:
        """Laid out as the result is, with a tree like the parameters in place of each of its leaves."""
        rows = itertools.count()

        def row_of(output: Traced) -> Traced:
            if not is_operand(output):
                return None
            row, columns = next(rows), itertools.count()
            return trees.map_leaves(
                lambda x: self._block(row, next(columns)) if is_operand(x) else None, self.subject.parameters
            )

        return trees.map_leaves(row_of, self.subject.result)


def _size(x: Operand) -> Value:
    return product(arrays.extents_of(x))
