"""Below each limit a function compiles. Past it, the message names the limit."""

import numpy as np
import pytest

import jitcore
from jitcore.driver.adapter import Adapter
from jitcore.trace.boundary import inputs
from jitcore.trace.calls.recursive import MAX_INLINING
from jitcore.trace.control.flow import MAX_DEPTH
from jitcore.trace.interpreter import statements
from tests.robustness.programs import jit, load, long_function
from tests.support.compare import assert_matches


def test_past_the_limit_of_variants_new_calls_run_as_python(monkeypatch):
    monkeypatch.setattr(Adapter, "max_variants", 3)
    compiled = jitcore.jit(lambda a: a.sum())
    assert [compiled(np.ones((1,) * rank)) for rank in range(1, 4)] == [1] * 3
    with pytest.warns(jitcore.FallbackWarning, match="3 kinds of call") as caught:
        assert [compiled(np.ones((1,) * rank)) for rank in range(1, 9)] == [1] * 8
    assert (len(caught), compiled.compilations) == (1, 3)


def first_part(x, count):
    return np.array_split(x, count)[0].sum()


def test_a_cheap_function_is_not_compiled_for_each_new_value(monkeypatch):
    monkeypatch.setattr(Adapter, "max_slight_variants", 2)
    compiled, x = jitcore.jit(first_part), np.ones(24)
    with pytest.warns(jitcore.FallbackWarning, match="keep changing"):
        assert [compiled(x, count) for count in range(1, 13)] == [first_part(x, count) for count in range(1, 13)]
    assert compiled.compilations == 2
    assert compiled(np.ones(10**6), 20) == 50_000
    assert compiled.compilations == 3


@pytest.mark.parametrize(("size", "strict"), [(600_000, False), (24, True)])
def test_a_costly_or_strict_function_is_compiled_for_each_new_value(size, strict, monkeypatch):
    monkeypatch.setattr(Adapter, "max_slight_variants", 1)
    compiled = jitcore.jit(first_part, strict=strict)
    assert [compiled(np.ones(size), count) for count in (2, 3)] == [size / 2, size / 3]
    assert compiled.compilations == 2


def calls(depth):
    helpers = "".join(f"def g{k}(x):\n    return g{k + 1}(x) + 1\n" for k in range(depth))
    return f"{helpers}def g{depth}(x):\n    return x\ndef f(x):\n    return g0(x)\n"


def branches(depth):
    nest = "".join(f"{' ' * (k + 1)}if x[0] > {k}:\n{' ' * (k + 2)}x[1] += 1\n" for k in range(depth))
    return f"def f(x):\n{nest}"


@pytest.mark.parametrize(("source", "limit"), [(calls, MAX_INLINING), (branches, MAX_DEPTH)])
def test_depth(source, limit, tmp_path):
    x = np.full(2, 40.0)
    assert_matches(load(tmp_path / "within.py", source(limit - 2)), x)
    with pytest.raises(jitcore.CompileError, match=f"(?s)more than {limit} deep.*fix:"):
        jit(load(tmp_path / "beyond.py", source(limit + 2)))(x)


def test_a_long_function(tmp_path):
    assert_matches(load(tmp_path / "long.py", long_function(300)), np.linspace(0, 1, 16), 1.0, exact=True)


@pytest.mark.parametrize("statement", ["x = x * 0.99 + 0.5", "x = x * x[::-1] * 0.1 + x * 0.5"])
def test_a_long_chain_of_array_statements(statement, tmp_path):
    source = "def f(x):\n" + f"    {statement}\n" * 150 + "    return x\n"
    assert_matches(load(tmp_path / "chain.py", source), np.linspace(0, 1, 100), exact=True)


def test_helpers_that_multiply_without_bound_are_refused(monkeypatch):
    monkeypatch.setattr(statements, "MAX_STATEMENTS", 500)

    def twice(depth):
        inner = twice(depth - 1) if depth else abs
        return lambda x: inner(inner(x))

    with pytest.raises(jitcore.CompileError, match="more than 500 statements"):
        jitcore.jit(twice(40), strict=True)(1.0)


def test_nested_arguments_are_read_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(inputs, "MAX_READS", 200)
    trees = [(1.0,)]
    for _ in range(60):
        trees.append((trees[-1], trees[-1]))
    assert jit(lambda tree: len(tree))(trees[5]) == 2
    with pytest.raises(jitcore.CompileError, match="more than 200 values"):
        jit(lambda tree: len(tree))(trees[-1])
