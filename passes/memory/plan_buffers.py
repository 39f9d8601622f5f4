"""Decides where each array lives, and when it is freed."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Iterable

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import buffer_of
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.control import Flow
from jitcore.ir.ops.gpu import PERSISTENT
from jitcore.ir.types import ArrayType, ScalarType
from jitcore.ir.values import Value, Var, byte_size, static
from jitcore.passes.analysis.loops import regions_of
from jitcore.passes.analysis.usage import Usage
from jitcore.passes.options import Options

_MAX_SLOT = 32 << 10  # bytes of one array in the frame
_MAX_FRAME = 192 << 10  # of them all: threads may have small stacks

Lenders = dict[Var, Var]  # for each array that is borrowed from a list, the column that pins it


def plan_buffers(function: Function, options: Options) -> Function:
    """Small arrays of a fixed size go on the stack. The rest are reference-counted, and released after last use.

    A region owns one reference to each array that it makes or that is carried into it, and hands one on with each
    that it yields. The arms of a branch take over an array that ends there, if they may hand it on: a list that seldom
    grows is then not counted in each step. Errors need no clean-up code: the runtime frees whatever a call still holds.
    """
    _place_on_stack(function)
    parents = {region: op for op in function.body.walk() for region in op.regions}
    # A persistent launch counts no references: the host keeps its arrays alive.
    on_device = {region for op in function.body.walk() if op.kind is PERSISTENT for region in regions_of(op.body)}
    taken_over: dict[Op | None, list[Var]] = {}
    for region in regions_of(function.body):
        if region not in on_device:
            parent = parents.get(region)
            taken_over |= _count_references(region, parent, taken_over.get(parent, []))
    return function


def _place_on_stack(function: Function) -> None:
    """Set `stack` on the allocations that fit. The stack holds the host's frame and one threaded loop's at a time.

    Threaded loops get their space first, since their scratch would otherwise be allocated in every iteration.
    """
    usage, everything = Usage(function), list(function.body.walk())
    in_lanes = {inner for op in everything if "lanes" in op.attrs for inner in op.body.walk()}

    def fill(sequence: Iterable[Op], frame: int) -> int:
        for op in sequence:
            if op.kind is ops.ALLOC and op.result not in usage.escaping:
                if (size := static(byte_size(op.result.array))) is None:
                    size = _MAX_FRAME
                if op in in_lanes or (0 <= size <= _MAX_SLOT and frame + size <= _MAX_FRAME):
                    op.attrs["stack"] = True
                    frame += size
        return frame

    tasks = [list(op.walk()) for op in everything if op.kind is ops.FORALL and "threads" in op.attrs]
    deepest, in_tasks = max((fill(task, 0) for task in tasks), default=0), set[Op]().union(*tasks)
    fill((op for op in everything if op not in in_tasks), deepest)


def _has_owner(value: Value) -> bool:
    return not isinstance(value.type, ScalarType)


def _owner(value: Value, lenders: Lenders) -> Var:
    """The variable whose reference keeps the value alive."""
    assert isinstance(value, Var)
    buffer = buffer_of(value) if isinstance(value.type, ArrayType) else value
    return _owner(lenders[buffer], lenders) if buffer in lenders else buffer


def _gives_reference(op: Op) -> bool:
    return op.kind.gives_reference and "stack" not in op.attrs


def _last_uses(region: Region, lenders: Lenders) -> dict[Var, Op]:
    return {_owner(x, lenders): op for op in region.ops for x in (*op.free_variables(), *op.results) if _has_owner(x)}


def _borrow(region: Region, lenders: Lenders) -> list[Op]:
    """Elide reference counts for arrays read from a list, as in `table[i][j]`, while nothing can remove them from it.

    Adds the borrowed arrays to `lenders`, and returns the `unpin` ops whose arrays do need a reference.
    """
    reads = [op for op in region.ops if op.kind is ops.UNPIN and len(op.operands) > 2]
    if not reads:
        return []
    position = {op: k for k, op in enumerate(region.ops)}
    last = {variable: position[op] for variable, op in _last_uses(region, {}).items()}
    pins = [k for k, op in enumerate(region.ops) if any(inner.kind is ops.PIN for inner in op.walk())]
    flowing = [*region.yields, *(x for op in region.ops if isinstance(op.kind, Flow) for x in op.operands)]
    moved, counted = {_owner(x, {}) for x in flowing if _has_owner(x)}, []
    for op in reversed(reads):
        array, holder = op.result, _owner(op.operands[2], {})
        if array in moved or bisect.bisect(pins, position[op]) < bisect.bisect(pins, last[array]):
            counted.append(op)
        else:
            lenders[array] = holder
            last[holder] = max(last[holder], last[array])
    return counted


def _flowing(branch: Op) -> set[Var]:
    """The owners of the arrays that something inside it yields, or carries into a loop."""
    flows = [op for op in branch.walk() if isinstance(op.kind, Flow)]
    values = (x for op in flows for x in (*op.operands, *(y for region in op.regions for y in region.yields)))
    return {_owner(x, {}) for x in values if _has_owner(x)}


def _count_references(region: Region, parent: Op | None, taken_over: list[Var]) -> dict[Op | None, list[Var]]:
    """Returns the references that the arms of each branch take over."""
    lenders: Lenders = {}
    reads = _borrow(region, lenders)
    borrows = parent is None or parent.kind is ops.SUBROUTINE
    owned = [arg for arg in region.args if not borrows and _has_owner(arg)] + [op.result for op in reads]
    owned += [result for op in region.ops if _gives_reference(op) for result in op.results if _has_owner(result)]
    owned += taken_over
    handed_on = [value for value in region.yields if _has_owner(value)]
    carries = [op for op in region.ops if isinstance(op.kind, Flow) and any(map(_has_owner, op.operands))]
    if not (owned or handed_on or carries):
        return {}
    last_use, owner = _last_uses(region, lenders), functools.partial(_owner, lenders=lenders)
    releases: dict[Op | None, list[Var]] = {}
    for variable in owned:
        if (same := next((x for x in handed_on if owner(x) is variable), None)) is not None:
            handed_on.remove(same)  # the region's own reference goes with it
        else:
            releases.setdefault(last_use.get(variable), []).append(variable)
    moves: dict[Op | None, list[Var]] = {}
    for branch, ending in releases.items():
        if branch is not None and branch.kind is ops.IF and not branch.gives_scalars:
            movable = _flowing(branch) - set(map(owner, lenders))  # the arms know nothing of what is borrowed here
            moves[branch], ending[:] = [x for x in ending if x in movable], [x for x in ending if x not in movable]

    def counts(kind: ops.OpKind, values: list[Value] | list[Var], at: Op) -> list[Op]:
        return [Op(kind, [value], {}, at.loc) for value in values]

    result = counts(ops.RELEASE, releases.get(None, []), parent) if parent else []
    for op in region.ops:
        if op in carries:
            initial = [x for x in op.operands if _has_owner(x)]
            inside = {owner(x) for inner in op.body.walk() for x in inner.uses() if _has_owner(x)}
            inside.update(owner(x) for x in op.body.yields if _has_owner(x))
            for value in list(initial):
                if owner(value) in releases.get(op, ()) and owner(value) not in inside:
                    releases[op].remove(owner(value))  # so the loop can free its first value
                    initial.remove(value)
            result += counts(ops.RETAIN, initial, op)
        result.append(op)
        if op in reads:
            result += counts(ops.RETAIN, op.results, op)
        if op.kind is not ops.RETURN:
            result += counts(ops.RELEASE, releases.get(op, []), op)
    region.ops = result + (counts(ops.RETAIN, handed_on, parent) if parent else [])
    return moves
