"""Walking nested values, and copying them without losing how their arrays lie in memory."""

import copy
from collections.abc import Iterator

import numpy as np
from numpy.lib.array_utils import byte_bounds

ALIGNMENT = 64


def walk(value: object, path: str) -> Iterator[tuple[str, object]]:
    """Yield (path, leaf) for everything inside a value. A container's leaf is its type and its keys."""
    if isinstance(value, tuple | list):
        children = {f"[{index}]": item for index, item in enumerate(value)}
    elif isinstance(value, dict):
        children = {f"[{key!r}]": item for key, item in value.items()}
    elif hasattr(value, "__dict__") and not hasattr(value, "__name__") and not hasattr(value, "__array__"):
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
