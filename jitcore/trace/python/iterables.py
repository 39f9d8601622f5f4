"""What makes iterables: `range`, `zip`, `list` and their like, and the common parts of `itertools`."""

from __future__ import annotations

import enum
import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TypeGuard

import numpy as np

from jitcore.ir.types import I64
from jitcore.ir.values import FALSE, ONE, TRUE, ZERO, Value, const, product
from jitcore.trace.control import flow, iteration
from jitcore.trace.control.iteration import Indexed, Iterator
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate, fail, require
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import DictValue, Instance, new_dict
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import (
    DEAD,
    UNBOUND,
    Array,
    Int,
    Traced,
    Union,
    as_number,
    class_of,
    is_integer,
    is_static,
    number,
    value_of,
)
from jitcore.trace.lists import growable
from jitcore.trace.numpy.core import arrays
from jitcore.trace.python import containers, dicts, model_hooks, sequences
from jitcore.trace.python.models.dicts import Dict

_ENDLESS = 2**62
_MAX_ARRANGED = 16  # items in a permutation


@implements(range)
def _range(*args: Traced) -> Traced:
    bounds = [number(arrays.as_index(x), int) for x in args]
    if is_static(tuple(bounds)) or not 1 <= len(bounds) <= 3:
        return lookup.fold(range, *bounds)
    start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]
    current().inputs.expect_size(value_of(step))
    require(builder().apply("not_equal", value_of(step), 0), ValueError, "range() arg 3 must not be zero")
    return iteration.Range(start, stop, step)


def _combined(cls: type, count: Value, item: Callable[[Value], Traced], *sources: Indexed) -> Iterator:
    def exhausted() -> None:
        for source in sources:
            source.exhausted()

    watched = {x: resizes for source in sources for x, resizes in source.watched.items()}
    mixed, is_computed = any(x.mixed for x in sources), cls is map or any(x.is_computed for x in sources)
    return Iterator(cls, Indexed(count, item, mixed, watched, exhausted, is_computed=is_computed))


def _shortest(sources: Sequence[Indexed]) -> Value:
    counts = [iteration.size(source) for source in sources] or [const(_ENDLESS)]
    return functools.reduce(functools.partial(builder().apply, "minimum"), counts)


def _transformed(cls: type, rows: Iterator, change: Callable[[Traced], Traced]) -> Iterator:
    source = rows.take()
    if isinstance(source, Indexed):
        return _combined(cls, source.count, lambda i: change(source.item(i)), source)
    return Iterator(cls, lambda consume, stop: source(lambda row: consume(change(row)), stop))


def _is_lazy(x: Traced) -> TypeGuard[Iterator]:
    return isinstance(x, Iterator) and not isinstance(x.source, Indexed)


@implements(zip, raw=True)
def _zip(*iterables: Traced, strict: Traced = False) -> Iterator:
    is_strict = static_value(strict, "`strict`")
    objects = [k for k, x in enumerate(iterables) if isinstance(x, Instance)]
    if len(objects) == 1 and not is_strict and not any(map(_is_lazy, iterables)):
        iterables = tuple(map(iteration.delegate, iterables))  # so that it sees what the loop does to its items
    lazy = [(k, x) for k, x in enumerate(iterables) if _is_lazy(x)]
    if len(lazy) + bool(is_strict) > 1:
        raise Unsupported("a zip of two generators, or a strict zip of one", "make them lists")
    if lazy:
        k, generator = lazy[0]
        return _zip_lazily(iterables[:k], generator, iterables[k + 1 :])
    b, sources = builder(), [sequences.indexed(x) for x in iterables]
    count = _shortest(sources) if sources else ZERO
    items = _combined(zip, count, lambda i: tuple(source.item(i) for source in sources), *sources)

    def exhausted() -> None:
        """Python finds the end by asking each iterable in turn for one more item."""
        is_asked: Value = TRUE
        for source in sources if any(x.is_computed for x in sources) else ():
            is_asked = b.all([is_asked, b.apply("greater", source.count, count)])
            flow.branch(is_asked if source.is_computed else FALSE, functools.partial(discard, source), lambda: None)
        for source in sources:
            source.exhausted()
        if is_strict:
            equal = b.all(b.apply("equal", iteration.size(source), count) for source in sources)
            require(equal, ValueError, "zip() arguments have different lengths")

    def discard(source: Indexed) -> None:
        source.item(count)

    assert isinstance(items.source, Indexed)
    items.source.exhausted = exhausted
    return items


