"""Rewrites a draw of a few numbers, or of one item, as single numbers, which `runtime.random` gets without Python.

NumPy takes the same steps, so the numbers and the generator's state are the same. It pays only in a loop.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from jitcore.ir.types import F64, I64
from jitcore.ir.values import Value, product, static
from jitcore.runtime.random.distributions import BY_EXTENTS, DISTRIBUTIONS, LONG, by_name
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import require
from jitcore.trace.core.values import Array, Int, Number, Operand, Traced, as_number, class_of, number, value_of
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.random.arguments import is_count, is_vector
from jitcore.trace.numpy.reductions import reductions, scans

_FEW = 64  # numbers
_NATIVE = (int, float, np.int64, np.float64)
_TOLERANCE = 1e-9  # of the sum of probabilities: well within NumPy's, however they are summed

Draw = Callable[..., Traced]  # calls a method of one generator, by name


def draw(cls: type, call: Draw, method: str, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Traced:
    """`cls` is the generator's."""
    result: Operand | None = None
    if current().loop_depth > 0 and method in DISTRIBUTIONS and cls in DISTRIBUTIONS[method].by_class():
        is_one_choice = method == "choice" and len(args) == 1 and keywords.keys() <= {"p"}
        result = _choice(call, args[0], keywords.get("p")) if is_one_choice else _few(cls, call, method, args, keywords)
    return call(method, *args, **keywords) if result is None else result


def trial(
    generator: object, method: str, args: Sequence[Traced], keywords: Mapping[str, Traced]
) -> Callable[..., object]:
    """What a probe calls. The type of one number does not depend on the parameters, so any that are valid will do."""
    function: Callable[..., object] = getattr(generator, method)
    parameters = DISTRIBUTIONS[method].parameters if method in DISTRIBUTIONS else ()
    given = by_name([parameter.name for parameter in parameters], args, keywords)
    if not given or not all(class_of(x) in _NATIVE for x in given.values()):
        return function
    return lambda *_, **__: function(*(parameter.example for parameter in parameters))


def _drawn(call: Draw, method: str, /, *args: Traced, **keywords: Traced) -> Value:
    return value_of(as_number(call(method, *args, **keywords)))


def _few(cls: type, call: Draw, method: str, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Array | None:
    names = [parameter.name for parameter in DISTRIBUTIONS[method].parameters]
    if method in BY_EXTENTS:
        args, keywords = (), {} if keywords else {"size": tuple(args)}
    if (given := by_name([*names, "size"], args, keywords)) is None:
        return None
    size = given.pop("size", None)
    sizes = size if isinstance(size, tuple | list) else [size]
    if not (sizes and all(map(is_count, sizes)) and all(class_of(x) in _NATIVE for x in given.values())):
        return None
    shape = [value_of(as_number(n)) for n in sizes]
    if min(static(n) or 0 for n in shape) <= 0 or (static(product(shape)) or 0) > _FEW:
        return None
    b, integers = builder(), LONG.dtype if cls is np.random.RandomState else I64.dtype
    result = arrays.allocate(integers if DISTRIBUTIONS[method].gives_integers else F64.dtype, arrays.as_shape(sizes))
    element = result.type.element
    b.serial_nest(result.extents, lambda *at: b.store(b.cast(_drawn(call, method, **given), element), result.value, at))
    return result


def _choice(call: Draw, a: Traced, p: Traced) -> Number | None:
    if not (p is None or is_vector(p)):
        return None
    if is_count(a) and p is not None:
        return number(_position(call, arrays.convert(a, I64, checked=True), p), int)
    if not is_vector(a):
        return None
    items = arrays.asarray(a)
    require(builder().apply("greater", items.extents[0], 0), ValueError, "a cannot be empty")
    return number(arrays.load(items, [_position(call, items.extents[0], p)]))


def _position(call: Draw, count: Value, p: Traced) -> Value:
    if p is None:
        return _drawn(call, "choice", number(count, int))
    weights = arrays.asarray(p)

    def by_numpy() -> Int:
        return number(_drawn(call, "choice", positions(count, weights), p=p), int)

    def by_search() -> Int:
        return number(arrays.as_index(reductions.sum_(cumulative(weights) <= as_number(call("random")))), int)

    if weights.dtype != F64.dtype:
        return value_of(by_numpy())
    return arrays.as_index(flow.branch(are_probabilities(weights, count), by_search, by_numpy))


def cumulative(weights: Array) -> Array:
    """The last running sum is scaled to 1, and so is above any number that is drawn."""
    running = arrays.asarray(scans.cumulate(np.add, weights))
    return arrays.asarray(running / number(arrays.load(running, [weights.extents[0] - 1])))


def positions(count: Value, weights: Array) -> Array:
    """In place of a count, since a probe can match an array's length to the weights'. One too many is error enough."""
    return arrays.generate(I64.dtype, [builder().clamp(count, 0, weights.extents[0] + 1)], lambda i: i)


def are_probabilities(weights: Array, count: Value) -> Value:
    """So clearly that NumPy is sure to accept them."""
    b = builder()
    total = value_of(as_number(reductions.sum_(weights)))
    conditions = [
        b.apply("equal", weights.extents[0], count),
        b.apply("less", b.apply("absolute", b.apply("subtract", total, 1)), _TOLERANCE),
        abstract.truth(reductions.reduce_ufunc(np.logical_and, weights >= 0)),
    ]
    return b.all(conditions)
