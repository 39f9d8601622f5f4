"""The ways of running a program that are compared with NumPy."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jitcore
from jitcore.api import Jitted, Settings
from jitcore.passes.options import Options


class Executor(NamedTuple):
    name: str
    prepare: Callable[[Callable], Callable]  # takes the plain function and returns what to call instead


def executors(**jit_options: object) -> list[Executor]:
    """In the order they are tried. Only the first to differ is reported, so earlier stages belong first."""
    forced = Settings(strict=True, cache=False, options=Options(thread_threshold=1, force_vectors=True), **jit_options)
    return [
        Executor("native", functools.partial(jitcore.jit, strict=True, cache=False, **jit_options)),
        Executor("forced", functools.partial(Jitted, settings=forced)),
    ]
