"""Compiles element-wise code into loops over NumPy arrays, and makes inputs for them."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from jitcore.backends.llvm.elementwise import Complex, Number, apply
from jitcore.toolchain.builder import Module, Val
from jitcore.toolchain.linker import Library
from jitcore.toolchain.target import Target, compile_object, host
from jitcore.toolchain.types import BOOL, I64, PTR, U8, VOID, from_dtype

Array = NDArray[Any]
Body = Callable[..., Number]


def operation(name: str, *, inline: bool = True) -> Body:
    return lambda *args: apply(name, args, inline=inline)


def _load(pointer: Val, index: Val, dtype: np.dtype[Any], lanes: int) -> Number:
    address, type = pointer.at(index * dtype.itemsize), from_dtype(dtype, lanes)
    if dtype.kind == "b":
        return address.load(type.like(U8)).to(BOOL)
    if dtype.kind != "c":
        return address.load(type)
    pairs = address.load(type.with_lanes(2 * lanes))
    return Complex(*(pairs.shuffle(range(part, 2 * lanes, 2)) for part in range(2)))


def _store(pointer: Val, index: Val, dtype: np.dtype[Any], lanes: int, value: Number) -> None:
    assert isinstance(value, Complex) == (dtype.kind == "c")
    assert all(part.type is from_dtype(dtype, lanes) for part in (value if isinstance(value, Complex) else [value]))
    address = pointer.at(index * dtype.itemsize)
    if not isinstance(value, Complex):
        address.store(value.to(U8) if dtype.kind == "b" else value)
    elif lanes == 1:
        address.store(value.real)
        address.at(1, value.real.type).store(value.imag)
    else:
        address.store(value.real.shuffle([i // 2 + i % 2 * lanes for i in range(2 * lanes)], value.imag))


class Loops:
    """Many loops in one module, because setting LLVM up costs more than compiling a small loop."""

    def __init__(self, target: Target | None = None) -> None:
        self.module, self.target = Module(), target or host()
        self._names: list[str] = []
        self._library: Library | None = None

    def add(self, body: Body, inputs: Sequence[DTypeLike], output: DTypeLike, lanes: int) -> Callable[..., Array]:
        """A function of arrays. All loops must be added before one is called."""
        name, dtypes = f"loop{len(self._names)}", [np.dtype(dtype) for dtype in inputs]
        self._names.append(name)
        fn = self.module.define(name, VOID, [I64, PTR, *[PTR] * len(dtypes)], export=True)
        count, destination, *sources = fn.args
        with fn.count(0, count, lanes) as index:
            args = [_load(source, index, dtype, lanes) for source, dtype in zip(sources, dtypes, strict=True)]
            _store(destination, index, np.dtype(output), lanes, body(*args))
        fn.ret()
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (len(dtypes) + 1))

        def run(*arrays: Array, out: Array | None = None) -> Array:
            size = len(arrays[0])
            if size % lanes:
                arrays = tuple(np.resize(array, size + -size % lanes) for array in arrays)
            arrays = tuple(np.ascontiguousarray(array, dtype) for array, dtype in zip(arrays, dtypes, strict=True))
            out = np.empty(len(arrays[0]), output) if out is None else out
            signature(self._address(name))(len(out), *(array.ctypes.data for array in (out, *arrays)))
            return out[:size]

        return run

    def _address(self, name: str) -> int:
        if self._library is None:
            self._library = Library(compile_object(str(self.module), self.target), self._names)
        return self._library[name]


def evaluate(body: Body, *arrays: Array, output: DTypeLike | None = None, lanes: int = 4) -> Array:
    return Loops().add(body, [array.dtype for array in arrays], output or arrays[0].dtype, lanes)(*arrays)


def edge_values(dtype: DTypeLike) -> Array:
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        sizes = [0, 1, 2, 3, 6, 7, 8, 12, 31, 32, 63, 64, 100, info.max // 2, info.max // 2 + 1, info.max - 1, info.max]
        return np.array([n for n in [*sizes, *(-n for n in sizes[1:]), info.min] if n >= info.min], dtype)
    limits = np.finfo(dtype)
    if dtype.kind == "c":
        parts = np.array([0, 0.3, 1, 2, 3, np.inf], limits.dtype)
        return join(*all_pairs([np.concatenate([parts, -parts, np.array([np.nan], limits.dtype)])] * 2))
    extremes = [limits.smallest_subnormal, limits.tiny, limits.eps, 1 - limits.epsneg, 1 + limits.eps, limits.max]
    values = np.array([0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 100, 1001, 60000, np.inf, *extremes], dtype)
    return np.concatenate([values, -values, np.array([np.nan], dtype)])


def join(real: Array, imag: Array) -> Array:
    """Complex numbers, without the arithmetic that would spoil infinities and signed zeros."""
    return np.stack([real, imag], axis=1).view(f"c{2 * real.itemsize}").ravel()


def all_pairs(arrays: Sequence[Array]) -> list[Array]:
    return [grid.ravel() for grid in np.meshgrid(*arrays, indexing="ij")]


def random_bits(rng: np.random.Generator, dtype: DTypeLike, count: int) -> Array:
    """Every bit pattern is as likely as any other, so floats cover all magnitudes."""
    if np.dtype(dtype).kind == "b":
        return rng.random(count) < 0.5
    values: Array = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    # C libraries treat signalling NaNs in their own ways.
    return np.where(np.isnan(values), np.array(np.nan, dtype), values) if values.dtype.kind in "fc" else values


def ulp_errors(actual: Array, exact: Array) -> Array:
    """Errors in units of the last place. A wrong NaN, infinity or sign counts as an infinite error."""
    limits = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        exact, rounded = exact.astype(np.longdouble), exact.astype(actual.dtype)
        exponent = np.where(exact == 0, limits.minexp, np.maximum(np.frexp(exact)[1] - 1, limits.minexp))
        errors = np.abs(np.ldexp(actual - exact, limits.nmant - exponent)).astype(np.float64)
    special = ~np.isfinite(rounded) | (exact == 0)
    errors[special] = np.where(identical(actual, rounded), 0, np.inf)[special]
    errors[~special & (np.isnan(actual) | (np.signbit(actual) != np.signbit(exact)))] = np.inf
    return errors


def identical(a: Array, b: Array) -> Array:
    """Whether elements have the same bits, where any NaN is as good as another."""
    if a.dtype.kind == "c":
        return np.asarray(identical(a.real, b.real) & identical(a.imag, b.imag))
    return np.asarray(((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b)))


def assert_all(good: Array, label: object, *columns: Array) -> None:
    """Fail with the first few rows of `columns` that are not good."""
    rows = itertools.islice(zip(*(column[~good].tolist() for column in columns), strict=True), 6)
    assert good.all(), f"{label}: {np.count_nonzero(~good)} of {len(good)} wrong, such as {list(rows)}"
