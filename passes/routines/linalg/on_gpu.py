"""On a GPU, kernels lay the matrices out for the routines of `runtime.cuda.cusolver`, and read what those leave."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.terms import Term
from jitcore.ir.types import F64
from jitcore.ir.values import ONE, Value, Var, dense, product
from jitcore.passes.routines.linalg.householder import Reflectors
from jitcore.passes.routines.linalg.problems import SOLVERS, Elements, Problem, has_known_shapes, transposed
from jitcore.passes.routines.lowering import I32, Lowering, Results

_FEWEST = 1 << 12  # elements of all operands. With fewer, a trip to the host takes less time than the launches.
_MOST = 1 << 31  # elements of one matrix, since the libraries count in 32 bits
_BATCHED = 32  # the longest side at which the libraries invert a whole stack at once, or find its singular values
_ALONE = 1 << 12  # elements of a matrix that is worth a call of its own
_EXTREME = 1e100  # cuSOLVER does not scale a matrix as LAPACK does, so squares must stay in range
_NEGLIGIBLE = 1e-13  # a pivot this small, beside its matrix, might be zero with LAPACK's rounding
_MARGIN = 4  # between our estimate of a condition number and the one from which SciPy warns


def lower_on_gpu(low: Lowering) -> Sequence[Value]:
    """It decides by shapes before it touches the data, so that small arrays which are on the host stay there."""
    if not has_known_shapes(low.op):
        return low.library()
    p = _DeviceProblem(low)
    if p.name in SOLVERS and p.right.array.rank > 1 and list(p.right.array.shape[:-2]) != p.stack:
        return low.library()
    return low.either(p.is_worthwhile(), p.lower)


def _eliminates(op: Op, matrix: Value) -> bool:
    is_general = op.kind is ops.LINALG and op.attrs.get("structure", "general") == "general"
    return is_general and op.attrs["name"] in ("solve", "inv", "det", "slogdet") and ops.Routine.arrays(op)[0] is matrix


class _DeviceProblem(Problem):
    largest: Value  # the greatest magnitude in each matrix
    shared: _Lu | None = None  # of a matrix that other routines eliminate too

    def is_worthwhile(self) -> Value:
        b, sizes = self.b, [product(x.array.shape) for x in self.low.arrays]
        longest, count = b.apply("maximum", self.rows, self.columns), product(self.stack)
        most = longest * longest if self.attrs.get("complete") else self.rows * self.columns
        most = b.apply("maximum", most, self.rows * self.sides)
        conditions = [b.apply("greater_equal", sum(sizes[1:], sizes[0]), _FEWEST), b.apply("less", most, _MOST)]
        return b.all([self.is_well_formed(), b.apply("less", count, _MOST), *conditions])

    def lower(self) -> Sequence[Value]:
        b, low = self.b, self.low

        def largest(*at: Value) -> Value:
            sides = [self.rows, self.columns]
            return b.nest(sides, lambda i, j: [self.entry(*at, i, j).absolute().value], ["maximum"])[0]

        def is_moderate(*at: Value) -> Term:
            x = low.load(self.largest, *at)
            return (x < _EXTREME) & ((x > 1 / _EXTREME) | x.equal(0))

        self.largest = b.map(dense(F64, self.stack), largest)
        if self.is_shared():  # before any branch, so that they all see it. cuSOLVER must not get what is extreme.
            self.shared = _Lu(self, lambda *at: is_moderate().select(self.entry(*at), self.identity(*at)), once=True)
        conditions = [self.everywhere(self.stack, is_moderate)]
        if self.name in SOLVERS:
            conditions.append(self.everywhere(self.right.array.shape, lambda *at: low.load(self.right, *at).isfinite()))
        return low.either(b.all(conditions), lambda: _RECIPES[self.name](self))

    def is_shared(self) -> bool:
        """Whether it is one of several eliminations of a matrix that nothing changes, as `solve` and `slogdet` are."""
        op, usage = self.low.op, self.low.usage
        matrix = ops.Routine.arrays(op)[0]
        is_new = isinstance(matrix, Var) and matrix.owner is not None and matrix.owner.kind.alias is ops.Alias.FRESH
        if self.stack or not (is_new and _eliminates(op, matrix)) or self.triangle_of_factor() is not None:
            return False
        assert isinstance(matrix, Var)
        return (
            usage.is_immutable_temporary(matrix) and sum(_eliminates(x, matrix) for x in set(usage.users[matrix])) > 1
        )

    def run(self, name: str, arrays: Sequence[Value], integers: Sequence[Value | int], *, reads: int = 0) -> Value:
        """Gives LAPACK's `info` for each matrix."""
        info = self.b.alloc(self.by_columns(I32))
        self.lapack(name, [*arrays, info], integers, reads=reads)
        return info

    def finish(self, info: Value, *sources: Elements | Value, pivot: Elements | None = None) -> Sequence[Value]:
        """`pivot` says whether the one in a row is far enough from zero."""

        def is_sound(*at: Value) -> Term:
            succeeded = self.low.load(info, *at[: len(self.stack)]).equal(0)
            return succeeded & pivot(*at) if pivot else succeeded

        shape = [*self.stack, self.rows] if pivot else self.stack
        return self.low.either(self.everywhere(shape, is_sound), lambda: self.results(*sources))

    def where_small(self, condition: Term, small: Results, other: Results) -> Sequence[Value]:
        """`small` is for a stack of matrices that meet the condition."""
        return self.low.either(condition.value, small, other) if self.stack else other()

    def square(self, source: Elements) -> Value:
        return self.copied(source, self.rows, self.rows)

    def hermitian(self) -> Value:
        """A copy whose lower triangle stands for the one that is to be read."""
        return self.square(transposed(self.entry) if self.is_upper else self.entry)


