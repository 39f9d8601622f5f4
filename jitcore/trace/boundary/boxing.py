"""Hands traced values to Python: as results, as arguments of library calls, and as the caller's attributes."""

from __future__ import annotations

import inspect
import operator
import types
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import I64, DType, Type
from jitcore.ir.values import FALSE, TRUE, ZERO, Const, Interval, Value, Var, dense
from jitcore.runtime.calling import abi, bulk, container_helpers, guards, outside_objects, sites
from jitcore.runtime.calling.sites import Apply, Constant, Payload, Template
from jitcore.trace.boundary import exits, python_calls
from jitcore.trace.control import flow
from jitcore.trace.control.join_types import NOTHING, TextJoin, code_points
from jitcore.trace.core.callables import Bound, OuterFunction
from jitcore.trace.core.context import current
from jitcore.trace.core.models import Export, Model
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import (
    Columns,
    Container,
    DictValue,
    Entries,
    Instance,
    Items,
    ListValue,
    Range,
    Slot,
    StoredList,
)
from jitcore.trace.core.values import (
    PYTHON_NUMBERS,
    UNBOUND,
    Array,
    Character,
    Deferred,
    Marker,
    Opaque,
    Operand,
    Reference,
    Scalar,
    Text,
    Traced,
    Union,
    class_of,
    is_static,
    number,
    value_of,
)
from jitcore.trace.core.wrappers import Wrapper
from jitcore.trace.lists import growable


def scalar_leaf(cls: type) -> abi.Leaf:
    return abi.PythonScalar(cls) if cls in PYTHON_NUMBERS else abi.NumpyScalar(np.dtype(cls))


