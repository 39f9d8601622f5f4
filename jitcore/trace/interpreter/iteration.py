"""Iteration. Whatever can be iterated is seen as a count, and a way to get the item at each position."""

from __future__ import annotations

import copy
import enum
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import fits_int64
from jitcore.ir.graph import Op
from jitcore.ir.values import FALSE, INT64, ONE, TRUE, ZERO, Const, Value, Var, const, static
from jitcore.trace.boundary import python_calls
from jitcore.trace.control import flow
from jitcore.trace.control.join_types import NumberForm
from jitcore.trace.core.context import builder, current, fail, require, require_machine_number, try_to_fix
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Columns, DictValue, Instance, ListValue, Slot, StoredList, new_list, now
from jitcore.trace.core.values import Array, Scalar, Traced, Union, class_of, is_number, number, value_of
from jitcore.trace.interpreter import attributes, calls, operators
from jitcore.trace.numpy.indexing import subscripts
from jitcore.trace.python import containers, dicts, strings

SHORT_LOOP = 4  # a `for` statement with up to this many iterations is unrolled, if it is innermost
SHORT_COMPREHENSION = 16
MAX_UNROLL = 1024  # where the counter must be a constant
UNROLL_BUDGET = 4096  # iterations of all the longer loops together, since nests multiply
RESCUE_UNROLL = 32  # a loop up to this long is unrolled if it cannot be compiled as a loop

Stop = Callable[[], Value]
Consumer = Callable[[Traced], None]


@dataclass(eq=False)
class Range:
    start: Traced
    stop: Traced
    step: Traced
    cls = range


@dataclass(eq=False)
class Indexed:
    """`item` takes an IR value. Where `mixed` is set, the items have unlike types or are not numbers."""

    count: Value
    item: Callable[[Value], Traced]
    mixed: bool = False
    watched: dict[ListValue, int] = field(
        default_factory=dict
    )  # lists that must keep their length, and their `resizes`
    exhausted: Callable[[], None] = lambda: None  # runs when the last item has been used
    cls: type = object

    def require_unchanged(self) -> None:
        if any(x.resizes != resizes for x, resizes in self.watched.items()):
            raise Unsupported("a list that changes length while it is iterated", "use a while loop with an index")


@dataclass(eq=False)
class DictView:
    """What the method of this name gives."""

    of: DictValue
    name: str

    @property
    def cls(self) -> type:
        return type(getattr({}, self.name)())

    @property
    def born(self) -> int:
        return self.of.slot.born


@dataclass(eq=False)
class Iterator:
    """What `enumerate`, `zip` and a generator expression give. It can be used up once.

    Before that, `next` may take items from the front of one that is `Indexed`.
    """

    cls: type
    source: Indexed | Callable[[Consumer, Stop | None], None]
    born: int = field(default_factory=now)
    used: Slot = field(default_factory=lambda: Slot(False, now()))
    skipped: Slot = field(default_factory=lambda: Slot(0, now()))

    def rest(self) -> Indexed | Callable[[Consumer, Stop | None], None]:
        if self.used.value is not False:
            raise Unsupported("an iterator that is used more than once", "make it a list")
        items, first = self.source, value_of(self.skipped.value)
        if first == ZERO or not isinstance(items, Indexed):
            return items
        return replace(items, count=size(items) - first, item=lambda i: items.item(first + i))

    def take(self) -> Indexed | Callable[[Consumer, Stop | None], None]:
        items = self.rest()
        current().journal.set(self.used, True)
        return items


def known_items(values: Sequence[Traced]) -> Indexed:
    """A few tuples, such as a stencil's offsets, are best as constants even where they are alike."""
    few_tuples = 0 < len(values) <= RESCUE_UNROLL and isinstance(values[0], tuple)
    return Indexed(
        const(len(values)), lambda i: containers.pick(values, i), few_tuples or not containers.is_uniform(values)
    )


def _list_items(x: ListValue) -> Indexed:
    contents = containers.contents_of(x)
    items = Indexed(contents.count, number) if isinstance(contents, Columns) else known_items(contents.values)

    def unchanged() -> None:
        if isinstance(x, StoredList):  # it may have other names, whose changes only a run can show
            same = builder().apply("equal", containers.list_length(x), items.count)
            require_machine_number(same, "a list changes length while it is iterated")

    def item(i: Value) -> Traced:
        unchanged()
        items.require_unchanged()
        return containers.list_item(x, i)

    items.item, items.watched, items.exhausted = item, {x: x.resizes}, unchanged
    return items