class _Factors:
    p: _DeviceProblem
    info: Value

    def is_regular(self, *at: Value) -> Term:
        """Whether the pivot in a row is far enough from zero."""
        raise NotImplementedError

    def solve(self, right: Elements, sides: Value) -> Value:
        raise NotImplementedError

    def finish(self, *sources: Elements) -> Sequence[Value]:
        return self.p.finish(self.info, *sources, pivot=self.is_regular)

    def finish_solving(self, source: Elements) -> Sequence[Value]:
        """SciPy warns of an ill-conditioned matrix. An irregular right side shows about how large the inverse is."""
        p, b = self.p, self.p.b
        if "finite" not in p.attrs:
            return self.finish(source)
        probe = p.of(self.solve(lambda *at: p.low.term(at[-2] + 1).cast(F64).square().sin().cast(p.element), ONE))
        precision = max(float(np.finfo(x.array.element.dtype).eps) for x in p.low.arrays)

        def is_conditioned(*at: Value) -> Term:
            def total(x: Elements, j: Value | int) -> Sequence[Value]:
                return b.forall(0, p.rows, lambda i: [x(*at, i, j).absolute().value], ["add"])

            (norm,) = b.forall(0, p.rows, lambda j: total(p.entry, j), ["maximum"])
            return p.low.term(norm) * total(probe, 0)[0] < 1 / (_MARGIN * precision)

        return p.low.either(p.everywhere(p.stack, is_conditioned), lambda: self.finish(source))


class _Cholesky(_Factors):
    def __init__(self, p: _DeviceProblem) -> None:
        self.p, self.lower = p, p.hermitian()
        self.info = p.run("potrf", [self.lower], [p.rows])

    def is_regular(self, *at: Value) -> Term:
        root = self.p.low.load(self.lower, *at, at[-1]).absolute()
        return root * root > self.p.entry(*at, at[-1]).absolute() * _NEGLIGIBLE

    def solve(self, right: Elements, sides: Value) -> Value:
        x = self.p.copied(right, self.p.rows, sides)
        self.p.run("potrs", [self.lower, x], [self.p.rows, sides, 0], reads=1)
        return x


class _Lu(_Factors):
    def __init__(self, p: _DeviceProblem, entry: Elements, *, once: bool = False) -> None:
        """With `once`, an earlier elimination of the matrix serves, if its arrays are in scope."""

        def part(name: str, build: Callable[[], Value]) -> Value:
            return p.b.remember((name, p.matrix, p.element), build) if once else build()

        self.p, self.factors = p, part("factors", lambda: p.square(entry))
        self.swaps = part("swaps", lambda: p.b.alloc(p.by_columns(I32, p.rows)))
        self.info = part("info", lambda: p.run("getrf", [self.factors, self.swaps], [p.rows]))

    def diagonal(self, *at: Value) -> Term:
        return self.p.low.load(self.factors, *at, at[-1])

    def is_regular(self, *at: Value) -> Term:
        return self.diagonal(*at).absolute() > self.p.low.load(self.p.largest, *at[:-1]) * _NEGLIGIBLE

    def solve(self, right: Elements, sides: Value) -> Value:
        x = self.p.copied(right, self.p.rows, sides)
        self.p.run("getrs", [self.factors, self.swaps, x], [self.p.rows, sides], reads=2)
        return x


