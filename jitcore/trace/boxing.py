"""Hands traced values to Python: as results, as arguments of library calls, and as the caller's attributes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import I64, OBJECT, ArrayType, Type
from jitcore.ir.values import EXTENT, FALSE, ONE, TRUE, Const, Interval, Value, Var, dense
from jitcore.runtime import abi, adapters, guards, sites
from jitcore.runtime.sites import Apply, Constant, Payload, Template
from jitcore.trace import columns, flow
from jitcore.trace.callables import OuterFunction
from jitcore.trace.context import check, current
from jitcore.trace.forms import NOTHING
from jitcore.trace.models import Model
from jitcore.trace.signals import Unreachable, Unsupported
from jitcore.trace.state import Columns, Container, DictValue, Entries, Instance, Items, ListValue, Slot, StoredList
from jitcore.trace.values import (
    NUMBER_TYPES,
    PYTHON_NUMBERS,
    UNBOUND,
    Array,
    Character,
    Deferred,
    Marker,
    Opaque,
    Scalar,
    Traced,
    Union,
    class_of,
    element_type,
    is_number,
    is_static,
    options_of,
)


def scalar_leaf(cls: type) -> abi.Leaf:
    return abi.PythonScalar(cls) if cls in PYTHON_NUMBERS else abi.NumpyScalar(np.dtype(cls))


class Boxer:
    """Collects the IR values that a site needs, while it builds the template that uses them.

    The caller's own objects are brought up to date only on exit. A site that `keeps` them gets the objects
    themselves, and one that reads them gets their present contents. A `deferred` site runs on exit.
    """

    def __init__(self, *, keeps: bool = False, deferred: bool = False) -> None:
        self.keeps, self.deferred = keeps or deferred, deferred
        self.leaves: list[abi.Leaf] = []
        self.payload: list[Value] = []
        self._made: dict[int, tuple[Traced, Template]] = {}

    def _leaf(self, leaf: abi.Leaf, value: Value) -> Template:
        self.leaves.append(leaf)
        self.payload.append(value)
        return Payload(len(self.leaves) - 1)

    def apply(self, function: Callable[..., Any], *args: Traced, keywords: Mapping[str, Traced] = {}) -> Apply:
        return Apply(function, [self.box(arg) for arg in args], {k: self.box(v) for k, v in keywords.items()})

    def box(self, value: Traced) -> Template:
        if is_static(value) or value is UNBOUND:
            return Constant(sites.Absent if value is UNBOUND else value)
        if id(value) not in self._made:
            self._made[id(value)] = value, self._box(value)
        return self._made[id(value)][1]

    def _box(self, value: Traced) -> Template:
        inputs = current().inputs
        match value:
            case Scalar():
                return self._leaf(scalar_leaf(value.cls), value.value)
            case Array():
                return self._array(value)
            case Opaque():
                return self._leaf(abi.Object(), value.value)
            case Deferred():
                return self.apply(value.function, *value.args)
            case Union():
                if _is_flat(value):
                    return self.apply(sites.choose, Scalar(value.tag, int), *value.options)
                return self.box(flow.split(value, to_object))
            case Character():
                return self.apply(chr, value.code)
            case slice():
                return self.apply(slice, value.start, value.stop, value.step)
            case tuple() if type(value) is tuple:
                return self.apply(sites.make_tuple, *value)
            case tuple():
                return self.apply(sites.make_named_tuple, type(value), *value)
            case list():
                return self.apply(sites.make_list, *value)
            case OuterFunction():
                return self.box(inputs.handle(value.function, value.path))
            case Container() if value.path is not None and (self.keeps or not inputs.is_mirrored(value)):
                inputs.exposes_objects |= not self.keeps and isinstance(value, Instance)
                return self.box(inputs.handle(inputs.original(value), value.path))
            case StoredList() if self.deferred:
                raise Unsupported("storing a nested list that grows outside the function", "return it instead")
            case ListValue():
                return self._box(inputs.contents(value))  # lists may share their contents, and are still distinct
            case Items():
                return self.apply(sites.make_list, *value.values)
            case Columns():
                return self._columns(value)
            case Entries():
                return self.apply(sites.make_dict, tuple(value.values), *value.values.values())
            case Instance() if issubclass(value.cls, Model):
                if value.cls.export is not None:
                    export, names = value.cls.export
                    return self.apply(export, *(value.slot.value.values[name] for name in names))
            case DictValue() | Instance():
                contents = self._box(inputs.contents(value))
                return contents if value.cls is dict else Apply(sites.make_instance, [Constant(value.cls), contents])
        if class_of(value) is range:
            return self.apply(range, value.start, value.stop, value.step)
        raise Unsupported(f"passing a {class_of(value).__name__} out of compiled code")

    def _array(self, x: Array) -> Template:
        def boxed(whole: bool) -> Template:
            return self._leaf(abi.Array(x.dtype, x.ndim, whole, x.readonly), x.value)

        if isinstance(x.whole, Const):
            return boxed(x.whole == TRUE)
        return Apply(sites.choose, [self.box(Scalar(x.whole, bool)), boxed(False), boxed(True)])

    def _columns(self, items: Columns) -> Template:
        b = current().b
        if items.element == NOTHING:
            return self.apply(sites.make_list)
        columns_of: dict[Value, Value] = {}
        arrays = iter(items.arrays)

        def make(type: Type, declared: Interval | None) -> Value:
            variable = Var(type)
            columns_of[variable] = next(arrays)
            return variable

        model = items.element.rebuild(make)
        if not columns_of or not _is_flat(model):
            if self.deferred:
                raise Unsupported("storing a growing list of arrays outside the function", "return it instead")
            result = call_object(list, list)
            b.serial(0, items.count, lambda i: call(list.append, result, columns.read(items, i)))
            return self.box(result)
        row = Boxer()
        template = row.box(model)
        python = tuple(isinstance(leaf, abi.PythonScalar) for leaf in row.leaves)
        filled = [Array(b.view(columns_of[x], [items.count], [0], lambda i: [i]), whole=FALSE) for x in row.payload]
        return self.apply(sites.make_rows, template, python, *filled)

    def site(self, template: Template, result_guards: Sequence[guards.Guard] = ()) -> int:
        return current().add_site(self.leaves, template, result_guards)


def _is_flat(x: Traced) -> bool:
    """Whether it holds only numbers, so that boxing it takes no ops and is harmless even if it holds zeros."""
    if isinstance(x, DictValue | Instance) and x.path is None:
        return _is_flat(tuple(x.slot.value.values.values()))
    parts = x.options if isinstance(x, Union) else x
    return (
        all(map(_is_flat, parts))
        if isinstance(parts, tuple)
        else isinstance(x, Scalar | Character | Marker) or is_static(x)
    )


def leave(value: Traced) -> NoReturn:
    """Return from the compiled function."""

    def emit(result: Traced) -> NoReturn:
        boxer = Boxer(keeps=True)
        site = boxer.site(boxer.box(result))
        current().b.emit(ops.RETURN, boxer.payload, site=site)
        raise Unreachable

    flow.split(value, emit) if isinstance(value, Union) and not all(map(is_number, value.options)) else emit(value)
    raise Unreachable


def throw(error: Traced) -> NoReturn:
    """`raise error`. One that holds only numbers is a check, which needs no GIL until the call ends."""
    boxer = Boxer()
    template = boxer.box(error)
    numbers = all(isinstance(leaf, abi.PythonScalar | abi.NumpyScalar) for leaf in boxer.leaves)
    if numbers and sum(leaf.words for leaf in boxer.leaves) <= abi.FAILURE_WORDS:
        check(FALSE, class_of(error), boxer.leaves, template, boxer.payload)
    else:
        call(sites.throw, error)
    raise Unreachable


def write_back_on_exit(assigned: Slot, function: Callable[..., Any], *target: Traced) -> None:
    """On every exit, `function(*target, value)` runs with the last value assigned to the slot."""
    inputs = current().inputs
    slot = len(inputs.assigned)

    def publish(value: Traced) -> None:
        if value is not UNBOUND:
            boxer = Boxer(deferred=True)
            site = boxer.site(boxer.apply(function, *target, value))
            current().b.emit(ops.PUBLISH, boxer.payload, site=site, slot=slot)

    def write_back(value: Traced) -> None:
        publish(value) if all(map(is_number, options_of(value))) else flow.split(value, publish)

    inputs.assigned.append(assigned)
    assigned.write_back = write_back


def note_change(container: Container) -> None:
    """The container has new contents. What was published with the old ones must be published again."""
    trace = current()
    trace.note_change(container)
    for slot in trace.inputs.assigned if container.path is None else ():
        if slot.write_back and any(inner is container for inner in own_containers(slot.value)):
            slot.write_back(slot.value)


def own_containers(x: Traced) -> Iterator[Container]:
    """The containers in a value that the traced code made."""
    if isinstance(x, Container):
        if x.path is None:
            yield x
            yield from () if isinstance(x, StoredList) else own_containers(x.slot.value)
        return
    parts = x.values if isinstance(x, Items) else x.values.values() if isinstance(x, Entries) else x
    for part in x.options if isinstance(x, Union) else parts if isinstance(x, Items | Entries | tuple) else ():
        yield from own_containers(part)


# Library calls


class Result:
    """The expected result of a library call: makes the op's results, and the guards that check and unbox them."""

    def __init__(self) -> None:
        self.op = current().b.create(ops.CALL)
        self.guards: list[guards.Guard] = []
        self._words: list[int] = []
        self._next_word = 0

    def _read(self, path: guards.Path, leaf: abi.Leaf) -> int:
        word, self._next_word = self._next_word, self._next_word + leaf.words
        self.guards.append(guards.Read(path, leaf, word))
        return word

    def _result(self, type: Type, word: int, declared: Interval | None = None) -> Value:
        self.op.results.append(Var(type, self.op, declared))
        self._words.append(word)
        return self.op.results[-1]

    def number(self, path: guards.Path, cls: type) -> Scalar:
        return Scalar(self._result(NUMBER_TYPES[cls], self._read(path, scalar_leaf(cls))), cls)

    def object(self, path: guards.Path, cls: type) -> Opaque:
        return Opaque(self._result(OBJECT, self._read(path, abi.Object())), cls)

    def array(
        self,
        path: guards.Path,
        dtype: np.dtype[Any],
        shape: Sequence[Value | None],
        order: Sequence[int],
        packed: bool,
        *,
        readonly: bool = False,
    ) -> Array:
        """The caller vouches for the extents that it gives. A `packed` array must be contiguous in `order`."""
        rank, element = len(shape), element_type(dtype)
        word = self._read(path, abi.Array(element.dtype, rank))
        self.guards.append(guards.Writeable(word, not readonly))
        extents = [self._result(I64, word + 2 + k, EXTENT) if n is None else n for k, n in enumerate(shape)]
        type = dense(element, extents, order)
        if packed:
            self.guards.append(guards.Layout(word, rank, tuple(order), guards.Packing.DENSE))
        else:
            strides = [ONE if n == ONE else self._result(I64, word + 2 + rank + k) for k, n in enumerate(shape)]
            type = ArrayType(type.element, type.shape, tuple(strides), type.order)
        return Array(self._result(type, word), readonly=readonly)

    def emit(self, boxer: Boxer, template: Template, name: str, **attrs: Any) -> None:
        """The attributes are those of the `call` op: `writes`, `views` and `outside`."""
        self.op.operands = boxer.payload
        self.op.attrs = {"name": name, "site": boxer.site(template, self.guards), "words": tuple(self._words)}
        self.op.attrs |= {key: value for key, value in attrs.items() if value}
        for variable in self.op.results:  # boxing may have built ops, which the results must be younger than
            variable.id = Var(I64).id
        current().b.append(self.op)


