"""Python never starts the iterations after one that raises, so it does not matter that they would never end."""

import numpy as np
import pytest

from jitcore.backends.cpu import simd
from tests.robustness.programs import run
from tests.support.forced import assert_forced_matches


def halvings(v):
    """Ends only for a power of two."""
    count = np.int64(0)
    while v != 1.0:
        v, count = v / 2, count + 1
    return count


def looks_up_afterwards(x, table):
    out, total = np.zeros(len(x)), np.int64(0)
    for i in range(len(x)):
        count = halvings(x[i])
        out[i], total = table[count], total + count
    return out, total


def updates_in_place(x, table):
    out = np.ones(len(x))
    for i in range(len(x)):
        out[i] *= 2
        out[i] += table[halvings(x[i])]
    return out


def waits_in_a_branch(x, table):
    out = np.zeros(len(x))
    for i in range(len(x)):
        out[i] = table[halvings(x[1]) if x[i] < 64 else 9]
    return out


def follows_a_loop_that_raises(x, table):
    first, second = np.zeros(len(x)), np.zeros(len(x))
    for i in range(len(x)):
        first[i] = table[np.int64(x[len(x) - 1 - i])]
    for i in range(len(x)):
        second[i] = first[i] + halvings(x[i])
    return second


PROGRAMS = [looks_up_afterwards, updates_in_place, waits_in_a_branch, follows_a_loop_that_raises]


def raise_before_endless_iterations():
    for fn in PROGRAMS:
        x = np.full(640, 3.0)
        x[0] = 64
        assert_forced_matches(fn, x, np.ones(4))


def test_the_error_is_raised(tmp_path):
    run(f"from {__name__} import *\nraise_before_endless_iterations()", tmp_path)


@pytest.mark.parametrize("fn", PROGRAMS[:3])
def test_lanes_that_start_again_give_the_same_result(fn, monkeypatch):
    monkeypatch.setattr(simd, "_PATIENCE", 2)
    assert_forced_matches(fn, 2.0 ** np.random.default_rng(0).integers(0, 9, 203), np.arange(10.0))
