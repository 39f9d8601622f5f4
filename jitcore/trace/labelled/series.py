"""pandas' Series: how one comes in, goes out and is made, and how its elements are read and written."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import ScalarType
from jitcore.ir.values import FALSE, Value
from jitcore.runtime.calling import guards, labelled
from jitcore.runtime.calling.guards import Attribute, Item
from jitcore.runtime.calling.sites import Template
from jitcore.trace import numbers
from jitcore.trace.boundary.boxing import Boxer
from jitcore.trace.control import flow
from jitcore.trace.control.iteration import Indexed
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Bound, Intrinsic, LocalFunction, OuterFunction
from jitcore.trace.core.context import Operands, builder, current
from jitcore.trace.core.errors import check
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import run_handler
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Slot, now
from jitcore.trace.core.values import (
    NUMBER_TYPES,
    UNBOUND,
    Array,
    Keywords,
    Number,
    Opaque,
    Traced,
    Union,
    class_of,
    is_integer,
    is_number,
    is_static,
    number,
    options_of,
    value_of,
)
from jitcore.trace.core.wrappers import DECLINED, Wrapper, unwraps
from jitcore.trace.dtypes.dates import Dates
from jitcore.trace.labelled import base, indexes
from jitcore.trace.labelled.base import Labelled, Values
from jitcore.trace.labelled.indexes import Index, copies_on_write, pandas
from jitcore.trace.numpy.core import arrays

# Filled by `series_operators` and `series_methods`. A handler takes the Series first.
OPERATORS: dict[str, Callable[..., Traced]] = {}
METHODS: dict[str, Callable[..., Traced]] = {}
NUMPY_CALLS: list[Callable[[Any, Sequence[Traced], Keywords], Traced]] = []

_INFERRED_TOGETHER: list[set[type]] = [{bool, np.bool_}, {int, float, np.int64, np.float64}]
_PYTHON_CLASSES = {"b": bool, "i": int, "u": int, "f": float}


class Series(Labelled):
    """A Series, named only if all of `names` agree. `is_bare` says that it has no `attrs` or flags.

    With a `column`, the origin is the frame that has it.
    """

    def __init__(
        self,
        values: Values,
        index: Index,
        names: tuple[Traced, ...],
        origin: Opaque | None = None,
        column: str | int | None = None,
        is_bare: bool = True,
    ) -> None:
        self.values, self.index, self.origin, self.column, self.is_bare = values, index, origin, column, is_bare
        self._names = Slot(names, now())
        self.is_sole_wrapper = False  # of a new Series. Only then can it be renamed, since a copy would not follow.

    @property
    def names(self) -> tuple[Traced, ...]:
        names = self._names.value
        if not isinstance(names, tuple) or any(isinstance(name, Union) for name in names):
            raise Unsupported("a Series that is named on some paths only")
        return names

    @property
    def cls(self) -> type:
        cls: type = pandas().Series
        return cls

    @property
    def label(self) -> tuple[Any, ...]:
        return self.column, self.is_bare

    @property
    def parts(self) -> tuple[Traced, ...]:
        self.is_sole_wrapper = False
        return self.values, self.index, self.origin, *self.names

    @classmethod
    def from_parts(cls, label: tuple[Any, ...], parts: Sequence[Any]) -> Self:
        return cls(parts[0], parts[1], tuple(parts[3:]), parts[2], *label)

    @property
    def numbers(self) -> Array:
        """The values, for an operation that is not modelled on dates."""
        if not isinstance(self.values, Array):
            raise Unsupported(f"this operation on a Series of {self.dtype}")
        return self.values

    def box(self, boxer: Boxer) -> Template:
        if self.origin is None:
            self.is_sole_wrapper = False
            return boxer.apply(labelled.make_series, self.values, self.index, *self.names)
        return (
            boxer.box(self.origin) if self.column is None else boxer.apply(operator.getitem, self.origin, self.column)
        )

    def attribute(self, name: str) -> Traced:
        match name:
            case "index":
                return self.index
            case "empty":
                return number(builder().apply("equal", self.extents[0], 0), bool)
            case "iloc" | "iat" | "loc" | "at":
                return Indexer(self, name)
            case "name" if len(self.names) == 1:
                found = base.example_of(own) if isinstance(own := self.names[0], Opaque) else None
                if found or not isinstance(own, Opaque):
                    return current().inputs.lift(*found) if found else own
        # Any other index may have the name as a label.
        if self.index.cls.__name__ in ("RangeIndex", "DatetimeIndex") and not lookup.member(self.cls, name):
            found = base.example_of(self.origin) if self.column is None else None
            if found:
                current().inputs.guard(guards.Absent(Attribute(found[1], "__dict__"), name))
            if not name.startswith("_") and (name not in vars(found[0]) if found else self.origin is None):
                return UNBOUND
        return super().attribute(name)

    def set_attribute(self, name: str, value: Traced) -> None:
        if name != "name" or not self.is_sole_wrapper or not is_plain_name(value):
            return super().set_attribute(name, value)
        current().journal.set(self._names, (value,))

    def method(self, name: str) -> Callable[..., Traced] | None:
        handler = METHODS.get(name)
        return handler and (lambda *args, **keywords: run_handler(handler, [self, *args], keywords))

    def call_numpy(self, function: Any, args: Sequence[Traced], keywords: Keywords) -> Traced:
        results = (call(function, args, keywords) for call in NUMPY_CALLS)
        if (result := next((x for x in results if x is not DECLINED), DECLINED)) is DECLINED:
            raise refuse(f"{getattr(function, '__name__', 'a call')} of", self)
        return result

    def unary(self, name: str) -> Traced:
        return OPERATORS["unary"](name, self)

    def binary(self, name: str, x: Traced, y: Traced) -> Traced:
        return OPERATORS["binary"](name, x, y)

    def in_place(self, name: str, y: Traced) -> Traced:
        """Under copy-on-write, pandas gives the Series new memory. Only a view of the old one could tell."""
        result = self.binary(name, self, y)
        if not isinstance(result, Series) or result.dtype != self.dtype or (self.origin and copies_on_write()):
            return super().in_place(name, y)
        note_use("updated")
        arrays.assign(self.writeable(), result.numbers)
        return self

    def exposed(self) -> Values:
        if not copies_on_write():
            return self.values
        if self.origin is None:
            note_use("viewed")
        own = self.values if isinstance(self.values, Array) else arrays.as_ndarray(self.values.ticks)
        view = Array(own.value, whole=FALSE, readonly=True)
        return Dates(view, self.dtype) if isinstance(self.values, Dates) else view

    # Elements

    def items(self) -> Indexed:
        values, cls = self.numbers, _PYTHON_CLASSES[self.numbers.dtype.kind]
        return Indexed(self.extents[0], lambda i: as_class(number(arrays.load(values, [i])), cls))

    def get_item(self, key: Traced) -> Traced:
        return Indexer(self, "loc").get_item(key)

    def set_item(self, key: Traced, value: Traced) -> None:
        Indexer(self, "loc").set_item(key, value)

    def writeable(self) -> Array:
        """The values, if pandas would write to them where they are, and to nothing else."""
        found = base.example_of(self.origin) if self.column is None else None
        is_own = self.origin is None or (found is not None and base.passes(labelled.is_sole_owner, *found))
        if not is_own or self.numbers.readonly:
            raise Unsupported("assigning to a Series that shares its values", "assign to a copy")
        return self.numbers


def is_plain_name(x: Traced) -> bool:
    return x is None or type(x) in (str, int)


def made(values: Values, index: Index, *names: Traced) -> Series:
    series = Series(values, index, names)
    series.is_sole_wrapper = True
    return series


def note_use(kind: str) -> None:
    uses: set[str] = current().at_entry(note_use, set)
    uses.add(kind)
    if len(uses) > 1:
        raise Unsupported("an operator in place on a Series, in a function that also takes the values of one")


@dataclass(eq=False)
class Indexer(Wrapper):
    """`.iloc` or `.iat`, which go by position, or `.loc` or `.at`, which on a default index nearly do."""

    series: Series
    name: str

    @property
    def cls(self) -> type:
        return type(getattr(pandas().Series([0]), self.name))

    @property
    def label(self) -> str:
        return self.name

    @property
    def parts(self) -> tuple[Traced, ...]:
        return (self.series,)

    @classmethod
    def from_parts(cls, label: str, parts: Sequence[Any]) -> Self:
        return cls(parts[0], label)

    def _position(self, key: Traced) -> Value:
        current().note_operands(Operands.LABELLED)
        if isinstance(key, indexes.Label) and not self.name.startswith("i"):
            return self.series.index.position_of(key)
        if not is_integer(key) or class_of(key) is bool:
            raise refuse("indexing a Series with", key)
        if not self.name.startswith("i") and not self.series.index.is_default:
            raise Unsupported("a look-up by label in an index other than the default one", "use .iloc")
        return arrays.as_index(key)

    def get_item(self, key: Traced) -> Traced:
        values, position = self.series.numbers, self._position(key)
        if not self.name.startswith("i") and is_integer(key):
            boxer = Boxer()
            error = boxer.apply(KeyError, key)
            check(builder().pure(ops.WITHIN, position, values.extents[0]), KeyError, boxer.leaves, error, boxer.payload)
        element = values[number(position, int)]
        assert is_number(element)
        return as_class(element, _PYTHON_CLASSES[values.dtype.kind]) if has_python_scalars() else element

    def set_item(self, key: Traced, value: Traced) -> None:
        is_mask = isinstance(key, Series | Array) and key.dtype.kind == "b" and len(key.extents) == 1
        if is_mask and self.name == "loc" and is_number(value):
            values = self.series.writeable()
            fill = number(held_exactly(value, values.type.element))
            return arrays.assign(values, abstract.call(np.where, [aligned(self.series, key), fill, values], {}))
        self.store(self.series.writeable(), key, value)

    def store(self, values: Array, key: Traced, value: Traced) -> None:
        position, element = self._position(key), held_exactly(value, values.type.element)
        if not self.name.startswith("i") and is_integer(key):
            base.expect(builder().pure(ops.WITHIN, position, values.extents[0]), "an assignment that adds a row")
        values[number(position, int)] = number(element)


def has_python_scalars() -> bool:
    return bool(indexes.option("future", "python_scalars"))


def as_class(x: Number, cls: type) -> Number:
    value = value_of(x)
    return number(numbers.to_int(value) if cls is int else builder().cast(value, NUMBER_TYPES[cls]), cls)


def held_exactly(x: Traced, type: ScalarType) -> Value:
    """A number as an element of a Series. For one that it cannot hold, pandas changes the dtype, or raises."""
    what = f"a value that a Series of {type.dtype} cannot hold"
    if not is_number(x) or value_of(x).scalar.kind == "c" or (value_of(x).scalar.kind == "b") != (type.kind == "b"):
        raise Unsupported(what)
    b, value = builder(), value_of(x)
    element = b.cast(value, type)
    if value.scalar is type or (value.scalar.kind == "f" and np.can_cast(value.scalar.dtype, type.dtype)):
        return element
    is_small = b.apply("less", b.apply("absolute", b.cast(value, NUMBER_TYPES[float])), 2.0**53)
    is_same = b.apply("equal", *(b.cast(y, NUMBER_TYPES[float]) for y in (element, value)))
    is_missing = b.apply("not_equal", value, value) if type.kind == "f" else FALSE
    base.expect(b.apply("logical_or", b.all([is_small, is_same]), is_missing), what)
    return element


# Results


def aligned(like: Series, x: Traced) -> Traced:
    """An operand's values, row for row with those of `like`. Anything but a Series or a vector is given back."""
    if isinstance(x, Series):
        like.index.expect_same(x.index)
    values = x.values if isinstance(x, Series) else x
    if not isinstance(values, Array | Dates) or not values.extents:
        return arrays.operand(values) if isinstance(values, Array) else values
    if len(values.extents) > 1:
        raise Unsupported("a Series with an array of several axes")
    base.expect(
        builder().apply("equal", values.extents[0], like.extents[0]), "a Series with an array of another length"
    )
    own = values if isinstance(values, Array) else arrays.as_ndarray(values.ticks)
    own = own if own.extents == like.extents else arrays.view(own, like.extents, lambda i: [i])
    return Dates(own, values.dtype) if isinstance(values, Dates) else own