RESULT = guards.Argument(0)


def call(function: Callable[..., Any], /, *args: Traced, outside: bool = False, **keywords: Traced) -> None:
    """Call a Python function for its effect. `outside` says that the caller can see that effect."""
    boxer = Boxer()
    Result().emit(boxer, boxer.apply(function, *args, keywords=keywords), function.__name__, outside=outside)


def call_object(cls: type, function: Callable[..., Any], /, *args: Traced, **keywords: Traced) -> Opaque:
    """Call a Python function for an object that compiled code only passes on."""
    boxer, result = Boxer(keeps=function is sites.choose), Result()
    value = result.object(RESULT, cls)
    result.emit(boxer, boxer.apply(function, *args, keywords=keywords), function.__name__)
    return value


def call_number(
    cls: type, function: Callable[..., Any], /, *args: Traced, outside: bool = False, **keywords: Traced
) -> Scalar:
    """Call a Python function whose result has a known class."""
    boxer, result = Boxer(), Result()
    value, template = result.number(RESULT, cls), boxer.apply(function, *args, keywords=keywords)
    checked = Apply(adapters.machine_int, [template]) if cls is int else template
    result.emit(boxer, checked, function.__name__, outside=outside)
    return value


def append_now(target: ListValue, item: Traced) -> None:
    """Append to the caller's list itself."""
    for container in own_containers(item):
        current().freeze(container)
    boxer = Boxer(keeps=True)
    Result().emit(boxer, boxer.apply(list.append, target, item), "append", outside=True)


def to_object(value: Traced) -> Opaque:
    return call_object(object, sites.choose, 0, value)


def deferred(cls: type, function: Callable[..., Any], *args: Traced) -> Traced:
    """`function(*args)` as a message or an exception: later, if nothing in the arguments can change meanwhile."""

    def immutable(x: Traced) -> bool:
        inner = x.options if isinstance(x, Union) else x
        return (
            all(map(immutable, inner))
            if isinstance(inner, tuple)
            else is_static(x)
            or isinstance(x, Scalar | Character | Deferred)
            or (isinstance(x, Opaque) and x.cls is str)
        )

    return Deferred(cls, function, *args) if immutable(args) else call_object(cls, function, *args)
