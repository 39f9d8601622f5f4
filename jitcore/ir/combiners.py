"""The ways in which a reduction combines its elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from jitcore.ir.analysis.ranges import type_interval
from jitcore.ir.types import ScalarType
from jitcore.ir.values import ZERO, Value, const

T = TypeVar("T")

# Applies an element-wise op, or "select", by name. The builder, the interpreter and the code generator each have one.
Apply = Callable[..., Any]


class Combiner:
    """An associative, commutative ufunc."""

    width = 1  # how many values make up one partial result

    def __init__(self, name: str) -> None:
        self.name = name

    def identity(self, type: ScalarType) -> list[Value]:
        if self.name in ("maximum", "minimum", "fmax", "fmin"):
            return [_extreme(type, self.name)]
        if self.name == "bitwise_and" and type.kind != "b":
            return [const(-1 if type.kind == "i" else type_interval(type.dtype)[1], type)]
        return [const(self.name in ("multiply", "logical_and", "bitwise_and"), type)]

    def combine(self, apply: Apply, total: Sequence[T], item: Sequence[T], *, in_order: bool) -> list[T]:
        """`in_order` promises that `item` comes from later elements than `total`."""
        return [apply(self.name, total[0], item[0])]


class Position(Combiner):
    """argmax or argmin, over (value, index) pairs. The first extreme wins, and NaN beats every number."""

    width = 2

    def identity(self, type: ScalarType) -> list[Value]:
        return [_extreme(type, "maximum" if self.name == "argmax" else "minimum"), ZERO]

    def combine(self, apply: Apply, total: Sequence[T], item: Sequence[T], *, in_order: bool) -> list[T]:
        def beats(a: T, b: T) -> Any:
            no_better = apply("less_equal" if self.name == "argmax" else "greater_equal", a, b)
            return apply("logical_and", apply("logical_not", no_better), apply("equal", b, b))

        take = beats(item[0], total[0])
        if not in_order:
            tied = apply("logical_not", beats(total[0], item[0]))
            take = apply("logical_or", take, apply("logical_and", tied, apply("less", item[1], total[1])))
        return [apply("select", take, new, old) for new, old in zip(item, total, strict=True)]


class CompensatedSum(Combiner):
    """A sum, and the sum of the rounding errors made in it, which Knuth's TwoSum finds exactly."""

    width = 2

    def identity(self, type: ScalarType) -> list[Value]:
        return [const(0, type)] * 2

    def combine(self, apply: Apply, total: Sequence[T], item: Sequence[T], *, in_order: bool) -> list[T]:
        rounded = apply("add", total[0], item[0])
        taken = apply("subtract", rounded, total[0])
        lost = apply("subtract", total[0], apply("subtract", rounded, taken)), apply("subtract", item[0], taken)
        return [rounded, apply("add", apply("add", total[1], item[1]), apply("add", *lost))]


def _extreme(type: ScalarType, name: str) -> Value:
    if type.kind == "f" and name in ("fmax", "fmin"):
        return const(math.nan, type)
    limits = (-math.inf, math.inf) if type.kind == "f" else (0, 1) if type.kind == "b" else type_interval(type.dtype)
    return const(limits[name in ("minimum", "fmin")], type)


_UFUNCS = "add multiply maximum minimum fmax fmin logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor"
COMBINERS = {name: Combiner(name) for name in _UFUNCS.split()} | {name: Position(name) for name in ("argmax", "argmin")}
COMBINERS["compensated"] = CompensatedSum("compensated")


def groups(names: Sequence[str]) -> Iterator[tuple[Combiner, slice]]:
    """Each combiner of a loop, with the positions of its values among the loop's results."""
    start = 0
    for name in names:
        combiner = COMBINERS[name]
        yield combiner, slice(start, start + combiner.width)
        start += combiner.width


def identities(names: Sequence[str], types: Sequence[ScalarType]) -> list[Value]:
    return [value for combiner, at in groups(names) for value in combiner.identity(types[at.start])]


def combine(names: Sequence[str], apply: Apply, totals: Sequence[T], items: Sequence[T], *, in_order: bool) -> list[T]:
    return [
        value
        for combiner, at in groups(names)
        for value in combiner.combine(apply, totals[at], items[at], in_order=in_order)
    ]
