"""The functions of NumPy's that call a Python function for each part of an array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jitcore.trace.python.models.primitives import require_statically


def vectorized(function: Callable[..., Any], otypes: Any, /, *args: Any) -> Any:
    """The function gets Python numbers, except in one extra call that finds the result's dtype."""
    operands = [np.asarray(arg) for arg in args]
    if otypes is not None:
        require_statically(len(otypes) == 1, "np.vectorize with several results", "give each its own function")
        return _element_by_element(function, operands, otypes[0])
    for operand in operands:
        if operand.size == 0:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    first = function(*[operand.flat[0] for operand in operands])
    is_number = isinstance(first, (int, float, complex, np.number, np.bool_))
    require_statically(is_number, "np.vectorize on a function that need not give one number", "pass `otypes`")
    return _element_by_element(function, operands, np.asarray(first).dtype)


def _element_by_element(function: Callable[..., Any], operands: list[Any], dtype: Any) -> Any:
    spread = np.broadcast_arrays(*operands)
    result = np.empty(spread[0].shape, dtype)
    for index in np.ndindex(spread[0].shape):
        result[index] = function(*[operand[index].item() for operand in spread])
    return result


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **keywords: Any) -> Any:
    rows = np.moveaxis(np.asarray(arr), axis, -1)
    outer = rows.shape[:-1]
    if 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = np.asarray(func1d(rows[(0,) * len(outer)], *args, **keywords))
    results = np.zeros(outer + first.shape, first.dtype)
    results[(0,) * len(outer)] = first
    for position, index in enumerate(np.ndindex(outer)):
        if position:
            results[index] = np.asarray(func1d(rows[index], *args, **keywords))
    own, start = tuple(range(len(outer), results.ndim)), axis % rows.ndim
    return np.moveaxis(results, own, tuple(range(start, start + first.ndim)))


def piecewise(x: Any, conditions: list[Any], pieces: list[Any], /, *args: Any, **keywords: Any) -> Any:
    """Each condition is a mask of the array's shape. A piece with no condition is for the elements that meet none."""
    result, unmet = np.zeros_like(x), np.ones(x.shape, bool)
    for condition in conditions:
        unmet &= ~condition
    for condition, piece in zip([*conditions, unmet], pieces):  # noqa: B905
        if not callable(piece):
            result[condition] = piece
        elif (chosen := x[condition]).size:
            result[condition] = piece(chosen, *args, **keywords)
    return result
