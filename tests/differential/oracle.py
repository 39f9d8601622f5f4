"""Decides whether some executors run a program as Python does."""

import re
import traceback
from collections.abc import Callable
from typing import NamedTuple

from tests.differential.executors import Executor, is_refusal
from tests.differential.program import Program
from tests.support.compare import Mismatch

Sample = Callable[..., list[Executor]]  # of a program's choice and options


class Failure(NamedTuple):
    kind: str  # the same for failures that are likely to have the same cause
    detail: str
    executor: str | None = None


class Verdict(NamedTuple):
    failure: Failure | None
    refusal: str | None = None  # why some call did not compile whole


def judge(program: Program, sample: Sample, only: str | None = None) -> Verdict:
    """Try the sample in order, or `only` the executor of that name, up to the first that differs."""
    for executor in sample(program.choice, **program.options):
        refusal = None
        while executor:
            try:
                if only in (None, executor.name):
                    program.check(executor)
                    break
            except Mismatch as mismatch:
                if not (executor.otherwise and is_refusal(mismatch.__cause__)):
                    return Verdict(_failure(mismatch, executor), refusal)
                refusal = _summary(mismatch.__cause__)
            executor = executor.otherwise
        if refusal:
            return Verdict(None, refusal)
    return Verdict(None)


def assert_agrees(program: Program, sample: Sample) -> None:
    failure = judge(program, sample).failure
    assert failure is None, f"{failure.detail}\n{program.source()}"


def _failure(mismatch: Mismatch, executor: Executor) -> Failure:
    cause = mismatch.__cause__
    kind = f"{executor.name}: {mismatch.kind}" + (f": {_summary(cause)}" if cause else "")
    return Failure(kind, "".join(traceback.format_exception_only(mismatch)) + _innermost_frames(cause), executor.name)


def _summary(error: BaseException) -> str:
    """The type and first line of an error, without the numbers and types that vary between programs."""
    headline = re.sub(r"<generated \w+>|cannot compile \S+ (it uses )?", "", str(error).partition("\n")[0])
    return f"{type(error).__name__}: {re.sub(r'[%a-z]*[0-9]+', '_', headline):.100}"


def _innermost_frames(error: BaseException | None) -> str:
    while error and error.__cause__:
        error = error.__cause__
    return "".join(traceback.format_exception(error, limit=-4, chain=False)) if error else ""
