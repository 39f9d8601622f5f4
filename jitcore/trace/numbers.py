"""Arithmetic on Python's bool, int, float and complex, with Python's errors.

An int lives in 64 bits. Where Python would go beyond them, or change type, a check asks for plain Python instead.
"""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import TypeGuard

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.ops.elementwise import is_small
from jitcore.ir.types import BOOL, C128, F32, F64, I64, scalar_type
from jitcore.ir.values import FALSE, ONE, ZERO, Const, Value, const, static
from jitcore.trace import complex_numbers
from jitcore.trace.boundary import python_calls
from jitcore.trace.control import flow
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate, fail, require, require_machine_number
from jitcore.trace.core.operator_names import COMPARISONS, UFUNCS
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import PYTHON_NUMBERS, Number, Scalar, Traced, class_of, number, value_of

RING = ("add", "sub", "mul")  # their results have the right low bits even where they wrap around
BITWISE = ("and", "or", "xor")
_DIVISIONS = ("truediv", "floordiv", "mod")
_RANKS = [bool, int, float, complex]
_EXACT_IN_FLOAT = 2**53
_DIGIT_BITS = 29  # two digits exceed a float's precision by some bits, and fit an int
_NEAR = 8


def _is_huge(x: Number) -> TypeGuard[int]:
    return type(x) is int and not -(2**63) <= x < 2**63


def machine_operation(name: str, x: Value, y: Value) -> Value:
    """The IR op for the operator that the `operator` module calls `name`, with none of Python's checks."""
    return builder().apply(UFUNCS[name].__name__, x, y)


def binary(name: str, x: Number, y: Number) -> Traced:
    b, classes = builder(), (class_of(x), class_of(y))
    cls = max(classes, key=_RANKS.index)
    if _is_huge(x) or _is_huge(y):
        return _with_huge(name, x, y)
    if name in COMPARISONS and cls is not complex and (outcome := _option_test(name, x, y)) is not None:
        return outcome
    if cls is bool and name in BITWISE:
        return number(machine_operation(name, value_of(x), value_of(y)), bool)
    cls = int if cls is bool else cls
    left, right = (b.cast(value_of(z), PYTHON_NUMBERS[cls]) for z in (x, y))
    if name in COMPARISONS and (cls is not complex or name in ("eq", "ne")):
        if cls is not int:
            _require_exact_comparison(value_of(x), value_of(y))
        return number(machine_operation(name, left, right), bool)
    has_real_operand = cls is complex and classes[0] is not classes[1]
    if has_real_operand and complex_numbers.FOLLOWS_ANNEX_G and name in (*RING, "truediv"):
        left, right = (
            z if own is complex else b.pure(ops.REAL, z) for z, own in zip((left, right), classes, strict=True)
        )
        return number(complex_numbers.with_real(name, left, right), complex)
    result = {int: _integer, float: _real, complex: _complex}[cls](name, left, right)
    if result is None:
        fail(TypeError, f"unsupported operand types for {name}: {classes[0].__name__!r} and {classes[1].__name__!r}")
    return result


def _option_test(name: str, x: Number, y: Number) -> bool | None:
    if isinstance(x, Scalar) and not isinstance(y, Scalar):
        return current().inputs.decide_option(x.value, _test_against(COMPARISONS[name], y))
    return _option_test(COMPARISONS[name], y, x) if isinstance(y, Scalar) and not isinstance(x, Scalar) else None


@functools.lru_cache(maxsize=256, typed=True)
def _test_against(name: str, constant: float) -> Callable[[float], bool]:
    """A predicate that compares with the constant. It is cached, so that equal guards are merged."""
    return functools.partial(getattr(operator, name), constant)


