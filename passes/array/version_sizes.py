"""Multi-versioning: a function for any sizes gets copies for the likely ones, and picks one when it is called."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Interval, Value, Var, const
from jitcore.passes.analysis.column_reductions import FEW_ROWS
from jitcore.passes.analysis.likely_extents import SHORT_ROW, LikelyExtents, carried_extents
from jitcore.passes.options import Options
from jitcore.passes.simplify.dce import dce
from jitcore.passes.simplify.simplify_control import simplify_control
from jitcore.passes.versions import allows_versions, choose_version

# The most ops in all the copies together, by how probable the extents of the last one are.
_USUAL, _LIKELY, _POSSIBLE = 2400, 1000, 250
_POINT = 3  # the coordinates of a point in space, and the channels of a colour
_SMALL_SIDE = 8  # of a right factor for which a call of BLAS costs more than the multiplications


@dataclass(frozen=True)
class Version:
    description: str
    equal: dict[Var, Value]
    least: dict[Var, int]
    ranges: dict[Var, Interval] = field(default_factory=dict)
    is_usual: bool = False  # most calls that get as far as its test pass it

    def bounding(self, lengths: Sequence[Var], most: int) -> Version:
        ranges = {n: (self.least.get(n) or 1, most) for n in lengths}
        return Version(f"rows of at most {most}", self.equal, self.least, ranges)

    def fixing(self, lengths: dict[Var, int]) -> Version:
        description = f"rows of {' and '.join(map(str, dict.fromkeys(lengths.values())))}"
        constants: dict[Var, Value] = {n: const(length) for n, length in lengths.items()}
        equal = {x: value.substitute(constants) for x, value in self.equal.items()} | constants
        return Version(description, equal, {n: least for n, least in self.least.items() if n not in lengths})


def version_sizes(function: Function, options: Options) -> Function:
    """Wrap the body in a chain of tests on the extents, with a specialised copy under each and the original last.

    In a copy, later passes see an extent as a constant, as equal to another, or as having a narrow range. The versions
    follow from the IR alone, so the program is the same whatever sizes it was first called with.
    """
    if not allows_versions(options) or not any(x.declared for x in function.body.args):
        return function
    size, versions = sum(1 for _ in function.body.walk()), list[Version]()
    for version, budget in _candidates(LikelyExtents(function)):
        if (len(versions) + 1) * size <= budget:
            versions.append(version)
    if not versions:
        return function
    return dce(simplify_control(_Versioner(versions[::-1]).run(function), options), options)


def _candidates(likely: LikelyExtents) -> Iterator[tuple[Version, int]]:
    """The versions worth trying, from the most general to the most special, each with its budget of ops."""
    plain = Version("extents that do not broadcast", likely.equal, likely.least(), is_usual=True)
    if likely.broadcasts:
        yield plain, _USUAL
    if lengths := likely.channels():
        yield plain.fixing(lengths), _USUAL
    elif reduced := likely.reduced_rows():
        n, is_repeated = reduced
        yield plain.bounding([n], SHORT_ROW), _LIKELY
        yield plain.fixing({n: _POINT}), _LIKELY if is_repeated else _POSSIBLE
    elif sides := likely.factors():
        if likely.multiplies_stacks:
            yield plain.bounding(sides, _SMALL_SIDE), _POSSIBLE
        yield plain.fixing(dict.fromkeys(sides, _POINT)), _POSSIBLE
    elif sides := likely.states():
        yield plain.bounding(sides, FEW_ROWS), _LIKELY
    elif rows := likely.broadcast_rows():
        yield plain.fixing(dict.fromkeys(rows, _POINT)), _POSSIBLE


class _Versioner(Rewriter):
    def __init__(self, versions: Sequence[Version]) -> None:
        super().__init__()
        self.versions = versions

    def run(self, function: Function) -> Function:
        b, body = self.b, self.b.region
        body.args, b.loc = self.define(function.body.args, None), function.body.ops[0].loc

        def choose(versions: Sequence[Version]) -> None:
            if not versions:
                self.rewrite(function.body.ops)
                return
            condition, extents = self.test(versions[0])

            def special() -> None:
                _Specialiser(self, extents, function.body.args).rewrite(function.body.ops)

            arms = special, lambda: choose(versions[1:])
            choose_version(self, condition, versions[0].description, arms, is_usual=versions[0].is_usual)

        choose(self.versions)
        return Function(function.name, body, function.attrs)

    def test(self, version: Version) -> tuple[Value, dict[Var, Value]]:
        """Whether the version applies, and the values that it has for the parameters."""
        b = self.b
        narrowed = {n: b.clamp(self.value(n), *bounds) for n, bounds in version.ranges.items()}
        extents = narrowed | {x: value.substitute(self.mapping | narrowed) for x, value in version.equal.items()}
        tests = [b.apply("equal", self.value(x), value) for x, value in extents.items()]
        tests += [b.apply("greater_equal", self.value(n), least) for n, least in version.least.items()]
        return b.all(tests), extents


class _Specialiser(Rewriter):
    """Copies the function for one version. It also makes the choices that the tracer would have made for it."""

    proves_again = True

    def __init__(self, outer: Rewriter, extents: dict[Var, Value], parameters: Sequence[Var]) -> None:
        super().__init__(outer.b, outer.mapping | extents)
        self.invariant: dict[Var, Value] = {}
        for x in parameters:
            if isinstance(x.type, ArrayType) and (type := x.type.map(self.value)) != outer.value(x).type:
                self.mapping[x] = self.b.emit(ops.REINTERPRET, [outer.value(x)], [type]).result

    def bind(self, variables: Iterable[Var], values: Iterable[Value]) -> None:
        for variable, value in zip(variables, values, strict=True):
            self.mapping[variable] = self.invariant.get(variable, value)

    def visit(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.MATMUL:
            left, right = self.values(op.operands)
            if all(interval(n)[1] <= _SMALL_SIDE for n in right.array.shape[-2:]):
                type = op.result.array.map(self.value)
                return [self.b.map(type, lambda *at: ops.MATMUL.element(self.b, left, right, at))]
        positions = carried_extents(op)
        return self.loop(op, positions) if positions else self.copy(op)

    def loop(self, op: Op, positions: Sequence[int]) -> Sequence[Value]:
        """Copy a loop, replacing each carried extent that is invariant in this version by its initial value."""
        carried = op.kind.carried(op)
        guesses = {k: self.value(op.kind.sources(op, k)[0]) for k in positions}
        while True:  # by induction, an extent is invariant if an iteration that starts with it ends with it
            self.invariant |= {x: value for k, value in guesses.items() for x in (carried[k], op.results[k])}
            with self.b.inside(attempt := Region()):
                results = self.copy(op)
            for x in (*carried, *op.results):
                self.invariant.pop(x, None)
            kept = {k: value for k, value in guesses.items() if self.value(op.body.yields[k]) == value}
            if kept == guesses:
                self.b.region.ops += attempt.ops
                return [guesses.get(k, result) for k, result in enumerate(results)]
            guesses = kept
