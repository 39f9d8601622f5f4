"""Copies on the host of GPU arrays, for the parts of one call that Python runs. They are made when first needed."""

from __future__ import annotations

import types
import weakref
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from jitcore.driver.routes.writes import CopiedContainers
from jitcore.runtime.calling import abi
from jitcore.runtime.cuda.array_protocols import Library, library_of, note_write
from jitcore.runtime.cuda.device_array import download, upload, write_back
from jitcore.runtime.cuda.device_views import address_of, device_view
from jitcore.utils import cells, pytrees


class _OnGpu(NamedTuple):
    array: Any
    view: NDArray[Any]


class _Loan:
    """Arrays that overlap. Their copies share one block of memory, and so overlap in the same way."""

    def __init__(self, members: Sequence[_OnGpu], low: int, high: int) -> None:
        self.members, self._low = members, low
        self._on_gpu = device_view(None, low, [high - low], np.dtype(np.uint8), None)
        self._memory = download(self._on_gpu)
        self._before = self._memory.tobytes() if any(x.view.flags.writeable for x in members) else None
        self._copies = weakref.WeakValueDictionary[int, NDArray[Any]]()

    def copy_of(self, member: _OnGpu) -> NDArray[Any]:
        if (copy := self._copies.get(id(member.array))) is None:
            window = self._copies.setdefault(0, np.asarray(self._memory.data))  # the base of all views of them
            view, offset = member.view, address_of(member.view) - self._low if member.view.size else 0
            copy = self._copies[id(member.array)] = np.ndarray(view.shape, view.dtype, window, offset, view.strides)
            copy.flags.writeable = view.flags.writeable
        return copy

    def member_for(self, x: object) -> _OnGpu | None:
        return next((member for member in self.members if x is self._copies.get(id(member.array), self)), None)

    @property
    def is_in_use(self) -> bool:
        return 0 in self._copies

    def repay(self) -> None:
        if self._before is not None and self._memory.tobytes() != self._before:
            write_back(self._on_gpu, self._memory)
            for member in self.members:
                note_write(member.view)


class HostCopies:
    """Until `finish`, a copy takes the place of its array wherever the call can reach that."""

    def __init__(self, library: Library) -> None:
        self._library, self._loans = library, list[_Loan]()
        self._containers: list[tuple[Any, Any]] = []  # each with its copy
        self._changes: list[CopiedContainers] = []

    def lend(self, wanted: Any, scope: types.FunctionType | None = None) -> Any:
        """The value, with copies for its GPU arrays. The frame gets copies for those, and for all that overlap them."""
        if type(wanted) in pytrees.PLAIN or not (needed := _on_gpu(wanted)):
            return wanted
        cells = _filled_cells(scope) if scope else []
        copies: dict[int, NDArray[Any]] = {}
        for members, low, high in _overlapping(_on_gpu([cell.cell_contents for cell in cells]) | needed):
            if any(id(member.array) in needed for member in members):
                self._loans.append(loan := _Loan(members, low, high))
                copies |= {id(member.array): loan.copy_of(member) for member in members}
        done = pytrees.Replacements()
        for cell in cells:
            cell.cell_contents = pytrees.replace(cell.cell_contents, lambda x: copies.get(id(x), x), done)
        lent = pytrees.replace(wanted, lambda x: copies.get(id(x), x), done)
        pairs = [(old, new) for old, new in done.values() if new is not old and type(old) in (list, dict)]
        self._containers += pairs
        self._changes.append(CopiedContainers(pairs))
        return lent

    def reclaim(self, scope: types.FunctionType) -> None:
        """Back to the GPU with the arrays whose copies only the frame's variables still hold."""
        for loan in list(self._loans):
            held = [(cell, member) for cell in _filled_cells(scope) if (member := loan.member_for(cell.cell_contents))]
            for cell, member in held:
                cell.cell_contents = member.array
            if not loan.is_in_use:
                self._loans.remove(loan)
                loan.repay()
                continue
            for cell, member in held:
                cell.cell_contents = loan.copy_of(member)

    def finish(self, result: Any) -> Any:
        """Brings Python's writes and the result's arrays to the GPU."""
        done = {id(new): (new, old) for old, new in self._containers}
        for loan in self._loans:
            loan.repay()
        for changes in reversed(self._changes):
            changes.write_back(self._to_gpu, done)
        return pytrees.replace(result, self._to_gpu, done)

    def _to_gpu(self, x: Any) -> Any:
        if type(x) is not np.ndarray or x.dtype not in abi.DTYPES:
            return x
        member = next(filter(None, (loan.member_for(x) for loan in self._loans)), None)
        return member.array if member else self._library.make(upload(x))


COPIES = ContextVar[HostCopies]("host copies")  # of the call that is running


def _filled_cells(scope: types.FunctionType) -> list[types.CellType]:
    return [cell for cell in cells.of(scope).values() if not cells.is_empty(cell)]


def _on_gpu(tree: Any) -> dict[int, _OnGpu]:
    libraries = ((x, library_of(cast(type, type(x)))) for x in pytrees.leaves(tree))
    views = ((x, library.read(x)) for x, library in libraries if library)
    return {id(x): _OnGpu(x, view) for x, view in views if view is not None}


def _overlapping(arrays: dict[int, _OnGpu]) -> list[tuple[list[_OnGpu], int, int]]:
    """Groups of them, each with the addresses at which it starts and ends."""
    groups: list[tuple[list[_OnGpu], int, int]] = []
    for x in sorted(arrays.values(), key=lambda x: byte_bounds(x.view)):
        low, high = byte_bounds(x.view)
        if groups and low < groups[-1][2]:
            members, start, end = groups.pop()
            groups.append(([*members, x], start, max(end, high)))
        else:
            groups.append(([x], low, high if x.view.size else low))
    return groups
