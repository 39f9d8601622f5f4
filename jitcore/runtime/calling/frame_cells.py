"""How compiled code hands variables to Python: a region to its driver's frame, and a surprise to new frames."""

from __future__ import annotations

import types
from collections.abc import Mapping, Sequence
from typing import Any, Final, NoReturn

from jitcore.runtime.calling.sites import Absent, NeedsPython

NEXT: Final = ".next"  # the frame's variable for the number of the statement to go on from
GO_ON: Final = object()  # what a region gives, unless it has reached a `return` of the user's


def hand_back(scope: types.FunctionType, indices: Sequence[int], *values: object) -> object:
    cells = scope.__closure__ or ()
    for index, value in zip(indices, values, strict=True):
        cells[index].cell_contents = value
        if value is Absent:
            del cells[index].cell_contents
    return GO_ON


def hand_back_locals(
    scope: types.FunctionType, target: int, names: Sequence[str], variables: Mapping[str, object]
) -> object:
    """`hand_back` for a region that CPython has finished after a deoptimisation."""
    indices = [*map(scope.__code__.co_freevars.index, [NEXT, *names])]
    return hand_back(scope, indices, target, *(variables.get(name, Absent) for name in names))


Stack = list[tuple[Any, tuple[Any, ...]]]  # for each frame, from the outermost: where it stands, and its state


class Surprise(NeedsPython):
    """A deoptimisation after a visible effect. Python cannot restart the call, and resumes from `stack`."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack


def one_frame(point: object, state: tuple[Any, ...]) -> Stack:
    return [(point, state)]


def joined(*parts: Stack) -> Stack:
    return [frame for part in parts for frame in part]


def surprise(stack: Stack) -> NoReturn:
    raise Surprise(stack)
