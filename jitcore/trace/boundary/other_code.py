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
from jitcore.runtime.calling import abi, container_helpers, guards, outside_objects
from jitcore.runtime.calling.sites import Apply, Template
from jitcore.trace.boundary import boxing, exits, outside_lists, python_calls
from jitcore.trace.boundary.places import WHOLE, Location, Place
from jitcore.trace.boundary.user_code import UserCode
from jitcore.trace.control import flow
from jitcore.trace.control.join_types import NumberJoin
from jitcore.trace.core.callables import Bound, Method, OuterFunction
from jitcore.trace.core.context import Trace, current
from jitcore.trace.core.errors import require_machine_number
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

NAME = "reload"  # of the calls, in reports
CHANGED = "other code has changed a value that the function was compiled for"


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
        may_assign = code.may_assign(place) or (is_numeric and place.key in code.stored)  # a later call may reach it
        if may_assign and is_numeric and not trace.budget:  # Python is the safer choice, since the type may change too
            reload(place, insists=True)
        elif may_assign or _may_change_own_value(code, place):
            raise Unsupported("a callback that may change what the function reads afterwards", "read that first")


def _may_change_own_value(code: UserCode, place: Place) -> bool:
    """Whether the code may mutate a container or array that the program stored in the place and still uses."""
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
    """Whether the place may hold data, as opposed to code or the absence of a name that would shadow code."""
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


def reload(place: Place, *, insists: bool, decides: bool = False) -> None:
    """Take the place's present value. One that the program was not compiled for is a surprise if it `insists`.

    Otherwise it goes unseen, as if it had come after the call. Where the value alone `decides` an exit, it is worth
    copying a long list, and compiling for both values of a flag.
    """
    inputs, journal, reader = current().inputs, current().journal, _Reader(place, insists, decides)
    if place.key is not WHOLE:
        location = inputs.location(place)
        journal.set(location, flow.split(location.value, functools.partial(reader.entry, location)))
    elif isinstance(place.holder.obj, list):
        reader.items(inputs.list_at(place))
    elif not inputs.is_written(place):
        reader.require(lambda boxer: boxer.apply(tuple, reader.holder), tuple(place.holder.obj))


class _Reader:
    def __init__(self, place: Place, insists: bool, decides: bool) -> None:
        self.place, self.insists, self.decides = place, insists, decides
        self.holder = current().inputs.handle(*place.holder)

    def entry(self, location: Location, old: Traced) -> Traced:
        inputs, place = current().inputs, self.place
        cls = class_of(_class_default(place) if old is UNBOUND else old)
        is_constant = not isinstance(old, Scalar | Opaque)
        if (cls in NUMBER_TYPES or cls is str) and not (is_constant and place.path in current().hints.fixed):
            return self._read(place.key, old, cls, place.path)
        is_callers = isinstance(old, Array | Container | Opaque) and location not in inputs.assigned
        if old is UNBOUND or is_static(old) or is_callers:
            self._require_entry(place.key, _original(old))
        return old

    def items(self, x: outside_lists.OutsideList) -> None:
        inputs, journal = current().inputs, current().journal
        contents = inputs.track(x)
        if self.decides and isinstance(contents, Columns) and isinstance(contents.element, NumberJoin):
            cls, edits = contents.element.cls, inputs.edits_of(x)
            boxer, result = boxing.Boxer(), python_calls.Result()
            fits = result.number(guards.Item(python_calls.RESULT, 0), bool)
            array = result.array(guards.Item(python_calls.RESULT, 1), NUMBER_TYPES[cls].dtype, [None], [0], packed=True)
            result.append(boxer, boxer.apply(container_helpers.numbers_again, self.holder, cls), NAME, transfer="in")
            require_machine_number(fits.value, CHANGED)
            journal.set(x.slot, Columns(contents.element, (array.value,), array.extents[0]))
            edits.settle()
            return
        self.require(lambda boxer: boxer.apply(len, self.holder), Scalar(growable.length(contents), int))

        def item(k: int, old: Traced) -> Traced:
            path = guards.Item(x.path, k)
            if is_number(old) and (isinstance(old, Scalar) or path not in current().hints.fixed):
                return self._read(k, old, class_of(old), path)
            if is_static(old):
                self._require_entry(k, old)
            return old

        if isinstance(contents, Items) and (self.decides or len(contents.values) <= outside_lists.SHORT_LIST):
            journal.set(x.slot, Items(tuple(itertools.starmap(item, enumerate(contents.values)))))

    def _read(self, key: Traced, old: Traced, cls: type, source: guards.Path) -> Traced:
        """A string that stays is still a constant, and an attribute that the class supplies may stay absent."""
        inputs, boxer, result = current().inputs, boxing.Boxer(), python_calls.Result()
        fits, is_new, value = (guards.Item(python_calls.RESULT, k) for k in range(3))
        condition, tag, new = result.number(fits, bool), result.number(is_new, int), _expect(result, value, cls)
        result.append(boxer, boxer.apply(outside_objects.read_again, self.holder, key, old, cls), NAME, transfer="in")
        if self.insists:
            require_machine_number(condition.value, CHANGED)
        if not isinstance(old, Scalar | Opaque):
            inputs.widened[source] = self.decides and cls is not str
            if old is UNBOUND or cls is str:
                return Union(tag.value, (old, new))
        inputs.fixable[new.value.variables()[0]] = source
        return new

    def _require_entry(self, key: Traced, expected: Traced) -> None:
        self.require(lambda boxer: boxer.apply(outside_objects.read_entry, self.holder, key), expected)

    def require(self, actual: Callable[[boxing.Boxer], Template], expected: Traced) -> None:
        if self.insists:
            boxer, result = boxing.Boxer(), python_calls.Result()
            is_same = result.number(python_calls.RESULT, bool)
            result.append(
                boxer, Apply(outside_objects.is_same, [actual(boxer), boxer.box(expected)]), NAME, transfer="in"
            )
            require_machine_number(is_same.value, CHANGED)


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
