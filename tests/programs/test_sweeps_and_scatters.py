"""Recurrences along rows and histograms, on threads."""

import numpy as np

from tests.support.compare import assert_matches
from tests.support.forced import thread_count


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
        rng.integers(-300, 300, (90, 80)),
        rng.random((90, 80, 40), np.float32),
    )
    for count in (1, 3):
        with thread_count(count):
            compiled = assert_matches(update_rows, *arguments, exact=True)
    assert compiled.explain(*arguments).stages[-1].ir.count("trips=") == 2
