"""Recurrences along rows and histograms, on threads."""

import functools

import numpy as np
import pytest

from tests.support.compare import Tolerance, assert_matches
from tests.support.forced import assert_forced_matches, thread_count


def sweep_and_count(x, labels):
    for j in range(1, x.shape[1]):
        x[:, j] = 0.3 * x[:, j] + 0.7 * x[:, j - 1]
    pairs = np.zeros((3, 5), np.int8)
    for i in range(1, len(labels)):
        pairs[labels[i] % 3, labels[i - 1]] += 1
    return pairs, np.bincount(labels), np.histogram(x, 7)[0]


def arguments(rows, count, wrong=()):
    def build():
        rng = np.random.default_rng(0)
        labels = rng.integers(0, 5, count)
        labels[list(wrong)] = 9
        return rng.random((rows, 101)), labels

    return build


def test_long_short_and_failing():
    calls = arguments(301, 20_011), arguments(3, 5), arguments(3, 20_011, wrong=[15_000])
    assert_matches(sweep_and_count, *calls, exact=True, size_optimizations=False)


def update_rows(table, keys, rows):
    sums = np.zeros(table.shape, table.dtype)
    np.add.at(sums, keys, rows)
    table[keys] = rows
    return sums


def test_rows_are_updated_in_order_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    arguments = (
        rng.random((300, 40), np.float32),
        rng.integers(-300, 300, (110, 80)),
        rng.random((110, 80, 40), np.float32),
    )
    for count in (1, 3):
        with thread_count(count):
            compiled = assert_matches(update_rows, *arguments, exact=True)
    assert compiled.explain(*arguments).stages[-1].ir.count("set_positions") == 2


def update_numbers(table, keys, values):
    np.add.at(table[::-1], keys, values)
    last = np.zeros(len(table))
    for i in range(len(values)):
        last[keys[i] + 1] = values[i]
    return last, np.bincount(np.abs(keys), values)


def keys_and_values(size, count, most):
    rng = np.random.default_rng(0)
    return rng.random(size), rng.integers(-most, most, count), rng.random(count)


def test_numbers_are_updated_in_order_by_their_owners():
    calls = [functools.partial(keys_and_values, 50, *case) for case in [(203, 49), (1, 49), (9, 1), (203, 50)]]
    compiled = assert_forced_matches(update_numbers, *calls, tolerance=Tolerance.EXACT, size_optimizations=False)
    assert compiled.explain(*calls[0]()).stages[-1].ir.count("set_positions") == 2 * 3  # in two versions


def test_keys_that_are_spread_and_keys_that_have_one_owner():
    calls = [functools.partial(keys_and_values, 1 << 20, 300_000, most) for most in (1 << 20, 1)]
    with thread_count(3):
        assert_matches(lambda table, keys, values: np.add.at(table, keys, values), *calls, exact=True)


def filter_rows(x, first, second, steps):
    for t in range(min(steps, x.shape[-1])):
        y = 0.2 * x[..., t] + first
        first, second = 0.4 * x[..., t] + 0.3 * y + second, 0.2 * x[..., t] - 0.1 * y
        x[..., t] = y
    return first, second


@pytest.mark.parametrize("rows", [(37,), (5, 9)])
def test_a_carried_column_becomes_a_number_for_each_row(rows):
    def build(steps, is_view=False):
        x, first, second = (np.random.default_rng(0).random(shape) for shape in ((*rows, 70), rows, rows))
        return x, x[..., 1] if is_view else first, second, steps

    calls = [functools.partial(build, *case) for case in ([70], [1], [0], [9, True])]
    compiled = assert_forced_matches(filter_rows, *calls, tolerance=Tolerance.EXACT)
    assert "an array is passed on" not in str(compiled.explain(*build(70)))


def track(y, noise, out, steps):
    estimate, spread = np.zeros(len(y)), 1.0
    for t in range(steps):
        gain = spread / (spread + noise[t])
        estimate, spread = estimate + gain * (y[:, t] - estimate), (1 - gain) * spread + 0.1
        out[:, t] = estimate
    return estimate, spread


def test_a_sweep_whose_length_is_an_argument_and_that_carries_a_number():
    def build(steps):
        rng = np.random.default_rng(0)
        return rng.random((37, 21)), rng.random(20), np.zeros((37, 70)), steps

    calls = [functools.partial(build, steps) for steps in (20, 3, 0, 30)]
    compiled = assert_forced_matches(track, *calls, tolerance=Tolerance.EXACT)
    assert "an array is passed on" not in str(compiled.explain(*build(20)))


def discounted(reward, value, steps):
    total, out = 0.0, np.zeros_like(reward)
    for t in reversed(range(steps)):
        following = value[:, t + 1] if t < steps - 1 else 0.0
        total = reward[:, t] + following - value[:, t] + 0.5 * total
        out[:, t] = total
    return out, total


def delay_line(x, y, steps):
    x1 = x2 = y1 = y2 = y[:, 0] * 0
    for t in range(steps):
        x0 = x[:, t]
        y0 = x0 + 0.4 * x1 + 0.2 * x2 + 0.5 * y1 - 0.3 * y2
        y[:, t] = y0
        x2, x1, y2, y1 = x1, x0, y1, y0
    return y1


def latest(x, y, steps):
    column = None
    for t in range(steps):
        column = x[:, t] * 2
        y[:, t] += column
    return column


@pytest.mark.parametrize("fn", [discounted, delay_line, latest])
def test_states_that_start_as_something_else_or_are_handed_on(fn):
    def build(steps, is_in_place=False):
        x, y = (np.random.default_rng(seed).random((37, 20)) for seed in (0, 1))
        return x, x if is_in_place else y, steps

    calls = [functools.partial(build, *case) for case in ([20], [2], [1], [0], [21], [9, True])]
    compiled = assert_forced_matches(fn, *calls, tolerance=Tolerance.EXACT)
    assert "an array is passed on" not in str(compiled.explain(*build(20)))
