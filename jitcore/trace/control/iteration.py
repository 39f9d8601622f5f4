"""Iteration. Whatever can be iterated is seen as a count, and a way to get the item at each position."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from jitcore.ir.graph import Op
from jitcore.ir.values import FALSE, TRUE, ZERO, Value, Var, const, static
from jitcore.trace.control import flow
from jitcore.trace.control.join_types import NumberJoin
from jitcore.trace.core import abstract
from jitcore.trace.core.budget import FREE_COPIES
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import require
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import ListValue, Slot, now
from jitcore.trace.core.slots import Range as Range
from jitcore.trace.core.static_values import try_to_fix
from jitcore.trace.core.values import Array, Number, Scalar, Symbolic, Traced, Union, as_number, number, value_of

SHORT_LOOP = 4  # a `for` statement with up to this many iterations is unrolled, if it is innermost
SHORT_COMPREHENSION = 16
MAX_UNROLL = 1024  # where the counter must be a constant
UNROLL_BUDGET = 4096  # iterations of all the longer loops together, since nests multiply
RESCUE_UNROLL = 32  # a loop up to this long is unrolled if it cannot be compiled as a loop

Stop = Callable[[], Value]
Consumer = Callable[[Traced], None]


@dataclass(eq=False)
class Indexed(Symbolic):
    """`item` takes an IR value. Where `mixed` is set, the items have unlike types or are not numbers."""

    count: Value
    item: Callable[[Value], Traced]
    mixed: bool = False
    watched: dict[ListValue, int] = field(default_factory=dict)  # lists that must keep their `resizes`
    exhausted: Callable[[], None] = lambda: None  # runs when the last item has been used
    cls: type = object
    is_computed: bool = False  # getting an item runs the user's code, so Python's extra look at one may show

    def require_unchanged(self) -> None:
        if any(x.resizes != resizes for x, resizes in self.watched.items()):
            raise Unsupported("a list that changes length while it is iterated", "use a while loop with an index")


@dataclass(eq=False)
class Iterator(Symbolic):
    """What `enumerate`, `zip` and a generator expression give. It can be used up once.

    Before that, `next` may take items from the front of one that is `Indexed`.
    """

    cls: type
    source: Indexed | Callable[[Consumer, Stop | None], None]
    born: int = field(default_factory=now)
    used: Slot = field(default_factory=lambda: Slot(False, now()))
    skipped: Slot = field(default_factory=lambda: Slot(0, now()))

    @property
    def runs_code(self) -> bool:
        return not isinstance(self.source, Indexed) or self.source.is_computed

    def rest(self) -> Indexed | Callable[[Consumer, Stop | None], None]:
        if self.used.value is not False:
            raise Unsupported("an iterator that is used more than once", "make it a list")
        items, first = self.source, value_of(as_number(self.skipped.value))
        if first == ZERO or not isinstance(items, Indexed):
            return items
        return replace(items, count=size(items) - first, item=lambda i: items.item(first + i))

    def take(self) -> Indexed | Callable[[Consumer, Stop | None], None]:
        items = self.rest()
        current().journal.set(self.used, True)
        return items


def delegate(x: Traced) -> Traced:
    """What an object's own `__iter__` gives, if it has one."""
    method = abstract.special_method(x, "__iter__")
    return x if method is None else abstract.call(method, [], {})


def size(items: Indexed) -> Value:
    """A range's count may be negative, which means that it is empty."""
    return builder().apply("maximum", items.count, 0)


def unpack(x: Traced, expected: int | None = None) -> list[Traced]:
    """All the items, whose number must be known now. `expected` may supply it, and is then checked."""
    if isinstance(x, Union):
        joined = flow.split(x, lambda option: tuple(unpack(option, expected)))
        if not isinstance(joined, tuple):
            raise Unsupported("unpacking one of several sequences of unlike lengths")
        return list(joined)
    if expected is not None and isinstance(x, Iterator) and x.runs_code:  # Python asks for one item more, at most
        x = abstract.to_list(abstract.call(itertools.islice, [x, expected + 1], {}))
    items = abstract.indexed(x)
    count = size(items)
    if expected is not None:
        message = f"expected {expected} values to unpack, got {{}}"
        require(builder().apply("equal", count, expected), ValueError, message, count)
        count = const(expected)
    try_to_fix(count)
    if (n := static(count)) is None or n > MAX_UNROLL:
        raise Unsupported("unpacking a sequence whose length is large or known only at run time")
    if isinstance(x, Array):
        current().require_few(n)
    items.exhausted()
    return [items.item(const(k)) for k in range(n)]


def exists(x: Traced, test: Callable[[Traced], Value]) -> Number:
    """Whether an item passes the test. Items after the first that does are not evaluated."""
    found = flow.local_slot(False)
    for_each(
        x, lambda item: current().journal.set(found, number(test(item), bool)), stop=lambda: abstract.truth(found.value)
    )
    return as_number(found.value)


def for_each(
    x: Traced,
    body: Consumer,
    *,
    stop: Stop | None = None,
    carried: flow.Carried | None = None,
    key: Hashable = None,
    short: int = SHORT_COMPREHENSION,
    before: Callable[[Value], None] | None = None,
) -> None:
    """Run `body` on each item, until `stop()` holds. `key` names the loop in the hints.

    `before` is told each item's position, unless a generator makes the items.
    """
    trace = current()
    if isinstance(x, Union):
        flow.split(x, lambda y: for_each(y, body, stop=stop, carried=copy.copy(carried), key=key, short=short))
        return
    x = delegate(x)
    source = x.take() if isinstance(x, Iterator) else abstract.indexed(x)
    if not isinstance(source, Indexed):
        source(body, stop)
        return
    items, carried = source if before is None else _announced(source, before), carried or flow.Carried()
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


def _announced(items: Indexed, before: Callable[[Value], None]) -> Indexed:
    def item(position: Value) -> Traced:
        before(position)
        return items.item(position)

    return replace(items, item=item)


def _unrolled(items: Indexed, count: int, body: Consumer, stop: Stop | None, carried: flow.Carried) -> None:
    def visit(k: int) -> None:
        body(items.item(const(k)))

    trace = current()
    trace.unrolled += count if count > SHORT_COMPREHENSION else 0
    if trace.unrolled > UNROLL_BUDGET:
        raise Unsupported("long loops over lists of objects or of unlike values", "keep the data in arrays")
    with trace.repeating(count):
        for k in range(count):
            stopped, start = stop() if stop else FALSE, trace.budget.spent if trace.budget else 0
            if stopped == TRUE:
                break
            flow.branch(stopped, lambda: None, functools.partial(visit, k), carried.dead)
            if trace.budget and k == FREE_COPIES and not stop:  # the first may have done what the others share
                trace.budget.require((trace.budget.spent - start) * (count - k - 1))


def _as_region(items: Indexed, body: Consumer, stop: Stop | None, carried: flow.Carried, key: Hashable) -> None:
    trace = current()
    if stop is None:
        flow.counted_loop(ZERO, items.count, lambda i: body(items.item(i)), carried, key)
        return
    counter = flow.local_slot(0)

    def step(op: Op) -> Value:
        i = value_of(as_number(counter.value))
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
    loop = flow.Carried({counter: NumberJoin(int)} | carried.types, carried.dead)

    def run() -> None:
        flow.open_loop(step, loop)

    flow.branch(enters, run, lambda: None, lambda s: s is counter or carried.dead(s))
    carried.types = {slot: joined for slot, joined in loop.types.items() if slot is not counter}
