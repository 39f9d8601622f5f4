"""Walking nested values, and copying them without losing how their arrays lie in memory."""

import copy
import dataclasses
from collections.abc import Iterator

import numpy as np
from numpy.lib.array_utils import byte_bounds

ALIGNMENT = 64


def _index(index) -> str:
    return repr((type(index), index.dtype, index.names, getattr(index, "freq", None), index.tolist()))


def _values(series):
    return repr(series.tolist()) if (values := np.array(series)).dtype == object else values


def _compressed(matrix) -> dict:
    return {name: copy.copy(getattr(matrix, name)) for name in ("shape", "data", "indices", "indptr")}


def _labels(x) -> dict:
    return {"index": _index(x.index), "attrs": x.attrs, "flags": x.flags.allows_duplicate_labels}


# What can be seen of other libraries' arrays. Their values are copied, since who shares those is the library's affair.
LIBRARY_PARTS = {
    "Series": lambda x: {"values": _values(x), "dtype": str(x.dtype), "name": repr(x.name), **_labels(x)},
    "DataFrame": lambda x: {"columns": [column for _, column in x.items()], **_labels(x)},
    "DataArray": lambda x: {"values": np.array(x), "labels": repr(x.to_dict(data="list", encoding=True) | {"data": 0})},
    **dict.fromkeys(("csr_array", "csc_array", "csr_matrix", "csc_matrix"), _compressed),
    **{name: lambda x: {"labels": _index(x)} for name in ("Index", "RangeIndex", "DatetimeIndex")},
}


def _is_plain_object(value) -> bool:
    is_array = hasattr(value, "__array__") and not dataclasses.is_dataclass(value)
    return hasattr(value, "__dict__") and not hasattr(value, "__name__") and not is_array


def walk(value: object, path: str) -> Iterator[tuple[str, object]]:
    """Yield (path, leaf) for everything inside a value. A container's leaf is its type and its keys."""
    if isinstance(value, tuple | list):
        children = {f"[{index}]": item for index, item in enumerate(value)}
    elif isinstance(value, dict):
        children = {f"[{key!r}]": item for key, item in value.items()}
    elif library_parts := LIBRARY_PARTS.get(type(value).__name__):
        children = {f".{name}": part for name, part in library_parts(value).items()}
    elif _is_plain_object(value):
        children = {f".{name}": item for name, item in sorted(vars(value).items())}
    else:
        yield path, value
        return
    yield path, (type(value), tuple(children))
    for step, child in children.items():
        yield from walk(child, path + step)


def clone(args: tuple) -> tuple:
    """A deep copy whose arrays keep their strides, alignment, writeability and overlaps."""
    arrays = [leaf for _, leaf in walk(args, "") if type(leaf) is np.ndarray and not leaf.dtype.hasobject]
    copies = {}
    for group in overlapping_groups(arrays):
        low = min(byte_bounds(array)[0] for array in group)
        high = max(byte_bounds(array)[1] for array in group)
        memory = np.zeros(max(high - low, 0) + 2 * ALIGNMENT, np.uint8)
        start = (low - memory.ctypes.data) % ALIGNMENT
        for array in group:
            offset = start + array.ctypes.data - low if array.size else 0
            twin = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
            twin[...] = array
            twin.flags.writeable = array.flags.writeable
            copies[id(array)] = twin
    return copy.deepcopy(args, copies)


def overlapping_groups(arrays: list[np.ndarray]) -> list[list[np.ndarray]]:
    groups, end = [], 0
    for array in sorted(arrays, key=byte_bounds):
        low, high = byte_bounds(array)
        if low >= end:
            groups.append([])
        groups[-1].append(array)
        end = max(end, high)
    return groups
