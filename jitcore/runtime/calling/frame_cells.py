"""How a region hands its variables back to the frame that entered it."""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import Any, Final

from jitcore.runtime.calling.sites import Absent

NEXT: Final = ".next"  # the frame's variable for the number of the statement to go on from
GO_ON: Final = object()  # what a region gives, unless it has reached a `return` of the user's


def hand_back(scope: types.FunctionType, indices: Sequence[int], *values: Any) -> object:
    cells = scope.__closure__ or ()
    for index, value in zip(indices, values, strict=True):
        cells[index].cell_contents = value
        if value is Absent:
            del cells[index].cell_contents
    return GO_ON