def _with_huge(name: str, x: Number, y: Number) -> Traced:
    """One operand is a literal beyond 64 bits, as in `state & 0xFFFFFFFFFFFFFFFF`."""
    huge, other = (x, y) if _is_huge(x) else (y, x)
    assert isinstance(huge, int)
    if class_of(other) in (float, complex) or name == "truediv":
        return _with_huge_as_float(name, huge, x, y)
    if name in COMPARISONS:  # all machine ints compare alike
        return bool(getattr(operator, name)(*((huge, 0) if huge is x else (0, huge))))
    low_bits_set = name == "and" and (huge + 1) % 2**63 == 0
    keeps_other = huge > 0 and (low_bits_set or (name == "mod" and huge is y))
    require_machine_number(builder().apply("greater_equal", value_of(other), 0) if keeps_other else const(False, BOOL))
    return number(builder().cast(value_of(other), I64), int)


def _with_huge_as_float(name: str, huge: int, x: Number, y: Number) -> Traced:
    """Python rounds the huge int to a float first, except in a comparison or a division of two ints."""
    other = y if huge is x else x

    def rounded() -> Traced:
        near = evaluate(float, huge)
        return binary(name, *((near, y) if huge is x else (x, near)))

    def in_python() -> Traced:
        return python_calls.call_number(bool if name in COMPARISONS else float, getattr(operator, name), x, y)

    is_exact = huge.bit_length() <= sys.float_info.max_exp - 1 and float(huge) == huge
    if name in COMPARISONS:
        return rounded() if is_exact else in_python()
    if class_of(other) in (float, complex) or (is_exact and huge.bit_count() == 1 and huge is y):
        return rounded()
    return flow.branch(_fits_float(builder().cast(value_of(other), I64)) if is_exact else FALSE, rounded, in_python)


def _require_exact_comparison(x: Value, y: Value) -> None:
    """Python compares an int with a float exactly. They can differ only where they are equal as floats."""
    b = builder()
    for integer, other in ((x, y), (y, x)):
        if integer.type is I64:
            differ = b.apply("not_equal", b.cast(integer, other.scalar), other)
            require_machine_number(b.apply("logical_or", _fits_float(integer), differ))


def _fits_float(x: Value) -> Value:
    return builder().pure(ops.WITHIN, x + _EXACT_IN_FLOAT, const(2 * _EXACT_IN_FLOAT + 1))


def exact(name: str, x: Value, y: Value) -> Value:
    """`x + y`, `x - y` or `x * y`, checked for overflow."""
    b = builder()
    if current().position.may_overflow:
        require_machine_number(b.pure(ops.EXACT, x, y, of=name))
    result: Value = ops.EXACT.outcome((x, y), {"of": name})
    return result if is_small(result) else machine_operation(name, x, y)


def _require_divisor(y: Value, message: str) -> None:
    require(builder().apply("not_equal", y, 0), ZeroDivisionError, message)


def _integer(name: str, x: Value, y: Value) -> Traced:
    b = builder()
    if name in RING:
        return number(exact(name, x, y), int)
    if name in BITWISE:
        return number(machine_operation(name, x, y), int)
    if name == "truediv":
        _require_divisor(y, "division by zero")
        return number(_true_quotient(x, y), float)
    if name in _DIVISIONS:
        _require_divisor(y, "integer division or modulo by zero")
        if name == "mod":
            return number(modulo(x, y), int)
        require_machine_number(b.apply("logical_or", b.apply("not_equal", y, -1), b.apply("not_equal", x, -(2**63))))
        return number(b.apply("floor_divide", x, y), int)
    if name in ("lshift", "rshift"):
        require(b.apply("greater_equal", y, 0), ValueError, "negative shift count")
        if name == "rshift":
            return number(b.apply("right_shift", x, y), int)
        if (count := static(y)) is not None and count < 62:
            return number(exact("mul", x, const(1 << count)), int)
        shifted = b.apply("left_shift", x, y)
        require_machine_number(b.apply("equal", b.apply("right_shift", shifted, y), x))
        return number(shifted, int)
    if name == "pow":
        negative = b.apply("less", y, 0)
        return flow.branch(negative, lambda: _real(name, b.cast(x, F64), b.cast(y, F64)), lambda: _integer_power(x, y))
    return None


