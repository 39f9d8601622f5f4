"""What site templates call to reach a library, and to put its result in the form that compiled code expects."""

from __future__ import annotations

import functools
import logging
import random
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.runtime.calling.abi import UnexpectedResult
from jitcore.runtime.calling.sites import NeedsPython

_NO_MODULE: dict[str, Any] = {"__name__": "__main__"}

Orders = tuple[int, ...] | list["Orders"] | None  # for an array its axes, slowest first; for a sequence one per item

_C_ORDERS = {tuple(range(rank)) for rank in range(8)}


def call_method(name: str, owner: object, /, *args: object, **keywords: object) -> Any:
    return getattr(owner, name)(*args, **keywords)


def scattered_product(data: Any, indices: Any, indptr: Any, factor: Any, rows: int) -> NDArray[Any]:
    """The reference meaning of the `scattered_product` op: a CSC matrix times a dense factor."""
    out, entries = np.zeros((rows, *factor.shape[1:]), factor.dtype), slice(indptr[-1])
    np.add.at(out, indices[entries], (data[entries] * np.repeat(factor, np.diff(indptr), axis=0).T).T)
    return out


def sparse_product(matrix: Any, vector: Any, *arrays: object) -> Any:
    """The matrix's own `arrays` are passed so that the compiler knows that they are read."""
    return matrix @ vector


def call_global_random(name: str, /, *args: object, **keywords: object) -> Any:
    """Call a function of `np.random` by name. A saved bound method would carry a copy of the global state."""
    return getattr(np.random, name)(*args, **keywords)


def call_python_random(name: str, /, *args: object, **keywords: object) -> Any:
    return getattr(random._inst, name)(*args, **keywords)


def packed(result: Any, orders: Orders, *arguments: object) -> Any:
    """The result with each array contiguous in its expected order. Which one NumPy picks can depend on sizes."""
    if isinstance(orders, list):
        if not isinstance(result, (tuple, list)) or len(result) != len(orders):
            return result
        return [x if order is None else packed(x, order, *arguments) for x, order in zip(result, orders)]  # noqa: B905
    if orders is None or type(result) is not np.ndarray or (orders in _C_ORDERS and result.flags.c_contiguous):
        return result
    if result.ndim != len(orders) or (permuted := result.transpose(orders)).flags.c_contiguous:
        return result
    if any(np.may_share_memory(result, argument) for argument in arguments):
        raise UnexpectedResult(result)  # a copy would not see later writes to the argument
    return permuted.copy().transpose(np.argsort(orders))


def real_and_complex(result: object) -> tuple[int, Any, Any]:
    """Whether the result is complex, then a real and a complex one. The one that is not the result is never read."""
    parts: Sequence[Any] = result if isinstance(result, tuple) else [result]
    if not hasattr(parts[0], "dtype"):
        raise UnexpectedResult(result)  # np.poly of no roots is a Python float
    is_complex = parts[0].dtype.kind == "c"
    others = [_counterpart(part, is_complex) for part in parts]
    other = tuple.__new__(type(result), others) if isinstance(result, tuple) else others[0]
    return (1, other, result) if is_complex else (0, result, other)


def _counterpart(x: Any, is_complex: bool) -> Any:
    dtype = x.real.dtype if is_complex else np.promote_types(x.dtype, np.complex64)
    return np.empty_like(x, dtype) if type(x) is np.ndarray else dtype.type(0)


def machine_int(value: int) -> int:
    if not -(2**63) <= value < 2**63:
        raise NeedsPython("a Python int needs more than 64 bits")
    return value


def is_set(event: threading.Event) -> bool:
    return bool(threading.Event.is_set(event))


def warn(message: Any, category: type[Warning] | None, file: str, line: int) -> None:
    """`warnings.warn`, as if from that line of the module that was loaded from the file."""
    name = _module_name(file, len(sys.modules))
    if name is not None and _namespace(name).get("__file__") != file:
        _module_name.cache_clear()
        name = _module_name(file, len(sys.modules))
    namespace = _NO_MODULE if name is None else _namespace(name)
    registry = namespace.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, category or UserWarning, file, line, namespace["__name__"], registry)


@functools.lru_cache
def _module_name(file: str, module_count: int) -> str | None:
    """The search takes hundreds of times as long as a warning, so it is repeated only after an import."""
    return next((name for name in list(sys.modules) if _namespace(name).get("__file__") == file), None)


def _namespace(name: str) -> dict[str, Any]:
    """A plain `getattr` would run the code of a module whose import is lazy."""
    try:
        namespace: dict[str, Any] = object.__getattribute__(sys.modules.get(name), "__dict__")
    except AttributeError:
        return {}
    return namespace


def log(logger: Any, level: int, place: tuple[str, int, str], message: object, *args: object) -> None:
    """`logger.log`, as if from that file, line and function. With no logger it is `logging.log`."""
    if logger is None:
        logger = logging.getLogger()
        if not logger.handlers:
            logging.basicConfig()
    if logger.isEnabledFor(level):
        file, line, function = place
        logger.handle(logger.makeRecord(logger.name, level, file, line, message, args, None, function))