def trial(function: Callable[..., Any], args: Sequence[Traced], keywords: Keywords) -> tuple[Any, Any]:
    """What pandas gives for samples, and their index."""
    index = pandas().Index(range(base.SAMPLE_EXTENT))

    def make(x: Labelled) -> object:
        if not isinstance(x, Series):
            raise refuse("a Series together with", x)
        return pandas().Series(base.sample_of(x.values, make), index)

    return base.trial(function, args, keywords, make), index


def derived(
    values: Traced, named: Sequence[Series], function: Callable[..., Any], args: Sequence[Traced], keywords: Keywords
) -> Series:
    """The Series that the call gives, with these values, the index of the first of `named`, and their common name."""
    result, index = trial(function, args, keywords)
    if not all(x.is_bare for x in (*args, *keywords.values()) if isinstance(x, Series)):
        raise Unsupported("an operation on a Series that has `attrs` or flags")
    if not isinstance(values, Array | Dates) or not labelled.is_modelled(values) or values.dtype != result.dtype:
        raise Unsupported(f"an operation that gives a Series of {result.dtype}")
    own = named[0].index
    names = {id(name.value if isinstance(name, Opaque) else name): name for x in named for name in x.names}
    labels = dataclasses.replace(own, is_view=True) if result.index is not index and not own.is_view else own
    return made(values, labels, *names.values())