class Boxer:
    """Collects the IR values that a site needs, while it builds the template that uses them.

    A site with a `destination` keeps what it gets: it is given the caller's objects themselves, and the function's own
    under their identity. One without only reads them, and gets their present contents. A site whose destination is a
    slot runs on exit.
    """

    def __init__(self, destination: Hashable = None) -> None:
        self.destination = destination
        self.keeps = destination is not None
        self.deferred = isinstance(destination, Slot)
        self.leaves: list[abi.Leaf] = []
        self.payload: list[Value] = []
        self.shown: list[object] = []  # the objects and classes whose methods the site may run
        self._made: dict[int, tuple[Traced, Template]] = {}

    def _leaf(self, leaf: abi.Leaf, value: Value) -> Template:
        self.leaves.append(leaf)
        self.payload.append(value)
        return Payload(len(self.leaves) - 1)

    def apply(self, function: Callable[..., object], *args: Traced, keywords: Mapping[str, Traced] = {}) -> Apply:
        return Apply(function, [self.box(arg) for arg in args], {k: self.box(v) for k, v in keywords.items()})

    def box(self, value: Traced) -> Template:
        if is_static(value) or value is UNBOUND:
            return Constant(sites.Absent if value is UNBOUND else value)
        if id(value) not in self._made:
            self._made[id(value)] = value, self._identified(value)
        return self._made[id(value)][1]

    def _identified(self, value: Traced) -> Template:
        identities, identity = current().inputs.identities, None
        if self.keeps and isinstance(value, Wrapper) and (own := value.own_array) is not None:
            return Apply(outside_objects.same_holder, [self.box(_known_objects()), self.box(own), self._box(value)])
        repeats = not self.deferred and self.destination is not ops.RETURN
        array = value.view if isinstance(value, Wrapper) else value
        if self.keeps and isinstance(array, Array):
            identity = identities.of_array(array, self.destination, repeats=repeats)
        elif self.keeps and isinstance(value, Container) and value.path is None:
            identity = identities.of_container(value, self.destination, repeats=repeats)
        if identity is None:
            return self._box(value)
        find = outside_objects.same_view if isinstance(array, Array) else outside_objects.same_object
        return Apply(find, [self.box(_known_objects()), self.box(number(identity, int)), self._box(value)])

    def _box(self, value: Traced) -> Template:
        inputs = current().inputs
        match value:
            case Scalar():
                return self._leaf(scalar_leaf(value.cls), value.value)
            case Array():
                return self._array(value)
            case Wrapper():
                return value.box(self)
            case Opaque():
                self.shown += [] if self.keeps or value.example is None else [value.example]
                return self._leaf(abi.Object(), value.value)
            case Deferred():
                return self.apply(value.function, *value.args)
            case Union():
                if is_flat(value):
                    return self.apply(sites.choose, Scalar(value.tag, int), *value.options)
                return self.box(flow.split(value, python_calls.to_object))
            case Character():
                return self.apply(chr, value.code)
            case Reference():
                return self._element(value)
            case Text():
                return Apply(container_helpers.text_of, [self._array(value.codes)])
            case slice():
                return self.apply(slice, value.start, value.stop, value.step)
            case tuple() if type(value) is tuple:
                return self.apply(sites.make_tuple, *value)
            case tuple():
                return self.apply(sites.make_named_tuple, type(value), *value)
            case list():
                return self.apply(sites.make_list, *value)
            case OuterFunction() | Bound() if value in inputs.wrappers:
                return self.box(inputs.handle(*inputs.wrappers[value]))
            case OuterFunction():
                return self.box(inputs.handle(value.function, value.path))
            case Container() if value.path is not None and (self.keeps or not inputs.is_tracked(value)):
                if not self.keeps:
                    exits.flush()
                return self.box(inputs.handle(inputs.original(value), value.path))
            case StoredList() if self.deferred:
                raise Unsupported("storing a nested list that grows outside the function", "return it instead")
            case ListValue():
                return self._box(inputs.contents(value))  # lists may share their contents, and are still distinct
            case Items():
                self._keep_nans(value.values)
                return self.apply(sites.make_list, *value.values)
            case Columns():
                return self._columns(value)
            case Entries():
                return Apply(sites.make_dict, [Constant(tuple(value.values)), *map(self.box, value.values.values())])
            case DictValue():
                return self._box(inputs.contents(value))
            case Instance() if not issubclass(value.cls, Model):
                return self._instance(value.cls, inputs.contents(value))
            case Instance() if issubclass(value.cls, Model) and value.cls.export is not None:
                return self._export(value.cls.export, inputs.contents(value).values)
            case Range():
                return self.apply(range, value.start, value.stop, value.step)
        raise Unsupported(f"passing a {class_of(value).__name__} out of compiled code")

    def _keep_nans(self, items: Traced) -> None:
        if self.keeps and _holds_floats(items):
            keep_nans_apart()

    def _export(self, export: Export, attributes: Mapping[Hashable, Traced]) -> Template:
        if current().budget and attributes.get("_has_known_order", True) is not True:
            raise Unsupported("the order of a set that has lost items or was made from another", "use sorted() of it")
        return self.apply(export.function, *(attributes[name] for name in export.attributes))

    def _element(self, x: Reference) -> Template:
        """The caller's own object, which code that looks at it must find up to date."""
        trace = current()
        if not self.keeps and isinstance(x, Container):
            self.shown += x.objects.obj[:1]
            trace.inputs.copies.is_shown_in_loop |= trace.loop_depth > 0
            exits.flush()
        return self.apply(bulk.item_at, trace.inputs.handle(*x.objects), number(x.index, int))

    def _instance(self, cls: type, attributes: Entries) -> Template:
        self.shown += [] if self.keeps else [cls]
        members = (vars(base).get(str(name)) for base in cls.__mro__ for name in attributes.values)
        is_plain = all(isinstance(x, types.MemberDescriptorType) or not inspect.isdatadescriptor(x) for x in members)
        make = sites.make_instance if is_plain else outside_objects.instance_with_dict
        return Apply(make, [Constant(cls), self._box(attributes)])

    def box_as(self, x: Operand, dtype: DType) -> Template:
        """An array or a NumPy scalar with the same bits and another dtype of that size."""
        return self._array(x, dtype) if isinstance(x, Array) else self._leaf(abi.NumpyScalar(dtype), value_of(x))

    def _array(self, x: Array, dtype: DType | None = None) -> Template:
        def boxed(whole: bool) -> Template:
            return self._leaf(abi.Array(x.dtype if dtype is None else dtype, x.ndim, whole, x.readonly), x.value)

        if isinstance(x.whole, Const):
            return boxed(x.whole == TRUE)
        return Apply(sites.choose, [self.box(Scalar(x.whole, bool)), boxed(False), boxed(True)])

    def _columns(self, items: Columns) -> Template:
        b = current().b
        if items.element == NOTHING:
            return self.apply(sites.make_list)
        if isinstance(items.element, TextJoin) and not self.deferred:
            return self._texts(items, items.element.cls)
        columns_of: dict[Value, Value] = {}
        arrays = iter(items.arrays)

        def make(type: Type, declared: Interval | None) -> Value:
            variable = Var(type)
            columns_of[variable] = next(arrays)
            return variable

        model = items.element.rebuild(make)
        self._keep_nans(model)
        if not columns_of or not is_flat(model):
            if self.deferred:
                raise Unsupported("storing a growing list of arrays outside the function", "return it instead")
            result = python_calls.call_object(list, list)

            def append(i: Value) -> None:
                item = Boxer(self.destination)
                template = item.apply(list.append, result, growable.read(items, i))
                python_calls.Result().emit(item, template, "append")
                self.shown += item.shown

            b.serial(0, items.count, append)
            return self.box(result)
        row = Boxer(self.destination)
        template = row.box(model)
        self.shown += row.shown

        def column(x: Value, leaf: abi.Leaf) -> Template:
            if x in columns_of:
                values = Array(b.view(columns_of[x], [items.count], [0], lambda i: [items.start + i]), whole=FALSE)
                return self._array(values, leaf.dtype if isinstance(leaf, abi.NumpyScalar) else None)
            return self.apply(operator.mul, [Opaque(x, object)], number(items.count, int))

        python = tuple(isinstance(leaf, abi.PythonScalar) for leaf in row.leaves)
        return Apply(sites.make_rows, [Constant(template), Constant(python), *map(column, row.payload, row.leaves)])

    def _texts(self, items: Columns, cls: type) -> Template:
        """A list of strings, which Python cuts from one long string: ten times as fast as boxing each."""
        b = current().b
        ends = b.alloc(dense(I64, [items.count]))

        def measure(i: Value, start: Value) -> list[Value]:
            b.store(end := start + code_points(growable.read(items, i)).extents[0], ends, [i])
            return [end]

        def copy(i: Value) -> None:
            codes = code_points(growable.read(items, i))
            start = b.load(ends, [i]) - codes.extents[0]
            b.serial(0, codes.extents[0], lambda k: b.store(b.load(codes.value, [k]), joined, [start + k]))

        joined = b.alloc(dense(Text.code_type(cls), b.serial(0, items.count, measure, [ZERO])))
        b.serial(0, items.count, copy)
        return self.apply(container_helpers.cut_text, Text(cls, Array(joined)), Array(ends))

    def site(self, template: Template, result_guards: Sequence[guards.Guard] = ()) -> int:
        return current().add_site(self.leaves, template, result_guards)


def keep_nans_apart() -> None:
    """Start again if `np.nan` has been merged with other floats. In a list, `in` and `==` go by its identity."""
    trace = current()
    if trace.has_merged_nan and trace.hints.keeps_nans is None:
        trace.hints.keeps_nans = True
        raise Retrace


def _holds_floats(x: Traced) -> bool:
    parts = x.options if isinstance(x, Union) else x
    return any(map(_holds_floats, parts)) if isinstance(parts, tuple) else isinstance(x, Scalar) and x.cls is float


def _known_objects() -> Opaque:
    """The call's table of the objects that have an identity."""
    return current().at_entry(_known_objects, lambda: python_calls.call_object(dict, dict))


def is_flat(x: Traced) -> bool:
    """Whether a value holds only numbers. Boxing it then takes no ops, and is safe even for placeholders."""
    if isinstance(x, DictValue | Instance) and x.path is None:
        return is_flat(tuple(current().inputs.contents(x).values.values()))
    parts = x.options if isinstance(x, Union) else x.parts if isinstance(x, Wrapper) else x
    return (
        all(map(is_flat, parts))
        if isinstance(parts, tuple)
        else isinstance(x, Scalar | Character | Marker | Reference) or is_static(x)
    )
