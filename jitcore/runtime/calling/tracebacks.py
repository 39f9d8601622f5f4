"""Gives an error from compiled code the traceback that it would have had in Python."""

from __future__ import annotations

import ast
import itertools
import sys
import types
from collections.abc import Sequence
from typing import Any

from jitcore.ir.location import Origin


def through_user_frames(error: BaseException, origin: Origin) -> BaseException:
    """One frame for each inlined call, with the user's file, function, line and columns."""
    traceback = _outside_jitcore(error.__traceback__)
    for frame in reversed(list(origin.stack())):
        made = _traceback_at(frame)
        traceback = types.TracebackType(traceback, made.tb_frame, made.tb_lasti, made.tb_lineno)
    return error.with_traceback(traceback)


def as_caught(error: BaseException, frames: Sequence[Sequence[Any]]) -> BaseException:
    """An error that compiled code has caught gets the frames from there to where it was raised, but only once."""
    origin = None
    for file, line, function, span in frames:
        origin = Origin("", file, line, function, span, origin)
    if origin is None or (error.__traceback__ and _is_made(error.__traceback__, frames[0][1])):
        return error
    return through_user_frames(error, origin)


def _is_made(traceback: types.TracebackType, line: int) -> bool:
    return traceback.tb_lineno == line and traceback.tb_frame.f_globals.keys() == {"__builtins__"}


def drop_own_frames(error: BaseException) -> None:
    """So that the user's call is followed directly by the user's function."""
    error.__traceback__ = _outside_jitcore(error.__traceback__)


def merge_with_driver(error: BaseException) -> None:
    """An error from a region has a frame for the user's line, which takes the place of the driver's own."""
    if (driver := error.__traceback__) is None:
        return
    driver.tb_next = inner = _outside_jitcore(driver.tb_next)
    code = driver.tb_frame.f_code
    *_, column, end_column = next(itertools.islice(code.co_positions(), driver.tb_lasti // 2, None))
    is_at_site = column == end_column  # unlike the user's code, a site takes up no columns
    if inner is not None and is_at_site and inner.tb_frame.f_code.co_name == code.co_name:
        error.__traceback__ = inner


def _outside_jitcore(traceback: types.TracebackType | None) -> types.TracebackType | None:
    """What a library call added below our own frames."""
    while traceback is not None and traceback.tb_frame.f_globals.get("__name__", "").startswith("jitcore."):
        traceback = traceback.tb_next
    return traceback


def _traceback_at(origin: Origin) -> types.TracebackType:
    """A traceback entry at the origin. Only running code makes a frame, so a failing expression runs there."""
    line = max(origin.line, 1)
    column, last_line, end_column = origin.span or (0, line, 0)
    name = ast.Name(
        "missing", ast.Load(), lineno=line, col_offset=column, end_lineno=last_line, end_col_offset=end_column
    )
    code = compile(ast.Expression(name), origin.file, "eval").replace(
        co_name=origin.function, co_qualname=origin.function
    )
    try:
        eval(code, {"__builtins__": {}})
    except NameError:
        traceback = sys.exc_info()[2]
    assert traceback is not None and traceback.tb_next is not None
    return traceback.tb_next
