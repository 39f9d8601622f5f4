"""Lets code that is not compiled share the caller's state with the program: a callback, or another thread.

Before such code runs, the program writes back what it has published. Afterwards it reads again what it still needs.
Which places those are is known only at the end of a trace, so they come from the hints.
"""

from __future__ import annotations

import builtins
import dataclasses
import functools
import itertools
import types
from collections.abc import Callable, Iterable, Sequence

from jitcore.ir.graph import Op
from jitcore.ir.types import ArrayType
from jitcore.runtime.calling import abi, guards, outside_objects, site_helpers
from jitcore.runtime.calling.sites import Apply, Template
from jitcore.trace.boundary import boxing, exits, outside_lists, python_calls
from jitcore.trace.boundary.places import WHOLE, Location, Place
from jitcore.trace.boundary.user_code import UserCode
from jitcore.trace.control import flow
from jitcore.trace.control.join_types import NumberJoin
from jitcore.trace.core.callables import Bound, Method, OuterFunction
from jitcore.trace.core.context import Trace, current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Columns, Container, Items
from jitcore.trace.core.values import (
    NUMBER_TYPES,
    UNBOUND,
    Array,
    Opaque,
    Scalar,
    Traced,
    Union,
    class_of,
    is_number,
    is_static,
    options_of,
)
from jitcore.trace.lists import growable

_NAME = "reload"  # of the calls, in reports


# Callbacks


def call_back(op: Op, shown: Sequence[object], emit: Callable[[], None]) -> None:
    """Emit a call that runs the methods of these objects. The standard library's leave the user's state alone."""
    code = UserCode(shown)
    if not code.exists:
        emit()
        return
    trace = current()
    trace.inputs.copies.callbacks.append(code)
    trace.inputs.copies.is_shown_in_loop |= trace.loop_depth > 0
    exits.flush()
    emit()
    trace.inputs.finishers.append(functools.partial(_declare_written_arrays, op, code))
    for place in begin_stale():
        is_numeric = place.key is not WHOLE and all(map(is_number, options_of(trace.inputs.location(place).value)))
        if is_numeric and (place.key in code.stored or code.may_assign(place)):  # a later call may bring other objects
            reload(place)
        elif code.may_assign(place) or _may_change_own_value(code, place):
            raise Unsupported("a callback that may change what the function reads afterwards", "read that first")


def _may_change_own_value(code: UserCode, place: Place) -> bool:
    """The program goes on with its own version of a container or an array that it has stored in the place."""
    if place.key is WHOLE or not code.mutates or place.key not in code.names:
        return False
    inputs = current().inputs
    location = inputs.location(place)
    is_own = any(exits.own_containers(location.value)) or any(isinstance(x, Array) for x in options_of(location.value))
    return (
        is_own
        and location in inputs.assigned
        and (place.owner.obj is place.holder.obj or id(place.owner.obj) in code.reached)
    )


def _declare_written_arrays(op: Op, code: UserCode, trace: Trace) -> None:
    """The passes must not carry the elements of an argument across a call that may write to it."""
    arrays = [
        x for x, example in trace.inputs.examples.items() if isinstance(x.type, ArrayType) and code.may_write(example)
    ]
    if arrays:
        index, first = op.attrs["site"], len(op.operands)
        site = trace.sites[index]
        leaves = [abi.Array(x.array.element.dtype, x.array.rank, whole=True) for x in arrays]
        trace.sites[index] = dataclasses.replace(site, leaves=(*site.leaves, *leaves))
        for call in trace.body.walk():  # a handler or a recursion around the op has put copies in its place
            if call.attrs.get("site") == index:
                call.operands = [*call.operands, *arrays]
                call.attrs["writes"] = (*call.attrs.get("writes", ()), *range(first, len(call.operands)))


def begin_stale() -> Iterable[Place]:
    """Other code has run. Gives the places that are used from here on, as far as earlier traces have shown."""
    trace = current()
    trace.journal.set(trace.inputs.is_stale, True)
    return trace.hints.reread.values()


# Reading again. Nothing may be waiting to be written back.


def is_data(place: Place) -> bool:
    """Whether it holds more than code, or the absence of a name that would hide a method or a builtin."""
    if place.key is WHOLE:
        return True
    value = current().inputs.location(place).value
    if value is UNBOUND and place.owner.obj is not place.holder.obj:
        return not hasattr(type(_class_default(place)), "__get__")
    if value is UNBOUND:
        is_module = type(place.holder.obj) is dict and "__builtins__" in place.holder.obj
        return not (is_module and place.key in vars(builtins))
    is_code = isinstance(value, OuterFunction | Bound | Method | types.ModuleType)
    return not (is_code or (is_static(value) and callable(value)))


