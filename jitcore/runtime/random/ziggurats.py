"""The tables of NumPy's ziggurats, which it does not export. They are read off its numbers for chosen words.

A ziggurat covers a density with 256 layers of equal area. A word picks a layer and a point along it. Most points are
under the layer above too, and so are taken at once. Layer 0 also holds the tail.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitcore.runtime.random import pcg64

LAYERS = 256

Tables = tuple[NDArray[Any], NDArray[np.int64], NDArray[Any]]


class Ziggurat(NamedTuple):
    """Where a word has its layer and its point. A sign is the bit above the layer."""

    method: str
    dtype: type[np.floating[Any]]
    layer_shift: int
    point_shift: int
    point_bits: int
    tail_start: float


ZIGGURATS = {
    "normal": Ziggurat("standard_normal", np.float64, 0, 9, 52, 3.654152885361009),
    "normal32": Ziggurat("standard_normal", np.float32, 0, 9, 23, 3.654152885361009),
    "exponential": Ziggurat("standard_exponential", np.float64, 3, 11, 53, 7.69711747013105),
}


def ziggurat_tables(name: str) -> Tables:
    """For each layer: the number for point 1, the first point that is not taken at once, and the density at its end.

    The first table goes on with its own negatives, so that one look-up applies the sign too.
    """
    return _tables(name)  # an archive can name only a plain function


@functools.cache
def _tables(name: str) -> Tables:
    (steps, bounds), precise = _probe(name), name.removesuffix("32")
    ends = _probe(precise)[0] * 2.0 ** ZIGGURATS[precise].point_bits
    heights = np.exp(-ends if name == "exponential" else -0.5 * ends * ends).astype(steps.dtype)
    heights[0] = 1
    tables = np.concatenate([steps, -steps]), bounds, heights
    for table in tables:
        table.flags.writeable = False
    return tables


@functools.cache
def _probe(name: str) -> tuple[NDArray[Any], NDArray[np.int64]]:
    rng, ziggurat = np.random.default_rng(0), ZIGGURATS[name]
    method = functools.partial(getattr(rng, ziggurat.method), dtype=ziggurat.dtype)

    def draw(layer: int, point: int) -> tuple[float, bool]:
        """The number, and whether it took no second word, nor the second half of one."""
        word = layer << ziggurat.layer_shift | point << ziggurat.point_shift
        pcg64.prime(rng, word)
        number, after = method(), rng.bit_generator.state
        return number, after["state"]["state"] == word and after["has_uint32"] == (ziggurat.dtype is np.float32)

    steps, bounds = [draw(layer, 1)[0] for layer in range(LAYERS)], np.zeros(LAYERS, np.int64)
    for layer in (0, *range(2, LAYERS)):  # layer 1 is the top one, and has none above it
        bound = round(steps[layer - 1] / steps[layer] * 2**ziggurat.point_bits)  # off by a few roundings
        while draw(layer, bound)[1]:
            bound += 1
        while not draw(layer, bound - 1)[1]:
            bound -= 1
        bounds[layer] = bound
    return np.array(steps, ziggurat.dtype), bounds
