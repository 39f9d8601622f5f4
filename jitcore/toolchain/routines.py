"""A small notation for systems code over the LLVM builder: routines, structs with named fields, and atomics."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from jitcore.toolchain.builder import Function, Module, Operand, Val
from jitcore.toolchain.types import BOOL, F64, I8, I32, I64, PTR, Type
from jitcore.utils.records import Record

Struct = type[ctypes.Structure]

_FIELD_TYPES: dict[object, Type] = {
    ctypes.c_int8: I8,
    ctypes.c_int32: I32,
    ctypes.c_int64: I64,
    ctypes.c_double: F64,
    ctypes.c_void_p: PTR,
}


@functools.cache
def _fields(struct: Struct) -> dict[str, tuple[int, Any]]:
    return {name: (getattr(struct, name).offset, ctype) for name, ctype, *_ in struct._fields_}


class Ref(Val):
    """A pointer to a ctypes struct, so that Python and native code share one declaration of each layout."""

    __slots__ = ("struct",)

    def __init__(self, struct: Struct, pointer: Val) -> None:
        super().__init__(pointer.fn, PTR, pointer.text)
        self.struct = struct

    @classmethod
    def local(cls, fn: Function, struct: Struct) -> Ref:
        return cls(struct, fn.stack(f"[{ctypes.sizeof(struct)} x i8]", align=16))

    def __getitem__(self, field: str) -> Val:
        return self.address(field).load(self._type(field))

    def __setitem__(self, field: str, value: Operand) -> None:
        self.address(field).store(self.fn.value(self._type(field), value))

    def address(self, field: str) -> Val:
        offset, _ = _fields(self.struct)[field]
        return self.at(offset) if offset else self

    def part(self, field: str) -> Ref:
        """A struct that is embedded in this one."""
        return Ref(_fields(self.struct)[field][1], self.address(field))

    def nth(self, index: Val | int) -> Ref:
        """An element of the array of structs that starts here."""
        return Ref(self.struct, self.at(index * ctypes.sizeof(self.struct)))

    def _type(self, field: str) -> Type:
        return _FIELD_TYPES[_fields(self.struct)[field][1]]


class Routine(Record):
    """A native function. Calling it emits a call, and the definition too if the module does not have it yet."""

    name: str
    result: Type
    params: tuple[Type | Struct, ...]
    body: Callable[..., None] | None = None
    export: bool = False

    def __call__(self, fn: Function, *args: Operand) -> Val:
        self.define(fn.module)
        values = [fn.value(type, arg) for type, arg in zip(self._types, args, strict=True)]
        assert [value.type.text for value in values] == [type.text for type in self._types], self.name
        return fn.call(self.name, self.result, *values)

    def pointer(self, fn: Function) -> Val:
        self.define(fn.module)
        return fn.symbol(self.name)

    def define(self, module: Module) -> None:
        if self.body is None or self.name in module.functions:
            return
        fn = module.define(self.name, self.result, self._types, export=self.export)
        self.body(fn, *(a if isinstance(p, Type) else Ref(p, a) for p, a in zip(self.params, fn.args, strict=True)))
        if self.result.kind == "v":
            fn.ret()

    @property
    def _types(self) -> list[Type]:
        return [param if isinstance(param, Type) else PTR for param in self.params]


def routine(result: Type, *params: Type | Struct, export: bool = False) -> Callable[[Callable[..., None]], Routine]:
    """Make a routine of a function that writes its body. A struct among `params` arrives as a `Ref`."""
    return lambda body: Routine(body.__name__, result, params, body, export)


def extern(name: str, result: Type, *params: Type) -> Routine:
    return Routine(name, result, params)


def symbol(fn: Function, name: str) -> Val:
    """The address of data that the linker supplies."""
    fn.module.external(name)
    return fn.symbol(name)


def return_if(condition: Val, value: Operand | None = None) -> None:
    with condition.fn.when(condition):
        condition.fn.ret(value)


def stack_bytes(size: Val) -> Val:
    """Stack space whose size is known only at run time. It lasts until the routine returns."""
    return size.fn.emit(PTR, f"alloca i8, {size}, align 16")


def load_word(words: Val, index: Val | int, type: Type = I64) -> Val:
    return words.at(index, I64).load(type)


def store_word(words: Val, index: Val | int, value: Val) -> None:
    words.at(index, I64).store(value)


def minimum(a: Val, b: Operand) -> Val:
    return a.intrinsic("smin" if a.type.kind == "i" else "umin", b)


def maximum(a: Val, b: Operand) -> Val:
    return a.intrinsic("smax" if a.type.kind == "i" else "umax", b)


def absolute(a: Val) -> Val:
    return a.intrinsic("abs", a.fn.const(BOOL, False))


def log2(a: Val) -> Val:
    """The position of the highest set bit of a word that is not zero."""
    return 63 - a.intrinsic("ctlz", a.fn.const(BOOL, True))


# Atomics act on 64-bit words, and are sequentially consistent unless they say otherwise.


def atomic_load(address: Val, ordering: str = "seq_cst") -> Val:
    return address.fn.emit(I64, f"load atomic i64, {address} {ordering}, align 8")


def atomic_store(address: Val, value: Operand, ordering: str = "seq_cst") -> None:
    address.fn.do(f"store atomic {address.fn.value(I64, value)}, {address} {ordering}, align 8")


def atomic_update(operation: str, address: Val, value: Operand, ordering: str = "seq_cst") -> Val:
    """Apply "add", "sub", "min" or "xchg", and give the old value."""
    return address.fn.emit(I64, f"atomicrmw {operation} {address}, {address.fn.value(I64, value)} {ordering}")


def fence(fn: Function) -> None:
    fn.do("fence seq_cst")


def compare_and_swap(address: Val, old: Operand, new: Operand) -> Val:
    """Whether the word held `old`, and so now holds `new`."""
    fn = address.fn
    pair = fn.emit(I64, f"cmpxchg {address}, {fn.value(I64, old)}, {fn.value(I64, new)} seq_cst seq_cst")
    return fn.emit(BOOL, f"extractvalue {{i64, i1}} {pair.text}, 1")
