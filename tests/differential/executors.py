"""The ways of running a program that are compared with NumPy."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jitcore
from jitcore.api import Jitted, Settings
from jitcore.native.target import host
from jitcore.passes.options import Options
from jitcore.passes.pipeline import PIPELINE
from tests.differential.fences import fenced
from tests.support.interpreted import interpreted

FORCED = Options(thread_threshold=1, force_vectors=True)


class Executor(NamedTuple):
    name: str
    prepare: Callable[[Callable], Callable]  # takes the plain function and returns what to call instead
    place: Callable[[tuple], tuple] = tuple  # puts a call's arguments where they are to be in memory


def after_passes(count: int, **jit_options: object) -> Executor:
    """The reference interpreter, on what the first passes make of the trace."""
    passes = [functools.partial(step, options=FORCED) for step in PIPELINE[:count]]
    name = f"after {PIPELINE[count - 1].__name__}" if count else "as traced"
    return Executor(f"interpreted {name}", functools.partial(interpreted, passes=passes, **jit_options))


def native(**jit_options: object) -> list[Executor]:
    """As users get it; with threads and vectors forced on; and so at the other x86 vector width.

    The arrays lie against one end or the other of their pages.
    """
    settings = Settings(strict=True, cache=False, options=FORCED, **jit_options)
    other_width = replace(host(), vector_bits=256 if host().vector_bits == 512 else 512)
    forced, widened = (functools.partial(Jitted, settings=replace(settings, target=t)) for t in (None, other_width))
    return [
        Executor("native", functools.partial(jitcore.jit, strict=True, cache=False, **jit_options), fenced),
        Executor("forced", forced, fenced),
        Executor("forced", forced, functools.partial(fenced, at_end=False)),
        Executor("forced, at another width", widened, fenced),
    ]


def executors(**jit_options: object) -> list[Executor]:
    """In the order they are tried. Only the first to differ is reported, which pins a fault to one pass."""
    return [*(after_passes(count, **jit_options) for count in range(len(PIPELINE) + 1)), *native(**jit_options)]


def one_of_each(choice: int, **jit_options: object) -> list[Executor]:
    """A cheap sample: over many programs, every executor has its turn."""
    stages, compiled = len(PIPELINE) + 1, native(**jit_options)
    interpreter = [after_passes(choice // 5 % stages, **jit_options)] * (choice % 5 == 0)
    return [*interpreter, compiled[choice % len(compiled)]]
