"""The time that a site's template takes to build Python's lists, dicts and objects, item by item."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from jitcore.runtime.calling import bulk, container_helpers, outside_objects, sites
from jitcore.runtime.calling.sites import Apply, Constant, Payload, Template

SETUP = 1200  # nanoseconds for each list, however short
WRITING_BACK = 2000  # more, where the lists go into a collection of the caller's

# Nanoseconds for each item of a list:
_NUMBER = 30
_HELPER = 60  # that makes a part of the item, unless it is listed below
_HELPERS: dict[Callable[..., object], int] = {
    sites.make_instance: 400,
    outside_objects.instance_with_dict: 1500,
    outside_objects.same_object: 800,
    outside_objects.same_view: 2000,
}
_TABLES = (
    container_helpers.dict_of_table,
    container_helpers.defaultdict_of_table,
    container_helpers.counter_of_table,
    container_helpers.set_of_table,
)
_CONSUMERS: dict[Callable[..., object], int] = {  # which go through each list that they are given
    **dict.fromkeys(_TABLES, 20),
    **dict.fromkeys([bulk.assign_entries, bulk.assign_cells], 75),
    bulk.assign_items: 10,
    outside_objects.edit_list: 50,
    container_helpers.sorting_order: 100,  # beyond the sort itself
}


class Rows(NamedTuple):
    """A list that a site makes."""

    column: int  # the position, in the site's payload, of an array of the same length
    nanoseconds: int  # for each item
    is_of_table: bool  # whether its items are the keys or the values of a dict or a set


def rows_in(template: Template, consumer: Callable[..., object] | None = None) -> Iterator[Rows]:
    if not isinstance(template, Apply):
        return
    extra, is_of_table = _CONSUMERS.get(consumer, 0) if consumer else 0, consumer in _TABLES
    match template.function, template.args:
        case sites.make_rows, [Constant(element), _, *columns]:
            arrays = [x.position for x in columns if isinstance(x, Payload)]
            yield from (Rows(k, _NUMBER * len(arrays) + helpers_in(element) + extra, is_of_table) for k in arrays[:1])
        case container_helpers.cut_text, [_, Payload(position)]:
            yield Rows(position, _NUMBER + _HELPER + extra, is_of_table)
        case function, args:
            for arg in args:
                yield from rows_in(arg, function)


def helpers_in(template: Template) -> int:
    """The time of all the functions that it applies once."""
    if not isinstance(template, Apply):
        return 0
    return _HELPERS.get(template.function, _HELPER) + sum(map(helpers_in, template.args))
