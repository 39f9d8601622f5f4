"""A caller's long list of numbers, tuples or rows, such as weights, edges or a grid, which arrives as a few arrays.

The rows are copies. If the function changes a list of the caller's or hands a row out, that could show, so the trace is
refused and starts again with every item as an input of its own.
"""

from __future__ import annotations

from jitcore.ir.values import EXTENT, Value, Var
from jitcore.runtime.calling.guards import Path
from jitcore.runtime.calling.list_packing import Packed
from jitcore.trace.control.join_types import JoinType, NodeJoin, NumberJoin, UnionJoin
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.slots import Columns, ListValue, StoredList
from jitcore.trace.lists import growable, in_memory


def entry_type(packed: Packed) -> JoinType:
    fields = tuple(
        NumberJoin(classes[0]) if len(classes) == 1 else UnionJoin(tuple(map(NumberJoin, classes)))
        for classes in packed.classes
    )
    return NodeJoin((tuple, packed.record), fields) if packed.record else fields[0]


def rows(entries: Columns, starts: Value, path: Path) -> Columns:
    """The entries, cut into rows."""
    b, allocation_sites = builder(), frozenset([path])
    current().hints.stored.setdefault(path, entries.element)

    def row(i: Value) -> StoredList:
        start = b.load(starts, [i])
        count = b.apply("subtract", b.load(starts, [i + 1]), start)
        assert isinstance(start, Var) and isinstance(count, Var)
        start.declared = count.declared = EXTENT
        views = tuple(b.view(array, [count], [0], lambda k: [start + k]) for array in entries.arrays)
        made = ListValue(Columns(entries.element, views, count))
        made.allocation_sites = allocation_sites
        current().freeze(made)
        return in_memory.move_to_memory(made)

    return growable.generate(in_memory.StoredJoin(allocation_sites), starts.array.shape[0] - 1, row)
