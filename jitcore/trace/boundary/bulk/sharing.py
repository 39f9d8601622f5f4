"""Makes sure that what the program has copied twice, it changes in neither copy. Otherwise the two become one group."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NoReturn

from jitcore.ir.values import ONE, ZERO
from jitcore.runtime.calling import bulk
from jitcore.trace.boundary.bulk.groups import Element, Group, ReferenceJoin, Use
from jitcore.trace.boundary.places import WHOLE, Reached
from jitcore.trace.boundary.user_code import UserCode
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import Container
from jitcore.trace.core.values import Traced, number

_MAX_POOLS = 8


def identical(x: Container, y: Container) -> Traced:
    """`x is y`, where one at least is in a group."""
    inputs = current().inputs
    if x.path is None or y.path is None:
        return False
    if isinstance(x, Element) and isinstance(y, Element) and x.path == y.path:
        x.group.is_compared = True
        return number(builder().apply("equal", x.index, y.index), bool)
    first, other = (x, y) if isinstance(x, Element) else (y, x)
    assert isinstance(first, Element)
    others = other.group.objects if isinstance(other, Element) else _alone(inputs.reached(other))
    inputs.copies.distinct.append((first.group.objects, others))
    return False


def as_element(single: Reached) -> Element:
    """An object that is also in a group, such as the `self` of a method that looks at all its peers."""
    trace = current()
    pools = (pool for pool in trace.hints.pools if id(single.obj) in map(id, pool.obj))
    pool, copies = next(pools, trace.hints.members[id(single.obj)]), trace.inputs.copies
    position = copies.array(copies.combine(_alone(single), pool, bulk.by_identity), ONE)
    index = trace.at_entry(position, lambda: builder().load(position, [ZERO]))
    element = ReferenceJoin.among(pool, type(single.obj)).rebuild(lambda type, declared: index)
    assert isinstance(element, Element)
    return element


def keep_apart(singles: Iterable[Use]) -> None:
    """`singles` are the uses of objects that are in no group. Each has one holder, in place of a list of them."""
    copies = current().inputs.copies
    grouped = [(group, use) for group in copies.groups.values() for use in group.uses.values()]
    dicts = [Use(x.source, {WHOLE}, {WHOLE} if x.is_changed else set()) for x in copies.dicts.values()]
    others = [*dicts, *singles] if grouped or dicts else []
    for group in copies.groups.values():
        for holders in [group.objects] * group.is_compared + [x.holders for x in group.uses.values() if _meet(x, x)]:
            _require(copies.step(holders, bulk.are_distinct), group.objects, group.objects)
    for (a, first), (b, second) in itertools.combinations(grouped, 2):
        if type(first.holders.obj[0]) is type(second.holders.obj[0]) and _meet(first, second):
            _require(copies.combine(first.holders, second.holders, bulk.are_disjoint), a.objects, b.objects)
    for (group, use), other in itertools.product(grouped, others):
        if type(use.holders.obj[0]) is type(other.holders.obj) and _meet(use, other):
            _require_outside(group.objects, use.holders, _alone(other.holders))
    for copied, other in itertools.product(dicts, others):
        if other is not copied and type(other.holders.obj) is dict and _meet(copied, other):
            _require(copies.combine(_alone(copied.holders), _alone(other.holders), bulk.are_disjoint))
    for x, y in copies.distinct:
        if y.path in copies.groups:
            _require(copies.combine(x, y, bulk.are_disjoint), x, y)
        else:
            _require_outside(x, x, y)
    for code in copies.callbacks:
        if any(_may_change(code, group) for group in copies.groups.values()) or _may_change_copies(code):
            raise Unsupported("a callback that may change the items of a long list or dict", "read those first")


def _alone(x: Reached) -> Reached:
    return current().inputs.copies.step(x, bulk.alone)


def _meet(a: Use, b: Use) -> bool:
    """Whether either would see the other's writes, if they had a holder in common."""
    return any(
        x.written and y.read and (WHOLE in x.written | y.read or not x.written.isdisjoint(y.read))
        for x, y in ((a, b), (b, a))
    )


def _require(answer: Reached, *objects: Reached) -> None:
    if not answer.obj:
        _unite(*objects)
    current().inputs.copies.require(answer)


def _require_outside(objects: Reached, holders: Reached, single: Reached) -> None:
    """`holders` are the objects themselves, or the `__dict__` of each."""
    trace = current()
    shared = {id(x) for x, holder in zip(objects.obj, holders.obj, strict=True) if holder is single.obj[0]}
    if not shared <= trace.hints.members.keys():
        trace.hints.members |= dict.fromkeys(shared, objects)
        raise Retrace
    _require(trace.inputs.copies.combine(holders, single, bulk.are_disjoint))


def _unite(*objects: Reached) -> NoReturn:
    trace = current()
    if len({type(x.obj[0]) for x in objects}) == 1 and len(trace.hints.pools) < _MAX_POOLS:
        trace.hints.pools.insert(0, trace.inputs.copies.combine(objects[0], objects[1], bulk.united))
        trace.hints.assigned.clear()  # the types there refer to the groups that are being replaced
        trace.hints.stored.clear()
        raise Retrace
    raise Unsupported("an item of a long list or dict that is also reached in another way", "reach it by its index")


def _may_change(code: UserCode, group: Group) -> bool:
    is_reached = not code.is_complete or any(id(x) in code.reached for x in group.objects.obj)
    if group.cls in (list, dict):
        return code.mutates and is_reached and any(use.read for use in group.uses.values())
    return is_reached and any(map(code.may_assign_attribute, group.columns))


def _may_change_copies(code: UserCode) -> bool:
    copies = current().inputs.copies
    arrays = itertools.chain.from_iterable(copies.array_tables.values())
    return code.mutates and (
        (not code.is_complete and bool(copies.array_tables))
        or any(map(code.may_write, arrays))
        or not code.reached.keys().isdisjoint(copies.dicts)
    )