def _true_quotient(x: Value, y: Value) -> Value:
    """`x / y`, rounded once. Converting an int beyond 2**53 to a float would round before the division too."""
    b = builder()
    estimate = b.apply("divide", b.cast(x, F64), b.cast(y, F64))
    if (divisor := static(y)) is not None and divisor.bit_count() == 1:
        return estimate
    is_right = b.apply("logical_or", b.all([_fits_float(x), _fits_float(y)]), b.apply("equal", x, 0))
    return b.branch(is_right, lambda: [estimate], lambda: [_long_division(x, y, estimate)])[0]


def _long_division(x: Value, y: Value, estimate: Value) -> Value:
    """Two digits, each the nearest to a float's quotient. Their remainders are small, so products may wrap."""
    b = builder()
    excess = b.cast(b.apply("log2", b.apply("absolute", estimate)), I64) - _DIGIT_BITS
    down, up = b.apply("maximum", excess, 0), b.apply("maximum", -excess, 0)
    quotient, rest, divisor = ZERO, x, b.apply("left_shift", y, down)
    for shift in (up, const(_DIGIT_BITS)):
        ratio = b.apply("multiply", b.apply("divide", b.cast(rest, F64), b.cast(divisor, F64)), _power_of_two(shift))
        digit = b.cast(b.apply("rint", ratio), I64)
        rest = b.apply("subtract", b.apply("left_shift", rest, shift), b.apply("multiply", digit, divisor))
        quotient = b.apply("add", b.apply("left_shift", quotient, _DIGIT_BITS), digit)
    # One more bit says on which side of the quotient the true value lies, which decides what looks like a tie.
    side = b.apply("multiply", b.apply("sign", rest), b.apply("sign", divisor))
    rounded = b.cast(b.apply("add", b.apply("left_shift", quotient, 1), side), F64)
    return b.apply("divide", b.apply("multiply", rounded, _power_of_two(down)), _power_of_two(up + _DIGIT_BITS + 1))


def _power_of_two(exponent: Value) -> Value:
    """As a float, and exactly, for an exponent from 0 to 124."""
    b, half = builder(), builder().apply("right_shift", exponent, 1)
    return b.apply("multiply", *(b.cast(b.apply("left_shift", ONE, k), F64) for k in (half, exponent - half)))


def modulo(x: Value, n: Value) -> Value:
    """`x % n`. Of a loop's counter give or take a little, as in `a[(i + 1) % n]`, it is mostly a no-op."""
    b = builder()
    for multiple in (ZERO, n):
        near = x - multiple
        margins = (n, near + _NEAR, n + _NEAR - near)
        if interval(n)[1] > _NEAR and all(map(b.facts.nonnegative, margins)):
            inside = b.pure(ops.LIKELY, b.pure(ops.WITHIN, near, n))
            (result,) = b.branch(inside, lambda: [near], lambda: [b.apply("remainder", x, n)])  # noqa: B023
            b.facts.assume_nonnegative(result)
            b.facts.assume_nonnegative(n - 1 - result)
            return result
    return b.apply("remainder", x, n)


def _integer_power(x: Value, y: Value) -> Traced:
    b = builder()
    if (exponent := static(y)) is not None and exponent <= 4:
        result = ONE
        for _ in range(exponent):
            result = exact("mul", result, x)
        return number(result, int)
    estimate = b.apply("power", b.apply("absolute", b.cast(x, F64)), b.cast(y, F64))
    require_machine_number(b.apply("less", estimate, 9.2e18))
    return number(b.apply("power", x, y), int)


