"""Index expressions against SymPy, and what the builder proves and folds against brute force."""

import itertools
import math
import operator
import random

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import Facts, interval
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Function, Region
from jitcore.ir.interpreter import interpret
from jitcore.ir.location import Origin
from jitcore.ir.types import BOOL, F32, F64, I64
from jitcore.ir.values import INT64, Var, const

VARIABLES = [Var(I64, declared=limits) for limits in ((-3, 2), (0, 4), (1, 3))]
SYMBOLS = dict(zip(VARIABLES, sympy.symbols("x y z"), strict=True))
POINTS = list(itertools.product(*(range(v.declared[0], v.declared[1] + 1) for v in VARIABLES)))

# An index expression beside the same in SymPy.
expressions = st.recursive(
    st.sampled_from(list(SYMBOLS.items())) | st.integers(-4, 4).map(lambda n: (const(n), sympy.Integer(n))),
    lambda parts: st.builds(
        lambda apply, a, b: tuple(map(apply, a, b)),
        st.sampled_from([operator.add, operator.sub, operator.mul]),
        parts,
        parts,
    ),
    max_leaves=6,
)


def in_sympy(value):
    return sympy.Add(*(c * sympy.Mul(*map(SYMBOLS.get, monomial)) for monomial, c in value.terms().items()))


def at(value, point):
    values = dict(zip(VARIABLES, point, strict=True))
    return sum(c * math.prod(map(values.get, monomial)) for monomial, c in value.terms().items())


@given(expressions, expressions)
def test_equal_polynomials_have_one_form(first, second):
    (a, expected), (b, other) = first, second
    assert in_sympy(a) == sympy.expand(expected)
    assert (a == b) == (sympy.expand(expected - other) == 0)
    assert len({(a + b) * (a - b), a * a - b * b}) == 1


@given(expressions, expressions, st.sampled_from(VARIABLES))
def test_substitution_and_splitting(first, second, variable):
    (a, expected), (b, other), symbol = first, second, SYMBOLS[variable]
    assert in_sympy(a.substitute({variable: b})) == sympy.expand(expected.subs(symbol, other))
    parts = a.split(variable)
    assert (parts is None) == (sympy.degree(sympy.expand(expected) + symbol * sympy.pi, symbol) > 1)
    if parts:
        assert parts[0] * variable + parts[1] == a and variable not in parts[0].variables() + parts[1].variables()


@given(expressions, st.lists(expressions, max_size=3))
def test_what_is_proved_is_true(claim, assumptions):
    facts, (low, high) = Facts(), interval(claim[0])
    for value, _ in assumptions:
        facts.assume_nonnegative(value)
    assert all(low <= at(claim[0], point) <= high for point in POINTS)
    if facts.nonnegative(claim[0]):
        assert all(at(claim[0], p) >= 0 for p in POINTS if all(at(value, p) >= 0 for value, _ in assumptions))


def test_facts_chain_and_are_forgotten_with_their_scope():
    i, j, n = (Var(I64) for _ in range(3))
    facts = Facts()
    facts.assume_nonnegative(j - i - 1)
    mark = facts.mark()
    facts.assume_nonnegative(n - j)
    assert facts.at_most(i + 1, n) and not facts.at_most(i + 2, n)
    facts.restore(mark)
    assert not facts.at_most(i + 1, n)


ARITHMETIC = "add subtract multiply floor_divide remainder maximum minimum bitwise_and absolute negative"
COMPARISONS = ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"]
RANGES = [(-5, 4), (0, 6), (1, 3), (-6, -1), (0, 2**48), (0, INT64[1]), INT64]


@pytest.mark.parametrize("seed", range(6))
def test_folded_integer_programs_compute_what_numpy_does(seed):
    """Each step goes through the builder, with its ranges and facts, and through NumPy on a grid of inputs."""
    rng = random.Random(seed)
    for _ in range(50):
        params = [Var(I64, declared=rng.choice(RANGES)) for _ in range(2)]
        samples = ({x for x in (*p.declared, -2, -1, 0, 1, 3) if p.declared[0] <= x <= p.declared[1]} for p in params)
        grid = np.array(list(itertools.product(*samples)))
        b, assumed = Builder(Region(params), (Origin("test", "m.py", 1),)), np.ones(len(grid), bool)
        pool = [
            *zip(params, grid.T, strict=True),
            *((const(n), np.full(len(grid), n)) for n in rng.sample(range(-3, 5), 2)),
        ]
        tests = []
        for _ in range(8):
            name, comparison = rng.choice(ARITHMETIC.split()), rng.choice(COMPARISONS)
            values, arrays = zip(*rng.choices(pool, k=getattr(np, name).nin), strict=True)
            with np.errstate(all="ignore"):
                pool.append((b.apply(name, *values), getattr(np, name)(*arrays)))
            (x, xs), (y, ys) = pool[-1], rng.choice(pool)
            tests.append((b.apply(comparison, x, y), getattr(np, comparison)(xs, ys)))
            if rng.random() < 0.2:
                b.assume(tests[-1][0])
                assumed &= tests[-1][1]
        values, arrays = zip(*pool, *tests, strict=True)
        b.emit(ops.RETURN, values)
        for row in np.flatnonzero(assumed):
            assert interpret(Function("f", b.region), grid[row]) == tuple(array[row] for array in arrays)
            assert all(interval(value)[0] <= int(array[row]) <= interval(value)[1] for value, array in pool)


def test_equal_constants_are_one_object_however_they_arise():
    assert const(2**40) is const(2**39) * 2 and const(np.int64(3)) is const(1) + 2
    assert const(np.nan, F64) is const(float("nan"), F64)
    assert len({const(0), const(0, BOOL), const(0.0, F64), const(-0.0, F64), const(0.0, F32)}) == 5


@given(expressions, st.sampled_from(VARIABLES))
def test_a_static_slope_is_a_constant_derivative(expression, variable):
    slope = sympy.diff(expression[1], SYMBOLS[variable]).expand()
    assert expression[0].static_slope(variable) == (int(slope) if slope.is_number else None)
