"""Python's built-in functions, and the few from `itertools`, `functools` and `operator` that numerical code uses."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import C128, F64
from jitcore.ir.values import Value, const, product
from jitcore.trace import attributes, boxing, calls, columns, flow, iteration, operators
from jitcore.trace.callables import Bound, Intrinsic
from jitcore.trace.context import builder, current, evaluate, fail, require, static_value
from jitcore.trace.iteration import Indexed, Iterator
from jitcore.trace.numpy import arrays, indexing
from jitcore.trace.python import containers, numbers
from jitcore.trace.registry import implements
from jitcore.trace.signals import Unsupported
from jitcore.trace.state import DictValue, ListValue, new_dict, new_list
from jitcore.trace.values import (
    UNBOUND,
    Array,
    Marker,
    Scalar,
    Traced,
    Union,
    class_of,
    is_number,
    is_static,
    number,
    value_of,
)

_EMPTY = Marker("no item yet")

# Conversions


def real_number(x: Traced, what: str) -> Value:
    """The value of a real scalar, or of a 0-d array."""
    if isinstance(x, Array):
        if x.ndim:
            fail(TypeError, "only 0-dimensional arrays can be converted to Python scalars")
        x = arrays.only_element(x)
    if not is_number(x):
        if x is None or isinstance(x, tuple | list):
            fail(TypeError, f"{what} needs a real number, not {class_of(x).__name__!r}")
        raise operators.refuse(f"{what} of", x)
    if class_of(x) is complex:
        fail(TypeError, f"{what} needs a real number, not 'complex'")
    if type(x) is int and abs(x) >= 2**63:
        return const(evaluate(float, x), F64)
    value = value_of(x)
    return builder().pure(ops.REAL, value) if value.scalar.kind == "c" else value


def _folded(function: Any) -> Callable[[Callable[..., Any]], None]:
    """Register a handler for the calls that cannot be made right now."""

    def register(handler: Callable[..., Any]) -> None:
        def fold(*args: Traced, **keywords: Traced) -> Traced:
            known = is_static((*args, *keywords.values()))
            return evaluate(function, *args, **keywords) if known else handler(*args, **keywords)

        implements(function)(fold)

    return register


_folded(int)(lambda x: number(numbers.to_int(real_number(x, "int()")), int))
_folded(float)(lambda x: number(builder().cast(real_number(x, "float()"), F64), float))
implements(bool, operator.truth, raw=True)(lambda x=False: number(operators.truth(x), bool))
implements(abs, raw=True)(lambda x: operators.unary("abs", x))
implements(operator.index)(lambda x: number(indexing.as_index(x), int))
implements(str, raw=True)(lambda x="": str(x) if is_static(x) else boxing.deferred(str, str, x))
implements(slice, raw=True)(lambda *parts: evaluate(slice, *parts))


@_folded(complex)
def _complex(real: Traced = 0.0, imag: Traced = UNBOUND) -> Traced:
    b = builder()
    if imag is UNBOUND:
        return number(b.cast(value_of(arrays.only_element(real) if isinstance(real, Array) else real), C128), complex)
    return number(b.pure(ops.COMPLEX, *(b.cast(real_number(x, "complex()"), F64) for x in (real, imag))), complex)


@_folded(round)
def _round(x: Traced, ndigits: Traced = None) -> Traced:
    if ndigits is None:
        value = real_number(x, "round()")
        return number(numbers.to_int(builder().apply("rint", value) if value.scalar.kind == "f" else value), int)
    if not is_number(x):
        raise operators.refuse("round() of", x)
    # Python rounds by way of the decimal digits, which no short formula reproduces.
    return boxing.call_number(int if class_of(x) is bool else class_of(x), round, x, ndigits)


implements(divmod, raw=True)(lambda x, y: (operators.binary("floordiv", x, y), operators.binary("mod", x, y)))


@_folded(pow)
def _pow(base: Traced, exp: Traced, mod: Traced = None) -> Traced:
    if mod is None:
        return operators.binary("pow", base, exp)
    if not all(class_of(x) is int for x in (base, exp, mod)):
        raise operators.refuse("pow() with a modulus on", base, exp, mod)
    return boxing.call_number(int, pow, base, exp, mod)


for _name in operators.UFUNCS:
    _apply = operators.unary if _name in ("neg", "pos", "invert", "abs") else operators.binary
    implements(getattr(operator, f"{_name}_" if _name in ("and", "or") else _name), raw=True)(
        functools.partial(_apply, _name)
    )

# Objects

implements(len, raw=True)(iteration.length)
implements(type, raw=True)(lambda x: flow.split(x, class_of))
implements(callable, raw=True)(
    lambda x: flow.split(x, lambda y: any("__call__" in vars(c) for c in class_of(y).__mro__))
)
implements(functools.partial, raw=True)(lambda function, /, *args, **keywords: Bound(function, args, keywords))
implements(setattr, raw=True)(lambda x, name, value: attributes.set_attribute(x, static_value(name, "a name"), value))


@implements(isinstance, raw=True)
def _isinstance(x: Traced, classes: Traced) -> Traced:
    return flow.split(x, lambda option: evaluate(issubclass, class_of(option), static_value(classes, "a class")))


@implements(getattr, raw=True)
def _getattr(x: Traced, name: Traced, default: Traced = UNBOUND) -> Traced:
    return flow.split(name, lambda known: attributes.get_attribute(x, static_value(known, "a name"), default))


@implements(hasattr, raw=True)
def _hasattr(x: Traced, name: Traced) -> Traced:
    if isinstance(x, Array | Scalar):
        return hasattr(x.cls, static_value(name, "a name"))
    return flow.split(_getattr(x, name, _EMPTY), lambda found: found is not _EMPTY)


@implements(print, raw=True)
def _print(*args: Traced, **keywords: Traced) -> None:
    for x in args:
        if getattr(x, "path", None) is not None and x in current().inputs.changed:
            raise Unsupported("printing an object whose changes have not been written back yet")
    boxing.call(print, *args, outside=True, **keywords)


# Iterables


@implements(range)
def _range(*args: Traced) -> Traced:
    bounds = [number(indexing.as_index(x), int) for x in args]
    if is_static(tuple(bounds)) or not 1 <= len(bounds) <= 3:
        return evaluate(range, *bounds)
    return iteration.Range(0, bounds[0], 1) if len(bounds) == 1 else iteration.Range(*[*bounds, 1][:3])


def _combined(cls: type, count: Value, item: Callable[[Value], Traced], *sources: Indexed) -> Iterator:
    lists = [watched for source in sources for watched in source.lists]
    exhausted = sources[0].exhausted if sources else lambda: None
    return Iterator(cls, Indexed(count, item, any(source.mixed for source in sources), lists, exhausted))


@implements(enumerate, raw=True)
def _enumerate(iterable: Traced, start: Traced = 0) -> Traced:
    items, first = iteration.indexed(iterable), number(indexing.as_index(start), int)
    return _combined(enumerate, items.count, lambda i: (first + number(i, int), items.item(i)), items)


@implements(zip, raw=True)
def _zip(*iterables: Traced, strict: Traced = False) -> Traced:
    b, sources = builder(), [iteration.indexed(x) for x in iterables]
    counts = [iteration.size(source) for source in sources] or [const(0)]
    shortest = functools.reduce(lambda m, n: b.apply("minimum", m, n), counts)
    items = _combined(zip, shortest, lambda i: tuple(source.item(i) for source in sources), *sources)
    if static_value(strict, "`strict`"):
        assert isinstance(items.source, Indexed)
        equal = b.all(b.apply("equal", n, counts[0]) for n in counts)
        items.source.exhausted = lambda: require(equal, ValueError, "zip() arguments have different lengths")
    return items


@implements(reversed, raw=True)
def _reversed(sequence: Traced) -> Traced:
    items = iteration.indexed(sequence)
    return _combined(reversed, items.count, lambda i: items.item(items.count - 1 - i), items)


@implements(map, raw=True)
def _map(function: Traced, *iterables: Traced) -> Traced:
    rows = _zip(*iterables).source
    return _combined(map, rows.count, lambda i: calls.call(function, rows.item(i), {}), rows)


@implements(filter, raw=True)
def _filter(function: Traced, iterable: Traced) -> Traced:
    def produce(consume: iteration.Consumer, stop: iteration.Stop | None) -> None:
        def body(item: Traced) -> None:
            kept = operators.truth(item if function is None else calls.call(function, [item], {}))
            flow.branch(kept, lambda: consume(item), lambda: None)

        iteration.for_each(iterable, body, stop=stop)

    return Iterator(filter, produce)


@implements(itertools.product, raw=True)
def _product(*iterables: Traced, repeat: Traced = 1) -> Traced:
    b, sources = builder(), [iteration.indexed(x) for x in iterables] * static_value(repeat, "`repeat`")
    counts = [iteration.size(source) for source in sources]

    def item(i: Value) -> Traced:
        positions = [
            b.apply("remainder", b.apply("floor_divide", i, product(counts[k + 1 :])), n) for k, n in enumerate(counts)
        ]
        return tuple(source.item(position) for source, position in zip(sources, positions, strict=True))

    return _combined(itertools.product, product(counts), item, *sources)


@implements(np.ndindex, raw=True)
def _ndindex(*shape: Traced) -> Traced:
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(*(calls.call(range, [n], {}) for n in extents))


@implements(itertools.pairwise, raw=True)
def _pairwise(iterable: Traced) -> Traced:
    items = iteration.indexed(iterable)
    return _combined(itertools.pairwise, items.count - 1, lambda i: (items.item(i), items.item(i + 1)), items)


implements(iter, raw=True)(lambda x: x if isinstance(x, Iterator) else Iterator(object, iteration.indexed(x)))
implements(list, raw=True)(lambda x=(): iteration.to_list(x))
implements(tuple, raw=True)(lambda x=(): tuple(iteration.unpack(x)))


@implements(dict, raw=True)
def _dict(source: Traced = (), /, **keywords: Traced) -> Traced:
    if isinstance(source, DictValue):
        return new_dict(containers.entries(source) | keywords)
    result = new_dict({})
    iteration.for_each(source, lambda pair: containers.set_item(result, *iteration.unpack(pair, 2)))
    return new_dict(containers.entries(result) | keywords)


# Folds


@implements(functools.reduce, raw=True)
def fold(function: Traced, iterable: Traced, initial: Traced = _EMPTY, *, empty: type[Exception] = TypeError) -> Traced:
    total = flow.local_slot(initial)
    if initial is _EMPTY and not isinstance(iterable, Iterator | Union):
        items = iteration.indexed(iterable)
        require(builder().apply("greater", items.count, 0), empty, "the iterable is empty")
        total.value = items.item(const(0))
        iterable = Indexed(items.count - 1, lambda i: items.item(i + 1), items.mixed, items.lists)

    def step(item: Traced) -> None:
        def update(old: Traced) -> Traced:
            return item if old is _EMPTY else calls.call(function, [old, item], {})

        current().journal.set(
            total, flow.split(total.value, update) if _may_be_empty(total.value) else update(total.value)
        )

    iteration.for_each(iterable, step)
    if not _may_be_empty(total.value):
        return total.value
    return flow.split(total.value, lambda x: fail(empty, "the iterable is empty") if x is _EMPTY else x)


def _may_be_empty(x: Traced) -> bool:
    return any(option is _EMPTY for option in (x.options if isinstance(x, Union) else [x]))


implements(sum, raw=True)(lambda iterable, /, start=0: fold(operator.add, iterable, start))
implements(any, raw=True)(lambda x: iteration.exists(x, operators.truth))


@implements(all, raw=True)
def _all(iterable: Traced) -> Traced:
    b = builder()
    failed = iteration.exists(iterable, lambda item: b.apply("logical_not", operators.truth(item)))
    return number(b.apply("logical_not", value_of(failed)), bool)


def _extreme(beats: str, *args: Traced, key: Traced = None, default: Traced = UNBOUND) -> Traced:
    """`min` and `max` keep the first of equal items, and so also whatever stands before a NaN."""
    items = args[0] if len(args) == 1 else args

    def better(old: Traced, new: Traced) -> Traced:
        if class_of(old) is class_of(new) is int:
            return number(builder().apply("maximum" if beats == "gt" else "minimum", value_of(old), value_of(new)), int)
        ranks = (new, old) if key is None else (new[0], old[0])
        return flow.branch(operators.truth(operators.binary(beats, *ranks)), lambda: new, lambda: old)

    def choose() -> Traced:
        ranked = items if key is None else _map(Intrinsic("key", lambda x: (calls.call(key, [x], {}), x)), items)
        best = fold(Intrinsic("max" if beats == "gt" else "min", better), ranked, empty=ValueError)
        return best if key is None else best[1]

    if default is UNBOUND:
        return choose()
    items = iteration.to_list(items)
    return flow.branch(operators.truth(items), choose, lambda: default)


implements(max, raw=True)(functools.partial(_extreme, "gt"))
implements(min, raw=True)(functools.partial(_extreme, "lt"))


@implements(next, raw=True)
def _next(iterator: Traced, default: Traced = UNBOUND) -> Traced:
    first = flow.local_slot(_EMPTY)

    def keep(item: Traced) -> Value:
        current().journal.set(first, item)
        return operators.truth(True)

    iteration.exists(iterator, keep)
    return flow.split(
        first.value, lambda x: x if x is not _EMPTY else fail(StopIteration, "") if default is UNBOUND else default
    )


@implements(sorted, raw=True)
def _sorted(iterable: Traced, /, *, key: Traced = None, reverse: Traced = False) -> Traced:
    items = iteration.to_list(iterable)
    ranks = items if key is None else iteration.to_list(_map(key, items))
    reverse, known = static_value(reverse, "`reverse`"), calls.plain(ranks)
    if isinstance(known, list) and is_static(tuple(known)):
        order = evaluate(sorted, range(len(known)), key=known.__getitem__, reverse=reverse)
        return new_list(containers.get_item(items, k) for k in order)
    boxer, result = boxing.Boxer(), boxing.Result()
    count = containers.list_length(items)
    positions = result.array(boxing.RESULT, np.dtype(np.int64), [count], [0], packed=True)
    result.emit(boxer, boxer.apply(sorting_order, ranks, reverse), "sorted")
    stored = columns.to_columns(items.slot.value)
    if isinstance(known, list):
        return new_list(columns.read(stored, builder().load(positions.value, [k])) for k in range(len(known)))
    return ListValue(
        columns.generate(stored.element, count, lambda i: columns.read(stored, builder().load(positions.value, [i])))
    )


def sorting_order(ranks: list[Any], reverse: bool) -> Any:
    return np.array(sorted(range(len(ranks)), key=ranks.__getitem__, reverse=reverse), np.int64)
