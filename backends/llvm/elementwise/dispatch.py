"""Finds the code for an operation from its name and the kind of its operands."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from jitcore.backends.llvm.elementwise import complex_arithmetic, complex_functions, integer, real
from jitcore.backends.llvm.elementwise.number import Complex, Number, truth
from jitcore.backends.llvm.math import trigonometric
from jitcore.backends.llvm.math.power import known_power
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.types import F16, F32

_LOGICAL: dict[str, Callable[..., Val]] = {
    "logical_and": Val.__and__,
    "logical_or": Val.__or__,
    "logical_xor": Val.__xor__,
    "logical_not": Val.__invert__,
}
_FIRST_OF_EQUALS_IN_FLOAT16 = {"maximum", "minimum", "fmax", "fmin"}


def apply(name: str, args: Sequence[Number], *, inline: bool = True) -> Number:
    """Emit the ufunc `name`. The arguments have equal lanes, and the input dtypes of one of its loops.

    A large operation becomes a function of the module, which stays a real call unless `inline`.
    Raises NotImplementedError for a name that has no code for these operands.
    """
    if name in _LOGICAL:
        return _LOGICAL[name](*map(truth, args))
    values = [arg for arg in args if isinstance(arg, Val)]
    if not values:
        return _apply_complex(name, [arg for arg in args if isinstance(arg, Complex)], inline)
    if values[0].type.kind == "f":
        return _apply_real(name, values, inline)
    if name in integer.OPERATIONS:
        with exact_arithmetic(values[0].fn):  # vectors of integers are divided as floats
            return integer.OPERATIONS[name](*values)
    raise NotImplementedError(f"{name} is not implemented for integers")


def constant_power(x: Val, exponent: float, *, inline: bool = True) -> Val:
    """Emit `x ** exponent` for a float x. Small integers, halves and some quarters need no logarithm."""
    with np.errstate(over="ignore"):
        exponent = float(np.dtype(f"f{x.type.bits // 8}").type(exponent))  # a Python float takes the array's dtype
    with exact_arithmetic(x.fn):
        return known_power(x.to(F32) if x.type.element is F16 else x, exponent, inline=inline).to(x.type)


def sin_and_cos(x: Val) -> tuple[Val, Val]:
    """Emit both for a float32 or float64, in less time than the two take apart."""
    with exact_arithmetic(x.fn):
        return trigonometric.sin_and_cos(x)


def _apply_real(name: str, args: list[Val], inline: bool) -> Val:
    if name in real.BITWISE:
        return real.BITWISE[name](*args)
    if args[0].type.element is F16:
        ordered = args[::-1] if name in _FIRST_OF_EQUALS_IN_FLOAT16 else args
        result = _apply_real(name, [arg.to(F32) for arg in ordered], inline)
        return result.to(F16) if result.type.kind == "f" else result
    if name in real.ARITHMETIC:
        return real.ARITHMETIC[name](*args)
    if name in real.SMALL:
        with exact_arithmetic(args[0].fn):
            return real.SMALL[name](*args)
    if name in real.ROUTINES:
        return real.ROUTINES[name](*args, inline=inline)
    raise NotImplementedError(f"{name} is not implemented for real floats")


def _apply_complex(name: str, args: list[Complex], inline: bool) -> Number:
    if name in complex_arithmetic.ARITHMETIC:
        return complex_arithmetic.ARITHMETIC[name](*args)
    with exact_arithmetic(args[0].real.fn):
        if name in complex_arithmetic.SMALL:
            return complex_arithmetic.SMALL[name](*args)
        if name in complex_functions.FUNCTIONS:
            return complex_functions.FUNCTIONS[name](*args, inline=inline)
    raise NotImplementedError(f"{name} is not implemented for complex numbers")


@contextmanager
def exact_arithmetic(fn: Function) -> Iterator[None]:
    """Suspend fastmath, which would undo scaling and the tracking of rounding errors."""
    flags, fn.float_flags = fn.float_flags, ""
    try:
        yield
    finally:
        fn.float_flags = flags