def _zip_lazily(before: Sequence[Traced], generator: Iterator, after: Sequence[Traced]) -> Iterator:
    """The generator drives the loop. As in Python, it runs once more if only an iterable after it has run out."""
    b = builder()
    left, right = [sequences.indexed(x) for x in before], [sequences.indexed(x) for x in after]
    limit = b.apply("minimum", _shortest(left), _shortest(right) + 1)

    def produce(consume: iteration.Consumer, stop: iteration.Stop | None) -> None:
        taken = flow.local_slot(0)

        def body(item: Traced) -> None:
            def row() -> None:
                for source in (*left, *right):
                    source.require_unchanged()
                consume((*(source.item(i) for source in left), item, *(source.item(i) for source in right)))

            i = value_of(as_number(taken.value))
            current().journal.set(taken, number(b.apply("add", i, 1), int))
            flow.branch(b.apply("less", i, _shortest(right)) if right else TRUE, row, lambda: None)

        def done() -> Value:
            has_enough = b.apply("greater_equal", value_of(as_number(taken.value)), limit)
            return b.apply("logical_or", stop() if stop else FALSE, has_enough)

        iteration.for_each(generator, body, stop=stop if limit == const(_ENDLESS) else done)

    return Iterator(zip, produce)


@implements(itertools.count, raw=True)
def _count(start: Traced = 0, step: Traced = 1) -> Iterator:
    if class_of(start) not in (int, np.int64) or class_of(step) not in (int, class_of(start)):
        raise Unsupported("itertools.count on anything but integers of one type")

    def item(i: Value) -> Traced:
        return abstract.binary("add", start, abstract.binary("mul", number(i, int), step))

    return _combined(itertools.count, const(_ENDLESS), item)


@implements(enumerate, raw=True)
def _enumerate(iterable: Traced, start: Traced = 0) -> Iterator:
    counter, iterable = _count(number(arrays.as_index(start), int)), iteration.delegate(iterable)
    if _is_lazy(iterable):
        return _transformed(enumerate, _zip(counter, iterable), lambda pair: pair)
    items, numbers = sequences.indexed(iterable), sequences.indexed(counter)
    return _combined(enumerate, items.count, lambda i: (numbers.item(i), items.item(i)), items)


@implements(itertools.islice, raw=True)
def _islice(iterable: Traced, /, *bounds: Traced) -> Iterator:
    if not all(x is None or is_integer(x) or isinstance(x, enum.IntEnum) for x in bounds):
        raise refuse("islice() with bounds of class", *bounds)
    b, key = builder(), evaluate(slice, *bounds)
    given = ((key.start, 0), (key.stop, _ENDLESS), (key.step, 1))
    start, stop, step = (arrays.as_index(default if x is None else x) for x, default in given)
    valid = b.all(b.apply("greater_equal", x, least) for x, least in ((start, 0), (stop, 0), (step, 1)))
    require(valid, ValueError, "the bounds of islice() must not be negative, and its step must be positive")
    rows: Iterator = _zip(Indexed(b.apply("maximum", start, stop), lambda i: number(i, int)), iterable)

    def is_taken(row: tuple[Int, Traced]) -> Traced:
        offset = value_of(row[0]) - start
        in_step = b.apply("equal", b.apply("remainder", offset, step), 0)
        return number(b.all([b.apply("greater_equal", offset, 0), in_step]), bool)

    if (start, step) != (ZERO, ONE):
        rows = _filter(Intrinsic("islice", is_taken), rows)
    return _transformed(itertools.islice, rows, lambda row: abstract.get_item(row, 1))


@implements(itertools.repeat, raw=True)
def _repeat(object: Traced, times: Traced = _ENDLESS) -> Iterator:
    return _combined(itertools.repeat, arrays.as_index(times), lambda i: object)


@implements(reversed, raw=True)
def _reversed(sequence: Traced, /) -> Traced:
    if (special := abstract.special_method(sequence, "__reversed__")) is not None:
        return abstract.call(special, [], {})
    if isinstance(sequence, Iterator | Instance | frozenset):
        raise refuse("reversed() of", sequence)
    items = sequences.indexed(sequence)
    return _combined(reversed, items.count, lambda i: items.item(items.count - 1 - i), items)


