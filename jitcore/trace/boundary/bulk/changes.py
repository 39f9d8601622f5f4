"""Finds out whether another thread has changed a collection since it was copied. If so, Python takes over."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jitcore.ir.values import Var
from jitcore.runtime.calling import bulk
from jitcore.trace.boundary import boxing, exits, other_code, python_calls
from jitcore.trace.boundary.bulk.copies import CopiedDict
from jitcore.trace.boundary.bulk.groups import Column
from jitcore.trace.boundary.places import WHOLE, Place
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import require, require_machine_number
from jitcore.trace.core.slots import Columns, Items, ListValue
from jitcore.trace.core.values import Traced

Read = Place | Column | CopiedDict  # what the user's code has read of the caller's


class Copy(NamedTuple):
    """What the program holds, and the function and arguments that list the same items as the caller has them now."""

    contents: Items | Columns
    source: tuple[Traced, ...]


def is_collection(read: Read) -> bool:
    return not isinstance(read, Place) or (read.key is WHOLE and isinstance(read.holder.obj, list))


def copies_among(reads: Iterable[Read]) -> list[Copy]:
    """Those that can be compared in one call, since their items are numbers or objects of the caller's."""
    distinct = {id(x): x for x in reads if is_collection(x)}.values()
    return [copy for x in distinct for copy in _copies(x) if _is_comparable(copy.contents)]


def _copies(read: Read) -> Iterator[Copy]:
    inputs = current().inputs
    if isinstance(read, Column):
        items_of, holders, *key = read.origin
        yield Copy(read.values, (items_of, inputs.handle(*holders), *key))
    elif isinstance(read, CopiedDict):
        values = inputs.contents(read.model).values["_values"]
        assert isinstance(values, ListValue)
        yield Copy(values.contents, (bulk.dict_values, inputs.handle(*read.source)))
    else:
        yield Copy(inputs.track(inputs.list_at(read)), (list, inputs.handle(*read.holder)))


def _is_comparable(contents: Items | Columns) -> bool:
    item = contents.values if isinstance(contents, Items) else contents.element.rebuild(lambda type, _: Var(type))
    return boxing.is_flat(item) and not any(exits.own_containers(item))


def require_unchanged(copy: Copy) -> None:
    """Nothing may be waiting to be written back."""
    boxer, result = boxing.Boxer(require_unchanged), python_calls.Result()
    is_same = result.number(python_calls.RESULT, bool)
    result.append(boxer, boxer.apply(bulk.is_unchanged, copy.contents, *copy.source), other_code.NAME, transfer="in")
    trace = current()
    trace.inputs.copies.are_compared_in_nest |= trace.loop_depth > 1
    if trace.loop_depth > 1 and not trace.hints.resumes_inner_waits:  # only where nothing is left to Python
        require(is_same.value, RuntimeError, "another thread has changed a list or dict that this compiled loop reads")
    else:
        require_machine_number(is_same.value, other_code.CHANGED)
