"""Refuses to copy a collection on each call for a function that does too little, such as one look-up or one search."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.location import Origin
from jitcore.ir.ops import Ufunc
from jitcore.ir.values import ONE, Value, Var, const, static
from jitcore.runtime.calling import guards
from jitcore.trace.boundary.bulk.copies import Root
from jitcore.trace.core.budget import OverBudget
from jitcore.trace.core.context import current

_SCALAR_OP, _ARRAY_OP = 20, 400  # the nanoseconds that Python takes, at least
_FREE = 500  # nanoseconds of copying that are not worth a refusal
_HALVING = {"floor_divide": const(2), "right_shift": ONE}  # as in a binary search or a heap
_SEARCH_STEPS = 20
_UNKNOWN_TRIPS = 4


def require_worth(work: list[Op]) -> None:
    """`work` is the program without what prepares the copies."""
    inputs = current().inputs
    sizes = {x: const(n) for x, n in inputs.examples.items() if type(n) is int}
    for root in inputs.copies.roots.values():
        saved = _FREE + _time(work, sizes, root.items)
        if root.nanoseconds > saved:
            reason = OverBudget("a long list or dict that takes longer to copy than to use", "pass an array instead")
            reason.origin = root.origin
            raise reason
        if isinstance(root.count, Var) and not _grows(work, sizes, root):
            longest = max(2 * root.length, root.length * saved // max(root.nanoseconds, 1))
            inputs.guard(guards.WordAtMost(inputs.word_of(root.count), longest))


def _grows(work: list[Op], sizes: Mapping[Var, Value], root: Root) -> bool:
    """Whether there is more work for a longer collection. Sizes that equal its length are taken to follow it."""
    doubled = {x: n * 2 if n == const(root.length) or x.declared else n for x, n in sizes.items()}
    return _time(work, doubled, 2 * root.items) > _time(work, sizes, root.items)


def _time(sequence: Iterable[Op], sizes: Mapping[Var, Value], length: int) -> int:
    """What Python takes for these ops. A loop of unknown length is taken to go through the collection."""
    origins, total = dict[Origin, int](), 0
    for op in sequence:
        is_array = op.kind in (ops.MAP, ops.ASSIGN, ops.FORALL, ops.MATMUL, ops.ROUTINE)
        origins[op.loc[0]] = max(origins.get(op.loc[0], 0), _ARRAY_OP if is_array else _SCALAR_OP)
        trips = _trips(op, sizes, length) if op.kind.is_loop else 1
        share = max(length // max(trips, 1), _UNKNOWN_TRIPS)
        total += trips * max((_time(region.ops, sizes, share) for region in op.regions), default=0)
    return total + sum(origins.values())


def _trips(loop: Op, sizes: Mapping[Var, Value], length: int) -> int:
    if counts := loop.kind.trip_counts(loop):
        known = static(counts[0][1].substitute(sizes))
        return length if known is None else max(known, 0)
    if len({(op.loc[0].line, op.loc[0].span) for op in loop.walk()}) == 1:
        return 1  # a search within one operation, such as a look-up, which Python does in C
    halves = any(isinstance(op.kind, Ufunc) and _HALVING.get(op.kind.name) == op.operands[-1] for op in _own(loop))
    return min(length, _SEARCH_STEPS) if halves else length


def _own(op: Op) -> Iterator[Op]:
    """Those inside it that are in no further loop."""
    for inner in (inner for region in op.regions for inner in region.ops if not inner.kind.is_loop):
        yield inner
        yield from _own(inner)
