"""What a growing list can hold: one join type for all its items, with a column for each leaf."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable
from dataclasses import replace
from typing import NoReturn

from jitcore.ir.types import I64, ScalarType
from jitcore.ir.values import Var
from jitcore.trace.control import join_types
from jitcore.trace.control.join_types import (
    NOTHING,
    ArrayJoin,
    Fixed,
    JoinType,
    NodeJoin,
    NumberJoin,
    TextJoin,
    UnionJoin,
)
from jitcore.trace.core.context import current
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import Container, ListValue, StoredList
from jitcore.trace.core.value_tree import ALWAYS, predates
from jitcore.trace.core.values import UNBOUND, Reference, is_static


def as_element(joined: JoinType, time: int = 0) -> JoinType:
    """The type in which a growing list keeps such values. It depends on no value made after `time`."""
    if isinstance(joined, Fixed) and isinstance(joined.value, Reference):
        return joined.value.joined
    if isinstance(joined, Fixed) and isinstance(x := joined.value, Container) and not isinstance(x, StoredList):
        if x.path is not None:
            raise Unsupported("a caller's object in a list that grows or is indexed at run time", "use arrays")
        if not isinstance(x, ListValue):
            current().freeze(x)
        joined = join_types.opened(x, Fixed, ALWAYS, set())
    joined = join_types.general(joined)
    if isinstance(joined, ArrayJoin):
        shape, strides = (
            tuple(n if n is not None and predates(n, time) else None for n in ns)
            for ns in (joined.shape, joined.strides)
        )
        return replace(joined, shape=shape, strides=strides)
    if isinstance(joined, UnionJoin):
        return functools.reduce(join_types.join, (as_element(option, time) for option in joined.options))
    if isinstance(joined, NodeJoin):
        return _node_as_element(joined, time)
    if isinstance(joined, TextJoin):
        return TextJoin(joined.cls)
    if isinstance(joined, NumberJoin) or joined.is_address or joined == NOTHING:
        return joined
    if isinstance(joined, Fixed) and (is_static(joined.value) or joined.value is UNBOUND):
        return joined
    raise Unsupported("a list of strings or other objects that grows or is indexed at run time", "keep numbers in it")


def _node_as_element(node: NodeJoin, time: int) -> NodeJoin:
    if node.label[0] is ListValue:
        request_memory(node.allocation_sites)
    inner = replace(node, children=tuple(as_element(child, time) for child in node.children))
    if issubclass(node.label[0], Container):
        # Each read gives a copy. Even one of unknown origin needs a mark, so that a change to it is noticed.
        inner = replace(inner, allocation_sites=node.allocation_sites | {node.label})
        copy = inner.rebuild(lambda type, declared: Var(type))
        assert isinstance(copy, Container)
        current().freeze(copy)
    return inner


join_types.reference_type.implementation(as_element)


def may_be_item(x: Container) -> bool:
    """Whether `x` may have been read from a growing list, so that other values may be the same object."""
    return isinstance(x, StoredList) or (type(x), x.cls) in x.allocation_sites


def column_types(element: JoinType) -> list[ScalarType]:
    """An array in a list takes two integer columns. There is always one column, whose extent is the capacity."""
    words = ([type] if isinstance(type, ScalarType) else [I64, I64] for type in join_types.leaf_types(element))
    return list(itertools.chain.from_iterable(words)) or [I64]


@join_types.request_memory.implementation
def request_memory(allocation_sites: frozenset[Hashable]) -> NoReturn:
    stored = current().hints.stored
    if allocation_sites <= stored.keys():
        raise Unsupported("this list as an item of a list that grows", "copy it with list() first")
    stored.update(dict.fromkeys(allocation_sites - stored.keys(), NOTHING))
    raise Retrace
