"""The functions of `itertools` that pass on, drop or regroup the items of other iterables."""

from __future__ import annotations

import itertools
from collections.abc import Callable

from jitcore.ir.values import FALSE, Value
from jitcore.trace.control import flow, iteration
from jitcore.trace.control.iteration import Consumer, Iterator, Stop
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import ListValue
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Traced, class_of
from jitcore.trace.python import sequences


def _each(cls: type, iterable: Traced, step: Callable[[Traced, Consumer, Stop | None], object]) -> Iterator:
    def produce(consume: Consumer, stop: Stop | None) -> None:
        def body(item: Traced) -> None:
            step(item, consume, stop)

        iteration.for_each(iterable, body, stop=stop)

    return Iterator(cls, produce)


def _holds(predicate: Traced, item: Traced) -> Value:
    return abstract.truth(item if predicate is None else abstract.call(predicate, [item], {}))


@implements(itertools.starmap, raw=True)
def _starmap(function: Traced, iterable: Traced, /) -> Iterator:
    return _each(
        itertools.starmap, iterable, lambda row, consume, _: consume(abstract.call(function, iteration.unpack(row), {}))
    )


@implements(vars(itertools.chain)["from_iterable"], raw=True)
def _from_iterable(cls: Traced, iterables: Traced, /) -> Iterator:
    return _each(itertools.chain, iterables, lambda inner, consume, stop: iteration.for_each(inner, consume, stop=stop))


@implements(itertools.filterfalse, raw=True)
def _filterfalse(predicate: Traced, iterable: Traced, /) -> Iterator:
    def step(item: Traced, consume: Consumer, stop: Stop | None) -> None:
        flow.branch(_holds(predicate, item), lambda: None, lambda: consume(item))

    return _each(itertools.filterfalse, iterable, step)


@implements(itertools.compress, raw=True)
def _compress(data: Traced, selectors: Traced) -> Iterator:
    def step(pair: Traced, consume: Consumer, stop: Stop | None) -> None:
        item, selector = iteration.unpack(pair)
        flow.branch(abstract.truth(selector), lambda: consume(item), lambda: None)

    return _each(itertools.compress, abstract.call(zip, [data, selectors], {}), step)


@implements(itertools.takewhile, raw=True)
def _takewhile(predicate: Traced, iterable: Traced, /) -> Iterator:
    def produce(consume: Consumer, stop: Stop | None) -> None:
        ended = flow.local_slot(False)

        def body(item: Traced) -> None:
            taken = abstract.truth(abstract.call(predicate, [item], {}))
            flow.branch(taken, lambda: consume(item), lambda: current().journal.set(ended, True))

        def done() -> Value:
            return builder().apply("logical_or", abstract.truth(ended.value), stop() if stop else FALSE)

        iteration.for_each(iterable, body, stop=done)

    return Iterator(itertools.takewhile, produce)


def _of_rows(cls: type, *columns: Traced, **options: Traced) -> Iterator:
    """The real function, on items whose number is known. It only moves them about."""
    made = evaluate(cls, *columns, **options)
    rows = tuple(itertools.islice(made, iteration.MAX_UNROLL + 1))
    if len(rows) > iteration.MAX_UNROLL:
        raise Unsupported(f"more than {iteration.MAX_UNROLL:,} items from {cls.__name__}")
    return Iterator(cls, abstract.indexed(rows))


@implements(itertools.combinations_with_replacement, raw=True)
def _combinations_with_replacement(iterable: Traced, r: Traced) -> Iterator:
    length = static_value(r, "the length of a combination")
    return _of_rows(itertools.combinations_with_replacement, iteration.unpack(iterable), length)


def _unchanging(iterable: Traced, function: str) -> Traced:
    """Such items can be read at any time, and not just when Python would."""
    if isinstance(iterable, ListValue):
        current().freeze(iterable)
    elif class_of(iterable) not in (tuple, range, str):
        raise refuse(f"{function} of", iterable)
    return iterable


@implements(itertools.zip_longest, raw=True)
def _zip_longest(*iterables: Traced, fillvalue: Traced = None) -> Iterator:
    columns = [iteration.unpack(_unchanging(x, "zip_longest")) for x in iterables]
    return _of_rows(itertools.zip_longest, *columns, fillvalue=fillvalue)


@implements(itertools.tee, raw=True)
def _tee(iterable: Traced, n: Traced = 2, /) -> tuple[Iterator, ...]:
    copies = evaluate(itertools.tee, (), static_value(n, "a number of iterators"))
    return tuple(Iterator(type(copy), sequences.indexed(_unchanging(iterable, "tee"))) for copy in copies)
