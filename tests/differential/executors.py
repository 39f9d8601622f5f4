"""The ways of running a program that are compared with NumPy."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jitcore


class Executor(NamedTuple):
    name: str
    prepare: Callable[[Callable], Callable]  # takes the plain function and returns what to call instead


def executors(**jit_options: object) -> list[Executor]:
    """In the order they are tried. Only the first to differ is reported, so earlier stages belong first."""
    return [Executor("native", functools.partial(jitcore.jit, strict=True, cache=False, **jit_options))]
