"""The `lapack` op's routine "fft", through cuFFT: complex rows, in place and not scaled."""

from __future__ import annotations

import functools
import weakref
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any

import numpy as np

from jitcore.runtime.cuda import libraries

_TYPES = {"F": ("C2C", 0x29), "D": ("Z2Z", 0x69)}
_FORWARD, _INVERSE = -1, 1
_KEPT_PLANS = 32  # each holds tables on the device


def _call(name: str, *args: Any) -> None:
    libraries.check("cuFFT", getattr(libraries.open_cufft(), f"cufft{name}")(*args))


class _Plan:
    """It borrows workspace for each run. Its own could be as large as the data, and would stay while it is kept."""

    def __init__(self, dtype: np.dtype[Any], n: int, rows: int) -> None:
        (self.name, type), self.handle, self.room = _TYPES[dtype.char], c_int(), c_size_t()
        _call("Create", byref(self.handle))
        weakref.finalize(self, libraries.open_cufft().cufftDestroy, self.handle).atexit = False
        _call("SetAutoAllocation", self.handle, 0)
        _call("MakePlan1d", self.handle, n, type, rows, byref(self.room))

    def run(self, data: c_void_p, direction: int) -> None:
        with libraries.workspace(self.room.value) as memory:
            _call("SetWorkArea", self.handle, memory)
            _call(f"Exec{self.name}", self.handle, data, data, direction)


_plan = functools.lru_cache(_KEPT_PLANS)(_Plan)


def inner_loop(dtype: np.dtype[Any]) -> Any:
    def run(pointers: Any, dimensions: Any, steps: Any, data: Any) -> None:
        rows, n, is_inverse = dimensions[:3]
        _plan(dtype, n, rows).run(c_void_p(pointers[0]), _INVERSE if is_inverse else _FORWARD)

    return libraries.as_inner_loop(run)