def _lu(p: _DeviceProblem) -> _Lu:
    is_halved = p.attrs.get("structure") == "symmetric"
    entry = p.triangle(p.entry, upper=p.is_upper, outside=transposed(p.entry)) if is_halved else p.entry
    return p.shared or _Lu(p, entry)


def _cholesky(p: _DeviceProblem) -> Sequence[Value]:
    factors = _Cholesky(p)
    return factors.finish(*p.cholesky_results(transposed(p.of(factors.lower)) if p.is_upper else p.of(factors.lower)))


def _solve(p: _DeviceProblem) -> Sequence[Value]:
    if "finite" not in p.attrs and (is_upper := p.triangle_of_factor()) is not None:
        return _substitute(p, p.entry, is_upper)
    factors = (_Cholesky if p.attrs.get("structure") == "definite" else _lu)(p)
    return factors.finish_solving(p.solution(factors.solve(p.right_entry, p.sides)))


def _inverse(p: _DeviceProblem) -> Sequence[Value]:
    def by_factors() -> Sequence[Value]:
        lu = _lu(p)
        return lu.finish_solving(p.of(lu.solve(p.identity, p.rows)))

    def at_once() -> Sequence[Value]:
        """By rows, since the inverse of the transpose is the transpose of the inverse. A small pivot makes it large."""
        type = dense(p.element, p.matrix.array.shape)
        matrices = p.matrix if p.matrix.type == type else p.b.map(type, lambda *at: p.entry(*at).value)
        info = p.run("matinv", [matrices, inverses := p.b.alloc(type)], [p.rows], reads=1)

        def is_sound(*at: Value) -> Term:
            growth = p.low.load(inverses, *at).absolute() * p.low.load(p.largest, *at[:-2])
            return p.low.load(info, *at[:-2]).equal(0) & (growth < 1 / _NEGLIGIBLE)

        return p.low.either(p.everywhere(type.shape, is_sound), lambda: p.results(inverses))

    if "finite" not in p.attrs and (is_upper := p.triangle_of_factor()) is not None:
        return _substitute(p, p.entry, is_upper, inverts=True)
    return by_factors() if "finite" in p.attrs else p.where_small(p.low.term(p.rows) <= _BATCHED, at_once, by_factors)


def _determinant(p: _DeviceProblem) -> Sequence[Value]:
    lu = _lu(p)

    def direction(*at: Value) -> Term:
        x = lu.diagonal(*at)
        unit = x / x.absolute().cast(p.element)
        return p.low.load(lu.swaps, *at).equal(p.b.cast(at[-1] + 1, I32)).select(unit, -unit)

    def over_diagonal(combine: str, term: Elements) -> Elements:
        return lambda *at: p.low.term(p.b.forall(0, p.rows, lambda i: [term(*at, i).value], [combine])[0])

    sign, logarithm = (
        over_diagonal("multiply", direction),
        over_diagonal("add", lambda *at: lu.diagonal(*at).absolute().log()),
    )
    if p.name == "slogdet":
        return lu.finish(sign, logarithm)
    return lu.finish(lambda *at: sign(*at) * logarithm(*at).exp().cast(p.element))


def _solve_triangular(p: _DeviceProblem) -> Sequence[Value]:
    flips = bool(p.attrs.get("transposed"))
    entry = transposed(p.entry, conjugated=bool(p.attrs.get("conjugated"))) if flips else p.entry

    def with_ones(*at: Value) -> Term:
        return p.low.term(at[-2]).equal(at[-1]).select(p.number(1), entry(*at))

    return _substitute(p, with_ones if p.attrs.get("unit") else entry, p.is_upper != flips)


def _substitute(p: _DeviceProblem, entry: Elements, is_upper: bool, *, inverts: bool = False) -> Sequence[Value]:
    def own() -> Sequence[Value]:
        matrix, x = p.square(entry), p.copied(p.identity if inverts else p.right_entry, p.rows, p.sides)
        p.run("potrs" if p.name == "cho_solve" else "trsm", [matrix, x], [p.rows, p.sides, int(is_upper)], reads=1)
        return p.results(p.solution(x))

    return p.low.either(p.everywhere([*p.stack, p.rows], lambda *at: entry(*at, at[-1]).not_equal(p.number(0))), own)


