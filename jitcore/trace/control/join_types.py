"""Join types: what the values that meet at a join have in common, and which IR values carry the rest.

A region yields the `leaves` of a value, and the code after it `rebuilds` the value from the op's results.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.types import BOOL, I64, OBJECT, ArrayType, ScalarType, Type
from jitcore.ir.values import EXTENT, FALSE, ONE, TRUE, ZERO, Const, Interval, Value, Var, const, dense, is_dense
from jitcore.trace.core.abstract import Operation
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Columns, Container, Entries, Items, ListValue, StoredList
from jitcore.trace.core.value_tree import ALWAYS, NEVER, held, predates, put_together, same, take_apart
from jitcore.trace.core.values import (
    DEAD,
    NUMBER_TYPES,
    UNBOUND,
    Array,
    Deferred,
    Opaque,
    Reference,
    Text,
    Traced,
    Union,
    class_of,
    is_among,
    is_number,
    number,
    value_of,
)
from jitcore.trace.core.wrappers import Wrapper

Make = Callable[[Type, Interval | None], Value]  # gives the next leaf, of this type and range


VIEWS = "views"  # stands for their allocation sites in the hints
_FEW_STRINGS = 3
_NANS = np.nan, math.nan


@Operation
def columns_type(element: JoinType, is_queue: bool = False) -> JoinType:
    """The join type of the contents of a growing list."""
    raise NotImplementedError


@Operation
def stored_type(allocation_sites: frozenset[Hashable]) -> JoinType:
    """The join type of a list that lives in memory."""
    raise NotImplementedError


@Operation
def reference_type(container: NodeJoin, /) -> JoinType:
    """The join type of a container that may have aliases. A list moves to memory, and others are frozen."""
    raise NotImplementedError


@Operation
def request_memory(allocation_sites: frozenset[Hashable]) -> NoReturn:
    """Start again, with the lists from these sites in memory."""
    raise NotImplementedError


@Operation
def materialize(value: Deferred) -> Opaque:
    """Make the object now."""
    raise NotImplementedError


@Operation
def code_points(text: Traced, /) -> Array:
    """The code points of a string or of bytes."""
    raise NotImplementedError


def identity_of_view(view: Array) -> Value:
    if view.identity is None:
        view.identity = current().journal.new_identity()
    return view.identity


def maker(op: Op, variables: list[Var]) -> Make:
    """Makes each leaf a new variable of the op, and adds it to the list."""

    def make(type: Type, declared: Interval | None) -> Value:
        variables.append(Var(type, op, declared))
        return variables[-1]

    return make


class JoinType:
    is_address = False  # whether the leaves only say where a mutable object is, so that a copy of them is no copy of it

    def key(self) -> Hashable:
        """Types with one key join into one. Others join into a union."""
        raise NotImplementedError

    def merge(self, other: JoinType) -> JoinType:
        return self

    def leaves(self, value: Traced) -> list[Value]:
        raise NotImplementedError

    def rebuild(self, make: Make) -> Traced:
        raise NotImplementedError

    def row_type(self) -> JoinType | None:
        """The join type of the items, if this is the address of a list."""
        return None

    def flatten(self, value: Traced) -> list[Value]:
        """The value's leaves, or placeholders where it is dead."""
        if isinstance(value, Union) and not isinstance(self, UnionJoin):
            return self.flatten_chosen(value.tag, dict(enumerate(value.options)))
        if value is not DEAD:
            return self.leaves(value)
        made: list[Value] = []

        def make(type: Type, declared: Interval | None) -> Value:
            made.append(
                const(0, type) if isinstance(type, ScalarType) else builder().emit(ops.UNDEFINED, (), [type]).result
            )
            return made[-1]

        self.rebuild(make)
        return made

    def flatten_chosen(self, tag: Value, options: dict[int, Traced]) -> list[Value]:
        """The leaves of whichever option the tag names. Two dicts can be unlike options here and alike further out."""
        if len(options) <= 1:
            return self.flatten(next(iter(options.values()), DEAD))
        b, ((k, first), *rest) = builder(), options.items()
        op = b.create(ops.IF, [b.apply("equal", tag, k)])
        b.fill(op, b.add_region(op), lambda: self.flatten(first))
        b.fill(op, b.add_region(op), lambda: self.flatten_chosen(tag, dict(rest)))
        self.rebuild(maker(op, op.results))
        return list(b.append(op).results)


