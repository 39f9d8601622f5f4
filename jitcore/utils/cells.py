"""The cells in which closures keep their variables."""

from __future__ import annotations

import types

EMPTY = types.CellType()


def of(function: types.FunctionType) -> dict[str, types.CellType]:
    """The function's cells, by the names of its free variables."""
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def is_empty(cell: types.CellType) -> bool:
    """Whether the variable is unbound. A comparison with an empty cell never looks at the contents."""
    return cell == EMPTY
