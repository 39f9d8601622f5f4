"""The tables of rules, and what the rules have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Rule = TypeVar("Rule", bound=Callable[..., Any])

# By the routine's name in `library_calls.tables`. A pullback comes with the positions of the arguments that it covers.
PULLBACKS: dict[str, tuple[Callable[..., Any], tuple[int, ...]]] = {}
EXPANSIONS: dict[str, Callable[..., Any]] = {}


def pullback_of(names: str, *positions: int) -> Callable[[Rule], Rule]:
    def register(pullback: Rule) -> Rule:
        PULLBACKS.update(dict.fromkeys(names.split(), (pullback, positions or (0,))))
        return pullback

    return register


def expansion_of(names: str) -> Callable[[Rule], Rule]:
    def register(expansion: Rule) -> Rule:
        EXPANSIONS.update(dict.fromkeys(names.split(), expansion))
        return expansion

    return register


def gated(g: Any, x: Any) -> Any:
    """`x`, or zero where `g` is. It does not count as a test of `g`. The tracer has its own version."""
    return np.where(g == 0, 0, x)


def constant(x: Any) -> Any:
    """`x`, with no derivative. The tracer has its own version."""
    return x


def first(count: int) -> tuple[int, ...]:
    return tuple(range(count))


def like(g: Any, x: Any, core: int = 2) -> Any:
    """An adjoint for `x`, from one for the complex or broadcast array that was made of it. `core` axes are its own."""
    g, x = np.asarray(g), np.asarray(x)
    if not np.iscomplexobj(x):
        g = g.real
    if g.ndim > x.ndim:
        g = g.sum(axis=first(g.ndim - x.ndim))
    for axis in first(x.ndim - core):
        if x.shape[axis] != g.shape[axis]:
            g = g.sum(axis=axis, keepdims=True)
    return g


# Stacks of matrices


def conjugate(a: Any) -> Any:
    return np.conjugate(a) if np.iscomplexobj(a) else a


def hermitian(a: Any) -> Any:
    """The conjugate transpose."""
    return conjugate(a).mT


def identity(a: Any) -> Any:
    return np.eye(a.shape[-1], dtype=bool)


def triangle(a: Any, lower: Any, offset: int = 0) -> Any:
    return np.tril(a, -offset) if lower else np.triu(a, offset)


def unfolded(a: Any, lower: Any) -> Any:
    """The Hermitian matrix that a triangle stands for."""
    return np.where(identity(a), a.real, triangle(a, lower, 1) + hermitian(triangle(a, lower, 1)))


def folded(g: Any, lower: Any) -> Any:
    """The adjoint of a triangle, from that of the Hermitian matrix which it stands for."""
    return np.where(identity(g), g.real, triangle(g + hermitian(g), lower))


def outer(u: Any, v: Any, are_vectors: bool) -> Any:
    return u[..., :, None] * v[..., None, :] if are_vectors else u @ v.mT
