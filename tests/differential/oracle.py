"""Decides whether every executor runs a program as NumPy does."""

import functools
import itertools
import re
import traceback
import warnings
import zlib
from collections.abc import Callable
from typing import NamedTuple

from tests.differential.executors import Executor, executors, one_of_each
from tests.differential.inexact import tolerance_at
from tests.differential.program import Program
from tests.support.compare import Mismatch, Observation, assert_same_observation, observe
from tests.support.forced import thread_count

THREADS = 3  # however many CPUs there are


class Failure(NamedTuple):
    kind: str  # the same for failures that are likely to have the same cause
    detail: str


def assert_agrees(module: dict, make_executors: Callable[..., list[Executor]] = executors) -> None:
    """Raise Mismatch if an executor differs from NumPy. `module` holds the globals of a program's source."""
    expected = _observe_numpy(module)
    for executor in make_executors(**module["OPTIONS"]):
        candidate = executor.prepare(module["program"])
        for (build, want), place in itertools.product(zip(module["CALLS"], expected, strict=True), executor.places):
            with thread_count(THREADS):
                got = _observe(candidate, place(build()))
            try:
                assert_same_observation(got, want, tolerance_at, check_order=module["CHECK_ORDER"])
            except Mismatch as mismatch:
                mismatch.kind = f"{executor.name}: {mismatch.kind}"
                mismatch.add_note(f"in {build.__name__}, run by the {executor.name} executor")
                raise


def find_failure(program: Program, make_executors: Callable[..., list[Executor]] = executors) -> Failure | None:
    try:
        assert_agrees(program.load(), make_executors)
    except Mismatch as mismatch:
        cause = mismatch.__cause__
        kind = f"{mismatch.kind}: {_summary(cause)}" if cause else mismatch.kind
        return Failure(kind, "".join(traceback.format_exception_only(mismatch)) + _innermost_frames(cause))
    return None


def find_failure_quickly(program: Program) -> Failure | None:
    """With a sample of the executors, which depends on the calls alone, so that shrinking keeps it."""
    return find_failure(program, functools.partial(one_of_each, zlib.crc32("".join(program.calls).encode())))


def find_failure_when_forced(program: Program) -> Failure | None:
    """With only the last executor of that sample: native code on threads, between unreadable pages."""
    choice = zlib.crc32("".join(program.calls).encode())
    return find_failure(program, lambda **options: one_of_each(choice, **options)[-1:])


def numpy_errors(program: Program) -> list[Exception | None]:
    """What each call raises under plain NumPy."""
    return [observation.error for observation in _observe_numpy(program.load())]


def _observe_numpy(module: dict) -> list[Observation]:
    return [_observe(module["program"], build()) for build in module["CALLS"]]


def _observe(fn: Callable, arguments: tuple) -> Observation:
    with warnings.catch_warnings(action="ignore"):
        return observe(fn, arguments)


def _summary(error: BaseException) -> str:
    """The type and first line of an error, without the numbers and types that vary between programs."""
    headline = re.sub(r"<generated \w+>", "", str(error).partition("\n")[0])
    return f"{type(error).__name__}: {re.sub(r'[%a-z]*[0-9]+', '_', headline):.100}"


def _innermost_frames(error: BaseException | None) -> str:
    while error and error.__cause__:
        error = error.__cause__
    return "".join(traceback.format_exception(error, limit=-4, chain=False)) if error else ""
