"""`vmap`, on traced values."""

from __future__ import annotations

from jitcore.autodiff import buffers, statements
from jitcore.autodiff.batching import batch, has_effects, unbatched
from jitcore.ir.graph import Region
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import EXTENT, ZERO, Value, Var
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder
from jitcore.trace.core.errors import fail, require, shape_text
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Traced, is_operand, number
from jitcore.trace.numpy.core import arrays
from jitcore.trace.transforms import regions, trees


def vmap(function: Traced, in_axes: Traced, out_axes: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    """Keyword arguments are mapped along their first axis."""
    b, sizes = builder(), list[tuple[str, Value]]()
    specs = trees.children(in_axes)
    if specs is not None and list(specs) != list(range(len(args))):
        fail(ValueError, f"in_axes must have an item for each of the {len(args)} positional arguments")
    axes = [in_axes] * len(args) if specs is None else specs.values()
    given = [(x, axis, f"argument {k}") for k, (x, axis) in enumerate(zip(args, axes, strict=True))]
    given += [(x, 0, f"argument {name!r}") for name, x in keywords.items()]

    def measure(x: Traced, axis: Traced, name: str) -> None:
        if axis is not None and not trees.is_label(x):
            if not isinstance(x, Array):
                fail(ValueError, f"vmap cannot map {name}, which is {trees.describe(x)}: give None for it in in_axes")
            sizes.append((name, x.extents[_axis(axis, x.ndim, "in_axes", name)]))

    for x, axis, name in given:
        if axis is not None:
            trees.map_pairs(measure, x, axis, name)
    count = _common_size(sizes)
    region = Region([Var(I64, None, EXTENT)])

    def item(x: Traced, axis: Traced, name: str) -> Traced:
        if axis is None or not isinstance(x, Array):
            return x
        return _item(x, _axis(axis, x.ndim, "in_axes", name), region.args[0])

    def run_if_it_raises() -> None:
        b.serial(ZERO, count, lambda i: regions.inline(region, [i]))
        fail(ValueError, "vmap cannot tell the shape of the result of a function that always raises")

    with regions.tracing_into(region, "`vmap`", run_if_it_raises), flow.repeating():
        items = [x if axis is None else trees.map_pairs(item, x, axis, name) for x, axis, name in given]
        called = abstract.call(function, items[: len(args)], dict(zip(keywords, items[len(args) :], strict=True)))
        result = trees.settled(called, region.args[0].id)

    def share(x: Traced, axis: Traced, name: str) -> Traced:
        if not is_operand(x):
            return x
        (value,) = trees.values(x)
        if axis is not None:
            region.yields.append(value)
            return x
        found = regions.build("`vmap`", lambda: list(filter(None, [unbatched(b, region, value)])))
        if not found:
            fail(ValueError, f"out_axes is None for {name}, which may differ between the items")
        return trees.refilled(x, found)

    result = trees.map_pairs(share, result, out_axes, "the result")
    stacks = iter(regions.build("`vmap`", lambda: stacked(count, region, repeats_effects=True)))

    def placed(x: Traced, axis: Traced, name: str) -> Traced:
        if axis is None or not is_operand(x):
            return x
        stack = Array(next(stacks))
        at = _axis(axis, stack.ndim, "out_axes", name)
        source = [*range(1, at + 1), 0, *range(at + 1, stack.ndim)]
        shape = [stack.extents[k] for k in source]
        return arrays.generate(
            stack.dtype, shape, lambda *i: arrays.load(stack, [i[source.index(k)] for k in range(stack.ndim)])
        )

    return trees.map_pairs(placed, result, out_axes, "the result")


def stacked(count: Value, region: Region, *, repeats_effects: bool) -> list[Value]:
    """`batch`. A shape that only a run can show, such as the length of a list, is that of the first item."""
    b, local = builder(), {variable for op in region.walk() for variable in op.definitions()}
    extents = [n for x in region.yields if buffers.is_array(x) for n in x.array.shape]
    if any(_takes_a_run(n, local) for n in extents) and not has_effects(region):
        require(b.apply("greater", count, 0), ValueError, "an empty batch cannot show the shape of the result")
        first = Rewriter(b).inline(region, [ZERO])
        with b.inside(region):
            region.yields = [_shaped_like(*pair) for pair in zip(region.yields, first, strict=True)]
    return batch(b, count, region, repeats_effects=repeats_effects)


def _takes_a_run(extent: Value, local: set[Var]) -> bool:
    owners = [x.owner for x in local.intersection(extent.variables()) if x.owner]
    return any(not isinstance(op.kind, Pure) or any(_takes_a_run(x, local) for x in op.operands) for op in owners)


def _shaped_like(value: Value, model: Value) -> Value:
    if not buffers.is_array(value):
        return value
    b, shapes = builder(), (model.array.shape, value.array.shape)
    form = shape_text(value.array.rank)
    message = f"vmap got results of different shapes: {form} and {form}"
    arrays.require_shapes(b.all(b.apply("equal", *n) for n in zip(*shapes, strict=True)), ValueError, message, *shapes)
    return statements.copy(b, value, buffers.packed(model.array))


def _axis(axis: Traced, rank: int, option: str, name: str) -> int:
    if trees.children(axis) is not None or type(known := static_value(axis, f"`{option}`")) is not int:
        fail(TypeError, f"{option} must have an int for {name}, not {trees.describe(axis)}")
    if not -rank <= known < rank:
        fail(ValueError, f"{option} names axis {known} of {name}, which has {rank} dimensions")
    return known % rank


def _common_size(sizes: list[tuple[str, Value]]) -> Value:
    if not sizes:
        fail(ValueError, "vmap needs an array to map, but in_axes names none")
    (first, count), *others = sizes
    for name, size in others:
        message = (
            f"vmap got batches of different sizes: {{}} in {trees.escaped(first)} and {{}} in {trees.escaped(name)}"
        )
        require(builder().apply("equal", size, count), ValueError, message, count, size)
    return count


def _item(x: Array, axis: int, i: Value) -> Traced:
    if x.ndim == 1:
        return number(arrays.load(x, [i]))
    order = [k - (k > axis) for k in x.type.order if k != axis]
    return arrays.view(x, x.extents[:axis] + x.extents[axis + 1 :], lambda *at: [*at[:axis], i, *at[axis:]], order)