@implements(map, raw=True)
def mapped(function: Traced, first: Traced, /, *others: Traced) -> Iterator:
    return _transformed(map, _zip(first, *others), lambda row: abstract.call(function, iteration.unpack(row), {}))


@implements(filter, raw=True)
def _filter(function: Traced, iterable: Traced, /) -> Iterator:
    iterable = iteration.delegate(iterable)

    def produce(consume: iteration.Consumer, stop: iteration.Stop | None) -> None:
        def body(item: Traced) -> None:
            kept = abstract.truth(item if function is None else abstract.call(function, [item], {}))
            flow.branch(kept, lambda: consume(item), lambda: None)

        iteration.for_each(iterable, body, stop=stop)

    return Iterator(filter, produce)


def _size_option(x: Traced, what: str) -> int:
    size: int = evaluate(operator.index, static_value(x, what))
    if size < 0:
        fail(ValueError, f"{what} must not be negative")
    return size


def _is_constant(x: Traced) -> bool:
    """Whether `x` gives the same items whenever it is read. That includes a matrix, whose rows are views."""
    return isinstance(x, range | iteration.Range | tuple | str) or (isinstance(x, Array) and x.ndim > 1)


def _snapshot(x: Traced) -> Indexed:
    """The items as they are now, for an iterator such as `product` that reads all of its input first."""
    return sequences.indexed(x if _is_constant(x) else sequences.to_list(x))


@implements(itertools.product, raw=True)
def _product(*iterables: Traced, repeat: Traced = 1) -> Iterator:
    b, sources = builder(), [_snapshot(x) for x in iterables] * _size_option(repeat, "`repeat`")
    counts = [iteration.size(source) for source in sources]

    def item(i: Value) -> Traced:
        positions = [
            b.apply("remainder", b.apply("floor_divide", i, product(counts[k + 1 :])), n) for k, n in enumerate(counts)
        ]
        return tuple(source.item(position) for source, position in zip(sources, positions, strict=True))

    return _combined(itertools.product, product(counts), item, *sources)


@implements(np.ndindex, raw=True)
def _ndindex(*shape: Traced) -> Iterator:
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    ranges = [flow.split(n, lambda known: _range(number(arrays.as_extent(known), int))) for n in extents]
    return _product(*ranges)


@implements(itertools.combinations, raw=True)
def _combinations(iterable: Traced, r: Traced) -> Iterator:
    items, length = _snapshot(iterable), _size_option(r, "the length of a combination")

    def produce(consume: iteration.Consumer, stop: iteration.Stop | None) -> None:
        def extend(chosen: tuple[Traced, ...], first: Value) -> None:
            if len(chosen) == length:
                consume(chosen)
                return

            def choose(position: Traced) -> None:
                i = value_of(as_number(position))
                extend((*chosen, items.item(i)), i + 1)

            rest = Indexed(items.count - first, lambda i: number(first + i, int), items.mixed)
            iteration.for_each(rest, choose, stop=stop)

        extend((), ZERO)

    return Iterator(itertools.combinations, produce)


@implements(itertools.permutations, raw=True)
def _permutations(iterable: Traced, r: Traced = None) -> Iterator:
    items = iteration.unpack(iterable)
    if r is not None and class_of(r) not in (int, bool):
        raise refuse("permutations() with a length of class", r)
    length = len(items) if r is None else _size_option(r, "the length of a permutation")
    count = math.perm(len(items), length)
    if iteration.RESCUE_UNROLL < count < _ENDLESS and containers.is_uniform(items) and length <= _MAX_ARRANGED:
        table = growable.table(items)

        def arrangement(i: Value) -> Traced:
            return tuple(growable.read(table, k) for k in _unranked(i, len(items), length))

        return Iterator(itertools.permutations, Indexed(const(count), arrangement))
    if count > iteration.MAX_UNROLL:
        raise Unsupported(f"more than {iteration.MAX_UNROLL:,} permutations of unlike items", "permute their indices")
    rows = tuple(itertools.permutations(items, length))
    uniform = containers.is_uniform(rows)
    return Iterator(itertools.permutations, Indexed(const(len(rows)), lambda i: containers.pick(rows, i), not uniform))


