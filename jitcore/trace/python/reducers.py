"""Built-in functions that reduce an iterable to one value, and `sorted`."""

from __future__ import annotations

import functools
import math
import operator

import numpy as np

from jitcore.ir.values import Value, const
from jitcore.runtime.calling import container_helpers
from jitcore.trace.boundary import python_calls
from jitcore.trace.control import flow, iteration
from jitcore.trace.control.iteration import Indexed, Iterator
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate, fail, require
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.slots import Items, ListValue, new_list
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import UNBOUND, Marker, Traced, Union, class_of, is_number, may_be, number, value_of
from jitcore.trace.lists import growable
from jitcore.trace.python import containers, iterables, model_hooks, sequences

_EMPTY = Marker("no item yet")


@implements(functools.reduce, raw=True)
def _reduce(function: Traced, iterable: Traced, initial: Traced = _EMPTY, /) -> Traced:
    return fold(function, iterable, initial)


def fold(function: Traced, iterable: Traced, initial: Traced = _EMPTY, *, empty: type[Exception] = TypeError) -> Traced:
    total, iterable = flow.local_slot(initial), iteration.delegate(iterable)
    if initial is _EMPTY and not isinstance(iterable, Iterator | Union):
        items = sequences.indexed(iterable)
        require(builder().apply("greater", items.count, 0), empty, "the iterable is empty")
        total.value = items.item(const(0))
        iterable = Indexed(items.count - 1, lambda i: items.item(i + 1), items.mixed, items.watched)

    def step(item: Traced) -> None:
        def update(old: Traced) -> Traced:
            return item if old is _EMPTY else abstract.call(function, [old, item], {})

        current().journal.set(
            total, flow.split(total.value, update) if may_be(total.value, _EMPTY) else update(total.value)
        )

    iteration.for_each(iterable, step)
    return flow.or_else(total.value, lambda: fail(empty, "the iterable is empty"), _EMPTY)


implements(any, raw=True)(lambda x, /: iteration.exists(x, abstract.truth))


@implements(all, raw=True)
def _all(iterable: Traced, /) -> Traced:
    b = builder()
    failed = iteration.exists(iterable, lambda item: b.apply("logical_not", abstract.truth(item)))
    return number(b.apply("logical_not", value_of(failed)), bool)


def _extreme(beats: str, /, *args: Traced, key: Traced = None, default: Traced = UNBOUND) -> Traced:
    """`min` and `max` keep the first of equal items, and so also whatever stands before a NaN."""
    if not args or (len(args) > 1 and default is not UNBOUND):
        fail(TypeError, "expected one iterable, or several values and no default")
    items = args[0] if len(args) == 1 else args
    items = model_hooks.in_any_order(items) if key is None else items

    def better(old: Traced, new: Traced) -> Traced:
        if class_of(old) is class_of(new) is int and is_number(old) and is_number(new):
            return number(builder().apply("maximum" if beats == "gt" else "minimum", value_of(old), value_of(new)), int)
        ranks = (x if key is None else abstract.get_item(x, 0) for x in (new, old))
        return flow.branch(abstract.truth(abstract.binary(beats, *ranks)), lambda: new, lambda: old)

    def choose() -> Traced:
        ranked = (
            items
            if key is None
            else iterables.mapped(Intrinsic("key", lambda x: (abstract.call(key, [x], {}), x)), items)
        )
        best = fold(Intrinsic("max" if beats == "gt" else "min", better), ranked, empty=ValueError)
        return best if key is None else abstract.get_item(best, 1)

    if default is UNBOUND:
        return choose()
    items = sequences.to_list(items)
    return flow.branch(abstract.truth(items), choose, lambda: default)


implements(max, raw=True)(functools.partial(_extreme, "gt"))
implements(min, raw=True)(functools.partial(_extreme, "lt"))


@implements(next, raw=True)
def _next(iterator: Traced, default: Traced = UNBOUND, /) -> Traced:
    if not isinstance(iterator, Iterator):
        raise refuse("next() on", iterator)
    first, rest = flow.local_slot(_EMPTY), iterator.rest()

    def missing() -> Traced:
        if isinstance(rest, Indexed):
            rest.exhausted()
        return fail(StopIteration, "") if default is UNBOUND else default

    def advance(items: Indexed) -> Traced:
        current().journal.set(iterator.skipped, abstract.binary("add", iterator.skipped.value, 1))
        return items.item(const(0))

    def keep(item: Traced) -> Value:
        current().journal.set(first, item)
        return abstract.truth(True)

    if isinstance(rest, Indexed):
        rest.require_unchanged()
        return flow.branch(builder().apply("greater", rest.count, 0), lambda: advance(rest), missing)
    iteration.exists(iterator, keep)
    return flow.or_else(first.value, missing, _EMPTY)


@implements(sorted, raw=True)
def _sorted(iterable: Traced, /, *, key: Traced = None, reverse: Traced = False) -> Traced:
    items = sequences.to_list(model_hooks.in_any_order(iterable) if key is None else iterable)
    ranks = items if key is None else sequences.to_list(iterables.mapped(key, items))
    reverse, known = static_value(reverse, "`reverse`"), abstract.plain(ranks)
    if isinstance(known, list) and lookup.can_fold(tuple(known)):
        order = evaluate(sorted, range(len(known)), key=known.__getitem__, reverse=reverse)
        return new_list(containers.get_item(items, k) for k in order)
    count = containers.list_length(items)
    positions = python_calls.call_vector(
        np.dtype(np.int64), count, "sorted", container_helpers.sorting_order, ranks, reverse
    )
    if isinstance(contents := items.contents, Items) and not containers.is_uniform(values := contents.values):
        return new_list(containers.pick(values, builder().load(positions.value, [k])) for k in range(len(values)))
    stored = growable.to_columns(contents)
    if isinstance(known, list):
        return new_list(growable.read(stored, builder().load(positions.value, [k])) for k in range(len(known)))
    return ListValue(
        growable.generate(stored.element, count, lambda i: growable.read(stored, builder().load(positions.value, [i])))
    )


implements(math.prod, raw=True)(lambda iterable, /, *, start=1: fold(operator.mul, iterable, start))