@dataclass(frozen=True, eq=False)
class Fixed(JoinType):
    """A value that is the same on every path and older than the region, and so needs no leaves."""

    value: Traced

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and same(self.value, other.value)

    def __hash__(self) -> int:
        return hash(type(self.value))

    def key(self) -> Hashable:
        if isinstance(self.value, str | bytes | int):
            return type(self.value).__name__, self.value
        if isinstance(
            self.value, range | np.dtype
        ):  # equal ones may differ, as `range(0, 10, 3)` and `range(0, 12, 3)` do
            return type(self.value).__name__, repr(self.value)
        return id(self.value)

    def leaves(self, value: Traced) -> list[Value]:
        return []

    def rebuild(self, make: Make) -> Traced:
        return self.value


NOTHING = Fixed(DEAD)


@dataclass(frozen=True)
class NumberJoin(JoinType):
    cls: type

    def key(self) -> Hashable:
        return self.cls

    def leaves(self, value: Traced) -> list[Value]:
        assert is_number(value)
        return [value_of(value)]

    def rebuild(self, make: Make) -> Traced:
        return number(make(NUMBER_TYPES[self.cls], None), self.cls)


@dataclass(frozen=True)
class OpaqueJoin(JoinType):
    cls: type

    def key(self) -> Hashable:
        return Opaque, self.cls

    def merge(self, other: JoinType) -> JoinType:
        return other

    def leaves(self, value: Traced) -> list[Value]:
        assert isinstance(value, Opaque | Deferred)
        return [(value if isinstance(value, Opaque) else materialize(value)).value]

    def rebuild(self, make: Make) -> Traced:
        return Opaque(make(OBJECT, None), self.cls)


@dataclass(frozen=True)
class TextJoin(JoinType):
    """A real string that meets such text becomes it too, so that `s = s[1:]` calls Python once and not each time."""

    cls: type
    has_buffer: bool = False

    def key(self) -> Hashable:
        return Opaque, self.cls

    def merge(self, other: JoinType) -> JoinType:
        return other if isinstance(other, TextJoin) and other.has_buffer else self

    def leaves(self, value: Traced) -> list[Value]:
        codes = code_points(value)
        room = [(buffer := buffer_of_text(value)).extents[0], buffer.value] if self.has_buffer else []
        return [*codes.extents, *codes.type.strides, codes.value, *room]

    def rebuild(self, make: Make) -> Traced:
        type = ArrayType(Text.code_type(self.cls), (make(I64, EXTENT),), (make(I64, None),), (0,))
        codes = Array(make(type, None), whole=FALSE, readonly=True)
        buffer = Array(make(dense(type.element, [make(I64, EXTENT)]), None)) if self.has_buffer else None
        return Text(self.cls, codes, buffer)


def buffer_of_text(text: Traced) -> Array:
    """The buffer behind a concatenation, or an empty one for any other string."""
    if isinstance(text, Text) and text.buffer is not None:
        return text.buffer
    element = Text.code_type(str)
    return Array(current().at_entry(Text, lambda: builder().map(dense(element, [ONE]), lambda i: const(0, element))))


