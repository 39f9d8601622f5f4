"""Arguments and results as trees: tuples, lists, dicts and dataclasses, around leaves such as arrays."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from jitcore.ir.values import Value
from jitcore.trace.boundary.bulk.groups import Element
from jitcore.trace.boundary.outside_lists import OutsideList
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import value_tree
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import fail, shape_text
from jitcore.trace.core.signals import NoDerivative, Unsupported
from jitcore.trace.core.slots import DictValue, Entries, Instance, ListValue, new_dict, new_list
from jitcore.trace.core.values import (
    Array,
    Operand,
    Traced,
    Union,
    class_of,
    element_type,
    is_operand,
    number,
    value_of,
)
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
        return _attributes(tree, [field.name for field in dataclasses.fields(tree.cls)])
    return None


def _attributes(x: Instance, fields: Sequence[str] = ()) -> dict[Hashable, Traced]:
    """The fields, and then the others but for what a class's `cached_property` has kept, and would compute again."""
    inputs = current().inputs
    if x.path is None:
        own = list(inputs.contents(x).values)
    else:
        own = [] if isinstance(x, Element) else list(getattr(inputs.original(x), "__dict__", ()))
    others = (str(name) for name in own if not isinstance(getattr(x.cls, str(name), None), functools.cached_property))
    return {name: instances.read(x, name) for name in (*fields, *others)}


def arrays_in(roots: Iterable[Traced]) -> Iterator[Array]:
    """Those in these trees and in any objects that they hold, apart from long lists and dicts."""
    pending, seen = list(roots), {}
    while pending:
        if id(x := pending.pop()) not in seen:
            seen[id(x)] = x
            if isinstance(x, Array):
                yield x
            with contextlib.suppress(Unsupported):
                pending += ((_attributes(x) if isinstance(x, Instance) else None) or children(x) or {}).values()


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


def copied(tree: Traced) -> Traced:
    """New containers around the same leaves."""
    return map_leaves(lambda leaf: leaf, tree)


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
    mapped = {
        key: map_pairs(action, item, others[key], _name_of_child(tree, name, key), spreads=spreads)
        for key, item in items.items()
    }
    return _like(tree, mapped)


def _name_of_child(tree: Traced, name: str, key: Hashable) -> str:
    return f"{name}.{key}" if isinstance(tree, Instance) else f"{name}[{key!r}]"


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


def inexact(tree: Traced) -> tuple[Operand, ...]:
    return tuple(filter(is_inexact, operands(tree)))


def with_inexact(tree: Traced, new: Iterable[Value]) -> Traced:
    """The tree with these in place of the values of its `inexact` leaves."""
    remaining = iter(new)
    return map_leaves(lambda x: refilled(x, [next(remaining)]) if is_inexact(x) else x, tree)


def is_label(x: Traced) -> bool:
    """A leaf that holds no numbers, such as a layer's name or activation. Transformations pass it on as it is."""
    is_function = not isinstance(x, Instance) and any("__call__" in vars(base) for base in class_of(x).__mro__)
    return x is None or class_of(x) is str or is_function


def require_parameters(tree: Traced, name: str, what: str, *, is_root: bool = True) -> None:
    """An int is more often a slip than a constant, so it must be in a field that is declared to be one."""
    if (items := children(tree)) is None:
        if isinstance(tree, Union):
            problem = f"{what} by {name}, whose type depends on the path taken"
            raise NoDerivative(problem, "give it one type on every path")
        if not (is_inexact(tree) or tree is None or (is_label(tree) and not is_root)):
            fail(TypeError, f"{what} is taken by floats and arrays of them, not by {describe(tree)} in {name}")
        return
    if isinstance(tree, OutsideList):
        current().inputs.prefer_items(tree)
    fields = {field.name: field for field in dataclasses.fields(tree.cls)} if isinstance(tree, Instance) else None
    for key, item in items.items():
        part, field = _name_of_child(tree, name, key), fields and fields.get(str(key))
        if fields is not None and not field:
            if inexact(item):  # it may have been computed from the fields, which would lose its share
                fail(TypeError, f"{part} must be a field or a property, for {what} to take it into account")
        elif not (field and (field.type in (int, bool, "int", "bool") or field.metadata.get("static"))):
            require_parameters(item, part, what, is_root=False)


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


def settled(tree: Traced, start: int = value_tree.NEVER + 1) -> Traced:
    """A tree whose only leaves that were computed since `start` are numbers and arrays, each of one type."""

    def settle(leaf: Traced) -> Traced:
        leaf = promoted(leaf)
        if not (is_operand(leaf) or all(value_tree.predates(x, start) for x in value_tree.held(leaf, start))):
            what = "a value whose type depends on the path taken" if isinstance(leaf, Union) else describe(leaf)
            fix = "use numbers and arrays, in tuples, lists, dicts or dataclasses"
            raise NoDerivative(f"to pass {what} through a transformation", fix)
        return leaf

    return map_leaves(settle, tree)


def promoted(x: Traced) -> Traced:
    """A sum that starts from the int 0, say, as a number of the widest type that it may have.

    An array whose dtype or order depends on the path taken becomes one in C order.
    """
    if not (isinstance(x, Union) and all(map(is_operand, x.options))):
        return x
    type = element_type(arrays.result_type(*map(arrays.operand, x.options)))
    ranks = {len(arrays.extents_of(arrays.operand(option))) for option in x.options}
    if ranks == {0}:
        is_python = type.kind == "f" and all(class_of(option) in (bool, int, float) for option in x.options)
        cls = float if is_python else type.dtype.type
        return flow.split(x, lambda option: number(arrays.convert(arrays.scalar(option), type), cls))

    def in_c_order(option: Traced) -> Traced:
        array = arrays.asarray(option)
        return arrays.generate(type.dtype, array.extents, lambda *at: builder().cast(arrays.load(array, at), type))

    return flow.split(x, in_c_order) if len(ranks) == 1 else x
