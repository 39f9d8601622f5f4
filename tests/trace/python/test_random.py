"""The `random` module: its numbers and its final state, with no Python in the loop."""

import random

import numpy as np
import pytest

import jitcore
from tests.support.python_calls import calls_of
from tests.trace.interpreter.outcomes import compiles, never_wrong, table


def discrete(source, n):
    items, drawn = list(range(9)), []
    for k in range(1, n):
        source.shuffle(items)
        drawn += [source.randint(-k, 2**40), source.randrange(k), source.randrange(k, -9, -2), source.choice(items)]
        drawn += [source.getrandbits(1 + k % 63), source.choice((3, 5, 8))]
    return drawn


def continuous(source, n):
    drawn = []
    for k in range(1, n):
        drawn += [source.random(), source.uniform(-1, k), source.gauss(k, 2), source.normalvariate(0, k)]
        drawn += [source.expovariate(k), source.gammavariate(k / 20, 2), source.triangular(0, k, 0.5)]
        drawn += [source.vonmisesvariate(1, k), source.paretovariate(k), source.weibullvariate(2, k)]
    return drawn


@pytest.mark.parametrize("fn", [discrete, continuous])
def test_an_instance(fn):
    compiled, ours, theirs = jitcore.jit(fn, strict=True), random.Random(1), random.Random(1)
    assert compiled(ours, 71) == fn(theirs, 71)
    assert ours.getstate() == theirs.getstate()
    assert "call_method" not in calls_of(compiled, ours, 71)


def seeded(n):
    before = random.gauss(0, 1)
    random.seed(n)
    return before, [(random.random(), random.randint(1, 6), random.gauss(0, 1)) for _ in range(n)]


def outcome_and_state(fn):
    random.seed(0)
    return fn(9), random.getstate()


def test_the_global_generator_in_a_comprehension():
    compiled = jitcore.jit(seeded)
    assert outcome_and_state(compiled) == outcome_and_state(seeded)
    assert not compiled.explain(9).interpreted


def test_draws_do_not_count_as_calls_to_python():
    def walk(n):
        position = 0.0
        for _ in range(n):
            position += random.random() + np.random.gamma(2.0)
        return position

    compiled = jitcore.jit(walk)
    compiled(1000)
    assert not compiled.explain(1000).interpreted


def test_a_loaded_program_uses_the_global_generator(tmp_path):
    jitcore.save(seeded, tmp_path / "seeded.jit", 9)
    assert outcome_and_state(jitcore.load(tmp_path / "seeded.jit")) == outcome_and_state(seeded)


@table(
    lambda source, n: source.randrange(n - n),
    lambda source, n: source.getrandbits(-n),
    lambda source, n: source.getrandbits(n - n),
    lambda source, n: source.choice([n][n:]),
    lambda source, n: (source.betavariate(n, 0.5), source.lognormvariate(0, n)),
    lambda source, n: (source.choices(range(n), k=n), source.sample(range(50), n), source.sample(range(9), n)),
    lambda source, n: source.choices([1, 2, n], [n, 1.5, 2], k=2),
)
def test_corners(fn):
    compiles(fn, random.Random(2), 5)


class Halved(random.Random):
    def random(self):
        return super().random() / 2


@table(
    lambda source, n: random.Random(n).random(),
    lambda source, n: source.uniform(0, n),
    lambda source, n: source.randint(0, n),
)
def test_other_generators(fn):
    never_wrong(fn, Halved(3), 5)
