"""Fusion through reshapes that merge axes."""

import random

import numpy as np
import pytest

from tests.support.compare import assert_matches
from tests.support.forced import assert_forced_matches


def group_norm(x, scale, shift):
    groups = np.maximum(x, 0).reshape(len(x), 4, -1)
    groups = (groups - groups.mean(-1, keepdims=True)) / np.sqrt(groups.var(-1, keepdims=True) + 1e-5)
    return groups.reshape(x.shape) * scale[:, None, None] + shift[:, None, None]


def test_a_normalisation_over_groups_of_channels_is_one_kernel():
    rng = np.random.default_rng(0)
    arguments = rng.random((9, 12, 5, 16)), rng.random(12), rng.random(12)
    assert len(assert_matches(group_norm, *arguments, loose=True).explain(*arguments).kernels) == 1


def butterflies(state, turn):
    width = 1
    while width < len(state):
        state = (turn @ state.reshape(width, 2, -1).transpose(1, 0, 2).reshape(2, -1)).ravel()
        width *= 2
    return state


def test_a_reshape_that_may_copy_is_fused_for_rows_of_every_length():
    state, turn = np.arange(96) * (1 + 2j), np.array([[1, 2j], [3j, -1]])
    compiled = assert_matches(butterflies, state[:64], turn, exact=True)
    assert len(compiled.explain(state[:64], turn).kernels) == 1
    assert_forced_matches(butterflies, lambda: (state[:64], turn), lambda: (state, turn))


def regrouped(choose, factors):
    """A shape that merges some neighbouring factors."""
    shape = [1]
    for factor in factors:
        shape[-1:] = [shape[-1] * factor] if choose.random() < 0.5 else [shape[-1], factor]
    return tuple(shape)


@pytest.mark.parametrize("seed", range(12))
def test_random_chains_of_reshapes(seed):
    choose = random.Random(seed)
    factors = [*(choose.choice([1, 2, 3, 4]) for _ in range(3)), choose.choice([16, 17, 32])]
    first, second, third = (regrouped(choose, choose.choice([factors, factors, factors[::-1]])) for _ in range(3))
    axes = tuple(choose.sample(range(len(first)), len(first)))

    def chain(x, out):
        y = (x * 3).reshape(second) + np.arange(second[-1])
        out += (y - y.max(-1, keepdims=True)).reshape(third)[::-1]
        return (x.transpose(axes).reshape(third) - 1).ravel().argmax(), y.reshape(first) * x, y.ravel().sum()

    x = np.random.default_rng(seed).integers(0, 1000, first)
    assert_forced_matches(chain, x, np.ones(third, int), size_optimizations=seed % 4 > 0)