def results_of(function: Traced, items: Traced, extra: Traced, to_series: Callable[[Array], Series]) -> Traced:
    """What `apply` makes of `function(item, *extra)` for each item, of which there must be some."""
    is_from_math = is_static(function) and getattr(function, "__module__", None) == "math"
    if not (is_from_math or isinstance(function, OuterFunction | LocalFunction | Bound)) or type(extra) is not tuple:
        raise refuse("applying", function)
    classes: set[type] = set()

    def apply(item: Traced) -> Traced:
        result = abstract.call(function, [item, *extra], {})
        classes.update(map(class_of, options_of(result)))
        if not any(classes <= alike for alike in _INFERRED_TOGETHER):
            raise Unsupported("`apply` with results other than bools alone, or ints and floats")
        return result

    results = abstract.to_list(abstract.call(map, [Intrinsic("apply", apply), items], {}))
    return flow.split(abstract.call(np.array, [results], {}), lambda values: to_series(arrays.as_ndarray(values)))


# From outside


def read_values(values: Any, path: guards.Path) -> Values | None:
    """The array of a block, which for dates is one of pandas' own."""
    inputs = current().inputs
    if type(values) is not np.ndarray:
        inputs.guard(guards.TypeIs(path, type(values)))
        inputs.guard(guards.TypeIs(Attribute(path, "dtype"), type(values.dtype)))
        values, path = values._ndarray, Attribute(path, "_ndarray")
    lifted = inputs.lift(values, path)
    return lifted if isinstance(lifted, Array | Dates) else None


def is_bare(x: Any, path: guards.Path) -> bool:
    flag = Attribute(Attribute(path, "_flags"), "_allows_duplicate_labels")
    return base.passes(labelled.is_bare, x, path, [guards.Length(Attribute(path, "_attrs"), 0), guards.Is(flag, True)])


@unwraps
def _unwrap(value: Any, path: guards.Path) -> Series | None:
    if not indexes.is_class(type(value), "Series"):
        return None
    kind, manager = guards.TypeIs(path, type(value)), Attribute(path, "_mgr")
    current().inputs.guard(kind)
    if not base.passes(labelled.has_modelled_values, value, path, [kind]):  # reading the values checks the rest
        return None
    if (values := read_values(value._values, Attribute(Item(Attribute(manager, "blocks"), 0), "values"))) is None:
        return None
    index = indexes.read_index(value.index, Item(Attribute(manager, "axes"), 0), number(values.extents[0], int))
    name = Opaque(base.handle(value.name, Attribute(path, "_name")).value, object)
    return Series(values, index, (name,), base.handle(value, path), None, is_bare(value, path))
