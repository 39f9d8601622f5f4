"""Guesses at the extents of a function's parameters, from what it does with them. No guess is ever relied on."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import fits_int64, interval
from jitcore.ir.graph import Function, Op, Region, producer
from jitcore.ir.types import I64, ArrayType
from jitcore.ir.values import ONE, ZERO, Const, Value, Var, age, static
from jitcore.passes.analysis.loops import chain, trip_count

SHORT_ROW = 16  # elements, up to which lanes may do better across the rows than along them
_TRIMMED = 8  # a slice that takes up to this many elements off an axis is expected to find them there
_CHANNELS = 4  # an axis is not taken apart by hand into more than this many
_EQUAL, _OR, _AND, _MINIMUM, _MAXIMUM = (
    ops.UFUNCS[name] for name in ("equal", "logical_or", "logical_and", "minimum", "maximum")
)


class LikelyExtents:
    """Extents that are broadcast against each other, or checked to be equal, are taken to be so."""

    def __init__(self, function: Function) -> None:
        self.equal: dict[Var, Value] = {}  # for some parameters, a constant or an expression in the others
        self.broadcasts = False  # whether any of that rules out broadcasting, or gives a constant
        self.multiplies_stacks = False  # whether some product has a right factor for each entry of a stack
        self._parameters = {x for x in function.body.args if x.type is I64}
        self._known: dict[Var, Value] = {}  # the same for the variables that are computed from parameters
        self._trimmed: list[tuple[Var, int]] = []
        self._indexed: list[tuple[Value, int]] = []
        self._reduced: list[tuple[Value, Sequence[Op]]] = []
        self._multiplied: list[Value] = []
        self._vectors: list[Value] = []
        self._survey(function.body, ())
        arrays = [x.type for x in function.body.args if isinstance(x.type, ArrayType) and x.type.rank > 1]
        outer = {self.resolve(type.shape[axis]) for type in arrays for axis in type.order[:-1]}
        rows = {self.resolve(type.shape[type.order[-1]]): type.rank for type in arrays}
        # An extent that cannot be 1 was long in the first calls, which says more than the text can.
        unseen = {n: rank for n, rank in rows.items() if isinstance(n, Var) and interval(n)[0] < 2}
        self._rows = {n: rank for n, rank in unseen.items() if n not in outer}
        self._squares = [n for n in unseen if any(set(map(self.resolve, type.shape)) == {n} for type in arrays)]

    def resolve(self, value: Value) -> Value:
        return value.substitute(self._known).substitute(self.equal)

    def least(self) -> dict[Var, int]:
        """Lower bounds under which the slices need no clamping."""
        found: dict[Var, int] = defaultdict(int)
        for variable, least in self._trimmed:
            if isinstance(n := self.resolve(variable), Var):
                found[n] = max(found[n], least)
        return found

    def channels(self) -> dict[Var, int]:
        """The lengths of the rows whose every element is picked by a constant, as in `rgb[..., 0]`."""
        picked: dict[Value, set[int]] = defaultdict(set)
        for extent, index in self._indexed:
            picked[self.resolve(extent)].add(index)
        counts = {n: len(picked[n]) for n in self._rows if n not in self.least()}
        return {n: count for n, count in counts.items() if 1 < count <= _CHANNELS and picked[n] == set(range(count))}

    def reduced_rows(self) -> tuple[Var, bool] | None:
        """The length of the rows that are reduced most, and whether that is repeated: in a loop, or for each pair."""
        counts, repeated = Counter[Var](), set[Var]()
        for extent, around in self._reduced:
            if isinstance(n := self.resolve(extent), Var) and n in self._rows:
                counts[n] += 1
                if sum(len(op.kind.trip_counts(op)) or 1 for op in around) >= self._rows[n]:
                    repeated.add(n)
        most = max(counts, key=lambda n: (n in repeated, counts[n]), default=None)
        return None if most is None else (most, most in repeated)

    def broadcast_rows(self) -> list[Var]:
        """The lengths of the rows that meet one vector, as in `image - mean`, and so cannot run as one long row."""
        return [n for n in self._rows if n in map(self.resolve, self._vectors)]

    def factors(self) -> list[Var]:
        """The extents of the right factors of matrix products and, in stacks, of the left ones."""
        extents = dict.fromkeys(map(self.resolve, self._multiplied))
        return [n for n in extents if isinstance(n, Var) and n in self._parameters and interval(n)[0] == 0]

    def states(self) -> list[Var]:
        """The sides of the square matrices that a loop reduces in every step, as a Markov chain's transitions are."""
        stepped = {self.resolve(n) for n, around in self._reduced if around[0].kind.is_sequential}
        return [n for n in self._squares if n in stepped]

    def _survey(self, region: Region, around: tuple[Op, ...]) -> None:
        for op in region.ops:
            if op.kind is ops.CHECK:
                self._checked(op.operands[0])
            elif op.kind in (_MINIMUM, _MAXIMUM) and op.result.type is I64:
                self._clamped(op)
            elif op.kind is ops.SELECT and (test := producer(op.operands[0], _EQUAL)) and op.result.type is I64:
                if test.operands == [op.operands[2], ONE]:
                    self._known[op.result] = self.resolve(op.operands[2])  # the extent that two broadcast to
            elif op.kind is ops.LOAD:
                pairs = zip(op.operands[0].array.shape, map(static, op.operands[1:]), strict=True)
                self._indexed += [(n, i) for n, i in pairs if i is not None]
                shape = [n for n in op.operands[0].array.shape if n != ONE]
                if len(shape) == 1:
                    self._vectors += shape
            elif op.kind is ops.MATMUL:
                self.multiplies_stacks |= any(stride != ZERO for stride in op.operands[1].array.strides[:-2])
                self._multiplied += [*op.operands[1].array.shape[-2:], *op.result.array.shape[1:-1][-1:]]
            elif _reduces_one_axis(op, around):
                self._reduced.append((trip_count(op), around))
            if op.kind.is_sequential:
                self._loop(op, around)
                continue
            for inner in op.regions:
                self._survey(inner, (*around, op) if op.kind.is_loop else around)

    def _loop(self, op: Op, around: tuple[Op, ...]) -> None:
        """Survey a sequential loop, assuming that the arrays which it carries keep their shapes."""
        positions = carried_extents(op)
        for k in positions:
            self._known[op.kind.carried(op)[k]] = self._known[op.results[k]] = self.resolve(op.kind.sources(op, k)[0])
        self._survey(op.body, (*around, op))
        for k in positions:
            initial, following = map(self.resolve, op.kind.sources(op, k))
            if isinstance(initial, Var) and isinstance(following, Var):
                self._equate(following - initial)

    def _clamped(self, op: Op) -> None:
        x, y = map(self.resolve, op.operands)
        variables = (x - y).variables()
        if len(variables) == 1 and variables[0] in self._parameters and interval(variables[0])[0] >= 0:
            slope, rest = map(static, (x - y).split(variables[0]) or (x, y))
            if slope in (1, -1) and rest is not None and abs(rest) <= _TRIMMED:
                self._known[op.result] = x if (slope == 1) == (op.kind is _MAXIMUM) else y
                self._trimmed.append((variables[0], abs(rest)))

    def _checked(self, condition: Value) -> None:
        for test in _equalities(condition):
            left, right = map(self.resolve, test.operands)
            # An extent of 1 broadcasts, and one of 0 belongs to a variable that holds no array yet.
            if {left, right}.isdisjoint((ZERO, ONE)) and self._equate(left - right):
                self.broadcasts |= test.result is not condition or any(isinstance(x, Const) for x in test.operands)

    def _equate(self, difference: Value) -> bool:
        """Solve for the parameter with the widest range, so that the others keep what is known of them."""
        if not self._parameters.issuperset(difference.variables()):
            return False
        for variable in sorted(difference.variables(), key=lambda x: (interval(x)[0], -age(x))):
            slope, rest = difference.split(variable) or (ZERO, ZERO)
            if static(slope) in (1, -1) and all(len(monomial) < 2 for monomial in rest.terms()) and fits_int64(rest):
                solution = {variable: -rest * slope}
                self.equal = {x: value.substitute(solution) for x, value in self.equal.items()} | solution
                return True
        return False


def carried_extents(loop: Op) -> list[int]:
    """The positions of the values that a loop carries because the type of a carried array names them."""
    carried = loop.kind.carried(loop)
    types = [arg.type for arg in carried if isinstance(arg.type, ArrayType)]
    named = {variable for type in types for variable in type.variables}
    return [position for position, arg in enumerate(carried) if arg in named]


def _reduces_one_axis(op: Op, around: Sequence[Op]) -> bool:
    """Whether the op reduces a single axis for each element of an array, and is not part of a larger reduction."""
    if op.kind is not ops.FORALL or not op.results or all(outer.kind.is_sequential for outer in around):
        return False
    return len(chain(op)) == 1 and not (around[-1].kind is ops.FORALL and op in chain(around[-1]))


def _equalities(condition: Value) -> Iterator[Op]:
    if (test := producer(condition, _EQUAL)) and test.operands[0].type is I64:
        yield test
    elif joined := producer(condition, _OR) or producer(condition, _AND):
        for operand in joined.operands:
            yield from _equalities(operand)