def _unranked(rank: Value, n: int, length: int) -> list[Value]:
    """The positions in that permutation. Each digit of its Lehmer code counts among those that are still free."""
    b = builder()
    positions: list[Value] = []
    for k in reversed(range(length)):
        digit, rank = b.apply("remainder", rank, n - k), b.apply("floor_divide", rank, n - k)
        positions = [digit, *(later + b.cast(b.apply("greater_equal", later, digit), I64) for later in positions)]
    return positions


@implements(itertools.chain, raw=True)
def _chain(*iterables: Traced) -> Iterator:
    def produce(consume: iteration.Consumer, stop: iteration.Stop | None) -> None:
        for iterable in iterables:
            iteration.for_each(iterable, consume, stop=stop)

    return Iterator(itertools.chain, produce)


@implements(itertools.accumulate, raw=True)
def _accumulate(iterable: Traced, func: Traced = None, *, initial: Traced = None) -> Iterator:
    if isinstance(func, Union) or isinstance(initial, Union):
        raise refuse("accumulate() with", func, initial)
    combine, iterable = operator.add if func is None else func, iteration.delegate(iterable)

    def produce(consume: iteration.Consumer, stop: iteration.Stop | None) -> None:
        total = flow.local_slot(UNBOUND)

        def body(item: Traced) -> None:
            new = flow.split(total.value, lambda x: item if x is UNBOUND else abstract.call(combine, [x, item], {}))
            current().journal.set(total, new)
            consume(new)

        iteration.for_each(iterable if initial is None else _chain((initial,), iterable), body, stop=stop)

    return Iterator(itertools.accumulate, produce)


@implements(itertools.pairwise, raw=True)
def _pairwise(iterable: Traced, /) -> Iterator:
    """Each item is read once, when its turn comes, so the loop may change those that are ahead."""
    journal, iterable = current().journal, iteration.delegate(iterable)
    if _is_lazy(iterable):
        return _lazy_pairs(iterable)
    items = sequences.indexed(iterable)
    if _is_constant(iterable):
        return _combined(itertools.pairwise, items.count - 1, lambda i: (items.item(i), items.item(i + 1)), items)
    has_items = builder().apply("greater", items.count, 0)
    previous = flow.local_slot(flow.branch(has_items, lambda: items.item(ZERO), lambda: DEAD))

    def pair(i: Value) -> Traced:
        both = previous.value, items.item(i + 1)
        journal.set(previous, both[1])
        return both

    return _combined(itertools.pairwise, items.count - 1, pair, items)


def _lazy_pairs(generator: Traced) -> Iterator:
    def produce(consume: iteration.Consumer, stop: iteration.Stop | None) -> None:
        previous = flow.local_slot(UNBOUND)

        def body(item: Traced) -> None:
            flow.split(previous.value, lambda old: None if old is UNBOUND else consume((old, item)))
            current().journal.set(previous, item)

        iteration.for_each(generator, body, stop=stop)

    return Iterator(itertools.pairwise, produce)


@implements(np.ndenumerate, raw=True)
def _ndenumerate(arr: Traced) -> Iterator:
    array = flow.split(arr, lambda option: arrays.asarray(abstract.plain(option)))
    indices = _ndindex(abstract.get_attribute(array, "shape"))
    return _transformed(np.ndenumerate, indices, lambda index: (index, abstract.get_item(array, index)))


@implements(iter, raw=True)
def _iter(iterable: Traced, /) -> Iterator:
    items = iteration.delegate(iterable)
    return items if isinstance(items, Iterator) else Iterator(object, sequences.indexed(items))


implements(list, raw=True)(lambda x=(), /: sequences.to_list(x))
implements(tuple, raw=True)(lambda x=(), /: tuple(iteration.unpack(x)))


@implements(dict, raw=True)
def _dict(source: Traced = (), /, **keywords: Traced) -> Traced:
    if isinstance(source, Union):
        return flow.split(source, lambda option: _dict(option, **keywords))
    if isinstance(source, DictValue):
        return new_dict(dicts.entries(source) | keywords)
    if abstract.special_method(source, "keys") is not None:
        return model_hooks.call_model(Dict, source, **keywords)
    return dicts.from_pairs(_chain(source, tuple(keywords.items())))
