"""`grad`, `jvp` and `vjp`, on traced values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from jitcore.autodiff import buffers, statements
from jitcore.autodiff.activity import Activity
from jitcore.autodiff.forward import push_forward
from jitcore.autodiff.gradient import pull_back
from jitcore.autodiff.normalize.draws import loggable_draws, record, replaying
from jitcore.autodiff.normalize.pipeline import normalize
from jitcore.autodiff.refusal import refuse_side_effects
from jitcore.ir.graph import Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value, Var, const
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import fail, require
from jitcore.trace.core.signals import Retrace
from jitcore.trace.core.slots import ListValue
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Keywords, Traced, is_operand, is_python_number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.transforms import custom, regions, trees
from jitcore.trace.transforms.regions import FORWARD, REVERSE, Subject

Call = Callable[[Traced], Traced]
Run = Callable[[Call, Traced], Traced]

HAS_CHANGED = "something that the function reads has changed since `vjp` was called: call it again"


def by_argnums(
    what: str, function: Traced, argnums: Traced, args: Sequence[Traced], keywords: Keywords, run: Run
) -> Traced:
    """`run` takes the function as one of the chosen arguments alone, and those: a tuple if `argnums` is one."""
    chosen = static_value(tuple(iteration.unpack(argnums)) if isinstance(argnums, ListValue) else argnums, "`argnums`")
    positions = [_position(k, len(args)) for k in (chosen if isinstance(chosen, tuple) else [chosen])]
    if len(set(positions)) < len(positions):
        fail(ValueError, f"argnums={chosen!r} names an argument twice")

    def call(given: Traced) -> Traced:
        replaced = dict(zip(positions, iteration.unpack(given) if isinstance(chosen, tuple) else [given], strict=True))
        return abstract.call(function, [replaced.get(k, x) for k, x in enumerate(args)], keywords)

    def checked(*parameters: Traced) -> Traced:
        for k, x in zip(positions, parameters, strict=True):
            trees.require_parameters(x, f"argument {k}", what)
        return run(call, parameters if isinstance(chosen, tuple) else parameters[0])

    return flow.split_all([args[k] for k in positions], checked)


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
        return _real_number(pair[0]), custom.without_derivative(pair[1], (), auxiliary=True)

    def run(call: Call, parameters: Traced) -> Traced:
        others = [*args, *keywords.values()]
        subject = regions.trace_subject(lambda xs: checked(call(xs)), parameters, REVERSE, "a gradient", others)
        result, found = _reversed(subject, "the gradient", lambda values: [const(1, values[0].scalar)])
        if with_value:
            return result, found
        return (found, iteration.unpack(result)[1]) if has_aux else found

    return by_argnums("a gradient", function, argnums, args, keywords, run)


def _real_number(result: Traced) -> Traced:
    result = trees.promoted(result)
    if not is_operand(result) or arrays.dtype_of(result).kind != "f" or arrays.extents_of(result):
        fail(TypeError, f"a gradient needs a function that gives one real number, not {trees.describe(result)}")
    return arrays.scalar(result)


def _reversed(
    subject: Subject, what: str, seed: Callable[[list[Value]], Sequence[Value | None]]
) -> tuple[Traced, Traced]:
    """The result, and the adjoints of the parameters."""
    built = regions.build(what, lambda: [*itertools.chain(*pull_back(builder(), subject.region, subject.args, seed))])
    count = len(subject.region.yields)
    return trees.refilled(subject.result, built[:count]), trees.with_inexact(subject.parameters, built[count:])


def _applying(function: Traced) -> Call:
    return lambda primals: abstract.call(function, iteration.unpack(primals), {})


def jvp(fn: Traced, primals: Traced, tangents: Traced) -> Traced:
    def run(primals: Traced, tangents: Traced) -> Traced:
        for name, given in (("primals", primals), ("tangents", tangents)):
            if not isinstance(given, tuple | ListValue):
                fail(TypeError, f"{name} must be a tuple with an item for each argument, not {trees.describe(given)}")
        trees.require_parameters(primals, "primals", "a derivative")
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
    return vjp_with_logs(None, function, *primals)[:2]


def vjp_with_logs(logs: Traced, function: Traced, /, *primals: Traced) -> tuple[Traced, Traced, Traced]:
    """The value, the pullback, and logs of the function's draws. Given such logs, it reads them and draws nothing.

    The pullback runs the function again, on copies of all that it read. The passes merge the two runs.
    """
    b, what, outer = builder(), "the derivative", regions.order.get()
    origin, orders = b.loc[0], current().hints.pullback_orders
    trees.require_parameters(primals, "primals", "a derivative")
    subject = regions.trace_subject(_applying(function), primals, REVERSE + orders.get(origin, 0), "a derivative")
    values, logs, repeatable = _first_run(subject, logs)
    value = trees.refilled(subject.result, statements.copies(b, values))
    region, args = _frozen(subject._replace(region=repeatable))

    def pullback(cotangent: Traced) -> Traced:
        def seed(_: list[Value]) -> list[Value | None]:
            _drop_reports(b.region)
            return seeds

        if regions.order.get() - outer > orders.get(origin, 0):  # under a transformation that began after `vjp` did
            orders[origin] = regions.order.get() - outer
            raise Retrace
        seeds = trees.conforming(value, cotangent, "the cotangent")
        return _reversed(subject._replace(region=region, args=args), what, seed)[1]

    value, kept = trees.copied(value), value
    return kept, Intrinsic("pullback", pullback), logs


def _first_run(subject: Subject, given: Traced) -> tuple[list[Value], Traced, Region]:
    """The values of the result, the logs of the draws, and a region that computes the values from those logs."""
    b, what, region = builder(), "the derivative", subject.region
    if draws := loggable_draws(region.ops, region.yields):
        regions.build(what, lambda: _require_derivatives(region))
    logs = [] if given is None else trees.values(given)
    if given is not None and [log.array.element for log in logs] != (draws.types if draws else []):
        fail(RuntimeError, HAS_CHANGED)
    if draws and given is None:
        built = regions.build(what, lambda: [*itertools.chain(*record(b, region, subject.args, draws))])
        values, logs = built[: len(region.yields)], built[len(region.yields) :]
    repeatable = replaying(b, region, draws, logs, _require_unchanged) if draws else region
    if not (draws and given is None):
        values = regions.build(what, lambda: Rewriter(b).inline(repeatable, subject.args))
    return values, tuple(map(Array, logs)), repeatable


def _require_derivatives(region: Region) -> list[Value]:
    """A draw whose parameters vary must be restated or refused beforehand: read from a log, it would be a constant."""
    Activity(normalize(buffers.rewritten(region, Rewriter()), for_tapes=False))
    return []


def _require_unchanged(condition: Value) -> None:
    require(condition, RuntimeError, HAS_CHANGED)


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
        result = abstract.call(function, list(args.values()), {str(name): x for name, x in keywords.items()})
        leaves = trees.operands(trees.map_leaves(trees.promoted, result))
        return tuple(x for x in leaves if trees.is_inexact(x) and not is_python_number(x))

    value, pullback = iteration.unpack(vjp(Intrinsic("call", call), *primals))
    return value, abstract.call(pullback, [cotangents], {})


def _frozen(subject: Subject) -> tuple[Region, list[Value]]:
    """The region and its arguments, safe from later writes."""
    b, copier = builder(), Rewriter(builder())
    outer = [x for x in buffers.free_in(subject.region) if buffers.is_array(x)]
    copier.bind(outer, [statements.copy(b, x) for x in outer])
    args = statements.copies(b, subject.args)
    region = Region(Var(x.type) for x in args)
    with b.inside(region):
        region.yields = copier.inline(subject.region, region.args)
    return region, args


def _drop_reports(region: Region) -> None:
    """From a second run, which must have no other side effect."""
    refuse_side_effects(region.ops, "under `vjp`")
    for op in region.ops:
        for inner in op.regions:
            _drop_reports(inner)
    region.ops[:] = [op for op in region.ops if not buffers.only_reports(op)]
