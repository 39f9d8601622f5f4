"""The reference interpreter. It runs IR of any level, so a wrong result can be pinned to one pass."""

from __future__ import annotations

import builtins
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Const, Value, Var


class Pointer(NamedTuple):
    """An array at run time. `memory` spans its whole buffer, and an access outside that is an error."""

    memory: NDArray[np.uint8]
    offset: int
    source: NDArray[Any] | None = None  # the array that came from Python, where this is all of it

    def moved(self, distance: int) -> Pointer:
        return Pointer(self.memory, self.offset + distance)

    @staticmethod
    def to(array: NDArray[Any]) -> Pointer:
        low, high = byte_bounds(array)

        class Span:
            keep = array
            __array_interface__ = {  # noqa: RUF012
                "shape": (high - low if array.size else 0,),
                "typestr": "|u1",
                "data": (low, not array.flags.writeable),
                "version": 3,
            }

        return Pointer(np.asarray(Span()), array.ctypes.data - low, array)


class Host:
    """The Python side of checks, calls and results. This one serves IR that comes with no site table."""

    def failure(self, op: Op, details: Sequence[Any]) -> BaseException:
        error: BaseException = getattr(builtins, op.attrs.get("error", ""), RuntimeError)(*details)
        return error

    def call(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        """The results of a library call, with each array as a `Pointer`."""
        raise NotImplementedError("a library call needs its program's site table")

    def array(self, owner: int) -> Pointer:
        """The caller's array that the owner at this address holds."""
        raise NotImplementedError("arrays that arrive pinned need their program's guards")

    def result(self, op: Op, operands: Sequence[Any]) -> Any:
        return tuple(operands)


def _same_steps(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return not a.size or all(n == 1 or s == t for n, s, t in zip(a.shape, a.strides, b.strides, strict=True))


class _Finished(Exception):
    pass


def interpret(function: Function, arguments: Iterable[Any], host: Host | None = None) -> Any:
    """Run a function on one NumPy array, number or object for each parameter."""
    machine = Machine(host or Host())
    inputs = [machine.admit(param, x) for param, x in zip(function.body.args, arguments, strict=True)]
    try:
        with np.errstate(all="ignore"):
            machine.run(function.body, inputs)
    except _Finished as finished:
        return finished.args[0]
    finally:
        machine.write_back()
    return None


class Machine:
    """The state of one run. Each kind of op gives its own meaning, in `OpKind.evaluate`."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.values: dict[Var, Any] = {}
        self.subroutines: dict[str, Region] = {}
        self.pinned: list[Pointer] = []
        self.published: dict[int, tuple[Op, list[Any]]] = {}

    @staticmethod
    def admit(variable: Var, value: Any) -> Any:
        if isinstance(variable.type, ArrayType):
            return Pointer.to(value)
        return variable.scalar.dtype.type(value) if hasattr(variable.type, "dtype") else value

    def run(self, region: Region, args: Iterable[Any]) -> list[Any]:
        self.values.update(zip(region.args, args, strict=True))
        for op in region.ops:
            results = op.kind.evaluate(self, op, [self.get(operand) for operand in op.operands])
            self.values.update(zip(op.results, results, strict=True))
        return [self.get(value) for value in region.yields]

    def write_back(self) -> None:
        notes, self.published = self.published, {}
        for slot in sorted(notes):
            self.host.result(*notes[slot])

    def finish(self, op: Op, operands: Sequence[Any]) -> NoReturn:
        raise _Finished(self.host.result(op, operands))

    def integer(self, value: Value) -> int:
        total = sum(c * math.prod(int(self.values[v]) for v in monomial) for monomial, c in value.terms().items())
        return (total + 2**63) % 2**64 - 2**63

    def get(self, value: Value) -> Any:
        if isinstance(value, Var):
            return self.values[value]
        if isinstance(value, Const) and value.scalar.dtype != np.int64:
            return value.scalar.dtype.type(value.value)
        return np.int64(self.integer(value))

    @staticmethod
    def apply(name: str, *operands: Any) -> Any:
        return (ops.SELECT if name == "select" else ops.UFUNCS[name]).compute({}, *operands)

    def allocate(self, type: ArrayType) -> Pointer:
        size = math.prod(map(self.integer, type.shape)) * type.element.dtype.itemsize
        return Pointer(np.full(size, 0xA5, np.uint8), 0)  # not zero, so that reading it unwritten shows

    def ndarray(self, pointer: Pointer, type: ArrayType) -> NDArray[Any]:
        dtype, shape = type.element.dtype, [self.integer(n) for n in type.shape]
        if 0 in shape:
            return np.empty(shape, dtype)
        strides = [self.integer(stride) * dtype.itemsize for stride in type.strides]
        return np.ndarray(shape, dtype, pointer.memory, pointer.offset, strides)

    def element(self, array: Value, index: Sequence[Any]) -> NDArray[Any]:
        """One element, as a 0-d view."""
        pointer, dtype = self.get(array), array.array.element.dtype
        offset = sum(int(i) * self.integer(stride) for i, stride in zip(index, array.array.strides, strict=True))
        start = pointer.offset + offset * dtype.itemsize
        assert 0 <= start <= len(pointer.memory) - dtype.itemsize, "an access outside its buffer"
        return np.ndarray((), dtype, pointer.memory, start)

    def python(self, value: Value) -> Any:
        """A value as Python sees it."""
        held = self.get(value)
        if not isinstance(value.type, ArrayType):
            return held
        view = self.ndarray(held, value.type)
        same = held.source is not None and (held.source.shape, held.source.dtype) == (view.shape, view.dtype)
        return held.source if same and isinstance(value, Var) and _same_steps(held.source, view) else view
