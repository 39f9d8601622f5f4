"""Arguments and results as trees: tuples, lists, dicts and dataclasses, around leaves such as arrays."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterable

from jitcore.ir.values import Value
from jitcore.trace.control import iteration
from jitcore.trace.core.context import builder, fail, shape_text
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import DictValue, Entries, Instance, ListValue, new_dict, new_list
from jitcore.trace.core.values import Array, Operand, Traced, class_of, is_operand, number, value_of
from jitcore.trace.interpreter import instances
from jitcore.trace.numpy.core import arrays
from jitcore.trace.python import dicts


def children(tree: Traced) -> dict[Hashable, Traced] | None:
    """By position, key or field. A leaf has None."""
    if isinstance(tree, tuple):
        return dict(enumerate(tree))
    if isinstance(tree, ListValue):
        try:
            return dict(enumerate(iteration.unpack(tree)))
        except Unsupported:
            raise Unsupported(
                "a long or growing list that passes through a transformation", "make an array of it"
            ) from None
    if isinstance(tree, DictValue):
        return dict(dicts.entries(tree))
    if isinstance(tree, Instance) and dataclasses.is_dataclass(tree.cls):
        return {field.name: instances.read(tree, field.name) for field in dataclasses.fields(tree.cls)}
    return None


def _like(tree: Traced, items: dict[Hashable, Traced]) -> Traced:
    if isinstance(tree, tuple):
        return tuple.__new__(type(tree), items.values())
    if isinstance(tree, Instance):
        return Instance(tree.cls, Entries(items))
    return new_list(items.values()) if isinstance(tree, ListValue) else new_dict(items)


def map_leaves(action: Callable[[Traced], Traced], tree: Traced) -> Traced:
    """New containers, with `action` applied to each leaf in them."""
    if (items := children(tree)) is None:
        return action(tree)
    return _like(tree, {key: map_leaves(action, item) for key, item in items.items()})


def map_pairs(
    action: Callable[[Traced, Traced, str], Traced], tree: Traced, other: Traced, name: str, *, spreads: bool = True
) -> Traced:
    """`action` also takes the part of `other` that goes with the leaf, and what messages call that.

    Where `tree` has a container, `other` may have None for all that is in it, or with `spreads` any leaf.
    """
    items, others = children(tree), children(other)
    if items is None:
        return action(tree, other, name)
    if others is None:
        if not (spreads or other is None):
            fail(TypeError, f"{name} must be a {class_of(tree).__name__}, not {describe(other)}")
        others = dict.fromkeys(items, other)
    if items.keys() != others.keys():
        fail(TypeError, f"{name} must have {_outline(items)}, not {_outline(others)}")
    names = {key: f"{name}.{key}" if isinstance(tree, Instance) else f"{name}[{key!r}]" for key in items}
    return _like(
        tree, {key: map_pairs(action, item, others[key], names[key], spreads=spreads) for key, item in items.items()}
    )


def _outline(items: dict[Hashable, Traced]) -> str:
    return f"length {len(items)}" if list(items) == list(range(len(items))) else f"the keys {list(items)}"


def operands(tree: Traced) -> list[Operand]:
    """The leaves that are numbers or arrays, in order."""
    if (items := children(tree)) is None:
        return [tree] if is_operand(tree) else []
    return [leaf for item in items.values() for leaf in operands(item)]


def values(tree: Traced) -> list[Value]:
    return [x.value if isinstance(x, Array) else value_of(x) for x in operands(tree)]


def refilled(tree: Traced, new: Iterable[Value]) -> Traced:
    """The tree with these in place of its `values`."""
    remaining = iter(new)

    def leaf(x: Traced) -> Traced:
        if not is_operand(x):
            return x
        return Array(next(remaining)) if isinstance(x, Array) else number(next(remaining), class_of(x))

    return map_leaves(leaf, tree)


def is_inexact(x: Traced) -> bool:
    return is_operand(x) and arrays.dtype_of(x).kind in "fc"


def describe(x: Traced) -> str:
    return f"a {x.ndim}-dimensional array of {x.dtype}" if isinstance(x, Array) else repr(class_of(x).__name__)


def escaped(name: str) -> str:
    """For a message that is a format. A name may hold a key of the user's."""
    return name.replace("{", "{{").replace("}", "}}")


def conforming(model: Traced, given: Traced, name: str, *, none_is_zero: bool = False) -> list[Value | None]:
    """For each of the model's `values`, its tangent or adjoint in the tree `given`. One for an integer is ignored."""
    found: list[Value | None] = []

    def take(x: Traced, given: Traced, name: str) -> None:
        if is_operand(x):
            is_absent = not is_inexact(x) or (given is None and none_is_zero)
            found.append(None if is_absent else _converted(x, given, name))

    map_pairs(take, model, given, name, spreads=False)
    return found


def _converted(model: Operand, given: Traced, name: str) -> Value:
    dtype, shape = arrays.dtype_of(model), arrays.extents_of(model)
    if not is_operand(given) or (arrays.dtype_of(given).kind == "c" and dtype.kind != "c"):
        fail(TypeError, f"{name} must be like {describe(model)}, not {describe(given)}")
    b, actual = builder(), arrays.extents_of(given)
    fits = [
        b.apply("equal", len(shape), len(actual)),
        *(b.apply("equal", *n) for n in zip(shape, actual, strict=False)),
    ]
    message = f"{escaped(name)} must have the shape {shape_text(len(shape))}"
    arrays.require_shapes(b.all(fits), ValueError, f"{message}, not {shape_text(len(actual))}", shape, actual)
    if len(shape) != len(actual):
        fail(ValueError, message)
    source = arrays.asarray(given)
    if not isinstance(model, Array):
        return b.cast(arrays.load(source, []), value_of(model).scalar)
    element = model.type.element
    return arrays.generate(dtype, shape, lambda *at: b.cast(arrays.load(source, at), element), model.type.order).value