@dataclass(frozen=True)
class ArrayJoin(JoinType):
    """A field or an item that is None differs between paths. A dense array's strides follow from its shape."""

    element: ScalarType
    shape: tuple[Value | None, ...]
    strides: tuple[Value | None, ...]
    order: tuple[int, ...]
    dense: bool
    whole: Value | None
    readonly: bool
    has_identity: bool = False

    @staticmethod
    def of(array: Array, time: int) -> ArrayJoin:
        type = array.type
        shape, strides = (tuple(x if predates(x, time) else None for x in xs) for xs in (type.shape, type.strides))
        whole = array.whole if isinstance(array.whole, Const) else None
        order = _significant_order(type)
        has_identity = whole != TRUE and VIEWS in current().hints.shared
        return ArrayJoin(
            type.element, shape, strides, order, is_dense(type, order), whole, array.readonly, has_identity
        )

    def key(self) -> Hashable:
        """Memory order passes on to results, and decides whether `ravel` copies, so unlike ones stay apart."""
        return self.element, self.order, self.readonly

    def merge(self, other: JoinType) -> JoinType:
        assert isinstance(other, ArrayJoin)

        def common(a: Sequence[Value | None], b: Sequence[Value | None]) -> tuple[Value | None, ...]:
            return tuple(x if x == y else None for x, y in zip(a, b, strict=True))

        return replace(
            self,
            shape=common(self.shape, other.shape),
            strides=common(self.strides, other.strides),
            dense=self.dense and other.dense,
            whole=self.whole if self.whole == other.whole else None,
            has_identity=self.has_identity or other.has_identity,
        )

    def leaves(self, value: Traced) -> list[Value]:
        assert isinstance(value, Array)
        sizes = zip(self.shape + (() if self.dense else self.strides), value.extents + value.type.strides, strict=False)
        varying = [actual for known, actual in [(self.whole, value.whole), *sizes] if known is None]
        return [*varying, value.value, *([identity_of_view(value)] if self.has_identity else [])]

    def rebuild(self, make: Make) -> Traced:
        whole = make(BOOL, None) if self.whole is None else self.whole
        type = dense(self.element, [make(I64, EXTENT) if n is None else n for n in self.shape], self.order)
        if not self.dense:
            strides = tuple(make(I64, None) if stride is None else stride for stride in self.strides)
            type = ArrayType(self.element, type.shape, strides, self.order)
        array = Array(make(type, None), whole=whole, readonly=self.readonly)
        array.identity = make(I64, None) if self.has_identity else None
        return array


def _significant_order(type: ArrayType) -> tuple[int, ...]:
    """C or Fortran order, wherever only axes of length one are out of their place in it."""
    axes, long = range(type.rank), [axis for axis in type.order if type.shape[axis] != ONE]
    return tuple(axes if long == sorted(long) else axes[::-1] if long[::-1] == sorted(long) else type.order)


@dataclass(frozen=True)
class NodeJoin(JoinType):
    """A tuple, a wrapper, a container's contents, or a container that was made inside the region."""

    label: tuple[Any, ...]
    children: tuple[JoinType, ...]
    allocation_sites: frozenset[Hashable] = frozenset()
    has_identity: bool = False

    def key(self) -> Hashable:
        return self.label[0] if self.label[0] in (Items, Entries) else (self.label, len(self.children))

    def merge(self, other: JoinType) -> JoinType:
        if isinstance(other, NodeJoin) and other.label != self.label:
            return _merge_entries(self, other)
        if isinstance(other, NodeJoin) and len(other.children) == len(self.children):
            return NodeJoin(
                self.label,
                tuple(map(join, self.children, other.children)),
                self.allocation_sites | other.allocation_sites,
                self.has_identity or other.has_identity,
            )
        return columns_type(NOTHING).merge(self).merge(other)

    def leaves(self, value: Traced) -> list[Value]:
        parts = take_apart(value)
        assert parts is not None
        children = [value.values.get(key, UNBOUND) for key in self.label[1]] if isinstance(value, Entries) else parts[1]
        leaves = [leaf for joined, child in zip(self.children, children, strict=True) for leaf in joined.flatten(child)]
        if self.has_identity:
            assert isinstance(value, Container)
            leaves.append(ZERO if value.identity is None else value.identity)
        return leaves

    def rebuild(self, make: Make) -> Traced:
        value = put_together(self.label, [child.rebuild(make) for child in self.children])
        if isinstance(value, Container):
            value.allocation_sites = self.allocation_sites
            value.identity = make(I64, None) if self.has_identity else None
        return value


