# mypy: disable-error-code="arg-type,assignment,attr-defined,call-overload,index,list-item,misc"
# mypy: disable-error-code="no-any-return,operator,return-value,type-var,union-attr,unused-ignore"
"""What makes iterables: `range`, `zip`, `list` and their like, and the common parts of `itertools`."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from jitcore.ir.values import FALSE, ONE, TRUE, ZERO, Value, const, product
from jitcore.trace.control import flow, iteration
from jitcore.trace.control.iteration import Indexed, Iterator
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder, current, evaluate, require, static_value
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import DictValue, Instance, new_dict
from jitcore.trace.core.untyped import Traced
from jitcore.trace.core.values import UNBOUND, Array, Union, is_integer, is_static, number, value_of
from jitcore.trace.numpy.core import arrays
from jitcore.trace.python import containers, dicts, model_hooks, sequences
from jitcore.trace.python.models.dicts import Dict

_ENDLESS = 2**62


@implements(range)
def _range(*args: Traced) -> Traced:
    bounds = [number(arrays.as_index(x), int) for x in args]
    if is_static(tuple(bounds)) or not 1 <= len(bounds) <= 3:
        return evaluate(range, *bounds)
    return iteration.Range(0, bounds[0], 1) if len(bounds) == 1 else iteration.Range(*[*bounds, 1][:3])


def _combined(cls: type, count: Value, item: Callable[[Value], Traced], *sources: Indexed) -> Iterator:
    def exhausted() -> None:
        for source in sources:
            source.exhausted()

    watched = {x: resizes for source in sources for x, resizes in source.watched.items()}
    return Iterator(cls, Indexed(count, item, any(source.mixed for source in sources), watched, exhausted))


def _shortest(sources: Sequence[Indexed]) -> Value:
    counts = [iteration.size(source) for source in sources] or [const(_ENDLESS)]
    return functools.reduce(functools.partial(builder().apply, "minimum"), counts)


def _transformed(cls: type, rows: Iterator, change: Callable[[Traced], Traced]) -> Iterator:
    source = rows.take()
    if isinstance(source, Indexed):
        return _combined(cls, source.count, lambda i: change(source.item(i)), source)
    return Iterator(cls, lambda consume, stop: source(lambda row: consume(change(row)), stop))


def _is_lazy(x: Traced) -> bool:
    return isinstance(x, Iterator) and not isinstance(x.source, Indexed)


@implements(zip, raw=True)
def _zip(*iterables: Traced, strict: Traced = False) -> Iterator:
    is_strict = static_value(strict, "`strict`")
    objects = [k for k, x in enumerate(iterables) if isinstance(x, Instance)]
    if len(objects) == 1 and not is_strict and not any(map(_is_lazy, iterables)):
        iterables = tuple(map(iteration.delegate, iterables))  # so that it sees what the loop does to its items
    lazy = [k for k, x in enumerate(iterables) if _is_lazy(x)]
    if len(lazy) + bool(is_strict) > 1:
        raise Unsupported("a zip of two generators, or a strict zip of one", "make them lists")
    if lazy:
        return _zip_lazily(iterables[: lazy[0]], iterables[lazy[0]], iterables[lazy[0] + 1 :])
    b, sources = builder(), [sequences.indexed(x) for x in iterables]
    count = _shortest(sources) if sources else ZERO
    items = _combined(zip, count, lambda i: tuple(source.item(i) for source in sources), *sources)
    if is_strict:
        assert isinstance(items.source, Indexed)
        equal = b.all(b.apply("equal", iteration.size(source), count) for source in sources)
        items.source.exhausted = lambda: require(equal, ValueError, "zip() arguments have different lengths")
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

            i = value_of(taken.value)
            current().journal.set(taken, number(b.apply("add", i, 1), int))
            flow.branch(b.apply("less", i, _shortest(right)) if right else TRUE, row, lambda: None)

        def done() -> Value:
            return b.apply(
                "logical_or", stop() if stop else FALSE, b.apply("greater_equal", value_of(taken.value), limit)
            )

        iteration.for_each(generator, body, stop=stop if limit == const(_ENDLESS) else done)

    return Iterator(zip, produce)


@implements(itertools.count, raw=True)
def _count(start: Traced = 0, step: Traced = 1) -> Iterator:
    first, stride = (number(arrays.as_index(x), int) if is_integer(x) else None for x in (start, step))
    if first is None or stride is None:
        raise Unsupported("itertools.count on anything but integers")
    return _combined(itertools.count, const(_ENDLESS), lambda i: first + number(i, int) * stride)


@implements(enumerate, raw=True)
def _enumerate(iterable: Traced, start: Traced = 0) -> Iterator:
    counter, iterable = _count(number(arrays.as_index(start), int)), iteration.delegate(iterable)
    if _is_lazy(iterable):
        return _transformed(enumerate, _zip(counter, iterable), lambda pair: pair)
    items, numbers = sequences.indexed(iterable), sequences.indexed(counter)
    return _combined(enumerate, items.count, lambda i: (numbers.item(i), items.item(i)), items)


@implements(itertools.islice, raw=True)
def _islice(iterable: Traced, *bounds: Traced) -> Iterator:
    b, key = builder(), evaluate(slice, *bounds)
    given = ((key.start, 0), (key.stop, _ENDLESS), (key.step, 1))
    start, stop, step = (arrays.as_index(default if x is None else x) for x, default in given)
    valid = b.all(b.apply("greater_equal", x, least) for x, least in ((start, 0), (stop, 0), (step, 1)))
    require(valid, ValueError, "the bounds of islice() must not be negative, and its step must be positive")
    rows: Iterator = _zip(Indexed(b.apply("maximum", start, stop), lambda i: number(i, int)), iterable)
    if (start, step) != (ZERO, ONE):
        first, stride = number(start, int), number(step, int)
        rows = _filter(Intrinsic("islice", lambda row: (row[0] >= first) & ((row[0] - first) % stride == 0)), rows)
    return _transformed(itertools.islice, rows, operator.itemgetter(1))


@implements(itertools.repeat, raw=True)
def _repeat(object: Traced, times: Traced = _ENDLESS) -> Iterator:
    return _combined(itertools.repeat, arrays.as_index(times), lambda i: object)


@implements(reversed, raw=True)
def _reversed(sequence: Traced) -> Traced:
    if (special := abstract.special_method(sequence, "__reversed__")) is not None:
        return abstract.call(special, [], {})
    if isinstance(sequence, Iterator | Instance):
        raise refuse("reversed() of", sequence)
    items = sequences.indexed(sequence)
    return _combined(reversed, items.count, lambda i: items.item(items.count - 1 - i), items)


@implements(map, raw=True)
def mapped(function: Traced, *iterables: Traced) -> Iterator:
    return _transformed(map, _zip(*iterables), lambda row: abstract.call(function, row, {}))


@implements(filter, raw=True)
def _filter(function: Traced, iterable: Traced) -> Traced:
    def produce(consume: iteration.Consumer, stop: iteration.Stop | None) -> None:
        def body(item: Traced) -> None:
            kept = abstract.truth(item if function is None else abstract.call(function, [item], {}))
            flow.branch(kept, lambda: consume(item), lambda: None)

        iteration.for_each(iterable, body, stop=stop)

    return Iterator(filter, produce)


def _snapshot(x: Traced) -> Indexed:
    """For the iterators that read all their items first, and then use each several times."""
    is_constant = isinstance(x, range | iteration.Range | tuple | str) or (isinstance(x, Array) and x.ndim > 1)
    return sequences.indexed(x if is_constant else sequences.to_list(x))


@implements(itertools.product, raw=True)
def _product(*iterables: Traced, repeat: Traced = 1) -> Iterator:
    b, sources = builder(), [_snapshot(x) for x in iterables] * static_value(repeat, "`repeat`")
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
    return _product(*(abstract.call(range, [n], {}) for n in extents))


@implements(itertools.combinations, raw=True)
def _combinations(iterable: Traced, r: Traced) -> Iterator:
    items, length = _snapshot(iterable), static_value(r, "the length of a combination")

    def produce(consume: iteration.Consumer, stop: iteration.Stop | None) -> None:
        def extend(chosen: tuple[Traced, ...], first: Value) -> None:
            if len(chosen) == length:
                consume(chosen)
                return
            rest = Indexed(items.count - first, lambda i: first + i, items.mixed)
            iteration.for_each(rest, lambda i: extend((*chosen, items.item(i)), i + 1), stop=stop)

        extend((), ZERO)

    return Iterator(itertools.combinations, produce)


@implements(itertools.permutations, raw=True)
def _permutations(iterable: Traced, r: Traced = None) -> Iterator:
    items, length = iteration.unpack(iterable), static_value(r, "the length of a permutation")
    if evaluate(math.perm, len(items), length) > iteration.MAX_UNROLL:
        raise Unsupported(f"more than {iteration.MAX_UNROLL:,} permutations", "pass them in as an array")
    rows = tuple(itertools.permutations(items, length))
    uniform = containers.is_uniform(rows)
    return Iterator(itertools.permutations, Indexed(const(len(rows)), lambda i: containers.pick(rows, i), not uniform))


@implements(itertools.chain, raw=True)
def _chain(*iterables: Traced) -> Iterator:
    def produce(consume: iteration.Consumer, stop: iteration.Stop | None) -> None:
        for iterable in iterables:
            iteration.for_each(iterable, consume, stop=stop)

    return Iterator(itertools.chain, produce)


@implements(itertools.accumulate, raw=True)
def _accumulate(iterable: Traced, func: Traced = operator.add) -> Iterator:
    def produce(consume: iteration.Consumer, stop: iteration.Stop | None) -> None:
        total = flow.local_slot(UNBOUND)

        def body(item: Traced) -> None:
            new = flow.split(total.value, lambda old: item if old is UNBOUND else abstract.call(func, [old, item], {}))
            current().journal.set(total, new)
            consume(new)

        iteration.for_each(iterable, body, stop=stop)

    return Iterator(itertools.accumulate, produce)


@implements(itertools.pairwise, raw=True)
def _pairwise(iterable: Traced) -> Traced:
    items = _snapshot(iterable)
    return _combined(itertools.pairwise, items.count - 1, lambda i: (items.item(i), items.item(i + 1)), items)


@implements(np.ndenumerate, raw=True)
def _ndenumerate(arr: Traced) -> Iterator:
    array = arrays.asarray(abstract.plain(arr))
    return _transformed(np.ndenumerate, _ndindex(array.shape), lambda index: (index, array[index]))


@implements(iter, raw=True)
def _iter(iterable: Traced, /) -> Iterator:
    items = iteration.delegate(iterable)
    return items if isinstance(items, Iterator) else Iterator(object, sequences.indexed(items))


implements(list, raw=True)(lambda x=(): sequences.to_list(x))
implements(tuple, raw=True)(lambda x=(): tuple(iteration.unpack(x)))


@implements(dict, raw=True)
def _dict(source: Traced = (), /, **keywords: Traced) -> Traced:
    if isinstance(source, Union):
        return flow.split(source, lambda option: _dict(option, **keywords))
    if isinstance(source, DictValue):
        return new_dict(dicts.entries(source) | keywords)
    if abstract.special_method(source, "keys") is not None:
        return model_hooks.call_model(Dict, source, **keywords)
    return dicts.from_pairs(_chain(source, tuple(keywords.items())))
