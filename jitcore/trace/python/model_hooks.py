"""Sends parts of the standard library to their models, and gives those their primitives."""

from __future__ import annotations

import bisect
import functools
import heapq
import math
from collections.abc import Callable

import numpy as np

from jitcore.ir.types import F64, I64, scalar_type
from jitcore.ir.values import Value, const
from jitcore.runtime.calling import container_helpers
from jitcore.runtime.calling.guards import Known
from jitcore.runtime.calling.sites import NeedsPython
from jitcore.trace.boundary import python_calls
from jitcore.trace.boundary.bulk import dicts as copied_dicts
from jitcore.trace.control import flow
from jitcore.trace.core import abstract, value_tree
from jitcore.trace.core.context import Operands, builder, current
from jitcore.trace.core.errors import fail, require_machine_number
from jitcore.trace.core.models import visible_class
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Instance, ListValue
from jitcore.trace.core.values import Character, Text, Traced, class_of, is_number, number, value_of
from jitcore.trace.numpy.core import arrays
from jitcore.trace.python import containers, strings
from jitcore.trace.python.models import deques, dicts, heapq_bisect, primitives, sets

_U64 = scalar_type("uint64")
_GOLDEN_RATIO = int(2**64 / ((1 + math.sqrt(5)) / 2)) | 1  # multiplying by it scatters neighbouring keys


def call_model(model: Callable[..., object], /, *args: Traced, **keywords: Traced) -> Traced:
    return abstract.call(current().inputs.lift(model, Known(model)), args, keywords)


def in_any_order(x: Traced) -> Traced:
    return call_model(sets.in_any_order, x) if isinstance(x, Instance) and visible_class(x.cls) is set else x


def _heap_function(model: Callable[..., object], heap: Traced, *args: Traced) -> Traced:
    def apply(x: Traced) -> Traced:
        if not issubclass(class_of(x), list):
            fail(TypeError, "heap must be a list")
        if not isinstance(x, ListValue):
            raise refuse("a heap of class", x)
        return call_model(model, x, *args)

    return flow.split(heap, apply)


for _model in (deques.Deque, dicts.Counter, dicts.DefaultDict):
    implements(_model.stands_for, raw=True)(functools.partial(call_model, _model))
for _function in (
    heapq_bisect.heapify,
    heapq_bisect.heappop,
    heapq_bisect.heappush,
    heapq_bisect.heappushpop,
    heapq_bisect.heapreplace,
):
    implements(getattr(heapq, _function.__name__), raw=True)(functools.partial(_heap_function, _function))
for _search in (
    heapq_bisect.bisect_left,
    heapq_bisect.bisect_right,
    heapq_bisect.insort_left,
    heapq_bisect.insort_right,
):
    implements(getattr(bisect, _search.__name__), raw=True)(functools.partial(call_model, _search))

# Primitives


@implements(primitives.hash_code, raw=True)
def _hash_code(key: Traced) -> Traced:
    b = builder()
    current().note_operands(Operands.TEXT_KEY if isinstance(key, Text) else Operands.KEY)
    return flow.split_all(
        [key], lambda x: number(b.cast(b.apply("right_shift", _mixed(const(0, _U64), x), 2), I64), int)
    )


def _mixed(state: Value, key: Traced) -> Value:
    if isinstance(key, tuple):
        return functools.reduce(_mixed, key, state)
    b = builder()
    for word in (b.cast(_word(key), _U64), const(0, _U64)):
        state = b.apply("multiply", b.apply("bitwise_xor", state, word), const(_GOLDEN_RATIO, _U64))
        state = b.apply("bitwise_xor", state, b.apply("right_shift", state, 32))
    return state


def _word(key: Traced) -> Value:
    """An integer that is the same for equal keys, such as 1, 1.0 and True."""
    if isinstance(key, str | bytes | Character | Text) and strings.is_text(key):
        return strings.hash_word(key)
    if key is None:
        return const(-1)
    if not is_number(key) or value_of(key).scalar.kind == "c":
        raise refuse("a key of class", key)
    if value_of(key).scalar.kind != "f":
        return value_of(key)
    b, real = builder(), builder().cast(value_of(key), F64)
    require_machine_number(b.apply("equal", real, real), "a key is NaN, which Python finds by its identity")
    is_whole = b.all(
        [b.apply("equal", b.apply("floor", real), real), b.apply("less", b.apply("absolute", real), 2.0**63)]
    )
    bits = abstract.call_array_method("view", arrays.generate(F64.dtype, [const(1)], lambda i: real), np.int64)
    return b.select(is_whole, b.cast(b.select(is_whole, real, 0.0), I64), arrays.load(arrays.asarray(bits), [0]))


@implements(primitives.note_search, raw=True)
def _note_search() -> None:
    current().searches_tables = True


@implements(primitives.require_statically, raw=True)
def _require_statically(condition: Traced, what: str, fix: str) -> None:
    if condition is not True:
        raise Unsupported(what, fix)


@implements(primitives.is_surely_same, raw=True)
def _is_surely_same(pair: Traced, key: Traced) -> bool:
    return isinstance(pair, tuple) and value_tree.same(pair[0], key)


implements(primitives.is_known, raw=True)(lambda condition: condition is True)
implements(primitives.ask_for_index, raw=True)(copied_dicts.ask_for_index)
implements(primitives.publish_export, raw=True)(copied_dicts.publish)
implements(primitives.leave_to_python, raw=True)(functools.partial(fail, NeedsPython))


@implements(container_helpers.set_order, raw=True)
def _set_order(keys: ListValue) -> Traced:
    return python_calls.call_vector(I64.dtype, containers.list_length(keys), "set", container_helpers.set_order, keys)