def _dict_items(view: DictView) -> Indexed:
    keys = list(dicts.entries(view.of))

    def present() -> Sequence[Traced]:
        entries = dicts.entries(view.of)
        if list(entries) != keys:
            raise Unsupported("a dict that changes size while it is iterated")
        return tuple(getattr(entries, view.name)())

    def exhausted() -> None:
        present()

    return Indexed(const(len(keys)), lambda i: containers.pick(present(), i), True, exhausted=exhausted)


def indexed(x: Traced) -> Indexed:
    match x:
        case Indexed():
            return x
        case range() | Range():
            return _range(x)
        case tuple() | list() | frozenset() | enum.EnumMeta():
            return known_items(tuple(x))
        case Array():
            if x.ndim == 0:
                fail(TypeError, "iteration over a 0-d array")
            return Indexed(x.extents[0], lambda i: subscripts.along_first_axis(x, i))
        case ListValue():
            return _list_items(x)
        case DictValue():
            return _dict_items(DictView(x, "keys"))
        case DictView():
            return _dict_items(x)
        case Iterator():
            source = x.take()
            return source if isinstance(source, Indexed) else indexed(_collect(source))
        case Union():
            return indexed(flow.split(x, to_list))
    if strings.is_text(x):
        return strings.characters(x)
    if (inner := delegate(x)) is not x:
        return indexed(inner)
    if x is None or is_number(x):
        fail(TypeError, f"{class_of(x).__name__!r} object is not iterable")
    raise operators.refuse("iteration over", x)


def delegate(x: Traced) -> Traced:
    """What an object's own `__iter__` gives, if it has one."""
    method = attributes.special_method(x, "__iter__")
    return x if method is None else calls.call(method, [], {})


def _range(x: range | Range) -> Indexed:
    b = builder()
    start, stop, step = (value_of(part) for part in (x.start, x.stop, x.step))
    if not isinstance(step, Const):
        current().inputs.expect_size(step)
        require(b.apply("not_equal", step, 0), ValueError, "range() arg 3 must not be zero")
    for bound in (start, stop):
        current().inputs.expect_size(bound)
    rising = b.apply("greater_equal", step, 0)
    low, high, stride = (b.select(rising, x, y) for x, y in ((start, stop), (stop, start), (step, -step)))
    return Indexed(_steps_between(low, high, stride), lambda i: number(start + step * i, int))


def _steps_between(low: Value, high: Value, stride: Value) -> Value:
    """Bounds such as `sys.maxsize` are common in loops that end with `break`, so nothing here may overflow."""
    b, distance = builder(), high - low
    fits = b.pure(ops.EXACT, high, low, of="sub")
    if stride == ONE:  # no loop lives to see the end of 2**63 iterations
        return b.select(fits, distance, b.select(b.apply("less", low, high), INT64[1], 0))
    require_machine_number(b.all([fits, b.pure(ops.WITHIN, stride - 1, const(INT64[1]))]))
    if fits_int64(distance + stride):
        return b.ceil_divide(distance, stride)
    return b.apply("floor_divide", b.apply("maximum", distance, 0) - 1, stride) + 1


def length(x: Traced) -> Traced:
    """`len(x)`."""
    if isinstance(x, Union):
        return flow.split(x, length)
    if (method := attributes.special_method(x, "__len__")) is not None:
        return calls.call(method, [], {})
    if x is None or is_number(x) or isinstance(x, Iterator) or (isinstance(x, Array) and x.ndim == 0):
        fail(TypeError, f"object of type {class_of(x).__name__!r} has no len()")
    if isinstance(x, Instance):
        fail(TypeError, f"object of type {x.cls.__name__!r} has no len()")
    return number(size(indexed(x)), int)


def size(items: Indexed) -> Value:
    """A range's count may be negative, which means that it is empty."""
    return builder().apply("maximum", items.count, 0)


def unpack(x: Traced, expected: int | None = None) -> list[Traced]:
    """All the items, whose number must be known now. `expected` may supply it, and is then checked."""
    if isinstance(x, Union):
        return list(flow.split(x, lambda option: tuple(unpack(option, expected))))
    items = indexed(x)
    count = size(items)
    if expected is not None:
        message = f"expected {expected} values to unpack, got {{}}"
        require(builder().apply("equal", count, expected), ValueError, message, count)
        count = const(expected)
    try_to_fix(count)
    if (n := static(count)) is None or n > MAX_UNROLL:
        raise Unsupported("unpacking a sequence whose length is large or known only at run time")
    items.exhausted()
    return [items.item(const(k)) for k in range(n)]


