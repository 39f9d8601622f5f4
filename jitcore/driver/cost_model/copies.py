"""Whether a trace repays the copying of the caller's long lists, dicts and strings."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from jitcore.driver.cost_model.work import (
    BUILT_IN_STEP,
    ENTRY,
    FEW,
    PLAIN_OP,
    UNKNOWN_COUNT,
    WorkModel,
    is_on_whole_arrays,
    is_one_operation,
)
from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import sources
from jitcore.ir.graph import Op, Region
from jitcore.ir.values import ONE, Value, Var, const
from jitcore.runtime.calling.guards import Guard, Read, WordAtMost
from jitcore.trace.boundary.bulk.copies import Root
from jitcore.trace.core.budget import OverBudget
from jitcore.trace.tracer import Refused, TraceResult

# Nanoseconds:
ENCODING = 0.1  # of one character
FREE_COPYING = 500  # that are not worth a refusal
BUILDING_STEP = 25  # of a loop in C that makes something of a list, as in `np.array`

SEARCH_STEPS = 20  # of a loop that halves something
SEARCHED_SHARE = 1 / 16  # of a collection, within which a loop that may stop early has to repay the copy
_HUGE = 2**61  # an int that has no room to double
_HALVING = {"floor_divide": const(2), "right_shift": ONE}


def require_worth(traced: TraceResult) -> tuple[Guard, ...]:
    """Raises `Refused` unless it does in this call. Gives the guards against calls in which it would not."""
    guards = tuple(guard for collection in traced.copied for guard in _require_worth_copying(traced, collection))
    for text in _encoded(traced):
        _require_worth_encoding(traced, text)
    return guards


def encodings(traced: TraceResult) -> list[Op]:
    """The calls with which the program begins, each of which fetches the code points of a string."""
    first = traced.function.body.ops[: traced.prepared]
    return [op for op in first if op.kind is ops.CALL and op.attrs["name"] == "encode"]


def _encoded(traced: TraceResult) -> Iterator[Root]:
    """The long ones among the caller's strings that it fetches so."""
    examples = dict[Value, object](zip(traced.function.body.args, traced.examples, strict=True))
    for op in encodings(traced):
        text = examples.get(op.operands[0]) if op.operands else None
        if type(text) is str and (time := int(ENCODING * len(text))) > ENTRY:
            yield Root(len(text), op.loc[0], items=len(text), nanoseconds=time)


def _require_worth_encoding(traced: TraceResult, text: Root) -> None:
    """A refusal holds only while the ints that decide the amount of work stay about as small as in this call."""
    saved = _OverCollection(traced, text, 1).total()
    if text.nanoseconds <= FREE_COPYING + saved:
        return
    guards, words = traced.cheap_guards, _words_read(traced.cheap_guards)
    for x, word, n in zip(traced.function.body.args, traced.function.attrs["words"], traced.examples, strict=True):
        if type(n) is int and abs(n) < _HUGE and word in words:
            larger = _OverCollection(traced, text, 1)
            larger.examples[x] = const(n + text.length)
            guards += (WordAtMost(word, n + max(abs(n), UNKNOWN_COUNT)),) if larger.total() > saved else ()
    reason = OverBudget("a long string that takes longer to copy than to use", "pass the part that is needed")
    reason.origin = text.origin
    raise Refused(reason, guards, [])


def _words_read(guards: Iterable[Guard]) -> set[int]:
    return {x.word + k for x in guards if isinstance(x, Read) for k in range(x.leaf.words)}


def _require_worth_copying(traced: TraceResult, collection: Root) -> Iterator[Guard]:
    """A program whose work does not grow with the collection gets a guard against those that are too long for it."""
    saved = FREE_COPYING + _OverCollection(traced, collection, 1).total()
    if sum(x.nanoseconds for x in traced.copied if x.items <= collection.items) > saved:
        reason = OverBudget("a long list or dict that takes longer to copy than to use", "pass an array instead")
        reason.origin = collection.origin
        raise Refused(reason, traced.cheap_guards, [])
    if isinstance(collection.count, Var) and FREE_COPYING + _OverCollection(traced, collection, 2).total() <= saved:
        word = traced.function.attrs["words"][traced.function.body.args.index(collection.count)]
        yield WordAtMost(word, int(collection.length * max(2, saved / collection.nanoseconds)))


