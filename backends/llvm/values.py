"""How IR values are held in LLVM registers and in memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from jitcore.backends.llvm.elementwise import Complex, Number
from jitcore.ir import types as ir
from jitcore.ir.values import Const, Value
from jitcore.toolchain import types
from jitcore.toolchain.builder import Function, Val, Variable


class Buffer(NamedTuple):
    """An array. Its extents and strides are in its IR type."""

    owner: Val
    pointer: Val


Held = Val | Complex | Buffer  # an object is the pointer to its owner


def parts(held: Held) -> Sequence[Val]:
    return [held] if isinstance(held, Val) else held


def part_types(type: ir.Type, lanes: int = 1) -> Sequence[types.Type]:
    if isinstance(type, ir.ScalarType):
        return _number_types(type, lanes)
    return [types.PTR] * (2 if isinstance(type, ir.ArrayType) else 1)


@functools.cache
def _number_types(type: ir.ScalarType, lanes: int) -> tuple[types.Type, ...]:
    return (types.from_dtype(type.dtype, lanes),) * (2 if type.kind == "c" else 1)


def assemble(type: ir.Type, values: Sequence[Val]) -> Any:
    if len(values) == 1:
        return values[0]
    return Buffer(*values) if isinstance(type, ir.ArrayType) else Complex(*values)


def each_part(function: Callable[..., Val], *numbers: Any) -> Any:
    """Apply a function of real values to numbers that may be complex."""
    if isinstance(numbers[0], Val):
        return function(*numbers)
    return type(numbers[0])(*map(function, *numbers))


def lanes_of(held: Held) -> int:
    return (held if isinstance(held, Val) else held[0]).type.lanes


def widen(held: Any, lanes: int) -> Any:
    return held.splat(lanes) if isinstance(held, Val) else each_part(lambda part: part.splat(lanes), held)


def constant(fn: Function, value: Const) -> Number:
    type = part_types(value.type)[0]
    if value.scalar.kind == "c":
        return Complex(fn.const(type, value.value.real), fn.const(type, value.value.imag))
    return fn.const(type, value.value)


def stored_type(type: types.Type) -> types.Type:
    """A bool takes a byte in memory."""
    return type.like(types.U8) if type.kind == "b" else type


def load_number(pointer: Val, type: ir.ScalarType) -> Number:
    (part, *rest) = part_types(type)
    if rest:
        return Complex(pointer.load(part), pointer.at(1, part).load(part))
    return pointer.load(stored_type(part)).to(part)


def store_number(pointer: Val, number: Number) -> None:
    for k, part in enumerate(parts(number)):
        (pointer.at(k, part.type) if k else pointer).store(part.to(stored_type(part.type)))


def words_of(values: Iterable[Value]) -> int:
    """The size of a payload, as `runtime.calling.abi` lays it out."""
    return sum(2 + 2 * x.type.rank if isinstance(x.type, ir.ArrayType) else 1 + (x.type is ir.C128) for x in values)


class Cell:
    """A mutable place for one IR value, where control flow joins."""

    def __init__(self, fn: Function, type: ir.Type, lanes: int) -> None:
        self.type, self.lanes = type, lanes
        self.variables = [Variable(fn, part) for part in part_types(type, lanes)]

    def get(self) -> Any:
        return assemble(self.type, [variable.get() for variable in self.variables])

    def set(self, held: Held) -> None:
        for variable, part in zip(self.variables, parts(held), strict=True):
            variable.set(part.splat(self.lanes))