def _real(name: str, x: Value, y: Value) -> Traced:
    b = builder()
    if name in _DIVISIONS:
        _require_divisor(y, "float division by zero")
    if name in RING or name in _DIVISIONS:
        return number(machine_operation(name, x, y), float)
    if name != "pow":
        return None
    finite = b.all(b.apply("isfinite", z) for z in (x, y))
    pole = b.all([b.apply("less", y, 0), b.apply("equal", x, 0), finite])
    require(b.apply("logical_not", pole), ZeroDivisionError, "0.0 cannot be raised to a negative power")
    is_complex = b.all([b.apply("not_equal", b.apply("floor", y), y), b.apply("less", x, 0), finite])
    require_machine_number(b.apply("logical_not", is_complex), "a power of a negative Python float is complex")
    result = scalar_power(x, y)
    overflowed = b.apply("logical_and", b.apply("isinf", result), finite)
    require(b.apply("logical_not", overflowed), OverflowError, "Numerical result out of range")
    return number(result, float)


def scalar_power(x: Value, y: Value) -> Value:
    """C's `pow`, which the `**` of NumPy's scalars calls too."""
    b = builder()
    if x.scalar.name == "f16":
        return b.cast(scalar_power(b.cast(x, F32), b.cast(y, F32)), x.scalar)
    if isinstance(y, Const) and y.value in (1, 2):
        return x if y.value == 1 else b.apply("scalar_square", x)
    return b.apply("scalar_power", x, y)


def _complex(name: str, x: Value, y: Value) -> Traced:
    operation = complex_numbers.OPERATORS.get(name)
    return number(operation(x, y), complex) if operation else None


def unary(name: str, x: Scalar) -> Traced:
    b, cls = builder(), int if x.cls is bool else x.cls
    value = b.cast(x.value, PYTHON_NUMBERS[cls])
    if name == "pos":
        return number(value, cls)
    if cls is int:
        if name == "invert":
            return number(-1 - value, int)
        negated = exact("sub", ZERO, value)
        return number(negated if name == "neg" else b.apply("absolute", value), int)
    if name == "invert":
        fail(TypeError, f"bad operand type for unary ~: {cls.__name__!r}")
    if name == "neg":
        return number(b.apply("negative", value), cls)
    return number(complex_numbers.magnitude(value) if cls is complex else b.apply("absolute", value), float)


def to_int(value: Value) -> Value:
    """`int(x)` for a real number of any type."""
    b = builder()
    if value.scalar.kind == "f":
        wide = b.cast(value, F64)
        require(b.apply("equal", wide, wide), ValueError, "cannot convert float NaN to integer")
        magnitude = b.apply("absolute", wide)
        require(b.apply("less", magnitude, math.inf), OverflowError, "cannot convert float infinity to integer")
        require_machine_number(b.apply("less", magnitude, 2.0**63))
    elif value.scalar.name == "u64":
        require_machine_number(b.apply("less", value, 2**63))
    return b.cast(value, I64)


def attribute(x: Scalar, name: str) -> Traced:
    b = builder()
    if name in ("real", "imag") and x.value.type is C128:
        return number(b.pure(ops.REAL if name == "real" else ops.IMAG, x.value), float)
    if name in ("real", "imag"):
        return unary("pos", x) if name == "real" else 0.0 if x.cls is float else 0
    if name == "conjugate":
        conjugate = number(b.apply("conjugate", x.value), complex) if x.cls is complex else unary("pos", x)
        return Intrinsic(name, lambda: conjugate)
    if name == "is_integer" and x.cls is float:
        whole = b.all([b.apply("equal", b.apply("floor", x.value), x.value), b.apply("isfinite", x.value)])
        return Intrinsic(name, lambda: number(whole, bool))
    if name in ("bit_count", "bit_length") and x.cls is int:
        bits = b.apply("absolute", x.value)
        for shift in (1, 2, 4, 8, 16, 32) if name == "bit_length" else ():
            bits = b.apply("bitwise_or", bits, b.apply("right_shift", bits, shift))
        unsigned = b.cast(bits, scalar_type("uint64"))
        return Intrinsic(name, lambda: number(b.cast(b.apply("bitwise_count", unsigned), I64), int))
    raise Unsupported(f"the attribute {name!r} of a {x.cls.__name__}")
