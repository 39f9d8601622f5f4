"""What site templates call on behalf of compiled code, mostly to put a result in the form that it expects."""

from __future__ import annotations

import collections
import itertools
import logging
import operator
import random
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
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


def overwrite(target: list[Any] | dict[Any, Any], contents: Any) -> None:
    target.clear()
    target.extend(contents) if isinstance(target, list) else target.update(contents)


def compare(name: str, left: list[Any], right: list[Any]) -> bool:
    return bool(getattr(operator, name)(left, right))


def sorting_order(ranks: list[Any], reverse: bool) -> NDArray[np.int64]:
    return np.array(sorted(range(len(ranks)), key=ranks.__getitem__, reverse=reverse), np.int64)


def set_order(items: list[Any]) -> NDArray[np.int64]:
    """The positions of distinct items, in the order of a set that gets them one by one."""
    positions = {item: position for position, item in enumerate(items)}
    return np.array([positions[item] for item in set(items)], np.int64)


def replay_set(history: tuple[tuple[Any, ...], ...]) -> set[Any]:
    """Each step is the name of a method and its operands. Where that gives a set, the next step applies to that."""
    items: set[Any] = set()
    for name, *operands in history:
        result = vars(set)[name](items, *(set_operand(kind, x) for kind, x in operands))
        items = result if isinstance(result, set) else items
    return items


def set_operand(kind: str, x: Any) -> Any:
    """A set makes room at once for the items of a set or a dict, which can change its order."""
    return replay_set(x) if kind == "set" else dict.fromkeys(x) if kind == "dict" else x


def deque_of_ring(ring: list[Any], first: int, count: int, maxlen: int | None) -> collections.deque[Any]:
    return collections.deque((ring[first:] + ring[:first])[:count], maxlen)


def set_of_table(keys: list[Any], codes: list[int]) -> set[Any]:
    """The set that a hash table holds. In every table, a negative code marks a removed entry."""
    return {key for key, code in zip(keys, codes, strict=True) if code >= 0}


def dict_of_table(keys: list[Any], values: list[Any], codes: list[int]) -> dict[Any, Any]:
    return {key: value for key, value, code in zip(keys, values, codes, strict=True) if code >= 0}


def counter_of_table(*table: list[Any]) -> collections.Counter[Any]:
    return collections.Counter(dict_of_table(*table))


def defaultdict_of_table(factory: Callable[[], Any] | None, *table: list[Any]) -> collections.defaultdict[Any, Any]:
    return collections.defaultdict(factory, dict_of_table(*table))


def machine_int(value: int) -> int:
    if not -(2**63) <= value < 2**63:
        raise NeedsPython("a Python int needs more than 64 bits")
    return value


def code_points(text: str | bytes) -> NDArray[Any]:
    if isinstance(text, bytes):
        return np.frombuffer(text, np.uint8)
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def text_of(codes: NDArray[Any]) -> str | bytes:
    return codes.tobytes() if codes.itemsize == 1 else codes.tobytes().decode("utf-32-le", "surrogatepass")


def cut_text(text: str | bytes, ends: NDArray[np.int64]) -> list[str | bytes]:
    return [text[start:end] for start, end in itertools.pairwise([0, *ends.tolist()])]


def number_array(items: list[Any], cls: type) -> NDArray[Any]:
    """A caller's list, of which the guards have seen only that it starts with numbers of this class."""
    if set(map(type, items)) != {cls}:
        raise NeedsPython("a list holds items of other types than it did before")
    try:
        return np.array(items, cls)
    except OverflowError:
        raise NeedsPython("a Python int needs more than 64 bits") from None


def is_set(event: threading.Event) -> bool:
    return bool(threading.Event.is_set(event))


def warn(message: Any, category: type[Warning] | None, file: str, line: int) -> None:
    """`warnings.warn`, as if from that line of the module that was loaded from the file."""
    namespaces = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    namespace = next((names for names in namespaces if names.get("__file__") == file), _NO_MODULE)
    registry = namespace.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, category or UserWarning, file, line, namespace["__name__"], registry)


def log(logger: Any, level: int, place: tuple[str, int, str], message: object, *args: object) -> None:
    """`logger.log`, as if from that file, line and function. With no logger it is `logging.log`."""
    if logger is None:
        logger = logging.getLogger()
        if not logger.handlers:
            logging.basicConfig()
    if logger.isEnabledFor(level):
        file, line, function = place
        logger.handle(logger.makeRecord(logger.name, level, file, line, message, args, None, function))
