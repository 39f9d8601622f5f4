"""What site templates wrap around a library call, so that its result is in the form that compiled code expects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jitcore.runtime.abi import UnexpectedResult

Orders = tuple[int, ...] | list["Orders"] | None  # for an array its axes, slowest first; for a sequence one per item


def call_method(name: str, owner: Any, /, *args: Any, **keywords: Any) -> Any:
    return getattr(owner, name)(*args, **keywords)


def call_global_random(name: str, /, *args: Any, **keywords: Any) -> Any:
    """By name, because a saved bound method would carry a copy of the global state with it."""
    return getattr(np.random, name)(*args, **keywords)


def packed(result: Any, orders: Orders, *arguments: Any) -> Any:
    """The result with each array contiguous in its expected order. Which one NumPy picks can depend on sizes."""
    if isinstance(orders, list):
        fits = isinstance(result, tuple | list) and len(result) == len(orders)
        return [packed(*pair, *arguments) for pair in zip(result, orders, strict=True)] if fits else result
    if orders is None or type(result) is not np.ndarray or result.ndim != len(orders):
        return result
    if (permuted := result.transpose(orders)).flags.c_contiguous:
        return result
    if any(np.may_share_memory(result, argument) for argument in arguments):
        raise UnexpectedResult(result)  # a copy would not see later writes to the argument
    return permuted.copy().transpose(np.argsort(orders))


def real_and_complex(result: Any) -> tuple[int, Any, Any]:
    """Whether the result is complex, then a real and a complex version of it. One of the two is the result itself."""
    parts: Sequence[Any] = result if isinstance(result, tuple) else [result]
    is_complex = np.iscomplexobj(parts[0])
    others = [part.real.copy() if is_complex else part.astype(np.result_type(part, np.complex64)) for part in parts]
    other = tuple.__new__(type(result), others) if isinstance(result, tuple) else others[0]
    return (1, other, result) if is_complex else (0, result, other)
