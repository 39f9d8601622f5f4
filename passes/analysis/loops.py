"""The shape of loop nests."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from jitcore.ir import ops
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.control import Counted
from jitcore.ir.ops.memory import address
from jitcore.ir.values import ZERO, Value, Var, static


def counter(loop: Op) -> Var:
    return loop.body.args[0]


def trip_count(loop: Op) -> Value:
    return loop.operands[1] - loop.operands[0]


def static_trips(loop: Op) -> int | None:
    return static(trip_count(loop))


def is_counted(op: Op) -> bool:
    return isinstance(op.kind, Counted)


def has_loops(region: Region) -> bool:
    return any(op.kind.is_loop for op in region.walk())


def contains(function: Function, *kinds: ops.OpKind) -> bool:
    return any(op.kind in kinds for op in function.body.walk())


def regions_of(region: Region) -> Iterator[Region]:
    """The region and all those inside it, outermost first. Each may be changed before its children are visited."""
    yield region
    for op in region.ops:
        for inner in op.regions:
            yield from regions_of(inner)


def outermost(region: Region, is_wanted: Callable[[Op], bool]) -> Iterator[Op]:
    """The wanted ops that no other encloses, in program order."""
    for op in region.ops:
        if is_wanted(op):
            yield op
        else:
            for inner in op.regions:
                yield from outermost(inner, is_wanted)


def defined_in(op: Op) -> set[Var]:
    """The variables that are defined afresh in each run of the op's regions."""
    defined: set[Var] = set()
    for inner in op.walk():
        defined.update(inner.definitions() if inner.regions else inner.results)
    return defined.difference(op.results)


def is_free_of(value: Value, variables: set[Var]) -> bool:
    return value not in variables if type(value) is Var else variables.isdisjoint(value.variables())


def chain(loop: Op) -> list[Op]:
    """The `forall`s of a perfect, rectangular nest, from this one inwards. They can run in any order."""
    loops = [loop]
    while len((outer := loops[-1]).body.ops) == 1:
        (inner,) = outer.body.ops
        counters = {counter(enclosing) for enclosing in loops}
        same_results = outer.body.yields == inner.results and outer.attrs.get("combine") == inner.attrs.get("combine")
        if inner.kind is not ops.FORALL or not same_results or not all(is_free_of(x, counters) for x in inner.operands):
            break
        loops.append(inner)
    return loops


def collapses(outer: Op) -> bool:
    """Whether one step of the outer counter, wherever it is used, is the same as a full run of the inner one."""
    if len(loops := chain(outer)) < 2 or outer.operands[0] != ZERO or loops[1].operands[0] != ZERO:
        return False
    inner = loops[1]
    uses: list[Value] = list(inner.body.yields)
    for op in inner.body.walk():
        if op.kind.moves_element:
            (access,) = op.kind.accesses(op)
            uses += [address(access.array, access.at or ()), *op.operands[: op.kind is ops.STORE]]
        else:
            uses += [*op.operands, *(value for region in op.regions for value in region.yields)]
            uses += [n for result in op.results if op.kind is ops.ALLOC for n in result.array.shape]
    counters = {counter(outer), counter(inner)}
    for value in uses:
        if not counters.isdisjoint(value.variables()):
            slow, fast = value.split(counter(outer)), value.split(counter(inner))
            if not slow or not fast or slow[0] != fast[0] * trip_count(inner):
                return False
    return True


def backward_slice(region: Region, wanted: Iterable[Var]) -> list[Op]:
    """The region's own ops that the variables depend on, in order."""
    needed, found = set(wanted), []
    for op in reversed(region.ops):
        if not needed.isdisjoint(op.results):
            found.append(op)
            needed.update(op.free_variables())
    return found[::-1]
