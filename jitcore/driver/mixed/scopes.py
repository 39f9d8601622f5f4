"""Looks at the variables of a driver's frame, without running any of the user's code."""

from __future__ import annotations

import ast
import inspect
import itertools
import math
import types
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeGuard

import numpy as np

from jitcore.driver.cost_model.work import UNKNOWN_COUNT
from jitcore.driver.mixed.outline import COMPREHENSIONS, Statement, replayed_call
from jitcore.trace.source.liveness import Names
from jitcore.utils import cells

LARGE = 4096  # elements, from which fusing a few operations repays a driver and a region
_MAX_ITEMS = 32  # of one container, that are looked at
_LABELLED = {("pandas", "Series"), ("pandas", "DataFrame"), ("xarray", "DataArray")}


def unbound(scope: types.FunctionType) -> Names:
    return frozenset(name for name, cell in cells.of(scope).items() if cells.is_empty(cell))


def values(scope: types.FunctionType, names: Iterable[str]) -> list[Any]:
    found = cells.of(scope)
    return [found[name].cell_contents for name in names if name in found and not cells.is_empty(found[name])]


def holds_large_array(items: Iterable[object], size: int = LARGE, depth: int = 2) -> bool:
    """Whether one of the items is an array of at least that size, or has one among its items or attributes."""
    return any(
        _size(x) >= size if _is_array(x) else depth and holds_large_array(_parts(x), size, depth - 1) for x in items
    )


def _is_array(x: object) -> TypeGuard[Any]:
    """A subclass of the user's has a module of its own, so none of its code is run."""
    return type(x) is np.ndarray or (type(x).__module__.partition(".")[0], type(x).__name__) in _LABELLED


def _size(x: Any) -> int:
    try:
        return int(x.size)
    except Exception:  # a Series, a frame or a DataArray whose `__init__` has yet to finish
        return 0


def _parts(x: Any) -> Iterable[Any]:
    cls = type(x)
    if cls is tuple or cls is list:
        return list(x[:_MAX_ITEMS])
    return list(itertools.islice(x.values() if cls is dict else _attributes(x), _MAX_ITEMS))


def _attributes(x: object) -> Iterator[object]:
    cls = type(x)
    if issubclass(cls, type | types.ModuleType):
        return
    if cls.__dictoffset__ and type(inspect.getattr_static(cls, "__dict__", None)) is types.GetSetDescriptorType:
        yield from list(object.__getattribute__(x, "__dict__").values())
    for base in cls.__mro__:
        for slot in list(vars(base).values()) if "__slots__" in vars(base) else ():
            if type(slot) is types.MemberDescriptorType and slot.__objclass__ is base:
                with suppress(AttributeError):  # it is empty
                    yield slot.__get__(x)


def repetitions(scope: types.FunctionType, loops: Iterable[Statement]) -> int:
    """About how often the innermost of these running loops repeats its body, in one call."""
    return math.prod(_trip_count(scope, loop) for loop in loops)


def items_around(scope: types.FunctionType, statement: Statement, node: ast.expr | None) -> int:
    """About how often the comprehensions around the node evaluate it."""
    around = [x for x in statement.own_nodes if isinstance(x, COMPREHENSIONS) and node in list(ast.walk(x))]
    iterables = [clause.iter for comprehension in around for clause in comprehension.generators]
    return math.prod(length_of(scope, iterable) for iterable in iterables) if iterables else UNKNOWN_COUNT


def length_of(scope: types.FunctionType, iterable: ast.expr) -> int:
    """About how many items an expression will give, going by the variables that it names or zips."""
    parts = (
        iterable.args
        if isinstance(iterable, ast.Call) and replayed_call(iterable) not in (None, "range")
        else [iterable]
    )
    return _shortest(values(scope, [x.id for x in parts if isinstance(x, ast.Name)]))


def _trip_count(scope: types.FunctionType, loop: Statement) -> int:
    sources = values(scope, loop.sources.values())
    if sources and isinstance(loop.node, ast.For) and replayed_call(loop.node.iter) == "range":
        sources = [range(*sources)] if all(isinstance(x, int | np.integer) for x in sources) else []
    return _shortest(sources)


def _shortest(sources: Iterable[Any]) -> int:
    sized = [x for x in sources if type(x) in (range, tuple, list, dict, str) or (_is_array(x) and x.ndim)]
    return min((len(x[: 2**62] if type(x) is range else x) for x in sized), default=UNKNOWN_COUNT)
