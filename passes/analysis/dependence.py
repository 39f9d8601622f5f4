"""Read/write dependences: between the iterations of a loop, and between ops.

Indices are in range when an access runs, so two accesses to one array touch different elements as soon as they
differ on one axis. Accesses to different arrays that may share memory are always taken to conflict.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in, buffer_of
from jitcore.ir.analysis.ranges import Facts, fits_int64, interval
from jitcore.ir.graph import Op, producer, walk
from jitcore.ir.ops import Access, Effects
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.values import ZERO, Const, Index, Value, Var, age, polynomial
from jitcore.passes.analysis.loops import defined_in, is_free_of

_MAX_BOUNDS = 4

# The two kinds of loop-carried dependence, as the attribute `serial` words them.
THROUGH_MEMORY = "one iteration may touch an element that another writes"
THROUGH_A_VARIABLE = "a variable is carried from one iteration to the next"


def extremes(value: Value, varying: set[Var], *, upper: bool, depth: int = 8) -> list[Value] | None:
    """Expressions free of `varying`, the most extreme of which bounds the value. None if there are none."""
    moving = [variable for variable in value.variables() if variable in varying]
    if not moving:
        return [value]
    variable = max(moving, key=age)
    if (parts := value.split(variable)) is None or variable.owner is None or depth == 0:
        return None
    slope, rest = parts
    least, most = interval(slope)
    bounds: list[Value] = []
    for end in (False, True) if least < 0 < most else (upper == (least >= 0),):
        for cases in variable.owner.kind.bounds(variable.owner, variable, upper=end):
            found = [extremes(slope * case + rest, varying, upper=upper, depth=depth - 1) for case in cases]
            if None not in found:
                bounds += [bound for case in found for bound in case or ()]
                break
        else:
            return None
    return bounds if len(bounds) <= _MAX_BOUNDS else None


def _always_below(a: Value, b: Value, varying: set[Var]) -> bool:
    """Whether every value that `a` takes is less than every value that `b` takes."""
    highs, lows = extremes(a, varying, upper=True), extremes(b, varying, upper=False)
    return bool(highs and lows) and all(Facts().at_most(high + 1, low) for high in highs or () for low in lows or ())


def _in_rows(access: Access) -> tuple[Value, Sequence[Value], Value, Value]:
    """The array before its rows were reinterpreted, the index of the row, and the first and last byte in the row."""
    assert access.at
    op, size = producer(access.array, ops.REINTERPRET), access.array.array.element.dtype.itemsize
    array = op.operands[0] if op and op.attrs.get("rows") else access.array
    return array, access.at[:-1], access.at[-1] * size, access.at[-1] * size + size - 1


def _comparable(a: Access, b: Access, varying: set[Var]) -> tuple[Access, Access] | None:
    """Restate accesses to two fields of one record array as accesses to whole records. None if the fields are apart."""
    if a.array is b.array or not a.at or not b.at:
        return a, b
    (array, row, first, last), (other, other_row, other_first, other_last) = _in_rows(a), _in_rows(b)
    if array is not other or array in varying:
        return a, b
    if _always_below(last, other_first, varying) or _always_below(other_last, first, varying):
        return None
    return Access(array, row, a.writes), Access(array, other_row, b.writes)


def disjoint(a: Access, b: Access, varying: set[Var]) -> bool:
    """Whether the accesses never meet, for any values of `varying` on either side."""
    if (pair := _comparable(a, b, varying)) is None:
        return True
    a, b = pair
    if a.array is not b.array or a.at is None or b.at is None:
        return False
    return any(
        i != j and (_always_below(i, j, varying) or _always_below(j, i, varying))
        for i, j in zip(a.at, b.at, strict=True)
    )


def _pins(i: Value, j: Value, counter: Var, varying: set[Var]) -> bool:
    """Whether two indices can be equal only for equal values of the counter."""
    left, right = i.split(counter), j.split(counter)
    if left is None or right is None or left[0] != right[0] or left[0] == ZERO or not is_free_of(left[0], varying):
        return False
    slope, rests = left[0], (left[1], right[1])
    if all(is_free_of(rest, varying) for rest in rests):
        gap = rests[0] - rests[1]
        if isinstance(slope, Const) and isinstance(gap, Const):
            return gap == ZERO or gap.value % slope.value != 0
        return gap == ZERO and (Facts().nonnegative(slope - 1) or Facts().nonnegative(-1 - slope))
    # A flattened index such as `i*n + j`: what varies within an iteration must stay within one stride.
    fixed = polynomial({m: c for m, c in rests[0].terms().items() if varying.isdisjoint(m)})
    return all(Facts().nonnegative(rest - fixed) and Facts().at_most(rest - fixed + 1, slope) for rest in rests)


def crosses_iterations(a: Access, b: Access, counter: Var, varying: set[Var]) -> bool:
    """Whether, on memory that they may share, the accesses can meet in different iterations.

    `varying` holds the variables that are defined inside the loop, the counter among them.
    """
    if (pair := _comparable(a, b, varying)) is None:
        return False
    a, b = pair
    # A view that is made inside the loop may start elsewhere each time, so its indices say nothing.
    if a.array is not b.array or a.array in varying or a.at is None or b.at is None:
        return True
    return not (any(_pins(i, j, counter, varying) for i, j in zip(a.at, b.at, strict=True)) or disjoint(a, b, varying))


def distinct_accesses(sequence: Iterable[Op]) -> list[Access]:
    return list(
        dict.fromkeys(Access(a.array, None if a.at is None else tuple(a.at), a.writes) for a in accesses_in(sequence))
    )


def shared_accesses(sequence: Iterable[Op], private: set[Var]) -> list[Access]:
    """The distinct ones that are not to scratch, which is among the `private` variables."""
    return [access for access in distinct_accesses(sequence) if buffer_of(access.array) not in private]


def renamed(access: Access, old: Var, new: Var) -> Access:
    """The access in terms of another loop's counter, as it would be if the two loops were one."""
    return access._replace(at=access.at and [i.substitute({old: new}) for i in access.at])


