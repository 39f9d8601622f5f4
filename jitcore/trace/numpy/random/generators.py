"""Which generators have a stream that compiled code can compute. None stands for that of `np.random`."""

from __future__ import annotations

import functools

import numpy as np

from jitcore.ir import ops
from jitcore.ir.graph import producer
from jitcore.ir.types import OBJECT
from jitcore.runtime.calling import guards
from jitcore.trace.core.context import current
from jitcore.trace.core.values import Opaque


def is_legacy(rng: Opaque | None) -> bool:
    return rng is None or rng.cls is np.random.RandomState


def is_modelled(rng: Opaque | None) -> bool:
    """A RandomState's bit generator is looked at only when it draws. Its integers are C's `long`."""
    if rng is None or is_legacy(rng):
        return np.dtype("long") == np.int64 and _rounds_twice()
    return _is_pcg64(rng) and _rounds_twice() and _has_known_algorithms()


def _is_pcg64(rng: Opaque) -> bool:
    if rng.cls is not np.random.Generator:
        return False
    if made := producer(rng.value, ops.CALL):  # `default_rng` passes on a generator, and makes a PCG64 of any seed
        return made.attrs["name"] == "default_rng" and all(x.type is not OBJECT for x in made.operands)
    inputs = current().inputs
    if (path := inputs.path_of(rng)) is None:
        return False
    cls = type(inputs.examples[rng.value.variables()[0]].bit_generator)
    inputs.guard(guards.TypeIs(guards.Attribute(path, "bit_generator"), cls))
    return cls is np.random.PCG64


@functools.cache
def _rounds_twice() -> bool:
    """NumPy's C compiler may have fused `low + width*u`."""
    fractions, (low, high) = (np.random.PCG64(0).random_raw(64) >> 11) * 2.0**-53, (-0.7, 2.3)
    return np.array_equal(low + (high - low) * fractions, np.random.default_rng(0).uniform(low, high, 64))


@functools.cache
def _has_known_algorithms() -> bool:
    """NumPy reserves the right to change a Generator's. Other ones would not end at this point of the stream."""
    rng = np.random.default_rng(0)
    rng.standard_normal(9000), rng.standard_normal(9000, np.float32), rng.standard_exponential(9000)
    for dtype in (np.uint8, np.uint16, np.uint32, np.uint64):
        rng.integers(np.iinfo(dtype).max // 4 * 3, size=99, dtype=dtype)
    rng.integers(3 << 30, size=99), rng.integers(2, size=99, dtype=bool), rng.random(99, np.float32)
    return int(rng.choice(3 << 30, 99)[-1]) == 461656472
