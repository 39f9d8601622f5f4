"""Chooses a program's parameters, and arguments for them that differ from call to call."""

import random
from dataclasses import dataclass

from tests.differential.arrays.arguments import LAYOUTS

ARRAY_NAMES = ("a", "b", "c", "d")
COMMON_DTYPES = ("float64", "float32", "int64")
REAL_DTYPES = (*COMMON_DTYPES, "bool", "int8", "int16", "int32", "uint8", "uint16", "uint32", "uint64", "float16")
DTYPES = (*REAL_DTYPES, "complex64", "complex128")
EXTENTS = (5, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 64, 67, 129, 259, 1031)
MAX_ELEMENTS = 4000
LAYOUTS_BY_ORDER = {"C": ("C", "C", "strided", "reversed", "offset"), "F": ("F",), None: ("C", "C", *LAYOUTS)}


@dataclass(frozen=True)
class ArrayParameter:
    name: str
    dtype: str
    axes: tuple[int | None, ...]  # positions in a call's list of extents; None is an axis of length one
    layout: str


def choose_calls(rng: random.Random, order: str | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the parameter names, and for each call the source that assigns them."""
    rank = rng.choice((1, 1, 1, 2, 2, 2, 3))
    full = (0,) * rank if rank == 2 and rng.random() < 0.25 else tuple(range(rank))
    usual_dtype = rng.choice(COMMON_DTYPES + DTYPES)
    arrays = []
    for name in ARRAY_NAMES[: rng.randint(2, 4)]:
        dtype = usual_dtype if rng.random() < 0.6 else rng.choice(DTYPES)
        axes = _related_axes(rng, full) if arrays else full
        arrays.append(ArrayParameter(name, dtype, axes, rng.choice(LAYOUTS_BY_ORDER[order])))
    scalar_type = rng.choice(("float", "float", "bool", *(f"np.{dtype}" for dtype in REAL_DTYPES)))
    calls = []
    for _ in range(rng.randint(2, 3)):
        lines = _array_lines(rng, arrays, _extents(rng, full), order)
        lines.append(f"n, k = {rng.randint(0, 5)}, {rng.randint(-4, 9)}")
        lines.append(f"s = {scalar_type}({rng.choice((2, 0, 1, 0.1, 2.5, 7))})")
        calls.append("\n".join(lines))
    return (*(parameter.name for parameter in arrays), "n", "k", "s"), tuple(calls)


def _related_axes(rng: random.Random, full: tuple[int, ...]) -> tuple[int | None, ...]:
    if rng.random() < 0.55:
        return full
    with_unit_axis = list(full)
    with_unit_axis[rng.randrange(len(full))] = None
    return rng.choice((full[1:], full[:1], full[-1:], full[::-1], tuple(with_unit_axis), ()))


def _extents(rng: random.Random, full: tuple[int, ...]) -> list[int]:
    extents, room = [], MAX_ELEMENTS
    for axis in sorted(set(full)):
        extents.append(rng.choice([extent for extent in EXTENTS if extent ** full.count(axis) <= room]))
        room //= extents[-1]
    if rng.random() > 0.93:
        extents[0] = 0
    rng.shuffle(extents)
    return extents


def _array_lines(rng: random.Random, arrays: list[ArrayParameter], extents: list[int], order: str | None) -> list[str]:
    edges = rng.random() < 0.4

    def build(parameter: ArrayParameter, extra_rows: int = 0) -> str:
        shape = [1 if axis is None else extents[axis] for axis in parameter.axes]
        if extra_rows:
            shape[0] += extra_rows
        layout = parameter.layout if rng.random() < 0.8 else rng.choice(LAYOUTS_BY_ORDER[order])
        return f"array({rng.randrange(1000)}, {parameter.dtype!r}, {tuple(shape)}, {layout!r}, edges={edges})"

    first, *others = arrays
    twins = [other for other in others if (other.dtype, other.axes) == (first.dtype, first.axes)]
    if not twins or rng.random() < 0.6:
        return [f"{parameter.name} = {build(parameter)}" for parameter in arrays]
    twin = rng.choice(twins)
    extra_rows, views = rng.choice(((0, "a, a"), (0, "a, a[::-1]"), (1, "a[1:], a[:-1]"), (3, "a[:-3], a[3:]")))
    lines = [f"a = {build(first, extra_rows)}", f"a, {twin.name} = {views}"]
    return lines + [f"{other.name} = {build(other)}" for other in others if other is not twin]