def conflicts(first: Iterable[Access], second: Sequence[Access], aliases: Aliases) -> list[tuple[Access, Access]]:
    """The pairs in which one writes memory that the other may touch."""
    return [(a, b) for a in first for b in second if (a.writes or b.writes) and aliases.may_alias(a.array, b.array)]


def conflicts_among(accesses: Sequence[Access], aliases: Aliases) -> list[tuple[Access, Access]]:
    """Each write, paired with every access that may touch its memory, itself included."""
    return conflicts([access for access in accesses if access.writes], accesses, aliases)


def endangered_reads(op: Op, aliases: Aliases) -> list[Op]:
    """The ops in an `assign` that, in a plain loop, could read an element which has already been overwritten.

    NumPy acts as if all inputs were read before any write, so `x[1:] += x[:-1]` is not a running sum.
    """
    (write,), inside = op.kind.accesses(op), defined_in(op)

    def is_endangered(read: ops.Access) -> bool:
        if op.attrs.get("distinct") and read.array is write.array and read.at == write.at:
            return False
        counters = op.body.args
        return any(crosses_iterations(write, read, i, inside.difference(counters[:k])) for k, i in enumerate(counters))

    return [
        inner
        for inner in op.body.walk()
        if any(is_endangered(read) for _, read in conflicts([write], inner.kind.accesses(inner), aliases))
    ]


@dataclass
class Footprint:
    """What an op, with all that is inside it, needs and does."""

    uses: set[Var]
    results: set[Var]
    reads: set[Var]
    writes: set[Var]
    errors: set[str]  # the classes that its checks raise
    effects: int
    is_pure: bool
    is_visible: bool  # the caller could tell whether it ran
    has_own_check: bool = False  # it may raise, and not just from inside a `forall`

    @staticmethod
    def of(op: Op, aliases: Aliases) -> Footprint:
        if isinstance(op.kind, Pure):
            return Footprint(set(op.uses()), set(op.results), set(), set(), set(), Effects.NONE, True, False)
        reads: set[Var] = set()
        writes: set[Var] = set()
        errors: set[str] = set()
        effects = Effects.NONE
        for inner in [x for x in op.walk() if x.kind.effects]:
            effects |= inner.kind.effects
            for access in inner.kind.accesses(inner):
                (writes if access.writes else reads).add(buffer_of(access.array))
            if inner.kind is ops.CHECK:
                errors.add(inner.attrs.get("error", ""))
        visible = bool(effects & Effects.OUTSIDE) or any(map(aliases.is_visible, writes))
        guards = bool(effects & Effects.RAISES) and op.kind is not ops.FORALL
        uses = set(op.free_variables())
        return Footprint(uses, set(op.results), reads, writes, errors, effects, False, visible, guards)

    def __or__(self, other: Footprint) -> Footprint:
        return Footprint(
            self.uses | other.uses,
            self.results | other.results,
            self.reads | other.reads,
            self.writes | other.writes,
            self.errors | other.errors,
            self.effects | other.effects,
            self.is_pure and other.is_pure,
            self.is_visible or other.is_visible,
            self.has_own_check or other.has_own_check,
        )

    def must_follow(self, earlier: Footprint, aliases: Aliases) -> bool:
        if not self.uses.isdisjoint(earlier.results):
            return True
        if self.is_pure or earlier.is_pure:
            return False
        if not (self.effects or self.reads) and not earlier.has_own_check:
            return False  # an allocation or a view, whose extents no check inside a loop can have guarded
        # A check guards whatever comes after it, and never crosses a write that the caller can see.
        if earlier.effects & Effects.RAISES or (self.effects & Effects.RAISES and earlier.is_visible):
            return True
        overwrites = aliases.may_any_alias(self.writes, earlier.reads | earlier.writes)
        return overwrites or aliases.may_any_alias(self.reads, earlier.writes)


def written_by(sequence: Iterable[Op]) -> set[Var]:
    writers = [op for op in walk(sequence) if op.kind.effects > Effects.READS]
    return {buffer_of(array) for op in writers for array in op.kind.written(op)}


def read_by(sequence: Iterable[Op]) -> set[Var]:
    return {buffer_of(access.array) for access in accesses_in(sequence) if not access.writes}


def may_have_overflowed(values: Iterable[Value]) -> bool:
    """Whether one is computed from an index expression that may not fit 64 bits, unless some test has passed.

    Scalar ops move ahead of such tests, so their ranges then mislead: `minimum(3*k, 9)` may be negative for `k >= 0`.
    """
    pending, seen = [x for value in values for x in value.variables()], set[Var]()
    while pending:
        variable = pending.pop()
        if variable not in seen and (op := variable.owner) is not None and isinstance(op.kind, Pure):
            if any(isinstance(x, Index) and not fits_int64(x) for x in op.operands):
                return True
            seen.add(variable)
            pending += op.uses()
    return False


def provably_in_range(access: Access) -> bool:
    """Whether the access is safe wherever its indices are defined, whatever checks have run."""
    facts, array = Facts(), buffer_of(access.array)
    if access.at is None or (array.owner is not None and array.owner.kind.alias is not ops.Alias.FRESH):
        return False  # a joined array may be undefined on this path
    shape = access.array.array.shape
    fits = all(facts.nonnegative(i) and facts.at_most(i + 1, n) for i, n in zip(access.at, shape, strict=True))
    return fits and not may_have_overflowed(access.at)
