"""Saves arrays with their strides, and with the memory that they share.

Only an array's own elements are written, never the gaps between them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from jitcore.archive.file_format import MAX_BYTES
from jitcore.utils.formatting import size

_ALIGNMENT = 16  # enough for any dtype


def plain_dtype(text: str) -> np.dtype[Any]:
    """A dtype that `dtype.str` describes fully, and whose values hold no pointers."""
    if not (isinstance(text, str) and text[:1] in "<>|" and text[1:2] in "biufcSUmM" and np.dtype(text).str == text):
        raise ValueError(f"the dtype {text!r} is not one that an archive can hold")
    return np.dtype(text)


def _member(number: int) -> str:
    return f"arrays/{number}.bin"


def pack(arrays: Sequence[NDArray[Any]]) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest's entry, and the members that hold the elements."""
    blocks: list[int] = []  # the size of each stretch of memory
    records: dict[int, dict[str, Any]] = {}
    start = end = 0
    for number, array in sorted(enumerate(arrays), key=lambda pair: byte_bounds(pair[1])):
        low, high = byte_bounds(array)
        if low >= end:
            start = low - low % _ALIGNMENT
            blocks.append(0)
        end = max(end, high)
        blocks[-1] = end - start
        records[number] = {
            "dtype": plain_dtype(array.dtype.str).str,
            "shape": array.shape,
            "strides": array.strides,
            "block": len(blocks) - 1,
            "offset": array.ctypes.data - start,
            "writeable": array.flags.writeable,
        }
    entry = {"blocks": blocks, "views": [records[number] for number in range(len(arrays))]}
    return entry, {_member(number): array.tobytes() for number, array in enumerate(arrays)}


def unpack(entry: Mapping[str, Any], members: Mapping[str, bytes]) -> list[NDArray[Any]]:
    if sum(map(abs, entry["blocks"])) > MAX_BYTES:
        raise ValueError(f"its arrays span more than the limit of {size(MAX_BYTES)}")
    blocks = [np.zeros(length, np.uint8) for length in entry["blocks"]]
    arrays = []
    for number, view in enumerate(entry["views"]):
        dtype = plain_dtype(view["dtype"])
        elements = np.frombuffer(members[_member(number)], dtype).reshape(view["shape"])
        array = np.ndarray(elements.shape, dtype, blocks[view["block"]], view["offset"], view["strides"])
        array[...] = elements
        array.flags.writeable = view["writeable"]
        arrays.append(array)
    return arrays
