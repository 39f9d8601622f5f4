"""Iteration. Whatever can be iterated is seen as a count, and a way to get the item at each position."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from jitcore.ir.graph import Op
from jitcore.ir.values import FALSE, ONE, TRUE, ZERO, Const, Value, Var, const, static
from jitcore.trace import attributes, calls, columns, flow, operators
from jitcore.trace.context import builder, current, fail, require, try_to_fix
from jitcore.trace.numpy import indexing
from jitcore.trace.python import containers
from jitcore.trace.signals import Unsupported
from jitcore.trace.state import Columns, DictValue, ListValue, Slot, new_list, now
from jitcore.trace.values import Array, Scalar, Traced, Union, class_of, is_number, number, value_of

SHORT_LOOP = 4  # a `for` statement with up to this many iterations is unrolled, if it is innermost
SHORT_COMPREHENSION = 16
MAX_UNROLL = 1024  # where the counter must be a constant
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
    lists: Sequence[ListValue] = ()  # whose length must not change meanwhile
    exhausted: Callable[[], None] = lambda: None  # runs when the last item has been used
    cls: type = object


@dataclass(eq=False)
class Iterator:
    """What `enumerate`, `zip` and a generator expression give. It can be used up once."""

    cls: type
    source: Indexed | Callable[[Consumer, Stop | None], None]
    born: int = field(default_factory=now)
    used: Slot = field(default_factory=lambda: Slot(False, now()))

    def take(self) -> Indexed | Callable[[Consumer, Stop | None], None]:
        if self.used.value is not False:
            raise Unsupported("an iterator that is used more than once", "make it a list")
        current().journal.set(self.used, True)
        return self.source


def known_items(values: Sequence[Traced], lists: Sequence[ListValue] = ()) -> Indexed:
    mixed = len({class_of(x) for x in values}) > 1 or not all(map(is_number, values))
    return Indexed(const(len(values)), lambda i: containers.pick(values, i), mixed, lists)


def indexed(x: Traced) -> Indexed:
    match x:
        case Indexed():
            return x
        case range() | Range():
            return _range(x)
        case tuple() | list() | str() | bytes() | frozenset():
            return known_items(tuple(x))
        case Array():
            if x.ndim == 0:
                fail(TypeError, "iteration over a 0-d array")
            return Indexed(x.extents[0], lambda i: indexing.along_first_axis(x, i))
        case ListValue():
            contents = containers.contents_of(x)
            if isinstance(contents, Columns):
                return Indexed(contents.count, lambda i: columns.read(x.slot.value, i), lists=[x])
            items = known_items(contents.values, [x])
            items.item = lambda i: containers.list_item(x, i)
            return items
        case DictValue():
            return known_items(tuple(current().inputs.contents(x).values))
        case Iterator():
            source = x.take()
            return source if isinstance(source, Indexed) else indexed(_collect(source))
        case Union():
            return indexed(flow.split(x, to_list))
    if (method := attributes.special_method(x, "__iter__")) is not None:
        return indexed(calls.call(method, [], {}))
    if x is None or is_number(x):
        fail(TypeError, f"{class_of(x).__name__!r} object is not iterable")
    raise operators.refuse("iteration over", x)


def _range(x: range | Range) -> Indexed:
    b = builder()
    start, stop, step = (value_of(part) for part in (x.start, x.stop, x.step))
    if not isinstance(step, Const):
        current().inputs.expect_size(step)
        require(b.apply("not_equal", step, 0), ValueError, "range() arg 3 must not be zero")
    for bound in (start, stop):
        current().inputs.expect_size(bound)
    rising = b.apply("greater_equal", step, 0)
    distance, stride = b.select(rising, stop - start, start - stop), b.select(rising, step, -step)
    count = distance if stride == ONE else b.ceil_divide(distance, stride)
    return Indexed(count, lambda i: number(start + step * i, int))


def length(x: Traced) -> Traced:
    """`len(x)`."""
    if isinstance(x, Union):
        return flow.split(x, length)
    if (method := attributes.special_method(x, "__len__")) is not None:
        return calls.call(method, [], {})
    if x is None or is_number(x) or isinstance(x, Iterator) or (isinstance(x, Array) and x.ndim == 0):
        fail(TypeError, f"object of type {class_of(x).__name__!r} has no len()")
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
        flow.split(x, lambda option: for_each(option, body, stop=stop, carried=carried, key=key, short=short))
        return
    source = x.take() if isinstance(x, Iterator) else indexed(x)
    if not isinstance(source, Indexed):
        source(body, stop)
        return
    items, carried = source, carried or flow.Carried()
    key = key or trace.position.node, trace.position.caller
    if items.mixed or key in trace.hints.unrolled:
        try_to_fix(items.count)
        short = MAX_UNROLL
    resizes = [watched.resizes for watched in items.lists]
    count = static(items.count)
    if count is not None and count <= short:
        _unrolled(items, count, body, stop, carried)
    else:
        mark, built = trace.journal.mark(), len(trace.b.region.ops)
        try:
            _as_region(items, body, stop, carried, key)
        except Unsupported:
            if count is None or count > RESCUE_UNROLL:
                raise
            trace.journal.rollback(mark)
            del trace.b.region.ops[built:]
            _unrolled(items, count, body, stop, carried)
    flow.branch(stop() if stop else FALSE, lambda: None, items.exhausted)
    if resizes != [watched.resizes for watched in items.lists]:
        raise Unsupported("a list that changes length while it is iterated", "use a while loop with an index")


def _unrolled(items: Indexed, count: int, body: Consumer, stop: Stop | None, carried: flow.Carried) -> None:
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
    loop = flow.Carried([counter, *carried.likely], carried.dead)
    flow.branch(enters, lambda: flow.open_loop(step, loop), lambda: None, lambda s: s is counter or carried.dead(s))
