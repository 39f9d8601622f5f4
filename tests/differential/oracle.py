"""Decides whether every executor runs a program as NumPy does."""

import functools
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


class Failure(NamedTuple):
    kind: str  # the same for failures that are likely to have the same cause
    detail: str


def assert_agrees(module: dict, make_executors: Callable[..., list[Executor]] = executors) -> None:
    """Raise Mismatch if an executor differs from NumPy. `module` holds the globals of a program's source."""
    expected = _observe_calls(module["program"], module)
    for executor in make_executors(**module["OPTIONS"]):
        observed = _observe_calls(executor.prepare(module["program"]), module, executor.place)
        for build, got, want in zip(module["CALLS"], observed, expected, strict=True):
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


def numpy_errors(program: Program) -> list[Exception | None]:
    """What each call raises under plain NumPy."""
    module = program.load()
    return [observation.error for observation in _observe_calls(module["program"], module)]


def _observe_calls(fn: Callable, module: dict, place: Callable = tuple) -> list[Observation]:
    with warnings.catch_warnings(action="ignore"):
        return [observe(fn, place(build())) for build in module["CALLS"]]


def _summary(error: BaseException) -> str:
    """The type and first line of an error, without the numbers and types that vary between programs."""
    headline = re.sub(r"<generated \w+>", "", str(error).partition("\n")[0])
    return f"{type(error).__name__}: {re.sub(r'[%a-z]*[0-9]+', '_', headline):.100}"


def _innermost_frames(error: BaseException | None) -> str:
    while error and error.__cause__:
        error = error.__cause__
    return "".join(traceback.format_exception(error, limit=-4, chain=False)) if error else ""