@dataclass(frozen=True)
class UnionJoin(JoinType):
    """One of several types. The leaves are the tag, a value for each numeric type, then the other options'."""

    options: tuple[JoinType, ...]

    def _number_types(self) -> list[ScalarType]:
        return list(
            dict.fromkeys(NUMBER_TYPES[joined.cls] for joined in self.options if isinstance(joined, NumberJoin))
        )

    def leaves(self, value: Traced) -> list[Value]:
        b = builder()
        tag, given = (value.tag, value.options) if isinstance(value, Union) else (ZERO, (value,))
        keys = [joined.key() for joined in self.options]
        positions = [keys.index(_key_among(option, keys)) for option in given]

        def by_tag(choices: dict[int, Value], default: Value) -> Value:
            for k, choice in choices.items():
                default = b.select(b.apply("equal", tag, k), choice, default)
            return default

        unchanged = isinstance(value, Union) and positions == list(range(len(given)))
        leaves = [tag if unchanged else by_tag(dict(enumerate(map(const, positions))), const(positions[0]))]
        for type in self._number_types():
            numbers = {k: value_of(x) for k, x in enumerate(given) if is_number(x) and not _is_kept_nan(x)}
            own = [x for x in numbers.values() if x.type is type]
            shadows = {k: x for k, x in numbers.items() if class_of(given[k]) in (bool, int, float)}
            if own:
                leaves.append(own[0])
            else:
                leaves.append(
                    by_tag({k: b.cast(x, type) for k, x in shadows.items() if type.kind == "f"}, const(0, type))
                )
        for position, joined in enumerate(self.options):
            if not isinstance(joined, NumberJoin):
                leaves += joined.flatten_chosen(tag, {k: x for k, x in enumerate(given) if positions[k] == position})
        return leaves

    def rebuild(self, make: Make) -> Traced:
        tag = make(I64, (0, len(self.options) - 1))
        numbers = {type: make(type, None) for type in self._number_types()}
        options = [
            number(numbers[NUMBER_TYPES[joined.cls]], joined.cls)
            if isinstance(joined, NumberJoin)
            else joined.rebuild(make)
            for joined in self.options
        ]
        return Union(tag, tuple(options))


def leaf_types(joined: JoinType) -> list[Type]:
    types: list[Type] = []

    def make(type: Type, declared: Interval | None) -> Value:
        types.append(type)
        return const(0, type) if isinstance(type, ScalarType) else ZERO

    joined.rebuild(make)
    return types


def _merge_entries(a: NodeJoin, b: NodeJoin) -> JoinType:
    """Join two dicts. A key that only one has is unbound in the other."""
    sides = [dict(zip(joined.label[1], joined.children, strict=True)) for joined in (a, b)]
    for keys in (tuple(sides[0] | sides[1]), tuple(sides[1] | sides[0])):
        if all([key for key in keys if key in side] == list(side) for side in sides):
            return NodeJoin(
                (Entries, keys), tuple(join(*(side.get(key, Fixed(UNBOUND)) for side in sides)) for key in keys)
            )
    raise Unsupported("a dict whose keys come in an order that depends on run-time values", "create all its keys first")


def _key_among(value: Traced, keys: list[Hashable]) -> Hashable:
    """The key of the union's option that holds the value: an old container's identity, or else its type's key."""
    key = id(value) if id(value) in keys else opened(value, lambda child: NOTHING, NEVER, set()).key()
    return (Opaque, str) if type(value) is str and key not in keys else key


def join_type_of(value: Traced, time: int, met: set[int] | None = None) -> JoinType:
    """The join type of one value that leaves a region which began at `time`. `met` collects the region's containers."""
    met = set() if met is None else met
    if all(predates(x, time) for x in held(value, time)):
        return Fixed(value)
    return opened(value, lambda child: join_type_of(child, time, met), time, met)


