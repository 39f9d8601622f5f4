# mypy: disable-error-code="arg-type,assignment,attr-defined,call-overload,index,list-item,misc"
# mypy: disable-error-code="no-any-return,operator,return-value,type-var,union-attr,unused-ignore"
"""A caller's long list of tuples or of rows, such as edges or a grid, which arrives as a few arrays.

The rows are copies. If the function changes a list of the caller's or hands a row out, that could show, so the trace is
refused and starts again with every item as an input of its own.
"""

from __future__ import annotations

from jitcore.ir.values import EXTENT, Value, Var
from jitcore.runtime.calling.guards import Path
from jitcore.runtime.calling.list_packing import Packed
from jitcore.trace.control.join_types import JoinType, NodeJoin, NumberJoin
from jitcore.trace.control.list_join_types import StoredJoin
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.slots import Columns, ListValue
from jitcore.trace.core.untyped import Traced
from jitcore.trace.lists import growable, in_memory


def contents(packed: Traced, path: Path) -> Columns:
    """`packed` is a `Packed` that holds traced arrays."""
    assert isinstance(packed, Packed)
    numbers = tuple(map(NumberJoin, packed.classes))
    entry: JoinType = NodeJoin((tuple, packed.record), numbers) if packed.record else numbers[0]
    arrays: list[Traced] = list(packed.columns)
    entries = Columns(entry, tuple(array.value for array in arrays), arrays[0].extents[0])
    return entries if packed.starts is None else current().at_entry(path, lambda: _rows(entries, packed.starts, path))


def _rows(entries: Columns, starts: Traced, path: Path) -> Columns:
    b, allocation_sites = builder(), frozenset([path])
    current().hints.stored.setdefault(path, entries.element)

    def row(i: Value) -> Traced:
        start = b.load(starts.value, [i])
        count = b.apply("subtract", b.load(starts.value, [i + 1]), start)
        assert isinstance(start, Var) and isinstance(count, Var)
        start.declared = count.declared = EXTENT
        views = tuple(b.view(array, [count], [0], lambda k: [start + k]) for array in entries.arrays)
        made = ListValue(Columns(entries.element, views, count))
        made.allocation_sites = allocation_sites
        current().freeze(made)
        return in_memory.move_to_memory(made)

    return growable.generate(StoredJoin(allocation_sites), starts.extents[0] - 1, row)