def reload(place: Place, *, decides: bool = False) -> None:
    """Take the place's present value. If the program was not compiled for that, it stops with `NeedsPython`.

    Where the value alone `decides` an exit, it is worth copying a long list, and compiling for both values of a flag.
    """
    inputs, journal = current().inputs, current().journal
    if place.key is not WHOLE:
        location = inputs.location(place)
        journal.set(location, flow.split(location.value, functools.partial(_reloaded, location, decides)))
    elif isinstance(place.holder.obj, list):
        _reload_list(inputs.list_at(place), decides)
    elif not inputs.is_written(place):
        _require(lambda boxer: boxer.apply(tuple, inputs.handle(*place.holder)), tuple(place.holder.obj))


def _reloaded(location: Location, decides: bool, old: Traced) -> Traced:
    inputs, place = current().inputs, location.place
    holder = inputs.handle(*place.holder)
    default = _class_default(place) if old is UNBOUND else old
    cls = class_of(default)
    is_constant = not isinstance(old, Scalar | Opaque)
    if (cls in NUMBER_TYPES or cls is str) and not (is_constant and place.path in current().hints.fixed):
        if is_constant:
            inputs.widened[place.path] = decides and cls is not str
        if old is UNBOUND or (cls is str and is_constant):
            return _old_or_new(holder, place.key, old, cls)
        return _read(holder, place.key, cls, place.path)
    is_callers = isinstance(old, Array | Container | Opaque) and location not in inputs.assigned
    if old is UNBOUND or is_static(old) or is_callers:
        _require(lambda boxer: boxer.apply(outside_objects.read_entry, holder, place.key), _original(old))
    return old


def _class_default(place: Place) -> Traced:
    bases = type(place.owner.obj).__mro__ if place.owner.obj is not place.holder.obj else ()
    default: Traced = next((vars(base)[place.key] for base in bases if place.key in vars(base)), None)
    return default


def _original(x: Traced) -> Traced:
    inputs = current().inputs
    return inputs.handle(inputs.original(x), x.path) if isinstance(x, Container) and x.path is not None else x


def _expect(result: python_calls.Result, path: guards.Path, cls: type) -> Scalar | Opaque:
    if cls in NUMBER_TYPES:
        return result.number(path, cls)
    result.guards.append(guards.TypeIs(path, cls))
    return result.object(path, cls)


def _read(holder: Opaque, key: Traced, cls: type, source: guards.Path) -> Traced:
    boxer, result = boxing.Boxer(), python_calls.Result()
    value = _expect(result, python_calls.RESULT, cls)
    result.append(boxer, boxer.apply(outside_objects.read_entry, holder, key), _NAME)
    current().inputs.fixable[value.value.variables()[0]] = source
    return value


def _old_or_new(holder: Opaque, key: Traced, old: Traced, cls: type) -> Union:
    """A constant that stays is still a constant, and an attribute that the class supplies may stay absent."""
    boxer, result = boxing.Boxer(), python_calls.Result()
    tag = result.number(guards.Item(python_calls.RESULT, 0), int)
    new = _expect(result, guards.Item(python_calls.RESULT, 1), cls)
    result.append(boxer, boxer.apply(outside_objects.read_if_changed, holder, key, old, cls), _NAME)
    return Union(tag.value, (old, new))


def _require(actual: Callable[[boxing.Boxer], Template], expected: Traced) -> None:
    boxer = boxing.Boxer()
    template = Apply(outside_objects.require_unchanged, [actual(boxer), boxer.box(expected)])
    python_calls.Result().append(boxer, template, _NAME)


def _reload_list(x: outside_lists.OutsideList, decides: bool) -> None:
    inputs, journal = current().inputs, current().journal
    contents, holder = inputs.track(x), inputs.handle(x.original, x.path)
    if decides and isinstance(contents, Columns) and isinstance(contents.element, NumberJoin):
        cls, edits = contents.element.cls, inputs.edits_of(x)
        array = python_calls.call_vector(NUMBER_TYPES[cls].dtype, None, _NAME, site_helpers.number_array, holder, cls)
        journal.set(x.slot, Columns(contents.element, (array.value,), array.extents[0]))
        edits.settle()
        return
    _require(lambda boxer: boxer.apply(len, holder), Scalar(growable.length(contents), int))
    if isinstance(contents, Items) and (decides or len(contents.values) <= outside_lists.SHORT_LIST):

        def item(k: int, old: Traced) -> Traced:
            path = guards.Item(x.path, k)
            if not is_number(old) or (path in current().hints.fixed and not isinstance(old, Scalar)):
                if is_static(old):
                    _require(lambda boxer: boxer.apply(outside_objects.read_entry, holder, k), old)
                return old
            if not isinstance(old, Scalar):
                inputs.widened[path] = decides
            return _read(holder, k, class_of(old), path)

        journal.set(x.slot, Items(tuple(itertools.starmap(item, enumerate(contents.values)))))