def general(joined: JoinType) -> JoinType:
    """The type with its outermost level opened up, so that it can hold other values of the same kind."""
    if not isinstance(joined, Fixed):
        return joined
    if isinstance(joined.value, StoredList | Reference) or not isinstance(joined.value, Container):
        return opened(joined.value, Fixed, ALWAYS, set())
    return joined


def _is_kept_nan(value: Traced) -> bool:
    return type(value) is float and is_among(value, _NANS) and current().hints.keeps_nans is True


def opened(value: Traced, child: Callable[[Traced], JoinType], time: int, met: set[int]) -> JoinType:
    """The type of any value of this kind, with `child` giving those of its parts."""
    if _is_kept_nan(value):
        return Fixed(value)
    if is_number(value):
        current().has_merged_nan |= is_among(value, _NANS)
        return NumberJoin(class_of(value))
    if isinstance(value, Array):
        return ArrayJoin.of(value, time)
    if isinstance(value, Reference):
        return value.joined
    if isinstance(value, Text):
        return TextJoin(value.cls, value.buffer is not None)
    if isinstance(value, Deferred) and value.function is operator.add and value.cls is str:
        return TextJoin(str)  # Python would copy all of it for each piece that a loop adds
    if isinstance(value, Opaque | Deferred):
        return OpaqueJoin(value.cls)
    if isinstance(value, StoredList):
        return stored_type(value.allocation_sites)
    if isinstance(value, Columns):
        return columns_type(value.element, value.start != ZERO)
    if isinstance(value, Union):
        return functools.reduce(join, [general(child(option)) for option in value.options])
    if isinstance(value, Container):
        if id(value) in met and isinstance(value, ListValue) and value.allocation_sites:
            request_memory(value.allocation_sites)
        if id(value) in met and isinstance(value, ListValue):
            raise Unsupported("two names for one list that was made in a loop or branch")
        if id(value) in met:
            second_name = opened(value, child, time, set())
            assert isinstance(second_name, NodeJoin)
            return reference_type(second_name)
        met.add(id(value))
    if parts := take_apart(value):
        node = NodeJoin(parts[0], tuple(map(child, parts[1])))
        if isinstance(value, Wrapper):  # those with unlike parts stay apart, so that no part is ever a union
            return replace(node, label=(*node.label, *(_key_among(part, []) for part in value.parts)))
        if isinstance(value, Container):
            return replace(node, allocation_sites=value.allocation_sites, has_identity=value.identity is not None)
        return node
    if time not in (NEVER, ALWAYS):
        raise Unsupported(f"a {class_of(value).__name__} that outlives the loop or branch that made it")
    return Fixed(value)


def join(a: JoinType, b: JoinType) -> JoinType:
    if a == b or b == NOTHING:
        return a
    if a == NOTHING:
        return b
    options: dict[Hashable, JoinType] = {}
    for joined in (general(a), general(b)):
        for option in joined.options if isinstance(joined, UnionJoin) else [joined]:
            known = options.get(option.key())
            options[option.key()] = option if known is None else known.merge(option)
    return _union(options.values())


def _union(options: Iterable[JoinType]) -> JoinType:
    first, *others = options
    return UnionJoin((first, *others)) if others else first


def widened(joined: JoinType) -> JoinType:
    """Widen the type of a loop variable so that it converges: constant strings that keep growing become text."""
    if isinstance(joined, NodeJoin):
        return replace(joined, children=tuple(map(widened, joined.children)))
    if not isinstance(joined, UnionJoin):
        return joined
    constants = {x.value: x for x in joined.options if isinstance(x, Fixed) and type(x.value) is str}
    others = [widened(x) for x in joined.options if x not in constants.values()]
    pairs = itertools.permutations(filter(None, constants), 2) if len(constants) > _FEW_STRINGS else ()
    if any(isinstance(x, TextJoin) and x.cls is str for x in others):
        return _union(others)
    if any(a.startswith(b) or a.endswith(b) for a, b in pairs):
        return functools.reduce(join, [TextJoin(str), *others])
    return _union(map(widened, joined.options))
