"""The comparison of Python programs notices each way in which a call can differ, and failures shrink."""

import copy
import functools

import pytest

from tests.differential.executors import STRICT, Executor, uncompiled
from tests.differential.oracle import judge
from tests.differential.program import Statement
from tests.differential.python.generate import from_seed
from tests.differential.python.program import PythonProgram
from tests.differential.shrink import shrink

MODULE = """\
class Point:
    __slots__ = ('x', 'data')
p, items, count = Point(), [1], 0
p.x, p.data = 0.0, items
def program(p):
    global count, items
    {}
def other(p):
    global count, items
    {}
def calls():
    yield p,
    yield p,"""


def other_in_its_place(fn):
    other = fn.__globals__["other"]
    other.__code__ = other.__code__.replace(co_name="program", co_firstlineno=fn.__code__.co_firstlineno)
    return other


def verdict(body, other_body="pass", executor=None):
    executor = executor or Executor("other", other_in_its_place)
    return judge(PythonProgram((Statement(MODULE.format(body, other_body)),)), lambda choice: [executor])


@pytest.mark.parametrize(
    ("body", "other_body", "kind"),
    [
        ("return 1", "return True", "type of result"),
        ("p.x = 0.0", "p.x = -0.0", "value of state"),
        ("del p.x", "p.x = None", "parts of state"),
        ("count += 1", "count = 1", "value of state"),
        ("return items", "return items[:]", "identity of result"),
        ("return [[]] * 2", "return [[], []]", "identity of result"),
        ("items.append(2)", "p.data = items = items + [2]", "identity of state"),
        ("p.data = items = []", "items.clear(); p.data = items = []", "parts of state"),
        ("return dict(a=1, b=2)", "return dict(b=2, a=1)", "parts of result"),
        ("print(1)", "print(1.0)", "printed text"),
        ("raise KeyError", "raise LookupError", "exception"),
        ("p.x = 1.0; raise KeyError", "raise KeyError", "value of state"),
        ("raise KeyError from ValueError()", "raise KeyError from OSError()", "type of error"),
        ("raise KeyError", "(lambda: {}[0])()", "traceback of error"),
    ],
)
def test_a_difference_is_noticed(body, other_body, kind):
    assert verdict(body, body).failure is None
    assert verdict(body, other_body).failure.kind.startswith(f"other: {kind}")


def test_a_refused_program_is_counted_and_goes_to_the_next_executor():
    strict = uncompiled(STRICT)
    assert verdict("return p.x + 1", executor=strict) == (None, None)
    failure, refusal = verdict("return eval('1')", executor=strict._replace(otherwise=Executor("wrong", lambda fn: id)))
    assert failure.executor == "wrong"
    assert "eval" in refusal


def test_a_seed_always_gives_the_same_program():
    assert from_seed(7) == from_seed(7) != from_seed(8)


def test_most_calls_run_to_the_end():
    errors = [error for seed in range(20) for error in from_seed(seed).errors()]
    assert errors.count(None) > 0.7 * len(errors)


def with_copied_results(fn):
    return functools.wraps(fn)(lambda *args: copy.deepcopy(fn(*args)))


def loses_identity(program):
    failure = judge(program, lambda choice: [Executor("copying", with_copied_results)]).failure
    return failure is not None and failure.kind == "copying: identity of result"


def test_planted_fault_is_found_and_shrunk():
    smallest = shrink(next(filter(loses_identity, map(from_seed, range(100)))), loses_identity)
    assert loses_identity(smallest)
    assert "\n".join(map(str, smallest.statements)).count("\n") < 12
