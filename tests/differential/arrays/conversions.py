"""Wraps expressions so that what is done with them next has one right answer."""

import numpy as np

from tests.differential.arrays.scope import Expr, Scope

PYTHON_INT_MODULUS = 10_007


def real(scope: Scope, x: Expr) -> Expr:
    return scope.expr(f"{x}.{scope.one_of('real', 'imag')}") if x.kind == "c" else x


def without_negative_zero(scope: Scope, x: Expr) -> Expr:
    """For operations such as `maximum`, which may return either of two equal zeros."""
    return scope.expr(f"({x} + 0.0)") if x.kind == "f" else x


def small_whole(scope: Scope, x: Expr) -> Expr:
    """An array of numbers whose sums, and sums of products, are exact in float32."""
    x = real(scope, x)
    if x.kind != "f":
        return scope.expr(f"({x} % 7)")
    if x.dtype == np.float16:
        x = scope.expr(f"{x}.astype(np.float32)")
    return scope.expr(f"(np.floor(np.fmin(np.fmax({x}, -20), 20)) + 0.0)")


def cast(scope: Scope, x: Expr, dtype: np.dtype) -> Expr:
    """`x` as an array or NumPy scalar of `dtype`, avoiding the casts that C leaves undefined."""
    if x.dtype == dtype and not x.is_python:
        return x
    if dtype.kind != "c":
        x = real(scope, x)
    if dtype.kind in "iu" and x.kind == "f":
        if x.ndim == 0:
            return scope.expr(f"np.{dtype}(int({x}) if 0 <= {x} < 100 else 0)")
        x = scope.expr(f"np.fmin(np.fmax({x}, {0 if dtype.kind == 'u' else -100}), 100)")
    if x.is_python:
        return scope.expr(f"np.{dtype}({x} % 101)" if dtype.kind in "iu" else f"np.{dtype}({x})")
    return scope.expr(f"{x}.astype(np.{dtype})")


def storable(scope: Scope, x: Expr, dtype: np.dtype) -> Expr:
    """`x`, cast only if leaving that to an assignment into an array of `dtype` would be ill-defined."""
    narrows_to_integer = dtype.kind in "iu" and (x.kind == "f" or (x.ndim == 0 and x.kind != "b"))
    return cast(scope, x, dtype) if narrows_to_integer or x.kind == "c" else x


def python_int(scope: Scope, x: Expr) -> Expr:
    """A scalar as a Python int so small that a product of two is far from leaving 64 bits."""
    x = real(scope, x)
    if x.type is int:
        return scope.expr(f"({x} % {PYTHON_INT_MODULUS})")
    return scope.expr(f"(int({x}) if abs({x}) < 1000 else 0)" if x.kind == "f" else f"int({x} % 101)")


def same_type(scope: Scope, x: Expr, model: Expr) -> Expr:
    """`x` with the type of `model`. The precautions here depend on types, so variables keep theirs."""
    if model.type is int:
        return python_int(scope, x)
    if model.is_python:
        return x if x.type is model.type else scope.expr(f"{model.type.__name__}({real(scope, x)})")
    return cast(scope, x, model.dtype)