class _OverCollection(WorkModel):
    """The gain if the collection were `scale` times as long.

    A loop of unknown length is taken to go through it, unless it looks like a search or a visit to one row.
    """

    scalar_op = PLAIN_OP

    def __init__(self, traced: TraceResult, collection: Root, scale: int) -> None:
        super().__init__(traced, collection.items * scale)
        self.longest = collection.length * scale
        self.row_length = max(collection.items // max(collection.length, 1), 2 * FEW)
        length = const(collection.length)
        self.examples |= {x: n * scale for x, n in self.examples.items() if n == length or x.declared}

    def total(self) -> float:
        work = Region()
        work.ops = self.traced.function.body.ops[self.traced.prepared :]
        return self.gain(work, certain=True) - self.boxing(work)

    def operation(self, op: Op) -> float:
        if op.kind is ops.LOOP:  # a search within one operation, such as a look-up
            return PLAIN_OP
        step = step_of(op)
        return max(super().operation(op), step and step * self.trips(op))

    def trips(self, loop: Op) -> int:
        trips, counts = super().trips(loop), [n for _, n in loop.kind.trip_counts(loop)]
        if loop.kind is ops.LOOP and _halves(loop):
            return min(trips, SEARCH_STEPS)
        if not self.depth and _is_search(loop):  # many searches are likely to add up to their mean
            return math.ceil(trips * SEARCHED_SHARE)
        if any(self.count(n, -1) >= 0 for n in counts):
            return trips
        nested = (x for x in loop.body.walk() if x.kind is ops.FOR)
        if (inner := max((self.count(n, 0) for x in nested for _, n in x.kind.trip_counts(x)), default=0)) > 2 * FEW:
            return min(trips, max(trips // inner, UNKNOWN_COUNT))
        return min(trips, self.row_length) if any(map(_is_loaded, counts)) else trips

    def loop(self, op: Op, certain: bool) -> float:
        """The loops inside it share the collection between its iterations."""
        outer, trips = self.unknown_count, self.trips(op)
        self.unknown_count = max(outer // max(trips, 1), 2 * FEW)
        each = self.iteration(op)
        self.unknown_count, self.longest = outer, max(self.longest, trips)
        return each * trips


def step_of(op: Op) -> int:
    """What Python spends on an item, where one operation goes through a list. It is zero for those on arrays."""
    is_building = any(inner.kind is ops.STORE for inner in op.walk())
    return 0 if op.kind is not ops.FOR else BUILDING_STEP if is_building else BUILT_IN_STEP


def _is_search(loop: Op) -> bool:
    """Whether its steps are light, and what it has just read can end it."""
    inside = list(loop.body.walk())
    if any(is_on_whole_arrays(x) or (x.kind.is_loop and not is_one_operation(x)) for x in inside):
        return False
    tests = [x.operands[0] for x in inside if x.kind is ops.IF and any(y.kind is ops.RETURN for y in x.walk())]
    return any(map(_is_loaded, tests + (loop.body.yields[-1:] if loop.kind is ops.LOOP else [])))


def _is_loaded(value: Value) -> bool:
    """Whether it follows from an element of an array, and not just by way of an earlier iteration."""
    pending, seen = list(value.variables()), set[Var]()
    while pending:
        if (variable := pending.pop()) in seen or (op := variable.owner) is None or variable not in op.results:
            continue
        if op.kind is ops.LOAD:
            return True
        seen.add(variable)
        used = [*op.operands, *sources(variable)] if op.kind is ops.IF else [] if op.kind is ops.FOR else op.operands
        pending += (x for operand in used for x in operand.variables())
    return False


def _halves(op: Op) -> bool:
    """Whether it does, outside the loops within it, as a binary search or a heap does."""
    if isinstance(op.kind, ops.Ufunc):
        return _HALVING.get(op.kind.name) == op.operands[-1]
    return any(_halves(x) for region in op.regions for x in region.ops if not x.kind.is_loop)