def to_list(x: Traced) -> ListValue:
    if isinstance(x, ListValue):
        return containers.copy_list(x)
    return _collect(lambda consume, stop: for_each(x, consume, stop=stop))


def materialized(x: Traced) -> Traced:
    """A list in place of an iterator, for a Python function that would use it up."""
    if not isinstance(x, Iterator | DictView):
        return x

    def in_python(reason: Unsupported) -> Traced:
        result = python_calls.call_object(list, list)
        for_each(x, lambda item: python_calls.call(list.append, result, item))
        return result

    return flow.first_that_compiles(lambda: to_list(x), in_python)


def _collect(produce: Callable[[Consumer, Stop | None], None]) -> ListValue:
    result = new_list(())
    produce(lambda item: containers.append(result, item), None)
    return result


def exists(x: Traced, test: Callable[[Traced], Value]) -> Traced:
    """Whether an item passes the test. Items after the first that does are not evaluated."""
    found = flow.local_slot(False)
    for_each(x, lambda item: current().journal.set(found, number(test(item), bool)), stop=lambda: value_of(found.value))
    return found.value


def for_each(
    x: Traced,
    body: Consumer,
    *,
    stop: Stop | None = None,
    carried: flow.Carried | None = None,
    key: Hashable = None,
    short: int = SHORT_COMPREHENSION,
) -> None:
    """Run `body` on each item, until `stop()` holds. `key` names the loop in the hints."""
    trace = current()
    if isinstance(x, Union):
        flow.split(x, lambda y: for_each(y, body, stop=stop, carried=copy.copy(carried), key=key, short=short))
        return
    x = delegate(x)
    source = x.take() if isinstance(x, Iterator) else indexed(x)
    if not isinstance(source, Indexed):
        source(body, stop)
        return
    items, carried = source, carried or flow.Carried()
    key = key or trace.position.node, trace.position.caller
    if items.mixed or key in trace.hints.unrolled:
        try_to_fix(items.count)
        short = MAX_UNROLL
    count = static(items.count)
    if count is not None and count <= short:
        _unrolled(items, count, body, stop, carried)
    elif count is not None and count <= RESCUE_UNROLL:
        flow.first_that_compiles(
            lambda: _as_region(items, body, stop, carried, key),
            lambda reason: _unrolled(items, count, body, stop, carried),
        )
    else:
        _as_region(items, body, stop, carried, key)
    flow.branch(stop() if stop else FALSE, lambda: None, items.exhausted)
    items.require_unchanged()


def _unrolled(items: Indexed, count: int, body: Consumer, stop: Stop | None, carried: flow.Carried) -> None:
    trace = current()
    trace.unrolled += count if count > SHORT_COMPREHENSION else 0
    if trace.unrolled > UNROLL_BUDGET:
        raise Unsupported("long loops over lists of objects or of unlike values", "keep the data in arrays")
    for k in range(count):
        stopped = stop() if stop else FALSE
        if stopped == TRUE:
            break
        flow.branch(stopped, lambda: None, lambda k=k: body(items.item(const(k))), carried.dead)  # type: ignore[misc]


def _as_region(items: Indexed, body: Consumer, stop: Stop | None, carried: flow.Carried, key: Hashable) -> None:
    trace = current()
    if stop is None:
        flow.counted_loop(ZERO, items.count, lambda i: body(items.item(i)), carried, key)
        return
    counter = flow.local_slot(0)

    def step(op: Op) -> Value:
        i = counter.value.value
        assert isinstance(i, Var)
        i.declared = (0, 2**62)
        trace.loops[op] = key, items.count
        try:
            trace.b.facts.assume_nonnegative(items.count - i - 1)
            body(items.item(i))
        finally:
            del trace.loops[op]
        trace.journal.set(counter, Scalar(i + 1, int))
        return trace.b.all([trace.b.apply("logical_not", stop()), trace.b.apply("less", i + 1, items.count)])

    enters = trace.b.all([trace.b.apply("logical_not", stop()), trace.b.apply("less", ZERO, items.count)])
    loop = flow.Carried({counter: NumberForm(int)} | carried.forms, carried.dead)
    flow.branch(enters, lambda: flow.open_loop(step, loop), lambda: None, lambda s: s is counter or carried.dead(s))
    carried.forms = {slot: form for slot, form in loop.forms.items() if slot is not counter}
