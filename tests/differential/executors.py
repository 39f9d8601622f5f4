"""The ways of running a program that are compared with the plain function."""

import ast
import functools
import linecache
import random
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

import jitcore
from jitcore.api.jitted import Jitted
from jitcore.passes.cpu.pipeline import CPU_PIPELINE
from jitcore.passes.options import Options
from jitcore.settings import Settings
from jitcore.toolchain.target import host
from tests.differential.fences import Fences, fenced
from tests.differential.interpreting import interpreting
from tests.support.forced import forced_copies, forced_exits, forced_splits
from tests.support.interpreted import interpreted

FORCED = Options(thread_threshold=1, band_rows=2, force_vectors=True)
WIDTHS = (256, 512)  # of vectors. LLVM splits those that are too wide for the processor.


class Executor(NamedTuple):
    name: str
    prepare: Callable[[Callable], Callable]  # takes the plain function and returns what to call instead
    places: tuple[Callable[[tuple], tuple], ...] = (tuple,)  # ways to put a call's arguments in memory
    otherwise: "Executor | None" = None  # takes the programs that this one refuses. With none, a refusal is a failure.
    switches: tuple[Callable[[], AbstractContextManager], ...] = ()  # that are held while a Python program runs


def is_refusal(error: BaseException | None) -> bool:
    """Whether this is how a call ends that one compiled program cannot serve."""
    if isinstance(error, jitcore.CompileError):
        return "bug in jitcore" not in str(error)
    return isinstance(error, OverflowError) and "compiled code cannot follow" in str(error)


def after_passes(count: int, **jit_options: object) -> Executor:
    """The reference interpreter, on what the first passes make of the trace."""
    passes = [functools.partial(step, options=FORCED) for step in CPU_PIPELINE[:count]]
    name = f"after {CPU_PIPELINE[count - 1].__name__}" if count else "as traced"
    return Executor(f"interpreted {name}", functools.partial(interpreted, passes=passes, **jit_options))


def native(**jit_options: object) -> Executor:
    """As users get it, with the arguments against the end of their pages."""
    return Executor("native", functools.partial(jitcore.jit, strict=True, cache=False, **jit_options), (fenced,))


def forced(vector_bits: int, **jit_options: object) -> Executor:
    """With threads and vectors forced on. Each call is made twice: with every array against either end of its pages."""
    target, fences = replace(host(), vector_bits=vector_bits), Fences()
    settings = Settings(strict=True, cache=False, options=FORCED, target=target, **jit_options)
    return Executor(
        f"forced at {vector_bits} bits",
        lambda fn: fences.around(Jitted(fn, settings)),
        tuple(functools.partial(fences.place, at_end=at_end) for at_end in (True, False)),
    )


def executors(choice: int = 0, **jit_options: object) -> list[Executor]:
    """In the order they are tried. Only the first to differ is reported, which pins a fault to one pass."""
    interpreters = [after_passes(count, **jit_options) for count in range(len(CPU_PIPELINE) + 1)]
    return [*interpreters, native(**jit_options), *(forced(bits, **jit_options) for bits in WIDTHS)]


def one_of_each(choice: int, **jit_options: object) -> list[Executor]:
    """A cheap sample, which always has a forced executor. Over many programs, every other one has its turn."""
    turn, which = divmod(choice // len(WIDTHS), 5)
    others = [after_passes(turn % (len(CPU_PIPELINE) + 1), **jit_options), native(**jit_options)]
    return [*others[which : which + 1], forced(WIDTHS[choice % len(WIDTHS)], **jit_options)]


def only_forced(choice: int, **jit_options: object) -> list[Executor]:
    """Native code on threads, between unreadable pages."""
    return one_of_each(choice, **jit_options)[-1:]


# For Python programs. These leave the arguments where they are, since other objects refer to them.

DEFAULT = Executor("default", functools.partial(jitcore.jit, cache=False))
STRICT = Executor("strict", functools.partial(jitcore.jit, strict=True, cache=False), otherwise=DEFAULT)


def uncompiled(executor: Executor) -> Executor:
    """Everything is as it was, except that traces are interpreted."""
    return executor._replace(
        name=f"{executor.name}, interpreted",
        otherwise=executor.otherwise and uncompiled(executor.otherwise),
        switches=(*executor.switches, interpreting),
    )


def as_is(choice: int) -> list[Executor]:
    return [[STRICT, DEFAULT, STRICT._replace(name="copying", switches=(forced_copies,)), DEFAULT][choice % 4]]


def with_splits(choice: int) -> list[Executor]:
    share = (2, 4, 8, 16)[choice % 4]

    def chooses(file: str, line: int) -> bool:
        return _draw(choice, file, line) % share == 0

    return [DEFAULT._replace(name="split", switches=(functools.partial(forced_splits, chooses),))]


def with_exits(choice: int) -> list[Executor]:
    """Some expressions are surprises when they are 0, 1, 2 or 3. In one program of three, there are splits as well."""
    share = (1, 2, 4, 8)[choice % 4]

    def chooses(file: str, node: ast.expr) -> int | None:
        rarity = 1 if isinstance(node, ast.BinOp | ast.Subscript | ast.Compare) else 8  # others may always be surprises
        number = _draw(choice, file, node.lineno, node.end_col_offset - node.col_offset) % (4 * share * rarity)
        return number if number < 4 else None

    splits = with_splits(choice | 2)[0].switches * (choice % 3 == 0)
    return [DEFAULT._replace(name="exiting", switches=(functools.partial(forced_exits, chooses), *splits))]


def _draw(choice: int, file: str, line: int, *more: int) -> int:
    """A line's text decides, so that the same is forced when the program has been shrunk."""
    return random.Random(f"{choice} {linecache.getline(file, line).strip()} {more}").getrandbits(32)


PYTHON_SAMPLES = {"as-is": as_is, "splits": with_splits, "exits": with_exits}


def python_sample(ways: Sequence[str], native_every: int, choice: int) -> list[Executor]:
    """Native code takes several times as long to make, so only some programs get it as well."""
    chosen = [executor for way in ways for executor in PYTHON_SAMPLES[way](choice)]
    return [*map(uncompiled, chosen), *chosen * (choice // 4 % native_every == 0)]