def _eigh(p: _DeviceProblem) -> Sequence[Value]:
    vectors, values = p.hermitian(), p.b.alloc(p.by_columns(F64, p.rows))
    info = p.run("syevd", [vectors, values], [p.rows, int(len(p.types) > 1)])
    return p.finish(info, *(values, vectors)[: len(p.types)])


def _svd(p: _DeviceProblem) -> Sequence[Value]:
    def finish(info: Value, left: Elements, values: Value, right: Elements) -> Sequence[Value]:
        return p.finish(info, *((left, values, transposed(right)) if len(p.types) > 1 else (values,)))

    def of_triangles(is_wide: bool) -> Sequence[Value]:
        """The triangular factor of a narrow matrix has the same singular values, and is small enough for a batch."""
        long, short = (p.columns, p.rows) if is_wide else (p.rows, p.columns)
        q = Reflectors(p, transposed(p.entry) if is_wide else p.entry, long, short)
        info, inner, values, other = _decompose(p, q.triangle, short, short)

        def bordered(*at: Value) -> Term:
            *stack, i, j = map(p.low.term, at)
            x = inner(*stack, i.minimum(short - 1), j.minimum(short - 1))
            return (i.maximum(j) < short).select(x, p.identity(*at))

        outer = p.of(q.times(bordered, long if p.attrs.get("complete") else short)) if len(p.types) > 1 else inner
        return finish(info, *((other, values, outer) if is_wide else (outer, values, other)))

    rows, columns = p.low.term(p.rows), p.low.term(p.columns)
    return p.where_small(
        (rows.minimum(columns) <= _BATCHED) & (rows.maximum(columns) > _BATCHED) & (rows * columns < _ALONE),
        lambda: p.low.either((rows < columns).value, lambda: of_triangles(True), lambda: of_triangles(False)),
        lambda: finish(*_decompose(p, p.entry, p.rows, p.columns)),
    )


def _decompose(p: _DeviceProblem, entry: Elements, m: Value, n: Value) -> tuple[Value, Elements, Value, Elements]:
    """Gives `info`, U, the singular values, and V."""
    b, is_complete, rank = p.b, bool(p.attrs.get("complete")), p.b.apply("minimum", m, n)

    def vectors(side: Value) -> Value:
        """The batched routine always gives them all."""
        count = side if is_complete else b.apply("maximum", rank, b.apply("minimum", side, _BATCHED))
        return b.alloc(p.by_columns(p.element, side, count))

    left, values, right = vectors(m), b.alloc(p.by_columns(F64, rank)), vectors(n)
    info = p.run("gesvd", [p.copied(entry, m, n), values, left, right], [m, n, int(len(p.types) > 1), int(is_complete)])
    return info, p.of(left), values, p.of(right)


def _qr(p: _DeviceProblem) -> Sequence[Value]:
    def at_once() -> Sequence[Value]:
        q = Reflectors(p, p.entry, p.rows, p.columns)
        return p.results(*([q.times(p.identity, p.shape_of(0)[-1])] if len(p.types) > 1 else []), q.triangle)

    return p.where_small(p.low.term(p.rows * p.columns) < _ALONE, at_once, lambda: _qr_one_by_one(p))


def _qr_one_by_one(p: _DeviceProblem) -> Sequence[Value]:
    reflectors, scales = p.copied(p.entry, p.rows, p.columns), p.b.alloc(p.by_columns(p.element, p.rank))
    info, r = p.run("geqrf", [reflectors, scales], [p.rows, p.columns]), p.triangle(p.of(reflectors), upper=True)
    if len(p.types) == 1:
        return p.finish(info, r)

    def reflector(*at: Value) -> Term:
        """Columns beyond the last are only room."""
        return p.low.load(reflectors, *at[:-1], p.low.term(at[-1]).minimum(p.columns - 1))

    q = p.copied(reflector, p.rows, width := p.shape_of(0)[-1])
    return p.finish(p.run("orgqr", [scales, q], [p.rows, width, p.rank], reads=1), q, r)


_RECIPES: Mapping[str, Callable[[_DeviceProblem], Sequence[Value]]] = {
    "cholesky": _cholesky,
    "cho_factor": _cholesky,
    "solve": _solve,
    "inv": _inverse,
    "det": _determinant,
    "slogdet": _determinant,
    "solve_triangular": _solve_triangular,
    "cho_solve": lambda p: _substitute(p, p.entry, p.is_upper),
    "eigh": _eigh,
    "eigvalsh": _eigh,
    "svd": _svd,
    "svdvals": _svd,
    "qr": _qr,
}
