"""Random nests of `try`, `with`, loops and jumps, against plain Python."""

import contextlib
import random
import runpy
import textwrap
import types

import numpy as np

from jitcore.trace.tracer import Refused
from tests.support.compare import assert_same_call
from tests.support.interpreted import interpreted

CLASSES = ["ZeroDivisionError", "IndexError", "ValueError", "(ArithmeticError, ValueError)", "Exception"]
MANAGERS = ["Level(state, {})", "level(state, {})", "suppress({})", "Tolerant(out)", "counting(out)"]


class Level:
    def __init__(self, state, level):
        self.state, self.level = state, level

    def __enter__(self):
        self.previous, self.state.level = self.state.level, self.level

    def __exit__(self, *details):
        self.state.level = self.previous


@contextlib.contextmanager
def level(state, level):
    previous, state.level = state.level, level
    try:
        yield
    finally:
        state.level = previous


class Tolerant:
    def __init__(self, out):
        self.out = out

    def __enter__(self):
        self.out[0] += 1

    def __exit__(self, cls, error, traceback):
        self.out[1] += 1
        return cls is not None and issubclass(cls, ArithmeticError)


@contextlib.contextmanager
def counting(out):
    try:
        yield
    except IndexError:
        out[2] += 1


def helper(n):
    try:
        if n % 3 == 2:
            raise ValueError(n)
        return 7 // (n % 3)
    except ZeroDivisionError:
        if n % 2:
            raise
    return 1


def expression(rng):
    x, y = rng.choices(["a", "b", "c", "n", "state.level", "state.count", "len(log)"], k=2)
    forms = [
        "{} + {}",
        "{} + 9 // ({} % 3)",
        "{} + int(out[{} % 6])",
        "{} + helper({})",
        "{} + 1",
        "{} + (1, 2)[{} % 3]",
    ]
    return f"({rng.choice(forms).format(x, y)}) % 11"


def block(rng, depth, *, looping, handling=False):
    def inner(**changes):
        return textwrap.indent(block(rng, depth - 1, **{"looping": looping, "handling": handling} | changes), "  ")

    def simple():
        targets = ["a = {}", "b = {}", "c = {}", "state.count = {}", "out[3] = {}", "log.append({})", "v = v * 2 + {}"]
        return rng.choice(targets).format(expression(rng))

    def jump():
        jumps = ["return a, b, v", "raise ValueError(a)", *["break", "continue"] * looping, *["raise"] * handling]
        return rng.choice([f"if {expression(rng)} < 4: "] * 4 + [""]) + rng.choice(jumps)

    def attempt():
        clauses = [f"except {cls}:\n{inner(handling=True)}" for cls in rng.sample(CLASSES, rng.randrange(3))]
        clauses += [f"else:\n{inner()}"] * (bool(clauses) and rng.random() < 0.3)
        clauses += [f"finally:\n{inner(handling=False)}"] * (not clauses or rng.random() < 0.3)
        return "\n".join([f"try:\n{inner()}", *clauses])

    def manage():
        manager = rng.choice(MANAGERS)
        return f"with {manager.format(rng.choice(CLASSES).strip('()') if 'sup' in manager else 'a')}:\n{inner()}"

    def loop():
        return f"for c in range({rng.choice(['2', '6', 'n'])}):\n{inner(looping=True)}"

    def branch():
        return f"if {expression(rng)} < 5:\n{inner()}\nelse:\n{inner()}"

    kinds = [simple, simple, jump, *[attempt, attempt, manage, loop, branch] * (depth > 0)]
    return "\n".join(rng.choice(kinds)() for _ in range(rng.randint(1, 2)))


def source(seed):
    lines = [
        "a, b, c, log, v = n, 1, 2, [], out * 1.5",
        block(random.Random(seed), 3, looping=False),
        "return a, log, v",
    ]
    return "def program(n, out, state):\n" + textwrap.indent("\n".join(lines), "  ") + "\n"


def compiles_and_matches(seed, folder, compile=interpreted):
    path = folder / f"program_{seed}.py"
    path.write_text(source(seed))
    program = runpy.run_path(str(path), globals() | {"suppress": contextlib.suppress})["program"]
    compiled = compile(program)
    for n in range(seed % 3, 7, 3):

        def build(n=n):
            return n, np.arange(4), types.SimpleNamespace(level=1, count=n)

        try:
            assert_same_call(compiled, program, build)
        except AssertionError as error:
            if isinstance(error.__cause__, Refused):
                return False
            raise AssertionError(f"with n={n}:\n{path.read_text()}") from error
    return True


def test_generated_programs(tmp_path):
    assert sum(compiles_and_matches(seed, tmp_path) for seed in range(20)) >= 15
